//! Calls whose products run in blocks of rows. Such a call is many launches of a few small plans.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;

use fuselage_ir::Argument;
use fuselage_plan::{Blocked, Frame, Memory, Plan, Turn};
use fuselage_runtime::{Launch, MemoryUse, Opaque, Schedule, Streams};

use crate::Result;
use crate::backend::Core;

/// A plan in blocks that is ready to run.
pub(crate) struct BlockedCode {
    pub blocked: Blocked,
    /// The code of each plan of each phase.
    codes: Vec<Vec<Opaque>>,
}

impl BlockedCode {
    pub fn new(core: &Core, plan: &Plan, arguments: &[Argument]) -> Result<Option<Arc<Self>>> {
        let Some(blocked) = Blocked::new(plan, arguments) else { return Ok(None) };
        let prepare = |plans: &[Plan]| plans.iter().map(|plan| Ok(core.backend.prepare(plan)?)).collect();
        let codes = blocked.phases.iter().map(|phase| prepare(&phase.plans)).collect::<Result<_>>()?;
        Ok(Some(Arc::new(Self { blocked, codes })))
    }
}

/// The launches of one call.
#[derive(Clone)]
pub(crate) struct Turns {
    code: Arc<BlockedCode>,
    turns: Vec<(Turn, Schedule)>,
}

/// The arguments and buffers of one launch.
pub(crate) type Place = (Vec<Argument>, Vec<Memory>);

impl Turns {
    /// The launches for a frame of the layout, and the scratch memory and count of launches that they take in all.
    pub fn new(core: &Core, code: Arc<BlockedCode>, frame: &Frame) -> Result<(Self, Schedule)> {
        let (mut turns, mut known, mut total) = (Vec::new(), HashMap::new(), Schedule::default());
        for turn in code.blocked.turns(frame.arguments) {
            let key = (turn.phase, turn.plan, turn.rows);
            if let Entry::Vacant(entry) = known.entry(key) {
                let (arguments, memory) = &code.blocked.locate(turn, frame.arguments, frame.memory);
                let frame = Frame { arguments, memory, buffers: &code.blocked.buffers, ..*frame };
                entry.insert(core.backend.schedule(&code.codes[turn.phase][turn.plan], &frame)?);
            }
            let schedule: &Schedule = &known[&key];
            total.scratch_bytes = total.scratch_bytes.max(schedule.scratch_bytes);
            total.launches += schedule.launches;
            turns.push((turn, schedule.clone()));
        }
        Ok((Self { code, turns }, total))
    }

    pub fn places(&self, frame: &Frame) -> Vec<Place> {
        self.turns
            .iter()
            .map(|&(turn, _)| self.code.blocked.locate(turn, frame.arguments, frame.memory))
            .collect()
    }

    /// The launches that stand for `whole`, given their [`places`](Self::places). Each comes with the positions that its
    /// operators have in the whole plan.
    pub fn launches<'a>(&'a self, whole: Launch<'a>, places: &'a [Place]) -> Vec<(Launch<'a>, &'a [usize])> {
        let BlockedCode { blocked, codes } = &*self.code;
        let launch = |((turn, schedule), (arguments, memory)): (&'a (Turn, Schedule), &'a Place)| {
            let frame = Frame { arguments, memory, buffers: &blocked.buffers, ..whole.frame };
            let launch =
                Launch { code: &codes[turn.phase][turn.plan], frame, schedule, scratch: whole.scratch };
            (launch, &blocked.phases[turn.phase].origins[..])
        };
        self.turns.iter().zip(places).map(launch).collect()
    }
}

/// Memory whose locks the caller holds already.
struct Locked<'a>(&'a dyn MemoryUse);

impl MemoryUse for Locked<'_> {
    fn streams(&self) -> Streams {
        self.0.streams()
    }

    fn locked(&self, work: &mut dyn FnMut() -> fuselage_runtime::Result<()>) -> fuselage_runtime::Result<()> {
        work()
    }
}

/// Has `launch` make several launches, such that on the host no conflicting work comes between them.
pub(crate) fn as_one(
    core: &Core,
    uses: &dyn MemoryUse,
    mut launch: impl FnMut(&dyn MemoryUse) -> fuselage_runtime::Result<()>,
) -> Result<()> {
    Ok(if core.backend.is_host() { uses.locked(&mut || launch(&Locked(uses))) } else { launch(uses) }?)
}
