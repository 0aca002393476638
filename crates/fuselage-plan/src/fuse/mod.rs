//! Operator fusion: which expressions share one pass over memory.

pub(crate) mod assemble;
pub(crate) mod cut;
mod describe;
pub(crate) mod group;
pub(crate) mod in_place;
pub(crate) mod limits;
