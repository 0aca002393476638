//! The language's rules for the zeros of sparse values, spelt out as expressions.

use fuselage_ir::{Func, InputId, Shape};

use crate::select::expr::{ExprId, Exprs, Kind};
use crate::{Origin, PatternId, Sparsity};

impl Exprs<'_> {
    /// Notes that `value` is 0 outside `pattern`.
    pub fn supported(&mut self, value: ExprId, pattern: PatternId) -> ExprId {
        let value = self.settle(value);
        self.supports.entry(value).or_insert(pattern);
        value
    }

    /// A sparse value with -0 turned into 0, since the language gives sparse zeros no sign.
    pub fn unsigned(&mut self, value: ExprId) -> ExprId {
        let zero = self.literal(0.0);
        let sum = self.map(Func::Add, &[value, zero]);
        self.supported(sum, self.supports[&value])
    }

    pub fn sparse_input(&mut self, input: InputId, shape: Shape, sparsity: Sparsity) -> ExprId {
        let pattern = self.patterns.input(input, shape, sparsity);
        let values = self.intern_entries(Kind::Input(input), Vec::new(), pattern);
        self.cells_of(values)
    }

    /// `left * right`, which is 0 wherever an operand that is marked as sparse is.
    pub fn times(&mut self, operands: &[(ExprId, bool)]) -> ExprId {
        let (mut product, zero) = (self.map(Func::Mul, &[operands[0].0, operands[1].0]), self.literal(0.0));
        for &(operand, _) in operands.iter().filter(|(_, sparse)| *sparse) {
            product = self.map(Func::IfElse, &[operand, product, zero]);
        }
        product
    }

    /// A cellwise function whose result is sparse. Each operand comes with whether it is sparse.
    pub fn sparse_map(&mut self, func: Func, operands: &[(ExprId, bool)], shape: Shape) -> ExprId {
        let args: Vec<ExprId> = operands.iter().map(|&(arg, _)| arg).collect();
        let mut supports: Vec<PatternId> =
            operands.iter().filter(|(_, sparse)| *sparse).map(|(arg, _)| self.supports[arg]).collect();
        let value = match func {
            Func::Mul | Func::Chain => {
                supports.sort_by_key(|&pattern| {
                    (self.patterns[pattern].shape != shape, self.patterns[pattern].per_row)
                });
                if func == Func::Mul { self.times(operands) } else { self.map(func, &args) }
            }
            Func::Div => {
                let divisor = if operands[1].1 { self.unsigned(args[1]) } else { args[1] };
                let (quotient, zero) = (self.map(Func::Div, &[args[0], divisor]), self.literal(0.0));
                self.map(Func::IfElse, &[args[0], quotient, zero])
            }
            _ => self.map(func, &args),
        };
        let mut support = self.patterns.broadcast(supports[0], shape);
        if matches!(func, Func::Add | Func::Sub) {
            let other = self.patterns.broadcast(supports[1], shape);
            support = self.patterns.union(support, other);
        }
        self.supported(value, support)
    }

    /// A square matrix with `column` on its diagonal.
    pub fn diagonal_matrix(&mut self, column: ExprId, shape: Shape) -> ExprId {
        let pattern = self.patterns.derive(Origin::Diagonal, shape);

        if shape == Shape::SCALAR {
            return self.supported(column, pattern);
        }
        let row = self.intern(Kind::RowIndex, Vec::new(), self[column].shape);
        let col = self.intern(Kind::ColumnIndex, Vec::new(), self[column].shape.transposed());
        let (on_diagonal, zero) = (self.map(Func::Eq, &[row, col]), self.literal(0.0));
        let cells = self.map(Func::IfElse, &[on_diagonal, column, zero]);
        self.supported(cells, pattern)
    }
}
