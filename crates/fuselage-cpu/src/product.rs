//! Large products on several threads.
//!
//! The result is cut into tiles, and a long inner dimension into ranges, by the shapes alone. So the order of the sums
//! does not depend on the thread count. Of `t(X) %*% X` only the lower triangle is computed, and then mirrored.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::LazyLock;

use fuselage_ir::Storage;
use fuselage_plan::{Frame, Gemm};

use crate::Error;
use crate::block::Block;
use crate::kernels::{GemmJob, Kernels, PACKED_BYTES};
use crate::real::Real;
use crate::scratch::{Line, grow, with_scratch};
use crate::simd::Level;
use crate::split::{STATE_BYTES, even_share, parts};
use crate::workers::Workers;

/// The longest side of a tile, unless the whole product is small.
const TILE: usize = 256;
/// The most terms that are added in the program's own precision. Such runs are added in f64.
const RUN: usize = 4096;
/// The least multiplications that are worth waking a thread for.
const TASK_COST: usize = 1 << 20;
/// A tile on the diagonal of a symmetric product is computed in strips of so many columns.
const STRIP: usize = 64;
/// With fewer tiles than this, the inner dimension is shared out too.
const ENOUGH_TASKS: usize = 64;

/// Multiplies on the calling thread, with the best instructions that the processor has.
///
/// # Safety
///
/// The blocks must be valid for the counts. No other thread may write them, or read the result.
pub unsafe fn gemm<T: Real>(job: GemmJob<T>) {
    static BEST: LazyLock<(Kernels<f64>, Kernels<f32>)> = LazyLock::new(|| Level::best().kernels());
    // SAFETY: the caller vouches for the blocks, whose cells are of the type that they are cast to.
    unsafe {
        if T::STORAGE == Storage::F64 { multiply(&BEST.0, job.cast()) } else { multiply(&BEST.1, job.cast()) }
    }
}

/// # Safety
///
/// As for [`gemm`].
pub(crate) unsafe fn multiply<T: Real>(kernels: &Kernels<T>, job: GemmJob<T>) {
    type Packed = MaybeUninit<[Line; PACKED_BYTES / size_of::<Line>()]>;
    thread_local! {
        static PACKED: Cell<Option<Box<Packed>>> = const { Cell::new(None) };
    }
    let mut packed = PACKED.try_with(Cell::take).ok().flatten().unwrap_or_else(Box::new_uninit);
    // SAFETY: the caller vouches for the job, and the kernel reads only the packed cells that it has written.
    unsafe { kernels.gemm(job, packed.as_mut_ptr().cast()) };
    let _ = PACKED.try_with(|slot| slot.set(Some(packed)));
}

