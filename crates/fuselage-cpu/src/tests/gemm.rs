//! The kernel for wide products, at the edges of its tiles and cache blocks.

use crate::block::Block;
use crate::kernels::{GemmJob, Kernels};
use crate::product::multiply;
use crate::real::Real;
use crate::simd::Level;

/// Small whole numbers, so that every sum is exact, with a gap after each row or column.
fn matrix<T: Real>(rows: usize, cols: usize, column_major: bool, seed: usize) -> (Vec<T>, Block<T>) {
    let (lines, pitch) = if column_major { (cols, rows + 1) } else { (rows, cols + 1) };
    let mut cells = Vec::from_iter((0..lines * pitch).map(|at| T::of(((at * at + seed) % 13) as f64 - 6.0)));
    let block = Block::packed(cells.as_mut_ptr(), pitch);
    (cells, if column_major { block.transposed() } else { block })
}

fn check<T: Real>(kernels: &Kernels<T>) {
    let shapes = [[1, 1, 1], [1, 40, 70], [70, 40, 1], [5, 35, 50], [13, 260, 19], [103, 3, 67], [7, 2, 530]];
    for (counts @ [rows, inner, cols], code) in
        shapes.into_iter().flat_map(|shape| (0..16).map(move |code| (shape, code)))
    {
        let ((_a, left), (_b, right)) =
            (matrix::<T>(rows, inner, code & 1 > 0, 1), matrix(inner, cols, code & 2 > 0, 2));
        let ((found, out), (wanted, plain)) =
            (matrix(rows, cols, code & 4 > 0, 3), matrix::<T>(rows, cols, code & 4 > 0, 3));
        let subtract = code & 8 > 0;
        // SAFETY: each block is that of a live vector, made for these counts.
        unsafe {
            multiply(kernels, GemmJob { left, right, out, counts, subtract });
            for (row, col) in (0..rows).flat_map(|row| (0..cols).map(move |col| (row, col))) {
                let sum =
                    T::of((0..inner).map(|term| (*left.at(row, term) * *right.at(term, col)).wide()).sum());
                *plain.at(row, col) = if subtract { *plain.at(row, col) - sum } else { sum };
            }
        }
        assert!(found == wanted, "{counts:?} in layout {code}");
    }
}

#[test]
fn every_layout_and_instruction_set_agrees_with_three_loops() {
    for (double, single) in Level::available().map(Level::kernels) {
        check(&double);
        check(&single);
    }
}
