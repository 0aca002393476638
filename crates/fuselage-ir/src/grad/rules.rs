//! The derivative of each operation: the share of its adjoint that it sends to each operand.

use super::adjoint::Adjoint;
use super::tape::Term;
use super::{Backward, index, routines, shift, slopes};
use crate::{Agg, Axis, Dim, Func, Op, Shape, Top};

/// The largest k of a top-k whose derivative is cellwise work, with a term for each of the k cells. A longer one is stored.
const MAX_TOP_TERMS: u64 = 256;

/// Sends the operands of `y` their shares of its adjoint `g`.
///
/// For an operation that is linear in an operand, the share is `g.through_all(y, |g| ...)` with the transposed map.
pub(super) fn pull_back<'t>(y: Term<'t>, g: Adjoint<'t>, to: &mut Backward<'t>) {
    let args = y.args();
    match y.op() {
        Op::Input(_) | Op::Literal(_) | Op::Nrow | Op::Ncol | Op::Detach => {}
        Op::Grad | Op::AsScalar | Op::Trace => unreachable!("a tape has its steps instead"),
        Op::Variable | Op::Dense => to.send(args[0], || g),
        Op::Sparse if args[1].op() == Op::Detach && args[1].arg(0) == args[0] => to.send(args[0], || g),
        Op::Sparse => to.send(args[0], || g.times(args[1].with(Func::Ne, 0.0))),
        Op::Table => index::pull_back(y, g, to),
        Op::Map(Func::IfElse) if shift::guards_infinite_peak(y) => to.send(args[2], || g),
        Op::Map(Func::Min | Func::Max) if args[0].op() == y.op() => extreme_of_several(y, g, to),
        Op::Map(_) if let Some(x) = slopes::softplus_operand(y) => {
            to.send(x, || g.times(x.map(Func::Sigmoid)))
        }
        Op::Map(func) => {
            for (position, &arg) in args.iter().enumerate() {
                to.send(arg, || match slopes::of_function(func, y, position) {
                    Some(factors) => g.for_operand(y, arg, &factors),
                    None => g.times(0.0),
                });
            }
        }
        Op::Aggregate(agg, axis) => to.send(args[0], || match slopes::of_aggregate(agg, axis, y) {
            Some(factors) => factors.into_iter().fold(g, Adjoint::times),
            None => g.times(0.0),
        }),
        Op::Transpose => to.send(args[0], || g.through(Term::t)),
        Op::MatMul => {
            to.send(args[0], || times_transpose(g, args[1], args[0].op() == Op::Transpose));
            to.send(args[1], || transpose_times(args[0], g, args[1].op() == Op::Transpose));
        }
        Op::Routine(routine) => routines::pull_back(routine, y, g, to),
        Op::Top(top) if top.positions || y.shape().is_empty() => {}
        Op::Top(top) => to.send(args[0], || at_best_cells(top, y, g)),
        Op::SqDist => distances(y, g, to),
        Op::Cbind => cbind(y, g, to),
        Op::Rows | Op::Gather | Op::Replace | Op::Rbind | Op::Rev | Op::Reshape => index::pull_back(y, g, to),
        Op::LowerTri | Op::UpperTri | Op::Philox => index::pull_back(y, g, to),
        Op::Columns if args[1].as_literal().and(args[2].as_literal()).is_none() => index::pull_back(y, g, to),
        Op::Fill if args[0].shape() != Shape::SCALAR => index::pull_back(y, g, to),
        Op::Columns if to.shows_sparse_variable(y) => {
            to.send(args[0], || {
                g.times(y.with(Func::Ne, 0.0)).through_all(y, |g| between_zero_columns(g, y))
            });
        }
        Op::Columns => to.send(args[0], || g.through_all(y, |g| between_zero_columns(g, y))),
        Op::Diag => to.send(args[0], || diagonal(y, g)),
        Op::Fill => to.send(args[0], || g.summed(Axis::All, y)),
        Op::Seq => {
            to.send(args[0], || g.summed(Axis::All, y));
            if let Some(&step) = args.get(2) {
                to.send(step, || g.times(((y - args[0]) / step).map(Func::Round)).summed(Axis::All, y));
            }
        }
    }
}

