//! Scripts run through the planner and this back end, at every instruction level that the processor has.

mod functions;
mod gemm;
mod operators;
mod repeatability;
mod tasks;

use fuselage_ir::{Argument, Graph, Precision, Storage};
use fuselage_plan::{Frame, Memory, Placement, Plan, Role, Signature, Target};

use crate::real::Real;
use crate::simd::Level;
use crate::{Cpu, Executable};

/// Cells on each side of a buffer that must not change.
const MARGIN: usize = 16;
const UNTOUCHED: f64 = -12345.0;

/// A seeded stream of numbers: the top bits of a linear congruential generator.
struct Random(u64);

impl Random {
    fn unit(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 11) as f64 / (1u64 << 53) as f64
    }

    fn below(&mut self, limit: usize) -> usize {
        (self.unit() * limit as f64) as usize
    }

    fn matrix<T: Real>(&mut self, rows: usize, cols: usize) -> Matrix<T> {
        Matrix::new(rows, cols, |_, _| self.unit() + 0.5)
    }
}

#[derive(Clone)]
struct Matrix<T> {
    rows: usize,
    cols: usize,
    cells: Vec<T>,
}

impl<T: Real> Matrix<T> {
    fn new(rows: usize, cols: usize, mut cell: impl FnMut(usize, usize) -> f64) -> Self {
        Self { rows, cols, cells: (0..rows * cols).map(|at| T::of(cell(at / cols, at % cols))).collect() }
    }

    fn row(cells: &[f64]) -> Self {
        Self::new(1, cells.len(), |_, col| cells[col])
    }

    fn at(&self, row: usize, col: usize) -> f64 {
        self.cells[row * self.cols + col].wide()
    }
}

fn levels() -> impl Iterator<Item = Cpu> {
    Level::available().map(|level| Cpu::with_level(Some(2), level).unwrap())
}

/// A script with its buffers.
struct Bound {
    plan: Plan,
    executable: Executable,
    arguments: Vec<Argument>,
    memory: Vec<Memory>,
}

impl Bound {
    /// Also returns the buffers, whose cells start `shift` cells after a margin.
    fn new<T: Real>(
        cpu: &Cpu,
        script: &str,
        inputs: &[(&str, &Matrix<T>)],
        shift: usize,
    ) -> (Self, Vec<Vec<T>>) {
        let graph = Graph::parse(script).unwrap();
        let named = |name: &String| inputs.iter().find(|input| input.0 == name).unwrap().1;
        let inputs: Vec<_> = graph.inputs().iter().map(named).collect();
        let arguments: Vec<_> =
            inputs.iter().map(|x| Argument::Matrix { rows: x.rows as u64, cols: x.cols as u64 }).collect();
        let placement = Placement::packed(T::STORAGE);
        let signature = Signature {
            target: Target::default(),
            precision: if T::STORAGE == Storage::F64 { Precision::F64 } else { Precision::F32 },
            arguments: &arguments,
            inputs: &vec![placement; inputs.len()],
            outputs: &vec![placement; graph.outputs().len()],
        };
        let plan = Plan::new(&graph, &signature).unwrap();
        let (mut buffers, mut memory) = (Vec::new(), Vec::new());
        for buffer in &plan.buffers {
            let pitch = buffer.shape.cols.of(&arguments);
            let count = (buffer.shape.rows.of(&arguments) * pitch) as usize;
            let mut cells = vec![T::of(UNTOUCHED); shift + count + 2 * MARGIN];
            let inner = &mut cells[shift + MARGIN..][..count];
            if let Role::Input(input) = buffer.role {
                inner.copy_from_slice(&inputs[input.0].cells);
            }
            memory.push(Memory { address: inner.as_mut_ptr().expose_provenance() as u64, pitch });
            buffers.push(cells);
        }
        (Self { executable: cpu.prepare(&plan), plan, arguments, memory }, buffers)
    }

    /// # Safety
    ///
    /// The buffers must still exist.
    unsafe fn run(&self, cpu: &Cpu) {
        let frame = Frame {
            arguments: &self.arguments,
            buffers: &self.plan.buffers,
            memory: &self.memory,
            formulas: &self.plan.formulas,
            patterns: &[],
            faults: fuselage_plan::FaultMemory::default(),
        };
        // SAFETY: each buffer was made to the plan's measure.
        unsafe { cpu.run(&self.executable, &frame) }.unwrap();
    }
}

/// The cells of all outputs, one output after another.
fn run_shifted<T: Real>(cpu: &Cpu, script: &str, inputs: &[(&str, &Matrix<T>)], shift: usize) -> Vec<f64> {
    let (bound, buffers) = Bound::new(cpu, script, inputs, shift);
    // SAFETY: `buffers` lives on.
    unsafe { bound.run(cpu) };
    let mut outputs = vec![Vec::new(); bound.plan.outputs.len()];
    for (buffer, cells) in bound.plan.buffers.iter().zip(&buffers) {
        let (before, rest) = cells.split_at(shift + MARGIN);
        let (inner, after) = rest.split_at(rest.len() - MARGIN);
        assert!(
            before.iter().chain(after).all(|cell| cell.wide() == UNTOUCHED),
            "{script} wrote out of bounds"
        );
        if let Role::Output(position) = buffer.role {
            outputs[position] = inner.iter().map(|cell| cell.wide()).collect();
        }
    }
    outputs.concat()
}

fn run<T: Real>(cpu: &Cpu, script: &str, inputs: &[(&str, &Matrix<T>)]) -> Vec<f64> {
    run_shifted(cpu, script, inputs, 0)
}

/// Whether two numbers have the same bits, or are both NaN.
fn identical(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}
