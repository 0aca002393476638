//! A plan as plain data.

mod graphviz;
mod text;

use std::ops::Range;

use fuselage_codegen::Resources;
use fuselage_ir::{NodeId, Op, Shape};
use fuselage_plan::{Blocked, BufferId, Plan, Role, Sizes, Target, View};
use serde::Serialize;

pub(crate) use self::text::size;
use crate::flow;
use crate::out_of_core::{self, ExplainedPass};
use crate::program::names::Names;
use crate::tools::description;
use crate::{Arch, Description, Device, Graph, Options, Precision, Result};

/// The operators that compute a graph, and what they cost.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The operators, in the order in which they run.
    pub operators: Vec<ExplainedOperator>,
    /// The scans of a program that does not fit the memory limit.
    pub passes: Vec<ExplainedPass>,
    /// The parts of a program with loops or branches, or with sizes that depend on cells. The totals count each once.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<ExplainedStage>,
    /// The outputs.
    pub results: Vec<Operand>,
    /// A sentence for each sum of products that is computed in another order than the written one.
    pub rewrites: Vec<String>,
    /// A sentence for each thing that may surprise: an output, other than a scalar, that is dense though it is made
    /// from sparse inputs; an operator whose work is far beyond the inputs and results; `diag` of a number.
    pub notes: Vec<String>,
    /// The bytes that they read and write.
    pub moved_bytes: u64,
    /// The bytes that one pass for each operation would read and write.
    pub unfused_bytes: u64,
    /// The arithmetic operations of all operators.
    pub flops: u64,
    /// The most memory that a run holds at once: inputs, results and temporaries, without a kernel's own scratch.
    /// For a stream it is that of the largest step.
    pub peak_bytes: u64,
}

/// A part of a program that is planned on its own.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ExplainedStage {
    /// When it runs, such as `in a turn of the loop at line 3`.
    pub when: String,
    /// The positions of its operators.
    pub operators: Range<usize>,
}

/// One pass over memory.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ExplainedOperator {
    /// Its kind: `cell`, `multi_agg`, `row`, `outer`, `tile` or `library`.
    pub template: &'static str,
    /// The template file from which its GPU kernel is made, such as `row.cu`. None for a library, and on the CPU.
    pub kernel: Option<&'static str>,
    /// The rows that it takes at a time, if it runs in blocks so that a product is never in memory whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_rows: Option<u64>,
    /// What it computes, one assignment to a line.
    pub text: String,
    /// Why its results go to memory instead of being fused into their readers.
    pub cuts: Vec<String>,
    /// The matrices that it reads.
    pub reads: Vec<Operand>,
    /// The matrices that it writes.
    pub writes: Vec<Operand>,
    /// The bytes that it reads and writes.
    pub moved_bytes: u64,
    /// The bytes that one pass for each of its operations would read and write.
    pub unfused_bytes: u64,
    /// Its arithmetic: one operation for each cell of a function or an aggregate, and two for each term of a product.
    pub flops: u64,
    /// The shared memory that a block of its kernel is launched with; of several passes, the most. 0 without a kernel.
    pub shared_bytes: u64,
}

/// A matrix, or a part of one, as an operator sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Operand {
    /// The name of the input, output or temporary.
    pub name: String,
    /// The rows that are used.
    pub rows: u64,
    /// The columns that are used.
    pub cols: u64,
    /// Whether only its stored entries are in memory.
    pub sparse: bool,
    #[serde(skip)]
    buffer: BufferId,
}

/// The operators that an engine of this precision uses for such inputs, on the CPU, without atomics.
pub fn explain(graph: &Graph, precision: Precision, inputs: &[(&str, Description)]) -> Result<Explanation> {
    Explanation::of_program(graph, precision, Target::default(), None, inputs)
}

