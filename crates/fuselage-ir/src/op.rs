//! The operations that a node may have.

use crate::{Agg, Axis, Func, InputId};

/// What a node computes from its operands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    /// A value given by the caller. No operands.
    Input(InputId),
    /// A number. No operands.
    Literal(f64),
    /// A cellwise function of operands that broadcast to one shape.
    Map(Func),
    /// An aggregate of one operand.
    Aggregate(Agg, Axis),
    /// `a %*% b`.
    MatMul,
    /// `t(x)`.
    Transpose,
    /// `cbind(a, b, ...)`. A 1 x 1 operand is repeated down the rows of the others.
    Cbind,
    /// `nrow(x)`.
    Nrow,
    /// `ncol(x)`.
    Ncol,
    /// `seq(from, to)` or `seq(from, to, by)`, as a column.
    Seq,
    /// `diag(x)`: the diagonal of a square matrix as a column, or a column as a diagonal matrix.
    Diag,
    /// `dense(x)`.
    Dense,
    /// `matrix(value, rows, cols)`, where `value` is 1 x 1.
    Fill,
    /// `x[, first:last]`, with operands `x`, `first` and `last`, counted from 1.
    Columns,
}

/// An operation in a form that hashes, and that tells literals apart by their bits.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum OpKey {
    Input(InputId),
    Literal(u64),
    Map(Func),
    Aggregate(Agg, Axis),
    Other(std::mem::Discriminant<Op>),
}

impl Op {
    pub(crate) fn key(self) -> OpKey {
        match self {
            Self::Input(input) => OpKey::Input(input),
            Self::Literal(value) => OpKey::Literal(value.to_bits()),
            Self::Map(func) => OpKey::Map(func),
            Self::Aggregate(agg, axis) => OpKey::Aggregate(agg, axis),
            other => OpKey::Other(std::mem::discriminant(&other)),
        }
    }

    /// The operator or function name that a script writes it with; `[` for [`Op::Columns`]. Inputs and
    /// literals have none, and give `input` and `literal`.
    pub fn spelling(self) -> &'static str {
        match self {
            Self::Input(_) => "input",
            Self::Literal(_) => "literal",
            Self::Map(func) => func.info().spelling,
            Self::Aggregate(agg, axis) => agg.spelling(axis).unwrap_or("aggregate"),
            Self::MatMul => "%*%",
            Self::Transpose => "t",
            Self::Cbind => "cbind",
            Self::Nrow => "nrow",
            Self::Ncol => "ncol",
            Self::Seq => "seq",
            Self::Diag => "diag",
            Self::Dense => "dense",
            Self::Fill => "matrix",
            Self::Columns => "[",
        }
    }

    /// The least and the greatest number of operands.
    pub(crate) fn arity(self) -> (usize, usize) {
        match self {
            Self::Input(_) | Self::Literal(_) => (0, 0),
            Self::Map(func) => (func.info().arity, func.info().arity),
            Self::Aggregate(..) | Self::Transpose | Self::Nrow | Self::Ncol | Self::Diag | Self::Dense => {
                (1, 1)
            }
            Self::MatMul => (2, 2),
            Self::Seq => (2, 3),
            Self::Fill | Self::Columns => (3, 3),
            Self::Cbind => (1, usize::MAX),
        }
    }

    /// Every operation that has operands.
    pub(crate) fn all() -> impl Iterator<Item = Op> {
        use Op::*;
        let maps = Func::ALL.iter().map(|&func| Map(func));
        let aggregates = Agg::all_with_internal().map(|(_, agg, axis)| Aggregate(agg, axis));
        maps.chain(aggregates).chain([MatMul, Transpose, Cbind, Nrow, Ncol, Seq, Diag, Dense, Fill, Columns])
    }
}
