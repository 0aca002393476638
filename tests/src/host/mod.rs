//! Tier 4: generated CUDA, built by g++ with sanitizers and run on a simulated device by the real launch recipe.

pub mod build;
pub mod device;
pub mod machine;
mod patterns;

use std::path::Path;

use fuselage_codegen::{Arch, Generator, Kernel};
use fuselage_ir::{Graph, Precision};
use fuselage_plan::{FaultMemory, FaultRecord, Frame, Gemm, Memory, Placement, Role, View, Work};
use rayon::prelude::*;

use self::build::Workshop;
use self::device::Device;
use self::patterns::Patterns;
use crate::case::{Call, Case, check_all, guarded};
use crate::data::{Input, Output};
use crate::memory::{Footprint, decode, encode};
use crate::planning::{self, Binding, Compiled};
use crate::{Result, compare};

/// So few that persistent grids loop even over small inputs.
const MULTIPROCESSORS: u32 = 2;

/// Runs `cases` with the kernels for `arch`, and panics if any fails. Builds are kept under `root`.
pub fn check(cases: &[Case], arch: Arch, root: &Path) {
    let generator = Generator::new(None).expect("the embedded templates");
    let compiled: Vec<_> =
        cases.par_iter().map(|case| guarded(|| planning::compile(case, &generator, arch))).collect();
    let kernels = compiled.iter().flatten().flatten().flat_map(|compiled| compiled.kernels.iter().flatten());
    let sources: Vec<_> = kernels.map(|kernel| (kernel.source.as_str(), kernel.passes.as_slice())).collect();
    let program = build::device_program(root).unwrap_or_else(|why| panic!("{why}"));
    let workshop = Workshop::build(root, generator.headers(), &sources).unwrap_or_else(|why| panic!("{why}"));

    check_all(cases, |position, case| {
        let compiled = compiled[position].as_ref().map_err(ToString::to_string)?;
        let graph = case.graph()?;
        let mut device = Device::start(&program, arch)?;
        let run = |index: usize, call: &Call| {
            // A case meets both orders even if it has one block: in its two precisions, and from call to call.
            let descending = (index + usize::from(case.precision == Precision::F32)) % 2 == 1;
            let mut runner =
                Runner { device: &mut device, workshop: &workshop, descending, buffers: Vec::new() };
            let results = runner.run(case, &graph, call, &compiled[index]);
            compare::check_outcome(case, &graph, call, results)
                .map_err(|why| format!("{why}{}", listing(&compiled[index], &workshop)).into())
        };
        case.each_call(run).map(drop)
    });
}

/// The operators of a plan, with the files that hold their source.
fn listing(compiled: &Compiled, workshop: &Workshop) -> String {
    const OPERATORS_SHOWN: usize = 12;
    let operators = compiled.plan.operators.iter().zip(&compiled.kernels).take(OPERATORS_SHOWN);
    let lines = operators.map(|(operator, kernel)| {
        let file = kernel.as_ref().map(|kernel| workshop.file(&kernel.source, "cu")).unwrap_or_default();
        format!("\n  {} {} {}", operator.template().name(), operator.text.replace('\n', "; "), file.display())
    });
    lines.collect()
}

/// One call in progress.
struct Runner<'a> {
    device: &'a mut Device,
    workshop: &'a Workshop,
    descending: bool,
    /// The allocation of each of the plan's buffers.
    buffers: Vec<(u64, Footprint)>,
}

