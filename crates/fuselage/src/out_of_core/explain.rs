//! The passes of a stream, for [`Explanation`].

use std::fmt;
use std::ops::Range;

use fuselage_plan::partition::Stage;
use fuselage_plan::{Plan, Target};
use serde::Serialize;

use super::schedule::{Demand, Schedule};
use crate::program::names::Names;
use crate::tools::description::DescribedInputs;
use crate::{Description, Explanation, Graph, Precision, Result};

/// One scan of inputs that do not fit.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ExplainedPass {
    /// The matrices that it reads in blocks.
    pub reads: Vec<String>,
    /// The outputs that it gives in blocks.
    pub writes: Vec<String>,
    /// The rows of all blocks together.
    pub rows: u64,
    /// The rows of a block. A crowded sparse one has fewer.
    pub block_rows: u64,
    /// The positions of the operators that run for each block. Their sizes and bytes are those of one block.
    pub operators: Range<usize>,
}

impl ExplainedPass {
    fn blocks(&self) -> u64 {
        self.rows.div_ceil(self.block_rows.max(1)).max(1)
    }
}

impl fmt::Display for ExplainedPass {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} rows in {} blocks of {}", self.rows, self.blocks(), self.block_rows)?;
        let mut lists = [("reads", &self.reads), ("writes", &self.writes)].into_iter();
        lists.try_for_each(|(verb, names)| match names[..] {
            [] => Ok(()),
            _ => write!(f, "; {verb} {}", names.join(", ")),
        })
    }
}

/// What a stream does in so much memory, if every matrix is a source and every output has a sink.
pub(crate) fn explain(
    graph: &Graph,
    precision: Precision,
    target: Target,
    memory: u64,
    inputs: &[(&str, Description)],
) -> Result<Explanation> {
    let inputs: Vec<_> = Names::inputs(graph).arrange(inputs)?.into_iter().copied().collect();
    let (present, sunk) = (vec![false; inputs.len()], vec![true; graph.outputs().len()]);
    let demand =
        Demand { graph, precision, target, inputs, present, sunk, memory, block_rows: None, is_stage: false };
    let described = DescribedInputs::new(graph, precision, target, &demand.inputs)?;
    let schedule = Schedule::of(&demand, &described, Plan::new(graph, &described.signature()).as_ref())?;
    let mut all = Explanation::of_program(graph, precision, target, None, &demand.named_inputs())?;
    let Some(Schedule { split, steps }) = schedule else { return Ok(all) };

    all.clear();
    for (step, sized) in split.steps.iter().zip(&steps) {
        let mut add = |graph: &Graph, precision, runs| {
            let inputs: Vec<_> =
                graph.inputs().iter().map(|name| (name.as_str(), sized.inputs[name])).collect();
            Explanation::of_program(graph, precision, target, None, &inputs)
                .map(|step| all.append(step, runs))
        };
        let pass = match step {
            Stage::Whole(graph) => {
                add(graph, precision, 1)?;
                continue;
            }
            Stage::Pass(pass) => pass,
        };
        let outputs = graph.outputs().iter().zip(&split.outputs);
        let mut explained = ExplainedPass {
            reads: pass.cuts.iter().map(|(_, whole)| whole.clone()).collect(),
            writes: outputs
                .filter(|(_, name)| pass.results.contains(name))
                .map(|((name, _), _)| name.clone())
                .collect(),
            rows: pass.rows,
            block_rows: sized.block_rows,
            operators: 0..0,
        };
        explained.operators = add(&pass.block, precision, explained.blocks())?;
        if let Some(merge) = &pass.merge {
            explained.operators.end = add(merge, Precision::F64, explained.blocks() - 1)?.end;
        }
        all.passes.push(explained);
    }
    Ok(all)
}
