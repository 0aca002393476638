//! Products with the rows of a dense matrix that a batch's columns pick.

use std::ops::Range;

use super::ahead::prefetch;
use super::fold::{Sum, load_strip, store_strip};
use super::{Ahead, Kernels, Segments};
use crate::block::Block;
use crate::real::Real;
use crate::simd::{Kernel, Vector};

/// How many entries before its use a row is asked for: the rows lie anywhere, so the processor cannot guess them.
const LEAD: usize = 16;

/// Work on `width` cells of the side's row for each entry. All rows are contiguous.
pub(crate) struct GatheredJob<T> {
    pub segments: Segments,
    pub side: Block<T>,
    pub width: usize,
    /// A vector for each row of the batch.
    pub rows: Block<T>,
    /// A cell for each entry.
    pub entries: *mut T,
    pub ahead: Ahead,
}

impl<T> GatheredJob<T> {
    /// The side's row for an entry, or for the last one that is listed.
    #[inline(always)]
    unsafe fn side_row(&self, entry: usize) -> *const T {
        // SAFETY: the caller vouches that some entry is listed.
        self.side.row(unsafe { self.segments.columns.at(entry.min(self.segments.listed - 1)) })
    }
}

impl<T: Real> Kernels<T> {
    /// Writes to `entries` the dot product of each entry's two rows.
    ///
    /// # Safety
    ///
    /// The job must be valid for its counts.
    pub unsafe fn gathered_dots(&self, job: &GatheredJob<T>) {
        // SAFETY: the caller's promise.
        unsafe { (self.gathered_dots)(job) }
    }

    /// Writes to `rows` the sums of the side's rows, weighed by `entries`. A weight of 0 adds nothing.
    ///
    /// # Safety
    ///
    /// The job must be valid for its counts.
    pub unsafe fn gathered_axpy(&self, job: &GatheredJob<T>) {
        // SAFETY: the caller's promise.
        unsafe { (self.gathered_axpy)(job) }
    }
}

pub(super) struct Dots;

impl<T: Real> Kernel<T> for Dots {
    type Job = GatheredJob<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Cell = T>>(job: &GatheredJob<T>) {
        let job = &GatheredJob { ..*job };
        let last = (job.width - 1) / V::LANES * V::LANES;
        let tail = V::first(job.width - last);
        let ticks = job.segments.entries.div_ceil(4);
        let mut ahead = [job.ahead.over(ticks), job.segments.next_columns().over(ticks)];
        for row in 0..job.segments.rows {
            // SAFETY: whole vectors end at `last`, and the mask covers the rest. Entries beyond the row's are
            // computed, from rows that exist, but not stored.
            unsafe {
                let (left, Range { mut start, end }) = (job.rows.row(row), job.segments.of(row));
                while start < end {
                    ahead[0].tick();
                    ahead[1].tick();
                    let (mut rights, mut later) = ([job.side.start.cast_const(); 4], [std::ptr::null(); 4]);
                    let (mut sums, cells) = ([V::of(0.0); 4], V::load_where(tail, left.add(last)));
                    for i in 0..4 {
                        (rights[i], later[i]) = (job.side_row(start + i), job.side_row(start + i + LEAD));
                        prefetch(later[i].add(job.width - 1));
                        prefetch(later[i].add(last));
                        sums[i] = cells * V::load_where(tail, rights[i].add(last));
                    }
                    let mut term = 0;
                    while term < last {
                        let cells = V::load(left.add(term));
                        for i in 0..4 {
                            prefetch(later[i].add(term));
                            sums[i] = cells.mul_add(V::load(rights[i].add(term)), sums[i]);
                        }
                        term += V::LANES;
                    }
                    // Adding 0 turns a sum of -0 into 0, as in every other product.
                    let dots = Sum::four(sums) + V::of(0.0);
                    dots.store_where(V::first((end - start).min(4)), job.entries.add(start));
                    start += 4;
                }
            }
        }
    }
}

pub(super) struct Axpy;

impl Axpy {
    /// Computes `N` vectors of every row, of which the last is masked.
    #[inline(always)]
    unsafe fn strip<V: Vector, const N: usize>(job: &GatheredJob<V::Cell>, col: usize, tail: V::Mask) {
        let mut ahead = job.ahead.over(job.segments.entries);
        for row in 0..job.segments.rows {
            let mut sums = [V::of(0.0); N];
            // SAFETY: the caller vouches for these columns.
            unsafe {
                for entry in job.segments.of(row) {
                    ahead.tick();
                    let later = job.side_row(entry + LEAD).add(col);
                    for i in 0..N {
                        prefetch(later.add(i * V::LANES));
                    }
                    let weight = V::splat(*job.entries.add(entry));
                    let cells =
                        load_strip::<V, N>(job.side.row(job.segments.columns.at(entry)).add(col), tail);
                    for i in 0..N {
                        sums[i] =
                            weight.mul_add(V::select(weight.ne(V::of(0.0)), cells[i], V::of(0.0)), sums[i]);
                    }
                }
                store_strip(sums, job.rows.row(row).add(col), tail);
            }
        }
    }
}

impl<T: Real> Kernel<T> for Axpy {
    type Job = GatheredJob<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Cell = T>>(job: &GatheredJob<T>) {
        let job = &GatheredJob { ..*job };
        let mut col = 0;
        while col < job.width {
            let cols = (job.width - col).min(4 * V::LANES);
            let tail = V::first((cols - 1) % V::LANES + 1);
            // SAFETY: the strip ends within `width`.
            unsafe {
                match cols.div_ceil(V::LANES) {
                    4 => Self::strip::<V, 4>(job, col, tail),
                    3 => Self::strip::<V, 3>(job, col, tail),
                    2 => Self::strip::<V, 2>(job, col, tail),
                    _ => Self::strip::<V, 1>(job, col, tail),
                }
            }
            col += cols;
        }
    }
}
