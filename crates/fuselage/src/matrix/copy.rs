//! Copies and converts cells on the host.

use std::sync::{LazyLock, Mutex, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::Element;

/// One thread copies this much at a time, and another is woken for each four such pieces.
const COPY_PIECE_BYTES: usize = 256 << 10;
/// So many threads fill the memory bus, or the link to a GPU.
const COPY_THREADS: usize = 12;
/// The side of the squares in which a transpose stays in the cache.
const TRANSPOSE_BLOCK: usize = 32;

/// `to.copy_from_slice(from)`, on several threads if the slices are large. It is meant for the callbacks of
/// transfers, since one thread cannot keep up with the link to a GPU.
///
/// # Panics
/// If the lengths differ.
pub fn copy_cells<T: Element>(from: &[T], to: &mut [T]) {
    copy_bytes(bytemuck::cast_slice(from), bytemuck::cast_slice_mut(to));
}

pub(crate) fn copy_bytes(from: &[u8], to: &mut [u8]) {
    static COPIERS: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(COPY_THREADS);
        ThreadPoolBuilder::new().num_threads(threads).thread_name(|_| "fuselage-copy".into()).build().ok()
    });
    assert_eq!(from.len(), to.len());
    // A rayon worker would take up its caller's other jobs while it waits, with a matrix's lock still held.
    if from.len() >= 4 * COPY_PIECE_BYTES
        && rayon::current_thread_index().is_none()
        && let Some(copiers) = &*COPIERS
    {
        let helpers = (from.len() / (4 * COPY_PIECE_BYTES)).min(copiers.current_num_threads() - 1);
        let pieces = Mutex::new(to.chunks_mut(COPY_PIECE_BYTES).zip(from.chunks(COPY_PIECE_BYTES)));
        let next = || pieces.lock().unwrap_or_else(PoisonError::into_inner).next();
        let copy = || std::iter::from_fn(next).for_each(|(to, from)| to.copy_from_slice(from));
        // All helpers are woken at once, and this thread starts meanwhile. A parallel iterator wakes them in a chain.
        copiers.in_place_scope(|scope| {
            (0..helpers).for_each(|_| scope.spawn(|_| copy()));
            copy();
        });
    } else {
        to.copy_from_slice(from);
    }
}

/// Converts cells in place order or, given the length of the lines of `from`, into their transpose.
pub(crate) fn convert<A: Element, B: Element>(from: &[A], to: &mut [B], transposed_width: Option<usize>) {
    let Some(width) = transposed_width else {
        return to.iter_mut().zip(from).for_each(|(to, from)| *to = B::narrow(from.widen()));
    };
    let lines = from.len() / width;
    for first in (0..lines).step_by(TRANSPOSE_BLOCK) {
        for place in 0..width {
            for line in first..lines.min(first + TRANSPOSE_BLOCK) {
                to[place * lines + line] = B::narrow(from[line * width + place].widen());
            }
        }
    }
}
