//! Runs a plan's library products in blocks of rows, so that a large product is never in memory whole.
//!
//! The product, the operators that feed it and those that read it form a *run*. They work on one block after another,
//! and what passes between them needs room for one block only. The result is a list of ordinary plans over the same
//! buffers, so back ends know nothing of blocks. In those plans, the rows of a block are the row count of one more
//! argument, and a *window* is one more buffer, whose address moves with the block.

mod runs;
mod steps;
mod write;

use std::cmp::Reverse;
use std::collections::HashMap;

use fuselage_ir::{Argument, Dim, InputId, Shape};

use self::runs::{Part, Use};
use crate::signature::row_class;
use crate::{Buffer, BufferId, Memory, Plan};

/// A block's rows are a multiple of the largest of these that fits. The first keeps every alignment, and the second is
/// a library's tile. The third is a quarter of a wave of those on 132 multiprocessors, so that few are left idle.
const ROW_GRANULES: [u64; 3] = [8, 128, 33 * 128];
/// The most temporaries for which a run is looked for.
const MAX_RUNS: usize = 16;

/// A plan that works in blocks.
#[derive(Debug)]
pub struct Blocked {
    /// The buffers that a call provides, as a plan without operators.
    pub layout: Plan,
    /// Those buffers, and then the windows.
    pub buffers: Vec<Buffer>,
    /// What runs, in order.
    pub phases: Vec<Phase>,
    /// For each window, its buffer and whether it moves down the rows or across the columns.
    windows: Vec<(BufferId, Use)>,
    /// For each run, all of its rows.
    runs: Vec<Dim>,
    /// The program's own arguments. After them come the rows before the current block, and the rows of each run's block.
    inputs: usize,
}

/// Operators that run once, or once for each block.
#[derive(Debug)]
pub struct Phase {
    /// The operators. A run has those of its first block, and then those of the others if they differ.
    pub plans: Vec<Plan>,
    /// For each operator, the position in the original plan of the one whose work it does.
    pub origins: Vec<usize>,
    /// The position of its run, if it is one.
    run: Option<usize>,
}

/// One launch of a plan of a [`Phase`].
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    /// The position of the phase.
    pub phase: usize,
    /// The position of the plan in it.
    pub plan: usize,
    /// The rows of the block; 0 outside a run.
    pub rows: u64,
    first_row: u64,
}

impl Plan {
    /// Whether a call's temporaries take more memory than a product in blocks would, and a product is among them.
    pub fn wants_blocks(&self, arguments: &[Argument]) -> bool {
        let (budget, temporaries) = (
            self.target.rates.block_bytes,
            self.buffers.iter().filter(|buffer| buffer.role.slot().is_some()),
        );
        // The first test allocates nothing, and settles it for all but large calls.
        temporaries.map(|buffer| dense_bytes(buffer, arguments)).fold(0, u64::saturating_add) > budget
            && self.operators.iter().any(|operator| runs::products(self, operator).next().is_some())
            && self.dense_bytes(arguments) > budget
    }

    /// The bytes of the slots in a call, as far as they hold dense values.
    pub(crate) fn dense_bytes(&self, arguments: &[Argument]) -> u64 {
        let slots: Vec<u64> = self.slot_bytes(|id| dense_bytes(&self.buffers[id.0], arguments));
        slots.into_iter().fold(0, u64::saturating_add)
    }
}

fn dense_bytes(buffer: &Buffer, arguments: &[Argument]) -> u64 {
    let cells = buffer.shape.rows.of(arguments).saturating_mul(buffer.shape.cols.of(arguments));
    if buffer.pattern.is_some() { 0 } else { cells.saturating_mul(buffer.storage.bytes()) }
}

impl Blocked {
    /// The plan in blocks, if that shrinks some product. `arguments` are those of any call that the plan admits.
    pub fn new(plan: &Plan, arguments: &[Argument]) -> Option<Self> {
        let count = |dim: Dim| dim.fixed().unwrap_or_else(|| row_class(dim.of(arguments)));
        let cells = |Shape { rows, cols }: Shape| count(rows).saturating_mul(count(cols));
        let mut wanted: Vec<BufferId> =
            plan.operators.iter().flat_map(|operator| runs::products(plan, operator)).collect();
        wanted.sort_by_key(|&buffer| (Reverse(cells(plan.buffers[buffer.0].shape)), buffer));
        wanted.dedup();
        wanted.truncate(MAX_RUNS);
        let parts = runs::arrange(plan, &Vec::from_iter(0..plan.operators.len()), &wanted);
        parts
            .iter()
            .any(|part| matches!(part, Part::Blocks(_)))
            .then(|| write::write(plan, parts, arguments.len()))
    }

