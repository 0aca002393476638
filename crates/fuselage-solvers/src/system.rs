//! What all solvers of `A x = b` share: its shapes, and the measure of a solution.

use fuselage::{Engine, ErrorKind, Matrix, Precision, Program};

use crate::{Error, Result};

/// The norms are scaled, so that their squares neither overflow nor vanish.
const RESIDUAL: &str = "
    largest = max(abs(b))
    scale   = ifelse(largest == 0, 1, largest)
    missed  = sqrt(sum(((b - A %*% x) / scale) ^ 2))
    result  = ifelse(largest == 0, missed, missed / sqrt(sum((b / scale) ^ 2)))";

/// The relative residual `|b - A x| / |b|` in the 2-norm of all cells. If `b` is 0 it is `|A x|`.
pub fn residual(engine: &Engine, a: &Matrix, x: &Matrix, b: &Matrix) -> Result<f64> {
    if (b.rows(), b.cols()) != (a.rows(), x.cols()) {
        let why = format!("b is {} x {}, but A x is {} x {}", b.rows(), b.cols(), a.rows(), x.cols());
        return Err(Error::new(ErrorKind::Shape, why));
    }
    let inputs = [("A", a.into()), ("x", x.into()), ("b", b.into())];
    Ok(engine.compile(RESIDUAL)?.run(&inputs)?.scalar("result")?)
}

/// Finds the largest magnitude among cells that must be finite.
#[derive(Clone)]
pub(crate) struct Largest(Program);

impl Largest {
    pub fn new(engine: &Engine) -> Self {
        Self(engine.compile("max(abs(X))").expect("the script is valid"))
    }

    pub fn of(&self, name: &str, matrix: &Matrix) -> Result<f64> {
        let largest = self.0.run(&[("X", matrix.into())])?.scalar("result")?;
        if largest.is_finite() { Ok(largest) } else { Err(Error::NotFinite(name.into())) }
    }
}

/// The side of a square matrix that is not empty.
pub(crate) fn side(a: &Matrix) -> Result<u64> {
    if a.rows() == a.cols() && a.rows() > 0 {
        return Ok(a.rows());
    }
    let why = format!("A must be square and not empty, but it is {} x {}", a.rows(), a.cols());
    Err(Error::new(ErrorKind::Shape, why))
}

/// Fails unless the matrix called `name` has at least one column of `side` rows.
pub(crate) fn check_rows(name: &str, matrix: &Matrix, side: u64) -> Result<()> {
    if matrix.rows() == side && matrix.cols() > 0 {
        return Ok(());
    }
    let why = format!("{name} is {} x {}, but A needs columns of {side} rows", matrix.rows(), matrix.cols());
    Err(Error::new(ErrorKind::Shape, why))
}

/// The distance from 1 to the next number.
pub(crate) fn epsilon(precision: Precision) -> f64 {
    match precision {
        Precision::F64 => f64::EPSILON,
        Precision::F32 => f32::EPSILON.into(),
    }
}
