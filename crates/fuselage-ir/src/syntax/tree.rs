//! The syntax tree of a script. Names are not yet resolved, and nothing is shared or dropped.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use crate::calls::Callee;
use crate::index::Index;
use crate::{Func, Op, Span};

pub(super) struct Script<'a> {
    pub statements: Vec<Statement<'a>>,
    pub functions: HashMap<Cow<'a, str>, Function<'a>>,
    /// The names by which any `grad` differentiates.
    pub by_grad: HashSet<String>,
}

pub(super) struct Function<'a> {
    /// Each with its default.
    pub parameters: Vec<(Cow<'a, str>, Option<Expression<'a>>)>,
    pub results: Vec<Cow<'a, str>>,
    pub body: Vec<Statement<'a>>,
    pub span: Span,
}

pub(super) enum Statement<'a> {
    /// `target = value` or `[a, b] = value`. A bare last expression has the target `result`.
    Assign {
        targets: Vec<Cow<'a, str>>,
        value: Expression<'a>,
    },
    /// `X[...] = value`.
    Replace {
        block: Expression<'a>,
        value: Expression<'a>,
    },
    /// A call of one of the script's functions that stands alone. It has a target if it is the last statement.
    Invoke {
        call: Expression<'a>,
        target: Option<&'static str>,
    },
    /// Each value with its label.
    Print {
        values: Vec<(String, Expression<'a>)>,
        span: Span,
    },
    If {
        test: Expression<'a>,
        yes: Vec<Self>,
        no: Vec<Self>,
        span: Span,
    },
    While {
        test: Expression<'a>,
        body: Vec<Self>,
        span: Span,
    },
    For {
        variable: Cow<'a, str>,
        sequence: Expression<'a>,
        body: Vec<Self>,
        span: Span,
    },
}

impl Statement<'_> {
    pub fn has_block(&self) -> bool {
        matches!(self, Self::If { .. } | Self::While { .. } | Self::For { .. })
    }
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
    /// One of the script's functions, with the parameter that each operand names.
    Invoke {
        name: Cow<'a, str>,
        parameters: Vec<Option<Cow<'a, str>>>,
    },
    /// The left operand of `&&` or `||`. The parts up to the operator itself are those of the right operand.
    LazyLeft(Func),
    /// `&&` or `||`.
    Lazy(Func),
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

    pub fn root(&self) -> &Expr<'a> {
        self.parts.last().expect("an expression has at least one part")
    }

    /// `X`, if the whole is `X[...]`.
    pub fn indexed_name(&self) -> Option<&str> {
        let Expr { kind: ExprKind::Index(_), operands, .. } = self.root() else { return None };
        if let ExprKind::Name(name) = &self.parts[operands[0].0].kind { Some(name) } else { None }
    }
}
