//! The derivatives of solves and factorisations: the share of the matrix, given the result `y` and its adjoint `g`. That of
//! a symmetric matrix is symmetric.

use super::Backward;
use super::adjoint::Adjoint;
use super::tape::Term;
use crate::{Axis, Func, Op, Routine, Shape};

fn solve<'t>(a: Term<'t>, b: Term<'t>) -> Term<'t> {
    a.tape.push(Op::Routine(Routine::Solve), &[a, b], b.shape())
}

/// Another routine of the matrix that `y` is computed from.
fn of_same_matrix(y: Term, routine: Routine, shape: Shape) -> Term {
    y.tape.push(Op::Routine(routine), &[y.arg(0)], shape)
}

fn symmetric(share: Adjoint) -> Adjoint {
    share.through(|g| g + g.t()).times(0.5)
}

/// Sends both operands of a solve their shares.
pub(super) fn solution<'t>(y: Term<'t>, g: Adjoint<'t>, to: &mut Backward<'t>) {
    let back = g.through_all(y, |g| solve(y.arg(0).t(), g));
    to.send(y.arg(0), || back.through_all(y, |back| back.matmul(y.t())).times(-1.0));
    to.send(y.arg(1), || back);
}

pub(super) fn inverse<'t>(y: Term<'t>, g: Adjoint<'t>) -> Adjoint<'t> {
    g.through_all(y, |g| y.t().matmul(g).matmul(y.t())).times(-1.0)
}

pub(super) fn log_determinant<'t>(y: Term<'t>, g: Adjoint<'t>) -> Adjoint<'t> {
    g.times(of_same_matrix(y, Routine::Inverse, y.arg(0).shape()).t())
}

/// `t(inv(y)) %*% P %*% inv(y)`, for the lower triangle `P` of `t(y) %*% g`, with half its diagonal.
pub(super) fn cholesky<'t>(y: Term<'t>, g: Adjoint<'t>) -> Adjoint<'t> {
    symmetric(g.through_all(y, |g| {
        let (product, yes) = (y.t().matmul(g), y.tape.literal(1.0));
        let [with, without] =
            [yes, y.tape.literal(0.0)].map(|diagonal| y.tape.apply(Op::LowerTri, &[product, diagonal, yes]));
        solve(y.t(), solve(y.t(), (with + without) * 0.5).t())
    }))
}

pub(super) fn eigenvalues<'t>(y: Term<'t>, g: Adjoint<'t>) -> Adjoint<'t> {
    let vectors = of_same_matrix(y, Routine::EigenVectors, y.arg(0).shape());
    g.through_all(y, |g| (vectors * g.t()).matmul(vectors.t()))
}

/// A vector turns towards each other one, the more the nearer their values are.
pub(super) fn eigenvectors<'t>(y: Term<'t>, g: Adjoint<'t>) -> Adjoint<'t> {
    let (tape, a) = (y.tape, y.arg(0));
    let values = of_same_matrix(y, Routine::EigenValues, a.shape().reduced(Axis::Rows));
    let places = tape.push(Op::Seq, &[tape.literal(1.0), a.sizes()[0]], values.shape());
    let nearness = places.with(Func::Eq, places.t()).choose(0.0, 1.0 / (values.t() - values));
    symmetric(g.through_all(y, |g| y.matmul(nearness.with(Func::Chain, y.t().matmul(g))).matmul(y.t())))
}