impl Runner<'_> {
    fn run(&mut self, case: &Case, graph: &Graph, call: &Call, compiled: &Compiled) -> Result<Vec<Output>> {
        let plan = &compiled.plan;
        let Binding { arguments, outputs, .. } = &Binding::new(case, graph, call)?;
        let inputs = call.inputs_of(graph)?;
        let patterns = Patterns::new(plan, &inputs, arguments)?;
        let footprint_of = |shape: fuselage_ir::Shape, placement| {
            Footprint::new(shape.rows.of(arguments) as usize, shape.cols.of(arguments) as usize, placement)
        };
        let mut uploads = Vec::new();
        for buffer in &plan.buffers {
            let packed = Placement::packed(buffer.storage);
            let values = |pattern, input, transposed, formatted| -> Result<_> {
                let data = patterns.values(pattern, (&inputs, input), transposed, formatted)?;
                Ok((Footprint::new(1, data.cols, packed), Some(data)))
            };
            let (footprint, data) = match (buffer.role, buffer.pattern) {
                (Role::Input(input), None) => match inputs[input.0] {
                    Input::Matrix(data, placement) => {
                        (Footprint::new(data.rows, data.cols, *placement), Some(data.clone()))
                    }
                    _ => return Err("the plan has a dense buffer for a number or a sparse input".into()),
                },
                (Role::Output(output), None) => (footprint_of(plan.outputs[output], outputs[output]), None),
                (Role::Temporary { .. }, None) => (footprint_of(buffer.shape, packed), None),
                (Role::Rearranged { .. }, None) => return Err("rearranged values have no pattern".into()),
                (Role::Input(input), Some(pattern)) => values(pattern, input, false, false)?,
                (Role::Rearranged { input, transposed, formatted }, Some(pattern)) => {
                    values(pattern, input, transposed, formatted)?
                }
                (Role::Output(_) | Role::Temporary { .. }, Some(pattern)) => {
                    (Footprint::new(1, patterns.entries(pattern), packed), None)
                }
            };
            let address = self.device.allocate(footprint.bytes)?;
            if let Some(bytes) = data.map(|data| footprint.pack(&data)) {
                self.device.write(address, &bytes)?;
                uploads.push((buffer.name.as_str(), address, bytes));
            }
            self.buffers.push((address, footprint));
        }
        let mut arrays = Vec::new();
        let places = patterns.place(plan, |bytes| {
            let address = self.device.allocate(bytes.len())?;
            self.device.write(address, bytes)?;
            uploads.push(("array of a pattern", address, bytes.to_vec()));
            arrays.push(address);
            Ok(address)
        })?;

        let place = |&(start, footprint): &(u64, Footprint)| Memory {
            address: start + footprint.offset as u64,
            pitch: footprint.pitch as u64,
        };
        let memory: Vec<Memory> = self.buffers.iter().map(place).collect();
        let faults = FaultMemory { record: self.device.allocate(size_of::<FaultRecord>())?, first_number: 1 };
        self.device.write(faults.record, &[0; size_of::<FaultRecord>()])?;
        arrays.push(faults.record);
        let frame = Frame {
            arguments,
            buffers: &plan.buffers,
            memory: &memory,
            formulas: &plan.formulas,
            patterns: &places,
            faults,
        };
        for (operator, kernel) in plan.operators.iter().zip(&compiled.kernels) {
            match &operator.work {
                Work::Gemm(product) => self.multiply(product, &frame)?,
                Work::Routine(_) | Work::SparseProduct(..) => {
                    self.routine(kernel.as_ref().expect("a routine's kernel"), &frame)?
                }
                Work::Fused(_) => self.launch(kernel.as_ref().expect("a fused operator's kernel"), &frame)?,
            }
        }

        let record = self.device.read(faults.record, size_of::<FaultRecord>())?;
        if let Some(fault) = usize::from_ne_bytes(record[..8].try_into()?).checked_sub(1) {
            return Err(plan.faults[fault].error(f64::from_ne_bytes(record[8..].try_into()?)).into());
        }
        for (name, address, bytes) in uploads {
            if self.device.read(address, bytes.len())? != bytes {
                return Err(
                    format!("the input {name} was written to{}", listing(compiled, self.workshop)).into()
                );
            }
        }
        let mut results = Vec::new();
        for (output, (name, _)) in graph.outputs().iter().enumerate() {
            let buffer = plan.buffers.iter().position(|buffer| buffer.role == Role::Output(output));
            let buffer = buffer.ok_or("an output has no buffer")?;
            let (address, footprint) = self.buffers[buffer];
            let result = footprint.unpack(self.device.read(address, footprint.bytes)?);
            let data = result.map_err(|why| format!("{name}: {why}{}", listing(compiled, self.workshop)))?;
            results.push(match plan.buffers[buffer].pattern {
                Some(pattern) => Output { data: patterns.spread(pattern, &data), sparse: true },
                None => Output { data, sparse: false },
            });
        }
        self.buffers
            .iter()
            .map(|buffer| buffer.0)
            .chain(arrays)
            .try_for_each(|address| self.device.free(address))?;
        Ok(results)
    }

    fn launch(&mut self, kernel: &Kernel, frame: &Frame) -> Result {
        let launch = kernel.launch(frame, MULTIPROCESSORS);
        let scratch = self.device.allocate(launch.scratch_bytes as usize)?;
        let parameters: Vec<u64> = kernel.parameters(frame, &launch, scratch).collect();
        for (pass, blocks) in kernel.passes.iter().zip(launch.blocks).filter(|&(_, blocks)| blocks > 0) {
            let outcome = self.device.launch(
                self.workshop,
                (&kernel.source, pass),
                blocks,
                self.descending,
                &parameters,
            );
            outcome.map_err(|why| {
                let file = self.workshop.file(&kernel.source, "cu");
                format!("{why}\n  in {blocks} blocks of {pass:?}, {}", file.display())
            })?;
        }
        self.device.free(scratch)
    }

    fn routine(&mut self, kernel: &Kernel, frame: &Frame) -> Result {
        let sequence =
            |scratch| kernel.sequence(frame, MULTIPROCESSORS, scratch).expect("a routine's launches");
        self.device.run_sequence(self.workshop, kernel, self.descending, sequence)
    }

    /// Does a library's product with three loops.
    fn multiply(&mut self, Gemm { left, right, target }: &Gemm, frame: &Frame) -> Result {
        let storage = frame.buffers[target.buffer.0].storage;
        assert!(
            [left, right].iter().all(|view| frame.buffers[view.buffer.0].storage == storage),
            "mixed storage"
        );
        let size = storage.bytes() as usize;
        let mut fetch = |view: &View| {
            let (start, footprint) = self.buffers[view.buffer.0];
            let place = frame.locate(view);
            let offset = move |row: u64, col: u64| {
                (place.address - start) as usize
                    + (row * place.row_stride + col * place.col_stride) as usize * size
            };
            self.device.read(start, footprint.bytes).map(|bytes| (bytes, offset))
        };
        let ((a, a_at), (b, b_at), (mut c, c_at)) = (fetch(left)?, fetch(right)?, fetch(target)?);
        let inner = frame.count(left.shape.cols);
        assert!(inner > 0, "a library product over nothing");
        for row in 0..frame.count(target.shape.rows) {
            for col in 0..frame.count(target.shape.cols) {
                let term = |k| decode(&a[a_at(row, k)..], storage) * decode(&b[b_at(k, col)..], storage);
                encode((0..inner).map(term).sum(), storage, &mut c[c_at(row, col)..][..size]);
            }
        }
        self.device.write(self.buffers[target.buffer.0].0, &c)
    }
}
