//! `r = a A x + b y`, as solvers write it, on top of two ordinary programs.

use std::sync::OnceLock;

use crate::{Engine, Error, ErrorKind, Matrix, Program, Result};

/// The programs without and with `y`, each made at its first use.
pub(crate) type Multipliers = [OnceLock<Program>; 2];

const SCRIPTS: [&str; 2] = ["r = a * (A %*% x)", "r = a * (A %*% x) + b * y"];

impl Engine {
    /// `r = a * (matrix %*% x) + b * y`, for a dense or sparse matrix. Pass its [transpose](Matrix::transposed)
    /// for the transposed product.
    ///
    /// If `b` is exactly 0, `y` is not read. `r` may be `y`, but never `x`. `x` may have several columns.
    pub fn multiply_add(
        &self,
        r: &Matrix,
        a: f64,
        matrix: &Matrix,
        x: &Matrix,
        b: f64,
        y: &Matrix,
    ) -> Result<()> {
        if (y.rows(), y.cols()) != (r.rows(), r.cols()) {
            let why = format!("`y` is {} x {}, but `r` is {} x {}", y.rows(), y.cols(), r.rows(), r.cols());
            return Err(Error::new(ErrorKind::Shape, why));
        }
        if (r.rows(), r.cols()) != (matrix.rows(), x.cols()) {
            let (rows, cols) = (matrix.rows(), x.cols());
            let why = format!("the product is {rows} x {cols}, but `r` is {} x {}", r.rows(), r.cols());
            return Err(Error::new(ErrorKind::Shape, why));
        }
        if r.overlaps(x) {
            return Err(Error::argument("the output `r` overlaps the input `x`"));
        }
        let form = usize::from(b != 0.0);
        let program =
            self.multipliers[form].get_or_init(|| self.compile(SCRIPTS[form]).expect("the script is valid"));
        let inputs =
            [("a", a.into()), ("A", matrix.into()), ("x", x.into()), ("b", b.into()), ("y", y.into())];
        program.run_into(&inputs[..program.inputs().len()], &[("r", r)])
    }
}
