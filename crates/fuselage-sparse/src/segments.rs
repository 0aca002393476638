//! Arrays that are cut into segments of varying length, such as rows, sized and filled in parallel.

use std::ops::Range;

use rayon::prelude::*;

use crate::{Error, Index, Result, zeroed};

/// Less work than this, in cells or rows, stays on one thread.
pub(crate) const GRAIN: usize = if cfg!(test) { 4 } else { 1 << 15 };

/// The numbers below `count`, in tasks that are worth a thread.
pub(crate) fn each(count: usize) -> impl IndexedParallelIterator<Item = usize> {
    (0..count).into_par_iter().with_min_len(GRAIN)
}

/// The array of `item(0)`, `item(1)` and so on.
pub(crate) fn tabulate<T: bytemuck::Pod + Send>(
    count: usize,
    item: impl Fn(usize) -> T + Sync,
) -> Result<Vec<T>> {
    let mut array = zeroed(count as u64)?;
    array.par_chunks_mut(GRAIN).enumerate().for_each(|(task, cells)| {
        cells.iter_mut().enumerate().for_each(|(offset, cell)| *cell = item(task * GRAIN + offset));
    });
    Ok(array)
}

/// Where each of `count` segments starts, and then the end. `what` names their cells, each length must fit `I`.
pub(crate) fn starts<I: Index>(
    count: u64,
    what: &'static str,
    length: impl Fn(usize) -> u64 + Sync,
) -> Result<Vec<I>> {
    let mut starts = zeroed::<I>(count.saturating_add(1))?;
    let lengths = starts[1..].par_iter_mut().with_min_len(GRAIN / 4).enumerate().map(|(segment, cell)| {
        let length = length(segment);
        *cell = I::of(length);
        u128::from(length)
    });
    let total: u128 = lengths.sum();
    I::check(u64::try_from(total).map_err(|_| Error::Memory(total))?, what)?;
    let mut end = 0;
    for cell in &mut starts {
        end += (*cell).into();
        *cell = I::of(end);
    }
    Ok(starts)
}

/// Calls `work` on each of `count` segments of `cells`. Segment `s` lies from `start(s)` to `start(s + 1)`.
pub(crate) fn fill<T: Send>(
    cells: &mut [T],
    count: usize,
    start: impl Fn(usize) -> usize + Sync,
    work: impl Fn(usize, &mut [T]) + Sync,
) {
    split(cells, 0..count, &start, &work);
}

fn split<T: Send>(
    cells: &mut [T],
    segments: Range<usize>,
    start: &(impl Fn(usize) -> usize + Sync),
    work: &(impl Fn(usize, &mut [T]) + Sync),
) {
    let base = start(segments.start);
    if segments.len() < 2 || cells.len() + segments.len() <= GRAIN {
        return segments.for_each(|at| work(at, &mut cells[start(at) - base..start(at + 1) - base]));
    }
    let middle = segments.start + segments.len() / 2;
    let (before, after) = cells.split_at_mut(start(middle) - base);
    rayon::join(
        || split(before, segments.start..middle, start, work),
        || split(after, middle..segments.end, start, work),
    );
}
