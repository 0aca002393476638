//! Cuts a Fuselage graph into fused operators, by the bytes that they move. Nothing here knows of CUDA.

mod memory;
mod operator;
mod plan;
mod signature;

pub use memory::{Buffer, BufferId, Frame, Memory, Role, Strided, View, Walk};
pub use operator::{Fused, Operator, Product, Sink, SinkKind, Step, StepId, StepOp, Template, Work};
pub use plan::Plan;
pub use signature::{Layout, Placement, Signature};