/// The operators that an engine with these options uses for such inputs, on a GPU of this architecture.
/// With a memory limit they are those of a [stream](crate::Program::stream). If the options name the CPU, they are
/// the CPU's.
pub fn explain_for(
    graph: &Graph,
    options: &Options,
    arch: Arch,
    inputs: &[(&str, Description)],
) -> Result<Explanation> {
    let precision = options.precision;
    let target = if options.device == Device::Cpu { options.cpu_target() } else { options.gpu_target(arch) };
    Explanation::of_program(graph, precision, target, options.memory_limit, inputs)
}

const DENSE_FROM_SPARSE: &str = "though it is made from the sparse";

/// The notes on the dense ones among the results.
fn notes(graph: &Graph, plan: &Plan, results: &[Operand]) -> Vec<String> {
    let sparse_name = |input| {
        let buffer = plan.buffers.iter().find(|buffer| buffer.role == Role::Input(input))?;
        buffer.pattern.map(|_| buffer.name.as_str())
    };
    // For each node, one sparse input that it is made from.
    let mut sources: Vec<Option<&str>> = Vec::new();
    for node in graph.nodes() {
        sources.push(match node.op {
            Op::Input(input) => sparse_name(input),
            _ => node.args.iter().find_map(|arg| sources[arg.0]),
        });
    }
    let note = |((name, node), result): (&(String, NodeId), &Operand)| {
        let Operand { rows, cols, sparse, .. } = *result;
        let source = sources[node.0].filter(|_| !sparse && (rows, cols) != (1, 1))?;
        Some(format!("`{name}` is dense ({rows} x {cols}), {DENSE_FROM_SPARSE} `{source}`"))
    };
    graph.outputs().iter().zip(results).filter_map(note).collect()
}

impl Explanation {
    /// Explains a graph that may have stages, as a stream if there is a limit on the memory.
    pub(crate) fn of_program(
        graph: &Graph,
        precision: Precision,
        target: Target,
        memory: Option<u64>,
        inputs: &[(&str, Description)],
    ) -> Result<Self> {
        let explain = |graph: &Graph, inputs: &[(&str, Description)]| match memory {
            Some(memory) => out_of_core::explain(graph, precision, target, memory, inputs),
            None => Self::new(graph, precision, target, inputs),
        };
        match explain(graph, inputs) {
            Err(error) if flow::is_staged(graph, &error) => {}
            whole => return whole,
        }
        let (stages, unfinished) = flow::describe(graph, precision, target, memory, inputs)?;
        let mut all = Self::default();
        let last = stages.len().checked_sub(1).filter(|_| unfinished.is_none());
        for (position, stage) in stages.into_iter().enumerate() {
            let (mut part, first) = (explain(stage.graph(), &stage.inputs())?, all.operators.len());
            for pass in &mut part.passes {
                pass.operators = first + pass.operators.start..first + pass.operators.end;
            }
            all.passes.append(&mut part.passes);
            if Some(position) == last {
                all.results = part.results.clone();
            } else {
                part.notes.retain(|note| !note.contains(DENSE_FROM_SPARSE));
            }
            all.notes.append(&mut part.notes);
            let operators = all.append(part, 1);
            all.stages.push(ExplainedStage { when: stage.when, operators });
        }
        all.notes.extend(unfinished);
        Ok(all)
    }

