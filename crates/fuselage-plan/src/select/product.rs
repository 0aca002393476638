//! Chooses how a matrix product runs: fused where one side is narrow, else in tiles or by a library.

use fuselage_ir::{Agg, Axis, Dim, Func, Shape};

use crate::fuse::limits;
use crate::select::expr::{ExprId, Exprs, Kind};

impl Exprs<'_> {
    /// `left %*% right`, for a result that has cells.
    pub fn product(&mut self, left: ExprId, right: ExprId) -> ExprId {
        let Shape { rows, cols: inner } = self[left].shape;
        let cols = self[right].shape.cols;
        let shape = Shape { rows, cols };
        if inner == Dim::Fixed(0) {
            return self.constant(0.0, shape);
        }
        if inner == Dim::ONE {
            // A sum of one term, which is 0 where the term is -0.
            let (term, zero) = (self.map(Func::Mul, &[left, right]), self.literal(0.0));
            return self.map(Func::Add, &[term, zero]);
        }

        // A dot product is a full sum, unless it is the one row of what is usually a matrix times a vector.
        let is_dot =
            shape == Shape::SCALAR && (self.transpose_of(left).is_some() || !self[right].kind.is_given());
        let projects = !is_dot && limits::projection_fits(inner, cols, self);
        let crosses = shape != Shape::SCALAR && limits::cross_fits(rows, cols, self);
        let along_inner = self.transpose_of(left).is_some() || self.estimate(inner) > self.estimate(rows);
        let is_wide = !crosses && !projects && !shape.is_vector();
        let product = if let Some(product) = self.tile_product(left, right, is_wide) {
            product
        } else if crosses && (along_inner || !projects) {
            let left = self.transpose(left);
            let args = vec![self.settle(left), self.settle(right)];
            self.intern(Kind::OuterAccumulate, args, shape)
        } else if projects {
            let args = vec![self.settle(left), right];
            self.intern(Kind::RowMatMul, args, shape)
        } else if rows == Dim::ONE {
            let column = self.transpose(left);
            let terms = self.map(Func::Mul, &[column, right]);
            return self.aggregate(Agg::Sum, Axis::Columns, terms);
        } else if cols == Dim::ONE {
            let row = self.transpose(right);
            let terms = self.map(Func::Mul, &[left, row]);
            return self.aggregate(Agg::Sum, Axis::Rows, terms);
        } else {
            let args = vec![self.widened(left), self.widened(right)];
            self.intern(Kind::Gemm, args, shape)
        };
        self.products.entry(product).or_insert((left, right));
        product
    }

    /// `value` with cells of the plan's precision, which is all that libraries and routines take.
    pub fn widened(&mut self, value: ExprId) -> ExprId {
        if self.storage(value) == self.precision().storage() {
            return value;
        }
        let stored = self.transpose_of(value).unwrap_or(value);
        let copy = self.intern(Kind::Broadcast, vec![stored], self[stored].shape);
        if stored == value { copy } else { self.transpose(copy) }
    }
}
