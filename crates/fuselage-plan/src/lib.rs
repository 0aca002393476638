//! Cuts a Fuselage graph into fused operators, by the bytes that they move. Nothing here knows of CUDA.
//!
//! This is a part of the crate `fuselage`. It has no stable API, and may change in any release.
//!
//! [`Plan::new`] orders the passes: `lower` gives the graph its shapes, `cut` decides what cannot be fused,
//! `group` decides what is worth fusing, and `assemble` writes the operators.

mod buffers;
mod fuse;
pub mod partition;
mod plan;
mod select;
mod signature;
mod traffic;

pub use fuse::limits::{NARROW, ROW_BYTES};
pub use plan::Plan;
pub use plan::entries::{Entries, EntryId, EntryOp, EntryStep, MAX_GATHERED_WIDTH, Side, SparseView};
pub use plan::memory::{Buffer, BufferId, Frame, Memory, Orientation, Role, Strided, View};
pub use plan::operator::{Fused, Gemm, Operator, Sink, SinkKind, Step, StepId, StepOp, Template, Work};
pub use plan::pattern::{Format, FormatMemory, Origin, PIECE, Pattern, PatternId, PatternMemory, Sparsity};
pub use signature::{Layout, Placement, Signature, Target};
