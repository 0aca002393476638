//! The expression graph. It has no shapes, and its nodes stand in an order where operands come first.

use crate::{Agg, Axis, Func};

/// The position of a node in its graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub usize);

/// The position of an input among a graph's inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InputId(pub usize);

/// A range of bytes in a script.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// The first byte.
    pub start: usize,
    /// One past the last byte.
    pub end: usize,
}

/// What a node computes from its operands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    /// A value given by the caller. No operands.
    Input(InputId),
    /// A number. No operands.
    Literal(f64),
    /// A cellwise function of operands that broadcast to one shape.
    Map(Func),
    /// An aggregate of one operand.
    Aggregate(Agg, Axis),
    /// `a %*% b`.
    MatMul,
    /// `t(x)`.
    Transpose,
    /// `cbind(a, b, ...)`. A 1 x 1 operand is repeated down the rows of the others.
    Cbind,
    /// `nrow(x)`.
    Nrow,
    /// `ncol(x)`.
    Ncol,
    /// `seq(from, to)` or `seq(from, to, by)`, as a column.
    Seq,
    /// `diag(x)`: the diagonal of a square matrix as a column, or a column as a diagonal matrix.
    Diag,
    /// `dense(x)`.
    Dense,
    /// `matrix(value, rows, cols)`, where `value` is 1 x 1.
    Fill,
    /// `x[, first:last]`, with operands `x`, `first` and `last`, counted from 1.
    Columns,
}

/// One operation of a graph.
#[derive(Clone, Debug)]
pub struct Node {
    /// What it computes.
    pub op: Op,
    /// Its operands, all earlier in the graph.
    pub args: Vec<NodeId>,
    /// The first variable that the script assigned it to.
    pub name: Option<String>,
    /// Its place in the script, if it came from one.
    pub span: Option<Span>,
}

/// A checked program: named inputs, operations and named outputs.
#[derive(Clone, Debug)]
pub struct Graph {
    pub(crate) nodes: Vec<Node>,
    pub(crate) inputs: Vec<String>,
    pub(crate) outputs: Vec<(String, NodeId)>,
}

impl Graph {
    /// The nodes, operands first. Each is needed by some output.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The names of the inputs, indexed by [`InputId`].
    pub fn inputs(&self) -> &[String] {
        &self.inputs
    }

    /// The outputs' names and nodes.
    pub fn outputs(&self) -> &[(String, NodeId)] {
        &self.outputs
    }
}
