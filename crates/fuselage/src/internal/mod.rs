//! What the solvers, the command line and the bindings need beyond the public API. It may change in any release.

pub mod distributed;

use fuselage_cpu::Cpu;
use fuselage_cuda::Gpu;
use fuselage_plan::Rates;
pub use fuselage_plan::philox_key;
use fuselage_runtime::Device;

use crate::matrix::allocation::Access;
pub use crate::matrix::copy::copy_cells;
pub use crate::tools::profile::{Measured, profile};
use crate::{Engine, Matrix, Options, Result, Storage};

/// Options under which even small graphs are regrouped, for tests.
pub fn regroup_eagerly(mut options: Options) -> Options {
    options.rates = Some(Rates::EAGER);
    options
}

/// Options under which even small products run in tiles, for tests.
pub fn tile_eagerly(mut options: Options) -> Options {
    options.eager_tiles = true;
    options
}

/// Options for an engine among an interpreter's other array libraries. On a GPU it shares the default stream with them,
/// so that no event need order the two. On the CPU an interrupt also ends an operator that is running.
pub fn as_guest(mut options: Options) -> Options {
    options.is_guest = true;
    options
}

/// The engine's back end.
pub fn device(engine: &Engine) -> &dyn Device {
    &*engine.core.backend
}

/// The engine's GPU, if it has one, for work that calls NVIDIA's libraries itself.
pub fn gpu(engine: &Engine) -> Option<&Gpu> {
    engine.core.backend_as()
}

/// The threads that one call may use on the host, if the engine sets a bound.
pub fn threads(engine: &Engine) -> Option<usize> {
    engine.core.backend_as().map(Cpu::threads)
}

/// The most bytes that the engine's matrices may take.
pub fn memory_limit(engine: &Engine) -> u64 {
    engine.core.pool.limit()
}

/// A packed, row-major matrix whose cells have any values.
pub fn allocate(engine: &Engine, rows: u64, cols: u64, storage: Storage) -> Result<Matrix> {
    Matrix::allocate(&engine.core, rows, cols, storage)
}

/// Runs host code that reads a matrix of the CPU by its address, with writers kept out.
pub fn reading<R>(matrix: &Matrix, work: impl FnOnce() -> R) -> R {
    matrix.allocation.locked(Access::Read, work)
}
