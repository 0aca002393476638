//! Restates a product of strided views in the column-major terms of BLAS.

use fuselage_plan::{Frame, Gemm, View};

use crate::{Error, Result};

/// A column-major array, which a product reads as it is or transposed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Array {
    pub rows: u64,
    pub cols: u64,
    pub leading: u64,
    pub transposed: bool,
    /// What its address is a multiple of.
    pub alignment: u32,
}

/// `c = op(a) op(b)`, without addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BlasCall {
    pub a: Array,
    pub b: Array,
    pub c: Array,
    /// Whether `a` is the right operand, because the target is row-major and so its transpose is computed.
    pub swapped: bool,
}

/// The counts and strides of a view, rows first. A stride along a count of one means nothing.
#[derive(Clone, Copy, Debug)]
struct Steps([(u64, u64); 2]);

impl Steps {
    fn of(view: &View, frame: &Frame) -> Self {
        let place = frame.locate(view);
        Self([
            (frame.count(view.shape.rows), place.row_stride),
            (frame.count(view.shape.cols), place.col_stride),
        ])
    }

    fn transposed(self) -> Self {
        Self([self.0[1], self.0[0]])
    }

    fn column_major(self) -> Option<Array> {
        let [(rows, down), (cols, across)] = self.0;
        let leading = if cols == 1 { rows } else { across };
        ((rows == 1 || down == 1) && leading >= rows).then_some(Array {
            rows,
            cols,
            leading,
            transposed: false,
            alignment: 1,
        })
    }

    fn array(self) -> Option<Array> {
        self.column_major().or_else(|| Some(Array { transposed: true, ..self.transposed().column_major()? }))
    }
}

impl BlasCall {
    /// The call that computes a product, or none if its result has no cells.
    pub fn of(product: &Gemm, frame: &Frame) -> Result<Option<Self>> {
        let [left, right, target] =
            [&product.left, &product.right, &product.target].map(|view| Steps::of(view, frame));
        if target.0.iter().any(|&(count, _)| count == 0) {
            return Ok(None);
        }
        let strided =
            || Error::Device(format!("cuBLASLt cannot multiply {left:?} by {right:?} into {target:?}"));
        Self::between(left, right, target).map(Some).ok_or_else(strided)
    }

    /// The arrays of the left operand, the right one and the target.
    pub fn arrays_mut(&mut self) -> [&mut Array; 3] {
        let Self { a, b, c, swapped } = self;
        if *swapped { [b, a, c] } else { [a, b, c] }
    }

    fn between(left: Steps, right: Steps, target: Steps) -> Option<Self> {
        let swapped = target.column_major().is_none();
        let [a, b, c] =
            if swapped { [right, left, target].map(Steps::transposed) } else { [left, right, target] };
        Some(Self { a: a.array()?, b: b.array()?, c: c.column_major()?, swapped })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Row-major and column-major, packed and pitched, with the strides that a view has.
    fn layouts(rows: u64, cols: u64) -> [Steps; 4] {
        let along = |count, stride| (count, if count == 1 { 0 } else { stride });
        [(cols, 1), (cols + 3, 1), (1, rows), (1, rows + 3)]
            .map(|(down, across)| Steps([along(rows, down), along(cols, across)]))
    }

    fn assert_same_cells(array: Array, Steps([(rows, down), (cols, across)]): Steps) {
        assert!(array.leading >= array.rows);
        assert_eq!((array.rows, array.cols), if array.transposed { (cols, rows) } else { (rows, cols) });
        for (row, col) in (0..rows).flat_map(|row| (0..cols).map(move |col| (row, col))) {
            let offset = if array.transposed { col + row * array.leading } else { row + col * array.leading };
            assert_eq!(offset, row * down + col * across);
        }
    }

    #[test]
    fn blas_sees_the_same_cells_in_every_layout() {
        for [m, k, n] in (0..27).map(|code| [code % 3 + 1, code / 3 % 3 + 1, code / 9 + 1]) {
            for code in 0..64 {
                let [left, right, target] =
                    [layouts(m, k)[code % 4], layouts(k, n)[code / 4 % 4], layouts(m, n)[code / 16]];
                let gemm = BlasCall::between(left, right, target).unwrap();
                let views = if gemm.swapped {
                    [right, left, target].map(Steps::transposed)
                } else {
                    [left, right, target]
                };
                assert!(!gemm.c.transposed);
                [gemm.a, gemm.b, gemm.c]
                    .into_iter()
                    .zip(views)
                    .for_each(|(array, view)| assert_same_cells(array, view));
            }
        }
    }
}
