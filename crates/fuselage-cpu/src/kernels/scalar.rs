//! Loops that go entry by entry. Each cell lies somewhere else, and the processors' gather instructions are no
//! faster than single loads.

use std::ops::Range;

use super::ahead::prefetch;
use super::{GatheredJob, Segments};
use crate::block::Block;
use crate::real::Real;

/// How many entries before their use the values and columns are asked for.
const LEAD: usize = 512;

/// Writes to the packed `rows` the sums of the packed side's cells, weighed by `entries`. The width is 1. A weight of 0
/// adds nothing.
///
/// # Safety
///
/// The job must be valid for its counts.
pub(crate) unsafe fn weighted_sums<T: Real>(job: &GatheredJob<T>) {
    // SAFETY: the caller's promise.
    unsafe {
        if job.segments.columns.bytes() == size_of::<u64>() {
            sums::<T, true>(job)
        } else {
            sums::<T, false>(job)
        }
    }
}

unsafe fn sums<T: Real, const WIDE: bool>(job: &GatheredJob<T>) {
    let GatheredJob { segments, side, rows, entries: weights, .. } = *job;
    let (columns, zero) = (segments.columns.with_width::<WIDE>(), T::of(0.0));
    // SAFETY: the caller vouches for each row's entries, and for the side's cell for each column.
    unsafe {
        let term = |entry: usize| *weights.add(entry) * *side.start.add(columns.at(entry));
        let ask_ahead = |entry: usize| {
            prefetch(weights.wrapping_add(entry + LEAD));
            prefetch(columns.from(entry + LEAD).address());
        };
        for row in 0..segments.rows {
            let mut sum = add_up(segments.of(row), term, ask_ahead);
            // Only a NaN can come of a weight of 0, so the first try needs no test.
            if sum.wide().is_nan() {
                let guarded = |entry: usize| if *weights.add(entry) == zero { zero } else { term(entry) };
                sum = add_up(segments.of(row), guarded, |_| ());
            }
            *rows.start.add(row) = sum;
        }
    }
}

#[inline(always)]
fn add_up<T: Real>(
    Range { mut start, end }: Range<usize>,
    term: impl Fn(usize) -> T,
    ask_ahead: impl Fn(usize),
) -> T {
    let mut sum = T::of(0.0);
    while start + 4 <= end {
        ask_ahead(start);
        sum += (term(start) + term(start + 1)) + (term(start + 2) + term(start + 3));
        start += 4;
    }
    if start + 2 <= end {
        sum += term(start) + term(start + 1);
        start += 2;
    }
    if start < end { sum + term(start) } else { sum }
}

/// Adds each of the `rows`, weighed by each of its entries, to the packed table's row for the entry's column. A
/// weight of 0 adds nothing.
///
/// # Safety
///
/// There must be a weight for each entry, `width` cells for each row, and as many in the table for each column.
pub(crate) unsafe fn scatter<T: Real>(
    segments: Segments,
    weights: *const T,
    rows: Block<T>,
    width: usize,
    table: *mut f64,
) {
    for row in 0..segments.rows {
        // SAFETY: the caller's promise.
        unsafe {
            let (cells, entries) = (std::slice::from_raw_parts(rows.row(row), width), segments.of(row));
            let weight = |entry: usize| (*weights.add(entry)).wide();
            match *cells {
                [cell] if cell.wide().is_finite() => {
                    entries.for_each(|entry| {
                        *table.add(segments.columns.at(entry)) += weight(entry) * cell.wide()
                    });
                }
                _ => {
                    for entry in entries.filter(|&entry| weight(entry) != 0.0) {
                        let (sums, weight) = (table.add(segments.columns.at(entry) * width), weight(entry));
                        cells
                            .iter()
                            .enumerate()
                            .for_each(|(col, cell)| *sums.add(col) += weight * cell.wide());
                    }
                }
            }
        }
    }
}
