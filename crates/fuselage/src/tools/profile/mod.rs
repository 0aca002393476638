//! Times each operator of the calls that a thread makes.

mod cost;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ptr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fuselage_cuda::{EventTimer, Lifetime};

use crate::backend::{Backend, Core};
use crate::program::call::Call;
use crate::program::plans::{Code, Prepared};
use crate::{Engine, Error, Result};

/// The host runs ahead of a GPU by this many operators, so that their times do not include its own.
const MAX_PENDING: usize = 256;

thread_local! {
    static OPEN: RefCell<Option<Profile>> = const { RefCell::new(None) };
}

/// The totals of one operator over all its calls.
#[derive(Clone, Debug, Default)]
pub struct Measured {
    /// Its kind, as `explain` names it.
    pub template: &'static str,
    /// What it computes, one assignment to a line.
    pub text: String,
    /// How often it ran.
    pub calls: u64,
    /// Its time on the device.
    pub time: Duration,
    /// The bytes that it had to read.
    pub loaded_bytes: u64,
    /// The bytes that it wrote.
    pub stored_bytes: u64,
    /// Its arithmetic operations.
    pub flops: u64,
}

struct Profile {
    core: *const Core,
    /// Each plan that ran, with the position of its first operator.
    plans: Vec<(Arc<Prepared>, usize)>,
    operators: Vec<Measured>,
    pending: VecDeque<(usize, EventTimer)>,
}

/// Runs `work`, and measures the operators that it runs on this thread and engine, in the order of their first
/// calls. Meanwhile a recording is replayed call by call.
pub fn profile<R>(engine: &Engine, work: impl FnOnce() -> R) -> Result<(R, Vec<Measured>)> {
    /// Ends the profile even if the caller's code panics.
    struct Close;
    impl Drop for Close {
        fn drop(&mut self) {
            OPEN.take();
        }
    }
    if OPEN.with_borrow(Option::is_some) {
        return Err(Error::argument("this thread is measuring kernels already"));
    }
    let core = Arc::as_ptr(&engine.core);
    OPEN.set(Some(Profile { core, plans: Vec::new(), operators: Vec::new(), pending: VecDeque::new() }));
    let _close = Close;
    let outcome = work();
    let mut profile = OPEN.take().expect("only this function ends a profile");
    profile.settle(0)?;
    Ok((outcome, profile.operators))
}

/// Whether this thread is measuring that engine.
pub(crate) fn is_open(core: &Core) -> bool {
    OPEN.with_borrow(|open| open.as_ref().is_some_and(|profile| ptr::eq(profile.core, core)))
}

/// Runs or queues a call one operator at a time, for this thread's profile.
pub(crate) fn launch(core: &Core, call: &Call) -> Result<()> {
    // A wait may call the caller's poll, which must not find the profile borrowed.
    let mut profile = OPEN.take().expect("the profile is open");
    let outcome = profile.launch(core, call);
    OPEN.set(Some(profile));
    outcome
}

impl Profile {
    /// Counts a call's work, and gives the position of its first operator.
    fn count(&mut self, call: &Call) -> usize {
        let (plan, frame) = (&call.prepared.plan, call.frame());
        let known = self.plans.iter().find(|(prepared, _)| Arc::ptr_eq(prepared, &call.prepared));
        let first = known.map_or(self.operators.len(), |&(_, first)| first);
        if known.is_none() {
            self.plans.push((call.prepared.clone(), first));
            self.operators.extend(plan.operators.iter().map(|operator| Measured {
                template: operator.template().name(),
                text: operator.text.clone(),
                ..Measured::default()
            }));
        }
        for (operator, total) in plan.operators.iter().zip(&mut self.operators[first..]) {
            let (loaded, stored) = cost::bytes(plan, operator, &frame);
            total.calls += 1;
            total.loaded_bytes += loaded;
            total.stored_bytes += stored;
            total.flops = total.flops.saturating_add(cost::flops(operator, &frame));
        }
        first
    }

    fn launch(&mut self, core: &Core, call: &Call) -> Result<()> {
        let (first, frame) = (self.count(call), call.frame());
        let mut operators = 0..call.prepared.plan.operators.len();
        match (&core.backend, &call.prepared.code) {
            (Backend::Cpu(cpu), Code::Cpu(code)) => call.uses.locked(|| {
                operators.try_for_each(|index| {
                    let start = Instant::now();
                    // SAFETY: as in `Call::launch`, and the operators run in order.
                    unsafe { cpu.run_some(index..index + 1, code, &frame) }?;
                    self.operators[first + index].time += start.elapsed();
                    Ok(())
                })
            }),
            (Backend::Gpu(gpu), Code::Gpu(code)) => {
                // SAFETY: as in `Call::launch`, and the operators are queued in order.
                unsafe {
                    gpu.queue(&call.uses.streams(), Lifetime::Call, |stream| {
                        operators.try_for_each(|index| {
                            let work = || {
                                code.launch_some(
                                    index..index + 1,
                                    stream,
                                    &frame,
                                    &call.schedule,
                                    call.scratch,
                                )
                            };
                            self.pending.push_back((first + index, gpu.timer(stream, work)?));
                            Ok(())
                        })
                    })
                }?;
                self.settle(MAX_PENDING)
            }
            _ => unreachable!("a plan is prepared by its own engine"),
        }
    }

    /// Adds up the times of all queued operators but the latest `kept`.
    fn settle(&mut self, kept: usize) -> Result<()> {
        for (operator, timer) in self.pending.drain(..self.pending.len().saturating_sub(kept)) {
            self.operators[operator].time += timer.time()?;
        }
        Ok(())
    }
}
