//! Entries in any order, grouped by bands of rows while their block of text is still in the cache.
//!
//! Placing entries straight into a large matrix misses the cache each time. A band's part of the matrix fits it.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use fuselage_sparse::Index;

use crate::assemble::Entries;
use crate::blocks::Part;

/// With more bands, a block would have too few entries in each to be read back quickly.
const BANDS: usize = 128;

pub(crate) type Entry<I> = (I, I, f64);

/// The binary logarithm of the rows in a band.
fn band_shift(rows: u64) -> u32 {
    rows.div_ceil(BANDS as u64).next_power_of_two().ilog2()
}

/// One allocation for all of a matrix's entries, from which threads take what their blocks need.
pub(crate) struct Arena<'a, I> {
    free: Mutex<&'a mut [Entry<I>]>,
    shift: u32,
}

/// Entries, band after band, and in their first order within each.
pub(crate) struct Batch<'a, I> {
    /// How many there are, even if the arena was full and they are not kept.
    pub count: usize,
    pub entries: &'a [Entry<I>],
    starts: [usize; BANDS + 1],
}

impl<'a, I: Index> Arena<'a, I> {
    pub fn new(free: &'a mut [Entry<I>], rows: u64) -> Self {
        Self { free: Mutex::new(free), shift: band_shift(rows) }
    }

    pub fn group(&self, entries: &[Entry<I>]) -> Batch<'a, I> {
        let (count, mut starts) = (entries.len(), [0; BANDS + 1]);
        let Some(grouped) = self.free.lock().unwrap_or_else(PoisonError::into_inner).split_off_mut(..count)
        else {
            return Batch { count, entries: &[], starts };
        };
        let band = |entry: &Entry<I>| (entry.0.into() >> self.shift) as usize;
        if entries.is_sorted_by_key(band) {
            starts = std::array::from_fn(|start| entries.partition_point(|entry| band(entry) < start));
            grouped.copy_from_slice(entries);
        } else {
            entries.iter().for_each(|entry| starts[band(entry) + 1] += 1);
            (0..BANDS).for_each(|band| starts[band + 1] += starts[band]);
            let mut next = starts;
            for entry in entries {
                let place = &mut next[band(entry)];
                grouped[*place] = *entry;
                *place += 1;
            }
        }
        Batch { count, entries: grouped, starts }
    }
}

impl<I: Index> Part for Batch<'_, I> {
    fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(self.entries)
    }
}

/// All the batches of a matrix with so many rows.
pub(crate) struct Batches<'a, I>(pub &'a [Batch<'a, I>], pub u64);

impl<I: Index> Entries for Batches<'_, I> {
    fn each(&self, mut visit: impl FnMut(u64, u64, f64)) {
        let entries = self.0.iter().flat_map(|batch| batch.entries);
        entries.for_each(|&(row, col, value)| visit(row.into(), col.into(), value));
    }

    fn band_rows(&self, _: u64) -> u64 {
        1 << band_shift(self.1)
    }

    #[inline]
    fn each_in_band(&self, rows: Range<u64>, mut visit: impl FnMut(usize, u64, f64)) {
        let band = (rows.start >> band_shift(self.1)) as usize;
        for Batch { entries, starts, .. } in self.0 {
            for &(row, col, value) in &entries[starts[band]..starts[band + 1]] {
                visit((row.into() - rows.start) as usize, col.into(), value);
            }
        }
    }
}
