//! Instruction selection: turns the typed graph into expressions that say how each product and aggregate runs.

pub(crate) mod dense;
mod exact;
pub(crate) mod expr;
mod factors;
pub(crate) mod index;
mod product;
mod routine;
pub(crate) mod search;
pub(crate) mod sparse;
mod tile;

use fuselage_ir::{
    Agg, Argument, Axis, Dim, Func, Guard, Immediate, InputId, NodeId, Op, Precision, Routine, Shape,
    TypedGraph, TypedNode,
};

use crate::plan::memory::Subview;
use crate::select::expr::{ExprId, Exprs, Kind};
use crate::select::search::Choices;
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

pub(crate) struct Selection<'a> {
    pub exprs: Exprs<'a>,
    pub bindings: Vec<OutputBinding>,
    /// The pattern of each input that is sparse.
    pub input_patterns: Vec<Option<PatternId>>,
    /// The pattern of each output that is sparse.
    pub output_patterns: Vec<Option<PatternId>>,
}

/// Fixes the row counts that a product with a sparse operand needs as widths. It runs over the rows of that operand,
/// and so transposed if only the right one is sparse.
pub(crate) fn pin_widths(graph: TypedGraph, arguments: &[Argument]) -> TypedGraph {
    let width = |node: &TypedNode| match (graph[node.args[0]].sparse, graph[node.args[1]].sparse) {
        (true, _) => Some(node.shape.cols),
        (false, true) => Some(node.shape.rows),
        (false, false) => None,
    };
    let widths = graph.nodes().iter().filter(|node| node.op == Op::MatMul).filter_map(width);
    let open: Vec<Dim> = widths.filter(|width| width.fixed().is_none()).collect();
    if open.is_empty() { graph } else { graph.pinned(&open, arguments) }
}

pub(crate) fn select<'a>(
    graph: &'a TypedGraph,
    signature: &'a Signature<'a>,
    choices: &mut Choices,
) -> Selection<'a> {
    let mut exprs = Exprs::new(signature);
    exprs.choices = std::mem::take(choices);
    let mut input_patterns = vec![None; graph.inputs.len()];
    let mut lowered: Vec<ExprId> = Vec::with_capacity(graph.nodes().len());
    for ((own, node), is_position) in graph.ids().zip(graph.nodes()).zip(exact::position_nodes(graph)) {
        let operands: Vec<(ExprId, bool)> =
            node.args.iter().map(|&arg| (lowered[arg.0], graph[arg].sparse)).collect();
        let id = match node.op {
            Op::Input(input) => lower_input(&mut exprs, input, node.shape, &mut input_patterns[input.0]),
            _ if node.shape.is_empty() => empty(&mut exprs, node.shape, node.sparse),
            Op::Table if graph[node.args[0]].shape.is_empty() => empty(&mut exprs, node.shape, true),
            Op::Cbind | Op::Rbind if node.sparse || exprs.binds_by_entries(&operands, node.shape) => exprs
                .sparse_bind(
                    &operands,
                    node.shape,
                    if node.op == Op::Rbind { Axis::Rows } else { Axis::Columns },
                ),
            _ if node.sparse => lower_sparse(&mut exprs, graph, node, &operands),
            Op::Rows | Op::Rev | Op::Reshape | Op::LowerTri | Op::UpperTri
                if exprs.is_sparse_product(operands[0].0) =>
            {
                exprs.sparse_indexing(graph, node, &[operands[0].0])
            }
            Op::MatMul
                if graph[node.args[0]].op == Op::Routine(Routine::Inverse)
                    && !graph[node.args[0]].shape.is_empty() =>
            {
                let inverse = &graph[node.args[0]];
                let unsigned = |arg: NodeId| {
                    if graph[arg].sparse { exprs.unsigned(lowered[arg.0]) } else { lowered[arg.0] }
                };
                let [matrix, right] = [inverse.args[0], node.args[1]].map(unsigned);
                exprs.solve(matrix, right, inverse)
            }
            Op::MatMul if operands.iter().any(|&(_, sparse)| sparse) => {
                exprs.sparse_product(operands[0], operands[1])
            }
            Op::Diag if operands[0].1 || exprs.is_sparse_product(operands[0].0) => {
                exprs.sparse_diagonal(operands[0].0)
            }
            _ => {
                let unsigned =
                    |&(arg, sparse): &(ExprId, bool)| if sparse { exprs.unsigned(arg) } else { arg };
                let args: Vec<ExprId> = operands.iter().map(unsigned).collect();
                match node.op.is_positional() {
                    true => exprs.indexing(graph, node, &lowered, &args),
                    false => lower_dense(&mut exprs, node, &args),
                }
            }
        };
        let id = if is_position { exprs.kept_exact(graph, own, id) } else { id };
        if let Some(name) = &node.name {
            exprs.suggest_name(id, name);
        }
        lowered.push(id);
    }
    // A sparse input of which only the size is used has a pattern too.
    for (index, input) in graph.inputs.iter().enumerate().filter(|(_, input)| input.sparse) {
        if let (Guard::Matrix(shape), None) = (input.guard, input_patterns[index]) {
            lower_input(&mut exprs, InputId(index), shape, &mut input_patterns[index]);
        }
    }

    let (mut bindings, mut output_patterns) = (Vec::new(), Vec::new());
    for (output, &(_, node)) in graph.outputs.iter().enumerate() {
        let value = lowered[node.0];
        let pattern = graph[node].sparse.then(|| exprs.supports[&value]);
        output_patterns.push(pattern);
        bindings.extend(match pattern {
            _ if graph[node].shape.is_empty() => None,
            Some(pattern) => {
                // The sums of a product start from 0, so they need no pass that takes the sign off.
                let cells = if exprs.is_sparse_product(value) { value } else { exprs.unsigned(value) };
                Some(OutputBinding { output, value: exprs.walk(cells, pattern), transposed: false })
            }
            None => {
                Some(bind(&mut exprs, output, value, signature.output(output).layout == Layout::ColumnMajor))
            }
        });
    }
    choices.clone_from(&exprs.choices);
    Selection { exprs, bindings, input_patterns, output_patterns }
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
            if shape.is_empty() { empty(exprs, shape, true) } else { cells }
        }
        _ if shape.is_empty() => empty(exprs, shape, false),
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
    graph: &TypedGraph,
    node: &TypedNode,
    operands: &[(ExprId, bool)],
) -> ExprId {
    let (first, shape) = (operands[0].0, node.shape);
    match node.op {
        Op::Map(func) => exprs.sparse_map(func, operands, shape),
        Op::Transpose => exprs.sparse_transpose(first),
        Op::Sparse => exprs.sparse_where(first, operands[1].0, &graph[node.args[1]]),
        Op::Table => exprs.table(graph, node, operands[2].0),
        Op::Diag => exprs.diagonal_matrix(first, shape),
        Op::Columns => {
            let pattern = exprs.patterns.through(
                exprs.supports[&first],
                Subview::from_column(first_column(node)),
                shape,
            );
            let cells = exprs.columns(first, first_column(node), shape.cols);
            exprs.supported(cells, pattern)
        }
        Op::Rows | Op::Gather | Op::Replace | Op::Rev | Op::Reshape | Op::LowerTri | Op::UpperTri => {
            exprs.sparse_indexing(graph, node, &Vec::from_iter(operands.iter().map(|operand| operand.0)))
        }
        Op::Cbind | Op::Rbind => unreachable!("binds are lowered with their parts"),
        Op::Input(_)
        | Op::Literal(_)
        | Op::Nrow
        | Op::Ncol
        | Op::Seq
        | Op::Fill
        | Op::Aggregate(..)
        | Op::Routine(_)
        | Op::Top(_)
        | Op::MatMul
        | Op::SqDist
        | Op::Grad
        | Op::Detach
        | Op::Variable
        | Op::AsScalar
        | Op::Trace
        | Op::Philox
        | Op::Dense => {
            unreachable!("{:?} computes no sparse value", node.op)
        }
    }
}

