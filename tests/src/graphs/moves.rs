//! The ways in which a random script grows. A move gives its last statement, or nothing if it came to no good.

use fuselage_ir::{Agg, Axis, Func, Notation, Op, Top};

use super::{Grower, MAX_CELLS, Origin, TermId, shapes};
use crate::data::Input;

const NUMBERS: &[f64] = &[0.0, -0.0, 1.0, 1.0, -1.0, 2.0, 2.0, 3.0, 0.5, -0.25, 0.1, 1.75];
const ARITHMETIC: &[Func] = &[Func::Add, Func::Sub, Func::Mul, Func::Mul, Func::Div];
/// The most multiplications of one product.
const MAX_WORK: usize = 1_000_000;

impl Grower {
    pub(super) fn make_move(&mut self) -> Option<TermId> {
        if self.sparse && self.random.percent(55) {
            return self.make_sparse_move();
        }
        let x = self.operand();
        if self.random.percent(12) {
            return self.index(x);
        }
        if self.random.percent(8) {
            return self.routine(x);
        }
        match self.random.within(0..=99) {
            0..=31 => self.map(x),
            32..=34 => self.totals(x),
            35..=49 => self.aggregate(x),
            50..=60 => {
                let (func, total) = (self.random.pick(ARITHMETIC), self.aggregate(x)?);
                self.call(func, &[x, total])
            }
            61..=69 => self.project(x),
            70..=77 => self.cross(x),
            78..=83 => self.transpose(x),
            84..=86 => self.columns(x),
            87..=88 => self.top(x),
            89..=93 => self.cbind(x),
            _ => self.construct(x),
        }
    }

    /// The terms, literals aside, that have a suitable shape.
    pub(super) fn candidates(&self, suits: impl Fn((usize, usize)) -> bool) -> Vec<TermId> {
        let usable =
            |&id: &TermId| !matches!(self.terms[id].origin, Origin::Literal) && suits(self.shape(id));
        (0..self.terms.len()).filter(usable).collect()
    }

    /// Mostly the newest term that is not a scalar, so that chains form; else any, so that terms are shared.
    fn operand(&mut self) -> TermId {
        match self.candidates(|shape| shape != (1, 1)).last() {
            Some(&newest) if self.random.percent(55) => newest,
            _ if self.random.percent(30) => 0,
            _ => self.random.pick(&self.candidates(|_| true)),
        }
    }

    /// An old term that `suits`, or a new input of the given shape.
    pub(super) fn partner(
        &mut self,
        suits: impl Fn((usize, usize)) -> bool,
        (rows, cols): (usize, usize),
    ) -> Option<TermId> {
        let old = self.candidates(suits);
        if !old.is_empty() && self.random.percent(55) {
            return Some(self.random.pick(&old));
        }
        if rows * cols > MAX_CELLS {
            return None;
        }
        if self.random.percent(12) {
            let flipped = self.matrix(cols, rows);
            return self.transpose(flipped);
        }
        Some(self.matrix(rows, cols))
    }

    fn scalar(&mut self) -> TermId {
        let number = self.random.pick(NUMBERS);
        if self.random.percent(65) { self.literal(number) } else { self.input("s", Input::Number(number)) }
    }

    pub(super) fn call(&mut self, func: Func, args: &[TermId]) -> Option<TermId> {
        let (spelling, holes) = (func.info().spelling, vec!["@"; args.len()].join(", "));
        let pattern = match func.info().notation {
            _ if func == Func::Replace => "replace(target=@, pattern=@, replacement=@)".to_owned(),
            Notation::Call => format!("{spelling}({holes})"),
            Notation::Infix => format!("@ {spelling} @"),
            Notation::Prefix => format!("{spelling}@"),
        };
        self.statement(Op::Map(func), &pattern, args)
    }

