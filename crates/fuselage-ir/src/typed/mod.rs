//! The typed graph: a program's operations with their shapes and sparsity, for a family of calls.
//!
//! It has the operations of [`Graph`] and knows nothing of kernels or devices, so it is where algebraic passes work.
//! A pass adds nodes, points the outputs at them, and calls [`TypedGraph::pruned`].

mod build;
mod distance;
mod index;
mod simplify;
mod sparsity;
mod text;
mod verify;

use std::collections::HashMap;
use std::ops::Index;
use std::sync::Arc;

pub use self::text::columns_text;
use crate::op::OpKey;
use crate::{
    Argument, Condition, Dim, Error, ErrorKind, Graph, Guard, InputId, Need, NodeId, Op, Shape, Span,
};

/// What an operation knows without reading an operand's cells. It stands for the operands that only give sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Immediate {
    /// The operation has none.
    None,
    /// The count that `nrow` or `ncol` gives.
    Size(Dim),
    /// The first column, from 0, that [`Op::Columns`] takes.
    Offset(u64),
}

/// One operation of a typed graph.
#[derive(Clone, Debug)]
pub struct TypedNode {
    /// What it computes.
    pub op: Op,
    /// The operands whose cells it reads, all earlier in the graph. Those of `seq` are its start and its step.
    pub args: Vec<NodeId>,
    /// See [`Immediate`].
    pub immediate: Immediate,
    /// The shape of its value.
    pub shape: Shape,
    /// Whether its value is sparse, by the language's rules.
    pub sparse: bool,
    /// The first variable that the script assigned it to.
    pub name: Option<Arc<str>>,
    /// Its place in the script, for the errors that it may raise as it runs.
    pub span: Option<Span>,
}

/// One input of a typed graph. No node need read it.
#[derive(Clone, Debug)]
pub struct TypedInput {
    /// Its name.
    pub name: String,
    /// What it must be for the graph's shapes to hold.
    pub guard: Guard,
    /// Whether it is a sparse matrix.
    pub sparse: bool,
}

/// Operations with their types. Operands come first, and equal operations are one node.
#[derive(Clone, Debug, Default)]
pub struct TypedGraph {
    /// The inputs.
    pub inputs: Vec<TypedInput>,
    /// The outputs' names and nodes.
    pub outputs: Vec<(String, NodeId)>,
    /// What a call must meet beyond the inputs' guards. Inference sets it, and passes leave it out of their copies.
    pub conditions: Vec<Condition>,
    nodes: Vec<TypedNode>,
    known: HashMap<(OpKey, Vec<NodeId>, Immediate, Shape), NodeId>,
}

/// Graphs are equal if their nodes are, with literals compared by their bits. Names do not count.
impl PartialEq for TypedGraph {
    fn eq(&self, other: &Self) -> bool {
        self.known == other.known && self.outputs == other.outputs
    }
}

impl Index<NodeId> for TypedGraph {
    type Output = TypedNode;

    fn index(&self, id: NodeId) -> &TypedNode {
        &self.nodes[id.0]
    }
}

impl TypedGraph {
    /// The typed form of `graph` for calls like this one, and the typed node for each of its nodes.
    pub fn infer(
        graph: &Graph,
        arguments: &[Argument],
        is_sparse: impl Fn(InputId) -> bool,
    ) -> Result<(Self, Vec<NodeId>), Error> {
        let checked = |graph| {
            let (typed, ids) = Self::as_written(graph, arguments, &is_sparse)?;
            typed.check_patterns(graph, &ids).map(|()| (typed, ids))
        };
        let written = checked(graph)?;
        let Some(derived) = graph.differentiated(arguments, &is_sparse)? else { return Ok(written) };
        let (typed, ids) = checked(&derived.graph)?;
        Ok((typed, derived.values.iter().map(|value| ids[value.0]).collect()))
    }

    /// Fails with the first operand of `graph` that decides a pattern, and so needs a stage of its own.
    fn check_patterns(&self, graph: &Graph, ids: &[NodeId]) -> Result<(), Error> {
        for (user, node) in graph.nodes.iter().enumerate() {
            let args = Vec::from_iter(node.args.iter().map(|arg| ids[arg.0]));
            if let Some(operand) = self.unknown_pattern_operand(node.op, &args) {
                let message = "the pattern of this sparse value depends on cells that must be computed first";
                let error = Error::new(ErrorKind::Shape, message).at(node.span);
                return Err(graph.located(error.needing(NodeId(user), node.args[operand], Need::Matrix)));
            }
        }
        Ok(())
    }

