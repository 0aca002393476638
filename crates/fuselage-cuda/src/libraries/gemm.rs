//! Restates a product of strided views in the column-major terms of BLAS.

use fuselage_plan::{Frame, Gemm, View};

use crate::{Error, Result};

/// The narrowest panel of a symmetric product, and the same if its sums are [`LONG_SUM`] times its side or longer.
const MIN_PANEL: u64 = 2048;
const MIN_SPLIT_PANEL: u64 = 256;
const LONG_SUM: u64 = 16;
const MAX_PANELS: u64 = 8;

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
    /// Whether one triangle of `c` gives the other.
    pub symmetric: bool,
}

/// A part of a product that is one call of the library.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece {
    pub gemm: BlasCall,
    /// The cells before its parts of `a`, `b` and `c`.
    pub offsets: [u64; 3],
    /// Whether it adds to what an earlier piece wrote.
    pub accumulates: bool,
    /// A block of its result that is then transposed into the other triangle, and the place for it. Each comes with
    /// the cells of `c` before it.
    pub mirror: Option<[(Array, u64); 2]>,
}

impl Array {
    /// The most rows and columns of `op(self)` in one piece. A pitch over the limit leaves single columns.
    fn max_piece(self, limit: u64) -> [u64; 2] {
        let cols = if self.leading > limit { 1 } else { limit };
        if self.transposed { [cols, limit] } else { [limit, cols] }
    }

