//! Aggregates across blocks, as a state of a few small matrices: how it starts, merges and finishes.
//!
//! | Aggregate | State |
//! |---|---|
//! | sum, mean, matrix product | the sum |
//! | product, minimum, maximum | itself |
//! | variance | itself, one of the cells as a centre, and the mean's distance from the centre |
//! | position of an extreme | itself, counted from the first block, and the extreme |

use fuselage_ir::{Agg, Axis, Builder, Expr, Op};

/// One aggregate or product.
#[derive(Clone, Copy)]
pub(super) struct State {
    pub op: Op,
    /// The cells that each split row adds to a cell of the result.
    pub width: u64,
    pub sparse: bool,
}

impl State {
    fn agg(self) -> (Agg, Axis) {
        if let Op::Aggregate(agg, axis) = self.op { (agg, axis) } else { (Agg::Sum, Axis::All) }
    }

    /// A name for each of its matrices.
    pub fn parts(self) -> &'static [&'static str] {
        match self.agg().0 {
            Agg::Var => &["state", "centre", "shift"],
            agg if agg.is_index() => &["state", "extreme"],
            _ => &["state"],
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
            _ if self.op == Op::MatMul => vec![b.matmul(x, operands[1])],
            Agg::Mean => vec![over(Agg::Sum, x)],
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
            Agg::Sum | Agg::Prod | Agg::Min | Agg::Max => vec![over(agg, x)],
        }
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
            Agg::Sum | Agg::Mean => joined("+"),
            Agg::Prod => joined("*"),
            Agg::Min => joined("min"),
            Agg::Max => joined("max"),
            Agg::IndexMin => position("<", "min"),
            Agg::IndexMax => position(">", "max"),
            Agg::LastIndexMin => position("<=", "min"),
            Agg::LastIndexMax => position(">=", "max"),
            Agg::Var => {
                let (one, left, right) = (b.literal(1.0), self.cells(b, before), self.cells(b, rows));
                let squares = |variance, cells| {
                    let several = b.call(">", &[cells, one]);
                    b.call("ifelse", &[several, b.mul(variance, b.sub(cells, one)), b.literal(0.0)])
                };
                let (all, gap) = (b.add(left, right), b.add(b.sub(new[1], old[1]), b.sub(new[2], old[2])));
                let moved = b.mul(gap, b.div(right, all));
                let within = b.add(squares(old[0], left), squares(new[0], right));
                let between = b.mul(b.mul(gap, moved), left);
                vec![b.div(b.add(within, between), b.sub(all, one)), old[1], b.add(old[2], moved)]
            }
        }
    }

    /// The aggregate of so many rows, from the first matrix of their state.
    pub fn finish(self, b: &Builder, state: Expr, rows: Expr) -> Expr {
        if self.agg().0 == Agg::Mean { b.div(state, self.cells(b, rows)) } else { state }
    }
}
