//! The nodes of a graph while it is differentiated, and arithmetic that adds to them.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::{Add, Div, Mul, Sub};

use super::Differentiated;
use crate::graph::post_order;
use crate::op::OpKey;
use crate::{Agg, Argument, Axis, Dim, Func, Graph, Immediate, Node, NodeId, Op, Shape, TypedGraph};

/// Operations have the operands that a script gives them, sizes included. Equal ones are one node, but for variables.
pub(super) struct Tape {
    entries: RefCell<Vec<Entry>>,
    known: RefCell<HashMap<(OpKey, Vec<NodeId>), NodeId>>,
    /// Used only for its shapes and its rules of sparsity.
    types: RefCell<TypedGraph>,
    origin: Cell<NodeId>,
    arguments: Vec<Argument>,
}

struct Entry {
    op: Op,
    args: Vec<NodeId>,
    /// A node of `types` that has its type.
    typed: NodeId,
    origin: NodeId,
    is_written: bool,
    is_number: bool,
}

/// A node of a tape.
#[derive(Clone, Copy)]
pub(super) struct Term<'t> {
    pub tape: &'t Tape,
    pub id: NodeId,
}

impl PartialEq for Term<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Tape {
    pub fn new(types: TypedGraph, arguments: &[Argument]) -> Self {
        let (entries, known) = Default::default();
        Self {
            entries,
            known,
            types: RefCell::new(types),
            origin: Cell::new(NodeId(0)),
            arguments: arguments.to_vec(),
        }
    }

    /// A count in this call.
    pub fn count(&self, dim: Dim) -> u64 {
        dim.of(&self.arguments)
    }

    pub fn len(&self) -> usize {
        self.entries.borrow().len()
    }

    /// Makes a written node the origin of the nodes that are added from now on.
    pub fn work_for(&self, origin: NodeId) {
        self.origin.set(origin);
    }

    pub fn origin(&self) -> NodeId {
        self.origin.get()
    }

    /// A node of the written graph, whose type is known.
    pub fn written(&self, op: Op, args: &[Term], typed: NodeId) -> Term<'_> {
        self.add(op, args, typed, true)
    }

    /// An operation whose operands' shapes give its own.
    pub fn apply(&self, op: Op, args: &[Term]) -> Term<'_> {
        let typed = self.types.borrow_mut().apply(op, &self.types_of(args));
        self.add(op, args, typed, false)
    }

    /// Any operation, with the shape of its result.
    pub fn push(&self, op: Op, args: &[Term], shape: Shape) -> Term<'_> {
        let typed = self.types.borrow_mut().push(op, self.types_of(args), Immediate::None, shape);
        self.add(op, args, typed, false)
    }

    pub fn literal(&self, value: f64) -> Term<'_> {
        self.apply(Op::Literal(value), &[])
    }

    /// A matrix of one value.
    pub fn fill(&self, value: Term, [rows, cols]: [Term; 2], shape: Shape) -> Term<'_> {
        self.push(Op::Fill, &[value, rows, cols], shape)
    }

    fn types_of(&self, args: &[Term]) -> Vec<NodeId> {
        args.iter().map(|arg| self.entries.borrow()[arg.id.0].typed).collect()
    }

    fn add(&self, op: Op, args: &[Term], typed: NodeId, is_written: bool) -> Term<'_> {
        let is_number = matches!(op, Op::Literal(_) | Op::Nrow | Op::Ncol)
            || matches!(op, Op::Input(_)) && self.types.borrow()[typed].shape == Shape::SCALAR
            || matches!(op, Op::Map(_) | Op::Variable | Op::Detach) && args.iter().all(|arg| arg.is_number());
        let (mut entries, args) = (self.entries.borrow_mut(), Vec::from_iter(args.iter().map(|arg| arg.id)));
        let next = NodeId(entries.len());
        let id = match op {
            Op::Variable => next,
            _ => *self.known.borrow_mut().entry((op.key(), args.clone())).or_insert(next),
        };
        if id == next {
            entries.push(Entry { op, args, typed, origin: self.origin(), is_written, is_number });
        }
        Term { tape: self, id }
    }

    /// The graph of `values`, which are those of the nodes of `written`. Variables and `detach` become their operands.
    pub fn to_graph(&self, written: &Graph, values: &[Term]) -> Differentiated {
        let entries = self.entries.borrow();
        let roots: Vec<NodeId> = values.iter().map(|value| value.id).collect();
        let (mut nodes, mut origins) = (Vec::<Node>::new(), Vec::new());
        let (mut moved, mut known) = (HashMap::new(), HashMap::new());
        for id in post_order(&roots, |id| &entries[id.0].args) {
            let Entry { op, ref args, origin, .. } = entries[id.0];
            let args: Vec<NodeId> = args.iter().map(|arg| moved[arg]).collect();
            let new = match op {
                Op::Variable | Op::Detach => args[0],
                _ => *known.entry((op.key(), args.clone())).or_insert_with(|| {
                    nodes.push(Node { op, args, name: None, span: written.nodes[origin.0].span });
                    origins.push(origin);
                    NodeId(nodes.len() - 1)
                }),
            };
            moved.insert(id, new);
        }
        let values: Vec<NodeId> = roots.iter().map(|root| moved[root]).collect();
        for (node, value) in written.nodes.iter().zip(&values) {
            nodes[value.0].name = nodes[value.0].name.take().or_else(|| node.name.clone());
        }
        let outputs = written.outputs.iter().map(|(name, node)| (name.clone(), values[node.0])).collect();
        Differentiated { graph: Graph { nodes, outputs, ..written.clone() }, values, origins }
    }
}

