//! The routines, which are worked out whole from whole operands.

use fuselage_ir::{Func, NodeId, Routine, Selection, any_factorisation, any_quantile};

use super::{Cell, Line, Part, Reference, factors};
use crate::failure::Result;

impl Reference<'_> {
    pub(super) fn routine(&self, id: NodeId, routine: Routine, args: &[NodeId]) -> Result<Vec<Cell>> {
        match routine {
            Routine::Cumsum => self.cumulate(Func::Add, args[0]),
            Routine::Cumprod => self.cumulate(Func::Mul, args[0]),
            Routine::Cummin => self.cumulate(Func::Min, args[0]),
            Routine::Cummax => self.cumulate(Func::Max, args[0]),
            Routine::Order => self.order(args[0]),
            Routine::Kept => {
                let mut pairs = Vec::from_iter(
                    self.materialize(args[0])?.iter().map(|cell| cell.value == 0.0).zip(1u32..),
                );
                pairs.sort_unstable();
                Ok(pairs
                    .iter()
                    .take(self.shape(id).0)
                    .map(|&(_, position)| Cell::new(position.into(), 0.0))
                    .collect())
            }
            any_quantile!() => self.quantiles(Selection::of(routine), args),
            Routine::GroupSums => self.group_sums(args[0], args[1], self.shape(id)),
            any_factorisation!() => {
                let right = args.get(1).map_or(Ok(Vec::new()), |&right| self.materialize(right))?;
                Ok(factors::result(routine, self.shape(args[0]).0, &self.materialize(args[0])?, &right))
            }
            Routine::Grouping(_)
            | Routine::EntrySums
            | Routine::Lu
            | Routine::LuSolve { .. }
            | Routine::Eigen => unreachable!("only plans have {routine:?}"),
        }
    }

    fn order(&self, column: NodeId) -> Result<Vec<Cell>> {
        let mut pairs: Vec<(f64, usize)> =
            self.materialize(column)?.iter().map(|cell| cell.value).zip(1..).collect();
        pairs.sort_unstable_by(|a, b| ascending(a.0, b.0).then(a.1.cmp(&b.1)));
        Ok(pairs.into_iter().map(|(_, position)| Cell::new(position as f64, 0.0)).collect())
    }

    fn quantiles(
        &self,
        Selection { of_columns, skips_nan }: Selection,
        args: &[NodeId],
    ) -> Result<Vec<Cell>> {
        let (cells, step) = (self.materialize(args[0])?, if of_columns { self.shape(args[0]).1 } else { 1 });
        let probabilities =
            args.get(1).map_or_else(|| Ok(vec![Cell::exact(0.5)]), |&p| self.materialize(p))?;
        let of_sample = |first: usize| {
            let sample = || cells.iter().skip(first).step_by(step);
            let mut numbers: Vec<f64> =
                sample().map(|cell| cell.value).filter(|value| !value.is_nan()).collect();
            let scale = sample().fold(0.0, |scale, cell| cell.scale.max(scale));
            let is_known = !numbers.is_empty() && (skips_nan || numbers.len() == sample().count());
            probabilities.iter().map(move |p| {
                if !is_known {
                    return Cell::exact(f64::NAN);
                }
                let position = (numbers.len() - 1) as f64 * p.value.clamp(0.0, 1.0);
                let [low, high] = [position, position.ceil()]
                    .map(|at| *numbers.select_nth_unstable_by(at as usize, f64::total_cmp).1);
                Cell::new(if low == high { low } else { low + position.fract() * (high - low) }, scale)
            })
        };
        Ok((0..step).flat_map(of_sample).collect())
    }

    fn group_sums(&self, x: NodeId, groups: NodeId, shape: (usize, usize)) -> Result<Vec<Cell>> {
        let add = |sums: &mut [Cell], lines: &[Line]| {
            // A bad group is the engine's to report.
            if let Some(sums) =
                sums.chunks_mut(shape.1.max(1)).nth((lines[1].cells[0].value as usize).wrapping_sub(1))
            {
                lines[0].each(|col, cell| sums[col] = sums[col].plus(cell));
            }
        };
        self.fold(&[self.factor(x), Part::rows(groups)], || Self::zeros(shape), add, Cell::plus)
    }

    fn cumulate(&self, join: Func, operand: NodeId) -> Result<Vec<Cell>> {
        let (mut cells, cols) = (self.materialize(operand)?, self.shape(operand).1);
        for at in cols..cells.len() {
            cells[at] = Cell::of(join, &[cells[at - cols], cells[at]], self.tolerance);
        }
        Ok(cells)
    }
}

/// NaN comes last.
fn ascending(a: f64, b: f64) -> std::cmp::Ordering {
    a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}
