//! The adjoint of a node: the derivative of the result by each of its cells.
//!
//! An adjoint is kept as a product, and need only broadcast to its node's shape. So that of `sum(X)` is no matrix of
//! ones, and a scalar that waits for a whole pass over the data is applied last, where it costs no second pass.

use super::slopes::is_softmax_sum;
use super::tape::{Operand, Tape, Term};
use crate::{Axis, Dim, Func, Op, Shape};

/// The sizes of the literals that are multiplied at once. A product of two is still an ordinary f32.
const MODEST: std::ops::RangeInclusive<f64> = 1e-18..=1e18;

/// `number * scalar * cells`, where a missing factor is 1.
#[derive(Clone, Copy)]
pub(super) struct Adjoint<'t> {
    tape: &'t Tape,
    number: f64,
    scalar: Option<Term<'t>>,
    /// Never 1 x 1.
    cells: Option<Term<'t>>,
}

impl<'t> Adjoint<'t> {
    pub fn one(tape: &'t Tape) -> Self {
        Self { tape, number: 1.0, scalar: None, cells: None }
    }

    pub fn of(value: Term<'t>) -> Self {
        Self::one(value.tape).times(value)
    }

    pub fn is_zero(self) -> bool {
        self.number == 0.0
    }

    pub fn is_sparse(self) -> bool {
        self.cells.is_some_and(Term::is_sparse)
    }

    /// The shape that it has before it is broadcast.
    pub fn shape(self) -> Shape {
        self.cells.map_or(Shape::SCALAR, Term::shape)
    }

    /// The product with a factor, cell by cell. An exact 0 in either makes it 0.
    pub fn times(self, factor: impl Operand<'t>) -> Self {
        let factor = factor.on(self.tape);
        let joined = |old: Option<Term<'t>>| Some(old.map_or(factor, |old| product(old, factor)));
        match factor.as_literal().map(|value| (value, value * self.number)) {
            Some((0.0, _)) => Self { number: 0.0, ..self },
            Some((_, number)) if MODEST.contains(&number.abs()) => Self { number, ..self },
            _ if factor.shape() == Shape::SCALAR => Self { scalar: joined(self.scalar), ..self },
            _ => Self { cells: joined(self.cells), ..self },
        }
    }

    /// The result of a linear function, which is given the cells as they are, without the scalar factors.
    pub fn through(self, linear: impl FnOnce(Term<'t>) -> Term<'t>) -> Self {
        Self { cells: None, ..self }.times(linear(self.cells.unwrap_or_else(|| self.tape.literal(1.0))))
    }

    /// The same, for a function that needs the cells in the shape of `node`.
    pub fn through_all(self, node: Term<'t>, linear: impl FnOnce(Term<'t>) -> Term<'t>) -> Self {
        self.through(|cells| linear(cells.spread(node)))
    }

    /// The same adjoint, with its numbers moved into cellwise work that is done anyway. Before a matrix product that
    /// saves an operator to scale the result.
    pub fn with_numbers_inside(self) -> Self {
        match self.cells {
            Some(cells) if matches!(cells.op(), Op::Map(_)) && !cells.is_written() => {
                let (early, late) = match self.scalar {
                    Some(scalar) if !scalar.is_number() => (None, Some(scalar)),
                    scalar => (scalar, None),
                };
                Self { scalar: late, ..Self::of(Self { scalar: early, ..self }.value()) }
            }
            _ => self,
        }
    }

    /// The sums along an axis, once it is broadcast to the shape of `node`.
    pub fn summed(self, axis: Axis, node: Term<'t>) -> Self {
        let varies = |axis| self.shape().reduced(axis) != self.shape();
        match axis {
            Axis::All if !(varies(Axis::Rows) && varies(Axis::Columns)) => {
                self.summed(Axis::Rows, node).summed(Axis::Columns, node)
            }
            _ if varies(axis) => self.with_numbers_inside().through(|cells| cells.sum(axis)),
            _ => self.times(node.count(axis)),
        }
    }

