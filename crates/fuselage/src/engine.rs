//! The engine: a device, with its memory and its kernels.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use fuselage_cuda::Gpu;

use crate::backend::Core;
use crate::matrix::geometry::Geometry;
use crate::program::multiply::Multipliers;
use crate::program::recording;
use crate::{
    Arch, Borrowed, Device, Element, Error, ErrorKind, Graph, Matrix, Options, Order, Precision, Program,
    Recording, Result, Statistics, Storage,
};

/// A device, with its memory and its kernels. Clones share them.
///
/// On a GPU, calls are queued on one stream and return at once; reading a matrix waits. On the CPU a call returns
/// when it is done. Programs and matrices keep their engine's resources alive.
#[derive(Clone)]
pub struct Engine {
    pub(crate) core: Arc<Core>,
    pub(crate) multipliers: Arc<Multipliers>,
}

impl Engine {
    /// Opens an engine with the default [`Options`].
    pub fn open() -> Result<Self> {
        Self::with_options(&Options::new())
    }

    /// Opens an engine.
    pub fn with_options(options: &Options) -> Result<Self> {
        Ok(Self { core: Arc::new(Core::open(options)?), multipliers: Arc::default() })
    }

    /// Another handle on the engine of a program or a matrix.
    pub(crate) fn of(core: &Arc<Core>) -> Self {
        Self { core: core.clone(), multipliers: Arc::default() }
    }

    /// Where it runs. This is never [`Device::Auto`].
    pub fn device(&self) -> Device {
        self.core.device
    }

    /// The device's name, for people to read.
    pub fn device_name(&self) -> &str {
        &self.core.name
    }

    /// The architecture of its GPU.
    pub fn arch(&self) -> Option<Arch> {
        self.core.backend_as::<Gpu>().map(|gpu| gpu.info().target.arch)
    }

    /// Why [`Device::Auto`] chose the CPU, if it did.
    pub fn fallback_reason(&self) -> Option<&str> {
        self.core.fallback_reason.as_deref()
    }

    /// The type that it computes in, and that results have.
    pub fn precision(&self) -> Precision {
        self.core.precision
    }

    /// Its `CUstream`, or 0 on the CPU. Another library must order its use of [`Matrix::address`] with it.
    pub fn stream(&self) -> u64 {
        self.core.backend_as().map_or(0, Gpu::stream)
    }

    /// What it has done so far.
    pub fn statistics(&self) -> Statistics {
        self.core.totals.read(self.core.pool.live_bytes())
    }

    /// The bytes that it could allocate now: what its limit leaves, and at most what the device has free.
    pub fn available_memory(&self) -> Result<u64> {
        Ok(self.core.pool.room(self.core.backend.free_bytes()?))
    }

    /// Parses a script. Its outputs are the final values that no later statement reads.
    pub fn compile(&self, script: &str) -> Result<Program> {
        Ok(self.compile_graph(Graph::parse(script)?))
    }

    /// Parses a script whose outputs are the variables named.
    pub fn compile_with_outputs(&self, script: &str, outputs: &[&str]) -> Result<Program> {
        Ok(self.compile_graph(Graph::parse_with_outputs(script, outputs)?))
    }

    /// Makes a program of a graph from a [`Builder`](crate::Builder), from JSON or from a script.
    pub fn compile_graph(&self, graph: Graph) -> Program {
        Program::new(self.core.clone(), graph)
    }

    /// A copy of `cells`, which are given row after row. They keep their type.
    pub fn matrix<T: Element>(&self, rows: u64, cols: u64, cells: &[T]) -> Result<Matrix> {
        self.matrix_in(Order::RowMajor, rows, cols, cells)
    }

