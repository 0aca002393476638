//! Writes the phases of a plan in blocks, and gives its temporaries new slots.

use std::collections::HashMap;

use fuselage_ir::{Dim, InputId};

use super::runs::{Part, Run, Use};
use super::{Blocked, Phase, block_rows, steps};
use crate::{Buffer, BufferId, Fused, Operator, Plan, Role, Sink, SinkKind, StepOp, View, Work};

/// The plan in this order, for a program with so many inputs.
pub(super) fn write(plan: &Plan, mut parts: Vec<Part>, inputs: usize) -> Blocked {
    let (partials, windows, in_place, phases) = Default::default();
    let (mut writer, mut runs) = (
        Writer { plan, inputs, buffers: plan.buffers.clone(), partials, windows, in_place, phases },
        Vec::new(),
    );
    // Windows come after all other buffers, so the partial results get theirs first.
    for part in &mut parts {
        let Part::Blocks(run) = part else { continue };
        runs.push(run.rows);
        for member in &mut run.members {
            member.each_view(run.rows, |view, used, _| {
                if let Use::Partial(_) = used {
                    writer.add_partial(*view);
                }
            });
        }
    }
    parts.into_iter().for_each(|part| writer.add(part));
    writer.finish(runs)
}

/// Whether an operator loads one buffer and stores another, only ever at the same cell.
fn overwrites_in_step(fused: &Fused, [read, written]: [BufferId; 2]) -> bool {
    let mut sinks = fused.sinks.iter().filter(|sink| sink.target.buffer == written);
    let (Some(Sink { kind: SinkKind::Store(_), target }), None) = (sinks.next(), sinks.next()) else {
        return false;
    };
    let loads = fused
        .steps
        .iter()
        .filter_map(|step| if let StepOp::Load(view) = step.op { Some(view) } else { None });
    fused.fetches().all(|view| view.buffer != read)
        && loads.filter(|view| view.buffer == read).eq([View { buffer: read, ..*target }])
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
    /// Pairs of a run's own buffers, of which an operator may write the second over the first as it reads that.
    in_place: Vec<[BufferId; 2]>,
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
        let (before, mut partials) = (Dim::Rows(InputId(self.inputs)), Vec::new());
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
                steps::count_rows_on(fused, before);
                for pair in own.iter().flat_map(|&read| own.iter().map(move |&written| [read, written])) {
                    let has_one_shape = self.buffers[pair[0].0].shape == self.buffers[pair[1].0].shape;
                    self.in_place.extend((has_one_shape && overwrites_in_step(fused, pair)).then_some(pair));
                }
            }
            draft.works[0].push(member.work);
            draft.origins.push(index);
            draft.uses.push(uses);
        }
        if !partials.is_empty() {
            draft.works.push(draft.works[0].clone());
        }
        for (index, agg, total, part) in partials {
            draft.works[0].push(steps::start(total, part));
            draft.works[1].push(steps::join(agg, total, part, [before, rows]));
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
        // Each slot's row count, and its buffers.
        let mut slots: Vec<(Dim, Vec<usize>)> = Vec::new();
        let life = |buffer: usize| lives[buffer].unwrap_or((now, now));
        for (id, buffer) in
            self.buffers.iter_mut().enumerate().filter(|(_, buffer)| buffer.role.slot().is_some())
        {
            let (start, end) = life(id);
            let leaves_room = |&other: &usize| {
                let is_overwritten =
                    life(other).1 == start && self.in_place.contains(&[other, id].map(BufferId));
                life(other).1 < start || end < life(other).0 || is_overwritten
            };
            let is_free = |(rows, others): &(Dim, Vec<usize>)| {
                *rows == buffer.shape.rows && others.iter().all(leaves_room)
            };
            let slot = slots.iter().position(is_free).unwrap_or_else(|| {
                slots.push((buffer.shape.rows, Vec::new()));
                slots.len() - 1
            });
            slots[slot].1.push(id);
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
