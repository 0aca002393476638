//! The plans that a program has made, each with its code.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};

use fuselage_ir::{Argument, Graph};
use fuselage_plan::{PatternId, Placement, Plan, Role, Signature, Sizes, Target};
use fuselage_runtime::Opaque;

use crate::Result;
use crate::backend::Core;
use crate::matrix::sparse::Derivations;
use crate::program::blocks::BlockedCode;

/// The plans that one program keeps.
const CAPACITY: usize = 64;

/// A plan that is ready to run.
pub(crate) struct Prepared {
    pub plan: Plan,
    pub code: Opaque,
    /// The patterns that the plan makes from no other.
    pub sourceless: Derivations,
    /// Whether its check has failed before, and a note has said so.
    pub has_objected: AtomicBool,
    /// The number of its first fault, or 0 if it has none.
    pub first_fault: u64,
    /// The plan in blocks, once a call has wanted that.
    blocked: OnceLock<Option<Arc<BlockedCode>>>,
    target: Target,
    inputs: Vec<Placement>,
    outputs: Vec<Placement>,
    /// How many plans the program had made when this one last ran.
    last_used: AtomicU64,
}

impl Prepared {
    /// The pattern of an output, if it is sparse.
    pub fn output_pattern(&self, output: usize) -> Option<PatternId> {
        self.plan.patterns.first()?;
        self.plan.buffers.iter().find(|buffer| buffer.role == Role::Output(output))?.pattern
    }

    /// The plan in blocks, if it can run so.
    pub fn blocked(&self, core: &Core, arguments: &[Argument]) -> Result<Option<Arc<BlockedCode>>> {
        if let Some(known) = self.blocked.get() {
            return Ok(known.clone());
        }
        let made = BlockedCode::new(core, &self.plan, arguments)?;
        Ok(self.blocked.get_or_init(|| made).clone())
    }

    /// Whether the plan holds for other arguments, in matrices that are placed as before.
    pub fn admits(&self, arguments: &[Argument]) -> bool {
        let (precision, inputs, outputs) = (self.plan.precision, &self.inputs, &self.outputs);
        self.plan.admits(&Signature { precision, target: self.target, arguments, inputs, outputs })
    }
}

#[derive(Default)]
pub(crate) struct Plans {
    kept: RwLock<Vec<Arc<Prepared>>>,
    made: AtomicU64,
    /// Held while planning, so that racing threads plan once. Calls that have a plan do not wait for it.
    planning: Mutex<()>,
    /// The subjects of the notes so far.
    said: Mutex<HashSet<String>>,
    is_silent: bool,
}

impl Plans {
    pub fn get(&self, core: &Core, graph: &Graph, signature: &Signature) -> Result<Arc<Prepared>> {
        self.find(signature).map_or_else(|| self.make(core, graph, signature), Ok)
    }

    fn find(&self, signature: &Signature) -> Option<Arc<Prepared>> {
        let kept = self.kept.read().unwrap_or_else(PoisonError::into_inner);
        let found = kept.iter().rev().find(|prepared| prepared.plan.admits(signature))?;
        found.last_used.store(self.made.load(Relaxed), Relaxed);
        Some(found.clone())
    }

    /// The plans of a step of a stream. They give no notes, since the stream gives those of the whole program.
    pub fn silent() -> Self {
        Self { is_silent: true, ..Self::default() }
    }

    /// Logs what a plan has to say, unless an earlier one of the program has said it.
    pub fn note(&self, plan: &Plan, arguments: &[Argument]) {
        let sizes = Sizes::estimated(plan, arguments, |_| None);
        let on_script = plan.notes.iter().map(|note| (note, note.clone()));
        let on_work = plan
            .operators
            .iter()
            .filter_map(|operator| Some((&operator.text, sizes.note_on_excess(operator)?)));
        let mut said = self.said.lock().unwrap_or_else(PoisonError::into_inner);
        for (subject, note) in on_script.chain(on_work).filter(|_| !self.is_silent) {
            if said.insert(subject.clone()) {
                log::warn!("{note}");
            }
        }
    }

    #[cold]
    fn make(&self, core: &Core, graph: &Graph, signature: &Signature) -> Result<Arc<Prepared>> {
        let _planning = self.planning.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(prepared) = self.find(signature) {
            return Ok(prepared);
        }
        let plan = Plan::new(graph, signature)?;
        core.totals.plans.add(1);
        self.note(&plan, signature.arguments);
        let code = core.backend.prepare(&plan)?;
        let prepared = Arc::new(Prepared {
            first_fault: core.faults.enrol(&plan),
            plan,
            code,
            sourceless: Derivations::default(),
            has_objected: AtomicBool::new(false),
            blocked: OnceLock::new(),
            target: signature.target,
            inputs: signature.inputs.to_vec(),
            outputs: signature.outputs.to_vec(),
            last_used: AtomicU64::new(self.made.fetch_add(1, Relaxed)),
        });
        let mut kept = self.kept.write().unwrap_or_else(PoisonError::into_inner);
        let stalest = (0..kept.len()).min_by_key(|&index| kept[index].last_used.load(Relaxed));
        // Dropping a plan may wait for the device, so that happens after the lock is released.
        let _evicted = stalest.filter(|_| kept.len() >= CAPACITY).map(|index| kept.remove(index));
        kept.push(prepared.clone());
        drop(kept);
        Ok(prepared)
    }
}
