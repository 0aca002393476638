//! The routines, which are worked out whole from whole operands.

use fuselage_ir::{Func, NodeId, Routine};

use super::{Cell, Reference};
use crate::failure::Result;

impl Reference<'_> {
    pub(super) fn routine(&self, routine: Routine, args: &[NodeId]) -> Result<Vec<Cell>> {
        match routine {
            Routine::Cumsum => self.cumulate(Func::Add, args[0]),
            Routine::Cumprod => self.cumulate(Func::Mul, args[0]),
            Routine::Cummin => self.cumulate(Func::Min, args[0]),
            Routine::Cummax => self.cumulate(Func::Max, args[0]),
        }
    }

    fn cumulate(&self, join: Func, operand: NodeId) -> Result<Vec<Cell>> {
        let (mut cells, cols) = (self.materialize(operand)?, self.shape(operand).1);
        for at in cols..cells.len() {
            cells[at] = Cell::of(join, &[cells[at - cols], cells[at]], self.tolerance);
        }
        Ok(cells)
    }
}
