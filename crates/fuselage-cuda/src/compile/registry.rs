//! The kernels that are loaded. Threads that race for one build it once, and never under the map's lock.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use crate::Result;
use crate::compile::disk::Key;

struct Slot<T> {
    value: OnceLock<Result<Arc<T>>>,
    last_used: AtomicU64,
}

impl<T> Slot<T> {
    /// Whether the registry alone holds the value.
    fn is_idle(&self) -> bool {
        matches!(self.value.get(), Some(Ok(value)) if Arc::strong_count(value) == 1)
    }
}

/// Values by key. Beyond its capacity it drops the least recently used of those that nobody else holds.
pub(crate) struct Registry<T> {
    slots: Mutex<HashMap<Key, Arc<Slot<T>>>>,
    clock: AtomicU64,
    capacity: usize,
}

impl<T> Registry<T> {
    pub fn new(capacity: usize) -> Self {
        Self { slots: Mutex::default(), clock: AtomicU64::new(0), capacity }
    }

    fn slots(&self) -> MutexGuard<'_, HashMap<Key, Arc<Slot<T>>>> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The value, if it is built already.
    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        let slot = self.slots().get(key)?.clone();
        slot.last_used.store(self.clock.fetch_add(1, Relaxed), Relaxed);
        slot.value.get()?.as_ref().ok().cloned()
    }

    /// The value, built by this thread or by one that came first. A failure is not remembered.
    pub fn get_or_build(&self, key: Key, build: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let empty = || Arc::new(Slot { value: OnceLock::new(), last_used: AtomicU64::new(0) });
        let slot = self.slots().entry(key).or_insert_with(empty).clone();
        slot.last_used.store(self.clock.fetch_add(1, Relaxed), Relaxed);
        let value = slot.value.get_or_init(|| build().map(Arc::new)).clone();
        match value {
            Ok(_) => self.trim(),
            Err(_) => self.slots().retain(|_, present| !Arc::ptr_eq(present, &slot)),
        }
        value
    }

    fn trim(&self) {
        let mut slots = self.slots();
        let excess = slots.len().saturating_sub(self.capacity);
        if excess == 0 {
            return;
        }
        let idle = slots.iter().filter(|(_, slot)| slot.is_idle());
        let mut idle: Vec<_> = idle.map(|(key, slot)| (slot.last_used.load(Relaxed), *key)).collect();
        idle.sort_unstable();
        // Unloading a kernel waits for the device, so that happens after the lock is released.
        let _evicted: Vec<_> = idle.iter().take(excess).map(|(_, key)| slots.remove(key)).collect();
        drop(slots);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;
    use fuselage_runtime::Counter;

    #[test]
    fn racing_threads_build_once() {
        let (registry, builds, start) = (Registry::new(4), Counter::default(), std::sync::Barrier::new(16));
        std::thread::scope(|scope| {
            for _ in 0..16 {
                scope.spawn(|| {
                    start.wait();
                    registry.get_or_build([0; 32], || {
                        builds.add(1);
                        std::thread::yield_now();
                        Ok(())
                    })
                });
            }
        });
        assert_eq!(builds.get(), 1);
    }

    #[test]
    fn the_least_recently_used_idle_value_is_dropped() {
        let registry = Registry::new(3);
        let build = |key| registry.get_or_build([key; 32], || Ok(key)).unwrap();
        let _held = build(0);
        build(1);
        build(2);
        registry.get(&[1; 32]).unwrap();
        build(3);
        assert_eq!([0, 1, 2, 3].map(|key| registry.get(&[key; 32]).is_some()), [true, true, false, true]);
    }

    #[test]
    fn a_failed_build_is_tried_again() {
        let registry = Registry::new(1);
        assert!(registry.get_or_build([0; 32], || Err(Error::Interrupted)).is_err());
        assert_eq!(*registry.get_or_build([0; 32], || Ok(7)).unwrap(), 7);
    }
}