    pub(super) fn map(&mut self, x: TermId) -> Option<TermId> {
        let funcs = if self.random.percent(45) { ARITHMETIC } else { Func::ALL };
        let func = self.random.pick(funcs);
        let (rows, cols) = self.shape(x);
        let fits = |mine: usize, other: usize| mine == other || mine == 1 || other == 1;
        let suits =
            |(r, c): (usize, usize)| fits(rows, r) && fits(cols, c) && rows.max(r) * cols.max(c) <= MAX_CELLS;
        let mut args = vec![x];
        while args.len() < func.info().arity {
            let shape = self.random.pick(&[(rows, cols), (rows, cols), (rows, 1), (1, cols), (1, 1)]);
            let other = if self.random.percent(25) { self.scalar() } else { self.partner(suits, shape)? };
            let place = if self.random.percent(70) { args.len() } else { 0 };
            args.insert(place, other);
        }
        let extent =
            |along: fn((usize, usize)) -> usize| args.iter().map(|&arg| along(self.shape(arg))).max();
        (extent(|shape| shape.0)? * extent(|shape| shape.1)? <= MAX_CELLS).then(|| self.call(func, &args))?
    }

    fn aggregate(&mut self, x: TermId) -> Option<TermId> {
        let axis = self.random.pick(&[Axis::All, Axis::Rows, Axis::Rows, Axis::Columns]);
        self.aggregate_along(axis, x)
    }

    /// Full aggregates of `x` and of a function of it, which one scan can give.
    fn totals(&mut self, x: TermId) -> Option<TermId> {
        self.aggregate_along(Axis::All, x)?;
        let mapped = self.map(x)?;
        self.aggregate_along(Axis::All, mapped)
    }

    pub(super) fn aggregate_along(&mut self, axis: Axis, x: TermId) -> Option<TermId> {
        let along: Vec<Agg> = Agg::all().filter(|entry| entry.2 == axis).map(|entry| entry.1).collect();
        let agg = if self.random.percent(30) { Agg::Sum } else { self.random.pick(&along) };
        self.statement(Op::Aggregate(agg, axis), &format!("{}(@)", agg.spelling(axis)?), &[x])
    }

    fn top(&mut self, x: TermId) -> Option<TermId> {
        let (cols, top) = (self.shape(x).1, self.random.pick(&Vec::from_iter(Top::all())));
        let most = if self.random.percent(70) { cols.min(12) } else { cols };
        let k = self.random.within(most.min(1)..=most);
        let k = self.literal(k as f64);
        self.statement(Op::Top(top), &format!("{}(@, @)", top.spelling()), &[x, k])
    }

    pub(super) fn transpose(&mut self, x: TermId) -> Option<TermId> {
        self.statement(Op::Transpose, "t(@)", &[x])
    }

    pub(super) fn multiply(&mut self, a: TermId, b: TermId) -> Option<TermId> {
        let ((rows, inner), (_, cols)) = (self.shape(a), self.shape(b));
        let affordable = rows * inner * cols <= MAX_WORK && rows * cols <= MAX_CELLS;
        (affordable && !self.meets_cancellations(a, b))
            .then(|| self.statement(Op::MatMul, "@ %*% @", &[a, b]))?
    }

    /// `x %*% t(Y)` for a `Y` of many rows, perhaps with a softmax of it.
    pub(super) fn wide_product(&mut self, x: TermId) -> Option<TermId> {
        let (rows, cols) = self.shape(x);
        let most = (MAX_CELLS / rows.max(1)).min(MAX_WORK / (rows * cols).max(1)).min(300);
        let count = self.random.within(most.min(17)..=most);
        let other = self.matrix(count, cols);
        let flipped = self.transpose(other)?;
        let product = self.multiply(x, flipped)?;
        if self.random.percent(75) {
            return Some(product);
        }
        let peaks = self.statement(Op::Aggregate(Agg::Max, Axis::Rows), "rowMaxs(@)", &[product])?;
        let shifted = self.call(Func::Sub, &[product, peaks])?;
        let terms = self.call(Func::Exp, &[shifted])?;
        let sums = self.statement(Op::Aggregate(Agg::Sum, Axis::Rows), "rowSums(@)", &[terms])?;
        self.call(Func::Div, &[terms, sums])
    }

