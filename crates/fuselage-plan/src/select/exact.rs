//! Keeps index results exact in an f32 program, where a gather reads them as positions.
//!
//! An f32 holds every whole number up to 2^24. Where the positions may pass that, they are stored in f64. Other readers
//! round them as they load them.

use fuselage_ir::{Dim, NodeId, Op, Precision, Routine, Storage, TypedGraph};

use crate::select::expr::{ExprId, Exprs, Kind};
use crate::signature::row_class;

/// Up to here, an f32 holds every whole number.
pub(super) const MAX_WHOLE_F32: u64 = 1 << f32::MANTISSA_DIGITS;

/// If a node gives positions, the count that they lie within.
fn indexed_count(graph: &TypedGraph, id: NodeId) -> Option<Dim> {
    let operand = || graph[graph[id].args[0]].shape;
    match graph[id].op {
        Op::Aggregate(agg, _) if agg.is_index() => Some(operand().cols),
        Op::Routine(Routine::Order | Routine::Kept) if operand().rows == Dim::ONE => Some(operand().cols),
        Op::Routine(Routine::Order | Routine::Kept) => Some(operand().rows),
        _ => None,
    }
}

fn is_view(op: Op) -> bool {
    matches!(op, Op::Rows | Op::Columns | Op::Transpose)
}

/// Whether each node flows into the positions of a gather or the groups of a sum, by cellwise work and views alone.
pub(super) fn position_nodes(graph: &TypedGraph) -> Vec<bool> {
    let mut is_position = vec![false; graph.nodes().len()];
    for id in graph.ids().rev() {
        let (op, args) = (graph[id].op, &graph[id].args);
        if matches!(op, Op::Gather | Op::Routine(Routine::GroupSums)) {
            is_position[args[1].0] = true;
        } else if is_position[id.0] && (is_view(op) || matches!(op, Op::Map(_))) {
            args.iter().for_each(|arg| is_position[arg.0] = true);
        }
    }
    is_position
}

impl Exprs<'_> {
    /// Whether a count may pass 2^24 in some call of an f32 plan.
    pub(super) fn may_round(&self, count: Dim) -> bool {
        let is_of_last_class = || self.estimate(count) == row_class(u64::MAX) as f64;
        self.precision() == Precision::F32
            && count.fixed().map_or_else(is_of_last_class, |count| count > MAX_WHOLE_F32)
    }

    /// The expression for a node that flows into positions. `plain` is the one that it would have otherwise.
    pub(super) fn kept_exact(&mut self, graph: &TypedGraph, id: NodeId, plain: ExprId) -> ExprId {
        let can_widen = match self[plain].kind {
            Kind::Rows(_) => !self.is_tiled(self[plain].args[0]),
            kind => matches!(kind, Kind::Routine(_)),
        };
        let may_round = indexed_count(graph, id).is_some_and(|count| self.may_round(count));
        if can_widen && may_round { self.in_f64(plain) } else { plain }
    }

    /// The column that holds a node's cells without rounding, if it is an index result or a part of one.
    pub(super) fn exact_indices(
        &mut self,
        graph: &TypedGraph,
        id: NodeId,
        lowered: &[ExprId],
    ) -> Option<ExprId> {
        let mut source = id;
        while is_view(graph[source].op) {
            source = graph[source].args[0];
        }
        let (count, column) = (indexed_count(graph, source)?, self.settle(lowered[id.0]));
        (!self.may_round(count) || self.storage(column) == Storage::F64).then_some(column)
    }
}