/// An operand of arithmetic on a tape: one of its nodes, or a number.
pub(super) trait Operand<'t> {
    fn on(self, tape: &'t Tape) -> Term<'t>;
}

impl<'t> Operand<'t> for Term<'t> {
    fn on(self, _: &'t Tape) -> Term<'t> {
        self
    }
}

impl<'t> Operand<'t> for f64 {
    fn on(self, tape: &'t Tape) -> Term<'t> {
        tape.literal(self)
    }
}

impl<'t> Term<'t> {
    fn entry<T>(self, read: impl FnOnce(&Entry) -> T) -> T {
        read(&self.tape.entries.borrow()[self.id.0])
    }

    pub fn op(self) -> Op {
        self.entry(|entry| entry.op)
    }

    pub fn args(self) -> Vec<Self> {
        self.entry(|entry| entry.args.iter().map(|&id| Self { id, ..self }).collect())
    }

    pub fn arg(self, position: usize) -> Self {
        Self { id: self.entry(|entry| entry.args[position]), ..self }
    }

    pub fn origin(self) -> NodeId {
        self.entry(|entry| entry.origin)
    }

    pub fn shape(self) -> Shape {
        self.entry(|entry| self.tape.types.borrow()[entry.typed].shape)
    }

    pub fn is_sparse(self) -> bool {
        self.entry(|entry| self.tape.types.borrow()[entry.typed].sparse)
    }

    /// Whether the script computes it, and not only a derivative.
    pub fn is_written(self) -> bool {
        self.entry(|entry| entry.is_written)
    }

    /// Whether it is a scalar that waits for no work on a matrix.
    pub fn is_number(self) -> bool {
        self.entry(|entry| entry.is_number)
    }

    /// Whether the host knows it before anything runs.
    pub fn is_known(self) -> bool {
        self.entry(|entry| self.tape.types.borrow().formula(entry.typed).is_some())
    }

    pub fn as_literal(self) -> Option<f64> {
        if let Op::Literal(value) = self.op() { Some(value) } else { None }
    }

    /// The nodes from this one to `last`.
    pub fn up_to(self, last: Self) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator {
        (self.id.0..last.id.0 + 1).map(move |id| Self { id: NodeId(id), ..self })
    }

