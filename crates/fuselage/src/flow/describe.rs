//! Drives a machine on shapes alone, for `explain` and `compile`.
//!
//! A loop takes two turns, since its second may differ from its first. A test that depends on cells counts as true.

use std::sync::Arc;

use fuselage_ir::{NodeId, Op, StepKind};
use fuselage_plan::Target;

use super::machine::{Datum, Machine, Request};
use super::{Flow, Stage};
use crate::out_of_core::footprint::{bytes, total};
use crate::program::names::Names;
use crate::tools::description;
use crate::{Description, ErrorKind, Graph, Precision, Result};

/// The memory that is assumed where no limit is set.
const USUAL_MEMORY: u64 = 64 << 30;

/// One stage, with its inputs.
pub(crate) struct Described {
    /// When it runs.
    pub when: String,
    /// The memory of the results that the run holds when it ends, but for the program's outputs.
    pub kept_bytes: u64,
    stage: Arc<Stage>,
    inputs: Vec<Description>,
}

impl Described {
    pub fn graph(&self) -> &Graph {
        &self.stage.part.graph
    }

    pub fn inputs(&self) -> Vec<(&str, Description)> {
        self.graph().inputs().iter().map(String::as_str).zip(self.inputs.iter().copied()).collect()
    }
}

/// The distinct stages of a run, of which the last gives the outputs, or else a note on why the rest are not known.
pub(crate) fn describe(
    graph: &Graph,
    precision: Precision,
    target: Target,
    memory: Option<u64>,
    inputs: &[(&str, Description)],
) -> Result<(Vec<Described>, Option<String>)> {
    let flow = Flow::new(graph.clone(), precision, target, memory.unwrap_or(USUAL_MEMORY));
    let datum = |&input: &Description| input.as_number().map_or(Datum::Matrix(input), Datum::Number);
    let inputs = Vec::from_iter(Names::inputs(graph).arrange(inputs)?.into_iter().map(datum));
    let (mut machine, mut stages) = (Machine::new(&flow, &inputs), Vec::<Described>::new());
    let (mut has_turned, mut is_cut_short) = (vec![false; flow.stops.len()], false);
    loop {
        let request = match machine.next() {
            // The turns that were left out might have made the shapes fit.
            Err(error) if is_cut_short && error.kind() == ErrorKind::Shape => {
                let why = error.message();
                let note =
                    format!("what follows a loop is planned only as it runs, since after two turns {why}");
                return Ok((stages, Some(note)));
            }
            request => request?,
        };
        let (stage, is_last) = match request {
            Request::Run(stage) => (stage, false),
            Request::Finish(stage) if stage.outputs.is_empty() => {
                return Ok((stages, Some("the script has no outputs".to_owned())));
            }
            Request::Finish(stage) => (stage, true),
            Request::Read(node) => {
                let note = format!(
                    "a size depends on {}, so what follows is planned only as it runs",
                    flow.named(node)
                );
                return Ok((stages, Some(note)));
            }
            Request::Print(_) => {
                machine.skip();
                continue;
            }
            Request::Test(step) => {
                let numbers: Option<Vec<_>> = machine
                    .operands()
                    .iter()
                    .map(|&node| machine.get(node).description().as_number())
                    .collect();
                let holds = numbers.map_or(Ok(true), |numbers| machine.holds(&numbers))?;
                let is_done = step.kind == StepKind::While
                    && std::mem::replace(&mut has_turned[machine.position], true);
                is_cut_short |= holds && is_done;
                machine.decide(holds && !is_done);
                continue;
            }
        };
        let inputs = machine.inputs(&stage).iter().map(Datum::description).collect();
        let mut described =
            Described { when: when(&machine, &stage), kept_bytes: 0, stage: stage.clone(), inputs };
        let (plan, arguments) = description::plan(described.graph(), precision, target, &described.inputs())?;
        let outputs = description::outputs(&plan, &arguments);
        let new = outputs.iter().copied().filter(|_| !is_last);
        described.kept_bytes = total(results(&machine).chain(new).map(bytes));
        let kinds = |stage: &Described| {
            Vec::from_iter(stage.inputs.iter().map(|input| (input.shape(), input.as_number().is_some())))
        };
        if is_last
            || !stages
                .iter()
                .any(|other| other.graph() == described.graph() && kinds(other) == kinds(&described))
        {
            stages.push(described);
        }
        if is_last {
            return Ok((stages, None));
        }
        machine.store(&stage, outputs);
    }
}

/// The matrices that a machine holds, apart from the program's inputs.
fn results(machine: &Machine<Description>) -> impl Iterator<Item = Description> {
    let nodes = machine.flow.graph.nodes().iter().enumerate();
    let made = nodes.filter(|(_, node)| node.is_join() || !matches!(node.op, Op::Input(_)));
    made.map(|(id, _)| NodeId(id))
        .filter(|&node| machine.has(node))
        .map(|node| machine.get(node).description())
}

fn when(machine: &Machine<Description>, stage: &Stage) -> String {
    let graph = &machine.flow.graph;
    let Some(start) = machine.flow.stops[machine.position].innermost_loop else { return "once".to_owned() };
    let line =
        graph.line_of(graph.steps()[start].span).map(|line| format!(" at line {line}")).unwrap_or_default();
    format!("{} the loop{line}", if stage.is_hoisted { "once for" } else { "in a turn of" })
}
