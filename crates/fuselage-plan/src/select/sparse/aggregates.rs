//! Aggregates that visit only stored entries.
//!
//! Cellwise work on sparse values, columns and scalars has one value in all the gaps of a row: its fill.
//! An aggregate of such a row is one over the entries, joined with the fill as often as there are gaps.

use std::collections::HashMap;

use fuselage_ir::{Agg, Axis, Dim, Func, Shape};

use crate::select::expr::{Expr, ExprId, Exprs, Kind};
use crate::{Origin, PatternId};

/// A matrix as its stored entries and the value between them.
#[derive(Clone, Copy)]
struct SparseWithFill {
    cells: ExprId,
    pattern: PatternId,
    /// A column or a scalar.
    fill: ExprId,
}

impl Exprs<'_> {
    /// The aggregate, if it can follow the stored entries.
    pub fn sparse_aggregate(&mut self, agg: Agg, axis: Axis, value: ExprId) -> Option<ExprId> {
        if !self.has_support_within(self.base(value).0) {
            return None;
        }
        let (plain, turned) = (self.settle(value), self.transpose(value));
        match axis {
            Axis::Rows => self.with_fill(plain).map(|matrix| self.along_rows(agg, matrix)),
            Axis::Columns => {
                let matrix = self.with_fill(turned)?;
                let column = self.along_rows(agg, matrix);
                Some(self.transpose(column))
            }
            Axis::All => {
                let needs_copy = |exprs: &Self, matrix: SparseWithFill| {
                    matches!(exprs.patterns[matrix.pattern].origin, Origin::Transposed(_))
                };
                let matrix = match self.with_fill(plain) {
                    Some(matrix) if !needs_copy(self, matrix) => matrix,
                    plain => self.with_fill(turned).or(plain)?,
                };
                Some(self.over_all(agg, matrix))
            }
        }
    }

    fn with_fill(&mut self, cells: ExprId) -> Option<SparseWithFill> {
        let cells = self.settle(cells);
        let full = self[cells].shape;
        let mut pattern: Option<PatternId> = None;
        let mut fills: HashMap<ExprId, ExprId> = HashMap::new();
        let mut pending = vec![cells];
        while let Some(&id) = pending.last() {
            let Expr { kind, args, shape, .. } = self[id].clone();
            let fill = match self.supports.get(&id).copied() {
                _ if fills.contains_key(&id) => fills[&id],
                _ if shape.cols == Dim::ONE => id,
                Some(support) if shape == full => {
                    pattern = Some(pattern.map_or(support, |pattern| self.patterns.union(pattern, support)));
                    self.literal(0.0)
                }
                _ if matches!(kind, Kind::Map(_) | Kind::Broadcast) => {
                    match (kind, args.iter().map(|arg| fills.get(arg).copied()).collect::<Option<Vec<_>>>()) {
                        (Kind::Map(func), Some(args)) => self.map(func, &args),
                        (_, Some(args)) => args[0],
                        (_, None) => {
                            pending.extend(args);
                            continue;
                        }
                    }
                }
                _ => return None,
            };
            fills.insert(id, fill);
            pending.pop();
        }
        Some(SparseWithFill { cells, pattern: pattern?, fill: fills[&cells] })
    }

    pub(super) fn entry_reduce(&mut self, agg: Agg, entries: ExprId) -> ExprId {
        let shape = Shape { rows: self[entries].shape.rows, cols: Dim::ONE };
        self.intern(Kind::EntryReduce { agg, ignores_padding: false }, vec![entries], shape)
    }

    fn count(&mut self, dim: Dim) -> ExprId {
        self.intern(Kind::DimSize(dim), Vec::new(), Shape::SCALAR)
    }

    /// The stored entries and the gaps of each row.
    fn lengths(&mut self, matrix: SparseWithFill) -> (ExprId, ExprId) {
        let one = self.literal(1.0);
        let ones = self.walk(one, matrix.pattern);
        let (length, cols) = (self.entry_reduce(Agg::Sum, ones), self.count(self[matrix.cells].shape.cols));
        (length, self.map(Func::Sub, &[cols, length]))
    }

    fn along_rows(&mut self, agg: Agg, matrix: SparseWithFill) -> ExprId {
        let SparseWithFill { cells, pattern, fill } = matrix;
        let shape = self[cells].shape;
        if matches!(agg, Agg::Mean | Agg::Var) {
            let count = self.count(shape.cols);
            return self.moments(agg, matrix, count, Self::along_rows);
        }
        if agg.is_index() {
            return self.position(agg, matrix);
        }
        let entries = self.walk(cells, pattern);
        if agg == Agg::Sum && self.supports.get(&cells) == Some(&pattern) {
            let kind = Kind::EntryReduce { agg, ignores_padding: true };
            return self.intern(kind, vec![entries], Shape { cols: Dim::ONE, ..shape });
        }
        let (stored, (_, gaps)) = (self.entry_reduce(agg, entries), self.lengths(matrix));
        let (join, neutral, between) = match agg {
            Agg::Sum => (Func::Add, 0.0, self.map(Func::Mul, &[fill, gaps])),
            Agg::Prod => (Func::Mul, 1.0, self.map(Func::Pow, &[fill, gaps])),
            Agg::Min => (Func::Min, f64::INFINITY, fill),
            _ => (Func::Max, f64::NEG_INFINITY, fill),
        };
        let neutral = self.literal(neutral);
        let between = self.map(Func::IfElse, &[gaps, between, neutral]);
        self.map(join, &[stored, between])
    }

    fn over_all(&mut self, agg: Agg, matrix: SparseWithFill) -> ExprId {
        if matches!(agg, Agg::Mean | Agg::Var) {
            let shape = self[matrix.cells].shape;
            let counts = [self.count(shape.rows), self.count(shape.cols)];
            let count = self.map(Func::Mul, &counts);
            return self.moments(agg, matrix, count, Self::over_all);
        }
        let rows = self.along_rows(agg, matrix);
        self.aggregate(agg, Axis::All, rows)
    }

    /// The mean or the variance from sums. The variance takes a second pass, about the mean, and allows for the
    /// rounding of that mean.
    fn moments(
        &mut self,
        agg: Agg,
        matrix: SparseWithFill,
        count: ExprId,
        over: fn(&mut Self, Agg, SparseWithFill) -> ExprId,
    ) -> ExprId {
        let sum = over(self, Agg::Sum, matrix);
        let mean = self.map(Func::Div, &[sum, count]);
        if agg == Agg::Mean {
            return mean;
        }
        let [cells, fill] = [matrix.cells, matrix.fill].map(|part| self.map(Func::Sub, &[part, mean]));
        let drift = over(self, Agg::Sum, SparseWithFill { cells, fill, ..matrix });
        let [cells, fill] = [cells, fill].map(|part| self.map(Func::Mul, &[part, part]));
        let squares = over(self, Agg::Sum, SparseWithFill { cells, fill, ..matrix });

        let [zero, one, huge] = [0.0, 1.0, f64::INFINITY].map(|value| self.literal(value));
        let mean_drift = self.map(Func::Div, &[drift, count]);
        let excess = self.map(Func::Mul, &[drift, mean_drift]);
        let excess = self.map(Func::Replace, &[excess, huge, zero]);
        let spread = self.map(Func::Sub, &[squares, excess]);
        let (spread, freedom) = (self.map(Func::Max, &[spread, zero]), self.map(Func::Sub, &[count, one]));
        self.map(Func::Div, &[spread, freedom])
    }

    /// The position of each row's extreme cell: a first pass finds the value, and a second where it lies.
    fn position(&mut self, agg: Agg, matrix: SparseWithFill) -> ExprId {
        let pattern = matrix.pattern;
        let least = matches!(agg, Agg::IndexMin | Agg::LastIndexMin);
        let extreme = self.along_rows(if least { Agg::Min } else { Agg::Max }, matrix);
        let [in_cells, in_gaps] = [matrix.cells, matrix.fill].map(|part| {
            let tests = [self.map(Func::Eq, &[part, extreme]), self.map(Func::IsNan, &[part])];
            self.map(Func::Or, &tests)
        });
        let (length, gaps) = self.lengths(matrix);
        let (hit, in_gaps) = (self.walk(in_cells, pattern), self.map(Func::And, &[in_gaps, gaps]));
        let [column, rank] =
            [Kind::ColumnIndex, Kind::Position].map(|kind| self.intern_entries(kind, Vec::new(), pattern));
        let gaps_before = self.intern_entries(Kind::Map(Func::Sub), vec![column, rank], pattern);
        let one = self.literal(1.0);

        // The first gap is at the rank of the first entry that has one before it.
        let first_gap = self.extreme_where(Agg::Min, gaps_before, rank);
        let first_gap = self.map(Func::Min, &[first_gap, length]);
        let first_entry = self.extreme_where(Agg::Min, hit, column);
        let earlier = self.map(Func::Min, &[first_entry, first_gap]);
        let mut place = self.map(Func::IfElse, &[in_gaps, earlier, first_entry]);
        if matches!(agg, Agg::LastIndexMin | Agg::LastIndexMax) {
            // The last gap is just before the first entry that has all of them before it.
            let all_gaps = self.walk(gaps, pattern);
            let trailing = self.intern_entries(Kind::Map(Func::Eq), vec![gaps_before, all_gaps], pattern);
            let ends =
                [self.extreme_where(Agg::Min, trailing, column), self.count(self[matrix.cells].shape.cols)];
            let end = self.map(Func::Min, &ends);
            let (last_gap, last_entry) =
                (self.map(Func::Sub, &[end, one]), self.extreme_where(Agg::Max, hit, column));
            let later = self.map(Func::Max, &[last_entry, last_gap]);
            let (last, has_nan) =
                (self.map(Func::IfElse, &[in_gaps, later, last_entry]), self.map(Func::IsNan, &[extreme]));
            place = self.map(Func::IfElse, &[has_nan, place, last]);
        }
        self.map(Func::Add, &[place, one])
    }

    /// The least or greatest `value` among the entries of each row that pass `test`.
    fn extreme_where(&mut self, agg: Agg, test: ExprId, value: ExprId) -> ExprId {
        let pattern = self[test].entries.expect("the test is on entries");
        let neutral = self.literal(if agg == Agg::Min { f64::INFINITY } else { f64::NEG_INFINITY });
        let args = vec![test, value, self.walk(neutral, pattern)];
        let chosen = self.intern_entries(Kind::Map(Func::IfElse), args, pattern);
        self.entry_reduce(agg, chosen)
    }
}
