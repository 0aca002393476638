//! Selects the routines. Their operands are in memory, dense, and of the plan's precision.

use fuselage_ir::{Routine, Shape};

use crate::select::expr::{ExprId, Exprs, Kind};

impl Exprs<'_> {
    /// A routine whose result has cells.
    pub fn routine(&mut self, routine: Routine, args: &[ExprId], shape: Shape) -> ExprId {
        let args = args.iter().map(|&arg| self.widened(arg)).collect();
        self.intern(Kind::Routine(routine), args, shape)
    }
}
