//! The stages and the split for the Java binding, which computes them itself, on several machines.

use fuselage_plan::Target;
use fuselage_plan::partition::{Request, Taken, refusal};
pub use fuselage_plan::partition::{Split, Stage};

pub use crate::flow::remote::{Operand, Runner, drive};
use crate::tools::description::DescribedInputs;
use crate::{Description, Program, Result};

/// Splits a program so that no step needs all rows of the inputs in `spread`, or of anything made from them. Also
/// gives the width of each output.
pub fn split(
    program: &Program,
    inputs: &[(&str, Description)],
    spread: &[String],
) -> Result<(Split, Vec<u64>)> {
    let graph = program.graph();
    let described = DescribedInputs::new(
        graph,
        program.0.precision,
        Target::default(),
        program.0.inputs.arrange(inputs)?,
    )?;
    let request = Request {
        signature: &described.signature(),
        split: &Vec::from_iter(graph.inputs().iter().map(|name| spread.contains(name))),
        outputs: &vec![Taken::AsItComes; graph.outputs().len()],
        results_last: true,
    };
    let split = Split::new(graph, &request)?;
    let is_gathered = |name| {
        split.steps.iter().any(|step| matches!(step, Stage::Pass(pass) if pass.gathered.contains(name)))
    };
    if let Some((name, reason)) =
        split.reasons.iter().find(|(name, _)| spread.contains(name) || is_gathered(name))
    {
        let node = &graph.nodes()[reason.0];
        let what = if spread.contains(name) { format!("`{name}`") } else { "its operand".to_owned() };
        let why = format!("{}: it needs all of {what} in one place", refusal(node.op));
        return Err(graph
            .located(fuselage_ir::Error::new(fuselage_ir::ErrorKind::Limit, why).at(node.span))
            .into());
    }
    let shapes = graph.infer(&described.arguments)?.shapes;
    Ok((
        split,
        graph.outputs().iter().map(|(_, node)| shapes[node.0].cols.of(&described.arguments)).collect(),
    ))
}
