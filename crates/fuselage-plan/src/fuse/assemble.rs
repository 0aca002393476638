//! Writes the groups out as operators.

use fuselage_ir::{Dim, TypedGraph};

use crate::buffers::BufferAssignment;
use crate::fuse::cut::Cuts;
use crate::fuse::describe::describe;
use crate::fuse::group::{Destination, Group};
use crate::fuse::limits::{Body, Outcome};
use crate::select::expr::{ExprId, Exprs, Kind};
use crate::select::sparse::Probe;
use crate::{
    Entries, EntryId, EntryOp, EntryStep, Format, Fused, Gemm, Operator, RoutineCall, Side, Sink, SinkKind,
    SparseBuffer, SparseProduct, SparseView, Step, StepId, StepOp, Take, Taking, Template, View, Work,
};

pub(crate) fn assemble(
    exprs: &Exprs,
    graph: &TypedGraph,
    cuts: &Cuts,
    groups: &[Group],
    places: &mut BufferAssignment,
) -> Vec<Operator> {
    let mut operators = Vec::new();
    for group in groups {
        let formatted = walks_format(&group.body, exprs);
        group.body.loaded.iter().for_each(|&id| places.rearrange(id, formatted));
        sparse_operands(&group.body, exprs)
            .chain(long_values(&group.body, exprs))
            .for_each(|id| places.rearrange(id, false));
        if let Some(pattern) = group.body.patterns(exprs).next().filter(|_| formatted) {
            places.patterns[places.numbers[&pattern].0].format = exprs.patterns[pattern].format;
        }

        let work = match group.sole_result(exprs) {
            Some(id) if let Kind::Routine(routine) = exprs[id].kind => Work::Routine(RoutineCall {
                routine,
                operands: exprs[id].loaded_args().iter().map(|&arg| places.view(arg)).collect(),
                cellwise: (!exprs[id].fused_args().is_empty()).then(|| fuse(group, exprs, places, false)),
                fault: exprs.routine_faults.get(&id).copied(),
                target: places.view(id),
            }),
            Some(id) if exprs[id].kind == Kind::SparseProduct => {
                let ids = [exprs[id].args[0], exprs[id].args[1], id];
                let [left, right, target] = ids.map(|id| places.sparse_buffer(id));
                Work::SparseProduct(SparseProduct { left, right, target }, ids.map(|id| places.view(id)))
            }
            Some(id) => {
                let [left, right, target] =
                    [exprs[id].args[0], exprs[id].args[1], id].map(|id| places.view(id));
                Work::Gemm(Gemm { left, right, target })
            }
            None => Work::Fused(fuse(group, exprs, places, formatted)),
        };
        let (text, cuts) = describe(group, exprs, graph, cuts, places);
        operators.push(Operator { work, text, cuts });
    }
    operators
}

/// The sparse values that a body searches, and the values that it moves to the entries of another pattern.
fn sparse_operands(body: &Body, exprs: &Exprs) -> impl Iterator<Item = ExprId> {
    body.computed.iter().flat_map(move |&id| {
        let is_moved = exprs[id].kind == Kind::Moved;
        exprs[id].loaded_args().iter().copied().filter(move |&arg| is_moved || exprs[arg].entries.is_some())
    })
}

/// The values that a body loads, if their pattern may have long rows. Those rows are always read from CSR.
fn long_values(body: &Body, exprs: &Exprs) -> Option<ExprId> {
    let may_be_long =
        |id: &ExprId| exprs[*id].entries.is_some_and(|pattern| exprs.patterns[pattern].may_have_long_rows);
    body.loaded.iter().copied().find(may_be_long)
}

/// Whether a body's pattern has a second format, and walking that gives the same results.
fn walks_format(body: &Body, exprs: &Exprs) -> bool {
    let has_format =
        body.patterns(exprs).next().is_some_and(|pattern| exprs.patterns[pattern].format != Format::Csr);
    let is_entries = |id: &ExprId| exprs[*id].entries.is_some();
    has_format
        && body.loaded.iter().filter(|id| is_entries(id)).all(|&id| exprs[id].kind.is_given())
        && !body.outcomes.iter().flat_map(|outcome| outcome.operands(exprs)).any(is_entries)
        && body.computed.iter().all(|&id| match exprs[id].kind {
            Kind::Position | Kind::Sddmm | Kind::SparseDot | Kind::Moved => false,
            Kind::EntryReduce { ignores_padding, .. } => ignores_padding,
            Kind::Spmm(_) => exprs[id].shape.cols == Dim::ONE,
            _ => true,
        })
}

