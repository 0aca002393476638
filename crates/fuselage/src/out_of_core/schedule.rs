//! Chooses what to split and how many rows a block has, so that a call stays within its memory.

use std::collections::HashMap;

use fuselage_ir::{Need, NodeId};
use fuselage_plan::partition::{self, Pass, Request, Split, Stage, Taken};
use fuselage_plan::{Plan, Target};

use super::footprint::{Footprint, bytes, exact_bytes, total};
use super::pass::READERS;
use crate::tools::description::DescribedInputs;
use crate::tools::explanation::size;
use crate::{Description, Error, Graph, Precision, Result, Storage};

/// Blocks of this size keep a link or a disk busy, and larger ones only delay the first result.
const USUAL_BLOCK_BYTES: u64 = 64 << 20;
/// One part in so many of the memory is left for kernels' scratch, which plans do not show.
const SCRATCH_SHARE: u64 = 8;
/// Matrices are small while together they take at most one part in so many of the memory.
pub(super) const SMALL_SHARE: u64 = 8;
/// A schedule goes by so many leading bits of the memory, so that it still holds when a little more or less is free.
const MEMORY_BITS: u32 = 6;
/// The blocks that a pass holds at once: one for each reader, and the one that is computed.
const IN_FLIGHT: u64 = READERS as u64 + 1;
/// The fifths of its room that a pass plans to fill: if its sizes are exact, and if they are not, because of crowded
/// blocks, copies on the host or a library's workspace.
const FILLED_FIFTHS: (u64, u64) = (4, 2);

/// A call to schedule. The lists follow the graph's inputs and outputs.
pub(super) struct Demand<'a> {
    pub graph: &'a Graph,
    pub precision: Precision,
    pub target: Target,
    pub inputs: Vec<Description>,
    /// Whether each input is in the engine already.
    pub present: Vec<bool>,
    /// Whether each output may leave in blocks.
    pub sunk: Vec<bool>,
    pub memory: u64,
    pub block_rows: Option<u64>,
    /// Whether the outputs are kept for later stages.
    pub is_stage: bool,
}

/// The size of a step.
pub(super) struct Sized {
    /// The rows of a block; 0 if the step is no pass.
    pub block_rows: u64,
    /// The inputs of its graphs.
    pub inputs: HashMap<String, Description>,
}

pub(super) struct Schedule {
    pub split: Split,
    pub steps: Vec<Sized>,
}

impl Schedule {
    /// The steps of a call, unless it fits as it is, given the outcome of planning it as a whole.
    ///
    /// A call that has no plan only because computed cells decide a pattern is split too, and each block runs in
    /// stages. If that is needless or fails, the error stands, and the caller streams each stage on its own.
    pub fn of(
        demand: &Demand,
        described: &DescribedInputs,
        plan: Result<&Plan, &fuselage_ir::Error>,
    ) -> Result<Option<Self>> {
        let graph = demand.graph;
        match plan {
            Ok(plan) => Self::within(demand, described, &Footprint::of(graph, plan, &described.arguments)),
            Err(error) if graph.steps().is_empty() && matches!(error.need(), Some((.., Need::Matrix))) => {
                let whole = Footprint::new(graph, demand.precision, demand.target, &demand.named_inputs());
                let schedule = whole.and_then(|whole| Self::within(demand, described, &whole));
                schedule.ok().flatten().map(Some).ok_or_else(|| error.clone().into())
            }
            Err(error) => Err(error.clone().into()),
        }
    }

    fn within(demand: &Demand, described: &DescribedInputs, whole: &Footprint) -> Result<Option<Self>> {
        let absent = (0..demand.inputs.len()).filter(|&input| !demand.present[input]);
        let needed = total(absent.map(|input| bytes(demand.inputs[input])).chain([whole.bytes()]));
        if demand.block_rows.is_none() && needed <= demand.usable() {
            return Ok(None);
        }
        let large = large(&whole.outputs, demand.rounded_memory());
        let taken = |(&sunk, large)| match (sunk, large) {
            (true, true) => Taken::InBlocks,
            (true, false) => Taken::AsItComes,
            (false, _) => Taken::Whole,
        };
        let outputs: Vec<Taken> = demand.sunk.iter().zip(large).map(taken).collect();
        let signature = described.signature();
        let mut refusal = None;
        for split in demand.choices() {
            let request =
                Request { signature: &signature, split: &split, outputs: &outputs, results_last: false };
            let split = Split::new(demand.graph, &request)?;
            let mut ledger = Ledger::new(demand, &split);
            match ledger.size()? {
                Some(steps) => return Ok(Some(Self { split, steps })),
                None => refusal = refusal.or_else(|| Some(ledger.refusal())),
            }
        }
        // The estimates are cautious, so what is near the limit and cannot be split is still worth a try.
        refusal.filter(|_| needed > demand.memory).map_or(Ok(None), Err)
    }
}

