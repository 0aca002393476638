//! A plan: the operators that compute a graph for a family of calls.

pub(crate) mod entries;
pub(crate) mod memory;
pub(crate) mod operator;
pub(crate) mod pattern;

use fuselage_ir::{Argument, Error, Graph, InputId, Precision, Shape, Typing};

use crate::buffers::{BufferAssignment, reusable_outputs};
use crate::fuse::assemble::assemble;
use crate::fuse::cut::cut;
use crate::fuse::group::group;
use crate::select::{Lowered, lower};
use crate::signature::row_class;
use crate::{
    Buffer, BufferId, Operator, Pattern, Placement, Role, Signature, SinkKind, StepOp, Target, View, Work,
};

/// The operators that compute a graph, in the order in which they run.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The type to compute in.
    pub precision: Precision,
    /// Every buffer: one for each input that is a matrix, one for each output, and the temporaries.
    pub buffers: Vec<Buffer>,
    /// The patterns of the sparse values.
    pub patterns: Vec<Pattern>,
    /// The operators.
    pub operators: Vec<Operator>,
    /// The shape of each output. One is sparse if its buffer has a pattern.
    pub outputs: Vec<Shape>,
    chip: Target,
    typing: Typing,
    /// The placement and class of row count of each input that is a matrix.
    matrices: Vec<Option<(Placement, u64)>>,
    output_placements: Vec<Placement>,
    reusable_outputs: Vec<Option<usize>>,
}

impl Plan {
    /// Plans a graph for calls like this one. It fails only if the shapes do not fit together.
    pub fn new(graph: &Graph, signature: &Signature) -> Result<Self, Error> {
        let mut typing = graph.infer(signature.arguments)?;
        let lowered = lower(graph, &mut typing, signature);
        let Lowered { exprs, bindings, .. } = &lowered;
        let mut cuts = cut(exprs, bindings);
        let mut places = BufferAssignment::new(&lowered, &cuts, graph, &typing);
        let groups = group(exprs, &mut cuts, bindings, &places.copies);
        let operators = assemble(exprs, graph, &cuts, &groups, &mut places);
        Ok(Self {
            precision: signature.precision,
            reusable_outputs: reusable_outputs(&places.buffers, &operators, signature.arguments),
            buffers: places.buffers,
            patterns: places.patterns,
            chip: signature.chip,
            operators,
            outputs: graph.outputs().iter().map(|(_, node)| typing.shapes[node.0]).collect(),
            typing,
            matrices: matrices(signature).collect(),
            output_placements: signature.outputs.to_vec(),
        })
    }

    /// Whether planning for this call would give this very plan.
    pub fn admits(&self, signature: &Signature) -> bool {
        (self.precision, self.chip) == (signature.precision, signature.chip)
            && self.output_placements == signature.outputs
            && matrices(signature).eq(self.matrices.iter().copied())
            && self.typing.admits(signature.arguments)
    }

    /// The output whose memory a temporary uses in a call with these arguments, if the call makes its own outputs.
    /// Otherwise the temporary needs memory of its own.
    pub fn reused_output(&self, temporary: BufferId, arguments: &[Argument]) -> Option<usize> {
        // The sizes were equal when the plan was made, but they may depend on different row counts.
        let size = |shape: Shape| (shape.rows.of(arguments), shape.cols.of(arguments));
        self.reusable_outputs[temporary.0]
            .filter(|&output| size(self.outputs[output]) == size(self.buffers[temporary.0].shape))
    }

    /// Whether an output may lie exactly on an input: each cell of the input is read for the last time before it
    /// is overwritten.
    pub fn may_alias(&self, output: usize, input: InputId) -> bool {
        let is_output = |view: &View| self.buffers[view.buffer.0].role == Role::Output(output);
        let is_input = |view: &View| self.buffers[view.buffer.0].role == Role::Input(input);
        let mut rest = self.operators.iter().skip_while(|operator| !operator.writes().iter().any(is_output));
        let Some(writer) = rest.next() else { return true };
        if rest.any(|operator| operator.reads().iter().any(is_input)) {
            return false;
        }
        let Work::Fused(fused) = &writer.work else { return !writer.reads().iter().any(is_input) };
        let overwritten_in_step = |read: View| {
            fused.sinks.iter().filter(|sink| is_output(&sink.target)).all(|sink| {
                matches!(sink.kind, SinkKind::Store(_)) && View { buffer: read.buffer, ..sink.target } == read
            })
        };
        !fused.fetches().any(|view| is_input(&view))
            && fused.steps.iter().all(|step| match step.op {
                StepOp::Load(view) if is_input(&view) => overwritten_in_step(view),
                _ => true,
            })
    }
}

fn matrices<'a>(signature: &'a Signature) -> impl Iterator<Item = Option<(Placement, u64)>> + 'a {
    signature.arguments.iter().zip(signature.inputs).map(|(argument, placement)| match *argument {
        Argument::Number(_) => None,
        Argument::Matrix { rows, .. } => Some((*placement, row_class(rows))),
    })
}
