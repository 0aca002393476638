//! Folds over rows of unequal length: the stored entries of a batch.

use std::marker::PhantomData;
use std::ops::Range;

use super::ahead::Cursor;
use super::fold::{Join, Max, Min, Prod, Sum};
use super::{Ahead, Entry, Kernels, Monoid};
use crate::real::Real;
use crate::simd::{Kernel, Vector};
use crate::sparse::Indices;

/// The rows and columns of a batch's entries, which are numbered from 0.
#[derive(Clone, Copy)]
pub(crate) struct Segments {
    /// The first entry of each row, and then `entries`.
    pub bounds: *const u32,
    pub rows: usize,
    pub entries: usize,
    pub columns: Indices,
    /// The number of `columns` that may be read: these entries' and perhaps those of later batches.
    pub listed: usize,
}

impl Segments {
    pub fn new(bounds: &[u32], columns: Indices, listed: usize) -> Self {
        let rows = bounds.len() - 1;
        Self { bounds: bounds.as_ptr(), rows, entries: bounds[rows] as usize, columns, listed }
    }

    /// The entries of a row.
    ///
    /// # Safety
    ///
    /// The bounds must still exist, and have that row.
    #[inline(always)]
    pub unsafe fn of(&self, row: usize) -> Range<usize> {
        // SAFETY: the caller's promise.
        unsafe { *self.bounds.add(row) as usize..*self.bounds.add(row + 1) as usize }
    }
}

/// A fold of each row's `cells` into the packed vector `out`.
pub(crate) struct SegmentJob<T> {
    pub segments: Segments,
    pub cells: *const T,
    /// For [`Kernels::dot_segments`], a factor for each cell.
    pub factors: *const T,
    pub out: *mut T,
    pub ahead: Ahead,
}

/// The folds by `Monoid`, and then the sum of products.
pub(super) fn entries<V: Vector>() -> [Entry<SegmentJob<V::Cell>>; 5] {
    [
        V::enter::<Fold<Sum, false>>,
        V::enter::<Fold<Prod, false>>,
        V::enter::<Fold<Min, false>>,
        V::enter::<Fold<Max, false>>,
        V::enter::<Fold<Sum, true>>,
    ]
}

impl<T: Real> Kernels<T> {
    /// # Safety
    ///
    /// The job must be valid for its counts.
    pub unsafe fn fold_segments(&self, monoid: Monoid, job: &SegmentJob<T>) {
        // SAFETY: the caller's promise.
        unsafe { self.segments[monoid as usize](job) }
    }

    /// Sums each cell times its factor. A cell that is 0 adds nothing, whatever its factor.
    ///
    /// # Safety
    ///
    /// The job must be valid for its counts.
    pub unsafe fn dot_segments(&self, job: &SegmentJob<T>) {
        let [.., dot] = self.segments;
        // SAFETY: the caller's promise.
        unsafe { dot(job) }
    }
}

struct Fold<J, const DOT: bool>(PhantomData<J>);

impl<J: Join, const DOT: bool> Fold<J, DOT> {
    /// Joins the entries from `first` on, in the lanes of `mask`, to `fold`.
    #[inline(always)]
    unsafe fn take<V: Vector>(job: &SegmentJob<V::Cell>, fold: V, first: usize, mask: V::Mask) -> V {
        // SAFETY: the caller vouches for those entries.
        unsafe {
            let cells = V::load_where(mask, job.cells.add(first));
            if DOT {
                let factors = V::load_where(mask, job.factors.add(first));
                V::select(cells.ne(V::of(0.0)), cells.mul_add(factors, fold), fold)
            } else {
                V::select(mask, J::join(fold, cells), fold)
            }
        }
    }

    /// The fold of a row, in lanes.
    #[inline(always)]
    unsafe fn row<V: Vector>(job: &SegmentJob<V::Cell>, row: usize, ahead: &mut [Cursor; 2]) -> V {
        let mut fold = V::of(J::MONOID.identity());
        // SAFETY: the caller vouches for the row, and each mask ends within it.
        unsafe {
            let Range { mut start, end } = job.segments.of(row);
            loop {
                ahead[0].tick();
                ahead[1].tick();
                if end - start <= V::LANES {
                    return Self::take(job, fold, start, V::first(end - start));
                }
                fold = Self::take(job, fold, start, V::first(V::LANES));
                start += V::LANES;
            }
        }
    }
}

impl<T: Real, J: Join, const DOT: bool> Kernel<T> for Fold<J, DOT> {
    type Job = SegmentJob<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Cell = T>>(job: &SegmentJob<T>) {
        let job = &SegmentJob { ..*job };
        let Segments { rows, entries, columns, .. } = job.segments;
        let next = Ahead { start: columns.from(entries).address(), bytes: entries * columns.bytes() };
        let ticks = rows.max(entries / V::LANES);
        let ahead = &mut [job.ahead.over(ticks), if DOT { next } else { Ahead::NONE }.over(ticks)];
        let mut row = 0;
        // SAFETY: each row is below `rows`.
        unsafe {
            while row + 4 <= rows {
                let mut folds = [V::of(0.0); 4];
                for (i, fold) in folds.iter_mut().enumerate() {
                    *fold = Self::row(job, row + i, ahead);
                }
                J::four(folds).store_where(V::first(4), job.out.add(row));
                row += 4;
            }
            while row < rows {
                *job.out.add(row) = J::one(Self::row::<V>(job, row, ahead));
                row += 1;
            }
        }
    }
}
