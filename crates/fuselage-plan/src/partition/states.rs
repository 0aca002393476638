//! Aggregates across blocks, as a state of a few small matrices: how it starts and merges. The first matrix is always
//! the aggregate of the rows so far.
//!
//! | Aggregate | Further matrices |
//! |---|---|
//! | matrix product, `groupSums`, `table`, product, minimum, maximum | none |
//! | sum | in f64, the remainder that rounding took from it |
//! | mean | in f64, the sum and its remainder |
//! | variance | one of the cells as a centre, and the mean's distance from the centre |
//! | some rows, by their positions | whether each has been met |
//! | position of an extreme, counted from the first block | the extreme |
//! | top-k | none; for positions, likewise counted, the cells at them |

use fuselage_ir::{Agg, Axis, Builder, Expr, Op, Top};

/// The most cells of picked rows or of a table. Each block has a dense copy of them.
pub(super) const MAX_STATE_CELLS: u64 = 1 << 24;

/// One aggregate or product.
#[derive(Clone, Copy)]
pub(super) struct State {
    pub op: Op,
    /// The rows and columns of its result.
    pub shape: (u64, u64),
    /// The cells that each split row adds to a cell of the result.
    pub width: u64,
    pub sparse: bool,
    /// Whether sums are compensated. Those of f32 need not be, since merges run in f64.
    pub compensated: bool,
}

impl State {
    fn agg(self) -> (Agg, Axis) {
        if let Op::Aggregate(agg, axis) = self.op { (agg, axis) } else { (Agg::Sum, Axis::All) }
    }

    /// Whether it is some of the rows.
    pub fn picks(self) -> bool {
        matches!(self.op, Op::Rows | Op::Gather)
    }

