//! The language and expression graph of Fuselage. Nothing here knows of devices.
//!
//! This is a part of the crate `fuselage`. It has no stable API, and may change in any release.

mod aggregate;
mod builder;
mod calls;
mod composite;
mod control;
mod error;
mod formula;
mod function;
mod grad;
mod graph;
mod graph_builder;
mod index;
mod infer;
mod json;
mod names;
mod op;
mod ordering;
mod random;
mod routine;
mod signature;
mod sparse;
mod statistics;
mod syntax;
mod top;
mod typed;
mod types;

pub use aggregate::{Agg, AggDefinition, AggResult, Axis};
pub use builder::{Builder, Expr};
pub use control::{Join, Part, Place, Source, Step, StepKind, places};
pub use error::{Error, ErrorKind, Need};
pub use formula::{Condition, Formula, Quantity, Term};
pub use function::{Func, FuncInfo, Notation};
#[doc(hidden)]
pub use grad::Differentiated;
pub use graph::{Graph, InputId, Node, NodeId, Span};
pub use names::nearest;
pub use op::Op;
pub use random::SEED_INPUT;
pub use routine::{Routine, Selection};
pub use syntax::hints::input_advice;
#[doc(hidden)]
pub use syntax::number as number_text;
pub use top::Top;
pub use typed::{Immediate, TypedGraph, TypedInput, TypedNode, columns_text};
pub use types::{Argument, Dim, Guard, Precision, Shape, Storage, Typing};

/// The length of the longest script, in bytes.
pub const MAX_SCRIPT_BYTES: usize = 1 << 20;

/// The greatest number of brackets that may be open at once in a script.
pub const MAX_NESTING: usize = 256;

/// The greatest number of nodes in a graph.
pub const MAX_NODES: usize = 20_000;

/// The greatest depth of loops, branches and calls within each other.
pub const MAX_BLOCK_NESTING: usize = 32;

/// The greatest number of operations and statements that inlining and unrolling may add to a script.
pub const MAX_COPIED: usize = 200_000;
