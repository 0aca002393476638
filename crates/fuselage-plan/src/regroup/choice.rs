//! Whether a plan's regrouping also holds for other row counts.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use fuselage_ir::{Argument, TypedGraph};

use super::{Regrouped, regroup};
use crate::Signature;

/// The classes of calls that one plan remembers. Past that it starts afresh.
const MAX_REMEMBERED: usize = 1024;

/// The row count that stands for `rows` when forms are compared: the same, rounded down to four bits. Decisions see
/// only this, so a call gives the same bits whatever calls came before it.
pub(super) fn rounded(argument: &Argument) -> Argument {
    let Argument::Matrix { rows, cols } = *argument else { return *argument };
    let dropped = rows.checked_ilog2().map_or(0, |bits| bits.saturating_sub(3));
    Argument::Matrix { rows: rows >> dropped << dropped, cols }
}

/// What the choice depends on, among calls that have the same widths and placements.
fn class<'a>(signature: &'a Signature) -> impl Iterator<Item = u64> + 'a {
    let rows = signature.arguments.iter().filter_map(|argument| match rounded(argument) {
        Argument::Matrix { rows, .. } => Some(rows),
        Argument::Number(_) => None,
    });
    rows.chain([signature.target.regroup as u64])
}

/// The form that the optimiser chose for a graph that has several.
#[derive(Debug)]
pub(crate) struct Choice {
    written: TypedGraph,
    /// None if it stays as written.
    chosen: Option<TypedGraph>,
    class: Vec<u64>,
    /// For other classes of calls, whether the optimiser chooses the same.
    others: Mutex<HashMap<Vec<u64>, bool>>,
}

impl Choice {
    pub fn new(written: &TypedGraph, chosen: Option<&Regrouped>, signature: &Signature) -> Self {
        let (written, chosen) = (written.clone(), chosen.map(|regrouped| regrouped.graph.clone()));
        Self { written, chosen, class: class(signature).collect(), others: Mutex::default() }
    }

    /// Whether the optimiser chooses the same for a call that differs in its row counts or its way to regroup.
    pub fn holds_for(&self, signature: &Signature) -> bool {
        if class(signature).eq(self.class.iter().copied()) {
            return true;
        }
        let mut others = self.others.lock().unwrap_or_else(PoisonError::into_inner);
        if others.len() >= MAX_REMEMBERED {
            others.clear();
        }
        let same = || regroup(&self.written, signature).map(|regrouped| regrouped.graph) == self.chosen;
        *others.entry(class(signature).collect()).or_insert_with(same)
    }
}
