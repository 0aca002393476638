//! What cellwise work on sparse values gives between their stored entries.
//!
//! Work on sparse values, columns and scalars has one value in all the gaps of a row: its *fill*. So has an `ifelse`
//! whose test is known to fail or to hold there, whatever its other branch is.

use std::collections::HashMap;

use fuselage_ir::{Dim, Func, Precision};

use crate::PatternId;
use crate::select::expr::{Expr, ExprId, Exprs, Kind};

/// A matrix as its stored entries and the value between them.
#[derive(Clone, Copy)]
pub(super) struct SparseWithFill {
    pub cells: ExprId,
    pub pattern: PatternId,
    /// A column or a scalar.
    pub fill: ExprId,
    pub known: Known,
}

/// What is known of a fill before the program runs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Known {
    Nothing,
    Exactly(f64),
    /// Each row has -Inf or NaN, as the masked scores of a softmax have once they are shifted.
    NegativeInfinityOrNan,
    ZeroOrNan,
}

impl Known {
    pub fn is_zero_or_nan(self) -> bool {
        self == Self::ZeroOrNan || self == Self::Exactly(0.0)
    }

    fn is_negative_infinity_or_nan(self) -> bool {
        self == Self::NegativeInfinityOrNan || self == Self::Exactly(f64::NEG_INFINITY)
    }

    fn number(value: f64, precision: Precision) -> Self {
        Self::Exactly(if precision == Precision::F32 { f64::from(value as f32) } else { value })
    }

    fn of(func: Func, args: &[Self], precision: Precision) -> Self {
        let numbers = args.iter().map(|arg| if let Self::Exactly(value) = *arg { Some(value) } else { None });
        // A back end's library functions may round another way, but not to or from 0 and the infinities.
        let is_special = |value: &f64| *value == 0.0 || value.is_infinite();
        if let Some(numbers) = numbers.collect::<Option<Vec<f64>>>()
            && let value = (func.info().eval)(&numbers)
            && (is_exact(func) || numbers.iter().all(is_special) && (is_special(&value) || value == 1.0))
        {
            return Self::number(value, precision);
        }
        let is_positive = |arg: Self| matches!(arg, Self::Exactly(value) if value > 0.0);
        let is_low = |at: usize| args[at].is_negative_infinity_or_nan();
        match func {
            Func::Add if is_low(0) || is_low(1) => Self::NegativeInfinityOrNan,
            Func::Sub if is_low(0) => Self::NegativeInfinityOrNan,
            Func::Mul | Func::Div if is_low(0) && is_positive(args[1]) => Self::NegativeInfinityOrNan,
            Func::Exp if is_low(0) => Self::ZeroOrNan,
            Func::Mul if args[0].is_zero_or_nan() || args[1].is_zero_or_nan() => Self::ZeroOrNan,
            Func::Div if args[0].is_zero_or_nan() => Self::ZeroOrNan,
            _ => Self::Nothing,
        }
    }
}

/// Whether every back end gives the nearest number to a function's exact value.
fn is_exact(func: Func) -> bool {
    use Func::*;
    matches!(func, Add | Sub | Mul | Div | Neg | Abs | Min | Max | IfElse | IsNan)
        || matches!(func, Eq | Ne | Lt | Le | Gt | Ge | Not | And | Or)
}

impl Exprs<'_> {
    /// A matrix as entries and a fill, if it has one.
    pub(super) fn with_fill(&mut self, cells: ExprId) -> Option<SparseWithFill> {
        let cells = self.settle(cells);
        let (full, precision) = (self[cells].shape, self.precision());
        let mut pattern: Option<PatternId> = None;
        let mut fills: HashMap<ExprId, (ExprId, Known)> = HashMap::new();
        let mut pending = vec![cells];
        while let Some(&id) = pending.last() {
            let Expr { kind, mut args, shape, .. } = self[id].clone();
            let fill = match (self.supports.get(&id).copied(), kind) {
                _ if fills.contains_key(&id) => fills[&id],
                (_, Kind::Literal(bits)) => (id, Known::number(f64::from_bits(bits), precision)),
                _ if shape.cols == Dim::ONE => (id, Known::Nothing),
                (Some(support), _) if shape == full => {
                    pattern = Some(pattern.map_or(support, |pattern| self.patterns.union(pattern, support)));
                    (self.literal(0.0), Known::Exactly(0.0))
                }
                (_, Kind::Map(_) | Kind::Broadcast) => {
                    if kind == Kind::Map(Func::IfElse) {
                        match fills.get(&args[0]) {
                            None => args.truncate(1),
                            Some(&(_, Known::Exactly(test))) => {
                                args = vec![args[if test != 0.0 { 1 } else { 2 }]]
                            }
                            Some(_) => {}
                        }
                    }
                    let Some(parts) =
                        args.iter().map(|arg| fills.get(arg).copied()).collect::<Option<Vec<_>>>()
                    else {
                        pending.extend(args);
                        continue;
                    };
                    let (values, known): (Vec<_>, Vec<_>) = parts.iter().copied().unzip();
                    match kind {
                        Kind::Map(func) if parts.len() == func.info().arity => {
                            (self.map(func, &values), Known::of(func, &known, precision))
                        }
                        _ => parts[0],
                    }
                }
                _ => return None,
            };
            fills.insert(id, fill);
            pending.pop();
        }
        let (fill, known) = fills[&cells];
        Some(SparseWithFill { cells, pattern: pattern?, fill, known })
    }
}
