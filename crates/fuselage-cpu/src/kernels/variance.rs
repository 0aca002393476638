//! The loops behind variances. All work on distances from a number near the cells, so a large mean is harmless.

use super::fold::Sum;
use super::{Ahead, Finish, FoldJob, Kernels};
use crate::block::Block;
use crate::real::Real;
use crate::simd::{Kernel, Vector};

/// A sum of squares can overflow although the variance does not, so it is also kept divided by this.
pub(crate) const SQUARES_SCALE: f64 = (1u64 << 40) as f64;

/// Reads a centre from `out`, and writes there the sum and the sum of squares of one row's distances from it.
pub(super) struct Deviations;

impl<T: Real> Kernel<T> for Deviations {
    type Job = FoldJob<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Cell = T>>(job: &FoldJob<T>) {
        let FoldJob { cells, out, cols, ahead, .. } = *job;
        let mut ahead = ahead.over(cols / V::LANES);
        let whole = cols - cols % V::LANES;
        let tail = V::first(cols - whole);
        // SAFETY: whole vectors end at `whole`, the mask covers the rest of the row, and `out` has two cells.
        unsafe {
            let centre = V::splat(*out);
            let mut sum = V::select(tail, V::load_where(tail, cells.start.add(whole)) - centre, V::of(0.0));
            let mut squares = sum * sum;
            for vector in 0..cols / V::LANES {
                ahead.tick();
                let distance = V::load(cells.start.add(vector * V::LANES)) - centre;
                sum = sum + distance;
                squares = distance.mul_add(distance, squares);
            }
            *out.cast() = [Sum::one(sum), Sum::one(squares)];
        }
    }
}

pub(super) struct WelfordJob<T> {
    fold: FoldJob<T>,
    seen: usize,
}

/// See [`Kernels::welford`].
pub(super) struct Welford;

impl<T: Real> Kernel<T> for Welford {
    type Job = WelfordJob<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Cell = T>>(job: &WelfordJob<T>) {
        let WelfordJob { fold: FoldJob { cells, out, rows, cols, ahead, .. }, seen } = *job;
        let mut ahead = ahead.over(rows * cols.div_ceil(V::LANES));
        for vector in 0..cols.div_ceil(V::LANES) {
            let col = vector * V::LANES;
            let mask = V::first(V::LANES.min(cols - col));
            // SAFETY: the mask ends within the row, and `out` has four such rows.
            unsafe {
                let mut state =
                    [V::load_where(mask, cells.start.add(col)), V::of(0.0), V::of(0.0), V::of(0.0)];
                for (plane, part) in state.iter_mut().enumerate().take(if seen == 0 { 0 } else { 4 }) {
                    *part = V::load_where(mask, out.add(plane * cols + col));
                }
                let [anchor, mut mean, mut squares, mut scaled] = state;
                let mut count = T::of(seen as f64);
                for row in 0..rows {
                    ahead.tick();
                    count += T::of(1.0);
                    let cell = V::load_where(mask, cells.row(row).add(col)) - anchor;
                    let distance = cell - mean;
                    mean = distance.mul_add(V::splat(T::of(1.0) / count), mean);
                    squares = distance.mul_add(cell - mean, squares);
                    scaled = (distance * V::of(1.0 / SQUARES_SCALE)).mul_add(cell - mean, scaled);
                }
                for (plane, part) in [anchor, mean, squares, scaled].into_iter().enumerate() {
                    part.store_where(mask, out.add(plane * cols + col));
                }
            }
        }
    }
}

impl<T: Real> Kernels<T> {
    /// The sum of `cell - centre`, and the sum of its square.
    pub fn deviations(&self, cells: &[T], centre: T, ahead: Ahead) -> [T; 2] {
        let (mut sums, cols) = ([centre; 2], cells.len());
        let cells = Block::packed(cells.as_ptr().cast_mut(), cols);
        // SAFETY: the job reads the slice, and reads and writes `sums`.
        unsafe {
            let (out, finish) = (sums.as_mut_ptr(), Finish::Sum);
            (self.deviations)(&FoldJob {
                cells,
                factors: None,
                absolute: false,
                out,
                rows: 1,
                cols,
                ahead,
                finish,
            });
        }
        sums
    }

    /// Takes a block into running variances of its columns, which have taken in `seen` rows. They are four packed
    /// rows at `fold.out`: the first row seen, the mean less that, and the sum of squared deviations, plain and scaled.
    ///
    /// # Safety
    ///
    /// The block and those four rows must be valid for the counts.
    pub unsafe fn welford(&self, fold: FoldJob<T>, seen: usize) {
        // SAFETY: the caller's promise.
        unsafe { (self.welford)(&WelfordJob { fold, seen }) }
    }
}
