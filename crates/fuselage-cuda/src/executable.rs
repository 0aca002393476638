//! A plan with its kernels loaded, and the launches of one call of it.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use fuselage_codegen::{Kernel, Sequence};
use fuselage_plan::{Frame, Operator, View};
use fuselage_runtime::{Launch, Opaque, Schedule};
use smallvec::SmallVec;

use crate::driver::module::Function;
use crate::libraries::multiplier::{Multiplication, Multiplier};
use crate::sequence::EntryPoints;
use crate::{Result, StreamRef};

/// Kernels with no more parameters than this are launched without a heap allocation.
const USUAL_PARAMETERS: usize = 32;
const LABEL_CHARS: usize = 120;

/// Whether a profiler is attached. Nsight names its NVTX library in this variable.
static PROFILED: LazyLock<bool> = LazyLock::new(|| std::env::var_os("NVTX_INJECTION64_PATH").is_some());

/// What runs one operator.
pub(crate) enum Code {
    Kernel { kernel: Kernel, functions: Vec<Function> },
    Routine { kernel: Kernel, entries: EntryPoints },
    Gemm(Multiplier),
}

/// A plan that is ready to run on a GPU.
pub(crate) struct Executable {
    /// Each operator's name in a profiler, and its code.
    operators: Vec<(String, Code)>,
    /// What each operator copies, if that is all that it does.
    copies: Vec<Option<(View, View)>>,
    multiprocessors: u32,
}

/// The sizes of one operator's launches in one call. A schedule's details are a list of these.
enum Sizes {
    Kernel(fuselage_codegen::Launch),
    Gemm(Multiplication),
    Nothing,
}

type Details = SmallVec<[Sizes; 3]>;

impl Executable {
    pub(crate) fn new(operators: &[Operator], codes: Vec<Code>, multiprocessors: u32) -> Self {
        let label = |operator: &Operator| {
            let text = operator.text.chars().take(LABEL_CHARS).map(|c| if c.is_control() { ' ' } else { c });
            format!("{}: {}", operator.template().name(), text.collect::<String>())
        };
        let copies = operators.iter().map(Operator::copy).collect();
        Self { operators: operators.iter().map(label).zip(codes).collect(), copies, multiprocessors }
    }

    pub fn of(code: &Opaque) -> &Self {
        code.downcast_ref().expect("a plan is prepared by its own device")
    }

    /// The positions of all operators.
    pub fn all(&self) -> Range<usize> {
        0..self.operators.len()
    }

    fn sequence(&self, kernel: &Kernel, frame: &Frame, scratch: u64) -> Sequence {
        kernel.sequence(frame, self.multiprocessors, scratch).expect("a routine's kernel has a sequence")
    }

    /// Works out the launches for the counts and pitches of `frame`.
    pub fn schedule(&self, frame: &Frame) -> Result<Schedule> {
        let (mut schedule, mut details) = (Schedule::default(), Details::new());
        for (_, code) in &self.operators {
            let (scratch_bytes, launches, sizes) = match code {
                Code::Kernel { kernel, functions } => {
                    let launch = kernel.launch(frame, self.multiprocessors);
                    let passes =
                        launch.blocks.iter().take(functions.len()).filter(|&&blocks| blocks > 0).count();
                    (launch.scratch_bytes, passes as u64, Sizes::Kernel(launch))
                }
                Code::Routine { kernel, entries } => {
                    let (sequence, _) = entries.complete(self.sequence(kernel, frame, 0))?;
                    (sequence.scratch_bytes, sequence.dispatches.len() as u64, Sizes::Nothing)
                }
                Code::Gemm(multiplier) => match multiplier.schedule(frame)? {
                    None => (0, 0, Sizes::Nothing),
                    Some(call) => (call.scratch_bytes, 1, Sizes::Gemm(call)),
                },
            };
            schedule.scratch_bytes = schedule.scratch_bytes.max(scratch_bytes);
            schedule.launches += launches;
            details.push(sizes);
        }
        Ok(Schedule { details: Some(Arc::new(details)), ..schedule })
    }

    /// Queues some of the operators. It neither allocates device memory nor waits.
    ///
    /// # Safety
    /// As for [`Device::launch`](fuselage_runtime::Device::launch), and the earlier operators must have been queued.
    pub unsafe fn launch(&self, operators: Range<usize>, stream: StreamRef, call: &Launch) -> Result<()> {
        let (frame, scratch) = (&call.frame, call.scratch);
        let details: &Details = (call.schedule.details.as_ref().and_then(|details| details.downcast_ref()))
            .expect("a call is scheduled by its own device");
        for position in operators.filter(|&position| !frame.is_idle(self.copies[position])) {
            let ((label, code), sizes) = (&self.operators[position], &details[position]);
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
                        // SAFETY: the caller vouches for the buffers. The generator wrote the kernel's parameter list and
                        // this recipe together. Templates that the user supplies are trusted like native code: nothing
                        // checks that they keep that list, or stay in bounds.
                        unsafe { function.launch(stream, blocks, launch.is_brief, &mut pointers) }?;
                    }
                }
                (Code::Routine { kernel, entries }, _) => {
                    // SAFETY: the caller vouches for the buffers, and for the scratch memory that this sequence asked for.
                    unsafe { entries.launch(stream, self.sequence(kernel, frame, scratch)) }?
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
