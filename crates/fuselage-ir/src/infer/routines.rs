//! The shapes of routines.

use super::{Inference, misfit};
use crate::{Axis, Dim, Error, NodeId, Op, Routine, Shape, any_factorisation};

impl Inference<'_> {
    pub(super) fn routine(&mut self, routine: Routine, args: &[NodeId]) -> Result<Shape, Error> {
        let first = self.shapes[args[0].0];
        Ok(match routine {
            Routine::Cumsum | Routine::Cumprod | Routine::Cummin | Routine::Cummax => first,
            Routine::Order => self.column(args[0], "`order` sorts by one column")?,
            Routine::Quantile | Routine::QuantileOfNumbers => {
                self.column(args[1], "`quantile` takes a probability or a column of them")?
            }
            Routine::Kept => self.kept(args[0], args[1], args[2])?,
            Routine::Median | Routine::MedianOfNumbers => Shape::SCALAR,
            Routine::ColMedians | Routine::ColMediansOfNumbers => first.reduced(Axis::Columns),
            Routine::GroupSums => self.group_sums(args[0], args[1], args[2])?,
            any_factorisation!() => self.factorisation(routine, args)?,
            Routine::Grouping(_)
            | Routine::EntrySums
            | Routine::Lu
            | Routine::LuSolve { .. }
            | Routine::Eigen => unreachable!("only plans have {routine:?}"),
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

    fn kept(&mut self, mask: NodeId, length: NodeId, count: NodeId) -> Result<Shape, Error> {
        let (Shape { rows, cols }, length) =
            (self.shapes[mask.0], self.dimension(length, "the length of `select`")?);
        let cells = self.counts.of(length);
        if rows != Dim::ONE && cols != Dim::ONE
            || self.counts.unify(if cols == Dim::ONE { rows } else { cols }, length).is_none()
        {
            let given = self.describe(mask);
            return Err(misfit(format!(
                "`select` of `removeEmpty` must be a row or a column of {cells} cells, not {given}"
            )));
        }
        let rows = self.dimension(count, "the count of what `removeEmpty` keeps")?;
        if self.counts.of(rows) > self.counts.pin(length) {
            return Err(misfit(format!("`removeEmpty` cannot keep {} of {cells}", self.counts.of(rows))));
        }
        Ok(Shape { rows, cols: Dim::ONE })
    }

    fn factorisation(&mut self, routine: Routine, args: &[NodeId]) -> Result<Shape, Error> {
        let side = self.side(Op::Routine(routine), args[0])?;
        self.counts.pin(side);
        Ok(match (routine, args) {
            (Routine::Solve, &[_, b]) if self.counts.unify(side, self.shapes[b.0].rows).is_some() => {
                self.shapes[b.0]
            }
            (Routine::Solve, &[a, b]) => {
                let advice = if self.size(b).1 == self.size(a).0 {
                    self.suggest_transpose(b, "right")
                } else {
                    String::new()
                };
                let (a, b) = (self.describe(a), self.describe(b));
                return Err(misfit(format!("`solve` needs as many rows in {b} as in {a}{advice}")));
            }
            (Routine::LogDet, _) => Shape::SCALAR,
            (Routine::EigenValues, _) => Shape { rows: side, cols: Dim::ONE },
            _ => Shape { rows: side, cols: side },
        })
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