    /// `x %*% B` or `A %*% x`.
    fn project(&mut self, x: TermId) -> Option<TermId> {
        let ((rows, cols), side) = (self.shape(x), self.side());
        if self.random.percent(80) {
            let right = self.partner(|shape| shape.0 == cols, (cols, side))?;
            return self.multiply(x, right);
        }
        let left = self.partner(|shape| shape.1 == rows, (side, rows))?;
        self.multiply(left, x)
    }

    /// `t(x) %*% Q` or `t(Q) %*% x`.
    fn cross(&mut self, x: TermId) -> Option<TermId> {
        let ((rows, _), side) = (self.shape(x), self.side());
        let other = self.partner(|shape| shape.0 == rows, (rows, side))?;
        let (left, right) = self.random.pick(&[(x, other), (other, x)]);
        let flipped = self.transpose(left)?;
        self.multiply(flipped, right)
    }

    fn side(&mut self) -> usize {
        if self.random.percent(30) { 1 } else { shapes::side_width(&mut self.random) }
    }

    pub(super) fn columns(&mut self, x: TermId) -> Option<TermId> {
        let cols = Some(self.shape(x).1).filter(|&cols| cols > 0)?;
        let first = if self.random.percent(30) { 1 } else { self.random.within(1..=cols) };
        let anywhere = self.random.within(first..=cols);
        let last = self.random.pick(&[first, anywhere, cols]);
        let (from, to) = (self.literal(first as f64), self.literal(last as f64));
        self.statement(Op::Columns, if first == last { "@[, @]" } else { "@[, @:@]" }, &[x, from, to])
    }

    pub(super) fn cbind(&mut self, x: TermId) -> Option<TermId> {
        let rows = self.shape(x).0;
        let mut parts = vec![x];
        for _ in 0..self.random.within(1..=2) {
            let side = self.side();
            let part = match self.random.percent(20) {
                true => self.scalar(),
                false => self.partner(|shape| shape.0 == rows, (rows, side))?,
            };
            parts.insert(self.random.within(0..=parts.len()), part);
        }
        self.statement(Op::Cbind, &format!("cbind({})", vec!["@"; parts.len()].join(", ")), &parts)
    }

    /// Combines `x` with a value that is made from its shape, or takes or makes a diagonal.
    fn construct(&mut self, x: TermId) -> Option<TermId> {
        let (rows, cols) = self.shape(x);
        let made = match self.random.within(0..=5) {
            0 => self.statement(Op::Nrow, "nrow(@)", &[x])?,
            1 => self.statement(Op::Ncol, "ncol(@)", &[x])?,
            2 if rows > 0 => {
                let ends = [self.literal(1.0), self.statement(Op::Nrow, "nrow(@)", &[x])?];
                self.statement(Op::Seq, "seq(@, @)", &ends)?
            }
            3 => {
                let value = self.scalar();
                let (rows, cols) =
                    (self.statement(Op::Nrow, "nrow(@)", &[x])?, self.statement(Op::Ncol, "ncol(@)", &[x])?);
                self.statement(Op::Fill, "matrix(@, rows=@, cols=@)", &[value, rows, cols])?
            }
            4 | 5 if rows == cols => return self.statement(Op::Diag, "diag(@)", &[x]),
            // Sparse results are left to the graphs with sparse inputs.
            4 | 5 if cols == 1 && rows * rows <= MAX_CELLS => {
                let diagonal = self.statement(Op::Diag, "diag(@)", &[x])?;
                return self.statement(Op::Dense, "dense(@)", &[diagonal]);
            }
            _ => return None,
        };
        let func = self.random.pick(ARITHMETIC);
        self.call(func, &[x, made])
    }
}
