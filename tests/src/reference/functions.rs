//! The cellwise functions, and how noise passes through them.

use fuselage_ir::Func;

use super::{Cell, Format};

/// The error allowed to a math library, in units of the last place.
const LIBRARY_ULPS: f64 = 8.0;

/// A function of up to three cells. Those that it does not take are exact zeros.
pub fn apply(func: Func, args: [Cell; 3], format: Format) -> Cell {
    let unrounded = evaluate(func, args.map(|arg| arg.value));
    let value = format.round(unrounded);
    if args.iter().any(Cell::is_unsettled) || straddles_jump(func, args) {
        return Cell::unsettled(value);
    }
    let mut noise = 0f64;
    // Away from jumps, a function is at its extremes where its operands are.
    let noisy = (0..args.len()).filter(|&i| args[i].noise > 0.0).fold(0, |set, i| set | 1 << i);
    for corner in (0..=noisy).filter(|corner| noisy != 0 && corner & !noisy == 0) {
        let moved = std::array::from_fn(|i| match args[i] {
            Cell { value, noise: 0.0 } => value,
            Cell { value, noise } if corner >> i & 1 == 1 => value + noise,
            Cell { value, noise } => value - noise,
        });
        let other = format.round(evaluate(func, moved));
        if other.to_bits() == value.to_bits() || (other.is_nan() && value.is_nan()) {
            continue;
        }
        if !other.is_finite() || !value.is_finite() || (is_stepped(func) && other != value) {
            return Cell::unsettled(value);
        }
        noise = noise.max((other - value).abs()).max(format.tiniest);
    }
    format.noisy(value, noise + own_noise(func, args, unrounded, format))
}

/// The error of a function whose operands are exact.
fn own_noise(func: Func, [a, b, _]: [Cell; 3], result: f64, format: Format) -> f64 {
    use Func::*;
    let library = LIBRARY_ULPS * (format.epsilon * result.abs() + format.tiniest);
    match func {
        Min | Max if a.value == b.value && a.value.to_bits() != b.value.to_bits() => format.tiniest,
        // Its terms cancel near its zeros, here and in the libraries.
        Lgamma if result.is_finite() => 2.0 * library + 64.0 * format.epsilon,
        _ if result == 0.0 => 0.0,
        // The exponential inside overflows before the result underflows.
        Sigmoid => library + format.least_normal,
        LogBase | Softplus | Log2 | Log10 | Erf | Atan2 => 2.0 * library,
        Pow | Exp | Expm1 | Log | Log1p | Sin | Cos | Tan | Asin | Acos | Atan | Sinh | Cosh | Tanh => {
            library
        }
        IntDiv if result.abs() * format.epsilon >= 0.25 => library,
        _ => 0.0,
    }
}

fn is_stepped(func: Func) -> bool {
    use Func::*;
    matches!(func, Floor | Ceil | Trunc | Round | IntDiv | BitAnd | Sign)
}

/// Whether a jump or a pole lies within the operands' noise, where the corners might not show it.
fn straddles_jump(func: Func, [a, b, _]: [Cell; 3]) -> bool {
    use Func::*;
    let near = |cell: Cell, value: f64| cell.is_near(Cell { value, noise: 0.0 });
    match func {
        Lt | Le | Gt | Ge | Eq | Ne | Replace => a.is_near(b),
        And | Or | Xor => near(a, 0.0) || near(b, 0.0),
        Chain => near(a, 0.0) && !b.value.is_finite() || near(b, 0.0) && !a.value.is_finite(),
        Not | IfElse => near(a, 0.0),
        Pow => near(a, 0.0) && b.value <= 0.0,
        Div => near(b, 0.0),
        Atan2 => near(a, 0.0) && b.value <= b.noise || near(b, 0.0) && a.value.abs() <= a.noise,
        Lgamma => near(a, a.value.round().min(0.0)),
        LogBase => near(b, 1.0),
        Tan => a.noise > 0.0 && a.value.cos().abs() <= a.noise,
        Mod | IntDiv if a.noise + b.noise > 0.0 => {
            let quotient = a.value / b.value;
            let noise = (a.noise + quotient.abs() * b.noise) / b.value.abs();
            near(b, 0.0) || (quotient - quotient.round()).abs() <= 2.0 * noise
        }
        _ => false,
    }
}

