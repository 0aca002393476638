//! Products of a block and a narrow matrix, with a tile of the result held in registers.

use super::ahead::Cursor;
use super::fold::{Sum, load_strip, store_strip};
use super::{Ahead, Kernels};
use crate::block::Block;
use crate::real::Real;
use crate::simd::{Kernel, Vector};

/// What it costs to add up the lanes of one dot product, in multiplications.
const DOT_OVERHEAD: usize = 4;

/// `out = left %*% right`, which is `rows` x `cols` with `inner` terms in each cell. No count is 0.
pub(crate) struct MultiplyJob<T> {
    pub left: Block<T>,
    pub right: Block<T>,
    /// Has a column stride of 1, and overlaps neither operand.
    pub out: Block<T>,
    pub rows: usize,
    pub inner: usize,
    pub cols: usize,
    /// Whether the product is added to `out`. Not for [`Kernels::dots`].
    pub accumulate: bool,
    pub ahead: Ahead,
}

impl<T: Real> Kernels<T> {
    /// Whether [`Self::dots`] is faster than [`Self::axpy`] for a right operand of this shape.
    pub fn prefers_dots(&self, inner: usize, cols: usize) -> bool {
        cols * (inner.div_ceil(self.lanes) + DOT_OVERHEAD) < inner * cols.div_ceil(self.lanes)
    }

    /// Multiplies with vectors along the result's rows.
    ///
    /// # Safety
    ///
    /// The blocks must be valid for the counts, and the rows of `right` contiguous.
    pub unsafe fn axpy(&self, job: &MultiplyJob<T>) {
        // SAFETY: the caller's promise.
        unsafe { (self.axpy)(job) }
    }

    /// Multiplies with vectors along the terms.
    ///
    /// # Safety
    ///
    /// The blocks must be valid for the counts, and the rows of `left` and the columns of `right` contiguous.
    pub unsafe fn dots(&self, job: &MultiplyJob<T>) {
        // SAFETY: the caller's promise.
        unsafe { (self.dots)(job) }
    }
}

pub(super) struct Axpy;

impl Axpy {
    /// Computes `M` rows by `N` vectors, of which the last is masked.
    #[inline(always)]
    unsafe fn tile<V: Vector, const M: usize, const N: usize>(
        job: &MultiplyJob<V::Cell>,
        (row, col): (usize, usize),
        tail: V::Mask,
        ahead: &mut Cursor,
    ) {
        let mut sums = [[V::of(0.0); N]; M];
        // SAFETY: the caller vouches that the tile lies within the result.
        unsafe {
            for term in 0..job.inner {
                for _ in 0..N {
                    ahead.tick();
                }
                let right = load_strip::<V, N>(job.right.row(term).add(col), tail);
                for (i, sums) in sums.iter_mut().enumerate() {
                    let left = V::splat(*job.left.at(row + i, term));
                    for j in 0..N {
                        sums[j] = left.mul_add(right[j], sums[j]);
                    }
                }
            }
            for (i, sums) in sums.iter_mut().enumerate() {
                let out = job.out.row(row + i).add(col);
                if job.accumulate {
                    let before = load_strip::<V, N>(out, tail);
                    for j in 0..N {
                        sums[j] = before[j] + sums[j];
                    }
                }
                store_strip(*sums, out, tail);
            }
        }
    }

    /// Computes `N` vectors of every row.
    #[inline(always)]
    unsafe fn strip<V: Vector, const N: usize>(
        job: &MultiplyJob<V::Cell>,
        col: usize,
        tail: V::Mask,
        ahead: Ahead,
    ) {
        let tall = if N == 1 { job.rows / 8 } else { 0 };
        let ahead = &mut ahead.over((job.rows / 4 - tall + job.rows % 4) * job.inner * N);
        let mut row = 0;
        // SAFETY: each tile ends within `rows`, and the caller vouches for the columns.
        unsafe {
            while N == 1 && row + 8 <= job.rows {
                Self::tile::<V, 8, 1>(job, (row, col), tail, ahead);
                row += 8;
            }
            while row + 4 <= job.rows {
                Self::tile::<V, 4, N>(job, (row, col), tail, ahead);
                row += 4;
            }
            while row < job.rows {
                Self::tile::<V, 1, N>(job, (row, col), tail, ahead);
                row += 1;
            }
        }
    }
}

