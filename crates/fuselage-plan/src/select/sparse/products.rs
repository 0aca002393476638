//! Products that have a sparse operand. All run over the rows of a sparse left operand.

use fuselage_ir::{Agg, Dim, Func, Shape};

use super::Probe;
use super::walk::gathered_parts;
use crate::Origin;
use crate::plan::memory::Subview;
use crate::select::dense::is_narrow;
use crate::select::expr::{ExprId, Exprs, Kind};

impl Exprs<'_> {
    /// A product that has cells. Each operand comes with whether it is sparse, and one is.
    pub fn sparse_product(&mut self, left: (ExprId, bool), right: (ExprId, bool)) -> ExprId {
        let shape = Shape { rows: self[left.0].shape.rows, cols: self[right.0].shape.cols };
        match self[left.0].shape.cols {
            Dim::Fixed(0) => return self.constant(0.0, shape),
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
        let side = if right.1 {
            self.walk(right.0, self.supports[&right.0])
        } else {
            self.with_rows_together(right.0)
        };
        let mut parts = Vec::new();
        for (first, cols) in gathered_parts(shape.cols) {
            let part = Shape { cols, ..self[side].shape };
            let probe = right.1.then(|| Probe::new(part, first as i64));
            let side = if right.1 { side } else { self.subview(side, Subview::from_column(first), part) };
            parts.push(self.intern(Kind::Spmm(probe), vec![entries, side], Shape { cols, ..shape }));
        }
        self.cbind(&parts, shape)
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
