//! Adding nodes to a typed graph. The caller sees to it that shapes fit, and the verifier checks that it did.

use super::{Immediate, TypedGraph, TypedNode};
use crate::{Agg, Axis, Dim, Func, NodeId, Op, Shape};

impl TypedGraph {
    /// The node that applies `op` to `args`. It is new unless an equal one exists.
    pub fn push(&mut self, op: Op, args: Vec<NodeId>, immediate: Immediate, shape: Shape) -> NodeId {
        let sparse = self.is_sparse(op, &args);
        *self.known.entry((op.key(), args.clone(), immediate, shape)).or_insert_with(|| {
            self.nodes.push(TypedNode { op, args, immediate, shape, sparse, name: None, span: None });
            NodeId(self.nodes.len() - 1)
        })
    }

    /// A copy of `node`, which may be of another graph, with its operands and counts replaced.
    pub fn push_like(
        &mut self,
        node: &TypedNode,
        operand: impl Fn(NodeId) -> NodeId,
        size: impl Fn(Dim) -> Dim,
    ) -> NodeId {
        let immediate = match node.immediate {
            Immediate::Size(dim) => Immediate::Size(size(dim)),
            Immediate::None | Immediate::Offset(_) => node.immediate,
        };
        let args = node.args.iter().copied().map(operand).collect();
        let id = self.push(node.op, args, immediate, node.shape.map(size));
        self.suggest_name(id, node.name.clone());
        self.suggest_span(id, node.span);
        id
    }

    /// The node of an operation whose operands give its shape, if the graph has it.
    pub fn find(&self, op: Op, args: &[NodeId]) -> Option<NodeId> {
        self.known.get(&(op.key(), args.to_vec(), Immediate::None, self.shape_of(op, args)?)).copied()
    }

    /// The node of an operation whose operands give its shape.
    pub fn apply(&mut self, op: Op, args: &[NodeId]) -> NodeId {
        let shape = self.shape_of(op, args).expect("the operands give the shape");
        self.push(op, args.to_vec(), Immediate::None, shape)
    }

    /// The shape of an operation's result, unless its operands leave that open.
    pub(super) fn shape_of(&self, op: Op, args: &[NodeId]) -> Option<Shape> {
        let shapes = || args.iter().map(|&arg| self[arg].shape);
        let first = shapes().next().unwrap_or(Shape::SCALAR);
        Some(match op {
            Op::Input(_) | Op::Seq | Op::Fill | Op::Columns | Op::SqDist => return None,
            Op::Literal(_) | Op::Nrow | Op::Ncol => Shape::SCALAR,
            Op::Routine(_) => return None,
            Op::Aggregate(_, axis) => first.reduced(axis),
            Op::Top(_) => return None,
            Op::Map(_) => Shape::broadcast(shapes()),
            Op::MatMul => Shape { rows: first.rows, cols: self[args[1]].shape.cols },
            Op::Transpose => first.transposed(),
            Op::Dense | Op::Detach | Op::Variable => first,
            Op::AsScalar | Op::Trace => Shape::SCALAR,
            Op::Grad => self[args[1]].shape,
            Op::Rows | Op::Reshape | Op::Philox | Op::Table => return None,
            Op::Sparse => first,
            Op::Gather => Shape { rows: self[args[1]].shape.rows, ..first },
            Op::Rbind => Shape {
                rows: Dim::Fixed(shapes().map(|shape| shape.rows.fixed()).sum::<Option<u64>>()?),
                cols: Shape::broadcast(shapes()).cols,
            },
            Op::Replace | Op::Rev | Op::LowerTri | Op::UpperTri => first,
            Op::Diag => Shape { cols: if first.cols == Dim::ONE { first.rows } else { Dim::ONE }, ..first },
            Op::Cbind => Shape {
                rows: Shape::broadcast(shapes()).rows,
                cols: Dim::Fixed(shapes().map(|shape| shape.cols.fixed()).sum::<Option<u64>>()?),
            },
        })
    }

    /// A number.
    pub fn literal(&mut self, value: f64) -> NodeId {
        self.apply(Op::Literal(value), &[])
    }

    /// A count, as a number.
    pub fn size(&mut self, dim: Dim) -> NodeId {
        self.push(Op::Nrow, Vec::new(), Immediate::Size(dim), Shape::SCALAR)
    }

    /// A cellwise function.
    pub fn map(&mut self, func: Func, args: &[NodeId]) -> NodeId {
        self.apply(Op::Map(func), args)
    }

    /// An aggregate.
    pub fn aggregate(&mut self, agg: Agg, axis: Axis, value: NodeId) -> NodeId {
        self.apply(Op::Aggregate(agg, axis), &[value])
    }

    /// The transpose. That of a transpose or of a scalar takes no node.
    pub fn transpose(&mut self, value: NodeId) -> NodeId {
        if self[value].op == Op::Transpose {
            self[value].args[0]
        } else if self[value].shape == Shape::SCALAR {
            value
        } else {
            self.apply(Op::Transpose, &[value])
        }
    }

    /// `cols` columns of `value`, from the column `first` on, counted from 0.
    pub fn columns(&mut self, value: NodeId, first: u64, cols: Dim) -> NodeId {
        let shape = self[value].shape;
        if shape.cols == cols {
            return value;
        }
        self.push(Op::Columns, vec![value], Immediate::Offset(first), Shape { cols, ..shape })
    }

    /// A matrix whose cells are all the scalar `value`.
    pub fn fill(&mut self, value: NodeId, shape: Shape) -> NodeId {
        if shape == Shape::SCALAR { value } else { self.push(Op::Fill, vec![value], Immediate::None, shape) }
    }
}
