//! The moves that only graphs with sparse inputs make, beside the common ones.

use fuselage_ir::{Axis, Func, Op};
use fuselage_plan::NARROW;

use super::{Grower, MAX_CELLS, Origin, TermId, shapes};
use crate::data::Input;

/// Functions that keep a zero, with the literal that follows the operand if there is one.
const KEEPERS: &[(Func, Option<f64>)] = &[
    (Func::Neg, None),
    (Func::Abs, None),
    (Func::Sign, None),
    (Func::Tanh, None),
    (Func::Round, None),
    (Func::Expm1, None),
    (Func::IsNan, None),
    (Func::Mul, Some(-2.0)),
    (Func::Div, Some(4.0)),
    (Func::Pow, Some(2.0)),
    (Func::Pow, Some(3.0)),
    (Func::Max, Some(0.0)),
    (Func::Min, Some(0.75)),
    (Func::Mod, Some(2.0)),
    (Func::Ne, Some(0.0)),
    (Func::Gt, Some(0.5)),
];
/// The most statements of a chain, which is more than one operator takes.
const LONGEST_CHAIN: usize = 120;

impl Grower {
    pub(super) fn make_sparse_move(&mut self) -> Option<TermId> {
        let sparse: Vec<TermId> =
            (0..self.terms.len()).filter(|&id| self.terms[id].value.is_sparse()).collect();
        let a = if self.random.percent(55) { *sparse.last()? } else { self.random.pick(&sparse) };
        match self.random.within(0..=99) {
            0..=8 => self.keep(a),
            9..=14 => self.index(a),
            15 => self.table(a),
            16 => {
                let (rows, cols) = self.shape(a);
                let x = self.dense_matrix(rows, cols);
                self.statement(Op::Sparse, "sparseWhere(@, @)", &[x, x])
            }
            17..=29 => self.combine(a),
            30..=37 => self.aggregate_anyhow(a),
            38..=51 => {
                let filled = self.fill_in(a)?;
                self.aggregate_anyhow(filled)
            }
            52..=62 => self.product(a),
            63..=67 => {
                let other =
                    if self.random.percent(60) { self.sparse_product(a)? } else { self.choose_by(a)? };
                match self.random.within(0..=2) {
                    0 => Some(other),
                    1 => self.aggregate_anyhow(other),
                    _ => self.product(other),
                }
            }
            68..=85 => {
                let masked = self.mask_product(a)?;
                match self.random.within(0..=3) {
                    0 => Some(masked),
                    1 => self.aggregate_anyhow(masked),
                    _ => self.product(masked),
                }
            }
            86..=89 => self.transpose(a),
            90..=92 => self.statement(Op::Dense, "dense(@)", &[a]),
            93..=95 => {
                let (rows, side) = (self.shape(a).0, shapes::side_width(&mut self.random));
                let other = self.sparse_partner(rows, side)?;
                let parts = self.random.pick(&[[a, other], [other, a]]);
                self.statement(Op::Cbind, "cbind(@, @)", &parts)
            }
            96..=98 => self.diagonal(a),
            _ => self.chain(a),
        }
    }

    /// A sparse term of this shape: an old one, a new input, or a new input with the pattern of an old one.
    fn sparse_partner(&mut self, rows: usize, cols: usize) -> Option<TermId> {
        let old = self.candidates(|shape| shape == (rows, cols));
        let old: Vec<TermId> = old.into_iter().filter(|&id| self.terms[id].value.is_sparse()).collect();
        if old.is_empty() || self.random.percent(45) {
            return (rows * cols <= MAX_CELLS).then(|| self.sparse_matrix(rows, cols));
        }
        let chosen = self.random.pick(&old);
        match &self.terms[chosen].origin {
            Origin::Input(Input::Sparse(model)) if self.random.percent(40) => {
                let mut twin = model.clone();
                twin.data = self.data(rows, cols);
                Some(self.input("A", Input::Sparse(twin)))
            }
            _ => Some(chosen),
        }
    }

    fn keep(&mut self, a: TermId) -> Option<TermId> {
        let (func, literal) = self.random.pick(KEEPERS);
        let args: Vec<TermId> = [a].into_iter().chain(literal.map(|number| self.literal(number))).collect();
        self.call(func, &args)
    }

    /// Arithmetic with a sparse or dense value, which may broadcast or make `a` do so.
    fn combine(&mut self, a: TermId) -> Option<TermId> {
        let (rows, cols) = self.shape(a);
        let mut grown = |count: usize| if count == 1 { shapes::side_width(&mut self.random) } else { count };
        let whole = (grown(rows), grown(cols));
        let shape = self.random.pick(&[whole, whole, (rows, cols), (rows, 1), (1, cols)]);
        let (other, func) = if self.random.percent(65) {
            (self.sparse_partner(shape.0, shape.1)?, self.random.pick(&[Func::Add, Func::Sub, Func::Mul]))
        } else {
            (self.partner(|other| other == shape, shape)?, self.random.pick(&[Func::Mul, Func::Div]))
        };
        let args = self.random.pick(&[[a, other], [a, other], [other, a]]);
        self.call(func, &args)
    }

