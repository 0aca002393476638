//! Turns a Fuselage graph into fused operators. It knows a GPU only by its limits.
//!
//! This is a part of the crate `fuselage`. It has no stable API, and may change in any release.
//!
//! [`Plan::new`] orders the passes.

mod blocks;
mod buffers;
mod cost;
mod fuse;
mod notes;
pub mod partition;
mod plan;
mod regroup;
mod select;
mod signature;
mod target;
mod verify;

use std::sync::Arc;

use fuselage_ir::{Error, Graph, TypedGraph};

pub use blocks::{Blocked, Phase, Turn};
pub use cost::{Cost, Rates, Sizes};
pub use fuse::limits::NARROW;
pub use plan::Plan;
pub use plan::entries::{
    Entries, EntryId, EntryOp, EntryStep, MAX_GATHERED_WIDTH, Side, SparseBuffer, SparseProduct, SparseView,
};
pub use plan::fault::{Fault, FaultId, FaultMemory, FaultRecord};
pub use plan::memory::{Buffer, BufferId, Frame, Memory, Orientation, Role, Start, Strided, View};
pub use plan::operator::{
    Fused, Gemm, Operator, RoutineCall, Sink, SinkKind, Step, StepId, StepOp, SumsForm, Template, Work,
};
pub use plan::pattern::{
    Format, FormatMemory, Given, Listing, Origin, PIECE, Pattern, PatternId, PatternMemory, Sparsity,
};
pub use plan::source::{Draw, FormulaId, Ingredient, Position, Take, Taking, philox_key};
pub use regroup::{Check, Regroup};
pub use signature::{Layout, Placement, Signature};
pub use target::{
    Arch, Limits, MAX_HELD_INNER, MAX_HELD_TOP, MAX_PLAIN_SIDE, MAX_WHOLE_ROW, ROW_BYTES, Residence, Target,
};

use crate::buffers::BufferAssignment;
use crate::regroup::{Choice, Regrouped};
use crate::select::search::{Choices, fastest_plan};

impl Plan {
    /// Plans a graph for calls like this one. It fails only if the shapes do not fit together.
    pub fn new(graph: &Graph, signature: &Signature) -> Result<Self, Error> {
        let (mut typed, _) = signature.infer(graph)?;
        let conditions = std::mem::take(&mut typed.conditions);
        let typed = verified("simplify", verified("infer", typed).simplified());
        let notes = notes::on_script(&typed);

        let has_choices = regroup::has_choices(&typed);
        let regrouped = has_choices.then(|| regroup::regroup(&typed, signature)).flatten();
        let choice = has_choices.then(|| Arc::new(Choice::new(&typed, regrouped.as_ref(), signature)));
        let Regrouped { graph: typed, rewrites, check } =
            regrouped.unwrap_or(Regrouped { graph: typed, rewrites: Vec::new(), check: None });

        let mut plan = Self::lower(verified("regroup", typed), signature);
        (plan.notes, plan.rewrites, plan.check, plan.choice) = (notes, rewrites, check, choice);
        plan.conditions = conditions;
        plan.faults.iter_mut().for_each(|fault| fault.locate(graph));
        Ok(plan)
    }

    /// The passes from the typed graph on, which the optimiser also runs to price a form.
    fn lower(graph: TypedGraph, signature: &Signature) -> Self {
        let graph = select::pin_widths(graph, signature.arguments);
        fastest_plan(signature, |choices| Self::lower_with(&graph, signature, choices))
    }

    /// The plan in which each product runs as `choices` picks. It leaves the number of ways that each has there.
    fn lower_with(graph: &TypedGraph, signature: &Signature, choices: &mut Choices) -> Self {
        let selection = select::select(graph, signature, choices);
        let (exprs, bindings) = (&selection.exprs, &selection.bindings);
        let mut cuts = fuse::cut::cut(exprs, bindings);
        let mut buffers = BufferAssignment::new(&selection, &cuts, graph);
        let mut groups = fuse::group::group(exprs, &mut cuts, bindings, &buffers.copies);
        buffers.add_temporaries(&mut groups);
        let operators = fuse::assemble::assemble(exprs, graph, &cuts, &groups, &mut buffers);
        let mut plan = Self::from_parts(graph, signature, buffers.buffers, buffers.patterns, operators);
        plan.faults.clone_from(&exprs.faults);
        plan.formulas.clone_from(&exprs.formulas);
        debug_assert_eq!(plan.verify(signature.arguments), Ok(()));
        plan
    }
}

/// Logs the result of a pass, and checks it in a debug build.
fn verified(pass: &str, graph: TypedGraph) -> TypedGraph {
    log::trace!("after {pass}:{graph}");
    debug_assert_eq!(graph.verify(), Ok(()), "after the pass `{pass}`");
    graph
}
