//! A plan: the operators that compute a graph for a family of calls.

pub(crate) mod entries;
pub(crate) mod fault;
pub(crate) mod memory;
pub(crate) mod operator;
pub(crate) mod pattern;
pub(crate) mod source;

use std::sync::Arc;

use fuselage_ir::{Argument, Condition, Dim, Formula, Guard, InputId, Precision, Shape, TypedGraph};

use crate::buffers::reusable_outputs;
use crate::regroup::Choice;
use crate::signature::row_class;
use crate::{
    Buffer, BufferId, Check, Fault, Operator, Pattern, Placement, Role, Signature, SinkKind, StepOp, Target,
    View, Work,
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
    /// A sentence for each sum of products that was regrouped.
    pub rewrites: Vec<String>,
    /// What a call must pass for its results to stand. If there is one, the plan has one more output than the
    /// graph: a packed row of magnitudes.
    pub check: Option<Check>,
    /// Sentences on what the script probably does not mean.
    pub notes: Vec<String>,
    /// What its operators may find wrong as they run.
    pub faults: Vec<Fault>,
    /// The numbers that the host works out for each call.
    pub formulas: Vec<Formula>,
    pub(crate) conditions: Vec<Condition>,
    /// None if the graph has only one form.
    pub(crate) choice: Option<Arc<Choice>>,
    /// The device that it was made for.
    pub target: Target,
    guards: Vec<Guard>,
    /// The placement and class of row count of each input that is a matrix.
    matrices: Vec<Option<(Placement, u64)>>,
    output_placements: Vec<Placement>,
    reusable_outputs: Vec<Option<usize>>,
}

impl Plan {
    pub(crate) fn from_parts(
        graph: &TypedGraph,
        signature: &Signature,
        buffers: Vec<Buffer>,
        patterns: Vec<Pattern>,
        operators: Vec<Operator>,
    ) -> Self {
        Self {
            precision: signature.precision,
            reusable_outputs: reusable_outputs(&buffers, &operators, signature.arguments),
            buffers,
            patterns,
            operators,
            outputs: graph.outputs.iter().map(|&(_, node)| graph[node].shape).collect(),
            rewrites: Vec::new(),
            check: None,
            notes: Vec::new(),
            faults: Vec::new(),
            formulas: Vec::new(),
            conditions: Vec::new(),
            choice: None,
            target: signature.target,
            guards: graph.inputs.iter().map(|input| input.guard).collect(),
            matrices: matrices(signature).collect(),
            output_placements: signature.outputs.to_vec(),
        }
    }

    /// Whether a call can be captured in a CUDA graph. cuSOLVER may wait for the device, so its calls cannot.
    pub fn is_capturable(&self) -> bool {
        let calls_solver = |operator: &Operator| matches!(&operator.work, Work::Routine(call) if call.library_side().is_some());
        !self.operators.iter().any(calls_solver)
    }

    /// Whether a call can fail on the device, as for a bad index. A GPU reports that at the next wait.
    pub fn can_fail(&self) -> bool {
        !self.faults.is_empty()
    }

    /// A plan with other buffers and operators, for a part of this one that works in blocks. After its inputs it has the
    /// arguments of a [`Blocked`](crate::Blocked) with runs of these row counts. No temporary reuses an output.
    pub(crate) fn derived(&self, buffers: Vec<Buffer>, operators: Vec<Operator>, runs: &[Dim]) -> Self {
        let block = |&rows: &Dim| {
            self.is_few(rows).then_some((Placement::packed(self.precision.storage()), row_class(0)))
        };
        let matrices = self.matrices.iter().copied().chain([None]).chain(runs.iter().map(block)).collect();
        Self { reusable_outputs: vec![None; buffers.len()], buffers, operators, matrices, ..self.clone() }
    }

    /// Whether planning for this call would give this very plan.
    pub fn admits(&self, signature: &Signature) -> bool {
        // Another way to regroup matters only if it leads to another choice.
        (self.precision, self.target)
            == (signature.precision, Target { regroup: self.target.regroup, ..signature.target })
            && self.output_placements == signature.outputs
            && matrices(signature).eq(self.matrices.iter().copied())
            && (self.guards.iter().zip(signature.arguments))
                .all(|(guard, &argument)| guard.admits(argument, signature.arguments))
            && self.conditions.iter().all(|condition| condition.holds(signature.arguments))
            && self.choice.as_ref().is_none_or(|choice| choice.holds_for(signature))
    }

    /// The output whose memory a temporary uses in a call with these arguments, if the call makes its own outputs.
    /// Otherwise the temporary needs memory of its own.
    pub fn reused_output(&self, temporary: BufferId, arguments: &[Argument]) -> Option<usize> {
        // The sizes were equal when the plan was made, but they may depend on different row counts.
        let size = |shape: Shape| (shape.rows.of(arguments), shape.cols.of(arguments));
        self.reusable_outputs[temporary.0]
            .filter(|&output| size(self.outputs[output]) == size(self.buffers[temporary.0].shape))
    }

    /// The bytes of each slot, given those of each temporary.
    pub fn slot_bytes<C: Default + Extend<u64> + AsMut<[u64]>>(&self, bytes: impl Fn(BufferId) -> u64) -> C {
        let mut slots = C::default();
        for (id, buffer) in self.buffers.iter().enumerate() {
            let Some(slot) = buffer.role.slot() else { continue };
            match slots.as_mut().get_mut(slot) {
                Some(size) => *size = bytes(BufferId(id)).max(*size),
                None => slots.extend([bytes(BufferId(id))]),
            }
        }
        slots
    }

    /// Whether a row count is of the smallest class.
    pub fn is_few(&self, rows: Dim) -> bool {
        matches!(rows, Dim::Rows(input) if self.matrices[input.0].is_some_and(|(_, class)| class == row_class(0)))
    }

    /// Whether an output may lie exactly on an input: each cell of the input is read for the last time before it
    /// is overwritten.
    pub fn may_alias(&self, output: usize, input: InputId) -> bool {
        let is_output = |view: &View| self.buffers[view.buffer.0].role == Role::Output(output);
        let is_input = |view: &View| self.buffers[view.buffer.0].role == Role::Input(input);
        // A copy of the one to the other is then skipped.
        let has_effect = |operator: &&Operator| {
            !operator.copy().is_some_and(|(from, to)| {
                is_input(&from) && is_output(&to) && View { buffer: from.buffer, ..to } == from
            })
        };
        let mut rest = self
            .operators
            .iter()
            .filter(has_effect)
            .skip_while(|operator| !operator.writes().iter().any(is_output));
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
