//! Compensated sums, for vectors in the kernels and for single numbers in the states.
//!
//! A sum is a pair `[high, low]` with the value `high * SCALE + low`. Knuth's TwoSum gives the exact rounding error of
//! each addition to `high`, and `low` collects these errors. `high` is scaled down so that it cannot overflow, and the
//! bits of a tiny cell that this drops are part of the error. Once a cell is not finite, `low` is NaN and `high` is
//! the result.

use std::ops::{Add, Mul, Sub};

use crate::real::Real;
use crate::simd::Vector;

/// What is made of a compensated sum.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Finish {
    /// The rounded sum.
    Sum,
    /// The mean of so many cells.
    Mean(f64),
    /// What the rounded sum lacks of the exact one; 0 if it is not finite.
    Remainder,
    /// The pair itself, in two cells. The job must have one row.
    Pair,
}

/// A vector or an `f64`.
pub(crate) trait Number: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    const SCALE: f64;
    /// Whether `scale_add` is fused, so that its product cannot overflow.
    const FUSES: bool;
    fn constant(value: f64) -> Self;
    /// `self * factor + term`, where the factor is a power of two.
    fn scale_add(self, factor: f64, term: Self) -> Self;
    /// `self * factor + term`, rounded once.
    fn fused(self, factor: Self, term: Self) -> Self;
    /// `self`, or `other` where `test` is NaN.
    fn unless_nan(self, test: Self, other: Self) -> Self;
}

impl<V: Vector> Number for V {
    const SCALE: f64 = V::Cell::SUM_SCALE;
    const FUSES: bool = V::HAS_FMA;

    #[inline(always)]
    fn constant(value: f64) -> Self {
        V::of(value)
    }
    #[inline(always)]
    fn scale_add(self, factor: f64, term: Self) -> Self {
        self.mul_add(V::of(factor), term)
    }
    #[inline(always)]
    fn fused(self, factor: Self, term: Self) -> Self {
        self.fused_mul_add(factor, term)
    }
    #[inline(always)]
    fn unless_nan(self, test: Self, other: Self) -> Self {
        V::select(test.eq(test), self, other)
    }
}

impl Number for f64 {
    const SCALE: f64 = f64::SUM_SCALE;
    const FUSES: bool = false;

    fn constant(value: f64) -> Self {
        value
    }
    fn scale_add(self, factor: f64, term: Self) -> Self {
        self * factor + term
    }
    fn fused(self, factor: Self, term: Self) -> Self {
        self.mul_add(factor, term)
    }
    fn unless_nan(self, test: Self, other: Self) -> Self {
        if test.is_nan() { other } else { self }
    }
}

/// The sum of one cell.
#[inline(always)]
pub(crate) fn of<N: Number>(cell: N) -> [N; 2] {
    let high = cell.scale_add(1.0 / N::SCALE, N::constant(0.0));
    [high, high.scale_add(-N::SCALE, cell)]
}

#[inline(always)]
pub(crate) fn step<N: Number>([high, low]: [N; 2], cell: N) -> [N; 2] {
    let sum = cell.scale_add(1.0 / N::SCALE, high);
    let added = sum - high;
    let missed = if N::FUSES {
        added.scale_add(-N::SCALE, cell)
    } else {
        let [scaled, dropped] = of(cell);
        (scaled - added).scale_add(N::SCALE, dropped)
    };
    [sum, low + (high - (sum - added)).scale_add(N::SCALE, missed)]
}

#[inline(always)]
pub(crate) fn merge<N: Number>([high, low]: [N; 2], [other_high, other_low]: [N; 2]) -> [N; 2] {
    let sum = high + other_high;
    let added = sum - high;
    [sum, ((high - (sum - added)) + (other_high - added)).scale_add(N::SCALE, low + other_low)]
}

/// The result of a sum. Of a pair, that is `high`.
#[inline(always)]
pub(crate) fn finish<N: Number>([high, low]: [N; 2], finish: Finish) -> N {
    let (zero, sum) = (N::constant(0.0), high.scale_add(N::SCALE, low));
    match finish {
        Finish::Pair => high,
        Finish::Sum => sum.unless_nan(low, high),
        Finish::Mean(count) => {
            // After cancellation `low` can be the larger part, so it is added to `high` first.
            let ([top, rest], inverse) = (step([high, zero], low), N::constant(1.0 / count));
            let quotient = top * inverse;
            let remainder = quotient.fused(N::constant(-count), top).scale_add(N::SCALE, rest);
            quotient.fused(N::constant(N::SCALE), remainder * inverse).unless_nan(low, high)
        }
        Finish::Remainder => {
            let [top, rest] = step([high, zero], low);
            (top.scale_add(N::SCALE, zero - sum) + rest).unless_nan(sum * zero, zero)
        }
    }
}