    /// An expression that is not 0 where `a` is.
    fn fill_in(&mut self, a: TermId) -> Option<TermId> {
        let (rows, cols) = self.shape(a);
        let shape = self.random.pick(&[(rows, cols), (rows, 1), (1, cols), (1, 1)]);
        let (first, second, number) = match self.random.within(0..=2) {
            0 => return self.call(Func::Exp, &[a]),
            1 => (Func::Sub, Func::Pow, 2.0),
            _ => (Func::Mul, Func::Add, 1.0),
        };
        let other = self.partner(|other| other == shape, shape)?;
        let args = [self.call(first, &[a, other])?, self.literal(number)];
        self.call(second, &args)
    }

    fn aggregate_anyhow(&mut self, x: TermId) -> Option<TermId> {
        let axis = self.random.pick(&[Axis::All, Axis::Rows, Axis::Columns]);
        self.aggregate_along(axis, x)
    }

    /// `a` or its transpose, times a matrix on either side.
    fn product(&mut self, a: TermId) -> Option<TermId> {
        let a = if self.random.percent(40) { self.transpose(a)? } else { a };
        let ((rows, cols), width) = (self.shape(a), shapes::rank(&mut self.random));
        if self.random.percent(70) {
            let right = self.partner(|shape| shape.0 == cols, (cols, width))?;
            return self.multiply(a, right);
        }
        let left = self.partner(|shape| shape.1 == rows, (width, rows))?;
        self.multiply(left, a)
    }

    /// `a` times a sparse matrix.
    fn sparse_product(&mut self, a: TermId) -> Option<TermId> {
        let is_square = self.random.percent(30);
        let right = if is_square {
            self.transpose(a)?
        } else {
            let width = self.random.pick(&[3, 17, 40, 300]);
            self.sparse_partner(self.shape(a).1, width)?
        };
        let product = self.multiply(a, right)?;
        // A narrower one would be computed as a dense value first, in a stage of its own. A square one may
        // become narrow in a call with fewer rows.
        if self.shape(product).1 <= NARROW as usize || self.random.percent(50) || is_square {
            return Some(product);
        }
        self.statement(Op::Sparse, "sparseWhere(@, @)", &[product, product])
    }

    /// An `ifelse` that takes any matrix where `a` is not 0, and one number elsewhere.
    fn choose_by(&mut self, a: TermId) -> Option<TermId> {
        let (shape, zero) = (self.shape(a), self.literal(0.0));
        let (matrix, number) =
            (self.partner(|other| other == shape, shape)?, self.random.pick(&[0.0, 0.0, -2.0]));
        let (func, number) = (self.random.pick(&[Func::Ne, Func::Gt, Func::Eq]), self.literal(number));
        let test = self.call(func, &[a, zero])?;
        self.call(
            Func::IfElse,
            &if func == Func::Eq { [test, number, matrix] } else { [test, matrix, number] },
        )
    }

    /// `a * f(U %*% t(V))` or `a * f(W %*% H)`, or the same with `/`. The factors may be sparse.
    fn mask_product(&mut self, a: TermId) -> Option<TermId> {
        let ((rows, cols), rank) = (self.shape(a), shapes::rank(&mut self.random));
        if rows.max(cols) * rank > MAX_CELLS {
            return None;
        }
        let is_sparse = self.random.percent(30);
        let left = if is_sparse { self.sparse_partner(rows, rank)? } else { self.dense_matrix(rows, rank) };
        let right = if is_sparse {
            self.sparse_partner(rank, cols)?
        } else if self.random.percent(60) {
            let flipped = self.dense_matrix(cols, rank);
            self.transpose(flipped)?
        } else {
            self.dense_matrix(rank, cols)
        };
        let product = self.multiply(left, right)?;
        let mapped = match self.random.within(0..=4) {
            0 => product,
            1 => self.call(Func::Sub, &[product, a])?,
            2 => self.map(product)?,
            _ => {
                let func = self.random.pick(&[Func::Log, Func::Sigmoid, Func::Abs]);
                self.call(func, &[product])?
            }
        };
        let (func, args) =
            self.random.pick(&[(Func::Mul, [a, mapped]), (Func::Mul, [mapped, a]), (Func::Div, [a, mapped])]);
        self.call(func, &args)
    }

    /// The diagonal of a square `a`, or else `a` scaled by a product with a diagonal matrix.
    fn diagonal(&mut self, a: TermId) -> Option<TermId> {
        let (rows, cols) = self.shape(a);
        if rows * rows > MAX_CELLS {
            return None;
        }
        if (rows == cols || cols == 1) && self.random.percent(60) {
            return self.statement(Op::Diag, "diag(@)", &[a]);
        }
        let column = self.partner(|shape| shape == (rows, 1), (rows, 1))?;
        let diagonal = self.statement(Op::Diag, "diag(@)", &[column])?;
        if rows == cols { self.call(Func::Add, &[a, diagonal]) } else { self.multiply(diagonal, a) }
    }

    fn chain(&mut self, a: TermId) -> Option<TermId> {
        (0..self.random.within(2..=LONGEST_CHAIN / 2)).try_fold(a, |last, _| {
            let turned = self.call(Func::Sin, &[last])?;
            let func = self.random.pick(&[Func::Add, Func::Sub]);
            self.call(func, &[a, turned])
        })
    }
}
