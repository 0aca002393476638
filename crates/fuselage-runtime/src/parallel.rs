//! Parallel loops over large pieces of work. They share one instantiation of rayon, whose generic code is slow to
//! compile.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use rayon::ThreadPool;
use rayon::prelude::*;

/// The result of `work` on each item, in order. Threads take one item at a time, under a lock.
pub fn map<T, R: Send>(items: impl Iterator<Item = T> + Send, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    let max_workers = items.size_hint().1.unwrap_or(usize::MAX);
    let (items, results) = (Mutex::new(items.fuse().enumerate()), Mutex::new(Vec::new()));
    let next = || items.lock().unwrap_or_else(PoisonError::into_inner).next();
    run_workers(max_workers, &|| {
        while let Some((index, item)) = next() {
            let result = work(item);
            let results = &mut *results.lock().unwrap_or_else(PoisonError::into_inner);
            results.resize_with(results.len().max(index + 1), || None);
            results[index] = Some(result);
        }
    });
    results.into_inner().unwrap_or_else(PoisonError::into_inner).into_iter().flatten().collect()
}

/// The result of `work` on each run of `size` numbers below `count`, in order.
pub fn ranges<R: Send>(count: usize, size: usize, work: impl Fn(Range<usize>) -> R + Sync) -> Vec<R> {
    map((0..count).step_by(size), |start| work(start..count.min(start + size)))
}

/// Runs `work` on a thread of `pool`, whose threads then serve the loops within it.
pub fn install<R: Send>(pool: &ThreadPool, work: impl FnOnce() -> R + Send) -> R {
    fn run(pool: &ThreadPool, work: &mut (dyn FnMut() + Send)) {
        pool.install(work);
    }
    let (mut work, mut result) = (Some(work), None);
    run(pool, &mut || result = work.take().map(|work| work()));
    result.expect("the pool has run the work")
}

/// Sets each item to `value` of its index.
pub fn fill<T: Send>(items: &mut [T], value: impl Fn(usize) -> T + Sync) {
    const CHUNK: usize = 1 << 14;
    map(items.chunks_mut(CHUNK).enumerate(), |(chunk, items)| {
        items.iter_mut().zip(chunk * CHUNK..).for_each(|(item, index)| *item = value(index));
    });
}

/// The number of threads that share the work.
pub fn threads() -> usize {
    rayon::current_num_threads()
}

/// Runs both at once, if a thread is free.
pub fn join(first: &mut (dyn FnMut() + Send), second: &mut (dyn FnMut() + Send)) {
    rayon::join(first, second);
}

fn run_workers(max_workers: usize, worker: &(dyn Fn() + Sync)) {
    match max_workers {
        0 | 1 => worker(),
        _ => (0..max_workers.min(rayon::current_num_threads()))
            .into_par_iter()
            .with_max_len(1)
            .for_each(|_| worker()),
    }
}
