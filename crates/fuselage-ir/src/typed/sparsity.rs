//! The language's rules for which results are sparse.

use super::TypedGraph;
use crate::{Dim, Func, NodeId, Op};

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
            Op::Diag => self[args[0]].shape.cols == Dim::ONE,
            Op::Literal(_) | Op::Nrow | Op::Ncol | Op::Seq | Op::Fill => false,
            Op::Aggregate(..) | Op::MatMul | Op::Dense | Op::SqDist => false,
        }
    }

    /// Whether a function of one sparse operand and literals is 0 at 0.
    fn keeps_zero(&self, func: Func, args: &[NodeId]) -> bool {
        let at_zero = args.iter().map(|&arg| {
            if let Op::Literal(value) = self[arg].op { Some(value) } else { self[arg].sparse.then_some(0.0) }
        });
        at_zero.collect::<Option<Vec<f64>>>().is_some_and(|args| (func.info().eval)(&args) == 0.0)
    }
}
