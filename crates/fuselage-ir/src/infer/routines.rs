//! The shapes of routines.

use super::{Inference, misfit};
use crate::{Axis, Dim, Error, NodeId, Routine, Shape};

impl Inference<'_> {
    pub(super) fn routine(&mut self, routine: Routine, args: &[NodeId]) -> Result<Shape, Error> {
        let first = self.shapes[args[0].0];
        Ok(match routine {
            Routine::Cumsum | Routine::Cumprod | Routine::Cummin | Routine::Cummax => first,
            Routine::Order => self.column(args[0], "`order` sorts by one column")?,
            Routine::Quantile | Routine::QuantileOfNumbers => {
                self.column(args[1], "`quantile` takes a probability or a column of them")?
            }
            Routine::Median | Routine::MedianOfNumbers => Shape::SCALAR,
            Routine::ColMedians | Routine::ColMediansOfNumbers => first.reduced(Axis::Columns),
            Routine::GroupSums => self.group_sums(args[0], args[1], args[2])?,
            Routine::Grouping(_) | Routine::EntrySums => unreachable!("only plans have {routine:?}"),
        })
    }

    /// The shape of an operand that `rule` says is a column.
    fn column(&mut self, id: NodeId, rule: &str) -> Result<Shape, Error> {
        let shape = self.shapes[id.0];
        if shape.cols == Dim::ONE {
            return Ok(shape);
        }
        let advice = if shape.rows == Dim::ONE { self.suggest_transpose(id, "right") } else { String::new() };
        Err(misfit(format!("{rule}, not {}{advice}", self.describe(id))))
    }

    fn group_sums(&mut self, x: NodeId, groups: NodeId, count: NodeId) -> Result<Shape, Error> {
        let (Shape { rows, cols }, column) =
            (self.shapes[x.0], self.column(groups, "`groupSums` takes a column of groups")?);
        if self.counts.unify(rows, column.rows).is_none() {
            let (x, groups) = (self.describe(x), self.describe(groups));
            return Err(misfit(format!(
                "`groupSums` needs a group for each row of {x}, but was given {groups}"
            )));
        }
        Ok(Shape { rows: self.dimension(count, "the number of groups of `groupSums`")?, cols })
    }
}
