//! LU and its solves, and Cholesky.

use fuselage_runtime::interrupt;

use super::{Matrix, filled};
use crate::dense::{PANEL, Triangle, View};
use crate::workers::Workers;
use crate::{Block, Error, Real};

/// Work with fewer multiplications than this stays on the calling thread.
const MIN_PARALLEL_COST: usize = 1 << 22;
/// The columns that a solve takes between two looks for an interrupt.
const SOLVE_COLS: usize = 2048;

/// Why a matrix is unfit: the position of the fault among those of the routine, and the value for its message.
pub(super) type Unfit = (usize, f64);

fn epsilon<T: Real>() -> f64 {
    0.5f64.powi(T::FRACTION_BITS as i32)
}

/// Runs work of about so many multiplications, and tells it whether it may use the current rayon pool.
fn run<R: Send>(workers: &Workers, cost: usize, work: impl FnOnce(bool) -> R + Send) -> Result<R, Error> {
    interrupt::check()?;
    if cost < MIN_PARALLEL_COST { Ok(work(false)) } else { workers.install(|| work(true)) }
}

/// Visits each row and column below these counts, a tile at a time, since one of two matrices may lie the other way.
fn by_tiles(rows: usize, cols: usize, mut visit: impl FnMut(usize, usize)) {
    const TILE: usize = 16;
    for (top, left) in
        (0..cols).step_by(TILE).flat_map(|left| (0..rows).step_by(TILE).map(move |top| (top, left)))
    {
        for col in left..cols.min(left + TILE) {
            (top..rows.min(top + TILE)).for_each(|row| visit(row, col));
        }
    }
}

/// # Safety
/// Both must be valid for their counts, `target` must have packed rows, and nothing else may use it.
pub(super) unsafe fn lu<T: Real>(
    a: Matrix<T>,
    target: Block<T>,
    workers: &Workers,
) -> Result<Option<Unfit>, Error> {
    let (side, lu) = (a.rows, target.transposed());
    let mut origins = Vec::from_iter(0..side as u64);
    // SAFETY: the caller vouches for the cells, and each index is within the counts.
    unsafe {
        let mut unfit = None;
        by_tiles(side, side, |row, col| {
            let cell = *a.cells.at(row, col);
            *lu.at(row, col) = cell;
            if !cell.wide().is_finite() {
                unfit = Some((0, cell.wide()));
            }
        });
        for first in (0..side).step_by(PANEL) {
            let factor = |parallel| View::over(lu, side, side, parallel).factor_panel(first, &mut origins);
            if !run(workers, side.pow(3) / 3, factor)? {
                break;
            }
        }
        origins.iter().enumerate().for_each(|(row, &origin)| *lu.at(row, side) = T::of(origin as f64));
        // A pivot must be more than the rounding error of the terms that were subtracted from it.
        let (cell, mut terms) = (|row, col| (*lu.at(row, col)).wide().abs(), vec![0.0; side]);
        by_tiles(side, side, |row, col| {
            terms[col] += if row < col { cell(row, col) * cell(col, row) } else { 0.0 }
        });
        let is_sound =
            |col: usize| cell(col, col).is_finite() && cell(col, col) > 4.0 * epsilon::<T>() * terms[col];
        Ok(unfit.or((0..side).find(|&col| !is_sound(col)).map(|col| (1, (col + 1) as f64))))
    }
}

/// # Safety
/// `factors` must be the result of [`lu`], the others must fit it, and nothing else may use `target`.
pub(super) unsafe fn solve<T: Real>(
    factors: Block<T>,
    transposed: bool,
    b: Matrix<T>,
    target: Block<T>,
    workers: &Workers,
) -> Result<(), Error> {
    let (side, lu) = (b.rows, factors.transposed());
    let mut cells = filled(T::of(0.0), side * b.cols.min(SOLVE_COLS))?;
    // SAFETY: the caller vouches for the cells, the origins are rows, and `cells` holds each part.
    unsafe {
        let origin =
            |row: usize, applies: bool| if applies { (*lu.at(row, side)).wide() as usize } else { row };
        for first in (0..b.cols).step_by(SOLVE_COLS) {
            let cols = SOLVE_COLS.min(b.cols - first);
            let work = Block::packed(cells.as_mut_ptr(), side).transposed();
            by_tiles(side, cols, |row, col| {
                *work.at(row, col) = *b.cells.at(origin(row, !transposed), first + col)
            });
            run(workers, side * side * cols, |parallel| {
                View::over(work, side, cols, parallel)
                    .solve_lu(View::over(lu, side, side, parallel), transposed);
            })?;
            by_tiles(side, cols, |row, col| {
                *target.at(origin(row, transposed), first + col) = *work.at(row, col)
            });
        }
    }
    Ok(())
}

