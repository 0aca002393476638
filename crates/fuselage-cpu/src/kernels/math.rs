//! Elementary functions on vectors, without branches or tables.
//!
//! Each reduces its argument to a short interval and sums a Taylor series or a continued fraction there, cut
//! where the rest is far below half a unit in the last place.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, LOG2_E, SQRT_2};

use crate::real::Real;
use crate::simd::Vector;

/// ln 2 as a sum. The first part has so few bits that its product with any exponent is exact, even in f32.
const LN_2_HIGH: f64 = 22713.0 / 32768.0;
const LN_2_LOW: f64 = 1.428_606_820_309_417_3e-6;

/// 1/2!, 1/3! and so on.
const EXP_SERIES: [f64; 12] = {
    let (mut series, mut factorial, mut index) = ([0.0; 12], 1.0, 0);
    while index < series.len() {
        factorial *= (index + 2) as f64;
        series[index] = 1.0 / factorial;
        index += 1;
    }
    series
};

/// 2/3, 2/5 and so on.
const LOG_SERIES: [f64; 10] = {
    let (mut series, mut index) = ([0.0; 10], 0);
    while index < series.len() {
        series[index] = 2.0 / (2 * index + 3) as f64;
        index += 1;
    }
    series
};

/// -1/3!, 1/5! and so on, and 1/4!, -1/6! and so on.
const SINE_SERIES: [f64; 8] = alternating(3, -1.0 / 6.0);
const COSINE_SERIES: [f64; 8] = alternating(4, 1.0 / 24.0);

/// Every second inverse factorial, with alternating signs, from the `term` of this `power` on.
const fn alternating(mut power: usize, mut term: f64) -> [f64; 8] {
    let (mut series, mut index) = ([0.0; 8], 0);
    while index < series.len() {
        series[index] = term;
        term /= -(((power + 1) * (power + 2)) as f64);
        (power, index) = (power + 2, index + 1);
    }
    series
}

/// π/2 as a sum of three f32, and of three f64.
const HALF_PI_SINGLE: [f64; 3] =
    [FRAC_PI_2 as f32 as f64, -4.371_138_828_673_793e-8, -1.715_124_510_005_882e-15];
const HALF_PI_DOUBLE: [f64; 3] = [FRAC_PI_2, 6.123_233_995_736_766e-17, -1.497_384_904_859_169_8e-33];
/// The greatest angle that those sums reduce well enough.
const MAX_ANGLE: f64 = 1e4;

/// Where `tanh` changes from the continued fraction to `exp`.
const TANH_SWITCH: f64 = 0.875;

#[inline(always)]
fn by_precision<V: Vector, X>(single: X, double: X) -> X {
    if size_of::<V::Cell>() == size_of::<f32>() { single } else { double }
}

#[inline(always)]
pub(super) fn abs<V: Vector>(x: V) -> V {
    x.xor(x.and(V::of(-0.0)))
}

/// The minimum, or NaN if either is.
#[inline(always)]
pub(super) fn least<V: Vector>(a: V, b: V) -> V {
    V::select(a.ne(a), a, a.lesser(b))
}

/// The maximum, or NaN if either is.
#[inline(always)]
pub(super) fn greatest<V: Vector>(a: V, b: V) -> V {
    V::select(a.ne(a), a, a.greater(b))
}

/// The first `terms` of a power series, an even number, as two chains that run side by side.
#[inline(always)]
fn polynomial<V: Vector>(x: V, series: &[f64], terms: usize) -> V {
    let square = x * x;
    let mut index = terms - 2;
    let (mut even, mut odd) = (V::of(series[index]), V::of(series[index + 1]));
    while index > 0 {
        index -= 2;
        even = even.mul_add(square, V::of(series[index]));
        odd = odd.mul_add(square, V::of(series[index + 1]));
    }
    odd.mul_add(x, even)
}

/// With x = n ln 2 + r, the result is 2^n e^r.
#[inline(always)]
pub(super) fn exp<V: Vector>(x: V) -> V {
    // Beyond this the result is 0 or Inf. The order of the operands lets NaN through.
    let limit = by_precision::<V, _>(105.0, 750.0);
    let x = V::of(-limit).greater(V::of(limit).lesser(x));
    let whole = V::of((3u64 << (V::Cell::FRACTION_BITS - 1)) as f64);
    let n = x.mul_add(V::of(LOG2_E), whole) - whole;
    let r = n.mul_add(V::of(-LN_2_LOW), n.mul_add(V::of(-LN_2_HIGH), x));
    let rest = polynomial(r, &EXP_SERIES, by_precision::<V, _>(6, 12));
    (rest.mul_add(r * r, r) + V::of(1.0)).scale(n)
}

