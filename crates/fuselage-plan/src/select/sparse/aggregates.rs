//! Aggregates that visit only stored entries.
//!
//! An aggregate of a row that has a [fill](super::gaps) is one over its entries, joined with the fill as often as there
//! are gaps.

use fuselage_ir::{Agg, Axis, Dim, Func, Precision, Shape};

use super::gaps::SparseWithFill;
use crate::Origin;
use crate::select::expr::{ExprId, Exprs, Kind};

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

    pub(super) fn entry_reduce(&mut self, agg: Agg, entries: ExprId) -> ExprId {
        let shape = Shape { rows: self[entries].shape.rows, cols: Dim::ONE };
        self.intern(Kind::EntryReduce { agg, ignores_padding: false }, vec![entries], shape)
    }

    fn count(&mut self, dim: Dim) -> ExprId {
        self.intern(Kind::DimSize(dim), Vec::new(), Shape::SCALAR)
    }

    /// The stored entries and the gaps of each row.
    pub(super) fn lengths(&mut self, matrix: SparseWithFill) -> (ExprId, ExprId) {
        let one = self.literal(1.0);
        let ones = self.walk(one, matrix.pattern);
        let (length, cols) = (self.entry_reduce(Agg::Sum, ones), self.count(self[matrix.cells].shape.cols));
        (length, self.map(Func::Sub, &[cols, length]))
    }

    fn along_rows(&mut self, agg: Agg, matrix: SparseWithFill) -> ExprId {
        let SparseWithFill { cells, pattern, fill, .. } = matrix;
        let shape = self[cells].shape;
        match agg {
            Agg::Var => {
                let count = self.count(shape.cols);
                self.variance(matrix, count, Self::along_rows)
            }
            Agg::IndexMin | Agg::IndexMax | Agg::LastIndexMin | Agg::LastIndexMax => {
                self.position(agg, matrix)
            }
            Agg::Sum | Agg::Mean | Agg::SumRemainder if self.supports.get(&cells) == Some(&pattern) => {
                let (kind, entries) =
                    (Kind::EntryReduce { agg, ignores_padding: true }, self.walk(cells, pattern));
                self.intern(kind, vec![entries], Shape { cols: Dim::ONE, ..shape })
            }
            Agg::SumRemainder => {
                let entries = self.walk(cells, pattern);
                self.entry_reduce(agg, entries)
            }
            Agg::Sum => self
                .join_gaps(agg, matrix, (Func::Add, 0.0), |exprs, gaps| exprs.map(Func::Mul, &[fill, gaps])),
            Agg::Prod => self
                .join_gaps(agg, matrix, (Func::Mul, 1.0), |exprs, gaps| exprs.map(Func::Pow, &[fill, gaps])),
            Agg::Min => self.join_gaps(agg, matrix, (Func::Min, f64::INFINITY), |_, _| fill),
            // No magnitude is below the 0 of the gaps, so these need no counting.
            Agg::Max
                if self[cells].kind == Kind::Map(Func::Abs)
                    && self.supports.get(&cells) == Some(&pattern) =>
            {
                let entries = self.walk(cells, pattern);
                let operands = [self.entry_reduce(agg, entries), fill];
                self.map(Func::Max, &operands)
            }
            Agg::Max => self.join_gaps(agg, matrix, (Func::Max, f64::NEG_INFINITY), |_, _| fill),
            Agg::Mean => {
                let mixed = self.join_gaps(agg, matrix, (Func::Add, 0.0), |exprs, gaps| {
                    let count = exprs.count(shape.cols);
                    let share = exprs.map(Func::Div, &[gaps, count]);
                    exprs.map(Func::Mul, &[fill, share])
                });
                // The two parts are rounded, so a row whose entries all equal the fill is a case of its own.
                let (differs, zero) = (self.map(Func::Ne, &[cells, fill]), self.literal(0.0));
                let differs = self.walk(differs, pattern);
                let (differs, equal) =
                    (self.entry_reduce(Agg::Sum, differs), self.map(Func::Add, &[fill, zero]));
                self.map(Func::IfElse, &[differs, mixed, equal])
            }
        }
    }

    /// The aggregate of each row's entries, joined with what `between` makes of the number of its gaps, if it has any.
    fn join_gaps(
        &mut self,
        agg: Agg,
        matrix: SparseWithFill,
        (join, identity): (Func, f64),
        between: impl FnOnce(&mut Self, ExprId) -> ExprId,
    ) -> ExprId {
        let entries = self.walk(matrix.cells, matrix.pattern);
        let (stored, (_, gaps)) = (self.entry_reduce(agg, entries), self.lengths(matrix));
        let (between, identity) = (between(self, gaps), self.literal(identity));
        let between = self.map(Func::IfElse, &[gaps, between, identity]);
        self.map(join, &[stored, between])
    }

    /// The aggregate of the rows' aggregates.
    fn over_rows(&mut self, agg: Agg, matrix: SparseWithFill) -> ExprId {
        let rows = self.along_rows(agg, matrix);
        self.aggregate(agg, Axis::All, rows)
    }

    fn over_all(&mut self, agg: Agg, matrix: SparseWithFill) -> ExprId {
        let shape = self[matrix.cells].shape;
        let cell_count = |exprs: &mut Self| {
            let counts = [exprs.count(shape.rows), exprs.count(shape.cols)];
            exprs.map(Func::Mul, &counts)
        };
        match agg {
            Agg::Sum | Agg::SumRemainder if self.precision() == Precision::F64 => {
                // Rounding the sum of each row would undo the compensation, so their remainders are summed too.
                let parts = [Agg::Sum, Agg::SumRemainder].map(|part| self.along_rows(part, matrix));
                let parts = self.cbind(&parts, Shape { cols: Dim::Fixed(2), ..shape });
                self.aggregate(agg, Axis::All, parts)
            }
            Agg::Mean => {
                // The sum over the count is the more accurate, unless the sum overflows or all rows have one mean.
                let (sum, count) = (self.over_all(Agg::Sum, matrix), cell_count(self));
                let (quotient, rows) = (self.map(Func::Div, &[sum, count]), self.along_rows(agg, matrix));
                let [of_rows, least, greatest] =
                    [Agg::Mean, Agg::Min, Agg::Max].map(|agg| self.aggregate(agg, Axis::All, rows));
                let tests = [self.is_finite(sum), self.map(Func::Ne, &[least, greatest])];
                let divides = self.map(Func::And, &tests);
                self.map(Func::IfElse, &[divides, quotient, of_rows])
            }
            Agg::Var => {
                let count = cell_count(self);
                self.variance(matrix, count, Self::over_rows)
            }
            Agg::Sum | Agg::SumRemainder | Agg::Prod | Agg::Min | Agg::Max => self.over_rows(agg, matrix),
            Agg::IndexMin | Agg::IndexMax | Agg::LastIndexMin | Agg::LastIndexMax => {
                unreachable!("index aggregates run along rows")
            }
        }
    }

    pub(super) fn is_finite(&mut self, value: ExprId) -> ExprId {
        let operands = [self.map(Func::Abs, &[value]), self.literal(f64::INFINITY)];
        self.map(Func::Lt, &operands)
    }

    /// The variance, by a second pass about the mean that allows for the rounding of that mean. The squares are also
    /// summed scaled down, since their sum can overflow although the variance does not.
    fn variance(
        &mut self,
        matrix: SparseWithFill,
        count: ExprId,
        over: fn(&mut Self, Agg, SparseWithFill) -> ExprId,
    ) -> ExprId {
        const SCALE: f64 = (1u64 << 63) as f64;
        let mean = over(self, Agg::Mean, matrix);
        let [zero, one, huge, up, down] =
            [0.0, 1.0, f64::INFINITY, SCALE, 1.0 / SCALE].map(|value| self.literal(value));
        let distances = [matrix.cells, matrix.fill].map(|part| self.map(Func::Sub, &[part, mean]));
        let sum = |exprs: &mut Self, [cells, fill]: [ExprId; 2]| {
            over(exprs, Agg::Sum, SparseWithFill { cells, fill, ..matrix })
        };
        let (drift, freedom) = (sum(self, distances), self.map(Func::Sub, &[count, one]));
        let mean_drift = self.map(Func::Div, &[drift, count]);
        let [plain, scaled] = [one, down].map(|factor| {
            let mut times = |a, b| {
                let a = self.map(Func::Mul, &[a, factor]);
                self.map(Func::Mul, &[a, b])
            };
            let (squares, excess) = (distances.map(|part| times(part, part)), times(drift, mean_drift));
            let (squares, excess) = (sum(self, squares), self.map(Func::Replace, &[excess, huge, zero]));
            let spread = self.map(Func::Sub, &[squares, excess]);
            let spread = self.map(Func::Max, &[spread, zero]);
            self.map(Func::Div, &[spread, freedom])
        });
        let (fits, scaled) = (self.is_finite(plain), self.map(Func::Mul, &[scaled, up]));
        self.map(Func::IfElse, &[fits, plain, scaled])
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