/// The shares of a node, added up. Before a product, sparse shares, rows and columns stay apart unless another share is
/// a dense matrix already: each has a cheap product, and their sum has not.
pub(super) fn gathered<'t>(node: Term<'t>, shares: Vec<Adjoint<'t>>) -> Vec<Adjoint<'t>> {
    let kind = |share: &Adjoint| (share.shape(), share.is_sparse());
    let stay_apart = matches!(node.op(), Op::MatMul | Op::Transpose)
        && !node.shape().is_vector()
        && shares.iter().all(|share| kind(share) != (node.shape(), false));
    let mut groups: Vec<Vec<Adjoint>> = Vec::new();
    for share in shares {
        match groups.iter_mut().find(|group| !stay_apart || kind(&group[0]) == kind(&share)) {
            Some(group) => group.push(share),
            None => groups.push(vec![share]),
        }
    }
    groups.into_iter().map(|group| Adjoint::sum(node.tape, group)).collect()
}

/// `left %*% right`. `turned` gives it as a transpose, for a reader that transposes it again.
fn product<'t>(left: Term<'t>, right: Term<'t>, turned: bool) -> Term<'t> {
    if turned { right.t().matmul(left.t()).t() } else { left.matmul(right) }
}

/// `g %*% t(b)`. If all columns of `g` are the same, one of them meets the sums of those of `b`.
fn times_transpose<'t>(g: Adjoint<'t>, b: Term<'t>, turned: bool) -> Adjoint<'t> {
    let b = if g.shape().cols == Dim::ONE { b.sum(Axis::Rows) } else { b };
    if g.shape().cols == Dim::ONE && (g.shape().rows == Dim::ONE || b.shape() == Shape::SCALAR) {
        g.times(b.t())
    } else {
        g.with_numbers_inside().through(|g| product(g, b.t(), turned))
    }
}

/// `t(a) %*% g`, likewise.
fn transpose_times<'t>(a: Term<'t>, g: Adjoint<'t>, turned: bool) -> Adjoint<'t> {
    let a = if g.shape().rows == Dim::ONE { a.sum(Axis::Columns) } else { a };
    if g.shape().rows == Dim::ONE && (g.shape().cols == Dim::ONE || a.shape() == Shape::SCALAR) {
        g.times(a.t())
    } else {
        g.with_numbers_inside().through(|g| product(a.t(), g, turned))
    }
}

/// `max(a, b, c, ...)` is a chain of maxima of two. All operands that equal the result get the same share.
fn extreme_of_several<'t>(y: Term<'t>, g: Adjoint<'t>, to: &mut Backward<'t>) {
    let (mut first, mut operands) = (y, Vec::new());
    while first.op() == y.op() {
        operands.push(first.arg(1));
        first = first.arg(0);
    }
    let wins = |operand: Term<'t>| operand.with(Func::Eq, y);
    let part = 1.0 / operands.iter().fold(wins(first), |count, &operand| count + wins(operand));
    for operand in operands.into_iter().chain([first]) {
        to.send(operand, || g.for_operand(y, operand, &[wins(operand), part]));
    }
}

/// The share of `x` in `sqDist(x, z)` is `2 * (rowSums(g) * x - g %*% z)`, and that of `z` is its mirror image.
fn distances<'t>(y: Term<'t>, g: Adjoint<'t>, to: &mut Backward<'t>) {
    let (x, z) = (y.arg(0), y.arg(1));
    // The two terms cancel less about a centre among the points.
    let centre = (!x.is_sparse() && !z.is_sparse()).then(|| z.aggregate(Agg::Mean, Axis::Columns).detached());
    let moved = |points: Term<'t>| centre.map_or(points, |centre| points - centre);
    // Where two points are equal their difference is an exact 0, which must outlast the infinite slope of a root.
    let g = g.through(|g| match has_pole(g, 8) {
        true => g.with(Func::Chain, y.with(Func::Or, g.map(Func::Abs).with(Func::Lt, f64::INFINITY))),
        false => g,
    });
    let share = |g: Adjoint<'t>, pairs: Term<'t>, own: Term<'t>, others: Term<'t>| {
        let pulls = times_transpose(g, moved(others).t(), false).times(-1.0);
        Adjoint::sum(y.tape, vec![g.summed(Axis::Rows, pairs).times(moved(own)), pulls]).times(2.0)
    };
    to.send(x, || share(g, y, x, z));
    to.send(z, || share(g.through(Term::t), y.t(), z, x));
}

