//! Runs a plan's library products in blocks of rows, so that a large product is never in memory whole.
//!
//! The product, the operators that feed it and those that read it form a *run*. They work on one block after another,
//! and what passes between them needs room for one block only. The result is a list of ordinary plans over the same
//! buffers, so back ends know nothing of blocks. In those plans, the rows of a block are the row count of one more
//! argument, and a *window* is one more buffer, whose address moves with the block.

mod merge;
mod runs;

use std::cmp::Reverse;
use std::collections::HashMap;

use fuselage_ir::{Argument, Dim, InputId, Shape};

use self::runs::{Part, Run, Use};
use crate::signature::row_class;
use crate::{Buffer, BufferId, Memory, Operator, Plan, Role, View, Work};

/// Blocks start at multiples of this many rows, which keeps every alignment. Larger ones are a multiple of the rows of
/// a library's tile.
const ROW_GRANULES: (u64, u64) = (8, 128);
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
        let mut parts = runs::arrange(plan, &Vec::from_iter(0..plan.operators.len()), &wanted);
        let runs: Vec<Dim> = parts
            .iter()
            .filter_map(|part| if let Part::Blocks(run) = part { Some(run.rows) } else { None })
            .collect();
        if runs.is_empty() {
            return None;
        }

        let mut writer = Writer {
            plan,
            inputs: arguments.len(),
            buffers: plan.buffers.clone(),
            partials: HashMap::new(),
            windows: Vec::new(),
            phases: Vec::new(),
        };
        // Windows come after all other buffers, so the partial results get theirs first.
        for part in &mut parts {
            let Part::Blocks(run) = part else { continue };
            for member in &mut run.members {
                member.each_view(run.rows, |view, used, _| {
                    if let Use::Partial(_) = used {
                        writer.add_partial(*view);
                    }
                });
            }
        }
        parts.into_iter().for_each(|part| writer.add(part));
        Some(writer.finish(runs))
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
            let granule = if most >= ROW_GRANULES.1 { ROW_GRANULES.1 } else { ROW_GRANULES.0 };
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

/// A phase before its buffers are final.
struct Draft {
    works: Vec<Vec<Work>>,
    origins: Vec<usize>,
    run: Option<usize>,
    /// The buffers that each operator uses, each with whether it may be dead in the rest of the phase.
    uses: Vec<Vec<(BufferId, bool)>>,
}

struct Writer<'a> {
    plan: &'a Plan,
    inputs: usize,
    buffers: Vec<Buffer>,
    /// For each result that is joined from blocks, where one block's part of it goes.
    partials: HashMap<View, View>,
    windows: Vec<(BufferId, Use)>,
    phases: Vec<Draft>,
}

