//! The expression graph. It has no shapes, and its nodes stand in an order where operands come first.

use std::collections::HashSet;
use std::sync::Arc;

use crate::{Op, Step};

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

/// A checked program: named inputs, operations, named outputs, and any loops and branches around them.
///
/// A graph is in one canonical form however it was made: an expression that is written twice is one node, and
/// nodes stand in the order in which a left-to-right walk from the outputs finishes them. Two graphs are equal
/// when they have the same inputs, operations and outputs; spans, variable names and unused inputs do not count.
#[derive(Clone, Debug)]
pub struct Graph {
    pub(crate) nodes: Vec<Node>,
    pub(crate) inputs: Vec<String>,
    pub(crate) outputs: Vec<(String, NodeId)>,
    pub(crate) unused_inputs: Vec<String>,
    pub(crate) steps: Vec<Step>,
    /// The text that the spans refer to, kept so that errors can give a line and a column.
    pub(crate) script: Option<Arc<str>>,
}

impl PartialEq for Graph {
    fn eq(&self, other: &Self) -> bool {
        let same = |(a, b): (&Node, &Node)| a.op.key() == b.op.key() && a.args == b.args;
        self.inputs == other.inputs
            && self.outputs == other.outputs
            && self.steps == other.steps
            && self.nodes.len() == other.nodes.len()
            && self.nodes.iter().zip(&other.nodes).all(same)
    }
}

impl Eq for Graph {}

impl Graph {
    pub(crate) fn empty() -> Self {
        let (nodes, inputs, outputs, unused_inputs, steps, script) = Default::default();
        Self { nodes, inputs, outputs, unused_inputs, steps, script }
    }

    /// The nodes, operands first. Each is needed by some output.
    #[doc(hidden)]
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The names of the inputs, in order.
    pub fn inputs(&self) -> &[String] {
        &self.inputs
    }

    /// The names that the program reads, but that no output depends on. They are not inputs.
    pub fn unused_inputs(&self) -> &[String] {
        &self.unused_inputs
    }

    /// The names of the outputs, in order.
    pub fn output_names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.outputs.iter().map(|(name, _)| name.as_str())
    }

    /// The outputs' names and nodes.
    #[doc(hidden)]
    pub fn outputs(&self) -> &[(String, NodeId)] {
        &self.outputs
    }
}

/// The nodes that `roots` depend on, in the order in which a left-to-right walk finishes them.
pub(crate) fn post_order<'a>(roots: &[NodeId], operands: impl Fn(NodeId) -> &'a [NodeId]) -> Vec<NodeId> {
    let (mut order, mut entered) = (Vec::new(), HashSet::new());
    let mut stack: Vec<_> = roots.iter().rev().map(|&node| (node, false)).collect();
    while let Some((node, operands_done)) = stack.pop() {
        if operands_done {
            order.push(node);
        } else if entered.insert(node) {
            stack.push((node, true));
            stack.extend(operands(node).iter().rev().map(|&arg| (arg, false)));
        }
    }
    order
}
