//! Estimates the 1-norm of a matrix that is known only by its products with vectors, such as an inverse.
//!
//! This is Hager's method with Higham's safeguards. It climbs from one unit vector to the next along the gradient of
//! `|M x|`. Every value that it finds is a lower bound, and the last is usually exact or within a factor of 3.

use crate::Result;

/// The climb nearly always ends after two steps.
const MAX_STEPS: usize = 5;

/// Whether a product is with the matrix or with its transpose.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Transpose {
    No,
    Yes,
}

/// The estimate for the square matrix that `multiply` applies. It is infinite if a product overflows.
pub(super) fn one_norm(side: usize, multiply: impl Fn(Transpose, &[f64]) -> Result<Vec<f64>>) -> Result<f64> {
    let mut x = vec![1.0 / side as f64; side];
    let (mut estimate, mut signs, mut column) = (0.0, Vec::new(), None);
    for _ in 0..MAX_STEPS {
        let y = multiply(Transpose::No, &x)?;
        let (length, new_signs) = (norm(&y), Vec::from_iter(y.iter().map(|cell| cell.signum())));
        let is_stuck = length <= estimate || new_signs == signs;
        (estimate, signs) = (length.max(estimate), new_signs);
        if is_stuck || estimate.is_infinite() {
            break;
        }
        let slopes = Vec::from_iter(multiply(Transpose::Yes, &signs)?.into_iter().map(f64::abs));
        let steepest = (0..side).max_by(|&a, &b| slopes[a].total_cmp(&slopes[b])).unwrap_or(0);
        if column.replace(steepest).is_some_and(|last| slopes[last] >= slopes[steepest]) {
            break;
        }
        x.fill(0.0);
        x[steepest] = 1.0;
    }
    // A ramp with alternating signs catches the matrices on which cancellation misleads the climb.
    let ramp = |at: usize| (1.0 + at as f64 / side as f64) * if at.is_multiple_of(2) { 1.0 } else { -1.0 };
    let x = Vec::from_iter((0..side).map(ramp));
    Ok(estimate.max(norm(&multiply(Transpose::No, &x)?) / norm(&x)))
}

/// The 1-norm of a vector. A NaN comes from an overflow, so it counts as infinite.
fn norm(vector: &[f64]) -> f64 {
    let sum: f64 = vector.iter().map(|cell| cell.abs()).sum();
    if sum.is_nan() { f64::INFINITY } else { sum }
}
