//! Runs Fuselage plans on the CPU.
//!
//! This is a part of the crate `fuselage`. It has no stable API, and may change in any release.
//!
//! A fused operator is lowered to a list of vector primitives (`lower`), its rows and columns are cut into
//! tasks and blocks (`split`), and each task runs the list on one block after another (`task`).

mod aggregate;
mod block;
mod costs;
pub mod dense;
mod device;
mod fused;
mod kernels;
mod lower;
mod places;
mod product;
mod program;
mod real;
mod routines;
mod scratch;
mod simd;
mod sinks;
mod sparse;
mod split;
mod take;
mod task;
#[cfg(test)]
mod tests;
mod tile;
mod top;
mod workers;

use std::ops::Range;

use fuselage_ir::Precision;
use fuselage_plan::{Frame, Gemm, Pattern, Plan, RoutineCall, SparseProduct, View, Work};

pub use block::Block;
use fuselage_runtime::Error;
pub use kernels::GemmJob;
use kernels::Kernels;
pub use product::gemm;
use program::Program;
pub use real::Real;
use simd::Level;
use workers::Workers;

/// The host's cores and vector instructions. Many threads may call it at once.
pub struct Cpu {
    workers: Workers,
    level: Level,
    double: Kernels<f64>,
    single: Kernels<f32>,
}

/// A plan, made ready for [`Cpu::run`].
#[derive(Debug)]
pub struct Executable {
    precision: Precision,
    patterns: Vec<Pattern>,
    stages: Vec<Stage>,
    /// What each stage copies, if that is all that it does.
    copies: Vec<Option<(View, View)>>,
}

#[derive(Debug)]
enum Stage {
    Fused(Box<Program>),
    Gemm(Box<Gemm>),
    /// With the program of its cellwise work.
    Routine(Box<(RoutineCall, Option<Program>)>),
    SparseProduct(SparseProduct),
}

impl Cpu {
    /// The `Target::atomic_bytes` to plan with. Each task adds to a table of its own, and the tables are merged
    /// in a fixed order, so the CPU needs no atomics for such plans and stays deterministic.
    pub const TABLE_BYTES: u64 = 4 << 20;

    /// A back end whose calls use up to `threads` threads, the caller's included. The default is one a core.
    pub fn new(threads: Option<usize>) -> Result<Self, Error> {
        Self::with_level(threads, Level::best())
    }

    fn with_level(threads: Option<usize>, level: Level) -> Result<Self, Error> {
        let (double, single) = level.kernels();
        Ok(Self { workers: Workers::new(threads)?, level, double, single })
    }

    /// Whether an interrupt also ends an operator, between two of its tasks. Its outputs are then undefined.
    #[must_use]
    pub fn interruptible(mut self, is_interruptible: bool) -> Self {
        self.workers.is_interruptible = is_interruptible;
        self
    }

    /// The most threads that one call uses.
    pub fn threads(&self) -> usize {
        self.workers.count()
    }

    /// Lowers each operator of `plan` to vector primitives.
    pub fn prepare(&self, plan: &Plan) -> Executable {
        let stages = plan.operators.iter().map(|operator| match &operator.work {
            Work::Fused(fused) => Stage::Fused(Box::new(lower::lower(fused, plan.precision))),
            Work::Gemm(product) => Stage::Gemm(Box::new(product.clone())),
            Work::SparseProduct(product, _) => Stage::SparseProduct(*product),
            Work::Routine(call) => {
                let cellwise =
                    call.cellwise.as_ref().map(|fused| lower::lower_operand(fused, plan.precision));
                Stage::Routine(Box::new((call.clone(), cellwise)))
            }
        });
        let copies = plan.operators.iter().map(|operator| operator.copy()).collect();
        Executable {
            precision: plan.precision,
            patterns: plan.patterns.clone(),
            stages: stages.collect(),
            copies,
        }
    }

    /// Runs the operators in order, and returns when the outputs are written.
    ///
    /// # Safety
    ///
    /// `frame` must be a call that the executable's plan admits. Each of its buffers must be host memory of
    /// that buffer's shape, pitch and storage, aligned to one cell, and each of its patterns must be as the plan
    /// describes it. Nothing else may write to a buffer, or read
    /// an output or a temporary, during the call. An output may overlap an input only as the plan allows.
    /// If the plan can fail, the frame must have a record for that.
    pub unsafe fn run(&self, executable: &Executable, frame: &Frame) -> Result<(), Error> {
        // SAFETY: the caller's promises are passed on.
        unsafe { self.run_some(0..executable.stages.len(), executable, frame) }
    }

    /// Runs some of the operators.
    ///
    /// # Safety
    ///
    /// As for [`Self::run`], and the operators before them must have run.
    pub unsafe fn run_some(
        &self,
        operators: Range<usize>,
        executable: &Executable,
        frame: &Frame,
    ) -> Result<(), Error> {
        // SAFETY: the caller's promises are passed on, and the kernels have the plan's precision.
        unsafe {
            match executable.precision {
                Precision::F64 => self.run_in(&self.double, operators, executable, frame),
                Precision::F32 => self.run_in(&self.single, operators, executable, frame),
            }
        }
    }

    unsafe fn run_in<T: Real>(
        &self,
        kernels: &Kernels<T>,
        operators: Range<usize>,
        executable: &Executable,
        frame: &Frame,
    ) -> Result<(), Error> {
        let mut operators = operators.filter(|&position| !frame.is_idle(executable.copies[position]));
        // SAFETY: as for `run`.
        operators.try_for_each(|position| unsafe {
            match &executable.stages[position] {
                Stage::Fused(program) => {
                    fused::run(program, &executable.patterns, frame, kernels, &self.workers)
                }
                Stage::SparseProduct(product) => {
                    sparse::product::run::<T>(product, &executable.patterns, frame, &self.workers)
                }
                Stage::Routine(routine) => routines::run(
                    &routine.0,
                    routine.1.as_ref(),
                    &executable.patterns,
                    frame,
                    kernels,
                    &self.workers,
                ),
                Stage::Gemm(product) => product::run::<T>(product, frame, kernels, &self.workers),
            }
        })
    }
}

impl std::fmt::Debug for Cpu {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Cpu").field("threads", &self.threads()).field("level", &self.level).finish()
    }
}
