//! The dense kernels of LU and Cholesky, for plans and for the solvers. Each halves its matrix recursively, so that nearly all arithmetic is in matrix
//! products.
//!
//! All unsafe functions here require that their views are live, that no other thread writes them or reads the one that
//! is changed, and that this one overlaps no other.
#![allow(clippy::missing_safety_doc)]

use fuselage_runtime::Panel;

use crate::{Block, GemmJob, Real, gemm};

/// The columns that are factorised between two looks for an interrupt.
pub const PANEL: usize = 256;
/// The side of the triangles that are solved by substitution, and the columns that are solved at a time.
const BASE: usize = 8;
/// Work with fewer multiplications than this is not worth a second thread.
const MIN_PARALLEL_COST: usize = 1 << 21;
/// The most rows and columns in one thread's part of a product, and the most columns in its part of a solve.
const PART_ROWS: usize = 256;
const PART_COLS: usize = 1024;
const SOLVE_COLS: usize = 96;

/// A matrix on the host, with the choice whether work on it may use the current rayon pool.
#[derive(Clone, Copy)]
pub struct View<T> {
    pub(crate) cells: Block<T>,
    pub(crate) rows: usize,
    pub(crate) cols: usize,
    parallel: bool,
}

/// Which triangle of a square matrix is meant, and whether its diagonal counts as 1.
#[derive(Clone, Copy)]
pub struct Triangle {
    lower: bool,
    unit: bool,
}

impl Triangle {
    /// The lower factor of LU.
    pub const L: Self = Self { lower: true, unit: true };
    /// The upper factor.
    pub const U: Self = Self { lower: false, unit: false };

    /// The same cells of the transposed matrix.
    pub fn transposed(self) -> Self {
        Self { lower: !self.lower, ..self }
    }
}

impl<T: Real> View<T> {
    /// The view of a panel.
    pub fn new(Panel { address, rows, cols, pitch, .. }: Panel, parallel: bool) -> Self {
        let cells = Block::packed(address as *mut T, pitch as usize).transposed();
        Self { cells, rows: rows as usize, cols: cols as usize, parallel }
    }

    pub(crate) fn over(cells: Block<T>, rows: usize, cols: usize, parallel: bool) -> Self {
        Self { cells, rows, cols, parallel }
    }

    /// The transpose, in the same memory.
    pub fn transposed(self) -> Self {
        Self { cells: self.cells.transposed(), rows: self.cols, cols: self.rows, ..self }
    }

    pub(crate) fn split_rows(self, at: usize) -> (Self, Self) {
        (Self { rows: at, ..self }, Self { cells: self.cells.from(at, 0), rows: self.rows - at, ..self })
    }

    pub(crate) fn split_cols(self, at: usize) -> (Self, Self) {
        (Self { cols: at, ..self }, Self { cells: self.cells.from(0, at), cols: self.cols - at, ..self })
    }

    /// Runs two pieces of work on parts of this matrix, in parallel if each cell's `cost` makes that worthwhile.
    fn join(self, cost: usize, first: &(dyn Fn() + Sync), second: &(dyn Fn() + Sync)) {
        if self.parallel && self.rows * self.cols.max(BASE) * cost >= MIN_PARALLEL_COST {
            fuselage_runtime::parallel::join(&mut || first(), &mut || second());
        } else {
            first();
            second();
        }
    }

    /// `self -= left %*% right`.
    pub unsafe fn subtract(self, left: Self, right: Self) {
        let counts @ [rows, inner, cols] = [self.rows, left.cols, self.cols];
        let is_large = self.parallel && rows * cols.max(BASE) * inner >= MIN_PARALLEL_COST;
        // SAFETY: the caller's promises hold for each part, and the parts of the target are disjoint.
        unsafe {
            if is_large && rows > PART_ROWS {
                let half = (rows / 2).next_multiple_of(PART_ROWS);
                let (target, left) = (self.split_rows(half), left.split_rows(half));
                self.join(inner, &|| target.0.subtract(left.0, right), &|| target.1.subtract(left.1, right));
            } else if is_large && cols > PART_COLS {
                let (target, right) = (self.split_cols(cols / 2), right.split_cols(cols / 2));
                self.join(inner, &|| target.0.subtract(left, right.0), &|| target.1.subtract(left, right.1));
            } else if !counts.contains(&0) {
                gemm(GemmJob {
                    left: left.cells,
                    right: right.cells,
                    out: self.cells,
                    counts,
                    subtract: true,
                });
            }
        }
    }

