//! Selects the factorisations. All solves, inverses and determinants of a matrix and of its transpose share one LU.

use fuselage_ir::{Agg, Axis, Dim, Func, Routine, Shape, TypedNode};

use crate::Fault;
use crate::plan::memory::Subview;
use crate::select::expr::{ExprId, Exprs, Kind};

impl Exprs<'_> {
    /// A routine of linear algebra whose result has cells.
    pub(super) fn factorisation(&mut self, routine: Routine, args: &[ExprId], node: &TypedNode) -> ExprId {
        let square = self[args[0]].shape;
        match routine {
            Routine::LogDet if square.is_empty() => self.literal(0.0),
            Routine::LogDet => {
                let (factors, _) = self.lu(args[0], node);
                let pivots = self.subview(factors, Subview::DIAGONAL, Shape { cols: Dim::ONE, ..square });
                let sizes = self.map(Func::Abs, &[pivots]);
                let logs = self.map(Func::Log, &[sizes]);
                self.aggregate(Agg::Sum, Axis::All, logs)
            }
            Routine::Solve => self.solve(args[0], args[1], node),
            Routine::Inverse if square == Shape::SCALAR => {
                let one = self.literal(1.0);
                self.solve(args[0], one, node)
            }
            Routine::Inverse => {
                let rows = self.intern(Kind::RowIndex, Vec::new(), square.reduced(Axis::Rows));
                let cols = self.intern(Kind::ColumnIndex, Vec::new(), square.reduced(Axis::Columns));
                let identity = self.map(Func::Eq, &[rows, cols]);
                self.solve(args[0], identity, node)
            }
            Routine::Cholesky => self.of_symmetric(routine, args[0], square, node),
            _ => {
                let both = self.of_symmetric(
                    Routine::Eigen,
                    args[0],
                    Shape { cols: one_more(square.cols), ..square },
                    node,
                );
                self.columns(both, (routine == Routine::EigenVectors).into(), node.shape.cols)
            }
        }
    }

    /// `solve(matrix, right)`. Faults are those of `node`.
    pub(super) fn solve(&mut self, matrix: ExprId, right: ExprId, node: &TypedNode) -> ExprId {
        let (factors, transposed) = self.lu(matrix, node);
        self.call(Routine::LuSolve { transposed }, &[factors, right], self[right].shape, None)
    }

    /// The factors, and whether they are those of the transpose.
    fn lu(&mut self, matrix: ExprId, node: &TypedNode) -> (ExprId, bool) {
        let (square, base) = (self[matrix].shape, self.transpose_of(matrix));
        let (shape, singular) = (
            Shape { rows: one_more(square.rows), ..square },
            "is singular: its LU finds no pivot in step {}",
        );
        (self.checked(Routine::Lu, base.unwrap_or(matrix), shape, &[singular], node), base.is_some())
    }

    fn of_symmetric(&mut self, routine: Routine, matrix: ExprId, shape: Shape, node: &TypedNode) -> ExprId {
        let faults = [
            "is not symmetric: its row {} is not its column of that number",
            "is not positive definite: its leading block of side {} is not",
        ];
        self.checked(routine, matrix, shape, &faults, node)
    }

    /// A routine whose first fault is a matrix that is not finite. The back ends find the `others` by their positions after it.
    fn checked(
        &mut self,
        routine: Routine,
        matrix: ExprId,
        shape: Shape,
        others: &[&str],
        node: &TypedNode,
    ) -> ExprId {
        let name = node.op.spelling().split('.').next().unwrap_or_default();
        let fault = |text: &&str| Fault::new(&format!("the matrix of `{name}` {text}"), node.span);
        let known = self.faults.len();
        let id = self.call(routine, &[matrix], shape, Some(fault(&"is not finite: it has a cell of {}")));
        if self.faults.len() > known {
            self.faults.extend(others.iter().map(fault));
        }
        id
    }
}

fn one_more(side: Dim) -> Dim {
    Dim::Fixed(side.fixed().expect("inference fixes the side") + 1)
}
