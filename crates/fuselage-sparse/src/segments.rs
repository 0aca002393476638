//! Arrays that are cut into segments of varying length, such as rows, sized and filled in parallel.

use std::ops::Range;

use fuselage_runtime::parallel;

use crate::{Error, Index, Result, zeroed};

/// Less work than this, in cells or rows, stays on one thread.
pub(crate) const GRAIN: usize = if cfg!(test) { 4 } else { 1 << 15 };

/// The result of `work` on each run of the numbers below `count` that is worth a thread.
pub(crate) fn runs<R: Send>(
    count: usize,
    work: impl Fn(Range<usize>) -> R + Sync,
) -> impl Iterator<Item = R> {
    parallel::ranges(count, GRAIN, work).into_iter()
}

/// The array of `item(0)`, `item(1)` and so on.
pub(crate) fn tabulate<T: bytemuck::Pod + Send>(
    count: usize,
    item: impl Fn(usize) -> T + Sync,
) -> Result<Vec<T>> {
    let mut array = zeroed(count as u64)?;
    parallel::map(array.chunks_mut(GRAIN).enumerate(), |(task, cells)| {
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
    let totals =
        parallel::map(starts[1..].chunks_mut(GRAIN / 4).zip((0..).step_by(GRAIN / 4)), |(cells, first)| {
            let lengths = cells.iter_mut().zip(first..).map(|(cell, segment)| {
                let length = length(segment);
                *cell = I::of(length);
                u128::from(length)
            });
            lengths.sum::<u128>()
        });
    let total: u128 = totals.into_iter().sum();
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
    parallel::join(&mut || split(before, segments.start..middle, start, work), &mut || {
        split(after, middle..segments.end, start, work)
    });
}
