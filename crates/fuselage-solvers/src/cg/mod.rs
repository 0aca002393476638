//! Conjugate gradients. This file has the host's part: it starts the iteration, polls its state, and checks the
//! result by its true residual.

mod iteration;
mod preconditioner;
mod symmetry;

use std::fmt;

use fuselage::{Engine, ErrorKind, Matrix, Precision};
use iteration::{Iteration, State};
pub use preconditioner::Preconditioner;
use symmetry::SymmetryCheck;

use crate::{Error, Progress, Result, system};

const DEFAULT_TOLERANCE: f64 = 1e-8;
const DEFAULT_ITERATIONS_PER_ROW: u64 = 10;
/// A restart aims at this share of the tolerance, and is the last unless it cuts the true residual by as much.
const RESTART_GAIN: f64 = 0.9;

/// Conjugate gradients for one symmetric, positive definite matrix. It keeps its programs and its vectors for
/// any number of solves.
pub struct Cg {
    iteration: Iteration,
    symmetry: SymmetryCheck,
    precision: Precision,
    rows: u64,
    tolerance: f64,
    max_iterations: u64,
}

/// What [`Cg::solve`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Solution {
    /// The column `x`.
    pub x: Matrix,
    /// The iterations that it took.
    pub iterations: u64,
    /// `|b - A x| / |b|`, computed from `x`. It is at most the tolerance.
    pub residual: f64,
}

impl Cg {
    /// Compiles the iteration for `a`, which is dense or sparse in any format.
    pub fn new(engine: &Engine, a: &Matrix, preconditioner: Preconditioner) -> Result<Self> {
        let rows = system::side(a)?;
        let mut symmetry = SymmetryCheck::new(engine, a);
        let iteration = Iteration::new(engine, a, preconditioner).map_err(|error| match error {
            Error::NotPositiveDefinite { iterations, residual } => {
                symmetry.explain(error, iterations, residual)
            }
            _ => error,
        })?;
        Ok(Self {
            iteration,
            symmetry,
            precision: engine.precision(),
            rows,
            tolerance: DEFAULT_TOLERANCE,
            max_iterations: rows.saturating_mul(DEFAULT_ITERATIONS_PER_ROW),
        })
    }

    /// Sets the relative residual to reach. The default is 1e-8.
    pub fn tolerance(&mut self, tolerance: f64) -> &mut Self {
        self.tolerance = tolerance;
        self
    }

    /// Sets the most iterations. The default is 10 for each row.
    pub fn max_iterations(&mut self, iterations: u64) -> &mut Self {
        self.max_iterations = iterations;
        self
    }

    /// Solves `A x = b` for one column, from `x = 0`.
    pub fn solve(&mut self, b: &Matrix) -> Result<Solution> {
        self.solve_with(b, |_| {})
    }

    /// The same, with reports on the way.
    pub fn solve_with(&mut self, b: &Matrix, mut progress: impl FnMut(Progress)) -> Result<Solution> {
        let (tolerance, epsilon) = (self.tolerance, system::epsilon(self.precision));
        self.check(b)?;
        // The device counts iterations in floating point, which is exact only up to this.
        let limit = self.max_iterations.min((2.0 / epsilon) as u64);
        let (scale, norm) = self.iteration.load(b)?;
        let relative = |squares: f64| if norm == 0.0 { 0.0 } else { squares.sqrt() / norm };
        let (mut iterations, mut aim, mut earlier) = (0, tolerance, f64::INFINITY);
        let mut residual = relative(norm * norm);
        // The residual that the iteration carries drifts from the true one, so it may have to start again.
        let failure = loop {
            if residual <= tolerance {
                return Ok(Solution { x: self.iteration.solution(scale)?, iterations, residual });
            }
            if iterations >= limit {
                break Error::NotConverged { iterations, residual };
            }
            if residual > earlier * RESTART_GAIN {
                break Error::Stalled { iterations, residual };
            }
            // With a lower goal the squares would underflow, which looks like a direction of zero curvature.
            let goal = (aim.max(epsilon * epsilon) * norm).powi(2);
            let State { steps, curvature, .. } = self.iteration.run(goal, limit - iterations, |state| {
                let residual = Some(relative(state.squares));
                progress(Progress { done: iterations + state.steps, total: limit, residual });
            })?;
            earlier = if iterations == 0 && steps > 0 { f64::INFINITY } else { residual };
            (iterations, aim) = (iterations + steps, tolerance * RESTART_GAIN);
            residual = relative(self.iteration.true_squares()?);
            if !(curvature.is_finite() && residual.is_finite()) {
                break Error::NotFinite(format!("the product with A after {iterations} iterations"));
            }
            if curvature <= 0.0 && residual > tolerance {
                break Error::NotPositiveDefinite { iterations, residual };
            }
        };
        Err(self.symmetry.explain(failure, iterations, residual))
    }

    fn check(&self, b: &Matrix) -> Result<()> {
        system::check_rows("b", b, self.rows)?;
        if b.cols() > 1 {
            return Err(Error::new(
                ErrorKind::Shape,
                format!("CG solves for one column, but b has {}", b.cols()),
            ));
        }
        if self.tolerance.is_nan() || self.tolerance < 0.0 {
            return Err(Error::new(
                ErrorKind::Argument,
                format!("the tolerance cannot be {}", self.tolerance),
            ));
        }
        Ok(())
    }
}

impl fmt::Debug for Cg {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Cg").field("rows", &self.rows).field("tolerance", &self.tolerance).finish()
    }
}
