//! The extra streams and library handles of one LU factorisation.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::driver::api::released;
use crate::driver::context::Context;
use crate::driver::stream::{Event, Stream};
use crate::libraries::solver::{Factorizer, TileBlas};
use crate::{Gpu, Result, SolverLibrary, Triangle};
use fuselage_runtime::Panel;

/// The room for cuSOLVER's status at the start of a workspace. It keeps the rest aligned.
const STATUS_BYTES: u64 = 256;

struct Worker {
    stream: Stream,
    blas: TileBlas,
}

/// Streams with their cuBLAS and cuSOLVER handles. Making them is slow and destroying them synchronises the whole
/// device, so they are kept for the next factorisation.
struct LuHandles {
    context: Context,
    path: Option<PathBuf>,
    workers: Vec<Worker>,
    factorizer: Factorizer,
    /// The end of the latest factorisation. The next may be of another engine and stream, and uses the same handle.
    factored: Event,
    handover: Event,
}

fn idle_handles() -> MutexGuard<'static, Vec<LuHandles>> {
    static IDLE: Mutex<Vec<LuHandles>> = Mutex::new(Vec::new());
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl LuHandles {
    fn take(gpu: &Gpu) -> Result<Self> {
        let (context, path, mut idle) = (gpu.stream.context, gpu.library_path.clone(), idle_handles());
        if let Some(found) =
            idle.iter().position(|handles| handles.context == context && handles.path == path)
        {
            return Ok(idle.swap_remove(found));
        }
        drop(idle);
        let library = SolverLibrary::find(path.as_deref(), Some(gpu.info().target))?;
        let (library, _current) = (&*Box::leak(Box::new(library)), context.enter()?);
        let worker = |&priority| {
            let stream = Stream::with_priority(context, priority)?;
            Ok(Worker { blas: stream.queue(|queue| TileBlas::new(library, queue))?, stream })
        };
        let workers = LuStreams::PRIORITIES.iter().map(worker).collect::<Result<_>>()?;
        Ok(Self {
            context,
            path,
            workers,
            factorizer: Factorizer::new(library)?,
            factored: Event::new(context)?,
            handover: Event::new(context)?,
        })
    }
}

/// Streams whose work comes after all that was on the engine's stream when this was made. Dropping it puts
/// the engine's later work after theirs, so memory that is freed after that is not reused too early.
pub struct LuStreams<'a> {
    gpu: &'a Gpu,
    /// It is taken only by the destructor.
    handles: Option<LuHandles>,
    host_workspaces: Vec<Vec<u8>>,
}

impl Gpu {
    /// Streams for one factorisation. The first call loads cuSOLVER.
    pub fn lu_streams(&self) -> Result<LuStreams<'_>> {
        let streams =
            LuStreams { gpu: self, handles: Some(LuHandles::take(self)?), host_workspaces: Vec::new() };
        let LuHandles { workers, handover, .. } = streams.handles();
        self.stream.queue(|queue| handover.record(queue))?;
        workers.iter().try_for_each(|worker| worker.stream.queue(|queue| handover.precede(queue)))?;
        Ok(streams)
    }
}

impl LuStreams<'_> {
    /// The priority of each worker's stream. With the engine's own they fit the driver's eight queues.
    pub const PRIORITIES: [u8; 6] = [2, 1, 1, 1, 0, 0];

    fn handles(&self) -> &LuHandles {
        self.handles.as_ref().expect("only the destructor takes the handles")
    }

    /// Records an event at the end of a worker's work so far.
    pub fn record(&self, worker: usize) -> Result<Event> {
        let event = Event::new(self.handles().context)?;
        self.handles().workers[worker].stream.queue(|queue| event.record(queue))?;
        Ok(event)
    }

    /// Puts a worker's later work after an event.
    pub fn follow(&self, worker: usize, event: &Event) -> Result<()> {
        self.handles().workers[worker].stream.queue(|queue| event.precede(queue))
    }

    /// The device memory that [`factor`](Self::factor) needs for such a matrix.
    pub fn workspace_bytes(&self, matrix: Panel) -> Result<u64> {
        let _current = self.handles().context.enter()?;
        Ok(STATUS_BYTES + self.handles().factorizer.measure(matrix)?.0 as u64)
    }

    /// Queues the LU factorisation of a matrix in place. With `pivots`, rows are exchanged, and the row that each
    /// is exchanged with is left there, counted from 1. A zero pivot stays on the diagonal.
    ///
    /// # Safety
    /// The matrix, an i64 for each row at `pivots`, and the workspace, aligned to 256, must outlive `self`. The
    /// work must be ordered with all other work on them.
    pub unsafe fn factor(
        &mut self,
        worker: usize,
        matrix: Panel,
        pivots: Option<u64>,
        workspace: u64,
    ) -> Result<()> {
        let LuHandles { workers, factorizer, factored, .. } = self.handles();
        let (mut host, addresses) = (Vec::new(), [pivots.unwrap_or(0), workspace, workspace + STATUS_BYTES]);
        let outcome = workers[worker].stream.queue(|queue| {
            host.resize(factorizer.measure(matrix)?.1, 0);
            factored.precede(queue)?;
            // SAFETY: the caller vouches for the device's memory, and the host's is kept until the work is done.
            unsafe { factorizer.factor(queue, matrix, addresses, &mut host) }.and(factored.record(queue))
        });
        self.host_workspaces.extend((!host.is_empty()).then_some(host));
        outcome
    }

    /// Queues the product, in place, of `target` and the inverse of one triangle of `factors`.
    ///
    /// # Safety
    /// The panels must fit together and outlive `self`, and the work must be ordered with all other work on them.
    pub unsafe fn divide(
        &self,
        worker: usize,
        triangle: Triangle,
        factors: Panel,
        target: Panel,
    ) -> Result<()> {
        let Worker { stream, blas } = &self.handles().workers[worker];
        // SAFETY: the caller's promises are passed on.
        stream.queue(|_| unsafe { blas.divide(triangle, factors, target) })
    }

    /// Queues `target -= left %*% right`.
    ///
    /// # Safety
    /// As for [`Self::divide`].
    pub unsafe fn subtract(&self, worker: usize, left: Panel, right: Panel, target: Panel) -> Result<()> {
        let Worker { stream, blas } = &self.handles().workers[worker];
        // SAFETY: the caller's promises are passed on.
        stream.queue(|_| unsafe { blas.subtract(left, right, target) })
    }
}

impl Drop for LuStreams<'_> {
    fn drop(&mut self) {
        let Some(handles) = self.handles.take() else { return };
        for Worker { stream, .. } in &handles.workers {
            let joined =
                stream.queue(|before| self.gpu.stream.queue(|after| handles.handover.order(before, after)));
            if joined.is_err() || !self.host_workspaces.is_empty() {
                released(stream.drain());
            }
        }
        idle_handles().push(handles);
    }
}