    pub(crate) fn new(
        graph: &Graph,
        precision: Precision,
        target: Target,
        inputs: &[(&str, Description)],
    ) -> Result<Self> {
        let (plan, arguments) = description::plan(graph, precision, target, inputs)?;
        let operand = |buffer: BufferId, shape: Shape| Operand {
            name: plan.buffers[buffer.0].name.clone(),
            rows: shape.rows.of(&arguments),
            cols: shape.cols.of(&arguments),
            sparse: plan.buffers[buffer.0].pattern.is_some(),
            buffer,
        };
        let operands = |views: Vec<View>| {
            let mut operands = Vec::new();
            for View { buffer, shape, .. } in views {
                let operand = operand(buffer, shape);
                if !operands.contains(&operand) {
                    operands.push(operand);
                }
            }
            operands
        };
        let described = Names::inputs(graph).arrange(inputs)?;
        let sizes = Sizes::estimated(&plan, &arguments, |input| described[input.0].stored_entries());
        let mut operators: Vec<_> = (plan.operators.iter())
            .map(|operator| (operator, Resources::of(&plan, operator)))
            .map(|(operator, kernel)| ExplainedOperator {
                kernel: kernel.map(|kernel| kernel.template),
                shared_bytes: kernel.map_or(0, |kernel| kernel.shared_bytes),
                template: operator.template().name(),
                block_rows: None,
                text: operator.text.clone(),
                cuts: operator.cuts.clone(),
                reads: operands(operator.reads()),
                writes: operands(operator.writes()),
                moved_bytes: sizes.cost(operator).moved_bytes() as u64,
                unfused_bytes: sizes.unfused_bytes(operator) as u64,
                flops: sizes.cost(operator).flops() as u64,
            })
            .collect();
        if let Some((blocked, arguments)) = Blocked::if_wanted(&plan, &arguments) {
            for (members, rows) in blocked.runs(&arguments) {
                members.iter().for_each(|&member| operators[member].block_rows = Some(rows));
            }
        }
        let total =
            |count: fn(&ExplainedOperator) -> u64| operators.iter().map(count).fold(0, u64::saturating_add);
        let result = |(output, &shape)| {
            let buffer = plan.buffers.iter().position(|buffer| buffer.role == Role::Output(output));
            operand(BufferId(buffer.expect("each output has a buffer")), shape)
        };
        let results: Vec<_> = plan.outputs[..graph.outputs().len()].iter().enumerate().map(result).collect();
        let mut notes = notes(graph, &plan, &results);
        notes.extend_from_slice(&plan.notes);
        notes.extend(plan.operators.iter().filter_map(|operator| sizes.note_on_excess(operator)));
        Ok(Self {
            moved_bytes: total(|operator| operator.moved_bytes),
            unfused_bytes: total(|operator| operator.unfused_bytes),
            flops: total(|operator| operator.flops),
            peak_bytes: sizes.peak_bytes() as u64,
            rewrites: plan.rewrites.clone(),
            passes: Vec::new(),
            stages: Vec::new(),
            operators,
            notes,
            results,
        })
    }

    /// Leaves only the results and the notes.
    pub(crate) fn clear(&mut self) {
        (self.operators, self.rewrites, self.stages) = Default::default();
        (self.moved_bytes, self.unfused_bytes, self.flops, self.peak_bytes) = Default::default();
    }

    /// Adds the operators of a step that runs so many times, and gives their positions.
    pub(crate) fn append(&mut self, mut step: Self, runs: u64) -> Range<usize> {
        let operands =
            self.operators.iter().flat_map(|operator| operator.reads.iter().chain(&operator.writes));
        let (first, unused) = (self.operators.len(), operands.map(|operand| operand.buffer.0 + 1).max());
        for operator in &mut step.operators {
            let operands = operator.reads.iter_mut().chain(&mut operator.writes);
            operands.for_each(|operand| operand.buffer.0 += unused.unwrap_or(0));
        }
        self.operators.append(&mut step.operators);
        self.moved_bytes = self.moved_bytes.saturating_add(step.moved_bytes.saturating_mul(runs));
        self.unfused_bytes = self.unfused_bytes.saturating_add(step.unfused_bytes.saturating_mul(runs));
        self.flops = self.flops.saturating_add(step.flops.saturating_mul(runs));
        self.peak_bytes = self.peak_bytes.max(step.peak_bytes);
        self.rewrites.append(&mut step.rewrites);
        first..self.operators.len()
    }

    /// The same fields as a JSON object.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("strings, counts and lists are always JSON")
    }
}
