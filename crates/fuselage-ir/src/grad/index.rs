//! The derivatives of indexing. Each operation moves cells, so its adjoint moves them back.

use super::Backward;
use super::adjoint::Adjoint;
use super::routines::scatter;
use super::tape::Term;
use crate::{Axis, Dim, Op, Shape};

/// Sends the operands of `y` their shares of its adjoint `g`.
pub(super) fn pull_back<'t>(y: Term<'t>, g: Adjoint<'t>, to: &mut Backward<'t>) {
    let (tape, args) = (y.tape, y.args());
    let (x, zero, one) = (args[0], tape.literal(0.0), tape.literal(1.0));
    let moved = |back: &dyn Fn(Term<'t>) -> Term<'t>| {
        g.through_all(y, |g| back(if g.is_sparse() { tape.apply(Op::Dense, &[g]) } else { g }))
    };
    let replaced = |whole: Term<'t>, value, ends: &[Term<'t>]| {
        tape.apply(Op::Replace, &[&[whole, value], ends].concat())
    };
    let [rows, cols] = x.sizes();
    match y.op() {
        Op::Rows | Op::Gather | Op::Columns if args[1].is_known() => {
            let (first, last) = (args[1], args[args.len() - 1]);
            let ends =
                if y.op() == Op::Columns { [one, rows, first, last] } else { [first, last, one, cols] };
            to.send(x, || moved(&|g| replaced(zero.spread(x), g, &ends)));
        }
        Op::Gather => to.send(x, || moved(&|g| scatter(g, args[1], x))),
        Op::Columns => to.send(x, || moved(&|g| scatter(g.t(), args[1], x.t()).t())),
        Op::Replace => {
            to.send(x, || moved(&|g| replaced(g, zero, &args[2..])));
            to.send(args[1], || match args[1].shape() {
                // The block's own shape is not at hand, so its cells are picked by a mask.
                Shape::SCALAR => g.times(replaced(zero.spread(x), one, &args[2..])).summed(Axis::All, y),
                block => moved(&|g| {
                    let band =
                        tape.push(Op::Rows, &[g, args[2], args[3]], Shape { rows: block.rows, ..y.shape() });
                    if block.cols == y.shape().cols {
                        band
                    } else {
                        tape.push(Op::Columns, &[band, args[4], args[5]], block)
                    }
                }),
            });
        }
        Op::Rbind => {
            let mut before = 0;
            for part in args {
                let count = part.shape().rows.fixed().expect("inference fixes the row counts");
                let ends = [before + 1, before + count].map(|end| tape.literal(end as f64));
                let shape = Shape { rows: Dim::Fixed(count), ..y.shape() };
                to.send(part, || {
                    moved(&|g| {
                        let band = tape.push(Op::Rows, &[g, ends[0], ends[1]], shape);
                        if part.shape() == shape { band } else { band.sum(Axis::Rows) }
                    })
                });
                before += count;
            }
        }
        Op::Table => to.send(args[2], || {
            let cells = y.shape().rows.fixed().zip(y.shape().cols.fixed()).map(|(rows, cols)| rows * cols);
            let shares = moved(&|g| {
                let (count, shape) = (
                    args[3] * args[4],
                    Shape { rows: cells.map_or(y.shape().rows, Dim::Fixed), cols: Dim::ONE },
                );
                tape.apply(
                    Op::Gather,
                    &[tape.fill(g, [count, one], shape), (args[0] - one) * args[4] + args[1]],
                )
            });
            if args[2].shape() == args[0].shape() {
                shares
            } else {
                shares.through(|shares| shares.sum(Axis::All))
            }
        }),
        Op::Rev => to.send(x, || moved(&|g| tape.apply(Op::Rev, &[g]))),
        Op::Fill => to.send(x, || moved(&|g| tape.fill(g, [rows, cols], x.shape()))),
        Op::LowerTri | Op::UpperTri if args[2].as_literal() != Some(0.0) => {
            to.send(x, || moved(&|g| tape.apply(y.op(), &[g, args[1], args[2]])));
        }
        // Masks, draws and positions have no slope.
        _ => {}
    }
}
