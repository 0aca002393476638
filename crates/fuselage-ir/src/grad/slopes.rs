//! The derivative of each cellwise function and of each aggregate, as a list of factors.

use std::f64::consts::{FRAC_2_SQRT_PI, LOG2_E, LOG10_E, PI};

use super::tape::Term;
use crate::{Agg, Axis, Func, Op, Routine, Top};

/// The pattern of the functions that give 0 or 1.
macro_rules! logical {
    () => {
        Lt | Le | Gt | Ge | Eq | Ne | And | Or | Not | Xor | IsNan | IsFinite
    };
}

/// That of the other functions that are constant between their jumps.
macro_rules! stepwise {
    () => {
        IntDiv | Sign | Floor | Ceil | Trunc | Round | BitAnd
    };
}

/// False if an operation is known to send no slope to any operand.
pub(crate) fn has_slope(op: Op) -> bool {
    use Func::*;
    !matches!(
        op,
        Op::Map(logical!() | stepwise!())
            | Op::Aggregate(Agg::IndexMin | Agg::IndexMax | Agg::LastIndexMin | Agg::LastIndexMax, _)
            | Op::Routine(Routine::Order | Routine::Kept)
            | Op::Top(Top { positions: true, .. })
            | Op::Detach
            | Op::Nrow
            | Op::Ncol
    )
}

/// The factors of the slope of `y`, which is a cellwise function, by its operand at `position`. `None` if it has none.
pub(super) fn of_function(func: Func, y: Term, position: usize) -> Option<Vec<Term>> {
    use Func::*;
    let args = y.args();
    let (a, b) = (args[0], args[args.len().min(2) - 1]);
    let (number, first) = (|value| y.tape.literal(value), position == 0);
    Some(match func {
        Add => vec![],
        Sub | Mod if first => vec![],
        Sub | Neg => vec![number(-1.0)],
        Mul | Chain => vec![args[1 - position]],
        Div if first => vec![1.0 / b],
        Div => vec![number(-1.0), y, 1.0 / b],
        Pow if first => vec![b, a.with(Pow, b - 1.0)],
        Pow => vec![y, a.map(Log)],
        Mod => vec![number(-1.0), a.with(IntDiv, b)],
        IfElse if first => return None,
        IfElse if position == 1 => vec![if is_logical(a) { a } else { a.with(Ne, 0.0) }],
        IfElse => vec![a.map(Not)],
        Abs => vec![a.map(Sign)],
        Sqrt => vec![number(0.5), 1.0 / y],
        Exp => vec![y],
        Expm1 => vec![a.map(Exp)],
        Log => vec![1.0 / a],
        Log1p => vec![1.0 / (1.0 + a)],
        LogBase if first => vec![1.0 / a, 1.0 / b.map(Log)],
        LogBase => vec![number(-1.0), y, 1.0 / (b * b.map(Log))],
        Log2 => vec![number(LOG2_E), 1.0 / a],
        Log10 => vec![number(LOG10_E), 1.0 / a],
        Erf => vec![number(FRAC_2_SQRT_PI), (a * a).map(Neg).map(Exp)],
        Lgamma => vec![digamma(a)],
        Atan2 if first => vec![b, 1.0 / (a * a + b * b)],
        Atan2 => vec![number(-1.0), a, 1.0 / (a * a + b * b)],
        Sin => vec![a.map(Cos)],
        Cos => vec![number(-1.0), a.map(Sin)],
        Tan => vec![1.0 + y * y],
        Asin => vec![1.0 / ((1.0 - a) * (1.0 + a)).map(Sqrt)],
        Acos => vec![number(-1.0), 1.0 / ((1.0 - a) * (1.0 + a)).map(Sqrt)],
        Atan => vec![1.0 / (1.0 + a * a)],
        Sinh => vec![a.map(Cosh)],
        Cosh => vec![a.map(Sinh)],
        Tanh => vec![1.0 - y * y],
        Sigmoid => vec![y * (1.0 - y)],
        Softplus => vec![a.map(Sigmoid)],
        Min | Max => {
            let wins = args[position].with(if func == Min { Lt } else { Gt }, args[1 - position]);
            vec![a.with(Eq, b).choose(0.5, wins)]
        }
        Replace if position == 1 => return None,
        Replace => {
            let matches = match b.as_literal() {
                Some(pattern) if pattern.is_nan() => a.map(IsNan),
                Some(_) => a.with(Eq, b),
                None => a.with(Eq, b).with(Or, a.map(IsNan).with(And, b.map(IsNan))),
            };
            vec![if first { matches.map(Not) } else { matches }]
        }
        logical!() | stepwise!() => return None,
    })
}

