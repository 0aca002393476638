//! From `X[...]` and `X[...] = V` to nodes.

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

/// The nodes of `X[...]`.
pub(crate) fn read_index(
    builder: &mut GraphBuilder,
    index: Index,
    operands: &[NodeId],
    span: Option<Span>,
) -> Result<NodeId, String> {
    match (index.rows, index.cols, operands) {
        (Selector::All, Selector::All, &[x]) => Ok(x),
        (Selector::All, _, &[x, first, ..]) => {
            Ok(builder.push(Op::Columns, vec![x, first, operands[operands.len() - 1]], span))
        }
        _ => Err("only columns can be indexed, as `X[, j]` or `X[, a:b]`, counted from 1".to_owned()),
    }
}

/// The nodes of the new `X` after `X[...] = value`.
#[allow(dead_code)]
pub(crate) fn assign_index(
    _builder: &mut GraphBuilder,
    _index: Index,
    _operands: &[NodeId],
    _value: NodeId,
    _span: Option<Span>,
) -> Result<NodeId, String> {
    Err("a block cannot be replaced".to_owned())
}

/// A builder's `"["`.
pub(crate) fn read_call(call: &mut Call) -> Result<NodeId, String> {
    let (x, first) = (call.value("x"), call.value("first"));
    let last = call.optional("last").unwrap_or(first);
    read_index(
        call.builder,
        Index { rows: Selector::All, cols: Selector::Range },
        &[x, first, last],
        call.span,
    )
}