    /// The plan in blocks with its [arguments](Self::arguments), if this call runs so.
    pub fn if_wanted(plan: &Plan, arguments: &[Argument]) -> Option<(Self, Vec<Argument>)> {
        let blocked = plan.wants_blocks(arguments).then(|| Self::new(plan, arguments))??;
        let arguments = blocked.arguments(arguments);
        Some((blocked, arguments))
    }

    /// A call's arguments, and after them those that give each run blocks as large as the target's budget allows.
    pub fn arguments(&self, given: &[Argument]) -> Vec<Argument> {
        let (rates, rows) = (self.layout.target.rates, |rows| Argument::Matrix { rows, cols: 1 });
        let mut arguments = [&given[..self.inputs], &vec![rows(0); 1 + self.runs.len()]].concat();
        let budget =
            rates.block_bytes.saturating_sub(self.layout.dense_bytes(&arguments)).max(rates.block_bytes / 2);
        for (run, all) in self.runs.iter().enumerate() {
            let (at, all) = (self.inputs + 1 + run, all.of(given));
            let own = self.layout.buffers.iter().filter(|buffer| buffer.shape.rows == Dim::Rows(InputId(at)));
            let slots = own.fold(HashMap::new(), |mut slots, buffer| {
                let bytes = slots.entry(buffer.role.slot()).or_insert(0);
                *bytes = (buffer.shape.cols.of(given) * buffer.storage.bytes()).max(*bytes);
                slots
            });
            let most = (budget / slots.values().sum::<u64>().max(1)).max(rates.min_block_rows);
            let granule = ROW_GRANULES.into_iter().rfind(|&rows| rows <= most).unwrap_or(ROW_GRANULES[0]);
            arguments[at] = rows(all.min(most / granule * granule));
        }
        arguments
    }

    /// The launches of a call whose arguments came from [`Self::arguments`].
    pub fn turns(&self, arguments: &[Argument]) -> Vec<Turn> {
        let mut turns = Vec::new();
        for (phase, Phase { plans, run, .. }) in self.phases.iter().enumerate() {
            let Some(run) = *run else {
                turns.push(Turn { phase, plan: 0, rows: 0, first_row: 0 });
                continue;
            };
            let (all, most) = (self.runs[run].of(arguments), block_rows(self.inputs, run).of(arguments));
            turns.extend((0..all).step_by(most as usize).map(|first_row| {
                let plan = if first_row == 0 { 0 } else { plans.len() - 1 };
                Turn { phase, plan, rows: most.min(all - first_row), first_row }
            }));
        }
        turns
    }

    /// The launches of operators that such a call makes for the blocks after the first.
    pub(crate) fn block_launches(&self, arguments: &[Argument]) -> u64 {
        let of_run = |(all, (operators, rows)): (&Dim, (&[usize], u64))| {
            (all.of(arguments).div_ceil(rows) - 1) * operators.len() as u64
        };
        self.runs.iter().zip(self.runs(arguments)).map(of_run).sum()
    }

    /// The arguments of one launch and the place of each of [`Self::buffers`], given those of the call and its layout.
    pub fn locate(
        &self,
        turn: Turn,
        arguments: &[Argument],
        memory: &[Memory],
    ) -> (Vec<Argument>, Vec<Memory>) {
        let mut arguments = arguments.to_vec();
        if let Some(run) = self.phases[turn.phase].run {
            arguments[self.inputs] = Argument::Matrix { rows: turn.first_row, cols: 1 };
            arguments[self.inputs + 1 + run] = Argument::Matrix { rows: turn.rows, cols: 1 };
        }
        let window = |&(buffer, used): &(BufferId, Use)| {
            let Memory { address, pitch } = memory[buffer.0];
            let cells = turn.first_row.wrapping_mul(if used == Use::Rows { pitch } else { 1 });
            // The windows of other runs may lie anywhere, since nothing goes through them in this turn.
            Memory {
                address: address.wrapping_add(cells.wrapping_mul(self.buffers[buffer.0].storage.bytes())),
                pitch,
            }
        };
        (arguments, memory.iter().copied().chain(self.windows.iter().map(window)).collect())
    }

    /// For each run, the positions of its operators in the original plan, and the rows of a block in this call.
    pub fn runs(&self, arguments: &[Argument]) -> impl Iterator<Item = (&[usize], u64)> {
        self.phases.iter().filter_map(move |phase| {
            Some((&phase.origins[..], block_rows(self.inputs, phase.run?).of(arguments)))
        })
    }
}

fn block_rows(inputs: usize, run: usize) -> Dim {
    Dim::Rows(InputId(inputs + 1 + run))
}
