//! Turns a graph and its shapes into the planner's expressions.

pub(crate) mod dense;
pub(crate) mod expr;
mod product;
pub(crate) mod sparse;

use fuselage_ir::{Agg, Argument, Axis, Dim, Func, Graph, Guard, InputId, Op, Precision, Shape, Typing};

use crate::plan::memory::Subview;
use crate::select::expr::{ExprId, Exprs, Kind};
use crate::select::sparse::sparse_nodes;
use crate::signature::{Layout, Signature};
use crate::{Origin, PatternId};

/// An output that has cells, and the expression that fills its buffer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OutputBinding {
    pub output: usize,
    pub value: ExprId,
    /// Whether the buffer holds the transpose of `value`.
    pub transposed: bool,
}

pub(crate) struct Lowered<'a> {
    pub exprs: Exprs<'a>,
    pub bindings: Vec<OutputBinding>,
    /// The pattern of each input that is sparse.
    pub input_patterns: Vec<Option<PatternId>>,
    /// The pattern of each output that is sparse.
    pub output_patterns: Vec<Option<PatternId>>,
}

pub(crate) fn lower<'a>(graph: &'a Graph, typing: &mut Typing, signature: &'a Signature<'a>) -> Lowered<'a> {
    let sparse = sparse_nodes(graph, &typing.shapes, signature);
    for (index, node) in graph.nodes().iter().enumerate() {
        // A dense matrix times a sparse one runs transposed, which makes its row count a width.
        if node.op == Op::MatMul && !sparse[node.args[0].0] && sparse[node.args[1].0] {
            pin(typing, typing.shapes[index].rows, signature.arguments);
        }
    }

    let mut exprs = Exprs::new(signature);
    let mut input_patterns = vec![None; graph.inputs().len()];
    let mut lowered: Vec<ExprId> = Vec::with_capacity(graph.nodes().len());
    for (index, node) in graph.nodes().iter().enumerate() {
        let (shape, constant) = (typing.shapes[index], typing.constants[index]);
        let operands: Vec<(ExprId, bool)> =
            node.args.iter().map(|arg| (lowered[arg.0], sparse[arg.0])).collect();
        let id = match node.op {
            Op::Input(input) => lower_input(&mut exprs, input, shape, &mut input_patterns[input.0]),
            _ if is_empty(shape) => empty(&mut exprs, shape, sparse[index]),
            op if sparse[index] => lower_sparse(&mut exprs, op, &operands, shape, constant),
            Op::MatMul if operands.iter().any(|&(_, sparse)| sparse) => {
                exprs.sparse_product(operands[0], operands[1])
            }
            Op::Diag if operands[0].1 => exprs.sparse_diagonal(operands[0].0),
            op => {
                let unsigned =
                    |&(arg, sparse): &(ExprId, bool)| if sparse { exprs.unsigned(arg) } else { arg };
                let args: Vec<ExprId> = operands.iter().map(unsigned).collect();
                lower_dense(&mut exprs, op, &args, shape, constant)
            }
        };
        if let Some(name) = &node.name {
            exprs.suggest_name(id, name);
        }
        lowered.push(id);
    }

    let (mut bindings, mut output_patterns) = (Vec::new(), Vec::new());
    for (output, (_, node)) in graph.outputs().iter().enumerate() {
        let value = lowered[node.0];
        let pattern = sparse[node.0].then(|| exprs.supports[&value]);
        output_patterns.push(pattern);
        bindings.extend(match pattern {
            _ if is_empty(typing.shapes[node.0]) => None,
            Some(pattern) => {
                let cells = exprs.unsigned(value);
                Some(OutputBinding { output, value: exprs.walk(cells, pattern), transposed: false })
            }
            None => Some(deliver(
                &mut exprs,
                output,
                value,
                signature.outputs[output].layout == Layout::ColumnMajor,
            )),
        });
    }
    Lowered { exprs, bindings, input_patterns, output_patterns }
}

/// Makes a count fixed, at the value that it has in this call.
fn pin(typing: &mut Typing, dim: Dim, arguments: &[Argument]) {
    if dim.fixed().is_some() {
        return;
    }
    let guarded = typing
        .guards
        .iter_mut()
        .filter_map(|guard| if let Guard::Matrix(shape) = guard { Some(shape) } else { None });
    let counts = typing.shapes.iter_mut().chain(guarded).flat_map(|shape| [&mut shape.rows, &mut shape.cols]);
    counts.filter(|count| **count == dim).for_each(|count| *count = Dim::Fixed(dim.of(arguments)));
}

fn is_empty(shape: Shape) -> bool {
    shape.rows == Dim::Fixed(0) || shape.cols == Dim::Fixed(0)
}

fn empty(exprs: &mut Exprs, shape: Shape, sparse: bool) -> ExprId {
    let cells = exprs.constant(0.0, shape);
    if !sparse {
        return cells;
    }
    let pattern = exprs.patterns.derive(Origin::Empty, shape);
    exprs.supported(cells, pattern)
}