/// The slope of `lgamma`, in functions that can be differentiated again. The argument is reflected if it is small, and
/// raised by whole steps to where the asymptotic series has all digits.
fn digamma(x: Term) -> Term {
    /// B(2k) / 2k, for the Bernoulli numbers B from k = 7 down to 1.
    const SERIES: [f64; 7] =
        [1.0 / 12.0, -691.0 / 32760.0, 1.0 / 132.0, -1.0 / 240.0, 1.0 / 252.0, -1.0 / 120.0, 1.0 / 12.0];
    const STEPS: u8 = 10;
    let is_reflected = x.with(Func::Lt, 0.5);
    let start = is_reflected.choose(1.0 - x, x);
    let steps = (1..STEPS).fold(1.0 / start, |sum, step| sum + 1.0 / (start + f64::from(step)));
    let far = start + f64::from(STEPS);
    let square = 1.0 / (far * far);
    let series = SERIES[1..].iter().fold(SERIES[0] * square, |sum, &next| (sum + next) * square);
    let reflection = is_reflected.choose(PI / (PI * (x - x.map(Func::Round))).map(Func::Tan), 0.0);
    far.map(Func::Log) - 0.5 / far - series - steps - reflection
}

/// Whether every cell is 0 or 1.
pub(super) fn is_logical(value: Term) -> bool {
    use Func::*;
    matches!(value.op(), Op::Map(logical!()))
}

/// The factors of the slope of `y`, which is an aggregate, by each cell of its operand. `None` if it has none.
pub(super) fn of_aggregate(agg: Agg, axis: Axis, y: Term) -> Option<Vec<Term>> {
    let x = y.arg(0);
    Some(match agg {
        Agg::Sum => vec![],
        Agg::Mean => vec![1.0 / x.count(axis)],
        Agg::Var => vec![2.0 / (x.count(axis) - 1.0), x - x.aggregate(Agg::Mean, axis)],
        Agg::Prod => product_of_others(x, axis),
        Agg::Min | Agg::Max => {
            let wins = x.with(Func::Eq, y);
            vec![1.0 / wins.sum(axis), wins]
        }
        Agg::IndexMin | Agg::IndexMax | Agg::LastIndexMin | Agg::LastIndexMax | Agg::SumRemainder => {
            return None;
        }
    })
}

/// For each cell, the product of the others: that of those that are not 0, and that of the zeros. A single other zero is
/// taken from its cell, so that the second derivative finds it.
fn product_of_others(x: Term, axis: Axis) -> Vec<Term> {
    let is_zero = x.with(Func::Eq, 0.0);
    let (nonzeros, zeros) = (is_zero.choose(1.0, x), is_zero.choose(x, 0.0));
    let other_zeros = is_zero.sum(axis) - is_zero;
    let single = other_zeros.with(Func::Eq, 1.0).choose(zeros.sum(axis) - zeros, 0.0);
    vec![nonzeros.aggregate(Agg::Prod, axis) / nonzeros, other_zeros.choose(single, 1.0)]
}

/// Whether `terms` is `exp(x - max(x))`, and `sum` is its sum along the same axis.
pub(super) fn is_softmax_sum(sum: Term, terms: Term) -> bool {
    let Op::Aggregate(Agg::Sum, axis) = sum.op() else { return false };
    if sum.arg(0) != terms || terms.op() != Op::Map(Func::Exp) || terms.arg(0).op() != Op::Map(Func::Sub) {
        return false;
    }
    let (x, peak) = (terms.arg(0).arg(0), terms.arg(0).arg(1));
    peak.op() == Op::Aggregate(Agg::Max, axis) && peak.arg(0) == x
}

/// `x`, if `y` is `log1p(exp(x))` or `log(1 + exp(x))`. Step by step their slope would be 0 where `exp(x)` overflows, and not 1.
pub(super) fn softplus_operand(y: Term) -> Option<Term> {
    let power = match (y.op(), y.arg(0)) {
        (Op::Map(Func::Log1p), power) => power,
        (Op::Map(Func::Log), sum) if sum.op() == Op::Map(Func::Add) => {
            sum.arg(1 - sum.args().iter().position(|arg| arg.as_literal() == Some(1.0))?)
        }
        _ => return None,
    };
    (power.op() == Op::Map(Func::Exp)).then(|| power.arg(0))
}
