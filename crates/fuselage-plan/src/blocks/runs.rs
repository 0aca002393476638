//! Finds the runs: operators that can work on one block of rows together, and then on the next.

use std::collections::HashMap;

use fuselage_ir::{Agg, Dim};

use crate::{
    BufferId, Fused, Gemm, Operator, Orientation, Plan, SinkKind, StepOp, SumsForm, Template, View, Work,
};

/// What an operator that works on one block does with a view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Use {
    /// It reads all of it.
    Whole,
    /// It reads or writes the block's rows of it.
    Rows,
    /// The same positions of its columns.
    Columns,
    /// It writes a partial result, and those of all blocks make this aggregate.
    Partial(Agg),
}

impl Use {
    /// The same use as the view's buffer sees it.
    pub fn of_buffer(self, view: &View) -> Self {
        match (self, view.orientation) {
            (Self::Rows, Orientation::Transposed) => Self::Columns,
            (Self::Columns, Orientation::Transposed) => Self::Rows,
            _ => self,
        }
    }
}

/// An operator in a run.
#[derive(Clone, Debug)]
pub(super) struct Member {
    /// Its position in the plan.
    pub index: usize,
    pub work: Work,
    /// Whether it is a product whose inner positions are cut into blocks.
    by_inner: bool,
}

impl Member {
    /// Shows `visit` each view and its use, with the reads first. None if the operator cannot work on a block of `rows`.
    pub fn each_view(&mut self, rows: Dim, mut visit: impl FnMut(&mut View, Use, bool)) -> Option<()> {
        match &mut self.work {
            Work::Gemm(Gemm { left, right, target }) if self.by_inner && left.shape.cols == rows => {
                visit(left, Use::Columns, false);
                visit(right, Use::Rows, false);
                visit(target, Use::Partial(Agg::Sum), true);
            }
            Work::Gemm(Gemm { left, right, target }) if !self.by_inner && left.shape.rows == rows => {
                visit(left, Use::Rows, false);
                visit(right, Use::Whole, false);
                visit(target, Use::Rows, true);
            }
            Work::Fused(fused) if !self.by_inner && fused.rows == rows && fused.entries.is_none() => {
                return each_fused_view(fused, visit);
            }
            _ => return None,
        }
        Some(())
    }
}

fn each_fused_view(fused: &mut Fused, mut visit: impl FnMut(&mut View, Use, bool)) -> Option<()> {
    for step in &mut fused.steps {
        use StepOp::*;
        match &mut step.op {
            Load(view) => visit(view, if step.per_row { Use::Rows } else { Use::Whole }, false),
            RowMatMul(side) => visit(side, Use::Whole, false),
            TileMatMul { left, right, centres, .. } => {
                visit(left, Use::Rows, false);
                centres.iter_mut().flatten().chain([right]).for_each(|view| visit(view, Use::Whole, false));
            }
            Literal(_) | ScalarArg(_) | DimSize(_) | RowIndex | ColumnIndex | Map(_) | Broadcast
            | Reduce(_) | Slice(_) | Concat => {}
            // The rest find their cells by the row's number.
            _ => return None,
        }
    }
    for sink in &mut fused.sinks {
        use SinkKind::*;
        let written = match &mut sink.kind {
            Store(_) | Rows(..) | ExpSums(_) | Top(..) => Use::Rows,
            TileSums { side, form: SumsForm::Cross, .. } => {
                visit(side, Use::Rows, false);
                Use::Partial(Agg::Sum)
            }
            TileSums { side, .. } => {
                visit(side, Use::Whole, false);
                Use::Rows
            }
            OuterAccumulate(..) => Use::Partial(Agg::Sum),
            Columns(agg, _) | Full(agg, _)
                if matches!(agg, Agg::Sum | Agg::Prod | Agg::Mean | Agg::Min | Agg::Max) =>
            {
                Use::Partial(*agg)
            }
            _ => return None,
        };
        visit(&mut sink.target, written, true);
    }
    Some(())
}

/// Operators that go through the same blocks. Each reads only the current block of what the others write.
#[derive(Clone, Debug)]
pub(super) struct Run {
    pub rows: Dim,
    pub members: Vec<Member>,
    /// How the members use each buffer that they read, and each that they write. Two different uses count as `Whole`.
    reads: HashMap<BufferId, Use>,
    pub writes: HashMap<BufferId, Use>,
}

impl Run {
    /// The run with one more operator, at its start or at its end, if that can take part.
    fn with(&self, plan: &Plan, index: usize, at_start: bool) -> Option<Self> {
        [false, true].into_iter().find_map(|by_inner| {
            let mut member = Member { index, work: plan.operators[index].work.clone(), by_inner };
            let (mut run, mut is_diagonal) = (self.clone(), false);
            member.each_view(self.rows, |view, used, is_written| {
                is_diagonal |= view.orientation == Orientation::Diagonal && used != Use::Whole;
                // Blocks of a part of a buffer are not the buffer's own blocks.
                let shape = plan.buffers[view.buffer.0].shape;
                let used = match used.of_buffer(view) {
                    Use::Rows if shape.rows != self.rows => Use::Whole,
                    Use::Columns if shape.cols != self.rows => Use::Whole,
                    used => used,
                };
                let known = if is_written { &mut run.writes } else { &mut run.reads }
                    .entry(view.buffer)
                    .or_insert(used);
                *known = if *known == used { used } else { Use::Whole };
            })?;
            run.members.insert(if at_start { 0 } else { run.members.len() }, member);
            let in_step = |(buffer, read): (&BufferId, &Use)| {
                run.writes.get(buffer).is_none_or(|written| written == read && *read != Use::Whole)
            };
            (!is_diagonal && run.reads.iter().all(in_step)).then_some(run)
        })
    }

