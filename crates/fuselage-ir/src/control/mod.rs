//! Loops, branches and `print`: a layer of steps above the graph.
//!
//! The nodes stay pure expressions, in static single assignment form. A value that depends on the path taken is a
//! *join* (a phi node): a node without operands, to which a step gives its value. A node belongs to no branch or loop.
//! It is computed when a step or an output needs it, and holds until one of the joins under it changes.

mod build;
mod crossing;
mod part;

use serde::{Deserialize, Serialize};

pub(crate) use self::build::{OpenFor, OpenLoop, Steps, too_deep};
pub use self::part::{Part, Source};
use crate::{Graph, InputId, Node, NodeId, Op, Span};

/// The operation of every join.
pub(crate) const JOIN: Op = Op::Input(InputId(usize::MAX));

/// What a step does. The steps of a graph nest like brackets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
    /// Goes on after the matching `Else` if its operand is 0.
    If,
    /// Ends the first arm of a branch.
    Else,
    /// Ends a branch. Each join is the value of the arm that ran.
    EndIf,
    /// Starts a loop, which has at least one turn. Each join has its first value, and in a later turn its second value
    /// from the turn before. After the loop, every node has its value of the last turn.
    Loop,
    /// Starts another turn unless its operand is 0.
    While,
    /// Shows its operands.
    Print,
}

/// A value that depends on the path taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Join {
    /// The node that stands for it.
    pub node: NodeId,
    /// Its value on each of the two paths, if it has one there.
    pub from: [Option<NodeId>; 2],
}

/// One step of a graph.
#[derive(Clone, Debug)]
pub struct Step {
    /// What it does.
    pub kind: StepKind,
    /// A test, or the values to print.
    pub args: Vec<NodeId>,
    /// The joins of an `EndIf` or a `Loop`.
    pub joins: Vec<Join>,
    /// The name of each printed value.
    pub labels: Vec<String>,
    /// Its place in the script.
    pub span: Option<Span>,
}

/// Labels and places do not count.
impl PartialEq for Step {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, &self.args, &self.joins) == (other.kind, &other.args, &other.joins)
    }
}

impl Node {
    /// Whether a step gives it its value.
    pub fn is_join(&self) -> bool {
        self.op == JOIN
    }
}

impl Graph {
    /// Its loops, branches and prints, in order. Only a graph with none can be typed and planned.
    #[doc(hidden)]
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// For each node, how many steps must have run before it has a value: up to the last that sets a join under it.
    #[doc(hidden)]
    pub fn births(&self) -> Vec<usize> {
        births(&self.nodes, &self.steps)
    }
}

fn births(nodes: &[Node], steps: &[Step]) -> Vec<usize> {
    let mut births = vec![0; nodes.len()];
    for (position, step) in steps.iter().enumerate() {
        step.joins.iter().for_each(|join| births[join.node.0] = position + 1);
    }
    for (id, node) in nodes.iter().enumerate() {
        births[id] = node.args.iter().map(|arg| births[arg.0]).fold(births[id], usize::max);
    }
    births
}

/// Where a step stands among the others.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// The `If`, `Else` or `Loop` that opens the block which has run up to this step.
    pub block: Option<usize>,
    /// For an `If`, `Else` or `Loop`, the step that closes its block.
    pub end: usize,
}

/// The place of each step, or none if the steps do not nest.
pub fn places(steps: &[Step]) -> Option<Vec<Place>> {
    use StepKind::*;
    let (mut places, mut open) = (Vec::<Place>::new(), Vec::new());
    for (position, step) in steps.iter().enumerate() {
        places.push(Place { block: open.last().copied(), end: position });
        let closed = match step.kind {
            Else => Some(If),
            EndIf => Some(Else),
            While => Some(Loop),
            If | Loop | Print => None,
        };
        if let Some(kind) = closed {
            places[open.pop().filter(|&start| steps[start].kind == kind)?].end = position;
        }
        open.extend(matches!(step.kind, If | Else | Loop).then_some(position));
    }
    open.is_empty().then_some(places)
}
