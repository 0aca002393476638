//! The shapes of routines.

use super::Inference;
use crate::{Error, NodeId, Routine, Shape};

impl Inference<'_> {
    pub(super) fn routine(&mut self, routine: Routine, args: &[NodeId]) -> Result<Shape, Error> {
        let first = self.shapes[args[0].0];
        Ok(match routine {
            Routine::Cumsum | Routine::Cumprod | Routine::Cummin | Routine::Cummax => first,
        })
    }
}
