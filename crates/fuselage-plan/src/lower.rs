//! Turns a graph and its shapes into the planner's expressions.

use fuselage_ir::{Agg, Argument, Axis, Dim, Func, Graph, InputId, Node, Op, Shape, Typing};

use crate::expr::{ExprId, Exprs, Kind};
use crate::memory::Window;
use crate::signature::{Layout, Signature};

/// An output that has cells, and the expression that fills its buffer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Delivery {
    pub output: usize,
    pub value: ExprId,
    /// Whether the buffer holds the transpose of `value`.
    pub transposed: bool,
}

pub(crate) fn lower<'a>(
    graph: &'a Graph,
    typing: &Typing,
    signature: &'a Signature<'a>,
) -> (Exprs<'a>, Vec<Delivery>) {
    let mut exprs = Exprs::new(signature);
    let mut lowered: Vec<ExprId> = Vec::with_capacity(graph.nodes().len());
    for (index, node) in graph.nodes().iter().enumerate() {
        let shape = typing.shapes[index];
        let args: Vec<ExprId> = node.args.iter().map(|arg| lowered[arg.0]).collect();
        let id = match node.op {
            _ if is_empty(shape) => exprs.constant(0.0, shape),
            Op::Input(input) => lower_input(&mut exprs, input, shape, signature),
            _ => lower_node(&mut exprs, node, &args, shape, typing.constants[index]),
        };
        if let Some(name) = &node.name {
            exprs.suggest_name(id, name);
        }
        lowered.push(id);
    }

    let mut deliveries = Vec::new();
    for (output, (_, node)) in graph.outputs().iter().enumerate() {
        if !is_empty(typing.shapes[node.0]) {
            let column_major = signature.outputs[output].layout == Layout::ColumnMajor;
            deliveries.push(deliver(&mut exprs, output, lowered[node.0], column_major));
        }
    }
    (exprs, deliveries)
}

fn is_empty(shape: Shape) -> bool {
    shape.rows == Dim::Fixed(0) || shape.cols == Dim::Fixed(0)
}

fn lower_input(exprs: &mut Exprs, input: InputId, shape: Shape, signature: &Signature) -> ExprId {
    match (signature.arguments[input.0], signature.inputs[input.0].layout) {
        (Argument::Number(_), _) => exprs.intern(Kind::Number(input), Vec::new(), shape),
        (_, Layout::ColumnMajor) => {
            let stored = exprs.intern(Kind::Input(input), Vec::new(), shape.transposed());
            exprs.transpose(stored)
        }
        _ => exprs.intern(Kind::Input(input), Vec::new(), shape),
    }
}

fn lower_node(exprs: &mut Exprs, node: &Node, args: &[ExprId], shape: Shape, constant: f64) -> ExprId {
    let operand = args.first().map_or(Shape::SCALAR, |&arg| exprs[arg].shape);
    match node.op {
        Op::Input(_) => unreachable!("inputs are lowered with their placement"),
        Op::Literal(value) => exprs.literal(value),
        Op::Map(func) => exprs.map(func, args),
        Op::Aggregate(agg, _) if is_empty(operand) => exprs.constant(over_nothing(agg), shape),
        Op::Aggregate(agg, Axis::Rows) if operand.cols == Dim::ONE && agg.is_index() => {
            exprs.constant(1.0, shape)
        }
        Op::Aggregate(agg, axis) => exprs.aggregate(agg, axis, args[0]),
        Op::MatMul => exprs.product(args[0], args[1]),
        Op::Transpose => exprs.transpose(args[0]),
        Op::Cbind => exprs.cbind(args, shape),
        Op::Nrow => exprs.intern(Kind::Count(operand.rows), Vec::new(), shape),
        Op::Ncol => exprs.intern(Kind::Count(operand.cols), Vec::new(), shape),
        Op::Seq if shape.rows == Dim::ONE => args[0],
        Op::Seq => {
            let index = exprs.intern(Kind::RowIndex, Vec::new(), shape);
            let step = args.get(2).copied().unwrap_or_else(|| exprs.literal(constant));
            let offset = exprs.map(Func::Mul, &[index, step]);
            exprs.map(Func::Add, &[args[0], offset])
        }
        Op::Diag if shape == Shape::SCALAR => args[0],
        Op::Diag if shape.cols == Dim::ONE => exprs.window(args[0], Window::DIAGONAL, shape),
        Op::Diag => {
            let row = exprs.intern(Kind::RowIndex, Vec::new(), operand);
            let col = exprs.intern(Kind::ColumnIndex, Vec::new(), operand.transposed());
            let (on_diagonal, zero) = (exprs.map(Func::Eq, &[row, col]), exprs.literal(0.0));
            exprs.map(Func::IfElse, &[on_diagonal, args[0], zero])
        }
        Op::Dense => args[0],
        Op::Fill => exprs.repeat(args[0], shape),
        Op::Columns => exprs.columns(args[0], constant as u64, shape.cols),
    }
}

fn over_nothing(agg: Agg) -> f64 {
    match agg {
        Agg::Sum => 0.0,
        Agg::Prod => 1.0,
        Agg::Min => f64::INFINITY,
        Agg::Max => f64::NEG_INFINITY,
        _ => f64::NAN,
    }
}

/// Strided stores waste most of each memory transaction, so cellwise work is turned to write in the buffer's
/// order. Anything else is written transposed, which still saves a pass.
fn deliver(exprs: &mut Exprs, output: usize, value: ExprId, column_major: bool) -> Delivery {
    let stored = if column_major { exprs.transpose(value) } else { value };
    match exprs.transpose_of(stored) {
        Some(base) if exprs[base].kind.is_given() => Delivery { output, value: stored, transposed: false },
        Some(base) if exprs[base].shape.is_vector() || !exprs[base].kind.is_cellwise() => {
            Delivery { output, value: base, transposed: true }
        }
        _ => Delivery { output, value: exprs.settle(stored), transposed: false },
    }
}
