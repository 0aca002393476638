//! Times each operator of the calls that a thread makes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use fuselage_plan::Sizes;
use fuselage_runtime::Timer;

use crate::backend::Core;
use crate::program::blocks;
use crate::program::call::Call;
use crate::program::plans::Prepared;
use crate::{Engine, Error, Result};

/// The host runs ahead of a GPU by this many operators, so that their times do not include its own.
const MAX_PENDING: usize = 256;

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

#[derive(Default)]
pub(crate) struct Profile {
    /// Each plan that ran, with the position of its first operator.
    plans: Vec<(Arc<Prepared>, usize)>,
    operators: Vec<Measured>,
    pending: VecDeque<(usize, Timer)>,
}

/// Runs `work`, and measures the operators that it runs on this thread and engine, in the order of their first
/// calls. Meanwhile a recording is replayed call by call.
pub fn profile<R>(engine: &Engine, work: impl FnOnce() -> R) -> Result<(R, Vec<Measured>)> {
    let core = &engine.core;
    if core.profiles.is_set() {
        return Err(Error::argument("this thread is measuring kernels already"));
    }
    let ((outcome, settled), profile) =
        core.profiles.scoped(Some(Profile::default()), || (work(), settle(core, 0)));
    settled.map(|()| (outcome, profile.unwrap_or_default().operators))
}

/// Runs or queues a call with a timer for each operator, for this thread's profile.
pub(crate) fn launch(core: &Core, call: &Call) -> Result<()> {
    let (places, mut timers) = (call.places(), Vec::new());
    blocks::as_one(core, &call.uses, |uses| {
        for (launch, origins) in call.launches(&places) {
            // SAFETY: as in `Call::launch`.
            let own = unsafe { core.backend.launch_timed(&launch, uses) }?.into_iter().enumerate();
            timers.extend(own.map(|(index, timer)| (origins.get(index).copied().unwrap_or(index), timer)));
        }
        Ok(())
    })?;
    core.profiles.with(|profile| {
        let first = profile.count(call);
        profile.pending.extend(timers.into_iter().map(|(index, timer)| (first + index, timer)));
    });
    settle(core, MAX_PENDING)
}

/// Waits for all queued operators but the latest `kept`, and adds up their times.
fn settle(core: &Core, kept: usize) -> Result<()> {
    let oldest =
        |profile: &mut Profile| (profile.pending.len() > kept).then(|| profile.pending.pop_front())?;
    while let Some((operator, timer)) = core.profiles.with(oldest).flatten() {
        let time = timer()?;
        core.profiles.with(|profile| profile.operators[operator].time += time);
    }
    Ok(())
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
        let sizes =
            Sizes::measured(plan, frame.arguments, frame.patterns.iter().map(|pattern| pattern.entries));
        for (operator, total) in plan.operators.iter().zip(&mut self.operators[first..]) {
            let cost = sizes.cost(operator);
            total.calls += 1;
            total.loaded_bytes += cost.loaded_bytes as u64;
            total.stored_bytes += cost.stored_bytes as u64;
            total.flops = total.flops.saturating_add(cost.flops() as u64);
        }
        first
    }
}