    /// As [`infer`](Self::infer), but a `grad` is one node, and a pattern may depend on any cells. No plan can be made of it.
    pub fn as_written(
        graph: &Graph,
        arguments: &[Argument],
        is_sparse: &dyn Fn(InputId) -> bool,
    ) -> Result<(Self, Vec<NodeId>), Error> {
        let typing = graph.infer(arguments)?;
        let input = |(index, (name, &guard)): (usize, (&String, &Guard))| TypedInput {
            name: name.clone(),
            guard,
            sparse: is_sparse(InputId(index)),
        };
        let inputs = graph.inputs.iter().zip(&typing.guards).enumerate().map(input).collect();
        let (mut typed, mut ids) =
            (Self { inputs, conditions: typing.conditions, ..Self::default() }, Vec::<NodeId>::new());
        for ((node, &shape), &constant) in graph.nodes.iter().zip(&typing.shapes).zip(&typing.constants) {
            let args: Vec<NodeId> = node.args.iter().map(|arg| ids[arg.0]).collect();
            let (args, immediate) = match node.op {
                Op::Table => (args[..3].to_vec(), Immediate::None),
                Op::Sparse => (args, Immediate::None),
                Op::Nrow => (Vec::new(), Immediate::Size(typed[args[0]].shape.rows)),
                Op::Ncol => (Vec::new(), Immediate::Size(typed[args[0]].shape.cols)),
                Op::Routine(crate::Routine::GroupSums) => (args[..2].to_vec(), Immediate::None),
                Op::Routine(crate::Routine::Kept) => (vec![args[0]], Immediate::None),
                Op::Routine(_) => (args, Immediate::None),
                Op::Grad | Op::Detach | Op::Variable | Op::AsScalar | Op::Trace => (args, Immediate::None),
                Op::Top(_) => (vec![args[0]], Immediate::None),
                Op::Philox => (args[2..].to_vec(), Immediate::None),
                Op::Fill | Op::Columns | Op::Rows | Op::Gather | Op::Replace => (args, Immediate::None),
                Op::Rbind | Op::Rev | Op::Reshape | Op::LowerTri | Op::UpperTri => (args, Immediate::None),
                Op::Seq => {
                    let step = args.get(2).copied().unwrap_or_else(|| typed.literal(constant));
                    (vec![args[0], step], Immediate::None)
                }
                Op::Input(_) | Op::Literal(_) | Op::Map(_) | Op::Aggregate(..) => (args, Immediate::None),
                Op::MatMul | Op::Transpose | Op::Cbind | Op::Diag | Op::Dense | Op::SqDist => {
                    (args, Immediate::None)
                }
            };
            let id = match node.op {
                Op::SqDist => typed.distances(args[0], args[1], shape),
                Op::Detach | Op::Variable | Op::AsScalar => args[0],
                Op::Replace => typed.replace(&args, typing.blocks[&NodeId(ids.len())]),
                op if op.is_positional() || matches!(op, Op::Columns | Op::Fill) => {
                    typed.indexing(op, &args, shape, constant, node.span)
                }
                op => typed.push(op, args, immediate, shape),
            };
            typed.suggest_name(id, node.name.as_deref().map(Arc::from));
            typed.suggest_span(id, node.span);
            ids.push(id);
        }
        typed.outputs = graph.outputs.iter().map(|(name, node)| (name.clone(), ids[node.0])).collect();
        Ok((typed, ids))
    }

    /// The nodes, operands first.
    pub fn nodes(&self) -> &[TypedNode] {
        &self.nodes
    }

    /// The ids of the nodes that there are now.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = NodeId> + use<> {
        (0..self.nodes.len()).map(NodeId)
    }

    /// Gives a node a name, unless it has one.
    pub fn suggest_name(&mut self, id: NodeId, name: Option<Arc<str>>) {
        self.nodes[id.0].name = self.nodes[id.0].name.take().or(name);
    }

    /// Gives a node a place in the script, unless it has one.
    pub fn suggest_span(&mut self, id: NodeId, span: Option<Span>) {
        self.nodes[id.0].span = self.nodes[id.0].span.or(span);
    }

    /// The nodes that `roots` depend on, in the order in which a left-to-right walk finishes them. The walk does
    /// not enter the operands of a node that `is_leaf`.
    pub fn reachable(&self, roots: &[NodeId], is_leaf: impl Fn(NodeId) -> bool) -> Vec<NodeId> {
        crate::graph::post_order(roots, |id| if is_leaf(id) { &[] } else { &self[id].args })
    }

    /// The graph without the nodes that no output needs.
    #[must_use]
    pub fn pruned(&self) -> Self {
        self.map_sizes(|dim| dim)
    }

    /// The pruned graph for those calls alone in which `counts` are what they are in this one.
    #[must_use]
    pub fn pinned(&self, counts: &[Dim], arguments: &[Argument]) -> Self {
        self.map_sizes(|dim| if counts.contains(&dim) { Dim::Fixed(dim.of(arguments)) } else { dim })
    }

    fn map_sizes(&self, size: impl Fn(Dim) -> Dim + Copy) -> Self {
        let (mut copy, mut ids) = (Self { inputs: self.inputs.clone(), ..Self::default() }, HashMap::new());
        for input in &mut copy.inputs {
            if let Guard::Matrix(shape) = &mut input.guard {
                *shape = shape.map(size);
            }
        }
        for id in self.reachable(&Vec::from_iter(self.outputs.iter().map(|output| output.1)), |_| false) {
            ids.insert(id, copy.push_like(&self[id], |arg| ids[&arg], size));
        }
        copy.outputs = self.outputs.iter().map(|(name, node)| (name.clone(), ids[node])).collect();
        copy
    }
}
