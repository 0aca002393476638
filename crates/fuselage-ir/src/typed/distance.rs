//! The steps of `sqDist`, which depend on the operands' width and sparsity.

use super::TypedGraph;
use crate::{Agg, Axis, Dim, Func, NodeId, Op, Shape};

/// Up to this many columns, distances are summed from differences, which cancel nothing.
const MAX_DIFFERENCES: u64 = 8;

impl TypedGraph {
    /// The squared distance of each row of `x` to each row of `y`.
    pub(super) fn distances(&mut self, x: NodeId, y: NodeId, shape: Shape) -> NodeId {
        let width = self[x].shape.cols.fixed().expect("inference fixes the width");
        if width == 0 || shape.is_empty() {
            let zero = self.literal(0.0);
            self.fill(zero, shape)
        } else if width <= MAX_DIFFERENCES {
            self.by_differences(x, y, width)
        } else if self[x].sparse || self[y].sparse {
            self.by_products(x, y)
        } else {
            let centre = self.centre(y);
            let [x, y] = [x, y].map(|points| self.map(Func::Sub, &[points, centre]));
            self.by_products(x, y)
        }
    }

    fn by_differences(&mut self, x: NodeId, y: NodeId, width: u64) -> NodeId {
        let [x, y] =
            [x, y].map(|points| if self[points].sparse { self.apply(Op::Dense, &[points]) } else { points });
        let mut sum = None;
        for index in 0..width {
            let [left, right] = [x, y].map(|points| self.columns(points, index, Dim::ONE));
            let right = self.transpose(right);
            let difference = self.map(Func::Sub, &[left, right]);
            let square = self.map(Func::Mul, &[difference, difference]);
            sum = Some(sum.map_or(square, |sum| self.map(Func::Add, &[sum, square])));
        }
        sum.expect("there is a column")
    }

    /// `|x|^2 + |y|^2 - 2 x.y`, but at least 0. Where the squared lengths are not finite, their sum is the result.
    fn by_products(&mut self, x: NodeId, y: NodeId) -> NodeId {
        let [left, right] = [x, y].map(|points| {
            let squares = self.map(Func::Mul, &[points, points]);
            self.aggregate(Agg::Sum, Axis::Rows, squares)
        });
        let [zero, two, infinity] = [0.0, 2.0, f64::INFINITY].map(|value| self.literal(value));
        let (right, flipped) = (self.transpose(right), self.transpose(y));
        let lengths = self.map(Func::Add, &[left, right]);
        let products = self.apply(Op::MatMul, &[x, flipped]);
        let twice = self.map(Func::Mul, &[two, products]);
        let difference = self.map(Func::Sub, &[lengths, twice]);
        let distances = self.map(Func::Max, &[difference, zero]);
        let is_finite = self.map(Func::Lt, &[lengths, infinity]);
        self.map(Func::IfElse, &[is_finite, distances, lengths])
    }

    /// The mean of the rows whose cells are all finite, or 0 if there are none.
    fn centre(&mut self, points: NodeId) -> NodeId {
        let [zero, tiny, infinity] = [0.0, 1e-30, f64::INFINITY].map(|value| self.literal(value));
        let sizes = self.map(Func::Abs, &[points]);
        let largest = self.aggregate(Agg::Max, Axis::Rows, sizes);
        let is_finite = self.map(Func::Lt, &[largest, infinity]);
        let finite = self.map(Func::IfElse, &[is_finite, points, zero]);
        let mean = self.aggregate(Agg::Mean, Axis::Columns, finite);
        let share = self.aggregate(Agg::Mean, Axis::All, is_finite);
        let share = self.map(Func::Max, &[share, tiny]);
        self.map(Func::Div, &[mean, share])
    }
}