    /// The part of `op(self)` with these starts and counts of rows and columns, and the cells before it.
    fn part(self, down: (u64, u64), across: (u64, u64), limit: u64) -> (Self, u64) {
        let ((row, rows), (col, cols)) = if self.transposed { (across, down) } else { (down, across) };
        let leading = if self.leading > limit { rows } else { self.leading };
        (Self { rows, cols, leading, ..self }, row + col * self.leading)
    }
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
        let call = Self::between(left, right, target).ok_or_else(strided)?;
        Ok(Some(Self { symmetric: product.is_symmetric(), ..call }))
    }

    /// The arrays of the left operand, the right one and the target.
    pub fn arrays_mut(&mut self) -> [&mut Array; 3] {
        let Self { a, b, c, swapped, .. } = self;
        if *swapped { [b, a, c] } else { [a, b, c] }
    }

    fn inner(self) -> u64 {
        if self.a.transposed { self.a.rows } else { self.a.cols }
    }

    /// The width of the panels in which a symmetric product is computed. Each must still fill the device, which a
    /// narrow one does only if the library can split a long sum.
    pub fn panel_width(self) -> u64 {
        let side = self.c.cols;
        let least = if self.inner() >= LONG_SUM * side { MIN_SPLIT_PANEL } else { MIN_PANEL };
        side.div_ceil((side / least).clamp(1, MAX_PANELS)).next_multiple_of(MIN_SPLIT_PANEL / 2)
    }

    /// Cuts the product so that no count or pitch is over `limit`. A symmetric one is also cut into panels of columns,
    /// which start at the diagonal. The pieces must run in order.
    pub fn pieces(self, limit: u64, panel: u64) -> Vec<Piece> {
        let [[a_rows, a_terms], [b_terms, b_cols], [c_rows, c_cols]] =
            [self.a, self.b, self.c].map(|array| array.max_piece(limit));
        let spans = |count: u64, step: u64| {
            (0..count.max(1)).step_by(step as usize).map(move |start| (start, step.min(count - start)))
        };
        let (inner, side, mut pieces) = (self.inner(), self.c.rows, Vec::new());
        let (height, width) = (a_rows.min(c_rows), b_cols.min(c_cols));
        let is_triangular = self.symmetric && side <= height.min(width);
        for rows in spans(side, height) {
            for cols in spans(self.c.cols, if is_triangular { panel } else { width }) {
                let from = |start: u64| (start, side - start);
                let (rows, end) = (if is_triangular { from(cols.0) } else { rows }, cols.0 + cols.1);
                for terms in spans(inner, a_terms.min(b_terms)) {
                    let parts = [
                        self.a.part(rows, terms, limit),
                        self.b.part(terms, cols, limit),
                        self.c.part(rows, cols, limit),
                    ];
                    let ([a, b, c], offsets) = (parts.map(|part| part.0), parts.map(|part| part.1));
                    let mirror = (is_triangular && end < side && terms.0 + terms.1 == inner)
                        .then(|| [self.c.part(from(end), cols, limit), self.c.part(cols, from(end), limit)]);
                    pieces.push(Piece {
                        gemm: Self { a, b, c, ..self },
                        offsets,
                        accumulates: terms.0 > 0,
                        mirror,
                    });
                }
            }
        }
        pieces
    }

    fn between(left: Steps, right: Steps, target: Steps) -> Option<Self> {
        let swapped = target.column_major().is_none();
        let [a, b, c] =
            if swapped { [right, left, target].map(Steps::transposed) } else { [left, right, target] };
        Some(Self { a: a.array()?, b: b.array()?, c: c.column_major()?, swapped, symmetric: false })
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

    /// Does what the library would do with each piece.
    fn multiply(pieces: &[Piece], power: u32) -> Vec<u64> {
        let mut out: Vec<u64> = vec![u64::MAX; 200];
        for &Piece { gemm: BlasCall { a, b, c, .. }, offsets, accumulates, mirror } in pieces {
            let at = |array: Array, row, col| {
                if array.transposed { col + row * array.leading } else { row + col * array.leading }
            };
            let inner = if a.transposed { a.rows } else { a.cols };
            for (row, col) in (0..c.rows).flat_map(|row| (0..c.cols).map(move |col| (row, col))) {
                let term = |k: u64| {
                    (offsets[0] + at(a, row, k) + 1).pow(2) * (offsets[1] + at(b, k, col) + 1).pow(power)
                };
                let cell = &mut out[(offsets[2] + at(c, row, col)) as usize];
                *cell = (0..inner).map(term).sum::<u64>() + if accumulates { *cell } else { 0 };
            }
            let Some([(from, source), (to, target)]) = mirror else { continue };
            for (row, col) in (0..to.rows).flat_map(|row| (0..to.cols).map(move |col| (row, col))) {
                out[(target + at(to, row, col)) as usize] = out[(source + at(from, col, row)) as usize];
            }
        }
        out
    }

    #[test]
    fn a_product_with_a_count_or_pitch_over_the_limit_is_cut_into_pieces() {
        const LIMIT: u64 = 4;
        for [m, k, n] in (0..27).map(|code| [code % 3, code / 3 % 3, code / 9].map(|index| [1, 3, 9][index]))
        {
            for code in 0..64 {
                let gemm = BlasCall::between(
                    layouts(m, k)[code % 4],
                    layouts(k, n)[code / 4 % 4],
                    layouts(m, n)[code / 16],
                )
                .unwrap();
                let (whole, pieces) = (gemm.pieces(100, 1), gemm.pieces(LIMIT, 1));
                assert!(
                    matches!(whole[..], [Piece { gemm: same, offsets: [0, 0, 0], accumulates: false, .. }] if same == gemm)
                );
                for array in pieces.iter().flat_map(|piece| [piece.gemm.a, piece.gemm.b, piece.gemm.c]) {
                    assert!(
                        array.rows <= array.leading && array.leading <= LIMIT && array.cols <= LIMIT,
                        "{array:?}"
                    );
                }
                assert_eq!(multiply(&pieces, 3), multiply(&whole, 3), "{gemm:?}");
            }
        }
    }

    #[test]
    fn a_symmetric_product_computes_one_triangle_and_mirrors_it() {
        for (code, limit) in (0..16).flat_map(|code| [(code, 4), (code, 12), (code, 100)]) {
            let x = layouts(14, 9)[code % 4];
            let whole = BlasCall::between(x.transposed(), x, layouts(9, 9)[code / 4]).unwrap();
            let pieces = BlasCall { symmetric: true, ..whole }.pieces(limit, 2);
            assert_eq!(multiply(&pieces, 2), multiply(&whole.pieces(100, 2), 2), "{whole:?}");
            let cells: u64 = pieces.iter().map(|piece| piece.gemm.c.rows * piece.gemm.c.cols).sum();
            assert!(limit < 100 || cells == 49, "{cells} cells of 81");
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
