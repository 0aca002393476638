//! The syntax tree of a script. Names are not yet resolved, and nothing is shared or dropped.

use std::borrow::Cow;

use crate::calls::Callee;
use crate::index::Index;
use crate::{Op, Span};

/// `target = value`. A bare last expression has the target `result`.
pub(super) struct Statement<'a> {
    pub target: Cow<'a, str>,
    pub value: Expression<'a>,
}

/// An expression as a flat list of its subexpressions, each after its operands, so the last is the whole. A flat
/// sum is as deep as it is long, and boxed children would overflow the stack when they are walked or dropped.
#[derive(Default)]
pub(super) struct Expression<'a> {
    pub parts: Vec<Expr<'a>>,
}

/// A position in [`Expression::parts`].
#[derive(Clone, Copy)]
pub(super) struct ExprId(pub usize);

pub(super) struct Expr<'a> {
    pub kind: ExprKind<'a>,
    pub operands: Vec<ExprId>,
    pub span: Span,
}

pub(super) enum ExprKind<'a> {
    Number(f64),
    /// A variable or an input.
    Name(Cow<'a, str>),
    /// A prefix or infix operator.
    Operator(Op),
    /// `X[...]`.
    Index(Index),
    /// A built-in function. The operands are in the order of its parameters.
    Call(Callee),
}

impl<'a> Expression<'a> {
    /// The names by which its calls of `grad` differentiate.
    pub fn grad_variables(&self) -> impl Iterator<Item = &str> {
        let is_grad = |part: &&Expr| matches!(&part.kind, ExprKind::Call(callee) if callee.name() == "grad");
        self.parts.iter().filter(is_grad).filter_map(|part| match &self.parts[part.operands.get(1)?.0].kind {
            ExprKind::Name(name) => Some(name.as_ref()),
            _ => None,
        })
    }

    pub fn push(&mut self, kind: ExprKind<'a>, operands: Vec<ExprId>, span: Span) -> ExprId {
        self.parts.push(Expr { kind, operands, span });
        ExprId(self.parts.len() - 1)
    }
}
