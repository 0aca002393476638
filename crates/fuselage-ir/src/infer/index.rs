//! The shapes of ranges, gathers, replaced blocks and stacks.
//!
//! A range fixes only its length. Its ends may differ from call to call, under a [`Condition`].

use super::{Inference, misfit};
use crate::{Condition, Dim, Error, Formula, Func, NodeId, Op, Quantity, Shape, number_text};

/// The rows or the columns of a value.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Rows,
    Columns,
}

/// A range that inference has checked in this call.
pub(super) struct Range {
    first: NodeId,
    last: NodeId,
    /// Its length, as rows, and the count that it lies within, as columns.
    counts: Shape,
}

impl Side {
    fn noun(self) -> &'static str {
        if self == Self::Rows { "row" } else { "column" }
    }

    fn of(self, shape: Shape) -> Dim {
        if self == Self::Rows { shape.rows } else { shape.cols }
    }
}

impl Inference<'_> {
    /// The length of `first:last` along one side of `matrix`.
    fn range(&mut self, matrix: NodeId, side: Side, first: NodeId, last: NodeId) -> Result<Dim, Error> {
        let (noun, within) = (side.noun(), side.of(self.shapes[matrix.0]));
        if self.graph.nodes[first.0].op == Op::Literal(1.0) && self.count_read_by(last) == Some(within) {
            return Ok(within);
        }
        let position = |node: NodeId| {
            let value = self.known(node, &format!("an end of a range of {noun}s"))?;
            if value.fract() != 0.0 {
                Err(misfit(format!("a {noun} index must be a whole number, not {}", number_text(value))))
            } else if value < 1.0 || value > self.counts.of(within) as f64 {
                let (matrix, value) = (self.describe(matrix), number_text(value));
                Err(misfit(format!("{matrix} has no {noun} {value}; {noun}s count from 1")))
            } else {
                Ok(value as u64)
            }
        };
        let (from, to) = (position(first)?, position(last)?);
        if from > to {
            return Err(misfit(format!("the {noun}s {from}:{to} run backwards")));
        }
        let length = match self.count_read_by(last) {
            Some(count) if self.graph.nodes[first.0].op == Op::Literal(1.0) && side == Side::Rows => count,
            _ => Dim::Fixed(to - from + 1),
        };
        self.ranges.push(Range { first, last, counts: Shape { rows: length, cols: within } });
        Ok(length)
    }

    /// The number of rows or columns that `positions` take from `matrix`.
    fn taken(&mut self, matrix: NodeId, side: Side, positions: NodeId) -> Result<Dim, Error> {
        if self.numbers[positions.0].is_some() {
            return self.range(matrix, side, positions, positions);
        }
        let (noun, shape) = (side.noun(), self.shapes[positions.0]);
        if shape.cols != Dim::ONE {
            let advice = match shape.rows {
                Dim::ONE => self.suggest_transpose(positions, "inner"),
                _ => String::new(),
            };
            let given = self.describe(positions);
            return Err(misfit(format!("the positions of {noun}s must be a column, not {given}{advice}")));
        }
        if shape != Shape::SCALAR && self.is_test(positions) {
            let (name, margin) =
                (self.name(matrix).unwrap_or("X"), if side == Side::Rows { "rows" } else { "cols" });
            return Err(misfit(format!(
                "a test cannot serve as positions; write `removeEmpty({name}, margin=\"{margin}\", select=test)`"
            )));
        }
        if side.of(self.shapes[matrix.0]) == Dim::Fixed(0) && !shape.is_empty() {
            return Err(misfit(format!("{} has no {noun} to take", self.describe(matrix))));
        }
        Ok(shape.rows)
    }

    /// Whether a node gives only 0 and 1. R and NumPy filter by such an index, and a gather would repeat the first row.
    fn is_test(&self, mut id: NodeId) -> bool {
        use Func::{And, Eq, Ge, Gt, IsNan, Le, Lt, Ne, Not, Or, Xor};
        while self.graph.nodes[id.0].op.is_identity() || self.graph.nodes[id.0].op == Op::Transpose {
            id = self.graph.nodes[id.0].args[0];
        }
        matches!(
            self.graph.nodes[id.0].op,
            Op::Map(Lt | Le | Gt | Ge | Eq | Ne | And | Or | Xor | Not | IsNan)
        )
    }

    /// `X[first:last, ]` or `X[positions, ]`.
    pub(super) fn rows(&mut self, id: NodeId, args: &[NodeId]) -> Result<Shape, Error> {
        let rows = match *args {
            [matrix, first, last] => self.range(matrix, Side::Rows, first, last)?,
            _ => self.taken(args[0], Side::Rows, args[1])?,
        };
        self.constants[id.0] = self.numbers[args[1].0].map_or(0.0, |first| first - 1.0);
        Ok(Shape { rows, ..self.shapes[args[0].0] })
    }

    pub(super) fn columns(
        &mut self,
        id: NodeId,
        matrix: NodeId,
        first: NodeId,
        last: NodeId,
    ) -> Result<Shape, Error> {
        let shape = self.shapes[matrix.0];
        self.counts.pin(shape.cols);
        let cols = match first == last {
            true => self.taken(matrix, Side::Columns, first)?,
            false => self.range(matrix, Side::Columns, first, last)?,
        };
        self.constants[id.0] = self.numbers[first.0].map_or(0.0, |first| first - 1.0);
        Ok(Shape { cols, ..shape })
    }

    /// `X[...] = V`. The block's shape is kept in `blocks`.
    pub(super) fn replace(&mut self, id: NodeId, args: &[NodeId]) -> Result<Shape, Error> {
        let (matrix, value) = (args[0], args[1]);
        if let Some(&several) = args[2..].iter().find(|arg| self.shapes[arg.0] != Shape::SCALAR) {
            return Err(misfit(format!(
                "only a range can be replaced, not the positions in {}; `groupSums` adds rows at positions",
                self.describe(several)
            )));
        }
        let rows = self.range(matrix, Side::Rows, args[2], args[3])?;
        let cols = self.range(matrix, Side::Columns, args[4], args[5])?;
        let given = self.shapes[value.0];
        let size = (self.counts.of(rows), self.counts.of(cols));
        if given != Shape::SCALAR {
            if self.size(value) != size {
                let fits = self.size(value) == (size.1, size.0);
                let advice = if fits { self.suggest_transpose(value, "right") } else { String::new() };
                let (value, (rows, cols)) = (self.describe(value), size);
                return Err(misfit(format!("{value} cannot replace a block of {rows} x {cols}{advice}")));
            }
            self.counts.unify(rows, given.rows);
            self.counts.unify(cols, given.cols);
        }
        self.blocks.push((id, Shape { rows, cols }));
        Ok(self.shapes[matrix.0])
    }

    pub(super) fn rbind(&mut self, args: &[NodeId]) -> Result<Shape, Error> {
        let wide = args.iter().copied().find(|arg| self.shapes[arg.0] != Shape::SCALAR).unwrap_or(args[0]);
        let (cols, mut rows) = (self.shapes[wide.0].cols, 0u64);
        for &arg in args {
            let shape = self.shapes[arg.0];
            if shape != Shape::SCALAR && self.counts.unify(cols, shape.cols).is_none() {
                let (wide, other) = (self.describe(wide), self.describe(arg));
                return Err(misfit(format!(
                    "`rbind` cannot stack {wide} and {other}: their column counts differ"
                )));
            }
            rows = rows.saturating_add(self.counts.pin(shape.rows));
        }
        Ok(Shape { rows: Dim::Fixed(rows), cols })
    }

    pub(super) fn sparse_where(&mut self, x: NodeId, test: NodeId) -> Result<Shape, Error> {
        let (shape, other) = (self.shapes[x.0], self.shapes[test.0]);
        if self.counts.unify(shape.rows, other.rows).and(self.counts.unify(shape.cols, other.cols)).is_none()
        {
            let (x, test) = (self.describe(x), self.describe(test));
            return Err(misfit(format!("`sparseWhere` needs one shape, but was given {x} and {test}")));
        }
        Ok(shape)
    }

    pub(super) fn table(&mut self, args: &[NodeId]) -> Result<Shape, Error> {
        let count = self.shapes[args[0].0].rows;
        for (position, &arg) in args[..3].iter().enumerate() {
            let (shape, is_weights) = (self.shapes[arg.0], position == 2);
            if !(is_weights && shape == Shape::SCALAR)
                && (shape.cols != Dim::ONE || self.counts.unify(count, shape.rows).is_none())
            {
                let [i, j, w] = [0, 1, 2].map(|at| self.describe(args[at]));
                return Err(misfit(format!(
                    "`table` takes two columns of positions, and a number or a column of weights, all of one length; not {i}, {j} and {w}"
                )));
            }
        }
        let shape = Shape {
            rows: self.dimension(args[3], "the row count of `table`")?,
            cols: self.dimension(args[4], "the column count of `table`")?,
        };
        if shape.is_empty() && count != Dim::Fixed(0) {
            return Err(misfit(format!(
                "a table without cells has no place for the positions in {}",
                self.describe(args[0])
            )));
        }
        Ok(shape)
    }

    /// The conditions of the ranges that may move, or whose matrix may shrink. `shapes` are the resolved ones.
    pub(super) fn conditions(&mut self, shapes: &[Shape]) -> Vec<Condition> {
        let nodes = &self.graph.nodes;
        let operands =
            |id: NodeId| if let Op::Nrow | Op::Ncol = nodes[id.0].op { &[] } else { &nodes[id.0].args[..] };
        let add = |formula: &mut Formula, id: NodeId, args: &[usize]| match nodes[id.0].op {
            Op::Literal(value) => Some(formula.literal(value)),
            Op::Input(input) => Some(formula.leaf(Quantity::Number(input))),
            Op::Map(func) => Some(formula.map(func, args)),
            Op::Variable | Op::Detach | Op::AsScalar => Some(args[0]),
            Op::Nrow => Some(formula.count(shapes[nodes[id.0].args[0].0].rows)),
            Op::Ncol => Some(formula.count(shapes[nodes[id.0].args[0].0].cols)),
            _ => None,
        };
        let formula = |id| Formula::of(id, operands, add).expect("the ends of a range are known");
        let conditions = self.ranges.iter().filter_map(|range| {
            let (first, last) = (formula(range.first), formula(range.last));
            let Shape { rows: length, cols: within } = self.counts.resolve(range.counts);
            let is_settled = first.constant().and(last.constant()).and(within.fixed()).is_some();
            (!is_settled).then_some(Condition::Range { first, last, length, within })
        });
        conditions.collect()
    }
}