/// Whether each matrix is left over when the smallest are set aside.
fn large(matrices: &[Description], memory: u64) -> Vec<bool> {
    let (mut order, mut large) = (Vec::from_iter(0..matrices.len()), vec![false; matrices.len()]);
    order.sort_by_key(|&index| exact_bytes(matrices[index]));
    let mut sum = 0;
    for index in order {
        sum = total([sum, exact_bytes(matrices[index])]);
        large[index] = sum > memory / SMALL_SHARE && matrices[index].shape().0 > 1;
    }
    large
}

impl Demand<'_> {
    pub fn named_inputs(&self) -> Vec<(&str, Description)> {
        self.graph.inputs().iter().map(String::as_str).zip(self.inputs.iter().copied()).collect()
    }

    pub fn rounded_memory(&self) -> u64 {
        let dropped = (u64::BITS - self.memory.leading_zeros()).saturating_sub(MEMORY_BITS);
        self.memory >> dropped << dropped
    }

    fn usable(&self) -> u64 {
        self.rounded_memory() - self.rounded_memory() / SCRATCH_SHARE
    }

    /// Sets of inputs to split, from the one with the fewest passes to the one that holds least.
    fn choices(&self) -> Vec<Vec<bool>> {
        if self.block_rows.is_some() {
            return vec![self.present.iter().map(|present| !present).collect()];
        }
        let (large, rows) =
            (large(&self.inputs, self.rounded_memory()), self.inputs.iter().map(|input| input.shape().0));
        let counts: Vec<u64> =
            rows.clone().zip(&large).filter(|(_, large)| **large).map(|(rows, _)| rows).collect();
        let alike = rows.clone().map(|rows| counts.contains(&rows)).collect();
        let mut choices = vec![large, alike, rows.map(|rows| rows > 1).collect()];
        choices.dedup();
        choices
    }
}

/// A dry run of a split: what each value is, and which are held whole.
struct Ledger<'a> {
    demand: &'a Demand<'a>,
    split: &'a Split,
    values: HashMap<String, Description>,
    /// The bytes that each whole value takes, with its copies.
    held: HashMap<String, u64>,
}

impl<'a> Ledger<'a> {
    fn new(demand: &'a Demand<'a>, split: &'a Split) -> Self {
        let inputs = || demand.graph.inputs().iter().cloned();
        let numbers = split.numbers.iter().map(|(name, value)| (name.clone(), Description::number(*value)));
        let values = inputs().zip(demand.inputs.clone()).chain(numbers).collect();
        let held = inputs()
            .zip(&demand.present)
            .filter(|(_, present)| **present)
            .map(|(name, _)| (name, 0))
            .collect();
        Self { demand, split, values, held }
    }

    fn footprint(&self, graph: &Graph) -> Result<Footprint> {
        let inputs: Vec<_> = graph.inputs().iter().map(|name| (name.as_str(), self.values[name])).collect();
        Footprint::new(graph, self.demand.precision, self.demand.target, &inputs)
    }

    fn hold(&mut self, name: &str, value: Description, copies: u64) {
        self.values.insert(name.to_owned(), value);
        self.held.entry(name.to_owned()).or_insert(bytes(value).saturating_mul(copies));
    }

    /// Holds the program's inputs that a graph reads whole.
    fn load(&mut self, graph: &Graph) {
        for name in graph.inputs().iter().filter(|name| self.demand.graph.inputs().contains(name)) {
            self.hold(name, self.values[name], 1);
        }
    }

    fn room(&self) -> Option<u64> {
        self.demand.usable().checked_sub(total(self.held.values().copied()))
    }

    /// The size of each step, if all fit.
    fn size(&mut self) -> Result<Option<Vec<Sized>>> {
        let mut sizes = Vec::new();
        for step in &self.split.steps {
            let (block_rows, graphs) = match step {
                Stage::Whole(graph) => (self.whole(graph)?.then_some(0), vec![graph]),
                Stage::Pass(pass) => {
                    (self.pass(pass)?, [&pass.block].into_iter().chain(&pass.merge).collect())
                }
            };
            let Some(block_rows) = block_rows else { return Ok(None) };
            let names = graphs.into_iter().flat_map(Graph::inputs);
            sizes.push(Sized {
                block_rows,
                inputs: names.map(|name| (name.clone(), self.values[name])).collect(),
            });
        }
        Ok(Some(sizes))
    }

    fn whole(&mut self, graph: &Graph) -> Result<bool> {
        self.load(graph);
        let Footprint { outputs, workspace, .. } = self.footprint(graph)?;
        graph.outputs().iter().zip(outputs).for_each(|((name, _), value)| self.hold(name, value, 1));
        Ok(self.room().is_some_and(|room| workspace <= room))
    }

