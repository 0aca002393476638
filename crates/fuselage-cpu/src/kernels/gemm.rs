//! The product of two wide matrices on one thread, blocked for the caches as in BLIS.
//!
//! A block of the right operand is packed into strips that are a few vectors wide, and stays in the second-level
//! cache. The micro-kernel multiplies [`TILE_ROWS`] rows of the left operand by one strip, with the sums in registers.

use super::Kernels;
use super::ahead::prefetch;
use super::fold::{load_strip, store_strip};
use crate::block::Block;
use crate::real::Real;
use crate::simd::{Kernel, Vector};

const TILE_ROWS: usize = 6;
/// The rows of the left operand, the terms, and the strips of the right operand in one cache block.
const BLOCK_ROWS: usize = 16 * TILE_ROWS;
const BLOCK_TERMS: usize = 256;
const BLOCK_STRIPS: usize = 8;
/// A right operand that is used only once is read in place, so many rows at a time.
const UNPACKED_TERMS: usize = 16;
/// The bytes in a row of the widest strip.
const MAX_STRIP_BYTES: usize = 256;
/// The working memory that holds one packed block of each operand.
pub(crate) const PACKED_BYTES: usize =
    BLOCK_TERMS * (BLOCK_STRIPS * MAX_STRIP_BYTES + BLOCK_ROWS * size_of::<f64>());

/// `out = left %*% right` or `out -= left %*% right`. No count is 0.
#[derive(Clone, Copy, Debug)]
pub struct GemmJob<T> {
    /// The left operand, of `rows` x `inner` cells.
    pub left: Block<T>,
    /// The right operand, of `inner` x `cols` cells.
    pub right: Block<T>,
    /// The result. It is row-major or column-major, and overlaps neither operand.
    pub out: Block<T>,
    /// The counts `[rows, inner, cols]`.
    pub counts: [usize; 3],
    /// Whether the product is subtracted from `out`, rather than stored in it.
    pub subtract: bool,
}

impl<T> GemmJob<T> {
    pub(crate) fn cast<S>(self) -> GemmJob<S> {
        let [left, right, out] = [self.left, self.right, self.out].map(Block::cast);
        GemmJob { left, right, out, counts: self.counts, subtract: self.subtract }
    }
}

impl<T: Real> Kernels<T> {
    /// # Safety
    ///
    /// The blocks must be valid for the counts, and `packed` for [`PACKED_BYTES`] bytes.
    pub unsafe fn gemm(&self, job: GemmJob<T>, packed: *mut T) {
        let GemmJob { left, right, out, counts: [rows, inner, cols], subtract } = job;
        // Vectors run along the rows of the result. A matrix that meets a single vector is read in its own order.
        let transpose = match (rows, cols) {
            (_, 1) => out.row_stride == 1 && left.col_stride != 1,
            (1, _) => out.col_stride != 1 || right.col_stride != 1,
            _ => out.col_stride != 1,
        };
        let job = if transpose {
            let [left, right, out] = [right, left, out].map(Block::transposed);
            GemmJob { left, right, out, counts: [cols, inner, rows], subtract }
        } else {
            job
        };
        // SAFETY: the caller's promise, and the result now has contiguous rows or a single column.
        unsafe { (self.gemm)(&(job, packed)) }
    }
}

pub(super) struct Gemm;

impl Gemm {
    /// Copies `terms` x `cols` cells into strips of `width` columns, each of which is row-major without gaps.
    #[inline(always)]
    unsafe fn pack<T: Real>(from: Block<T>, to: *mut T, [terms, cols]: [usize; 2], width: usize) {
        let whole = if from.col_stride == 1 { cols - cols % width } else { 0 };
        // SAFETY: the caller vouches for the source, and for room for whole strips.
        unsafe {
            for term in 0..terms {
                for col in (0..whole).step_by(width) {
                    from.row(term).add(col).copy_to_nonoverlapping(to.add(col * terms + term * width), width);
                }
            }
            // A transposition goes in groups of columns whose cache lines all stay in the first-level cache.
            let group = if width.is_multiple_of(8) { 8 } else { width };
            for first in (whole..cols).step_by(group) {
                let to = to.add((first - first % width) * terms + first % width);
                for term in 0..terms {
                    for col in 0..group {
                        *to.add(term * width + col) = *from.at(term, (first + col).min(cols - 1));
                    }
                }
            }
        }
    }

