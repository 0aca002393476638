//! From `X[...]`, `X[...] = V` and `matrix` to nodes.

use crate::calls::Call;
use crate::graph_builder::GraphBuilder;
use crate::{NodeId, Op, Span};

/// What one side of the comma chooses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Selector {
    All,
    /// One position, or a column of them.
    At,
    /// `first:last`.
    Range,
}

/// The form of `X[rows, cols]`. Its operands are `X`, and then the positions from left to right.
#[derive(Clone, Copy)]
pub(crate) struct Index {
    pub rows: Selector,
    pub cols: Selector,
}

impl Index {
    /// The operands on each side of the comma.
    fn sides(self, operands: &[NodeId]) -> (&[NodeId], &[NodeId]) {
        let count = |side| match side {
            Selector::All => 0,
            Selector::At => 1,
            Selector::Range => 2,
        };
        operands[1..][..count(self.rows) + count(self.cols)].split_at(count(self.rows))
    }
}

/// The nodes of `X[...]`.
pub(crate) fn read_index(
    builder: &mut GraphBuilder,
    index: Index,
    operands: &[NodeId],
    span: Option<Span>,
) -> Result<NodeId, String> {
    let (x, (rows, cols)) = (operands[0], index.sides(operands));
    let x = match *rows {
        [] => x,
        [_] => builder.push(Op::Gather, vec![x, rows[0]], span),
        _ => builder.push(Op::Rows, vec![x, rows[0], rows[1]], span),
    };
    Ok(cols.last().map_or(x, |&last| builder.push(Op::Columns, vec![x, cols[0], last], span)))
}

/// The nodes of the new `X` after `X[...] = value`.
pub(crate) fn assign_index(
    builder: &mut GraphBuilder,
    index: Index,
    operands: &[NodeId],
    value: NodeId,
    span: Option<Span>,
) -> Result<NodeId, String> {
    let (x, (rows, cols)) = (operands[0], index.sides(operands));
    let mut args = vec![x, value];
    for (side, count) in [(rows, Op::Nrow), (cols, Op::Ncol)] {
        args.extend(match side.last() {
            Some(&last) => [side[0], last],
            None => [builder.push(Op::Literal(1.0), Vec::new(), span), builder.push(count, vec![x], span)],
        });
    }
    Ok(builder.push(Op::Replace, args, span))
}

/// A builder's `"["`.
pub(crate) fn read_call(call: &mut Call) -> Result<NodeId, String> {
    let (x, first) = (call.value("x"), call.value("first"));
    let last = call.optional("last").unwrap_or(first);
    Ok(call.push(Op::Columns, &[x, first, last]))
}

/// `matrix(...)`. R's names for the counts stand for R's order, by columns, unless the call says otherwise.
pub(crate) fn matrix(call: &mut Call) -> Result<NodeId, String> {
    let mut args = ["value", "rows", "cols"].map(|name| call.value(name)).to_vec();
    let by_rows = match call.optional("byrow") {
        Some(flag) => call.builder.literal(flag).ok_or("`byrow` of `matrix` must be TRUE or FALSE")? != 0.0,
        None => !call.wrote("nrow") && !call.wrote("ncol"),
    };
    if !by_rows {
        args.push(call.number(0.0));
    }
    Ok(call.push(Op::Fill, &args))
}
