//! Folds over rows of unequal length: the stored entries of a batch.

use std::marker::PhantomData;
use std::ops::Range;

use super::ahead::Cursor;
use super::fold::{CompensatedSum, Fold, Max, Min, Prod, State, Sum};
use super::{Ahead, Entry, Finish, Kernels, Monoid};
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

    /// The columns that follow these, if there are as many.
    #[inline(always)]
    pub fn next_columns(&self) -> Ahead {
        Ahead::new(self.columns.from(self.entries).address(), self.entries * self.columns.bytes())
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
    pub out: *mut T,
    pub ahead: Ahead,
    pub finish: Finish,
}

/// The folds by `Monoid`.
pub(super) fn entries<V: Vector>() -> [Entry<SegmentJob<V::Cell>>; 5] {
    [
        V::enter::<Rows<Sum>>,
        V::enter::<Rows<CompensatedSum>>,
        V::enter::<Rows<Prod>>,
        V::enter::<Rows<Min>>,
        V::enter::<Rows<Max>>,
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
}

struct Rows<F>(PhantomData<F>);

impl<F: Fold> Rows<F> {
    /// The fold of a row, in lanes.
    #[inline(always)]
    unsafe fn row<V: Vector>(job: &SegmentJob<V::Cell>, row: usize, ahead: &mut Cursor) -> State<V> {
        let mut fold = F::empty::<V>();
        let identity = fold[0];
        // SAFETY: the caller vouches for the row, and the mask ends within it.
        unsafe {
            let Range { mut start, end } = job.segments.of(row);
            while end - start > V::LANES {
                ahead.tick();
                fold = F::step(fold, V::load(job.cells.add(start)));
                start += V::LANES;
            }
            ahead.tick();
            let tail = V::first(end - start);
            F::step(fold, V::select(tail, V::load_where(tail, job.cells.add(start)), identity))
        }
    }
}

impl<T: Real, F: Fold> Kernel<T> for Rows<F> {
    type Job = SegmentJob<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Cell = T>>(job: &SegmentJob<T>) {
        let job = &SegmentJob { ..*job };
        let Segments { rows, entries, .. } = job.segments;
        let ahead = &mut job.ahead.over(rows.max(entries / V::LANES));
        let mut row = 0;
        // SAFETY: each row is below `rows`.
        unsafe {
            while row + 4 <= rows {
                let mut folds = [F::empty::<V>(); 4];
                for (i, fold) in folds.iter_mut().enumerate() {
                    *fold = Self::row(job, row + i, ahead);
                }
                F::write(F::merge_four(folds), job.finish, job.out.add(row), 4);
                row += 4;
            }
            while row < rows {
                F::write(F::narrow(Self::row::<V>(job, row, ahead), 1), job.finish, job.out.add(row), 1);
                row += 1;
            }
        }
    }
}
