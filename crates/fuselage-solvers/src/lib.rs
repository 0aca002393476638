//! Solvers on a Fuselage [`Engine`](fuselage::Engine): conjugate gradients, LU, and the products of all pairs of
//! vectors. Each runs on the engine's device, and a [`Roofline`] tells how well the kernels of any work use it.
//!
//! ```
//! # fn main() -> fuselage_solvers::Result<()> {
//! use fuselage_solvers::{Cg, Preconditioner, laplace};
//!
//! let engine = fuselage::Engine::open()?;
//! let a = laplace(&engine, 20, 20, fuselage::Format::Auto)?;
//! let b = engine.matrix(400, 1, &[1.0; 400])?;
//! let solution = Cg::new(&engine, &a, Preconditioner::Neumann(1))?.solve(&b)?;
//! assert!(solution.residual <= 1e-8);
//! # Ok(())
//! # }
//! ```
//!
//! [`fuselage::interruptible`] ends a long run. None of these calls can be captured in a recording.

mod cg;
mod error;
mod host;
mod laplace;
mod lu;
mod pairs;
mod power;
mod roofline;
mod system;

pub use cg::{Cg, Preconditioner, Solution};
pub use error::{Error, Result};
pub use laplace::laplace;
pub use lu::{Factors, Lu, TaskKind, Tasks};
pub use pairs::{Cell, Pairs, Products, Schedule, Tally};
pub use power::power;
pub use roofline::{KernelReport, Roof, Roofline};
pub use system::residual;

/// How far a long run is. It is reported on the thread that started the run.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The iterations, products or columns that are done.
    pub done: u64,
    /// How many there are, or in CG may be.
    pub total: u64,
    /// In CG, the relative residual so far.
    pub residual: Option<f64>,
}

impl Progress {
    fn new(done: u64, total: u64) -> Self {
        Self { done, total, residual: None }
    }
}