    /// The blocks of a pass's inputs and then its outputs, and its workspace, at so many rows.
    fn block(&mut self, pass: &Pass, rows: u64) -> Result<(Vec<Description>, Footprint)> {
        let blocks: Vec<_> = pass.cuts.iter().map(|(_, whole)| self.values[whole].with_rows(rows)).collect();
        self.values.extend(pass.cuts.iter().map(|(name, _)| name.clone()).zip(blocks.clone()));
        let place = [&self.split.offset, &self.split.block_rows];
        self.values.extend(place.map(|name| (name.clone(), Description::number(rows as f64))));
        Ok((blocks, self.footprint(&pass.block)?))
    }

    /// The rows of a block, if even one fits.
    fn pass(&mut self, pass: &Pass) -> Result<Option<u64>> {
        self.load(&pass.block);
        let (blocks, all) = self.block(pass, pass.rows)?;
        let is_direct = |(_, whole): &(String, String)| !self.held.contains_key(whole);
        let is_exact = all.is_exact && pass.cuts.iter().all(is_direct);
        let mut flowing = total(blocks.into_iter().map(exact_bytes).chain([all.workspace]));
        for ((name, _), value) in pass.block.outputs().iter().zip(all.outputs) {
            if let Some((_, next)) = pass.states.iter().find(|(state, _)| state == name) {
                // A merge reads one and writes another.
                self.hold(name, Description::matrix(value.shape().0, value.shape().1, Storage::F64), 2);
                self.values.insert(next.clone(), value);
                continue;
            }
            flowing = total([flowing, exact_bytes(value)]);
            if pass.gathered.contains(name) {
                self.hold(name, value, 1);
            }
        }
        let Some(room) = self.room() else { return Ok(None) };

        let planned = room / 5 * if is_exact { FILLED_FIFTHS.0 } else { FILLED_FIFTHS.1 };

        // Each block is matched with all the whole values, so it should not be much smaller than they are.
        let wanted = USUAL_BLOCK_BYTES.max(self.demand.usable() - room).min(planned / IN_FLIGHT);
        let fitting = (pass.rows as f64 * wanted as f64 / flowing.max(1) as f64) as u64;
        let mut rows = fitting.min(self.demand.block_rows.unwrap_or(u64::MAX)).max(1).min(pass.rows);
        loop {
            // With blocks of one size, the last needs no memory of its own.
            let even = pass.rows.div_ceil(pass.rows.div_ceil(rows.max(1)).max(1));
            let (blocks, footprint) = self.block(pass, even)?;
            let pieces = total(blocks.into_iter().chain(footprint.outputs).map(bytes));
            let needed = total([pieces.saturating_mul(IN_FLIGHT), footprint.workspace]);
            match even {
                ..=1 => return Ok((needed <= room).then_some(even)),
                _ if needed <= planned => return Ok(Some(even)),
                _ => rows = even - even.div_ceil(8),
            }
        }
    }

    /// Names the operation behind the largest whole value.
    fn refusal(&self) -> Error {
        let (graph, memory) = (self.demand.graph, size(self.demand.memory));
        let held = |(name, reason): &'a (String, NodeId)| Some((*self.held.get(name)?, name, *reason));
        let largest = self.split.reasons.iter().rev().filter_map(held).max_by_key(|&(bytes, ..)| bytes);
        let Some((_, name, reason)) = largest.filter(|&(bytes, ..)| bytes > self.demand.memory / SMALL_SHARE)
        else {
            let why =
                format!("out of memory: the program does not fit into {memory}, even one row at a time");
            return Error::new(crate::ErrorKind::OutOfMemory, why);
        };
        let (node, value) = (&graph.nodes()[reason.0], self.values[name]);
        let what = match graph.inputs().contains(name) {
            true => format!("all of `{name}`"),
            false => "a whole value".to_owned(),
        };
        let ((rows, cols), bytes) = (value.shape(), size(exact_bytes(value)));
        let why = match self.split.outputs.iter().position(|output| output == name && self.demand.is_stage) {
            Some(output) => format!(
                "{} ({rows} x {cols}, {bytes}) is kept for a later turn or step, so it cannot be split by rows, and the \
                 program has {memory} of memory left for it, its other new values and its blocks",
                graph
                    .name_of(graph.outputs()[output].1)
                    .map_or("this value".to_owned(), |name| format!("`{name}`"))
            ),
            None => format!(
                "{}: it needs {what} ({rows} x {cols}, {bytes}) at once, and the program has {memory} of memory for \
                 that, its results and its other values",
                partition::refusal(node.op)
            ),
        };
        fuselage_ir::Error::new(fuselage_ir::ErrorKind::Limit, why).at(node.span).into()
    }
}