    /// `self -= left %*% t(left)`, in the lower triangle and perhaps some more.
    pub(crate) unsafe fn subtract_square(self, left: Self) {
        // SAFETY: the caller's promises hold for each part, and the parts of the target are disjoint.
        unsafe {
            if self.rows <= SOLVE_COLS {
                return self.subtract(left, left.transposed());
            }
            let half = self.rows / 2;
            let ((top, bottom), (first, second)) = (self.split_rows(half), left.split_rows(half));
            let (corner, (below, last)) = (top.split_cols(half).0, bottom.split_cols(half));
            let triangles = || {
                self.join(left.cols / 4, &|| corner.subtract_square(first), &|| last.subtract_square(second))
            };
            self.join(left.cols / 2, &triangles, &|| below.subtract(second, first.transposed()));
        }
    }

    /// Overwrites `self` with `inverse(L %*% U) %*% self`, or the same with the transpose of that product.
    pub unsafe fn solve_lu(self, factors: Self, transposed: bool) {
        let steps = match transposed {
            false => [Triangle::L, Triangle::U].map(|triangle| (factors, triangle)),
            true => [Triangle::U, Triangle::L].map(|triangle| (factors.transposed(), triangle.transposed())),
        };
        // SAFETY: the caller's promises are passed on.
        steps.into_iter().for_each(|(factors, triangle)| unsafe { self.solve(factors, triangle) });
    }

    /// Overwrites `self` with `inverse(triangle of factors) %*% self`.
    pub unsafe fn solve(self, factors: Self, triangle: Triangle) {
        // SAFETY: the caller's promises hold for each part, and the parts of the target are disjoint.
        unsafe {
            if self.parallel && self.cols > SOLVE_COLS {
                let (first, second) = self.split_cols(self.cols / 2);
                return self.join(self.rows, &|| first.solve(factors, triangle), &|| {
                    second.solve(factors, triangle)
                });
            } else if self.rows <= BASE {
                return self.substitute(factors, triangle);
            }
            let half = (self.rows / 2).next_multiple_of(BASE);
            let ((top, bottom), (above, below)) = (self.split_rows(half), factors.split_rows(half));
            let ((top_left, top_right), (bottom_left, bottom_right)) =
                (above.split_cols(half), below.split_cols(half));
            if triangle.lower {
                top.solve(top_left, triangle);
                bottom.subtract(bottom_left, top);
                bottom.solve(bottom_right, triangle);
            } else {
                bottom.solve(bottom_right, triangle);
                top.subtract(top_right, bottom);
                top.solve(top_left, triangle);
            }
        }
    }

    /// The same for at most [`BASE`] rows. Each row is an array, so that the compiler vectorises across columns.
    unsafe fn substitute(self, factors: Self, Triangle { lower, unit }: Triangle) {
        let row_at = |step: usize| if lower { step } else { self.rows - 1 - step };
        for first in (0..self.cols).step_by(BASE) {
            let mut solved = [[T::of(0.0); BASE]; BASE];
            for step in 0..self.rows {
                // Columns past the end repeat the last one.
                let cell = |col: usize| self.cells.at(row_at(step), (first + col).min(self.cols - 1));
                // SAFETY: the caller vouches for the views, and every index is within them.
                unsafe {
                    let mut row: [T; BASE] = std::array::from_fn(|col| *cell(col));
                    for (earlier, known) in solved[..step].iter().enumerate() {
                        let factor = *factors.cells.at(row_at(step), row_at(earlier));
                        row = std::array::from_fn(|col| row[col] - factor * known[col]);
                    }
                    if !unit {
                        let pivot = *factors.cells.at(row_at(step), row_at(step));
                        row = row.map(|value| value / pivot);
                    }
                    (0..BASE).for_each(|col| *cell(col) = row[col]);
                    solved[step] = row;
                }
            }
        }
    }

