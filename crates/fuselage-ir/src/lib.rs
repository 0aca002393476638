//! The language and expression graph of Fuselage. Nothing here knows of devices.

mod aggregate;
mod function;
mod graph;
mod types;

pub use aggregate::{Agg, Axis};
pub use function::{Func, FuncInfo, Notation};
pub use graph::{Graph, InputId, Node, NodeId, Op, Span};
pub use types::{Argument, Dim, Guard, Precision, Shape, Storage, Typing};
