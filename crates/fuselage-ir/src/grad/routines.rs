//! The derivatives of running totals, quantiles and sums by group.

use super::adjoint::Adjoint;
use super::tape::Term;
use super::{Backward, factors};
use crate::{Agg, Axis, Dim, Func, Op, Routine, Selection, Shape};

/// Sends the operands of `y` their shares of its adjoint `g`.
pub(super) fn pull_back<'t>(routine: Routine, y: Term<'t>, g: Adjoint<'t>, to: &mut Backward<'t>) {
    let x = y.arg(0);
    match routine {
        Routine::Cumsum => to.send(x, || g.through_all(y, sums_from_below)),
        Routine::Cumprod => to.send(x, || g.through_all(y, |g| running_product(x, y, g))),
        Routine::Cummin | Routine::Cummax => to.send(x, || g.through_all(y, |g| running_extreme(x, y, g))),
        Routine::GroupSums => to.send(x, || g.through_all(y, |g| gather(g, y.arg(1)))),
        Routine::Quantile | Routine::QuantileOfNumbers => quantiles(x, y, g, to),
        Routine::Median | Routine::MedianOfNumbers | Routine::ColMedians | Routine::ColMediansOfNumbers => {
            let axis = if Selection::of(routine).of_columns { Axis::Columns } else { Axis::All };
            to.send(x, || g.times(Neighbours::of(x, y, axis).slopes(y.tape.literal(0.5))));
        }
        // Positions have no slope.
        Routine::Order | Routine::Kept => {}
        Routine::Solve => factors::solution(y, g, to),
        Routine::Inverse => to.send(x, || factors::inverse(y, g)),
        Routine::LogDet => to.send(x, || factors::log_determinant(y, g)),
        Routine::Cholesky => to.send(x, || factors::cholesky(y, g)),
        Routine::EigenValues => to.send(x, || factors::eigenvalues(y, g)),
        Routine::EigenVectors => to.send(x, || factors::eigenvectors(y, g)),
        Routine::Grouping(_)
        | Routine::EntrySums
        | Routine::Lu
        | Routine::LuSolve { .. }
        | Routine::Eigen => {
            unreachable!("only plans have {routine:?}")
        }
    }
}

/// The transpose of taking the rows at `positions` from `x`, applied to `g`.
pub(super) fn scatter<'t>(g: Term<'t>, positions: Term<'t>, x: Term<'t>) -> Term<'t> {
    g.tape.push(Op::Routine(Routine::GroupSums), &[g, positions, x.sizes()[0]], x.shape())
}

/// The same, where each row of `x` has its own row of `positions` among its columns.
pub(super) fn scatter_in_rows<'t>(g: Term<'t>, positions: Term<'t>, x: Term<'t>) -> Term<'t> {
    let (one, [rows, cols]) = (x.tape.literal(1.0), x.sizes());
    let row = x.tape.push(Op::Seq, &[one, rows, one], x.shape().reduced(Axis::Rows));
    let [g, cells, all] = [g, (row - 1.0) * cols + positions, x].map(|matrix| as_row(matrix).t());
    reshaped(scatter(g, cells, all), x)
}

fn dense(x: Term) -> Term {
    if x.is_sparse() { x.tape.apply(Op::Dense, &[x]) } else { x }
}

fn gather<'t>(x: Term<'t>, positions: Term<'t>) -> Term<'t> {
    x.tape.apply(Op::Gather, &[dense(x), positions])
}

fn running(routine: Routine, x: Term) -> Term {
    x.tape.push(Op::Routine(routine), &[x], x.shape())
}

/// Running totals from the last row up.
fn from_below(routine: Routine, x: Term) -> Term {
    let reversed = |cells| x.tape.apply(Op::Rev, &[cells]);
    reversed(running(routine, reversed(dense(x))))
}

fn sums_from_below(x: Term) -> Term {
    from_below(Routine::Cumsum, x)
}

/// A zero cannot be divided out, so its slope is the product of the other cells. A single other zero is taken from its
/// cell, so that the second derivative finds it.
fn running_product<'t>(x: Term<'t>, y: Term<'t>, g: Term<'t>) -> Term<'t> {
    let is_zero = x.with(Func::Eq, 0.0);
    let (nonzeros, zeros) = (is_zero.choose(1.0, x), is_zero.choose(x, 0.0));
    let (count, terms) =
        (running(Routine::Cumsum, is_zero), g.with(Func::Chain, running(Routine::Cumprod, nonzeros)));
    let [alone, paired] = [1.0, 2.0].map(|zeros| count.with(Func::Eq, zeros).choose(terms, 0.0));
    let at_zero = sums_from_below(alone + paired.with(Func::Chain, running(Routine::Cumsum, zeros)))
        - zeros.with(Func::Chain, sums_from_below(paired));
    is_zero.choose(at_zero, sums_from_below(g.with(Func::Chain, y)) / nonzeros)
}