    /// The temporaries that no other operator touches. They need room for one block only.
    pub fn own_buffers(&self, plan: &Plan) -> Vec<BufferId> {
        let is_member = |index: usize| self.members.iter().any(|member| member.index == index);
        let others = plan.operators.iter().enumerate().filter(|&(index, _)| !is_member(index));
        let shared: Vec<View> =
            others.flat_map(|(_, other)| [other.reads(), other.writes()].concat()).collect();
        let is_own = |id: &BufferId| {
            self.writes.get(id) == Some(&Use::Rows)
                && plan.buffers[id.0].role.slot().is_some()
                && shared.iter().all(|view| view.buffer != *id)
        };
        (0..plan.buffers.len()).map(BufferId).filter(is_own).collect()
    }
}

/// A part of a plan's new order.
#[derive(Debug)]
pub(super) enum Part {
    /// The operator at this position, as it is.
    Once(usize),
    Blocks(Run),
}

/// The temporaries that blocks are meant to shrink: those that tiles or a library write, and those that a library reads.
pub(super) fn products(plan: &Plan, operator: &Operator) -> impl Iterator<Item = BufferId> {
    let views = match &operator.work {
        Work::Gemm(gemm) => [gemm.left, gemm.right, gemm.target].map(Some),
        Work::Fused(fused) if fused.template == Template::Tile => {
            let stored = fused.sinks.iter().find(|sink| matches!(sink.kind, SinkKind::Store(_)));
            [stored.map(|sink| sink.target), None, None]
        }
        _ => [None; 3],
    };
    views
        .into_iter()
        .flatten()
        .map(|view| view.buffer)
        .filter(|buffer| plan.buffers[buffer.0].role.slot().is_some())
}

/// An order for these operators in which a run holds each of the `wanted` buffers, as far as it can. Earlier ones
/// have the first pick of the operators.
pub(super) fn arrange(plan: &Plan, operators: &[usize], wanted: &[BufferId]) -> Vec<Part> {
    for (position, &buffer) in wanted.iter().enumerate() {
        if let Some((before, run, after)) = run_around(plan, operators, buffer) {
            let [before, after] = [before, after].map(|rest| arrange(plan, &rest, &wanted[position + 1..]));
            return before.into_iter().chain([Part::Blocks(run)]).chain(after).collect();
        }
    }
    operators.iter().copied().map(Part::Once).collect()
}

/// A run to which a buffer belongs, and the operators that must come before and after it.
fn run_around(plan: &Plan, operators: &[usize], buffer: BufferId) -> Option<(Vec<usize>, Run, Vec<usize>)> {
    let touches = |views: Vec<View>, buffer: BufferId| views.iter().any(|view| view.buffer == buffer);
    let feeds = |writer: usize, reader: usize| {
        plan.operators[writer]
            .writes()
            .iter()
            .any(|view| touches(plan.operators[reader].reads(), view.buffer))
    };
    let first = operators.iter().position(|&index| touches(plan.operators[index].writes(), buffer))?;
    let rows = Some(plan.buffers[buffer.0].shape.rows).filter(|&rows| rows != Dim::ONE)?;
    let empty = Run { rows, members: Vec::new(), reads: HashMap::new(), writes: HashMap::new() };
    let mut run = empty.with(plan, operators[first], false)?;
    let (mut before, mut after) = (operators[..first].to_vec(), Vec::new());
    // A reader of a narrow result stays out, since launching it for each block would cost time and save nothing.
    let is_wide = |view: &View| !view.shape.is_vector();
    for &index in &operators[first + 1..] {
        let reads = plan.operators[index].reads();
        let mut from_run = reads.iter().filter(|view| run.writes.contains_key(&view.buffer)).peekable();
        if after.iter().any(|&earlier| feeds(earlier, index)) {
            after.push(index);
        } else if from_run.peek().is_none() {
            before.push(index);
        } else if from_run.any(is_wide)
            && let Some(longer) = run.with(plan, index, false)
        {
            run = longer;
        } else {
            after.push(index);
        }
    }
    for position in (0..before.len()).rev() {
        let index = before[position];
        let is_read = |view: &View| is_wide(view) && run.reads.contains_key(&view.buffer);
        if plan.operators[index].writes().iter().any(is_read)
            && !before.iter().any(|&other| feeds(index, other))
            && let Some(longer) = run.with(plan, index, true)
        {
            run = longer;
            before.remove(position);
        }
    }
    run.own_buffers(plan).contains(&buffer).then_some((before, run, after))
}
