//! The solvers.

use fuselage::{Error, ErrorKind};
use fuselage_solvers::{Cg, Lu, Pairs};
use pyo3::prelude::*;

use crate::boundary::{Failure, run};
use crate::matrix::{Matrix, packed_cells, packed_view};

/// The solution, the iterations and the residual.
#[pyfunction]
pub fn cg(
    py: Python<'_>,
    a: &Matrix,
    b: &Matrix,
    preconditioner: &str,
    tolerance: f64,
    max_iterations: Option<u64>,
) -> PyResult<(Matrix, u64, f64)> {
    let preconditioner = preconditioner.parse().map_err(|error: Error| error.raise(py))?;
    let solution = run(py, || {
        let mut cg = Cg::new(&a.engine, &a.cells, preconditioner)?;
        if let Some(iterations) = max_iterations {
            cg.max_iterations(iterations);
        }
        cg.tolerance(tolerance).solve(&b.cells)
    })?;
    Ok((Matrix::owned(&a.engine, solution.x), solution.iterations, solution.residual))
}

#[pyfunction]
pub fn power(py: Python<'_>, a: &Matrix, x: &Matrix, exponent: u64) -> PyResult<Matrix> {
    let cells = run(py, || fuselage_solvers::power(&a.engine, &a.cells, &x.cells, exponent, |_| {}))?;
    Ok(Matrix::owned(&a.engine, cells))
}

/// Fills a new, square array of float64 with the products of all pairs of rows.
#[pyfunction]
pub fn pairs(py: Python<'_>, vectors: &Matrix, cell: &str, products: &Bound<'_, PyAny>) -> PyResult<()> {
    let cell = cell.parse().map_err(|error: Error| error.raise(py))?;
    let (view, count) = (packed_view(products)?, vectors.cells.rows());
    run(py, || {
        if view.shape != [count; 2] || view.storage != fuselage::Storage::F64 || view.is_read_only {
            return Err(Error::new(ErrorKind::Argument, "the products need a square array of float64").into());
        }
        // SAFETY: the type is the view's, and the caller holds the array, which it has shown to nobody yet.
        let cells = unsafe { &mut *packed_cells::<f64>(&view) };
        Pairs::of_rows(&vectors.engine, &vectors.cells, None, cell)?.products(
            |block| block.mirrored().for_each(|(i, j, product)| cells[(i * count + j) as usize] = product),
            |_| {},
        )
    })
    .map(drop)
}

#[pyclass(frozen, module = "fuselage._native")]
pub struct Factors {
    factors: fuselage_solvers::Factors,
    engine: fuselage::Engine,
}

#[pymethods]
impl Factors {
    #[new]
    fn new(py: Python<'_>, a: &Matrix, pivots: bool) -> PyResult<Self> {
        let factors = run(py, || {
            if pivots { Lu::pivoted(&a.engine) } else { Lu::tiled(&a.engine, None) }.factor(&a.cells)
        })?;
        Ok(Self { factors, engine: a.engine.clone() })
    }

    fn solve(&self, py: Python<'_>, b: &Matrix) -> PyResult<Matrix> {
        Ok(Matrix::owned(&self.engine, run(py, || self.factors.solve(&b.cells))?))
    }

    fn condition(&self, py: Python<'_>) -> PyResult<f64> {
        run(py, || self.factors.condition())
    }
}