fn first_column(node: &TypedNode) -> u64 {
    let Immediate::Offset(first) = node.immediate else { unreachable!("columns have an offset") };
    first
}

fn lower_dense(exprs: &mut Exprs, node: &TypedNode, args: &[ExprId]) -> ExprId {
    let shape = node.shape;
    let operand = args.first().map_or(Shape::SCALAR, |&arg| exprs[arg].shape);
    match node.op {
        Op::Input(_) => unreachable!("inputs are lowered with their placement"),
        Op::SqDist | Op::Grad | Op::Detach | Op::Variable | Op::AsScalar | Op::Trace => {
            unreachable!("a typed graph has its steps instead")
        }
        Op::Rows
        | Op::Gather
        | Op::Replace
        | Op::Rbind
        | Op::Rev
        | Op::Reshape
        | Op::LowerTri
        | Op::UpperTri
        | Op::Philox => unreachable!("indexing is lowered with its positions"),
        Op::Sparse | Op::Table => unreachable!("the result is sparse"),
        Op::Literal(value) => exprs.literal(value),
        Op::Map(func) => exprs.map(func, args),
        Op::Aggregate(Agg::SumRemainder, _) if exprs.precision() == Precision::F32 => {
            exprs.constant(0.0, shape)
        }
        Op::Aggregate(agg, _) if operand.is_empty() => exprs.constant(agg.over_nothing(), shape),
        Op::Aggregate(agg, Axis::Rows) if operand.cols == Dim::ONE && agg.is_index() => {
            exprs.constant(1.0, shape)
        }
        Op::Aggregate(agg, axis) => {
            exprs.sparse_aggregate(agg, axis, args[0]).unwrap_or_else(|| exprs.aggregate(agg, axis, args[0]))
        }
        Op::Routine(routine) => exprs.routine(routine, args, node),
        Op::Top(top) => exprs.top(top, args[0], shape),
        Op::MatMul => {
            exprs.product_over_entries(args[0], args[1]).unwrap_or_else(|| exprs.product(args[0], args[1]))
        }
        Op::Transpose => exprs.transpose(args[0]),
        Op::Cbind => exprs.cbind(args, shape),
        Op::Nrow | Op::Ncol => {
            let Immediate::Size(dim) = node.immediate else { unreachable!("a count has its size") };
            exprs.intern(Kind::DimSize(dim), Vec::new(), shape)
        }
        Op::Seq if shape.rows == Dim::ONE => args[0],
        Op::Seq => {
            let index = exprs.intern(Kind::RowIndex, Vec::new(), shape);
            let offset = exprs.map(Func::Mul, &[index, args[1]]);
            exprs.map(Func::Add, &[args[0], offset])
        }
        Op::Diag => exprs.subview(args[0], Subview::DIAGONAL, shape),
        Op::Dense => args[0],
        Op::Fill => exprs.repeat(args[0], shape),
        Op::Columns => exprs.columns(args[0], first_column(node), shape.cols),
    }
}

/// Strided stores waste most of each memory transaction, so cellwise work is transposed to write in the buffer's
/// order. Anything else is written transposed, which still saves a pass.
fn bind(exprs: &mut Exprs, output: usize, value: ExprId, column_major: bool) -> OutputBinding {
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
