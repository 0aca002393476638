//! The moves that run as routines.

use fuselage_ir::{Func, Op, Routine};

use super::{Grower, MAX_CELLS, TermId, shapes};
use crate::data::{Cells, Data, Input};

impl Grower {
    pub(super) fn routine(&mut self, x: TermId) -> Option<TermId> {
        use Routine::*;
        let (rows, cols) = self.shape(x);
        if self.random.percent(30) {
            return self.factorisation(x);
        }
        let routine = match self.random.within(0..=9) {
            0..=2 => self.random.pick(&[Cumsum, Cumsum, Cumprod, Cummin, Cummax]),
            3 => self.random.pick(&[Median, MedianOfNumbers, ColMedians, ColMediansOfNumbers]),
            4 => self.random.pick(&[Quantile, QuantileOfNumbers]),
            5 if cols > 0 => Order,
            _ => GroupSums,
        };
        let (op, spelling) = (Op::Routine(routine), routine.spelling());
        match routine {
            Quantile | QuantileOfNumbers => {
                let count = self.random.pick(&[1, 3, 7]);
                let p = self.column(count, |seed| Cells::Uniform(seed, 0.0, 1.0));
                self.statement(op, &format!("{spelling}(@, @)"), &[x, p])
            }
            Order => {
                let by = self.random.within(1..=cols);
                let by = self.literal(by as f64);
                let keys = self.statement(Op::Columns, "@[, @:@]", &[x, by, by])?;
                let positions = self.statement(op, "order(@, index.return=TRUE)", &[keys])?;
                if self.terms[x].value.is_sparse() || self.random.percent(30) {
                    return Some(positions);
                }
                self.statement(Op::Gather, "@[@, ]", &[x, positions])
            }
            GroupSums => {
                let count = shapes::count(&mut self.random, MAX_CELLS / cols.max(1)).max(1);
                let groups = self.column(rows, |seed| Cells::Whole(seed, 1.0, count as f64));
                let count = self.literal(count as f64);
                self.statement(op, "groupSums(@, @, @)", &[x, groups, count])
            }
            _ => self.statement(op, &format!("{spelling}(@)"), &[x]),
        }
    }

    /// A solve or a factorisation, of a matrix that is made from the columns of `x` and has a heavy diagonal.
    fn factorisation(&mut self, x: TermId) -> Option<TermId> {
        use Routine::*;
        let side = Some(self.shape(x).1).filter(|&side| side <= 20)?;
        let routine = self.random.pick(&[Solve, Solve, Inverse, LogDet, Cholesky, EigenValues, EigenVectors]);
        let flipped = self.transpose(x)?;
        let square = match routine {
            Solve | Inverse | LogDet => self.partner(|shape| shape == (side, side), (side, side))?,
            _ => self.multiply(flipped, x)?,
        };
        let weights = self.column(side, |seed| Cells::Uniform(seed, 10.0, 40.0));
        let diagonal = self.statement(Op::Diag, "diag(@)", &[weights])?;
        let matrix = self.call(Func::Add, &[square, diagonal])?;
        match routine {
            Solve => self.statement(Op::Routine(Solve), "solve(@, @)", &[matrix, flipped]),
            _ => self.statement(Op::Routine(routine), &format!("{}(@)", routine.spelling()), &[matrix]),
        }
    }

    /// A new input of one column.
    fn column(&mut self, rows: usize, cells: impl Fn(u64) -> Cells) -> TermId {
        let data = Data::new(rows, 1, cells(self.random.bits() % 1_000_000));
        let placement = shapes::placement(&mut self.random, self.precision);
        self.input("i", Input::Matrix(data, placement))
    }
}
