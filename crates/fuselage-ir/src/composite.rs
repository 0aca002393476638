//! Functions that stand for a few other operations. A call adds those, so no graph holds the function itself.

use crate::graph_builder::GraphBuilder;
use crate::{Agg, Axis, Func, NodeId, Op, Span};

/// A function of one operand.
pub(crate) struct Composite {
    /// Its name in a script.
    pub spelling: &'static str,
    /// Its name in graph JSON.
    pub stored_name: &'static str,
    /// Adds its nodes, and gives the last.
    pub build: fn(&mut GraphBuilder, NodeId, Option<Span>) -> NodeId,
}

pub(crate) const COMPOSITES: &[Composite] = &[
    Composite {
        spelling: "rowLogSumExps",
        stored_name: "row_log_sum_exp",
        build: |builder, x, span| log_sum_exp(builder, x, Axis::Rows, span),
    },
    Composite {
        spelling: "colLogSumExps",
        stored_name: "col_log_sum_exp",
        build: |builder, x, span| log_sum_exp(builder, x, Axis::Columns, span),
    },
];

/// `ifelse(abs(m) == Inf, m, m + log(sum(exp(x - m))))` for the maximum `m`. The planner finds the softmax in it.
fn log_sum_exp(builder: &mut GraphBuilder, x: NodeId, axis: Axis, span: Option<Span>) -> NodeId {
    let mut push = |op: Op, args: &[NodeId]| builder.push(op, args.to_vec(), span);
    let peak = push(Op::Aggregate(Agg::Max, axis), &[x]);
    let shifted = push(Op::Map(Func::Sub), &[x, peak]);
    let terms = push(Op::Map(Func::Exp), &[shifted]);
    let sum = push(Op::Aggregate(Agg::Sum, axis), &[terms]);
    let log = push(Op::Map(Func::Log), &[sum]);
    let finite = push(Op::Map(Func::Add), &[peak, log]);
    let (size, infinity) = (push(Op::Map(Func::Abs), &[peak]), push(Op::Literal(f64::INFINITY), &[]));
    let is_infinite = push(Op::Map(Func::Eq), &[size, infinity]);
    push(Op::Map(Func::IfElse), &[is_infinite, peak, finite])
}