    /// The micro-kernel: up to [`TILE_ROWS`] rows by `N` vectors, of which the last is masked. It adds to the result
    /// unless it is `first`.
    #[inline(always)]
    unsafe fn tile<V: Vector, const N: usize>(job: &GemmJob<V::Cell>, first: bool) {
        let GemmJob { left, right, out, counts: [rows, terms, cols], subtract } = *job;
        let (tail, mut sums) = (V::first(cols - (N - 1) * V::LANES), [[V::of(0.0); N]; TILE_ROWS]);
        let mut starts = [left.start; TILE_ROWS];
        // SAFETY: the caller vouches for the tile. Missing rows repeat the last one, and are not stored.
        unsafe {
            for (i, start) in starts.iter_mut().enumerate() {
                *start = left.row(i.min(rows - 1));
                for j in 0..N {
                    prefetch(out.row(i).wrapping_add(j * V::LANES));
                }
            }
            for term in 0..terms {
                let right = load_strip::<V, N>(right.row(term), tail);
                for (start, sums) in starts.iter().zip(&mut sums) {
                    let left = V::splat(*start.add(term * left.col_stride));
                    for j in 0..N {
                        sums[j] = left.mul_add(right[j], sums[j]);
                    }
                }
            }
            let sign = V::of(if subtract { -1.0 } else { 1.0 });
            for (i, sums) in sums.iter_mut().enumerate() {
                if i < rows {
                    if subtract || !first {
                        let before = load_strip::<V, N>(out.row(i), tail);
                        for j in 0..N {
                            sums[j] = sums[j].mul_add(sign, before[j]);
                        }
                    }
                    store_strip(*sums, out.row(i), tail);
                }
            }
        }
    }

    /// Multiplies one cache block of the right operand by all rows of the left one.
    #[inline(always)]
    unsafe fn block<V: Vector>(job: &GemmJob<V::Cell>, first: bool, packs: bool, packed: *mut V::Cell) {
        let (width, [rows, terms, cols]) = (strip_width::<V>(), job.counts);
        // SAFETY: each tile lies within the block, and the packed copies within the working memory.
        unsafe {
            let packed_left = packed.add(BLOCK_TERMS * BLOCK_STRIPS * width);
            if packs {
                Self::pack(job.right, packed, [terms, cols], width);
            }
            for row in (0..rows).step_by(TILE_ROWS) {
                let (mut left, within) = (job.left.from(row, 0), row % BLOCK_ROWS);
                if packs && left.col_stride > 1 {
                    if within == 0 {
                        Self::pack(
                            left.transposed(),
                            packed_left,
                            [terms, BLOCK_ROWS.min(rows - row)],
                            TILE_ROWS,
                        );
                    }
                    left = Block::packed(packed_left.add(within * terms), TILE_ROWS).transposed();
                }
                for col in (0..cols).step_by(width) {
                    let right = if packs {
                        Block::packed(packed.add(col * terms), width)
                    } else {
                        job.right.from(0, col)
                    };
                    let counts = [TILE_ROWS.min(rows - row), terms, width.min(cols - col)];
                    let tile = &GemmJob { left, right, out: job.out.from(row, col), counts, ..*job };
                    match counts[2].div_ceil(V::LANES) {
                        4 if const { V::ROOMY } => Self::tile::<V, 4>(tile, first),
                        3 if const { V::ROOMY } => Self::tile::<V, 3>(tile, first),
                        2 => Self::tile::<V, 2>(tile, first),
                        _ => Self::tile::<V, 1>(tile, first),
                    }
                }
            }
        }
    }
}

/// The columns of a strip: as many vectors as leave the micro-kernel's sums in registers.
const fn strip_width<V: Vector>() -> usize {
    V::LANES * if V::ROOMY { 4 } else { 2 }
}

impl<T: Real> Kernel<T> for Gemm {
    type Job = (GemmJob<T>, *mut T);

    #[inline(always)]
    unsafe fn run<V: Vector<Cell = T>>(&(job, packed): &Self::Job) {
        const { assert!(strip_width::<V>() * size_of::<T>() <= MAX_STRIP_BYTES) };
        let [rows, inner, cols] = job.counts;
        let packs = rows > TILE_ROWS || job.right.col_stride != 1;
        let (depth, width) =
            if packs { (BLOCK_TERMS, BLOCK_STRIPS * strip_width::<V>()) } else { (UNPACKED_TERMS, cols) };
        for col in (0..cols).step_by(width) {
            for term in (0..inner).step_by(depth) {
                let (left, right, out) =
                    (job.left.from(0, term), job.right.from(term, col), job.out.from(0, col));
                let counts = [rows, depth.min(inner - term), width.min(cols - col)];
                // SAFETY: the block lies within the job's matrices.
                unsafe {
                    Self::block::<V>(&GemmJob { left, right, out, counts, ..job }, term == 0, packs, packed)
                };
            }
        }
    }
}
