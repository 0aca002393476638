//! Checks that a pass left a typed graph consistent.

use super::{Immediate, TypedGraph, TypedNode};
use crate::{Dim, Guard, NodeId, Op, Shape};

impl TypedGraph {
    /// The first fault of the graph, if it has one.
    pub fn verify(&self) -> Result<(), String> {
        for id in self.ids() {
            let node = &self[id];
            let fault = if node.args.iter().any(|&arg| arg >= id) {
                "an operand comes after it"
            } else if !self.operands_fit(node) {
                "its operands do not fit"
            } else if self.shape_of(node.op, &node.args).is_some_and(|shape| shape != node.shape) {
                "its shape does not follow from its operands"
            } else if self.is_sparse(node.op, &node.args) != node.sparse {
                "its sparsity does not follow from its operands"
            } else {
                continue;
            };
            return Err(format!("node {}, {node:?}: {fault}", id.0));
        }
        match self.outputs.iter().find(|(_, node)| *node >= NodeId(self.nodes.len())) {
            Some((name, _)) => Err(format!("the output {name} has no node")),
            None => Ok(()),
        }
    }

    fn operands_fit(&self, TypedNode { op, args, immediate, shape, .. }: &TypedNode) -> bool {
        let shapes: Vec<Shape> = args.iter().map(|&arg| self[arg].shape).collect();
        let spreads = |count: Dim, to: Dim| count == to || count == Dim::ONE;
        match *op {
            Op::Input(input) => match self.inputs[input.0].guard {
                Guard::Matrix(given) => given == *shape,
                Guard::AnyNumber | Guard::Number(_) => *shape == Shape::SCALAR,
            },
            Op::Literal(_) => args.is_empty(),
            Op::Nrow | Op::Ncol => args.is_empty() && matches!(immediate, Immediate::Size(_)),
            Op::Map(func) => {
                args.len() == func.info().arity
                    && shapes.iter().all(|arg| spreads(arg.rows, shape.rows) && spreads(arg.cols, shape.cols))
            }
            Op::Aggregate(..) | Op::Transpose | Op::Dense => args.len() == 1,
            Op::MatMul => matches!(shapes[..], [left, right] if left.cols == right.rows),
            Op::Cbind => shapes.iter().all(|&part| part.rows == shape.rows || part == Shape::SCALAR),
            Op::Diag => matches!(shapes[..], [arg] if spreads(arg.cols, arg.rows)),
            Op::Seq => shapes == [Shape::SCALAR; 2] && shape.cols == Dim::ONE,
            Op::Routine(routine) => (1..=routine.arity()).contains(&args.len()),
            Op::SqDist | Op::Grad | Op::Detach | Op::Variable | Op::AsScalar | Op::Trace => false,
            Op::Rows => matches!(shapes[..], [whole, Shape::SCALAR] if whole.cols == shape.cols),
            Op::Gather => matches!(shapes[..], [_, positions] if positions.cols == Dim::ONE),
            Op::Replace => matches!(shapes[..], [_, _, Shape::SCALAR, Shape::SCALAR]),
            Op::Rbind => shapes.iter().all(|&part| part.cols == shape.cols || part == Shape::SCALAR),
            Op::Rev | Op::Reshape => args.len() == 1,
            Op::LowerTri | Op::UpperTri | Op::Sparse => shapes == [*shape; 2],
            Op::Table => matches!(shapes[..], [i, j, w] if i == j && (w == i || w == Shape::SCALAR)),
            Op::Philox => args.len() >= 2 && args.iter().all(|&arg| self.formula(arg).is_some()),
            Op::Top(_) => {
                matches!(shapes[..], [arg] if arg.rows == shape.rows && shape.cols.fixed() <= arg.cols.fixed())
            }
            Op::Fill => shapes == [Shape::SCALAR],
            Op::Columns => matches!(
                (&shapes[..], *immediate, shape.cols),
                (&[Shape { rows, cols: Dim::Fixed(all) }], Immediate::Offset(first), Dim::Fixed(cols))
                    if rows == shape.rows && first + cols <= all
            ),
        }
    }
}
