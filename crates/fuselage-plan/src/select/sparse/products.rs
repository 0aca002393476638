//! Products that have a sparse operand. All run over the rows of a sparse left operand.

use fuselage_ir::{Agg, Axis, Dim, Func, Shape};

use super::Probe;
use super::gaps::Known;
use super::walk::gathered_parts;
use crate::Origin;
use crate::plan::memory::Subview;
use crate::select::dense::is_narrow;
use crate::select::expr::{ExprId, Exprs, Kind};

/// A dense product follows the stored entries of an operand whose rows have so many cells for each.
const MIN_CELLS_PER_ENTRY: f64 = 8.0;

impl Exprs<'_> {
    /// A product that has cells. Each operand comes with whether it is sparse, and one is.
    pub fn sparse_product(&mut self, left: (ExprId, bool), right: (ExprId, bool)) -> ExprId {
        let shape = Shape { rows: self[left.0].shape.rows, cols: self[right.0].shape.cols };
        match self[left.0].shape.cols {
            Dim::Fixed(0) => return self.constant(0.0, shape),
            _ if left.1 && right.1 && !is_narrow(shape.cols) => {
                return self.both_sparse(left.0, right.0, shape);
            }
            Dim::ONE => {
                let (term, zero) = (self.times(&[left, right]), self.literal(0.0));
                return self.map(Func::Add, &[term, zero]);
            }
            _ => {}
        }
        if !left.1 {
            let (turned_left, turned_right) = (self.sparse_transpose(right.0), self.transpose(left.0));
            let turned = self.sparse_product((turned_left, true), (turned_right, false));
            return self.transpose(turned);
        }
        if let Some(product) = (!right.1).then(|| self.scatter(left.0, right.0, shape)).flatten() {
            return product;
        }

        let entries = self.walk(left.0, self.supports[&left.0]);
        if !right.1 {
            return self.times_dense(entries, right.0, shape);
        }
        let side = self.walk(right.0, self.supports[&right.0]);
        self.intern(Kind::Spmm(Some(Probe::at(self[side].shape, (0, 0)))), vec![entries, side], shape)
    }

    /// The product of stored entries and a dense matrix.
    fn times_dense(&mut self, entries: ExprId, right: ExprId, shape: Shape) -> ExprId {
        let side = self.with_rows_together(right);
        let mut parts = Vec::new();
        for (first, cols) in gathered_parts(shape.cols) {
            let side = self.subview(side, Subview::from_column(first), Shape { cols, ..self[side].shape });
            parts.push(self.intern(Kind::Spmm(None), vec![entries, side], Shape { cols, ..shape }));
        }
        self.cbind(&parts, shape)
    }

    /// A product that is dense to the language, but is held as the entries at which it has a term.
    fn both_sparse(&mut self, left: ExprId, right: ExprId, shape: Shape) -> ExprId {
        let patterns = [left, right].map(|operand| self.supports[&operand]);
        let args = vec![self.walk(left, patterns[0]), self.walk(right, patterns[1])];
        let pattern = self.patterns.derive(Origin::Product(patterns[0], patterns[1]), shape);
        let values = self.intern_entries(Kind::SparseProduct, args, pattern);
        self.sparse_products.insert(values, (left, right));
        self.cells_of(values)
    }

    /// Whether a value is a product of sparse ones.
    pub fn is_sparse_product(&self, value: ExprId) -> bool {
        matches!(self[value].kind, Kind::Lookup(_)) && self[self[value].args[0]].kind == Kind::SparseProduct
    }

    /// A product of dense matrices over the stored entries of one, if that is 0 or NaN between them.
    pub fn product_over_entries(&mut self, left: ExprId, right: ExprId) -> Option<ExprId> {
        if let Some(product) = self.product_over_left_entries(left, right) {
            return Some(product);
        }
        self.has_support_within(self.base(right).0).then_some(())?;
        let (turned_left, turned_right) = (self.transpose(right), self.transpose(left));
        let turned = self.product_over_left_entries(turned_left, turned_right)?;
        Some(self.transpose(turned))
    }

    fn product_over_left_entries(&mut self, left: ExprId, right: ExprId) -> Option<ExprId> {
        let shape = Shape { rows: self[left].shape.rows, cols: self[right].shape.cols };
        let is_small = |id: ExprId| !self.has_support_within(self.base(id).0) || is_narrow(shape.cols);
        (self.has_support_within(self.base(left).0) && is_small(right)).then_some(shape.cols.fixed()?)?;
        let matrix = self.with_fill(left).filter(|matrix| matrix.known.is_zero_or_nan())?;
        let entries_per_row = self.patterns[matrix.pattern].per_row as f64;
        (entries_per_row * MIN_CELLS_PER_ENTRY <= self.estimate(self[left].shape.cols)).then_some(())?;

        // A zero that meets Inf or NaN gives NaN here, so each row must meet all such cells with other factors.
        let [zero, nan] = [0.0, f64::NAN].map(|value| self.literal(value));
        let (is_finite, is_factor) = (self.is_finite(right), self.map(Func::Ne, &[matrix.cells, zero]));
        let is_special = self.map(Func::Not, &[is_finite]);
        let [sums, met] = [(matrix.cells, right), (is_factor, is_special)].map(|(cells, side)| {
            let entries = self.walk(cells, matrix.pattern);
            self.times_dense(entries, side, shape)
        });
        let all = self.aggregate(Agg::Sum, Axis::Columns, is_special);
        let meets_all = self.map(Func::Eq, &[met, all]);
        let sums = self.map(Func::IfElse, &[meets_all, sums, nan]);
        if matrix.known == Known::Exactly(0.0) {
            return Some(sums);
        }
        let (_, gaps) = self.lengths(matrix);
        let between = self.map(Func::IfElse, &[gaps, matrix.fill, zero]);
        Some(self.map(Func::Add, &[sums, between]))
    }

    /// `t(A) %*% right` in one pass over the rows of `A`, if atomics are allowed and the result fits the chip.
    fn scatter(&mut self, left: ExprId, right: ExprId, shape: Shape) -> Option<ExprId> {
        let Origin::Transposed(pattern) = self.patterns[self.supports[&left]].origin else { return None };
        let cells = shape.rows.fixed()?.saturating_mul(shape.cols.fixed()?);
        let fits = cells <= self.signature.target.max_atomic_bytes() / self.precision().storage().bytes();
        (fits && is_narrow(shape.cols) && !self.patterns[pattern].may_have_long_rows).then(|| {
            let stored = self.sparse_transpose(left);
            let args = vec![self.walk(stored, pattern), self.settle(right)];
            self.intern(Kind::SpmmAtomic, args, shape)
        })
    }

    pub fn sparse_transpose(&mut self, value: ExprId) -> ExprId {
        let (turned, pattern) = (self.transpose(value), self.patterns.transposed(self.supports[&value]));
        self.supported(turned, pattern)
    }

    /// The diagonal of a square matrix, as a column, with no other cell computed.
    pub fn sparse_diagonal(&mut self, value: ExprId) -> ExprId {
        let pattern = self.patterns.derive(Origin::Diagonal, self[value].shape);
        let entries = self.walk(value, pattern);
        self.entry_reduce(Agg::Sum, entries)
    }
}