    /// For each `row` in turn, exchanges it with the row `pivots[row]`.
    unsafe fn exchange_rows(self, pivots: &[usize]) {
        // SAFETY: the caller vouches for the view and the rows, and the two halves are disjoint.
        unsafe {
            if self.parallel && self.cols > SOLVE_COLS {
                let (first, second) = self.split_cols(self.cols / 2);
                return self.join(BASE, &|| first.exchange_rows(pivots), &|| second.exchange_rows(pivots));
            }
            for col in 0..self.cols {
                for (row, &other) in pivots.iter().enumerate() {
                    std::ptr::swap(self.cells.at(row, col), self.cells.at(other, col));
                }
            }
        }
    }

    /// Factorises a column-major panel that is at least as tall as wide. With `pivots`, one for each column, it pivots
    /// within the panel and leaves the exchanges there. Returns false once a pivot is 0 or not finite.
    pub unsafe fn factor(self, pivots: Option<&mut [usize]>) -> bool {
        if self.cols == 1 {
            // SAFETY: the caller vouches for the column, which is contiguous.
            let column = unsafe { std::slice::from_raw_parts_mut(self.cells.start, self.rows) };
            if let Some(pivots) = pivots {
                pivots[0] = position_of_largest(column);
                column.swap(0, pivots[0]);
            }
            let pivot = column[0];
            column[1..].iter_mut().for_each(|cell| *cell /= pivot);
            return pivot.wide() != 0.0 && pivot.wide().is_finite();
        }
        let half = self.cols / 2;
        let (left, right) = self.split_cols(half);
        let (mut early, mut late) = pivots.map(|pivots| pivots.split_at_mut(half)).unzip();
        // SAFETY: the caller's promises hold for each part.
        unsafe {
            if !left.factor(early.as_deref_mut()) {
                return false;
            }
            right.eliminate(left, early.as_deref().unwrap_or_default());
            let factored = right.split_rows(half).1.factor(late.as_deref_mut());
            if let Some(late) = late {
                left.split_rows(half).1.exchange_rows(late);
                late.iter_mut().for_each(|row| *row += half);
            }
            factored
        }
    }

    /// Factorises the panel that starts at column `first`, and applies it to the rest of the square matrix, and its exchanges to
    /// `rows`. Returns whether the factorisation can go on.
    pub unsafe fn factor_panel(self, first: usize, rows: &mut [u64]) -> bool {
        let mut pivots = vec![0; PANEL.min(rows.len() - first)];
        let (left, rest) = self.split_rows(first).1.split_cols(first);
        let (panel, right) = rest.split_cols(pivots.len());
        // SAFETY: the three are disjoint parts of the caller's matrix, and the pivots are rows of theirs.
        unsafe {
            if !panel.factor(Some(&mut pivots)) {
                return false;
            }
            left.exchange_rows(&pivots);
            right.eliminate(panel, &pivots);
        }
        pivots.iter().enumerate().for_each(|(row, other)| rows.swap(first + row, first + other));
        true
    }

    /// Applies a factorised panel, with its exchanges of rows, to the columns on its right.
    unsafe fn eliminate(self, panel: Self, pivots: &[usize]) {
        let ((corner, below), (beside, trailing)) =
            (panel.split_rows(panel.cols), self.split_rows(panel.cols));
        // SAFETY: the caller's promises hold for each part.
        unsafe {
            self.exchange_rows(pivots);
            beside.solve(corner, Triangle::L);
            trailing.subtract(below, beside);
        }
    }
}

/// The position of the first cell of greatest magnitude. NaN is skipped.
fn position_of_largest<T: Real>(column: &[T]) -> usize {
    let (mut position, mut largest) = (0, 0.0);
    for (row, magnitude) in column.iter().map(|cell| cell.wide().abs()).enumerate() {
        if magnitude > largest {
            // Without the hint the compiler selects instead of branching, and each cell waits for the one before.
            std::hint::cold_path();
            (position, largest) = (row, magnitude);
        }
    }
    position
}
