//! A stable, parallel counting sort of entries: by column to transpose, and by row to gather triplets.

use fuselage_runtime::parallel;

use crate::segments::{self, GRAIN, tabulate};
use crate::{CsrPattern, Index, Indices, Result, zeroed};

/// Each thread counts every key for itself. Threads are left out so as to keep to so many counters an entry.
const COUNTERS_PER_ENTRY: u64 = 2;

/// Entries in the order of their keys. Those with one key keep their order.
pub(crate) struct Groups<I> {
    pub starts: Vec<I>,
    pub labels: Vec<I>,
    /// The position that each entry had.
    pub sources: Vec<I>,
}

/// An array in which several threads write different cells.
struct Scattered<T>(*mut T);

// SAFETY: the only access is `write`, whose callers keep to different cells.
unsafe impl<T: Send> Sync for Scattered<T> {}

impl<T> Scattered<T> {
    /// # Safety
    /// The position must be inside the array, and no other thread may use it.
    unsafe fn write(&self, position: usize, value: T) {
        // SAFETY: the caller vouches for the cell.
        unsafe { self.0.add(position).write(value) }
    }
}

/// Sorts entries by keys below `count`. `labels(first)` gives a label for each entry from `first` on.
pub(crate) fn group<I: Index, Labels: Iterator<Item = I>>(
    keys: &[I],
    count: u64,
    labels: impl Fn(usize) -> Labels + Sync,
) -> Result<Groups<I>> {
    let entries = keys.len() as u64;
    let affordable = (COUNTERS_PER_ENTRY * entries / count.max(1)) as usize;
    let part = keys.len().div_ceil(affordable.clamp(1, parallel::threads())).max(GRAIN);
    let tally = |keys: &[I]| {
        let mut counts = zeroed::<I>(count)?;
        keys.iter().for_each(|key| counts[key.at()] = I::of(counts[key.at()].into() + 1));
        Ok(counts)
    };
    let mut cursors: Vec<Vec<I>> =
        parallel::map(keys.chunks(part), tally).into_iter().collect::<Result<_>>()?;
    let total = |key: usize| cursors.iter().map(|counts| counts[key].into()).sum();
    let starts = segments::starts::<I>(count, "entries", total)?;

    // Each part's count of a key becomes the position at which its entries with that key begin.
    let mut next = tabulate(count as usize, |key| starts[key])?;
    for counts in &mut cursors {
        parallel::map(counts.chunks_mut(GRAIN).zip(next.chunks_mut(GRAIN)), |(cursors, next)| {
            for (cursor, next) in cursors.iter_mut().zip(next) {
                (*cursor, *next) = (*next, I::of((*next).into() + (*cursor).into()));
            }
        });
    }

    let (mut sorted, mut sources) = (zeroed::<I>(entries)?, zeroed::<I>(entries)?);
    let (to_sorted, to_sources) = (Scattered(sorted.as_mut_ptr()), Scattered(sources.as_mut_ptr()));
    parallel::map(keys.chunks(part).zip(cursors).enumerate(), |(index, (keys, mut cursors))| {
        let first = index * part;
        for ((key, label), entry) in keys.iter().zip(labels(first)).zip(first as u64..) {
            let position = cursors[key.at()].at();
            cursors[key.at()] = I::of(position as u64 + 1);
            // SAFETY: the counts of these very keys gave each part and key its own range of the entries.
            unsafe {
                to_sorted.write(position, label);
                to_sources.write(position, I::of(entry));
            }
        }
    });
    Ok(Groups { starts, labels: sorted, sources })
}

impl CsrPattern {
    /// The transpose, and the position here of each of its entries.
    pub fn transposed(&self) -> Result<(Self, Indices)> {
        if self.is_wide() { transpose::<u64>(self) } else { transpose::<u32>(self) }
    }
}

fn transpose<I: Index>(csr: &CsrPattern) -> Result<(CsrPattern, Indices)> {
    let starts = csr.starts().typed::<I>();
    let rows_from = |first: usize| {
        let mut row = starts.partition_point(|start| start.at() <= first) - 1;
        (first..csr.columns().len()).map(move |entry| {
            while starts[row + 1].at() <= entry {
                row += 1;
            }
            I::of(row as u64)
        })
    };
    let Groups { starts, labels, sources } = group(csr.columns().typed(), csr.cols(), rows_from)?;
    Ok((CsrPattern::new(csr.rows(), starts, labels), I::wrap(sources)))
}
