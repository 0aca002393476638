//! Moves that make sums of products, which the optimiser may regroup.

use fuselage_ir::{Agg, Axis, Func, Op};

use super::{Grower, MAX_CELLS, MAX_NOISE, TermId};
use crate::reference::{Format, Value};

impl Grower {
    pub(super) fn make_chain_move(&mut self) -> Option<TermId> {
        let terms = self.candidates(|shape| shape != (1, 1));
        let position =
            if self.random.percent(80) { terms.len().saturating_sub(1) } else { self.random.within(0..=3) };
        let x = terms.get(position).copied().unwrap_or(0);
        let (rows, cols) = self.shape(x);
        match self.random.within(0..=99) {
            0..=29 => self.times(x),
            30..=36 => {
                let side = self.chain_side(cols);
                let left = self.partner(|shape| shape.1 == rows, (side, rows))?;
                self.multiply(left, x)
            }
            37..=44 => {
                let flipped = self.transpose(x)?;
                let (left, right) = self.random.pick(&[(x, flipped), (flipped, x)]);
                self.multiply(left, right)
            }
            45..=49 => self.transpose(x),
            50..=59 => {
                let agg = self.random.pick(&[Agg::Sum, Agg::Sum, Agg::Mean]);
                let axis = self.random.pick(&[Axis::All, Axis::Rows, Axis::Columns]);
                self.statement(Op::Aggregate(agg, axis), &format!("{}(@)", agg.spelling(axis)?), &[x])
            }
            60..=64 if rows == cols => self.statement(Op::Diag, "diag(@)", &[x]),
            60..=67 => self.columns(x),
            68..=77 => {
                let func = self.random.pick(&[Func::Add, Func::Sub, Func::Sub, Func::Mul, Func::Div]);
                let shape = self.random.pick(&[(rows, cols), (rows, 1), (1, cols), (1, 1)]);
                let other = self.partner(|other| other == shape, shape)?;
                let operands = self.random.pick(&[[x, other], [x, other], [other, x]]);
                let combined = self.call(func, &operands)?;
                self.times(combined)
            }
            78..=84 => {
                let side = self.chain_side(rows);
                let factors = [self.matrix(cols, side), self.matrix(cols, side)];
                let products = [self.multiply(x, factors[0])?, self.multiply(x, factors[1])?];
                let func = self.random.pick(&[Func::Add, Func::Sub]);
                self.call(func, &products)
            }
            85..=89 if cols * cols <= MAX_CELLS => {
                let column = self.partner(|shape| shape == (cols, 1), (cols, 1))?;
                let diagonal = self.statement(Op::Diag, "diag(@)", &[column])?;
                self.multiply(x, diagonal)
            }
            90..=92 => {
                let side = self.chain_side(rows);
                let operands = [1.0, cols as f64, side as f64].map(|number| self.literal(number));
                let ones = self.statement(Op::Fill, "matrix(@, rows=@, cols=@)", &operands)?;
                self.multiply(x, ones)
            }
            93..=96 => {
                let widened = self.cbind(x)?;
                self.times(widened)
            }
            _ => self.map(x),
        }
    }

    /// Whether a row of `a` and a column of `b` are both left over from cancellation. The reference bounds the error of
    /// the written order, and their product in another order has that of the terms before they cancelled.
    pub(super) fn meets_cancellations(&self, a: TermId, b: TermId) -> bool {
        let worst = |term: TermId, along_rows: bool| {
            let Value { rows, cols, cells, .. } = &self.terms[term].value;
            let mut lines = vec![(0.0, 0.0); if along_rows { *rows } else { *cols }];
            for (at, cell) in cells.iter().enumerate() {
                let line = &mut lines[if along_rows { at / cols } else { at % cols }];
                *line = (line.0 + cell.noise, line.1 + cell.value.abs());
            }
            lines.into_iter().map(|(noise, size): (f64, f64)| noise / size).fold(0.0, f64::max)
        };
        self.chains
            && worst(a, true) * worst(b, false) > (MAX_NOISE * Format::of(self.precision).tolerance).powi(2)
    }

    fn times(&mut self, x: TermId) -> Option<TermId> {
        let (rows, cols) = self.shape(x);
        let side = self.chain_side(rows);
        let right = self.partner(|shape| shape.0 == cols, (cols, side))?;
        self.multiply(x, right)
    }

    /// Widths far apart make the order of a chain matter, and `square` gives the product a diagonal.
    fn chain_side(&mut self, square: usize) -> usize {
        self.random.pick(&[1, 1, 2, 3, 20, 37, 70, square])
    }
}