    /// A function of one operand.
    pub fn map(self, func: Func) -> Self {
        self.tape.apply(Op::Map(func), &[self])
    }

    /// A function of two operands. Arithmetic on literals is done at once, and so are the powers 0 and 1.
    pub fn with(self, func: Func, other: impl Operand<'t>) -> Self {
        let other = other.on(self.tape);
        match (func, self.as_literal(), other.as_literal()) {
            (Func::Add | Func::Sub | Func::Mul | Func::Div, Some(a), Some(b)) => {
                self.tape.literal((func.info().eval)(&[a, b]))
            }
            (Func::Mul | Func::Pow, _, Some(1.0)) => self,
            (Func::Mul, Some(1.0), _) => other,
            (Func::Pow, _, Some(0.0)) => self.tape.literal(1.0),
            _ => self.tape.apply(Op::Map(func), &[self, other]),
        }
    }

    /// `ifelse(self, yes, no)`.
    pub fn choose(self, yes: impl Operand<'t>, no: impl Operand<'t>) -> Self {
        self.tape.apply(Op::Map(Func::IfElse), &[self, yes.on(self.tape), no.on(self.tape)])
    }

    pub fn aggregate(self, agg: Agg, axis: Axis) -> Self {
        self.tape.apply(Op::Aggregate(agg, axis), &[self])
    }

    /// The sums along an axis. Sums of one cell take no node.
    pub fn sum(self, axis: Axis) -> Self {
        if self.shape().reduced(axis) == self.shape() { self } else { self.aggregate(Agg::Sum, axis) }
    }

    /// The transpose. That of a transpose or of a scalar takes no node.
    pub fn t(self) -> Self {
        match self.op() {
            Op::Transpose => self.arg(0),
            _ if self.shape() == Shape::SCALAR => self,
            _ => self.tape.apply(Op::Transpose, &[self]),
        }
    }

    pub fn matmul(self, right: Self) -> Self {
        self.tape.apply(Op::MatMul, &[self, right])
    }

    /// The same value, with no derivative.
    pub fn detached(self) -> Self {
        self.tape.add(Op::Detach, &[self], self.entry(|entry| entry.typed), false)
    }

    /// `nrow` and `ncol`.
    pub fn sizes(self) -> [Self; 2] {
        [Op::Nrow, Op::Ncol].map(|op| self.tape.apply(op, &[self]))
    }

    /// The number of cells that each aggregate along `axis` joins.
    pub fn count(self, axis: Axis) -> Self {
        let (shape, [rows, cols]) = (self.shape(), self.sizes());
        let known = |dim: Dim, size| dim.fixed().map_or(size, |count| self.tape.literal(count as f64));
        match axis {
            Axis::All => known(shape.rows, rows) * known(shape.cols, cols),
            Axis::Rows => known(shape.cols, cols),
            Axis::Columns => known(shape.rows, rows),
        }
    }

    /// This value, broadcast to the shape of `like`.
    pub fn spread(self, like: Self) -> Self {
        let filled = |value| self.tape.fill(value, like.sizes(), like.shape());
        match self.shape() {
            shape if shape == like.shape() => self,
            Shape::SCALAR => filled(self),
            _ => self * filled(self.tape.literal(1.0)),
        }
    }
}

macro_rules! arithmetic {
    ($($func:ident $method:ident;)+) => {$(
        impl<'t, T: Operand<'t>> $func<T> for Term<'t> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.with(Func::$func, other)
            }
        }

        impl<'t> $func<Term<'t>> for f64 {
            type Output = Term<'t>;

            fn $method(self, other: Term<'t>) -> Term<'t> {
                other.tape.literal(self).with(Func::$func, other)
            }
        }
    )+};
}

arithmetic! {
    Add add;
    Sub sub;
    Mul mul;
    Div div;
}