/// With x = 2^n (1 + f) and s = f / (2 + f), the result is n ln 2 + 2 atanh s.
#[inline(always)]
pub(super) fn log<V: Vector>(x: V) -> V {
    let (bits, bias) = (V::Cell::FRACTION_BITS, f64::from(V::Cell::BIAS));
    let (zero, one, lift) = (V::of(0.0), V::of(1.0), V::of((1u64 << bits) as f64));

    let subnormal = x.lt(V::splat(V::Cell::with_bits(1 << bits)));
    let normal = V::select(subnormal, x * lift, x);
    let offset = V::select(subnormal, V::of(bias + f64::from(bits)), V::of(bias));
    let n = normal.shift_down().xor(lift) - lift - offset;
    let mantissa = normal.and(V::splat(V::Cell::with_bits((1 << bits) - 1))).xor(one);
    let high = V::of(SQRT_2).lt(mantissa);
    let n = V::select(high, n + one, n);
    let f = V::select(high, mantissa * V::of(0.5), mantissa) - one;

    // 2s = f - f^2/2 + s f^2/2, which leaves the exact f as the largest term.
    let s = f / (f + V::of(2.0));
    let half_square = V::of(0.5) * f * f;
    let rest = polynomial(s * s, &LOG_SERIES, by_precision::<V, _>(4, 10)).mul_add(s * s, half_square);
    let small = s.mul_add(rest, n * V::of(LN_2_LOW)) - half_square;
    let finite = n.mul_add(V::of(LN_2_HIGH), small + f);

    let positive = V::select(x.lt(V::of(f64::INFINITY)), finite, x);
    V::select(zero.lt(x), positive, V::select(x.eq(zero), V::of(f64::NEG_INFINITY), V::of(f64::NAN)))
}

/// x / (1 + x^2 / (3 + x^2 / (5 + ...))) near 0, and 1 - 2 / (e^2x + 1) elsewhere. They share one division.
#[inline(always)]
pub(super) fn tanh<V: Vector>(x: V) -> V {
    let (size, square, one) = (abs(x), x * x, V::of(1.0));
    let mut odd = by_precision::<V, u32>(11, 19);
    let (mut above, mut below) = (V::of(odd.into()), one);
    while odd > 3 {
        odd -= 2;
        (above, below) = (above.mul_add(V::of(odd.into()), square * below), above);
    }
    let near = size.lt(V::of(TANH_SWITCH));
    let numerator = V::select(near, square * below, V::of(2.0));
    let denominator = V::select(near, square.mul_add(below, above), exp(size + size) + one);
    let lead = V::select(near, size, one);
    (numerator / denominator).xor(V::of(-0.0)).mul_add(lead, lead).xor(x.and(V::of(-0.0)))
}

/// Written with e^-|x|, which cannot overflow.
#[inline(always)]
pub(super) fn sigmoid<V: Vector>(x: V) -> V {
    let (small, one) = (exp(abs(x).xor(V::of(-0.0))), V::of(1.0));
    V::select(x.lt(V::of(0.0)), small, one) / (one + small)
}

/// max(x, 0) + ln(1 + e^-|x|). What the sum within the logarithm rounds away is added to first order.
#[inline(always)]
pub(super) fn softplus<V: Vector>(x: V) -> V {
    let (small, one) = (exp(abs(x).xor(V::of(-0.0))), V::of(1.0));
    let sum = one + small;
    greatest(x, V::of(0.0)) + (log(sum) + (small - (sum - one)) / sum)
}

/// The sine of x + `quarters` π/2, for an x that is not negative; NaN beyond [`MAX_ANGLE`]. With x = n π/2 + r, it is
/// the sine or the cosine of r, or the negative of that.
#[inline(always)]
pub(super) fn sine<V: Vector>(x: V, quarters: f64) -> V {
    let (n, [high, middle, low]) =
        ((x * V::of(FRAC_2_PI)).round(), by_precision::<V, _>(HALF_PI_SINGLE, HALF_PI_DOUBLE));
    let r = n.fused_mul_add(V::of(-low), n.fused_mul_add(V::of(-middle), n.fused_mul_add(V::of(-high), x)));
    let (square, terms) = (r * r, by_precision::<V, _>(4, 8));
    let sine = polynomial(square, &SINE_SERIES, terms).mul_add(square * r, r);
    let cosine =
        polynomial(square, &COSINE_SERIES, terms).mul_add(square, V::of(-0.5)).mul_add(square, V::of(1.0));

    let halves = (n + V::of(quarters)) * V::of(0.5);
    let turns = halves.floor() * V::of(0.5);
    let size = V::select(halves.eq(halves.floor()), sine, cosine);
    let signed = V::select(turns.eq(turns.floor()), size, size.xor(V::of(-0.0)));
    V::select(x.le(V::of(MAX_ANGLE)), signed, V::of(f64::NAN))
}

/// `a %/% b` and `a %% b`. Both are NaN if `b` is infinite, or the quotient is so large that it may skip whole numbers.
#[inline(always)]
pub(super) fn floor_division<V: Vector>(a: V, b: V) -> (V, V) {
    let (rounded, minus_b, sign) = ((a / b).floor(), b.xor(V::of(-0.0)), b.and(V::of(-0.0)));
    // A quotient that was rounded up to a whole number leaves a remainder of the wrong sign.
    let is_too_high = rounded.fused_mul_add(minus_b, a).xor(sign).lt(V::of(0.0));
    let quotient = V::select(is_too_high, rounded - V::of(1.0), rounded);
    let (limit, nan) = (V::of((1u64 << V::Cell::FRACTION_BITS) as f64), V::of(f64::NAN));
    let quotient =
        V::select(abs(b).lt(V::of(f64::INFINITY)), V::select(abs(rounded).le(limit), quotient, nan), nan);
    (quotient, abs(quotient.fused_mul_add(minus_b, a)).xor(sign))
}
