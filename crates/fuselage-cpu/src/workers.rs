//! The threads. They only decide who runs a task, never what a task is, so they cannot change a result.

use std::num::NonZero;
use std::sync::{Mutex, OnceLock};

use fuselage_runtime::interrupt;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::Error;

/// More threads than any machine has cores: a larger count is a mistake.
const MAX_THREADS: usize = 4096;

/// A pool of threads that work beside the calling one.
pub(crate) struct Workers {
    pool: Option<ThreadPool>,
    /// For work that the calling thread hands over whole. It is started at the first.
    full_pool: OnceLock<Result<ThreadPool, String>>,
    /// Whether an interrupt of the calling thread drops the tasks that have not started.
    pub is_interruptible: bool,
}

impl Workers {
    pub fn new(threads: Option<usize>) -> Result<Self, Error> {
        let cores = || std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
        let count = threads.unwrap_or_else(cores);
        if !(1..=MAX_THREADS).contains(&count) {
            return Err(Error::Argument(format!(
                "the thread count must be from 1 to {MAX_THREADS}, not {count}"
            )));
        }
        let builder =
            ThreadPoolBuilder::new().num_threads(count - 1).thread_name(|n| format!("fuselage-{n}"));
        let pool = (count > 1).then(|| builder.build()).transpose();
        Ok(Self {
            full_pool: OnceLock::new(),
            is_interruptible: false,
            pool: pool.map_err(|error| Error::Device(format!("cannot start {count} threads: {error}")))?,
        })
    }

    pub fn count(&self) -> usize {
        1 + self.pool.as_ref().map_or(0, ThreadPool::current_num_threads)
    }

    /// Runs recursive work, whose joins then use all threads.
    pub fn install<R: Send>(&self, work: impl FnOnce() -> R + Send) -> Result<R, Error> {
        let builder =
            ThreadPoolBuilder::new().num_threads(self.count()).thread_name(|n| format!("fuselage-join-{n}"));
        match self.full_pool.get_or_init(|| builder.build().map_err(|error| error.to_string())) {
            Ok(pool) => Ok(fuselage_runtime::parallel::install(pool, work)),
            Err(error) => Err(Error::Device(format!("cannot start {} threads: {error}", self.count()))),
        }
    }

    /// Runs `work` on each task, in any order. A single task stays on the calling thread.
    pub fn each<I>(
        &self,
        mut tasks: I,
        work: impl Fn(I::Item) -> Result<(), Error> + Sync,
    ) -> Result<(), Error>
    where
        I: ExactSizeIterator + Send,
    {
        let (threads, polls) = (self.count().min(tasks.len()), self.is_interruptible && tasks.len() > 1);
        let work = |task| if polls { interrupt::check() } else { Ok(()) }.and_then(|()| work(task));
        let Some(pool) = self.pool.as_ref().filter(|_| threads > 1) else {
            return tasks.try_for_each(work);
        };
        let (tasks, outcome) = (Mutex::new(tasks), Mutex::new(Ok(())));
        let drain = || {
            let mut claims = std::iter::from_fn(|| tasks.lock().ok()?.next());
            if let Err(error) = claims.try_for_each(&work) {
                claims.for_each(drop);
                if let Ok(mut outcome) = outcome.lock() {
                    *outcome = Err(error);
                }
            }
        };
        pool.in_place_scope(|scope| {
            (1..threads).for_each(|_| scope.spawn(|_| drain()));
            drain();
        });
        outcome.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}
