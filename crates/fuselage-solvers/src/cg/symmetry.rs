//! Tells whether CG failed because its matrix is not symmetric. The check transposes the matrix, so it runs only after
//! a failure.

use fuselage::{Engine, Matrix};

use crate::{Error, system};

/// A matrix that is symmetric but for rounding passes: each difference is measured against the diagonal entries of
/// its row and column, which bound the entry in a positive definite matrix. For a sparse `A`, `differs` is sparse too.
fn script(tolerance: f64) -> String {
    format!(
        "scale   = sqrt(abs(dense(diag(A))))
         differs = abs(A - t(A)) / scale / t(scale) > {tolerance:e}
         counts  = rowSums(differs)
         row     = rowIndexMax(t(counts))
         column  = rowIndexMax(t(differs %*% (seq(1, nrow(A)) == row)))
         found   = max(counts) > 0 & max(abs(A)) < Inf"
    )
}

pub(super) struct SymmetryCheck {
    engine: Engine,
    a: Matrix,
    /// Set once a sparse matrix has passed. A dense one can be overwritten between solves.
    has_passed: bool,
}

impl SymmetryCheck {
    pub fn new(engine: &Engine, a: &Matrix) -> Self {
        Self { engine: engine.clone(), a: a.clone(), has_passed: false }
    }

    /// [`Error::NotSymmetric`] if that applies, and else `failure`. The latter also stands if the check itself
    /// fails, for example for lack of memory.
    pub fn explain(&mut self, failure: Error, iterations: u64, residual: f64) -> Error {
        match self.unequal_entry() {
            Ok(Some((row, column))) => Error::NotSymmetric { row, column, iterations, residual },
            Ok(None) | Err(_) => failure,
        }
    }

    /// The row and column, from 1, of an entry that differs from its mirror image.
    fn unequal_entry(&mut self) -> fuselage::Result<Option<(u64, u64)>> {
        if self.has_passed {
            return Ok(None);
        }
        let script = script(system::epsilon(self.engine.precision()).sqrt());
        let program = self.engine.compile_with_outputs(&script, &["found", "row", "column"])?;
        let results = program.run(&[("A", (&self.a).into())])?;
        if results.scalar("found")? == 0.0 {
            self.has_passed = self.a.is_sparse();
            return Ok(None);
        }
        Ok(Some((results.scalar("row")? as u64, results.scalar("column")? as u64)))
    }
}
