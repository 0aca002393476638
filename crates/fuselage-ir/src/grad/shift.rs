//! Finds a maximum that is subtracted only to keep `exp` from overflowing, as in `exp(S - rowMaxs(S))`.
//!
//! A softmax or a log-sum-exp would be the same with any other shift, so the shares that reach the maximum add up to 0.
//! Leaving them out saves the search for the maximum's place, and a pass over a product that is not stored.

use super::slopes::is_logical;
use super::tape::Term;
use crate::{Agg, Axis, Func, Op};

/// What happens to a value when `d` is added to the maximum.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    None,
    /// It grows by this multiple of `d`.
    Shifted(f64),
    /// Its logarithm does.
    Scaled(f64),
    Unknown,
}

impl Effect {
    fn shift(self) -> Option<f64> {
        match self {
            Self::None => Some(0.0),
            Self::Shifted(rate) => Some(rate),
            Self::Scaled(_) | Self::Unknown => None,
        }
    }

    fn scale(self) -> Option<f64> {
        match self {
            Self::None => Some(0.0),
            Self::Scaled(rate) => Some(rate),
            Self::Shifted(_) | Self::Unknown => None,
        }
    }
}

/// Whether `peak` is a maximum or a minimum whose value makes no difference to `y`.
pub(super) fn cancels(peak: Term, y: Term) -> bool {
    let Op::Aggregate(Agg::Max | Agg::Min, axis) = peak.op() else { return false };
    let mut effects = vec![Effect::Shifted(1.0)];
    for node in peak.up_to(y).skip(1) {
        let of =
            |arg: Term| arg.id.0.checked_sub(peak.id.0).map_or(Effect::None, |position| effects[position]);
        let operands: Vec<Effect> = node.args().into_iter().map(of).collect();
        effects.push(match effect(node, &operands, axis) {
            Some(Effect::Shifted(0.0) | Effect::Scaled(0.0)) => Effect::None,
            effect => effect.unwrap_or(Effect::Unknown),
        });
    }
    effects.last() == Some(&Effect::None)
}

/// The effect on a node, given that on its operands. `d` is the same all along `axis`.
fn effect(node: Term, operands: &[Effect], axis: Axis) -> Option<Effect> {
    use Effect::{Scaled, Shifted};
    if operands.iter().all(|&effect| effect == Effect::None) || is_logical(node) {
        return Some(Effect::None);
    }
    let (a, b) = (operands[0], operands[operands.len() - 1]);
    let stays_along = |along: Axis| axis == along || axis == Axis::All;
    Some(match node.op() {
        Op::Nrow | Op::Ncol => Effect::None,
        Op::Variable | Op::Dense => a,
        Op::Map(Func::IfElse) if guards_infinite_peak(node) => b,
        Op::Map(Func::Add | Func::Sub | Func::Neg) if a == b && a.scale().is_some() => a,
        Op::Map(Func::Add) => Shifted(a.shift()? + b.shift()?),
        Op::Map(Func::Sub) => Shifted(a.shift()? - b.shift()?),
        Op::Map(Func::Neg) => Shifted(-a.shift()?),
        Op::Map(Func::Mul | Func::Chain) => Scaled(a.scale()? + b.scale()?),
        Op::Map(Func::Div) => Scaled(a.scale()? - b.scale()?),
        Op::Map(Func::Exp) => Scaled(a.shift()?),
        Op::Map(Func::Log) => Shifted(a.scale()?),
        Op::Aggregate(Agg::Sum, along) if stays_along(along) => Scaled(a.scale()?),
        Op::Aggregate(Agg::Mean | Agg::Min | Agg::Max, along) if stays_along(along) => a,
        Op::MatMul if b == Effect::None && stays_along(Axis::Rows) => Scaled(a.scale()?),
        Op::MatMul if a == Effect::None && stays_along(Axis::Columns) => Scaled(b.scale()?),
        _ => return None,
    })
}

/// Whether a node is `ifelse(abs(m) == Inf, m, m + ...)` for a maximum `m`, with which `rowLogSumExps` ends. Its
/// derivative is that of the last operand.
pub(super) fn guards_infinite_peak(node: Term) -> bool {
    let (Op::Map(Func::IfElse), &[test, peak, finite]) = (node.op(), &node.args()[..]) else { return false };
    let applies = |value: Term, func, first| value.op() == Op::Map(func) && value.arg(0) == first;
    matches!(peak.op(), Op::Aggregate(Agg::Max, _))
        && test.op() == Op::Map(Func::Eq)
        && test.arg(1).as_literal() == Some(f64::INFINITY)
        && applies(test.arg(0), Func::Abs, peak)
        && applies(finite, Func::Add, peak)
}