/// Gives `write` each cell of the lower triangle, as the mean of it and its mirror image, which may differ by rounding only.
/// The result is the largest magnitude.
///
/// # Safety
/// `a` must be square and valid.
pub(super) unsafe fn symmetric<T: Real>(
    a: Matrix<T>,
    mut write: impl FnMut(usize, usize, f64),
) -> Result<f64, Unfit> {
    // SAFETY: each index is within the counts.
    let cell = |row, col| unsafe { (*a.cells.at(row, col)).wide() };
    let (mut largest, mut unfit) = (0f64, None);
    by_tiles(a.rows, a.rows, |row, col| match cell(row, col) {
        value if value.is_finite() => largest = largest.max(value.abs()),
        value => unfit = Some((0, value)),
    });
    by_tiles(a.rows, a.rows, |row, col| {
        let (value, mirror) = (cell(row, col), cell(col, row));
        if row < col {
            return;
        } else if value == mirror {
            return write(row, col, value);
        }
        let near =
            (cell(row, row).abs().sqrt() * cell(col, col).abs().sqrt()).max(value.abs()).max(mirror.abs());
        if (value - mirror).abs() > epsilon::<T>().sqrt() * near + 64.0 * epsilon::<T>() * largest {
            unfit.get_or_insert((1, (col + 1) as f64));
        }
        write(row, col, value / 2.0 + mirror / 2.0);
    });
    unfit.map_or(Ok(largest), Err)
}

/// # Safety
/// Both must be square and valid, and nothing else may use `target`.
pub(super) unsafe fn cholesky<T: Real>(
    a: Matrix<T>,
    target: Block<T>,
    workers: &Workers,
) -> Result<Option<Unfit>, Error> {
    let side = a.rows;
    let mut cells = filled(T::of(0.0), side * side)?;
    let work = Block::packed(cells.as_mut_ptr(), side).transposed();
    // SAFETY: the caller vouches for its matrices, `cells` holds `work`, and each index is within the counts.
    unsafe {
        let mut unfit = symmetric(a, |row, col, value| *work.at(row, col) = T::of(value)).err();
        for first in (0..side).step_by(PANEL) {
            let (rest, cols) = (side - first, PANEL.min(side - first));
            let step =
                |parallel| cholesky_step(View::over(work.from(first, first), rest, rest, parallel), cols);
            if unfit.is_none() && !run(workers, side.pow(3) / 6, step)? {
                let is_positive = |col: usize| (*work.at(col, col)).wide() > 0.0;
                unfit = (first..side).find(|&col| !is_positive(col)).map(|col| (2, (col + 1) as f64));
            }
        }
        by_tiles(side, side, |row, col| {
            *target.at(row, col) = if row < col { T::of(0.0) } else { *work.at(row, col) }
        });
        Ok(unfit)
    }
}

/// Factorises the first columns of a symmetric matrix, of which only the lower triangle counts, and takes them out of the
/// rest. Returns false at a pivot that is not positive, which stays on the diagonal.
///
/// # Safety
/// As for the functions of [`View`].
unsafe fn cholesky_step<T: Real>(matrix: View<T>, cols: usize) -> bool {
    let (left, right) = matrix.split_cols(cols);
    let ((corner, below), rest) = (left.split_rows(cols), right.split_rows(cols).1);
    // SAFETY: the three are disjoint parts of the caller's matrix.
    unsafe {
        let is_factored = if cols == 1 {
            let pivot = corner.cells.start;
            ((*pivot).wide() > 0.0).then(|| *pivot = T::of((*pivot).wide().sqrt())).is_some()
        } else {
            let later = corner.split_cols(cols / 2).1.split_rows(cols / 2).1;
            cholesky_step(corner, cols / 2) && cholesky_step(later, later.cols)
        };
        if is_factored && rest.rows > 0 {
            below.transposed().solve(corner, Triangle::U.transposed());
            rest.subtract_square(below);
        }
        is_factored
    }
}
