//! Scripts: text to graph and back. No part of this recurses, so no script can overflow a small stack.

mod expression;
mod lexer;
mod printer;
mod statements;

use crate::{Func, Op};

/// How tightly an operator binds, loosest first, as in R.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    Or,
    And,
    Not,
    Comparison,
    Sum,
    Product,
    /// `%*%`, `%%` and `%/%`.
    Percent,
    /// The `:` between two column indices.
    Range,
    Sign,
    Power,
    /// Names, numbers, calls and indexing.
    Atom,
}

impl Precedence {
    /// Whether `a op b op c` is `(a op b) op c`. Powers group to the right, and comparisons not at all.
    fn groups_left(self) -> bool {
        !matches!(self, Self::Power | Self::Comparison)
    }

    fn of(op: Op) -> Self {
        use Func::*;
        match op {
            Op::Map(Or) => Self::Or,
            Op::Map(And) => Self::And,
            Op::Map(Not) => Self::Not,
            Op::Map(Lt | Le | Gt | Ge | Eq | Ne) => Self::Comparison,
            Op::Map(Add | Sub) => Self::Sum,
            Op::Map(Mul | Div) => Self::Product,
            Op::Map(Mod | IntDiv) | Op::MatMul => Self::Percent,
            Op::Map(Neg) => Self::Sign,
            Op::Literal(value) if value.is_sign_negative() => Self::Sign,
            Op::Map(Pow) => Self::Power,
            _ => Self::Atom,
        }
    }
}