fn evaluate(func: Func, [a, b, c]: [f64; 3]) -> f64 {
    let number = |holds: bool| if holds { 1.0 } else { 0.0 };
    let (a_true, b_true) = (a != 0.0, b != 0.0);
    match func {
        Func::Add => a + b,
        Func::Sub => a - b,
        Func::Mul => a * b,
        Func::Div => a / b,
        Func::Pow => a.powf(b),
        Func::Mod => divide_floored(a, b).1,
        Func::IntDiv => divide_floored(a, b).0,
        Func::Neg => -a,
        Func::Lt => number(a < b),
        Func::Le => number(a <= b),
        Func::Gt => number(a > b),
        Func::Ge => number(a >= b),
        Func::Eq => number(a == b),
        Func::Ne => number(a != b),
        Func::And => number(a_true && b_true),
        Func::Or => number(a_true || b_true),
        Func::Not => number(!a_true),
        Func::Xor => number(a_true ^ b_true),
        Func::IfElse if a_true => b,
        Func::IfElse => c,
        Func::IsNan => number(a.is_nan()),
        Func::Abs => a.abs(),
        Func::Sign if a > 0.0 => 1.0,
        Func::Sign if a < 0.0 => -1.0,
        Func::Sign => a,
        Func::Sqrt => a.sqrt(),
        Func::Exp => a.exp(),
        Func::Expm1 => a.exp_m1(),
        Func::Log => a.ln(),
        Func::Log1p => a.ln_1p(),
        Func::Log2 => a.ln() / std::f64::consts::LN_2,
        Func::Log10 => a.ln() / std::f64::consts::LN_10,
        Func::Erf => error_function(a),
        Func::Lgamma => log_gamma(a),
        Func::Atan2 => a.atan2(b),
        Func::IsFinite => number(a.abs() < f64::INFINITY),
        Func::Sin => a.sin(),
        Func::Cos => a.cos(),
        Func::Tan => a.tan(),
        Func::Asin => a.asin(),
        Func::Acos => a.acos(),
        Func::Atan => a.atan(),
        Func::Sinh => a.sinh(),
        Func::Cosh => a.cosh(),
        Func::Tanh => a.tanh(),
        Func::Sigmoid if a < 0.0 => a.exp() / (a.exp() + 1.0),
        Func::Sigmoid => ((-a).exp() + 1.0).recip(),
        Func::Softplus if a > 0.0 => a + (-a).exp().ln_1p(),
        Func::Softplus => a.exp().ln_1p(),
        Func::Chain if a_true && b_true => a * b,
        Func::Chain => 0.0,
        Func::Floor => a.floor(),
        Func::Ceil => a.ceil(),
        Func::Trunc => a.trunc(),
        Func::Round if a.fract().abs() == 0.5 => 2.0 * (a / 2.0).round(),
        Func::Round => a.round(),
        Func::BitAnd if [a, b].iter().all(|x| x.abs() < 2f64.powi(63)) => (a as i128 & b as i128) as f64,
        Func::BitAnd => f64::NAN,
        Func::LogBase => a.log2() / b.log2(),
        Func::Min | Func::Max if a.is_nan() || b.is_nan() => f64::NAN,
        Func::Min => a.min(b),
        Func::Max => a.max(b),
        Func::Replace if a == b || (a.is_nan() && b.is_nan()) => c,
        Func::Replace => a,
    }
}

/// The floor of the exact quotient, and the remainder that goes with it. Both follow from the truncated
/// remainder, which floating point gives exactly.
fn divide_floored(a: f64, b: f64) -> (f64, f64) {
    let rest = a % b;
    if rest.is_nan() {
        return (a / b, rest);
    }
    let truncated = ((a - rest) / b).round().copysign(a / b);
    if rest != 0.0 && a.signum() != b.signum() {
        (truncated - 1.0, rest + b)
    } else {
        (truncated, rest.copysign(b))
    }
}

/// By the series 2 x exp(-x^2) / sqrt(pi) * sum((2 x^2)^n / (1 * 3 * ... * (2 n + 1))), whose terms are all positive.
fn error_function(x: f64) -> f64 {
    if x.abs() > 6.0 {
        return x.signum();
    }
    let series = (1..200).rev().fold(1.0, |rest, n| 1.0 + rest * 2.0 * x * x / f64::from(2 * n + 1));
    x * (std::f64::consts::FRAC_2_SQRT_PI * (-x * x).exp() * series)
}

/// By Stirling's series from 12 on, by the recurrence below that, and by reflection for negative arguments.
fn log_gamma(x: f64) -> f64 {
    use std::f64::consts::{PI, TAU};
    if x.is_infinite() || x <= 0.0 && x.fract() == 0.0 {
        f64::INFINITY
    } else if x == 1.0 || x == 2.0 {
        0.0
    } else if x.abs() < 1e-20 {
        -x.abs().ln()
    } else if x < 0.0 {
        (PI / (PI * (x - x.round())).sin().abs()).ln() - log_gamma(1.0 - x)
    } else if x < 12.0 {
        log_gamma(x + 12.0) - (0..12).map(|step| x + f64::from(step)).product::<f64>().ln()
    } else {
        let terms = [1.0 / 12.0, -1.0 / 360.0, 1.0 / 1260.0, -1.0 / 1680.0, 1.0 / 1188.0, -691.0 / 360_360.0];
        let series = terms.iter().rev().fold(0.0, |rest, term| term + rest / (x * x)) / x;
        (x - 0.5) * (x.ln() - 1.0) + (TAU.ln() - 1.0) / 2.0 + series
    }
}
