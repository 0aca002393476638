//! The schedules that a program has made, so that a loop of streams plans once.

use std::sync::{Arc, Mutex, PoisonError};

use fuselage_ir::Argument;
use fuselage_plan::{Plan, Signature};

use super::schedule::{Demand, Schedule};
use crate::tools::description::DescribedInputs;
use crate::{Program, Result};

/// The schedules that one program keeps.
const CAPACITY: usize = 16;

/// What a schedule depends on, beyond what the plan of the whole call does.
#[derive(PartialEq)]
struct Key {
    /// The shape and the stored entries of each input.
    sizes: Vec<((u64, u64), Option<u64>)>,
    present: Vec<bool>,
    sunk: Vec<bool>,
    memory: u64,
    block_rows: Option<u64>,
}

struct Entry {
    key: Key,
    whole: Plan,
    /// The arguments of the call that it was made for.
    arguments: Vec<Argument>,
    schedule: Option<Arc<Schedule>>,
}

impl Entry {
    fn admits(&self, signature: &Signature) -> bool {
        let mut pinned = self.schedule.iter().flat_map(|schedule| &schedule.split.pinned);
        pinned.all(|input| self.arguments[input.0] == signature.arguments[input.0])
            && self.whole.admits(signature)
    }
}

/// The newest come last.
#[derive(Default)]
pub(crate) struct Schedules(Mutex<Vec<Entry>>);

/// The steps of a call of a program, unless it fits as it is.
pub(super) fn get(program: &Program, demand: &Demand) -> Result<Option<Arc<Schedule>>> {
    let kept = || program.0.schedules.0.lock().unwrap_or_else(PoisonError::into_inner);
    let described = DescribedInputs::new(demand.graph, demand.precision, demand.target, &demand.inputs)?;
    let signature = described.signature();
    let key = Key {
        sizes: demand.inputs.iter().map(|input| (input.shape(), input.stored_entries())).collect(),
        present: demand.present.clone(),
        sunk: demand.sunk.clone(),
        memory: demand.rounded_memory(),
        block_rows: demand.block_rows,
    };
    if let Some(entry) = kept().iter().rev().find(|entry| entry.key == key && entry.admits(&signature)) {
        return Ok(entry.schedule.clone());
    }
    let whole = Plan::new(demand.graph, &signature);
    let schedule = Schedule::of(demand, &described, whole.as_ref());
    // Only a plan tells which later calls a schedule holds for.
    let Ok(whole) = whole else { return Ok(schedule?.map(Arc::new)) };
    if !matches!(schedule, Ok(None)) {
        program.note(&whole, &described.arguments);
    }
    let (schedule, mut kept) = (schedule?.map(Arc::new), kept());
    if kept.len() == CAPACITY {
        kept.remove(0);
    }
    kept.push(Entry { key, whole, arguments: described.arguments.clone(), schedule: schedule.clone() });
    Ok(schedule)
}
