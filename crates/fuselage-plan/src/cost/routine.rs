//! What routines cost beyond reading their operands and writing their result once.

use fuselage_ir::Routine;

use super::{Cost, Sizes};
use crate::RoutineCall;

impl Sizes<'_> {
    pub(super) fn routine(&self, call: &RoutineCall) -> Cost {
        let cells = self.cells(&call.operands[0]);
        match call.routine {
            Routine::Cumsum | Routine::Cumprod | Routine::Cummin | Routine::Cummax => {
                Cost::of_cells(cells, 1)
            }
        }
    }
}
