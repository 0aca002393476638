//! Reverse-mode differentiation: replaces each `grad` of a graph by the operations that compute it.
//!
//! The pass needs each node's shape and sparsity, so it runs for a call. Its result is an ordinary [`Graph`], which is
//! planned, split by rows and checked like one that was derived by hand.
//!
//! | Module | Job |
//! |---|---|
//! | `tape` | the nodes with their types, and arithmetic on them |
//! | `adjoint` | the derivative of the result by one node, kept as a product of factors |
//! | `slopes` | the derivative of each cellwise function and aggregate |
//! | `index` | the derivative of each way of indexing |
//! | `rules` | the derivative of each other operation |
//! | `routines` | those of running totals, quantiles and sums by group |
//! | `factors` | those of solves and factorisations |
//! | `shift` | finds the maxima that only keep a softmax from overflowing |

mod adjoint;
mod factors;
mod index;
mod routines;
mod rules;
mod shift;
mod slopes;
mod tape;

use self::adjoint::Adjoint;
pub(crate) use self::slopes::has_slope;
use self::tape::{Tape, Term};
use crate::{
    Agg, Argument, Axis, Error, ErrorKind, Func, Graph, InputId, MAX_NODES, NodeId, Op, Shape, TypedGraph,
};

/// The most nodes of a graph with its derivatives. Each level of `grad` within `grad` multiplies their number.
const MAX_DERIVED_NODES: usize = 10 * MAX_NODES;

/// A graph in which no `grad`, `detach` or `variable` is left, nor `as.scalar` or `trace`, which only add a check of a shape.
#[derive(Clone, Debug)]
pub struct Differentiated {
    /// It has the inputs and outputs of the written graph, and all of its other nodes, even those that no output needs
    /// any more: they say which shapes fit together.
    pub graph: Graph,
    /// For each written node, the node that has its value.
    pub values: Vec<NodeId>,
    /// For each node, the written node that it is, or whose derivative it is part of.
    pub origins: Vec<NodeId>,
}

impl Graph {
    /// The graph with its derivatives written out, for calls like this one. `None` if it needs no change.
    #[doc(hidden)]
    pub fn differentiated(
        &self,
        arguments: &[Argument],
        is_sparse: &dyn Fn(InputId) -> bool,
    ) -> Result<Option<Differentiated>, Error> {
        if !self
            .nodes
            .iter()
            .any(|node| matches!(node.op, Op::Grad | Op::Detach | Op::Variable | Op::AsScalar | Op::Trace))
        {
            return Ok(None);
        }
        let (typed, types) = TypedGraph::as_written(self, arguments, is_sparse)?;
        let tape = Tape::new(typed, arguments);
        let mut values: Vec<Term> = Vec::with_capacity(self.nodes.len());
        for (index, node) in self.nodes.iter().enumerate() {
            let args: Vec<Term> = node.args.iter().map(|arg| values[arg.0]).collect();
            tape.work_for(NodeId(index));
            values.push(match node.op {
                Op::Grad => gradient(args[0], args[1]),
                Op::AsScalar => args[0],
                Op::Trace => tape.apply(Op::Diag, &args).aggregate(Agg::Sum, Axis::All),
                op => tape.written(op, &args, types[index]),
            });
            if tape.len() > MAX_DERIVED_NODES {
                let message = format!("with its derivatives the program has over {MAX_DERIVED_NODES} nodes");
                return Err(self.located(Error::new(ErrorKind::Limit, message).at(node.span)));
            }
        }
        Ok(Some(tape.to_graph(self, &values)))
    }
}

/// The adjoints that have reached the nodes from `x` on.
struct Backward<'t> {
    x: Term<'t>,
    /// For each node from `x` to `y`, what its readers have sent it; `None` if it is not computed from `x`.
    received: Vec<Option<Vec<Adjoint<'t>>>>,
}

impl<'t> Backward<'t> {
    fn new(y: Term<'t>, x: Term<'t>) -> Self {
        let mut this = Self { x, received: vec![Some(Vec::new())] };
        for node in x.up_to(y).skip(1) {
            let depends = node.op() != Op::Detach && node.args().into_iter().any(|arg| this.depends(arg));
            this.received.push(depends.then(Vec::new));
        }
        this
    }

    fn depends(&self, node: Term<'t>) -> bool {
        let position = node.id.0.checked_sub(self.x.id.0);
        position.is_some_and(|position| self.received[position].is_some())
    }

    /// Whether a node only rearranges cells of `x`, and that is sparse. Its adjoint then counts only where it is not 0.
    fn shows_sparse_variable(&self, mut node: Term<'t>) -> bool {
        while node != self.x && matches!(node.op(), Op::Columns | Op::Transpose | Op::Variable) {
            node = node.arg(0);
        }
        node == self.x && node.is_sparse()
    }

    /// Adds to the adjoint of `operand`. The share is worked out only if it is needed, and must broadcast to the
    /// operand's shape.
    fn send(&mut self, operand: Term<'t>, share: impl FnOnce() -> Adjoint<'t>) {
        if self.depends(operand) && !operand.shape().is_empty() {
            let share = Some(share()).filter(|share| !share.is_zero());
            self.received[operand.id.0 - self.x.id.0].get_or_insert_default().extend(share);
        }
    }

    fn take(&mut self, node: Term<'t>) -> Vec<Adjoint<'t>> {
        self.received[node.id.0 - self.x.id.0].as_mut().map(std::mem::take).unwrap_or_default()
    }
}

/// The derivative of the scalar `y` by `x`.
fn gradient<'t>(y: Term<'t>, x: Term<'t>) -> Term<'t> {
    let (tape, own_origin) = (x.tape, x.tape.origin());
    let mut backward = Backward::new(y, x);
    backward.send(y, || Adjoint::one(tape));
    for node in x.up_to(y).skip(1).rev() {
        let shares = backward.take(node);
        if shares.is_empty() || shift::cancels(node, y) {
            continue;
        }
        tape.work_for(node.origin());
        for adjoint in rules::gathered(node, shares).into_iter().filter(|adjoint| !adjoint.is_zero()) {
            rules::pull_back(node, adjoint, &mut backward);
        }
    }
    tape.work_for(own_origin);

    let total = Adjoint::sum(tape, backward.take(x)).value();
    if x.is_sparse() {
        return x.with(Func::Ne, 0.0).with(Func::Chain, total);
    }
    // A result that came out as a literal would count as one in the rules for sparsity.
    let total = total.spread(x);
    if total.is_sparse() || x.shape() == Shape::SCALAR { tape.apply(Op::Dense, &[total]) } else { total }
}