/// Whether a derivative's cellwise work on whole matrices divides or takes a power, or is too deep to tell.
fn has_pole(value: Term, depth: usize) -> bool {
    match value.op() {
        _ if value.is_written() || value.shape().is_vector() => false,
        Op::Map(Func::Div | Func::Pow) => true,
        Op::Map(_) | Op::Transpose => {
            depth == 0 || value.args().into_iter().any(|arg| has_pole(arg, depth - 1))
        }
        _ => false,
    }
}

fn columns(matrix: Term, first: u64, width: u64) -> Term {
    let (tape, shape) = (matrix.tape, Shape { cols: Dim::Fixed(width), ..matrix.shape() });
    tape.push(
        Op::Columns,
        &[matrix, tape.literal((first + 1) as f64), tape.literal((first + width) as f64)],
        shape,
    )
}

/// Each cell of `g` in the place from which the top-k `y` took its cell, and zeros elsewhere.
fn at_best_cells<'t>(top: Top, y: Term<'t>, g: Adjoint<'t>) -> Adjoint<'t> {
    let (tape, x) = (y.tape, y.arg(0));
    let positions = tape.push(Op::Top(Top { positions: true, ..top }), &y.args(), y.shape());
    if y.shape().cols.fixed() > Some(MAX_TOP_TERMS) {
        return g.through_all(y, |g| routines::scatter_in_rows(g, positions, x));
    }
    let shape = Shape { rows: x.shape().cols, cols: Dim::ONE };
    let own = tape.push(Op::Seq, &[tape.literal(1.0), x.count(Axis::Rows), tape.literal(1.0)], shape).t();
    g.through_all(y, |g| {
        let (g, ranks) = (
            if g.is_sparse() { tape.apply(Op::Dense, &[g]) } else { g },
            0..y.shape().cols.fixed().expect("inference fixes k"),
        );
        ranks.fold(tape.literal(0.0), |rest, rank| {
            own.with(Func::Eq, columns(positions, rank, 1)).choose(columns(g, rank, 1), rest)
        })
    })
}

fn cbind<'t>(y: Term<'t>, g: Adjoint<'t>, to: &mut Backward<'t>) {
    let mut first = 0;
    for part in y.args() {
        let width = part.shape().cols.fixed().expect("inference fixes the widths");
        to.send(part, || {
            let g = g.through(|g| if g.shape().cols == Dim::ONE { g } else { columns(g, first, width) });
            if part.shape().rows == y.shape().rows { g } else { g.summed(Axis::Columns, y) }
        });
        first += width;
    }
}

/// `g` in the place of the columns `y`, in a matrix of zeros like the one that they were taken from.
fn between_zero_columns<'t>(g: Term<'t>, y: Term<'t>) -> Term<'t> {
    let (tape, whole) = (y.tape, y.arg(0));
    let width = |value: Term| value.shape().cols.fixed().expect("inference fixes the widths");
    let before = y.arg(1).as_literal().expect("these columns start at a literal") as u64 - 1;
    let zeros = |first: u64, cols: u64| {
        let (sizes, shape) = ([whole.sizes()[0], tape.literal(cols as f64)], whole.shape());
        (cols > 0).then(|| match g.is_sparse() && whole.is_sparse() {
            true => columns(whole, first, cols).with(Func::Chain, 0.0).detached(),
            false => tape.fill(tape.literal(0.0), sizes, Shape { cols: Dim::Fixed(cols), ..shape }),
        })
    };
    let after = before + width(y);
    let parts = [zeros(0, before), Some(g), zeros(after, width(whole) - after)];
    tape.apply(Op::Cbind, &Vec::from_iter(parts.into_iter().flatten()))
}

fn diagonal<'t>(y: Term<'t>, g: Adjoint<'t>) -> Adjoint<'t> {
    let diag = |value| y.tape.apply(Op::Diag, &[value]);
    match g.shape() {
        _ if y.arg(0).shape().cols != Dim::ONE => g.through_all(y, diag),
        Shape { cols: Dim::ONE, .. } => g,
        Shape { rows: Dim::ONE, .. } => g.through(Term::t),
        _ => g.through(diag),
    }
}