/// A *plateau* is a run of rows with one running extreme. Each of its rows shares its slope among the cells so far that
/// equal the extreme.
fn running_extreme<'t>(x: Term<'t>, y: Term<'t>, g: Term<'t>) -> Term<'t> {
    let (tape, shape, [rows, cols]) = (y.tape, y.shape(), y.sizes());
    let one = tape.literal(1.0);
    let count_to = |end, rows| tape.push(Op::Seq, &[one, end, one], Shape { rows, cols: Dim::ONE });
    let (row, wins) = (count_to(rows, shape.rows), x.with(Func::Eq, y));
    let differs =
        |other: Term<'t>| y.with(Func::Ne, gather(y, other)).with(Func::Or, row.with(Func::Eq, other));
    let (starts, ends) =
        (differs((row - 1.0).with(Func::Max, 1.0)), differs((row + 1.0).with(Func::Min, rows)));
    let all_winners = running(Routine::Cumsum, wins);
    let shares = g.with(
        Func::Chain,
        1.0 / (all_winners - running(Routine::Cummax, starts.choose(all_winners - 1.0, -1.0))),
    );

    let (below, end) = (sums_from_below(shares), from_below(Routine::Cummin, ends.choose(row, rows)));
    let cell = (end - 1.0) * cols + count_to(cols, shape.cols).t();
    let after = gather(as_row(below - shares).t(), as_row(cell).t());
    wins.choose(below - reshaped(after, y), 0.0)
}

/// All cells of `x` in one row. A reshape fixes the counts, so the plan is for those of this call.
fn as_row(x: Term) -> Term {
    let ([rows, cols], shape) = (x.sizes(), x.shape());
    if shape.is_vector() {
        return if shape.rows == Dim::ONE { dense(x) } else { dense(x).t() };
    }
    let cells = x.tape.count(shape.rows) * x.tape.count(shape.cols);
    x.tape.fill(
        dense(x),
        [x.tape.literal(1.0), rows * cols],
        Shape { rows: Dim::ONE, cols: Dim::Fixed(cells) },
    )
}

/// The cells of a row or a column in the shape of `like`.
fn reshaped<'t>(cells: Term<'t>, like: Term<'t>) -> Term<'t> {
    match cells.shape() {
        shape if shape == like.shape() => cells,
        shape if shape.transposed() == like.shape() => cells.t(),
        _ => cells.tape.fill(cells, like.sizes(), like.shape()),
    }
}

/// The cells of `x` that its quantiles `y` lie between.
struct Neighbours<'t> {
    x: Term<'t>,
    axis: Axis,
    low: Term<'t>,
    high: Term<'t>,
}

impl<'t> Neighbours<'t> {
    fn of(x: Term<'t>, y: Term<'t>, axis: Axis) -> Self {
        let low = x.with(Func::Le, y).choose(x, f64::NEG_INFINITY).aggregate(Agg::Max, axis);
        Self { x, axis, low, high: x.with(Func::Ge, y).choose(x, f64::INFINITY).aggregate(Agg::Min, axis) }
    }

    /// The slope by each cell, if `high` has this share. Equal cells share their slope evenly.
    fn slopes(&self, share: Term<'t>) -> Term<'t> {
        let part = |neighbour: Term<'t>, share: Term<'t>| {
            let equals = self.x.with(Func::Eq, neighbour);
            equals.choose(share / equals.sum(self.axis), 0.0)
        };
        part(self.low, 1.0 - share) + part(self.high, share)
    }
}

/// Each probability has a row, and each cell a column.
fn quantiles<'t>(x: Term<'t>, y: Term<'t>, g: Adjoint<'t>, to: &mut Backward<'t>) {
    if x.shape().is_empty() {
        return;
    }
    let neighbours = Neighbours::of(as_row(x), y, Axis::Rows);
    let gap = neighbours.high - neighbours.low;
    let steps = x.with(Func::Eq, x).sum(Axis::All) - 1.0;
    to.send(y.arg(1), || g.times(steps).times(gap));
    to.send(x, || {
        // The share is that of `y` on its way from `low` to `high`, and moves only with `p`.
        let p = y.arg(1);
        let share = gap.with(Func::Gt, 0.0).choose((y - neighbours.low) / gap, 0.0).detached()
            + steps * (p - p.detached());
        g.through_all(y, |g| reshaped(g.with(Func::Chain, neighbours.slopes(share)).sum(Axis::Columns), x))
    });
}
