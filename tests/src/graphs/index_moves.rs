//! The moves that pick, place or draw cells by their positions.

use fuselage_ir::{Func, Op};

use super::{Grower, MAX_CELLS, TermId, shapes};
use crate::data::{Cells, Data, Input};

impl Grower {
    pub(super) fn index(&mut self, x: TermId) -> Option<TermId> {
        let (rows, cols) = self.shape(x);
        if rows * cols == 0 {
            return None;
        }
        match self.random.within(0..=13) {
            0 | 1 => {
                let [first, last] = self.range(rows);
                self.statement(Op::Rows, "@[@:@, ]", &[x, first, last])
            }
            2 => {
                let [first, last] = self.range(cols);
                self.statement(Op::Columns, "@[, @:@]", &[x, first, last])
            }
            3 | 4 => {
                let positions = self.positions(rows, cols, x)?;
                self.statement(Op::Gather, "@[@, ]", &[x, positions])
            }
            5 => {
                let positions = self.positions(cols, rows, x)?;
                self.statement(Op::Columns, "@[, @]", &[x, positions, positions])
            }
            6..=8 => self.replace(x),
            9 => {
                let count = self.random.within(0..=3);
                let other = self.partner(|shape| shape.1 == cols, (count, cols))?;
                let parts = self.random.pick(&[[x, other], [other, x]]);
                self.statement(Op::Rbind, "rbind(@, @)", &parts)
            }
            10 => self.statement(Op::Rev, "rev(@)", &[x]),
            11 => {
                let widths: Vec<usize> =
                    (1..=rows * cols).filter(|width| (rows * cols).is_multiple_of(*width)).collect();
                let width = self.random.pick(&widths);
                let counts = [rows * cols / width, width].map(|count| self.literal(count as f64));
                self.statement(Op::Fill, "matrix(@, @, @)", &[x, counts[0], counts[1]])
            }
            12 => {
                let op = self.random.pick(&[Op::LowerTri, Op::UpperTri]);
                let flags = [50, 80]
                    .map(|share| f64::from(self.random.percent(share)))
                    .map(|flag| self.literal(flag));
                self.statement(op, &format!("{}(@, @, @)", op.spelling()), &[x, flags[0], flags[1]])
            }
            _ => {
                let counts =
                    [self.statement(Op::Nrow, "nrow(@)", &[x])?, self.statement(Op::Ncol, "ncol(@)", &[x])?];
                let (skipped, seed) = (self.random.pick(&[0, 0, 5]), self.random.within(0..=999));
                let args = [counts[0], counts[1], self.literal(f64::from(skipped)), self.whole(seed)];
                let draw = self.statement(Op::Philox, "philox(@, @, @, @)", &args)?;
                self.call(Func::Mul, &[x, draw])
            }
        }
    }

    /// A literal, or an input that is a number.
    fn whole(&mut self, number: usize) -> TermId {
        if self.random.percent(50) {
            self.literal(number as f64)
        } else {
            self.input("n", Input::Number(number as f64))
        }
    }

    fn range(&mut self, count: usize) -> [TermId; 2] {
        let first = if self.random.percent(20) { 1 } else { self.random.within(1..=count) };
        let anywhere = self.random.within(first..=count);
        [first, self.random.pick(&[first, anywhere, anywhere, count])].map(|end| self.whole(end))
    }

    /// A column of positions among `count`, each of which takes so many cells of `x`.
    fn positions(&mut self, count: usize, cells: usize, x: TermId) -> Option<TermId> {
        let other = shapes::count(&mut self.random, MAX_CELLS / cells);
        let (length, seed) = (self.random.pick(&[count, other]), self.random.bits() % 1_000_000);
        // Computed positions of a sparse matrix would need a stage of their own, which only an engine has.
        if self.random.percent(25) && !self.terms[x].value.is_sparse() {
            let ends = [self.whole(count), self.literal(1.0)];
            return self.statement(Op::Seq, "seq(@, @)", &ends);
        }
        let placement = shapes::placement(&mut self.random, self.precision);
        Some(self.input(
            "i",
            Input::Matrix(Data::new(length, 1, Cells::Whole(seed, 1.0, count as f64)), placement),
        ))
    }

    /// A table with the shape of `x`.
    pub(super) fn table(&mut self, x: TermId) -> Option<TermId> {
        let ((rows, cols), length) = (self.shape(x), self.random.pick(&[1, 9, 700]));
        let [i, j] = [rows, cols].map(|count| {
            let cells = Cells::Whole(self.random.bits() % 1_000_000, 1.0, count as f64);
            let placement = shapes::placement(&mut self.random, self.precision);
            self.input("i", Input::Matrix(Data::new(length, 1, cells), placement))
        });
        let weights = if self.random.percent(30) { self.literal(2.0) } else { self.dense_matrix(length, 1) };
        let [rows, cols] = [rows, cols].map(|count| self.whole(count));
        self.statement(Op::Table, "table(@, @, @, @, @)", &[i, j, weights, rows, cols])
    }

    /// Replaces a block by a number, by another matrix, or by work on a block of `x` itself.
    fn replace(&mut self, x: TermId) -> Option<TermId> {
        let (rows, cols) = self.shape(x);
        let ([top, bottom], [left, right]) = (self.range(rows), self.range(cols));
        let length = |first: TermId, last: TermId| {
            (self.terms[last].value.cells[0].value - self.terms[first].value.cells[0].value) as usize + 1
        };
        let block = (length(top, bottom), length(left, right));
        let value = match self.random.within(0..=3) {
            0 => self.literal(7.0),
            1 => self.partner(|shape| shape == block, block)?,
            way => {
                let [first, last] =
                    if way == 2 { [top, bottom] } else { [1, block.0].map(|end| self.whole(end)) };
                let part = self.statement(Op::Rows, "@[@:@, ]", &[x, first, last])?;
                let part = self.statement(Op::Columns, "@[, @:@]", &[part, left, right])?;
                if self.random.percent(30) { part } else { self.map(part)? }
            }
        };
        self.statement(Op::Replace, "`[<-`(@, @, @, @, @, @)", &[x, value, top, bottom, left, right])
    }
}
