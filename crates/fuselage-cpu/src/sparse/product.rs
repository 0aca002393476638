//! Products of two sparse matrices: single cells, and the values of a whole product whose pattern is known.
//! A term with a factor of 0 is left out, even if the other is Inf or NaN.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use fuselage_plan::{Frame, Pattern, SparseBuffer, SparseProduct};

use super::pattern::{CsrView, Indices};
use crate::Error;
use crate::block::Cells;
use crate::kernels::prefetch;
use crate::real::Real;
use crate::routines::{each, filled};
use crate::workers::Workers;

/// A row is merged with one that is up to so many times as long, and searched for in a longer one.
const MAX_MERGED_RATIO: usize = 8;
/// The entries of the left operand that a task takes, on average.
const TASK_ENTRIES: usize = 1024;
/// Up to so many columns, a thread keeps a sum for each. Beyond that, it searches the result's row for each term.
const MAX_DENSE_COLUMNS: usize = 1 << 24;
/// How many factors before its use a row of the right operand is asked for, and the most entries of it.
const LEAD: usize = 16;
const PREFETCHED_ENTRIES: usize = 64;

/// A [`SparseBuffer`] in one call.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    pattern: CsrView,
    values: Cells,
}

// SAFETY: these are addresses of arrays that do not change, or of which each task writes its own part.
unsafe impl Sync for Rows {}

#[inline(always)]
fn term<T: Real>(left: T, right: T) -> T {
    let zero = T::of(0.0);
    if left == zero || right == zero { zero } else { left * right }
}

impl Rows {
    pub fn new(buffer: SparseBuffer, patterns: &[Pattern], frame: &Frame) -> Self {
        Self {
            pattern: CsrView::new(buffer.pattern, patterns, frame),
            values: Cells::of_buffer(buffer.values, frame),
        }
    }

    /// The same with types that the compiler knows, if it has the usual ones: 32-bit indices and values of `T`.
    #[inline(always)]
    fn usual<T: Real>(mut self) -> Option<Self> {
        (self.pattern.starts.bytes() == size_of::<u32>() && self.values.storage == T::STORAGE).then(|| {
            self.pattern.starts = self.pattern.starts.with_width::<false>();
            self.pattern.columns = self.pattern.columns.with_width::<false>();
            self.values.storage = T::STORAGE;
            self
        })
    }

    /// Starts to bring the first columns of these rows into the cache, so that their misses overlap.
    ///
    /// # Safety
    ///
    /// The frame must be valid, and `rows` must have these positions and list rows of this matrix there.
    #[inline(always)]
    pub unsafe fn touch(&self, rows: Indices, positions: Range<usize>) {
        let CsrView { starts, columns, .. } = self.pattern;
        // SAFETY: the caller's promise, and only the entries of a row that has some are read.
        let first_and_last = |at| unsafe {
            let entries = starts.span(rows.at(at));
            if entries.is_empty() { 0 } else { columns.at(entries.start) ^ columns.at(entries.end - 1) }
        };
        std::hint::black_box(positions.map(first_and_last).fold(0, |a, b| a ^ b));
    }

    /// Hints that a row will be read soon.
    ///
    /// # Safety
    ///
    /// The frame must be valid, and the matrix must have such a row.
    #[inline(always)]
    unsafe fn prefetch(&self, row: usize) {
        // SAFETY: the caller's promise.
        let entries = unsafe { self.pattern.starts.span(row) };
        // The step is a cache line of the widest values.
        for at in entries.take(PREFETCHED_ENTRIES).step_by(8) {
            prefetch(self.pattern.columns.from(at).address());
            prefetch(self.values.from(at).start::<u8>());
        }
    }