fn lower_input(exprs: &mut Exprs, input: InputId, shape: Shape, pattern: &mut Option<PatternId>) -> ExprId {
    match (exprs.signature.arguments[input.0], exprs.signature.inputs[input.0].layout) {
        (Argument::Number(_), _) => exprs.intern(Kind::ScalarArg(input), Vec::new(), shape),
        (_, Layout::Sparse(sparsity)) => {
            let cells = exprs.sparse_input(input, shape, sparsity);
            *pattern = Some(exprs.supports[&cells]);
            if is_empty(shape) { empty(exprs, shape, true) } else { cells }
        }
        _ if is_empty(shape) => empty(exprs, shape, false),
        (_, Layout::ColumnMajor) => {
            let stored = exprs.intern(Kind::Input(input), Vec::new(), shape.transposed());
            exprs.transpose(stored)
        }
        _ => exprs.intern(Kind::Input(input), Vec::new(), shape),
    }
}

/// An operation whose result is sparse. Each operand comes with whether it is sparse.
fn lower_sparse(
    exprs: &mut Exprs,
    op: Op,
    operands: &[(ExprId, bool)],
    shape: Shape,
    constant: f64,
) -> ExprId {
    let first = operands[0].0;
    match op {
        Op::Map(func) => exprs.sparse_map(func, operands, shape),
        Op::Transpose => exprs.sparse_transpose(first),
        Op::Cbind => exprs.sparse_cbind(&operands.iter().map(|&(part, _)| part).collect::<Vec<_>>(), shape),
        Op::Diag => exprs.diagonal_matrix(first, shape),
        Op::Columns => {
            let pattern =
                exprs.patterns.through(exprs.supports[&first], Subview::from_column(constant as u64), shape);
            let cells = exprs.columns(first, constant as u64, shape.cols);
            exprs.supported(cells, pattern)
        }
        _ => unreachable!("{op:?} has a dense result"),
    }
}

fn lower_dense(exprs: &mut Exprs, op: Op, args: &[ExprId], shape: Shape, constant: f64) -> ExprId {
    let operand = args.first().map_or(Shape::SCALAR, |&arg| exprs[arg].shape);
    match op {
        Op::Input(_) => unreachable!("inputs are lowered with their placement"),
        Op::Literal(value) => exprs.literal(value),
        Op::Map(func) => exprs.map(func, args),
        Op::Aggregate(Agg::SumRemainder, _) if exprs.precision() == Precision::F32 => {
            exprs.constant(0.0, shape)
        }
        Op::Aggregate(agg, _) if is_empty(operand) => exprs.constant(over_nothing(agg), shape),
        Op::Aggregate(agg, Axis::Rows) if operand.cols == Dim::ONE && agg.is_index() => {
            exprs.constant(1.0, shape)
        }
        Op::Aggregate(agg, axis) => {
            exprs.sparse_aggregate(agg, axis, args[0]).unwrap_or_else(|| exprs.aggregate(agg, axis, args[0]))
        }
        Op::MatMul => exprs.product(args[0], args[1]),
        Op::Transpose => exprs.transpose(args[0]),
        Op::Cbind => exprs.cbind(args, shape),
        Op::Nrow => exprs.intern(Kind::DimSize(operand.rows), Vec::new(), shape),
        Op::Ncol => exprs.intern(Kind::DimSize(operand.cols), Vec::new(), shape),
        Op::Seq if shape.rows == Dim::ONE => args[0],
        Op::Seq => {
            let index = exprs.intern(Kind::RowIndex, Vec::new(), shape);
            let step = args.get(2).copied().unwrap_or_else(|| exprs.literal(constant));
            let offset = exprs.map(Func::Mul, &[index, step]);
            exprs.map(Func::Add, &[args[0], offset])
        }
        Op::Diag => exprs.subview(args[0], Subview::DIAGONAL, shape),
        Op::Dense => args[0],
        Op::Fill => exprs.repeat(args[0], shape),
        Op::Columns => exprs.columns(args[0], constant as u64, shape.cols),
    }
}

fn over_nothing(agg: Agg) -> f64 {
    match agg {
        Agg::Sum | Agg::SumRemainder => 0.0,
        Agg::Prod => 1.0,
        Agg::Min => f64::INFINITY,
        Agg::Max => f64::NEG_INFINITY,
        _ => f64::NAN,
    }
}

/// Strided stores waste most of each memory transaction, so cellwise work is turned to write in the buffer's
/// order. Anything else is written transposed, which still saves a pass.
fn deliver(exprs: &mut Exprs, output: usize, value: ExprId, column_major: bool) -> OutputBinding {
    let stored = if column_major { exprs.transpose(value) } else { value };
    match exprs.transpose_of(stored) {
        Some(base) if exprs[base].kind.is_given() => {
            OutputBinding { output, value: stored, transposed: false }
        }
        Some(base) if exprs[base].shape.is_vector() || !exprs[base].kind.is_cellwise() => {
            OutputBinding { output, value: base, transposed: true }
        }
        _ => OutputBinding { output, value: exprs.settle(stored), transposed: false },
    }
}