impl Writer<'_> {
    fn add(&mut self, part: Part) {
        let index = match part {
            Part::Blocks(run) => return self.add_run(run),
            Part::Once(index) => index,
        };
        if self.phases.last().is_none_or(|last| last.run.is_some()) {
            self.phases.push(Draft {
                works: vec![Vec::new()],
                origins: Vec::new(),
                run: None,
                uses: Vec::new(),
            });
        }
        let (last, operator) =
            (self.phases.last_mut().expect("there is a phase"), &self.plan.operators[index]);
        last.works[0].push(operator.work.clone());
        last.origins.push(index);
        last.uses.push(
            [operator.reads(), operator.writes()].concat().iter().map(|view| (view.buffer, true)).collect(),
        );
    }

    fn add_run(&mut self, run: Run) {
        let number = self.phases.iter().filter(|phase| phase.run.is_some()).count();
        let (own, rows) = (run.own_buffers(self.plan), block_rows(self.inputs, number));
        own.iter().for_each(|buffer| self.buffers[buffer.0].shape.rows = rows);
        let mut draft =
            Draft { works: vec![Vec::new()], origins: Vec::new(), run: Some(number), uses: Vec::new() };
        let mut partials = Vec::new();
        for mut member in run.members {
            let (index, mut uses) = (member.index, Vec::new());
            member.each_view(run.rows, |view, used, _| {
                let is_own = own.contains(&view.buffer);
                uses.push((view.buffer, is_own));
                match used {
                    Use::Whole => {}
                    Use::Partial(agg) => {
                        let total = std::mem::replace(view, self.partials[view]);
                        uses.push((view.buffer, false));
                        partials.push((index, agg, total, *view));
                    }
                    Use::Rows | Use::Columns => {
                        *if used == Use::Rows { &mut view.shape.rows } else { &mut view.shape.cols } = rows;
                        if !is_own {
                            view.buffer = self.window(view.buffer, used.of_buffer(view));
                        }
                    }
                }
            });
            if let Work::Fused(fused) = &mut member.work {
                fused.rows = rows;
            }
            draft.works[0].push(member.work);
            draft.origins.push(index);
            draft.uses.push(uses);
        }
        if !partials.is_empty() {
            draft.works.push(draft.works[0].clone());
        }
        for (index, agg, total, part) in partials {
            draft.works[0].push(merge::start(total, part));
            draft.works[1].push(merge::join(agg, total, part, [Dim::Rows(InputId(self.inputs)), rows]));
            draft.origins.push(index);
        }
        self.phases.push(draft);
    }

    /// Adds a temporary for one block's part of a result.
    fn add_partial(&mut self, total: View) {
        let Buffer { name, storage, .. } = self.buffers[total.buffer.0].clone();
        let (role, shape) = (Role::Temporary { slot: 0 }, total.shape);
        self.buffers.push(Buffer { role, name, shape, pattern: None, storage, packed: true, aligned: true });
        self.partials.insert(total, View::whole(BufferId(self.buffers.len() - 1), shape));
    }

    fn window(&mut self, buffer: BufferId, used: Use) -> BufferId {
        let known = self.windows.iter().position(|&window| window == (buffer, used));
        let position = known.unwrap_or_else(|| {
            self.windows.push((buffer, used));
            self.windows.len() - 1
        });
        BufferId(self.buffers.len() + position)
    }

    /// Gives the temporaries new slots. A buffer that outlasts a block is live throughout the run, and a run's own
    /// buffers share slots only with each other.
    fn assign_slots(&mut self) {
        let (mut lives, mut now) = (vec![None::<(usize, usize)>; self.buffers.len()], 0);
        for Draft { uses, .. } in &self.phases {
            let whole = (now, now + uses.len() - 1);
            for (buffers, at) in uses.iter().zip(now..) {
                for &(buffer, is_brief) in buffers {
                    let (start, end) = if is_brief { (at, at) } else { whole };
                    lives[buffer.0].get_or_insert((start, end)).1 = end;
                }
            }
            now += uses.len();
        }
        let mut slots: Vec<(Dim, Vec<(usize, usize)>)> = Vec::new();
        for (buffer, life) in
            self.buffers.iter_mut().zip(lives).filter(|(buffer, _)| buffer.role.slot().is_some())
        {
            let (start, end) = life.unwrap_or((now, now));
            let is_free = |(rows, lives): &(Dim, Vec<(usize, usize)>)| {
                *rows == buffer.shape.rows && lives.iter().all(|other| other.1 < start || end < other.0)
            };
            let slot = slots.iter().position(is_free).unwrap_or_else(|| {
                slots.push((buffer.shape.rows, Vec::new()));
                slots.len() - 1
            });
            slots[slot].1.push((start, end));
            buffer.role = Role::Temporary { slot };
        }
    }

    fn finish(mut self, runs: Vec<Dim>) -> Blocked {
        self.assign_slots();
        let layout = self.plan.derived(self.buffers.clone(), Vec::new(), &runs);
        let Self { plan, inputs, buffers, windows, phases, .. } = self;
        let all: Vec<Buffer> =
            buffers.iter().chain(windows.iter().map(|window| &buffers[window.0.0])).cloned().collect();
        let phase = |Draft { works, origins, run, .. }| {
            let operator =
                |(work, &origin): (Work, &usize)| Operator { work, ..plan.operators[origin].clone() };
            let of = |works: Vec<Work>| {
                plan.derived(all.clone(), works.into_iter().zip(&origins).map(operator).collect(), &runs)
            };
            Phase { plans: works.into_iter().map(of).collect(), origins, run }
        };
        let phases = phases.into_iter().map(phase).collect();
        Blocked { layout, buffers: all, phases, windows, runs, inputs }
    }
}