fn template(body: &Body, is_cell: bool, exprs: &Exprs) -> Template {
    let gathered = body.outcomes.iter().map(|&(Outcome::Store(id) | Outcome::Reduction(id))| exprs[id].kind);
    let kinds = || body.computed.iter().map(|&id| exprs[id].kind).chain(gathered.clone());
    let needs_rows = |kind: Kind| {
        use Kind::{Concat, OuterAccumulate, Reduce, RowMatMul, Slice, Spmm, SpmmAtomic};
        matches!(kind, Reduce(_) | RowMatMul | Slice(_) | Concat | OuterAccumulate | Spmm(_) | SpmmAtomic)
    };
    if body.has_tiles(exprs) {
        Template::Tile
    } else if kinds().any(|kind| matches!(kind, Kind::Sddmm | Kind::SparseDot)) {
        Template::Outer
    } else if !is_cell && (body.patterns(exprs).next().is_none() || kinds().any(needs_rows)) {
        Template::Row
    } else if body.outcomes.len() > 1 && gathered.clone().all(|kind| matches!(kind, Kind::Full(_))) {
        Template::MultiAgg
    } else {
        Template::Cell
    }
}

fn fuse(group: &Group, exprs: &Exprs, places: &BufferAssignment, formatted: bool) -> Fused {
    let cell = group.body.as_cell(exprs);
    let body = cell.as_ref().unwrap_or(&group.body);
    let (entries, rows) = body.computed.union(&body.loaded).partition(|&&id| exprs[id].entries.is_some());
    let writer = Writer { exprs, places, body, formatted, rows, entries };

    let mut steps = Vec::new();
    for &id in &writer.rows {
        steps.push(writer.step(id, &steps));
    }
    let mut entry_steps = Vec::new();
    for &id in &writer.entries {
        entry_steps.push(writer.entry_step(id, &entry_steps));
    }
    let walked = writer.entries.iter().filter(|id| body.loaded.contains(id));
    let sparse_buffers = (walked.map(|&id| places.entry_values(id, formatted)))
        .chain(sparse_operands(body, exprs).map(|id| places.entry_values(id, false)));
    let csr_values = long_values(body, exprs).filter(|_| formatted).map(|id| places.entry_values(id, false));
    let pattern = body.patterns(exprs).next().map(|pattern| places.numbers[&pattern]);
    Fused {
        template: template(body, cell.is_some(), exprs),
        rows: group.rows,
        entries: pattern.map(|pattern| Entries { pattern, formatted, csr_values, steps: entry_steps }),
        steps,
        takes: writer.rows.iter().filter_map(|&id| writer.take(id)).collect(),
        draws: writer.draws().map(|(_, draw)| exprs.draws[draw].clone()).collect(),
        sinks: body
            .outcomes
            .iter()
            .zip(&group.targets)
            .map(|(&outcome, &target)| writer.sink(outcome, target))
            .collect(),
        sparse_reads: sparse_buffers
            .map(|buffer| View::whole(buffer, places.buffers[buffer.0].shape))
            .collect(),
    }
}

/// Numbers the members of a body, and states each as a step.
struct Writer<'a> {
    exprs: &'a Exprs<'a>,
    places: &'a BufferAssignment<'a>,
    body: &'a Body,
    formatted: bool,
    rows: Vec<ExprId>,
    entries: Vec<ExprId>,
}

