//! State that one engine keeps for some of the threads that use it, such as an open recording.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, ThreadId};

pub(crate) struct PerThread<T> {
    values: Mutex<Vec<(ThreadId, T)>>,
    /// The length of `values`. It is usually 0, and then no lock is taken.
    count: AtomicUsize,
}

impl<T> Default for PerThread<T> {
    fn default() -> Self {
        Self { values: Mutex::default(), count: AtomicUsize::new(0) }
    }
}

impl<T> PerThread<T> {
    /// Applies `change` to this thread's value, if it has one. `change` must not wait or call the engine.
    pub fn with<R>(&self, change: impl FnOnce(&mut T) -> R) -> Option<R> {
        if self.count.load(Relaxed) == 0 {
            return None;
        }
        let (this, mut values) =
            (thread::current().id(), self.values.lock().unwrap_or_else(PoisonError::into_inner));
        values.iter_mut().find(|(thread, _)| *thread == this).map(|(_, value)| change(value))
    }

    pub fn is_set(&self) -> bool {
        self.with(|_| ()).is_some()
    }

    /// Runs `work` with this thread's value set to `value`, and returns what that has become. The earlier value is put
    /// back even if `work` panics.
    pub fn scoped<R>(&self, value: Option<T>, work: impl FnOnce() -> R) -> (R, Option<T>) {
        struct Restore<'a, T>(&'a PerThread<T>, Option<T>);
        impl<T> Drop for Restore<'_, T> {
            fn drop(&mut self) {
                self.0.replace(self.1.take());
            }
        }
        let _restore = Restore(self, self.replace(value));
        (work(), self.replace(None))
    }

    fn replace(&self, value: Option<T>) -> Option<T> {
        let (this, mut values) =
            (thread::current().id(), self.values.lock().unwrap_or_else(PoisonError::into_inner));
        let old = values.iter().position(|(thread, _)| *thread == this).map(|at| values.swap_remove(at).1);
        values.extend(value.map(|value| (this, value)));
        self.count.store(values.len(), Relaxed);
        old
    }
}