    /// A copy of `cells`, which keep their order and their type.
    pub fn matrix_in<T: Element>(&self, order: Order, rows: u64, cols: u64, cells: &[T]) -> Result<Matrix> {
        let wanted = Geometry::packed(rows, cols, T::STORAGE)?.cells();
        if wanted != cells.len() as u64 {
            let why = format!("a {rows} x {cols} matrix has {wanted} cells, but {} were given", cells.len());
            return Err(Error::new(ErrorKind::Shape, why));
        }
        let (lines, width) = if order == Order::RowMajor { (rows, cols) } else { (cols, rows) };
        let stored = Matrix::allocate(&self.core, lines, width, T::STORAGE)?;
        stored.write_rows(0, cells)?;
        Ok(if order == Order::RowMajor { stored } else { stored.transposed() })
    }

    /// A row-major matrix whose cells `fill` writes, as for [`Matrix::write_rows_with`].
    pub fn matrix_with<T: Element>(
        &self,
        rows: u64,
        cols: u64,
        fill: impl FnMut(u64, &mut [T]) -> Result<()>,
    ) -> Result<Matrix> {
        Matrix::filled(&self.core, rows, cols, fill)
    }

    /// A row-major matrix of zeros.
    pub fn zeros(&self, rows: u64, cols: u64, storage: Storage) -> Result<Matrix> {
        Matrix::zeros(&self.core, rows, cols, storage)
    }

    /// A matrix in memory that the caller owns. Nothing is copied, and the memory is never freed.
    ///
    /// # Safety
    /// The cells must be initialised memory of the engine's device (of the host, on the CPU). They, and the stream
    /// if one is given, must stay valid until the work on them is done and all that refers to them is dropped: this
    /// matrix, its clones and transposes, and every [`Bound`](crate::Bound) or [`Recording`] with a call on it.
    /// [`borrow_with_owner`](Self::borrow_with_owner) keeps track of that for you.
    ///
    /// Apart from work on that stream, nothing outside a call may write the cells while the call uses them, or read
    /// them while it writes them. That includes calls on another matrix over the same memory.
    pub unsafe fn borrow(&self, memory: Borrowed) -> Result<Matrix> {
        Matrix::borrow(&self.core, memory, None)
    }

    /// As [`borrow`](Self::borrow), for memory that `owner` keeps alive. The owner is dropped after the last matrix,
    /// binding or recording that refers to the memory. On a GPU that drop first waits for the engine's queued work.
    ///
    /// # Safety
    /// As for `borrow`, but the cells and the stream need only stay valid for as long as `owner` lives.
    pub unsafe fn borrow_with_owner(
        &self,
        memory: Borrowed,
        owner: impl Send + Sync + 'static,
    ) -> Result<Matrix> {
        Matrix::borrow(&self.core, memory, Some(Box::new(owner)))
    }

    /// Waits for all calls so far. It fails if one of this thread's has met a bad value, such as an index out of range.
    pub fn synchronize(&self) -> Result<()> {
        recording::refuse(&self.core, "waiting")?;
        self.core.backend.synchronize()?;
        self.core.report_faults(0)
    }

    /// Gives the memory that is kept for reuse back to the driver or the system. It may wait for queued calls.
    pub fn release_memory(&self) {
        self.core.pool.release();
        self.core.backend.release_staging();
    }

    /// Records the programs that `calls` runs or launches on this thread, without running them. On a GPU the
    /// recording is a CUDA graph. Transfers and waits are refused meanwhile.
    pub fn capture(&self, calls: impl FnOnce() -> Result<()>) -> Result<Recording> {
        Recording::capture(&self.core, calls)
    }

    /// Runs `calls`, waits for them, and gives the time that they took on the device.
    pub fn time(&self, calls: impl FnOnce() -> Result<()>) -> Result<Duration> {
        recording::refuse(&self.core, "timing")?;
        let timer = self.core.backend.start_timer()?;
        calls()?;
        let time = timer()?;
        self.core.report_faults(0).map(|()| time)
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Engine")
            .field("device", &self.device())
            .field("precision", &self.precision())
            .finish()
    }
}