impl Writer<'_> {
    fn step_id(&self, id: ExprId) -> StepId {
        StepId(self.rows.binary_search(&id).expect("a body holds its operands"))
    }

    fn entry_id(&self, id: ExprId) -> EntryId {
        EntryId(self.entries.binary_search(&id).expect("a body holds its operands"))
    }

    /// The operands that the operator computes or loads for `id`.
    fn args(&self, id: ExprId) -> &[ExprId] {
        if self.body.computed.contains(&id) { self.exprs[id].fused_args() } else { &[] }
    }

    fn name(&self, id: ExprId) -> Option<String> {
        let base = self.exprs.base(id).0;
        match self.exprs[base].kind {
            Kind::Input(_) => Some(self.places.buffers[self.places.view(base).buffer.0].name.clone()),
            _ => self.exprs.name(id).map(str::to_owned),
        }
    }

    fn sparse_view(&self, probe: Probe, values: ExprId) -> SparseView {
        let SparseBuffer { pattern, values } = self.places.sparse_buffer(values);
        probe.view(pattern, values)
    }

    fn take(&self, id: ExprId) -> Option<Take> {
        let (Kind::Take(how), true) = (self.exprs[id].kind, self.body.computed.contains(&id)) else {
            return None;
        };
        let how = match how {
            Taking::Rows(position) => Taking::Rows(self.exprs.positions[position.0].clone()),
            Taking::Columns(position) => Taking::Columns(self.exprs.positions[position.0].clone()),
            Taking::Reshaped => Taking::Reshaped,
        };
        let mut views = self.exprs[id].args.iter().map(|&arg| self.places.view(arg));
        Some(Take { source: views.next()?, how, columns: views.collect() })
    }

    /// The expressions that draw, for rows and then for entries, each with its place among the plan's draws.
    fn draws(&self) -> impl Iterator<Item = (ExprId, usize)> {
        let computed = self.rows.iter().chain(&self.entries).filter(|id| self.body.computed.contains(id));
        computed.filter_map(|&id| match self.exprs[id].kind {
            Kind::Random { draw, .. } => Some((id, draw)),
            _ => None,
        })
    }

    fn draw(&self, id: ExprId) -> usize {
        self.draws().position(|(other, _)| other == id).expect("a body holds its draws")
    }

    fn step(&self, id: ExprId, earlier: &[Step]) -> Step {
        let expr = &self.exprs[id];
        let op = match expr.kind {
            _ if self.body.loaded.contains(&id) => StepOp::Load(self.places.view(id)),
            Kind::Literal(bits) => StepOp::Literal(f64::from_bits(bits)),
            Kind::ScalarArg(input) => StepOp::ScalarArg(input),
            Kind::DimSize(dim) => StepOp::DimSize(dim),
            Kind::RowIndex => StepOp::RowIndex,
            Kind::ColumnIndex => StepOp::ColumnIndex,
            Kind::Map(func) => StepOp::Map(func),
            Kind::Broadcast => StepOp::Broadcast,
            Kind::Take(_) => {
                StepOp::Take(earlier.iter().filter(|step| matches!(step.op, StepOp::Take(_))).count())
            }
            Kind::Random { transposed, .. } => StepOp::Random { draw: self.draw(id), transposed },
            Kind::Reduce(agg) | Kind::TileReduce(agg) => StepOp::Reduce(agg),
            Kind::RowMatMul => StepOp::RowMatMul(self.places.view(expr.args[1])),
            Kind::TileMatMul { exchanged, centred } => {
                let [left, right] = [0, 1].map(|arg| self.places.view(expr.args[arg]));
                let mut rows = expr.args[2..].iter().map(|&row| self.places.view(row));
                StepOp::TileMatMul {
                    left,
                    right,
                    exchanged,
                    centres: centred.map(|has| has.then(|| rows.next())?),
                }
            }
            Kind::Slice(first) => StepOp::Slice(first),
            Kind::Concat => StepOp::Concat,
            Kind::Lookup(probe) => StepOp::Lookup(self.sparse_view(probe, expr.args[0])),
            Kind::EntryReduce { agg, .. } => StepOp::EntryReduce(agg, self.entry_id(expr.args[0])),
            Kind::Spmm(probe) => {
                let side = match probe {
                    Some(probe) => Side::Sparse(self.sparse_view(probe, expr.args[1])),
                    None => Side::Dense(self.places.view(expr.args[1])),
                };
                StepOp::Spmm(self.entry_id(expr.args[0]), side)
            }
            kind => unreachable!("{kind:?} is not computed for a row"),
        };
        let on_rows = self.args(id).iter().filter(|&&arg| self.exprs[arg].entries.is_none());
        let args: Vec<StepId> = on_rows.map(|&arg| self.step_id(arg)).collect();
        let per_row = match op {
            StepOp::Load(_) | StepOp::Lookup(_) | StepOp::Take(_) | StepOp::Random { .. } => {
                expr.shape.rows != Dim::ONE
            }
            StepOp::RowIndex | StepOp::EntryReduce(..) | StepOp::Spmm(..) | StepOp::TileMatMul { .. } => true,
            StepOp::Literal(_) | StepOp::ScalarArg(_) | StepOp::DimSize(_) | StepOp::ColumnIndex => false,
            StepOp::Map(_)
            | StepOp::Broadcast
            | StepOp::Reduce(_)
            | StepOp::RowMatMul(_)
            | StepOp::Slice(_)
            | StepOp::Concat => args.iter().any(|arg| earlier[arg.0].per_row),
        };
        Step { op, args, width: expr.shape.cols, per_row, name: self.name(id) }
    }

    fn entry_step(&self, id: ExprId, earlier: &[EntryStep]) -> EntryStep {
        let expr = &self.exprs[id];
        let op = match expr.kind {
            _ if self.body.loaded.contains(&id) => {
                EntryOp::Value(self.places.entry_values(id, self.formatted))
            }
            Kind::Literal(bits) => EntryOp::Literal(f64::from_bits(bits)),
            Kind::ScalarArg(input) => EntryOp::ScalarArg(input),
            Kind::DimSize(dim) => EntryOp::DimSize(dim),
            Kind::RowIndex => EntryOp::RowIndex,
            Kind::ColumnIndex => EntryOp::ColumnIndex,
            Kind::Position => EntryOp::Position,
            Kind::Random { transposed, .. } => EntryOp::Random { draw: self.draw(id), transposed },
            Kind::Map(func) => EntryOp::Map(func),
            Kind::Gather => EntryOp::Gather(self.places.view(expr.args[0])),
            Kind::Lookup(probe) => EntryOp::Lookup(self.sparse_view(probe, expr.args[0])),
            Kind::Sddmm => EntryOp::Sddmm(self.places.view(expr.args[0]), self.places.view(expr.args[1])),
            Kind::SparseDot => EntryOp::SparseDot(
                self.places.sparse_buffer(expr.args[0]),
                self.places.sparse_buffer(expr.args[1]),
            ),
            Kind::Moved => match self.places.entry_values(expr.args[0], false) {
                values if self.exprs.origin_of(id).has_source_positions() => EntryOp::Moved(values),
                values => EntryOp::Value(values),
            },
            kind => unreachable!("{kind:?} is not computed for an entry"),
        };
        let args: Vec<EntryId> = self.args(id).iter().map(|&arg| self.entry_id(arg)).collect();
        let per_entry = match op {
            EntryOp::Gather(view) => view.shape.cols != Dim::ONE,
            EntryOp::ColumnIndex
            | EntryOp::Position
            | EntryOp::Random { .. }
            | EntryOp::Value(_)
            | EntryOp::Lookup(_)
            | EntryOp::Moved(_)
            | EntryOp::SparseDot(..)
            | EntryOp::Sddmm(..) => true,
            EntryOp::Literal(_) | EntryOp::ScalarArg(_) | EntryOp::DimSize(_) | EntryOp::RowIndex => false,
            EntryOp::Map(_) => args.iter().any(|arg| earlier[arg.0].per_entry),
        };
        EntryStep { op, args, per_entry, name: self.name(id) }
    }

    fn sink(&self, outcome: Outcome, target: Destination) -> Sink {
        let operands = outcome.operands(self.exprs);
        let step = |index: usize| self.step_id(operands[index]);
        let kind = match outcome {
            Outcome::Store(id) if self.exprs[id].entries.is_some() => SinkKind::Entries(self.entry_id(id)),
            Outcome::Store(_) => SinkKind::Store(step(0)),
            Outcome::Reduction(id) => match self.exprs[id].kind {
                Kind::Reduce(agg) | Kind::Rows(agg) => SinkKind::Rows(agg, step(0)),
                Kind::Columns(agg) | Kind::TileColumns(agg) => SinkKind::Columns(agg, step(0)),
                Kind::Full(agg) => SinkKind::Full(agg, step(0)),
                Kind::TileSums(form) => {
                    SinkKind::TileSums { step: step(0), side: self.places.view(self.exprs[id].args[1]), form }
                }
                Kind::Routine(_) => SinkKind::Store(step(0)),
                Kind::Top(top) | Kind::SortedTop(top) => SinkKind::Top(top, step(0)),
                Kind::ExpSums | Kind::SweptExpSums => SinkKind::ExpSums(step(0)),
                Kind::SpmmAtomic => SinkKind::SpmmAtomic(self.entry_id(operands[0]), step(1)),
                Kind::OuterAccumulate => SinkKind::OuterAccumulate(step(0), step(1)),
                kind => unreachable!("{kind:?} is no reduction"),
            },
        };
        Sink { kind, target: self.places.target(target) }
    }
}
