//! Work that is done once for a sparse matrix: its threads, its totals, and the place where its result is kept.

use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};
use std::time::Instant;
use std::{panic, thread};

use fuselage_runtime::parallel;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::backend::Core;
use crate::{Error, ErrorKind, Result};

/// A value that the first thread to need it makes, while the others wait. After a failure the next one tries again.
pub(super) struct Cached<T> {
    value: OnceLock<T>,
    making: Mutex<()>,
}

impl<T> Default for Cached<T> {
    fn default() -> Self {
        Self { value: OnceLock::new(), making: Mutex::new(()) }
    }
}

impl<T> Cached<T> {
    pub fn get(&self, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        if let Some(value) = self.value.get() {
            return Ok(value);
        }
        let _making = self.making.lock().unwrap_or_else(PoisonError::into_inner);
        match self.value.get() {
            Some(value) => Ok(value),
            None => make().map(|value| self.value.get_or_init(|| value)),
        }
    }
}

/// Counts and times a piece of analysis, to its end on the device. It is done now even during a recording, since its result never changes.
#[track_caller]
pub(super) fn measured<R>(core: &Core, work: impl FnOnce() -> Result<R>) -> Result<R> {
    fuselage_runtime::interrupt::check()?;
    let start = Instant::now();
    let (outcome, _) = core.recordings.scoped(None, work);
    let outcome = outcome.and_then(|result| Ok(core.backend.synchronize().map(|()| result)?));
    log::debug!("the sparse analysis at {} took {:?}", panic::Location::caller(), start.elapsed());
    core.totals.analyses.add(1);
    core.totals.analysis_nanoseconds.add(start.elapsed().as_nanos() as u64);
    outcome
}

/// Runs a host algorithm on threads of our own. The caller's rayon workers may all be waiting for its result.
pub(super) fn in_parallel<R: Send>(work: impl FnOnce() -> fuselage_sparse::Result<R> + Send) -> Result<R> {
    static ANALYSTS: LazyLock<Option<ThreadPool>> =
        LazyLock::new(|| ThreadPoolBuilder::new().thread_name(|_| "fuselage-sparse".into()).build().ok());
    let no_threads = || Error::new(ErrorKind::Device, "cannot start threads to analyse a sparse matrix");
    let analysts = ANALYSTS.as_ref().ok_or_else(no_threads)?;
    if rayon::current_thread_index().is_none() {
        return Ok(parallel::install(analysts, work)?);
    }
    // A rayon worker would take up its caller's other jobs while it waits, with a cache's lock still held.
    thread::scope(|scope| {
        let waiter = thread::Builder::new().spawn_scoped(scope, || parallel::install(analysts, work));
        Ok(waiter.map_err(|_| no_threads())?.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?)
    })
}
