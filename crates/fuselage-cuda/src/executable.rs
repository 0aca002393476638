//! A plan with its kernels loaded, and the launches of one call of it.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::LazyLock;

use fuselage_codegen::{Kernel, Launch};
use fuselage_plan::{Frame, Operator};
use smallvec::SmallVec;

use crate::driver::module::Function;
use crate::libraries::multiplier::{Multiplication, Multiplier};
use crate::{Result, StreamRef};

/// Kernels with no more parameters than this are launched without a heap allocation.
const USUAL_PARAMETERS: usize = 32;
const LABEL_CHARS: usize = 120;

/// Whether a profiler is attached. Nsight names its NVTX library in this variable.
static PROFILED: LazyLock<bool> = LazyLock::new(|| std::env::var_os("NVTX_INJECTION64_PATH").is_some());

/// What runs one operator.
pub(crate) enum Code {
    Kernel { kernel: Kernel, functions: Vec<Function> },
    Gemm(Multiplier),
}

/// A plan that is ready to run on a GPU.
pub struct Executable {
    /// Each operator's name in a profiler, and its code.
    operators: Vec<(String, Code)>,
    multiprocessors: u32,
}

#[derive(Clone)]
enum Sizes {
    Kernel(Launch),
    Gemm(Multiplication),
    Nothing,
}

/// The sizes of the launches of one call. Addresses play no part in them.
#[derive(Clone, Default)]
pub struct Schedule {
    operators: SmallVec<[Sizes; 3]>,
    /// The scratch memory that the operators use in turn.
    pub scratch_bytes: u64,
    /// The number of kernel launches and library calls.
    pub launches: u64,
}

impl Executable {
    pub(crate) fn new(operators: &[Operator], codes: Vec<Code>, multiprocessors: u32) -> Self {
        let label = |operator: &Operator| {
            let text = operator.text.chars().take(LABEL_CHARS).map(|c| if c.is_control() { ' ' } else { c });
            format!("{}: {}", operator.template().name(), text.collect::<String>())
        };
        Self { operators: operators.iter().map(label).zip(codes).collect(), multiprocessors }
    }

    /// Works out the launches for the counts and pitches of `frame`.
    pub fn schedule(&self, frame: &Frame) -> Result<Schedule> {
        let mut schedule = Schedule::default();
        for (_, code) in &self.operators {
            let (scratch_bytes, launches, sizes) = match code {
                Code::Kernel { kernel, functions } => {
                    let launch = kernel.launch(frame, self.multiprocessors);
                    let passes =
                        launch.blocks.iter().take(functions.len()).filter(|&&blocks| blocks > 0).count();
                    (launch.scratch_bytes, passes as u64, Sizes::Kernel(launch))
                }
                Code::Gemm(multiplier) => match multiplier.schedule(frame)? {
                    None => (0, 0, Sizes::Nothing),
                    Some(call) => (call.scratch_bytes, 1, Sizes::Gemm(call)),
                },
            };
            schedule.scratch_bytes = schedule.scratch_bytes.max(scratch_bytes);
            schedule.launches += launches;
            schedule.operators.push(sizes);
        }
        Ok(schedule)
    }

    /// Queues the operators. It neither allocates device memory nor waits.
    ///
    /// # Safety
    /// `frame` must be a call that the plan admits, and `schedule` must have been made for it. Its buffers, and
    /// `schedule.scratch_bytes` at `scratch`, aligned to 256, must stay valid until the work is done.
    pub unsafe fn launch(
        &self,
        stream: StreamRef,
        frame: &Frame,
        schedule: &Schedule,
        scratch: u64,
    ) -> Result<()> {
        // SAFETY: the caller's promises are passed on.
        unsafe { self.launch_some(0..self.operators.len(), stream, frame, schedule, scratch) }
    }

    /// Queues some of the operators.
    ///
    /// # Safety
    /// As for [`Self::launch`], and the operators before them must have been queued.
    pub unsafe fn launch_some(
        &self,
        operators: Range<usize>,
        stream: StreamRef,
        frame: &Frame,
        schedule: &Schedule,
        scratch: u64,
    ) -> Result<()> {
        for ((label, code), sizes) in
            self.operators[operators.clone()].iter().zip(&schedule.operators[operators])
        {
            let _range = PROFILED.then(|| nvtx::range!("{label}"));
            match (code, sizes) {
                (Code::Kernel { kernel, functions }, Sizes::Kernel(launch)) => {
                    let mut values = SmallVec::<[u64; USUAL_PARAMETERS]>::new();
                    values.extend(kernel.parameters(frame, launch, scratch));
                    let mut pointers = SmallVec::<[*mut c_void; USUAL_PARAMETERS]>::new();
                    pointers.extend(values.iter_mut().map(|value| std::ptr::from_mut(value).cast()));
                    for (function, blocks) in
                        functions.iter().zip(launch.blocks).filter(|&(_, blocks)| blocks > 0)
                    {
                        // SAFETY: the recipe gives the kernel's own parameters, for buffers that the caller vouches for.
                        unsafe { function.launch(stream, blocks, &mut pointers) }?;
                    }
                }
                (Code::Gemm(multiplier), Sizes::Gemm(call)) => {
                    // SAFETY: the caller's promises are passed on.
                    unsafe { multiplier.launch(stream, frame, call, scratch) }?
                }
                _ => {}
            }
        }
        Ok(())
    }
}