    /// The share of an operand that `node` broadcasts, given the factors of the slope. Those that are the same for all
    /// terms of the sum are applied after it.
    pub fn for_operand(self, node: Term<'t>, operand: Term<'t>, factors: &[Term<'t>]) -> Self {
        let (from, to) = (node.shape(), operand.shape());
        let axis = match (from.rows != to.rows, from.cols != to.cols) {
            (false, false) => return factors.iter().copied().fold(self, Self::times),
            (true, true) => Axis::All,
            (false, true) => Axis::Rows,
            (true, false) => Axis::Columns,
        };
        let (after, before): (Vec<Term>, Vec<Term>) =
            factors.iter().partition(|factor| factor.shape().reduced(axis) == factor.shape());
        let sums = before.into_iter().fold(self, Self::times).summed(axis, node);
        after.into_iter().fold(sums, Self::times)
    }

    /// The product of its factors.
    pub fn value(self) -> Term<'t> {
        let number = self.tape.literal(self.number);
        match (self.number, self.scalar, self.cells) {
            (0.0, ..) => self.tape.literal(0.0),
            (-1.0, Some(only), None) | (-1.0, None, Some(only)) => only.map(Func::Neg),
            _ => self.scalar.into_iter().chain(self.cells).fold(number, product),
        }
    }

    /// The sum of some adjoints. Factors that they have in common stay factors.
    pub fn sum(tape: &'t Tape, shares: Vec<Self>) -> Self {
        shares.into_iter().reduce(Self::plus).unwrap_or(Self { number: 0.0, ..Self::one(tape) })
    }

    fn plus(self, other: Self) -> Self {
        if self.is_zero() {
            return other;
        }
        if (self.scalar, self.cells) == (other.scalar, other.cells) {
            return Self { number: 1.0, ..self }.times(self.number + other.number);
        }
        let (first, second) = if self.number < 0.0 { (other, self) } else { (self, other) };
        let common = Self {
            number: if first.number.abs() == second.number.abs() { first.number } else { 1.0 },
            scalar: first.scalar.filter(|_| first.scalar == second.scalar),
            ..Self::one(self.tape)
        };
        let rest = |part: Self| Self {
            number: part.number / common.number,
            scalar: part.scalar.filter(|_| common.scalar.is_none()),
            ..part
        };
        let (first, second) = (rest(first).value(), rest(second));
        let func = if second.number < 0.0 { Func::Sub } else { Func::Add };
        common.times(first.with(func, Self { number: second.number.abs(), ..second }.value()))
    }
}

/// `a * b`, with an exact 0 times anything being 0. A plain product is used where that is the same, since it is cheaper,
/// and the optimiser can regroup it.
fn product<'t>(a: Term<'t>, b: Term<'t>) -> Term<'t> {
    let is_reciprocal = a.op() == Op::Map(Func::Div) && a.arg(0).as_literal() == Some(1.0);
    if is_reciprocal && is_softmax_sum(a.arg(1), b) {
        b / a.arg(1)
    } else if a == b || is_ordinary(a, 3) || is_ordinary(b, 3) {
        a * b
    } else {
        a.with(Func::Chain, b)
    }
}

/// Whether a look at `depth` levels of its operands shows that a value is finite and not 0.
fn is_ordinary(value: Term, depth: usize) -> bool {
    match value.op() {
        Op::Literal(number) => MODEST.contains(&number.abs()),
        Op::Nrow => value.arg(0).shape().rows != Dim::Fixed(0),
        Op::Ncol => value.arg(0).shape().cols != Dim::Fixed(0),
        Op::Map(Func::Mul | Func::Div | Func::Neg) if depth > 0 => {
            value.args().into_iter().all(|arg| is_ordinary(arg, depth - 1))
        }
        _ => false,
    }
}
