//! The derivatives of solves and factorisations. That by a symmetric matrix is symmetric.

use super::Backward;
use super::adjoint::Adjoint;
use super::tape::Term;
use crate::{Func, Op, Routine};

fn solve<'t>(a: Term<'t>, b: Term<'t>) -> Term<'t> {
    a.tape.push(Op::Routine(Routine::Solve), &[a, b], b.shape())
}

/// Sends the operands of `y` their shares of its adjoint `g`.
pub(super) fn pull_back<'t>(routine: Routine, y: Term<'t>, g: Adjoint<'t>, to: &mut Backward<'t>) {
    let (tape, a) = (y.tape, y.arg(0));
    let of_matrix = |routine, shape| tape.push(Op::Routine(routine), &[a], shape);
    let symmetric =
        |share: &dyn Fn(Term<'t>) -> Term<'t>| g.through_all(y, share).through(|g| g + g.t()).times(0.5);
    match routine {
        Routine::Solve => {
            let back = g.through_all(y, |g| solve(a.t(), g));
            to.send(a, || back.through_all(y, |back| back.matmul(y.t())).times(-1.0));
            to.send(y.arg(1), || back);
        }
        Routine::Inverse => to.send(a, || g.through_all(y, |g| y.t().matmul(g).matmul(y.t())).times(-1.0)),
        Routine::LogDet => to.send(a, || g.times(of_matrix(Routine::Inverse, a.shape()).t())),
        // t(inv(L)) %*% P %*% inv(L), for the lower triangle P of t(L) %*% g, with half its diagonal.
        Routine::Cholesky => to.send(a, || {
            symmetric(&|g| {
                let (product, yes) = (y.t().matmul(g), tape.literal(1.0));
                let [with, without] = [yes, tape.literal(0.0)]
                    .map(|diagonal| tape.apply(Op::LowerTri, &[product, diagonal, yes]));
                solve(y.t(), solve(y.t(), (with + without) * 0.5).t())
            })
        }),
        Routine::EigenValues => to.send(a, || {
            let vectors = of_matrix(Routine::EigenVectors, a.shape());
            g.through_all(y, |g| (vectors * g.t()).matmul(vectors.t()))
        }),
        // A vector turns towards each other one, the more the nearer their values are.
        Routine::EigenVectors => to.send(a, || {
            let values = of_matrix(Routine::EigenValues, a.shape().reduced(crate::Axis::Rows));
            let places = tape.push(Op::Seq, &[tape.literal(1.0), a.sizes()[0]], values.shape());
            let nearness = places.with(Func::Eq, places.t()).choose(0.0, 1.0 / (values.t() - values));
            symmetric(&|g| y.matmul(nearness.with(Func::Chain, y.t().matmul(g))).matmul(y.t()))
        }),
        _ => unreachable!("{routine:?} is no factorisation of the language"),
    }
}