    /// A name for each of its matrices.
    pub fn parts(self) -> &'static [&'static str] {
        match self.agg().0 {
            _ if self.picks() => &["state", "met"],
            _ if matches!(self.op, Op::Top(top) if top.positions) => &["state", "extremes"],
            Agg::Sum if self.compensated => &["state", "remainder"],
            Agg::Mean if self.compensated => &["state", "sum", "remainder"],
            Agg::SumRemainder if self.compensated => &["state", "sum"],
            Agg::Var => &["state", "centre", "shift"],
            Agg::IndexMin | Agg::IndexMax | Agg::LastIndexMin | Agg::LastIndexMax => &["state", "extreme"],
            Agg::Sum | Agg::Mean | Agg::SumRemainder | Agg::Prod | Agg::Min | Agg::Max => &["state"],
        }
    }

    fn cells(self, b: &Builder, rows: Expr) -> Expr {
        if self.width == 1 { rows } else { b.mul(rows, b.literal(self.width as f64)) }
    }

    /// The state of a block of so many rows.
    pub fn start(self, b: &Builder, operands: &[Expr], rows: Expr) -> Vec<Expr> {
        let ((agg, axis), x) = (self.agg(), operands[0]);
        let over = |agg: Agg, cells: Expr| b.call(Op::Aggregate(agg, axis).spelling(), &[cells]);
        match agg {
            _ if let Op::Top(top) = self.op => self.best(b, top, x),
            _ if self.op == Op::Table => vec![b.call("dense", &[b.call("table", operands)])],
            _ if !matches!(self.op, Op::Aggregate(..)) => vec![b.call(self.op.spelling(), operands)],
            Agg::Sum if self.compensated => vec![over(agg, x), over(Agg::SumRemainder, x)],
            Agg::Mean if self.compensated => {
                vec![over(agg, x), over(Agg::Sum, x), over(Agg::SumRemainder, x)]
            }
            Agg::SumRemainder if self.compensated => vec![over(agg, x), over(Agg::Sum, x)],
            Agg::Var => {
                // A rounded mean would lose the spread of large numbers. One of the cells is exact.
                let (centre, cells) = (over(Agg::Max, x), self.cells(b, rows));
                let mut distance = over(Agg::Sum, b.sub(x, centre));
                if self.sparse {
                    let stored = b.call("!=", &[x, b.literal(0.0)]);
                    let zeros = b.sub(cells, over(Agg::Sum, stored));
                    distance = b.sub(over(Agg::Sum, b.mul(stored, b.sub(x, centre))), b.mul(zeros, centre));
                }
                vec![over(agg, x), centre, b.div(distance, cells)]
            }
            Agg::IndexMin | Agg::LastIndexMin => vec![over(agg, x), over(Agg::Min, x)],
            Agg::IndexMax | Agg::LastIndexMax => vec![over(agg, x), over(Agg::Max, x)],
            Agg::Sum | Agg::Mean | Agg::SumRemainder | Agg::Prod | Agg::Min | Agg::Max => vec![over(agg, x)],
        }
    }

    /// The state of a top-k of `x`, which may have fewer than k columns.
    fn best(self, b: &Builder, top: Top, x: Expr) -> Vec<Expr> {
        let k = b.call("min", &[b.literal(self.shape.1 as f64), b.call("ncol", &[x])]);
        let parts = [top, Top { positions: false, ..top }];
        parts[..self.parts().len()].iter().map(|part| b.call(part.spelling(), &[x, k])).collect()
    }

    /// The best of two top-k states. The earlier cells stand first, and so win ties.
    fn best_of_both(self, b: &Builder, top: Top, old: &[Expr], new: &[Expr], before: Expr) -> Vec<Expr> {
        let cells = old.len() - 1;
        let mut state = self.best(b, top, b.call("cbind", &[old[cells], new[cells]]));
        if top.positions {
            // Each row's winners are places in that row of `positions`, which are looked up in one long column.
            let positions = b.call("cbind", &[old[0], b.add(new[0], before)]);
            let [zero, one, rows] = [0, 1, self.shape.0].map(|count| b.literal(count as f64));
            let column = |x| b.call("matrix", &[x, b.call("length", &[x]), one]);
            let starts = b.mul(b.call("seq", &[zero, b.sub(rows, one)]), b.call("ncol", &[positions]));
            let found = b.call("[rows]", &[column(positions), column(b.add(state[0], starts))]);
            state[0] = b.call("matrix", &[found, rows, b.call("ncol", &[state[0]])]);
        }
        state
    }

    /// The state of two runs of rows, one after the other. Each comes with its row count.
    pub fn merge(self, b: &Builder, first: (&[Expr], Expr), second: (&[Expr], Expr)) -> Vec<Expr> {
        let ((old, before), (new, rows)) = (first, second);
        let position = |wins: &str, extreme: &str| {
            let is_nan = |value| b.call("is.nan", &[value]);
            let first_nan = b.call(">", &[is_nan(new[1]), is_nan(old[1])]);
            let replaces = b.call("|", &[first_nan, b.call(wins, &[new[1], old[1]])]);
            vec![
                b.call("ifelse", &[replaces, b.add(new[0], before), old[0]]),
                b.call(extreme, &[old[1], new[1]]),
            ]
        };
        let joined = |function: &str| vec![b.call(function, &[old[0], new[0]])];
        match self.agg().0 {
            _ if self.picks() => {
                vec![b.call("ifelse", &[new[1], new[0], old[0]]), b.call("max", &[old[1], new[1]])]
            }
            _ if let Op::Top(top) = self.op => self.best_of_both(b, top, old, new, before),
            Agg::Sum if self.compensated => add(b, [old[0], old[1]], [new[0], new[1]]).into(),
            Agg::SumRemainder if self.compensated => {
                add(b, [old[1], old[0]], [new[1], new[0]]).into_iter().rev().collect()
            }
            Agg::Sum | Agg::SumRemainder => joined("+"),
            Agg::Mean => {
                let all = b.add(before, rows);
                let mut mean = b.add(b.mul(old[0], b.div(before, all)), b.mul(new[0], b.div(rows, all)));
                let sums = self.compensated.then(|| add(b, [old[1], old[2]], [new[1], new[2]]));
                if let Some([sum, _]) = sums {
                    // The blocks' means are rounded, so they serve only if the sum overflows.
                    mean = b.call("ifelse", &[is_finite(b, sum), b.div(sum, self.cells(b, all)), mean]);
                }
                let mean = b.call("ifelse", &[b.call("==", &[old[0], new[0]]), old[0], mean]);
                [mean].into_iter().chain(sums.into_iter().flatten()).collect()
            }
            Agg::Prod => joined("*"),
            Agg::Min => joined("min"),
            Agg::Max => joined("max"),
            Agg::IndexMin => position("<", "min"),
            Agg::IndexMax => position(">", "max"),
            Agg::LastIndexMin => position("<=", "min"),
            Agg::LastIndexMax => position(">=", "max"),
            Agg::Var => {
                let (one, left, right) = (b.literal(1.0), self.cells(b, before), self.cells(b, rows));
                let (all, gap) = (b.add(left, right), b.add(b.sub(new[1], old[1]), b.sub(new[2], old[2])));
                // Each term is weighed before it is added, since sums of squares could overflow.
                let weight = |cells| b.div(cells, b.sub(all, one));
                let share = |variance, cells| {
                    let several = b.call(">", &[cells, one]);
                    b.call("ifelse", &[several, b.mul(variance, weight(b.sub(cells, one))), b.literal(0.0)])
                };
                let moved = b.mul(gap, b.div(right, all));
                let within = b.add(share(old[0], left), share(new[0], right));
                let variance = b.add(within, b.mul(gap, b.mul(moved, weight(left))));
                vec![variance, old[1], b.add(old[2], moved)]
            }
        }
    }
}

fn is_finite(b: &Builder, value: Expr) -> Expr {
    b.call("<", &[b.call("abs", &[value]), b.literal(f64::INFINITY)])
}

/// Adds two sums, each with its remainder, by Knuth's TwoSum.
fn add(b: &Builder, [left, left_rest]: [Expr; 2], [right, right_rest]: [Expr; 2]) -> [Expr; 2] {
    let sum = b.add(left, right);
    let added = b.sub(sum, left);
    let error = b.add(b.sub(left, b.sub(sum, added)), b.sub(right, added));
    let finite = |value| b.call("ifelse", &[is_finite(b, value), value, b.literal(0.0)]);
    let rest = finite(b.add(error, b.add(left_rest, right_rest)));
    let total = b.add(sum, rest);
    [total, finite(b.sub(rest, b.sub(total, sum)))]
}
