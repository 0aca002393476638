//! Why a solver gives no result.

use fuselage::ErrorKind;

/// The result of a solver.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of a solver. Residuals are relative, and rows and columns count from 1.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The engine failed, or an argument or a shape is wrong.
    #[error(transparent)]
    Engine(#[from] fuselage::Error),
    /// CG met a direction whose curvature is not positive, or such an entry of the diagonal.
    #[error(
        "the matrix is not positive definite: CG stopped after {iterations} iterations at a residual of {residual:.3e}"
    )]
    #[non_exhaustive]
    NotPositiveDefinite {
        /// The iterations before that.
        iterations: u64,
        /// The residual reached.
        residual: f64,
    },
    /// CG used up its iterations.
    #[error("CG did not converge in {iterations} iterations: the residual reached is {residual:.3e}")]
    #[non_exhaustive]
    NotConverged {
        /// The iterations made.
        iterations: u64,
        /// The residual reached.
        residual: f64,
    },
    /// Rounding keeps the residual above the tolerance.
    #[error(
        "CG did not converge: after {iterations} iterations rounding holds the residual at {residual:.3e}, \
         so raise the tolerance or the precision"
    )]
    #[non_exhaustive]
    Stalled {
        /// The iterations made.
        iterations: u64,
        /// The residual reached.
        residual: f64,
    },
    /// LU with pivoting found no pivot that is more than rounding error.
    #[error("the matrix is singular: column {column} has no pivot")]
    #[non_exhaustive]
    Singular {
        /// The first such column.
        column: u64,
    },
    /// LU without pivoting met a pivot that is no more than rounding error.
    #[error("zero pivot in column {column}: the matrix is singular, or needs pivoting")]
    #[non_exhaustive]
    ZeroPivot {
        /// The first such column.
        column: u64,
    },
    /// A NaN or an infinity is in the input, or a value overflowed. The text says where it showed.
    #[error("{0} is not finite: the input holds NaN or Inf, or a value overflowed")]
    NotFinite(String),
    /// CG failed in any of its ways, and the matrix turned out not to be symmetric.
    #[error(
        "the matrix is not symmetric, and so not positive definite: A[{row}, {column}] differs from A[{column}, {row}]. \
         CG stopped after {iterations} iterations at a residual of {residual:.3e}; LU needs no symmetry"
    )]
    #[non_exhaustive]
    NotSymmetric {
        /// The row of an entry that differs from its mirror image.
        row: u64,
        /// The column of that entry.
        column: u64,
        /// The iterations made.
        iterations: u64,
        /// The residual reached.
        residual: f64,
    },
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::Engine(fuselage::Error::new(kind, message))
    }
}

#[doc(hidden)]
impl From<fuselage_runtime::Error> for Error {
    fn from(error: fuselage_runtime::Error) -> Self {
        Self::Engine(error.into())
    }
}

#[doc(hidden)]
impl From<fuselage_sparse::Error> for Error {
    fn from(error: fuselage_sparse::Error) -> Self {
        Self::Engine(error.into())
    }
}