impl<T: Real> Kernel<T> for Axpy {
    type Job = MultiplyJob<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Cell = T>>(job: &MultiplyJob<T>) {
        let job = &MultiplyJob { ..*job };
        let (mut col, mut ahead) = (0, job.ahead);
        let bytes_per_col = ahead.bytes.div_ceil(job.cols);
        while col < job.cols {
            let cols = (job.cols - col).min(if V::ROOMY { 4 } else { 2 } * V::LANES);
            let tail = V::first((cols - 1) % V::LANES + 1);
            let ahead = ahead.take(cols * bytes_per_col);
            // SAFETY: the strip ends within `cols`.
            unsafe {
                match cols.div_ceil(V::LANES) {
                    4 if const { V::ROOMY } => Self::strip::<V, 4>(job, col, tail, ahead),
                    3 if const { V::ROOMY } => Self::strip::<V, 3>(job, col, tail, ahead),
                    2 => Self::strip::<V, 2>(job, col, tail, ahead),
                    _ => Self::strip::<V, 1>(job, col, tail, ahead),
                }
            }
            col += cols;
        }
    }
}

pub(super) struct Dots;

impl Dots {
    /// Computes `N` columns of four rows, or of those that are left.
    #[inline(always)]
    unsafe fn tile<V: Vector, const N: usize>(
        job: &MultiplyJob<V::Cell>,
        row: usize,
        col: usize,
        ahead: &mut Cursor,
    ) {
        let rows = (job.rows - row).min(4);
        let whole = job.inner - job.inner % V::LANES;
        let tail = V::first(job.inner - whole);
        let mut sums = [[V::of(0.0); 4]; N];
        let mut starts = [job.left.start; 4];
        let mut left = [V::of(0.0); 4];
        // SAFETY: rows are clamped to the last one; whole vectors end at `whole`, and the mask covers the rest.
        unsafe {
            for (i, start) in starts.iter_mut().enumerate() {
                *start = job.left.row(row + i.min(rows - 1));
            }
            let mut term = 0;
            while term < whole {
                for i in 0..4 {
                    ahead.tick();
                    left[i] = V::load(starts[i].add(term));
                }
                for (j, sums) in sums.iter_mut().enumerate() {
                    Self::add_terms(sums, left, V::load(job.right.at(0, col + j).add(term)));
                }
                term += V::LANES;
            }
            if term < job.inner {
                for i in 0..4 {
                    ahead.tick();
                    left[i] = V::load_where(tail, starts[i].add(term));
                }
                for (j, sums) in sums.iter_mut().enumerate() {
                    Self::add_terms(sums, left, V::load_where(tail, job.right.at(0, col + j).add(term)));
                }
            }
            for (j, &sums) in sums.iter().enumerate() {
                let column = Sum::four(sums);
                for i in 0..4 {
                    if i < rows {
                        *job.out.row(row + i).add(col + j) = column.lane(i);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn add_terms<V: Vector>(sums: &mut [V; 4], left: [V; 4], right: V) {
        for i in 0..4 {
            sums[i] = left[i].mul_add(right, sums[i]);
        }
    }
}

impl<T: Real> Kernel<T> for Dots {
    type Job = MultiplyJob<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Cell = T>>(job: &MultiplyJob<T>) {
        let job = &MultiplyJob { ..*job };
        let tiles = if V::ROOMY { job.cols / 4 + (job.cols % 4).div_ceil(2) } else { job.cols.div_ceil(2) };
        let ahead = &mut job.ahead.over(job.rows.next_multiple_of(4) * tiles * job.inner.div_ceil(V::LANES));
        let mut row = 0;
        while row < job.rows {
            let mut col = 0;
            // SAFETY: each tile ends within `cols`.
            unsafe {
                while const { V::ROOMY } && col + 4 <= job.cols {
                    Self::tile::<V, 4>(job, row, col, ahead);
                    col += 4;
                }
                while col + 2 <= job.cols {
                    Self::tile::<V, 2>(job, row, col, ahead);
                    col += 2;
                }
                if col < job.cols {
                    Self::tile::<V, 1>(job, row, col, ahead);
                }
            }
            row += 4;
        }
    }
}