    /// The dot product of one of its rows and a row of `other`.
    ///
    /// # Safety
    ///
    /// The frame must be valid, and both must have such a row.
    #[inline]
    pub unsafe fn dot<T: Real>(&self, row: usize, other: &Self, other_row: usize) -> T {
        // SAFETY: the caller's promise, and each position lies in one of the two rows.
        unsafe {
            let mut sides =
                [(self, self.pattern.starts.span(row)), (other, other.pattern.starts.span(other_row))];
            if sides[0].1.len() > sides[1].1.len() {
                sides.swap(0, 1);
            }
            let [(short, mut i), (long, mut j)] = sides;
            let (searches, mut sum) = (j.len() > MAX_MERGED_RATIO * i.len(), T::of(0.0));
            while i.start < i.end && j.start < j.end {
                let (a, b) = (short.pattern.columns.at(i.start), long.pattern.columns.at(j.start));
                if a == b {
                    sum += term::<T>(short.values.get(i.start), long.values.get(j.start));
                }
                i.start += usize::from(a <= b);
                j.start += usize::from(b <= a);
                if searches && b < a {
                    j.start = long.pattern.columns.search(j.clone(), a);
                }
            }
            sum
        }
    }
}

/// # Safety
///
/// As for [`crate::Cpu::run`], and `T` is the plan's precision.
pub(crate) unsafe fn run<T: Real>(
    product: &SparseProduct,
    patterns: &[Pattern],
    frame: &Frame,
    workers: &Workers,
) -> Result<(), Error> {
    let operands =
        [product.left, product.right, product.target].map(|buffer| Rows::new(buffer, patterns, frame));
    let CsrView { rows, cols, entries, .. } = operands[2].pattern;
    // A sum for each column must also be worth the time that it takes to clear them.
    let width = if cols <= MAX_DENSE_COLUMNS.min(entries) { cols } else { 0 };
    let spare = Mutex::new(Vec::new());
    let lock = || spare.lock().unwrap_or_else(PoisonError::into_inner);
    let task_rows = TASK_ENTRIES.div_ceil((operands[0].pattern.entries / rows.max(1)).max(1));
    each(workers, rows.div_ceil(task_rows), &|task| {
        let reused = lock().pop();
        let mut sums = reused.map_or_else(|| filled(T::of(0.0), width), Ok)?;
        let ([left, right, target], own) = (operands, task * task_rows..rows.min((task + 1) * task_rows));
        // SAFETY: the caller vouches for the operands, and no other task has these rows.
        unsafe {
            match (left.usual::<T>(), right.usual::<T>(), target.usual::<T>()) {
                (Some(left), Some(right), Some(target)) => {
                    for row in own {
                        multiply_row([left, right, target], row, &mut sums);
                    }
                }
                _ => own.for_each(|row| multiply_row(operands, row, &mut sums)),
            }
        }
        lock().push(sums);
        Ok(())
    })
}

/// Computes a row of the target. `sums` is empty, or has a 0 for each column and is left so.
#[inline(always)]
unsafe fn multiply_row<T: Real>([left, right, target]: [Rows; 3], row: usize, sums: &mut [T]) {
    // SAFETY: the target's row has an entry for every column of the right operand's rows that are read.
    unsafe {
        let (factors, results) = (left.pattern.starts.span(row), target.pattern.starts.span(row));
        let values = target.values.start::<T>();
        if sums.is_empty() {
            results.clone().for_each(|at| *values.add(at) = T::of(0.0));
        }
        right.touch(left.pattern.columns, factors.start..factors.end.min(factors.start + LEAD));
        for entry in factors.clone() {
            if entry + LEAD < factors.end {
                right.prefetch(left.pattern.columns.at(entry + LEAD));
            }
            let (factor, mut place) = (left.values.get::<T>(entry), results.start);
            for at in right.pattern.starts.span(left.pattern.columns.at(entry)) {
                let (col, term) = (right.pattern.columns.at(at), term(factor, right.values.get(at)));
                if let Some(sum) = sums.get_mut(col) {
                    *sum += term;
                } else {
                    place = target.pattern.columns.search(place..results.end, col);
                    *values.add(place) += term;
                }
            }
        }
        if !sums.is_empty() {
            for at in results {
                *values.add(at) = std::mem::replace(&mut sums[target.pattern.columns.at(at)], T::of(0.0));
            }
        }
    }
}
