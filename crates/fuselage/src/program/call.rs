//! One call of a plan, with every address and size worked out. Runs, bound programs and recordings are made of it.

use std::sync::Arc;

use fuselage_cuda::{Lifetime, Schedule, StreamRef};
use fuselage_ir::Argument;
use fuselage_plan::{Frame, Memory, Role};

use crate::backend::{Backend, Core};
use crate::matrix::allocation::{Access, Allocation, Uses};
use crate::matrix::geometry::Geometry;
use crate::matrix::sparse::SparseBindings;
use crate::program::plans::{Code, Prepared};
use crate::program::recording;
use crate::tools::profile;
use crate::{InlineVec, Matrix, Result, Value};

/// The alignment of each temporary and of the scratch memory, which is what cuBLASLt asks for.
const WORKSPACE_ALIGNMENT: u64 = 256;

/// The matrices that a call writes.
#[derive(Clone, Copy)]
pub(crate) enum Outputs<'a> {
    /// Nobody has seen these, and they overlap nothing, so they may hold temporaries until they are written.
    New(&'a [Matrix]),
    Given(&'a [Matrix]),
}

#[derive(Clone)]
pub(crate) struct Call {
    pub prepared: Arc<Prepared>,
    pub arguments: InlineVec<Argument>,
    pub uses: Uses,
    memory: InlineVec<Memory>,
    bindings: SparseBindings,
    pub schedule: Schedule,
    pub scratch: u64,
}

impl Call {
    /// Places the plan's buffers. The plan must admit the inputs and outputs, and the outputs have its shapes.
    pub fn new(
        core: &Arc<Core>,
        prepared: Arc<Prepared>,
        arguments: InlineVec<Argument>,
        mut bindings: SparseBindings,
        inputs: &[&Value],
        outputs: Outputs,
    ) -> Result<Self> {
        let buffers = &prepared.plan.buffers;
        let (mut memory, mut uses, mut temporary_bytes) = (InlineVec::new(), InlineVec::new(), 0u64);
        let (apart, mut sharers) = (core.pool.is_exact(), InlineVec::new());
        let lodges = matches!(outputs, Outputs::New(_)) && !apart;
        let (Outputs::New(outputs) | Outputs::Given(outputs)) = outputs;
        for (id, (buffer, host)) in buffers.iter().zip(&prepared.hosts).enumerate() {
            let shape = || (buffer.shape.rows.of(&arguments), buffer.shape.cols.of(&arguments));
            let has_room = |output: &&Matrix| lodges && (output.rows(), output.cols()) == shape();
            let mut place = |matrix: &Matrix, access| {
                uses.push((matrix.allocation.clone(), access));
                matrix.target()
            };
            memory.push(match buffer.role {
                Role::Input(input) => match inputs[input.0] {
                    Value::Matrix(matrix) if matrix.is_sparse() => {
                        bindings.values(inputs, input, false, false)?
                    }
                    Value::Matrix(matrix) => place(matrix, Access::Read),
                    Value::Number(_) => Memory::default(),
                },
                Role::Output(output) => place(&outputs[output], Access::Write),
                Role::Rearranged { input, transposed, formatted } => {
                    bindings.values(inputs, input, transposed, formatted)?
                }
                Role::Temporary
                    if let Some(output) = host.map(|output| &outputs[output]).filter(has_room) =>
                {
                    output.target()
                }
                Role::Temporary => {
                    let (rows, cols) = match buffer.pattern {
                        Some(pattern) => (bindings.memory[pattern.0].entries, 1),
                        None => shape(),
                    };
                    let bytes = Geometry::packed(rows, cols, buffer.storage)?.bytes().max(1);
                    let mut address = temporary_bytes;
                    temporary_bytes = address.saturating_add(bytes.next_multiple_of(WORKSPACE_ALIGNMENT));
                    if apart {
                        let own;
                        (own, address) = Allocation::new(core, bytes)?;
                        uses.push((own, Access::Write));
                    } else {
                        sharers.push(id);
                    }
                    Memory { address, pitch: cols }
                }
            });
        }
        let schedule = match &prepared.code {
            Code::Gpu(code) => code.schedule(&Frame {
                arguments: &arguments,
                buffers,
                memory: &memory,
                patterns: &bindings.memory,
            })?,
            Code::Cpu(_) => Schedule::default(),
        };
        // The temporaries and then the scratch memory share one block, unless overruns are to be seen.
        let shared_bytes = if apart { 0 } else { temporary_bytes };
        let (bytes, mut scratch) = (shared_bytes.saturating_add(schedule.scratch_bytes), 0);
        if bytes > 0 {
            let (workspace, start) = Allocation::new(core, bytes)?;
            sharers.into_iter().for_each(|id| memory[id].address += start);
            scratch = start + shared_bytes;
            uses.push((workspace, Access::Write));
        }
        if bytes > 0 || apart {
            core.totals.peak_scratch_bytes.raise(temporary_bytes.saturating_add(schedule.scratch_bytes));
        }
        Ok(Self { prepared, arguments, uses: Uses::new(uses), memory, bindings, schedule, scratch })
    }

    pub fn frame(&self) -> Frame<'_> {
        Frame {
            arguments: &self.arguments,
            buffers: &self.prepared.plan.buffers,
            memory: &self.memory,
            patterns: &self.bindings.memory,
        }
    }

    /// The launches that one run makes.
    pub fn launches(&self) -> u64 {
        match &self.prepared.code {
            Code::Gpu(_) => self.schedule.launches,
            Code::Cpu(_) => self.prepared.plan.operators.len() as u64,
        }
    }

    /// Runs the call, queues it, or adds it to the recording that this thread is making.
    pub fn launch(&self, core: &Core, lifetime: Lifetime) -> Result<()> {
        if recording::record(core, self) {
            return Ok(());
        }
        match (&core.backend, &self.prepared.code) {
            _ if profile::is_open(core) => profile::launch(core, self)?,
            (Backend::Cpu(cpu), Code::Cpu(code)) => {
                // SAFETY: the plan admits the call, whose memory is alive, locked, and overlaps only as allowed.
                self.uses.locked(|| unsafe { cpu.run(code, &self.frame()) })?;
            }
            (Backend::Gpu(gpu), _) => {
                // SAFETY: the streams are those of live borrowed matrices.
                unsafe { gpu.queue(&self.uses.streams(), lifetime, |stream| self.queue(stream)) }?;
            }
            (Backend::Cpu(_), Code::Gpu(_)) => unreachable!("a plan is prepared by its own engine"),
        }
        core.totals.launches.add(self.launches());
        Ok(())
    }

    /// Queues the call on a GPU.
    ///
    /// # Safety
    /// The stream must be the engine's stream, or else the call must be kept for as long as its work may run.
    pub unsafe fn queue(&self, stream: StreamRef) -> fuselage_cuda::Result<()> {
        let Code::Gpu(code) = &self.prepared.code else {
            unreachable!("a plan is prepared by its own engine")
        };
        // SAFETY: the plan admits the call. Its memory and kernels are reused or freed only in the stream's order.
        unsafe { code.launch(stream, &self.frame(), &self.schedule, self.scratch) }
    }
}