/// # Safety
///
/// As for [`crate::Cpu::run`], and `T` is the plan's precision.
pub(crate) unsafe fn run<T: Real>(
    product: &Gemm,
    frame: &Frame,
    kernels: &Kernels<T>,
    workers: &Workers,
) -> Result<(), Error> {
    let (left, right) = (product.left.shape, product.right.shape);
    let [rows, inner, cols] = [left.rows, left.cols, right.cols].map(|dim| frame.count(dim) as usize);
    let [left, right, target] =
        [product.left, product.right, product.target].map(|view| Block::<T>::of(&view, frame));
    let symmetric = product.is_symmetric();
    let operands = Operands { left, right, kernels, symmetric };

    let side = |length: usize, other: usize| {
        let most = TILE.max(TASK_COST / other.min(TILE).saturating_mul(inner).max(1));
        even_share(length, most, 16).min(length)
    };
    let (height, width) = (side(rows, cols), side(cols, rows));
    let across = cols.div_ceil(width);
    let tiles = if symmetric { across * (across + 1) / 2 } else { rows.div_ceil(height) * across };
    let tile = |index: usize| {
        let down = if symmetric { ((8 * index + 1).isqrt() - 1) / 2 } else { index / across };
        let before = if symmetric { down * (down + 1) / 2 } else { down * across };
        let (row, col) = (down * height, (index - before) * width);
        (row..rows.min(row + height), col..cols.min(col + width))
    };
    let cells = height * width;
    let most_ranges = (ENOUGH_TASKS / tiles).min(STATE_BYTES / size_of::<f64>() / (tiles * cells));
    let ranges = most_ranges.min(cells.saturating_mul(inner) / TASK_COST).max(1);
    let span = inner.div_ceil(ranges).next_multiple_of(RUN);
    let ranges = inner.div_ceil(span);

    // SAFETY: the caller vouches for the views, and each tile of the target, with its mirror image, is written by one
    // thread.
    unsafe {
        let mirror = |index: usize| {
            let (rows, cols) = tile(index);
            for rows in parts(rows, 8).filter(|_| symmetric) {
                for col in cols.clone() {
                    (rows.start.max(col + 1)..rows.end)
                        .for_each(|row| *target.at(col, row) = *target.at(row, col));
                }
            }
        };
        let write = |index: usize, sums: &[f64]| {
            let (rows, cols) = tile(index);
            for (row, sums) in rows.zip(sums.chunks(cols.len())) {
                cols.clone().zip(sums).for_each(|(col, &sum)| *target.at(row, col) = T::of(sum));
            }
            mirror(index);
        };
        if inner <= RUN {
            return workers.each(0..tiles, |index| {
                let (rows, cols) = tile(index);
                operands.multiply(&rows, &(0..inner), &cols, target.from(rows.start, cols.start));
                mirror(index);
                Ok(())
            });
        }
        if ranges == 1 {
            return workers.each(0..tiles, |index| {
                let mut sums = Vec::new();
                grow(&mut sums, cells)?;
                operands.add_up(tile(index), 0..inner, &mut sums)?;
                write(index, &sums);
                Ok(())
            });
        }
        let mut sums = Vec::new();
        grow(&mut sums, tiles * ranges * cells)?;
        workers.each(sums.chunks_mut(cells).enumerate(), |(task, sums)| {
            let start = task % ranges * span;
            operands.add_up(tile(task / ranges), start..inner.min(start + span), sums)
        })?;
        workers.each(sums.chunks_mut(ranges * cells).enumerate(), |(index, sums)| {
            let (first, later) = sums.split_at_mut(cells);
            later
                .chunks(cells)
                .for_each(|next| first.iter_mut().zip(next).for_each(|(sum, next)| *sum += next));
            write(index, first);
            Ok(())
        })
    }
}

struct Operands<'a, T> {
    kernels: &'a Kernels<T>,
    left: Block<T>,
    right: Block<T>,
    symmetric: bool,
}

impl<T: Real> Operands<'_, T> {
    /// Writes the product over some rows, terms and columns to `out`. Of a symmetric product it may leave out the
    /// cells above the diagonal.
    unsafe fn multiply(&self, rows: &Range<usize>, terms: &Range<usize>, cols: &Range<usize>, out: Block<T>) {
        let strip = if self.symmetric && rows == cols { STRIP } else { cols.len() };
        for part in parts(cols.clone(), strip) {
            let skipped = part.start - cols.start;
            let (left, right) =
                (self.left.from(rows.start + skipped, terms.start), self.right.from(terms.start, part.start));
            let (out, counts) = (out.from(skipped, skipped), [rows.len() - skipped, terms.len(), part.len()]);
            // SAFETY: the caller vouches that the ranges lie within the operands, and that `out` is this thread's.
            unsafe { multiply(self.kernels, GemmJob { left, right, out, counts, subtract: false }) }
        }
    }

    /// Adds the product of a tile over some terms to the packed `sums`.
    unsafe fn add_up(
        &self,
        (rows, cols): (Range<usize>, Range<usize>),
        terms: Range<usize>,
        sums: &mut [f64],
    ) -> Result<(), Error> {
        with_scratch(|scratch| {
            let cells = rows.len() * cols.len();
            grow(&mut scratch.lines, (cells * size_of::<T>()).div_ceil(size_of::<Line>()))?;
            let out = Block::<T>::packed(scratch.lines.as_mut_ptr().cast(), cols.len());
            for run in parts(terms, RUN) {
                // SAFETY: the caller vouches for the ranges, and the lines hold the tile.
                let product = unsafe {
                    self.multiply(&rows, &run, &cols, out);
                    std::slice::from_raw_parts(out.start, cells)
                };
                sums.iter_mut().zip(product).for_each(|(sum, cell)| *sum += cell.wide());
            }
            Ok(())
        })
    }
}
