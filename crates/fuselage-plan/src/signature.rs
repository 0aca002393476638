//! What a plan is made for: the facts about a call that choose its operators and kernels.

use fuselage_ir::{Argument, Error, Graph, InputId, NodeId, Precision, Storage, TypedGraph};

use crate::{Sparsity, Target};

/// The order of a matrix's cells in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Row after row, without gaps.
    Packed,
    /// Row after row, a pitch apart.
    Pitched,
    /// Column after column, a pitch apart.
    ColumnMajor,
    /// As stored entries. Inputs only: the placement given for a sparse output is ignored.
    Sparse(Sparsity),
}

/// How a matrix lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    /// The type of its cells.
    pub storage: Storage,
    /// The order of its cells.
    pub layout: Layout,
    /// Whether the address, and the pitch in bytes unless the layout is packed, are multiples of 16.
    pub aligned: bool,
}

impl Placement {
    /// The placement of a matrix that Fuselage allocates.
    pub fn packed(storage: Storage) -> Self {
        Self { storage, layout: Layout::Packed, aligned: true }
    }
}

/// One call of a program, without its data.
#[derive(Clone, Copy, Debug)]
pub struct Signature<'a> {
    /// The type to compute in.
    pub precision: Precision,
    /// What the device can hold.
    pub target: Target,
    /// The value or shape of each input.
    pub arguments: &'a [Argument],
    /// The placement of each input. That of a number is ignored.
    pub inputs: &'a [Placement],
    /// The placement of each output. Its storage must be that of `precision`.
    pub outputs: &'a [Placement],
}

impl Signature<'_> {
    /// The typed form of a graph in this call, and the typed node for each of its nodes.
    pub(crate) fn infer(&self, graph: &Graph) -> Result<(TypedGraph, Vec<NodeId>), Error> {
        TypedGraph::infer(graph, self.arguments, |input| self.is_sparse(input))
    }

    pub(crate) fn is_sparse(&self, input: InputId) -> bool {
        matches!(self.inputs[input.0].layout, Layout::Sparse(_))
    }

    /// The placement of an output. One that the planner added is packed.
    pub(crate) fn output(&self, position: usize) -> Placement {
        self.outputs.get(position).copied().unwrap_or(Placement::packed(self.precision.storage()))
    }
}

/// The count that stands for `rows` when costs are compared. Decisions see only this, so that a plan is the
/// same whichever count of its class it was first made for.
pub(crate) fn row_class(rows: u64) -> u64 {
    match rows {
        0..512 => 1 << 7,
        512..131_072 => 1 << 13,
        _ => 1 << 21,
    }
}

/// The count that stands for `rows` when memory is judged: the greatest of its class, where the class has one.
pub(crate) fn large_in_class(rows: u64) -> u64 {
    match rows {
        0..512 => 511,
        512..131_072 => 131_071,
        _ => row_class(rows),
    }
}
