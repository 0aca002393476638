//! The language's rules for which results are sparse.

use std::collections::HashMap;

use super::TypedGraph;
use crate::{Dim, Func, NodeId, Op, Shape};

/// The planner holds a product or a bind of up to so many columns cell by cell.
const MAX_FUSED_WIDTH: u64 = 16;

/// With a shorter side, a chain of products may be too little work to be regrouped.
const MIN_CHAIN_SIDE: u64 = 4096;

impl TypedGraph {
    pub(super) fn is_sparse(&self, op: Op, args: &[NodeId]) -> bool {
        let mut operands = args.iter().map(|&arg| self[arg].sparse);
        match op {
            Op::Top(_) => false,
            Op::Input(input) => self.inputs[input.0].sparse,
            Op::Map(Func::Mul | Func::Chain) => operands.any(|sparse| sparse),
            Op::Map(Func::Add | Func::Sub) | Op::Cbind => operands.all(|sparse| sparse),
            Op::Map(Func::Div) | Op::Transpose | Op::Columns => self[args[0]].sparse,
            Op::Map(func) => operands.filter(|&sparse| sparse).count() == 1 && self.keeps_zero(func, args),
            Op::Routine(_) => false,
            Op::Trace => false,
            Op::Detach | Op::Variable | Op::AsScalar => self[args[0]].sparse,
            Op::Grad => self[args[1]].sparse,
            Op::Rows | Op::Gather | Op::Rev | Op::Reshape | Op::LowerTri | Op::UpperTri => {
                self[args[0]].sparse
            }
            Op::Rbind => operands.all(|sparse| sparse),
            Op::Replace => operands.take(2).all(|sparse| sparse),
            Op::Philox => false,
            Op::Sparse | Op::Table => true,
            Op::Diag => self[args[0]].shape.cols == Dim::ONE,
            Op::Literal(_) | Op::Nrow | Op::Ncol | Op::Seq | Op::Fill => false,
            Op::Aggregate(..) | Op::MatMul | Op::Dense | Op::SqDist => false,
        }
    }

    /// The position of an operand whose cells decide the pattern of the result, if the host does not have them before a
    /// plan runs.
    pub(super) fn unknown_pattern_operand(&self, op: Op, args: &[NodeId]) -> Option<usize> {
        let is_known =
            |at: usize| matches!(self[args[at]].op, Op::Input(_)) || self.formula(args[at]).is_some();
        let deciding = match op {
            Op::Gather | Op::Columns if self[args[0]].sparse => 1..2,
            Op::Table => 0..2,
            Op::Sparse
                if self[args[1]].shape != Shape::SCALAR && self.between_entries(args[1]) != Some(0.0) =>
            {
                1..2
            }
            _ => 0..0,
        };
        deciding.into_iter().find(|&at| !is_known(at))
    }

    /// The one value that a node has outside a pattern, if the planner can find that from the sparse values beneath it.
    fn between_entries(&self, root: NodeId) -> Option<f64> {
        let is_opened =
            |id: NodeId| !self[id].sparse && matches!(self[id].op, Op::Map(_) | Op::Dense | Op::Transpose);
        let (mut values, mut has_pattern) = (HashMap::<NodeId, Option<f64>>::new(), false);
        for id in self.reachable(&[root], |id| !is_opened(id)) {
            let (node, mut sparse) = (&self[id], self[id].args.iter().map(|&arg| self[arg].sparse));
            let is_wide = node.shape.cols.fixed().is_none_or(|cols| cols > MAX_FUSED_WIDTH);
            let is_held_by_entries = match node.op {
                _ if node.sparse => true,
                Op::MatMul => self.is_sparse_product(id) || self.is_large_sparse_chain(id),
                Op::Rows | Op::Rev | Op::Reshape | Op::LowerTri | Op::UpperTri => {
                    self.is_sparse_product(node.args[0])
                }
                Op::Cbind | Op::Rbind => is_wide && sparse.any(|sparse| sparse),
                _ => false,
            };
            let is_whole = node.shape == self[root].shape || node.shape == self[root].shape.transposed();
            has_pattern |= is_held_by_entries && is_whole;
            let value = match node.op {
                _ if is_held_by_entries => is_whole.then_some(0.0),
                Op::Literal(value) => Some(value),
                Op::Map(Func::IfElse) => {
                    values[&node.args[0]].and_then(|test| values[&node.args[if test != 0.0 { 1 } else { 2 }]])
                }
                Op::Map(func) => node
                    .args
                    .iter()
                    .map(|arg| values[arg])
                    .collect::<Option<Vec<_>>>()
                    .map(|args| (func.info().eval)(&args)),
                Op::Dense | Op::Transpose => values[&node.args[0]],
                _ => None,
            };
            values.insert(id, value);
        }
        values[&root].filter(|_| has_pattern)
    }

    /// Whether a node is a product of two sparse values that is held by its entries. A narrow one is stored dense.
    pub fn is_sparse_product(&self, id: NodeId) -> bool {
        let node = &self[id];
        node.op == Op::MatMul
            && node.args.iter().all(|&arg| self[arg].sparse)
            && node.shape.cols.fixed().is_none_or(|cols| cols > MAX_FUSED_WIDTH)
    }

    /// Whether a node is a product of any number of sparse values, whose partial products regrouping will keep sparse.
    fn is_large_sparse_chain(&self, root: NodeId) -> bool {
        let is_link = |id: NodeId| !self[id].sparse && matches!(self[id].op, Op::MatMul | Op::Transpose);
        self.reachable(&[root], |id| !is_link(id)).into_iter().all(|id| {
            let Shape { rows, cols } = self[id].shape;
            (is_link(id) || self[id].sparse)
                && [rows, cols].iter().all(|count| count.fixed().is_none_or(|count| count >= MIN_CHAIN_SIDE))
        })
    }

    /// Whether a function of one sparse operand and literals is 0 at 0.
    fn keeps_zero(&self, func: Func, args: &[NodeId]) -> bool {
        let at_zero = args.iter().map(|&arg| {
            if let Op::Literal(value) = self[arg].op { Some(value) } else { self[arg].sparse.then_some(0.0) }
        });
        at_zero.collect::<Option<Vec<f64>>>().is_some_and(|args| (func.info().eval)(&args) == 0.0)
    }
}
