//! Writes the loops over a row's stored entries: in the main pass, in the pass over the pieces of long rows, and
//! again after the row's own work where entries are scattered.

use std::collections::BTreeSet;

use fuselage_plan::{Entries, EntryId, EntryOp, Format, Side, SinkKind, StepId, StepOp, View};

use super::needs::{Form, Needs};
use crate::draft::{Draft, Value, apply};
use crate::gather::Gather;
use crate::pattern::Field;
use crate::recipe::Parameter;
use crate::text::{self, State};

/// One loop over entries, and the sections of the template that it fills.
#[derive(Clone, Copy)]
pub(super) struct Walk {
    pub lanes: u64,
    pub of_pieces: bool,
    pub start: &'static str,
    pub inside: &'static str,
    pub end: &'static str,
}

pub(super) struct Walker<'a, 'b> {
    draft: &'a mut Draft<'b>,
    needs: &'a Needs<'b>,
    entries: &'b Entries,
    walk: Walk,
    values: Vec<Value>,
    /// The lane counts for which the batch's columns have been shared.
    shared: BTreeSet<u64>,
}

/// Declares the pattern that the main pass walks, and what the pieces of its long rows need.
pub(super) fn declare(draft: &mut Draft, entries: &Entries) {
    let pattern = &draft.plan.patterns[entries.pattern.0];
    let walked = draft.pattern(entries.pattern, if entries.formatted { pattern.format } else { Format::Csr });
    draft.line("once", format!("const auto pattern = {walked};"));
    if pattern.may_have_long_rows {
        let csr = draft.pattern(entries.pattern, Format::Csr);
        draft.declare(format!("const auto csr = {csr};"));
        draft.parameter(
            Parameter::Pattern(entries.pattern, Field::Pieces),
            "const u64*",
            "pieces".to_owned(),
        );
        draft.parameter(
            Parameter::Pattern(entries.pattern, Field::PieceCount),
            "u64",
            "piece_count".to_owned(),
        );
    }
}

impl<'a, 'b> Walker<'a, 'b> {
    pub fn new(draft: &'a mut Draft<'b>, needs: &'a Needs<'b>, entries: &'b Entries, walk: Walk) -> Self {
        Self { draft, needs, entries, walk, values: Vec::new(), shared: BTreeSet::new() }
    }

    /// Writes the loop. Gives the value of each step of the row that it reduces to.
    pub fn write(mut self) -> Vec<(StepId, Form, Value)> {
        let (fused, Walk { start, inside, .. }) = (self.draft.fused, self.walk);
        let forms: BTreeSet<Form> = self.needs.fetched().into_iter().chain([Form::whole(1)]).collect();
        let shuffles = forms.iter().any(|form| form.lanes > 1);
        if self.walk.of_pieces {
            forms.into_iter().for_each(|form| self.draft.line(start, form.declaration(self.draft)));
        }
        let length = if shuffles { "fl::longest_in_warp<LANES>(line.length)" } else { "line.length" };
        self.draft.line(start, format!("const int length = {length};"));
        self.steps(true);

        for sink in &fused.sinks {
            if let SinkKind::Entries(entry) = sink.kind {
                let (target, cell) =
                    (self.draft.values(sink.target.buffer, true), &self.values[entry.0].cell);
                self.draft.line(
                    inside,
                    format!(
                        "FL_FOR(i, BATCH) if (batch.live[i]) {}[batch.place(i)] = {cell};",
                        target.pointer
                    ),
                );
            }
        }
        let reduced = |(index, step): (usize, &fuselage_plan::Step)| match step.op {
            StepOp::EntryReduce(agg, entry) => Some(self.reduce(StepId(index), State::Of(agg), entry, None)),
            StepOp::Spmm(entry, side) => Some(self.reduce(StepId(index), State::PlainSum, entry, Some(side))),
            _ => None,
        };
        fused.steps.iter().enumerate().filter_map(reduced).collect()
    }

    /// Writes a second loop, which adds each entry times `row` to a table in shared memory. Gives the table's bytes.
    pub fn scatter(mut self, entry: EntryId, row: &Value, width: u64, target: View) -> u64 {
        let count = target.shape.rows.fixed().expect("a scattered result fits the chip");
        let gather = Gather {
            state: State::PlainSum,
            target,
            count: &count.to_string(),
            cells: "rows",
            per_block: true,
        };
        let (gather, each) = (
            self.draft.gather(gather),
            format!("for (int at = threadIdx.x; at < {}; at += THREADS)", count * width),
        );
        self.draft.line("once", "real* const table = (real*)fl::shared_memory();".to_owned());
        self.draft.line("once", format!("{each} table[at] = 0;"));
        self.draft.line("once", "fl::sync_block();".to_owned());
        self.draft.line("last", "fl::sync_block();".to_owned());
        self.draft.line("last", format!("{each} {gather}.put(blockIdx.x, at, {{table[at]}});"));

        self.steps(false);
        let (factor, term) = (&self.values[entry.0].cell, row.cell.replace("[i]", "[j]"));
        let add = format!("fl::add_atomically(table + batch.column[i] * {width} + j, {factor} * {term});");
        self.draft.line(
            self.walk.inside,
            format!("FL_FOR(i, BATCH) if (batch.live[i] && {factor} != 0) {{ FL_FOR(j, {width}) {add} }}"),
        );
        count * width * self.draft.real_bytes()
    }

    /// The name of the columns of a batch, as `lanes` lanes share them.
    fn columns(&mut self, lanes: u64) -> String {
        if lanes == 1 {
            return "fl::Shared<decltype(batch)::Index, 1, 1>(batch.column[i])".to_owned();
        }
        if self.shared.insert(lanes) {
            self.draft.line(
                self.walk.inside,
                "const fl::Shared<decltype(batch)::Index, LANES, TAKERS> columns(batch.column[0]);"
                    .to_owned(),
            );
        }
        "columns".to_owned()
    }

    /// The arguments that fetch rows of a view in a form: the pack, and then all from the layout on.
    fn fetch(&mut self, view: View, form: Form) -> (u64, String) {
        let (operand, columns) = (self.draft.operand(view, false), self.columns(form.lanes));
        let arguments = format!(
            "{}, {}, {}, {}, {columns}",
            form.name(),
            operand.pointer,
            operand.row_stride,
            operand.col_stride
        );
        (operand.facts.pack(self.draft.run(form.width)), arguments)
    }

    /// Defines the entry steps. Those that hold for a whole row are defined only in a row's `first` loop.
    fn steps(&mut self, first: bool) {
        for (index, step) in self.entries.steps.iter().enumerate() {
            let name = text::identifier(step.name.as_deref(), format!("e{index}"));
            let parameter = format!("{name}_arg");
            let cell = match step.op {
                EntryOp::Literal(value) => {
                    self.values.push(Value::number(text::literal(value, self.draft.plan.precision)));
                    continue;
                }
                EntryOp::ScalarArg(input) => {
                    format!("real({})", self.draft.parameter(Parameter::Number(input), "double", parameter))
                }
                EntryOp::DimSize(dim) => {
                    format!("real({})", self.draft.parameter(Parameter::Count(dim), "u64", parameter))
                }
                EntryOp::RowIndex => "real(row)".to_owned(),
                EntryOp::ColumnIndex => "real(batch.column[i])".to_owned(),
                EntryOp::Position => "real(skipped + batch.position(i))".to_owned(),
                EntryOp::Value(buffer) => {
                    let buffer = self.entries.csr_values.filter(|_| self.walk.of_pieces).unwrap_or(buffer);
                    format!("batch.value<real>({}, i)", self.draft.values(buffer, false).pointer)
                }
                EntryOp::Gather(view) => {
                    let address = self.draft.operand(view, false).at("row", "u64(batch.column[i])");
                    format!("fl::convert<real>(*({address}))")
                }
                EntryOp::Lookup(view) => self.draft.lookup(view, "row", "batch.column[i]"),
                EntryOp::Sddmm(left, right) => {
                    let (form, left_name) = (self.needs.dot_form(left), format!("{name}_left"));
                    if first {
                        let (left, layout) = (self.draft.operand(left, false), form.name());
                        let (pack, address) =
                            (left.facts.pack(self.draft.run(form.width)), left.at("row", ""));
                        let load = format!(
                            "fl::load<{pack}>({left_name}, {layout}, {address}, {});",
                            left.col_stride
                        );
                        self.draft.fill(self.walk.start, &left_name, &layout, load);
                    }
                    let (pack, arguments) = self.fetch(right, form);
                    format!("fl::dot<{pack}>({left_name}, {arguments})")
                }
                EntryOp::Map(func) => apply(func, step.args.iter().map(|arg| &self.values[arg.0])),
            };
            self.values.push(if step.per_entry {
                self.draft.fill(
                    self.walk.inside,
                    &name,
                    "batch",
                    format!("FL_FOR(i, BATCH) {name}[i] = {cell};"),
                )
            } else {
                if first {
                    self.draft.line(self.walk.start, format!("const real {name} = {cell};"));
                }
                Value::number(name)
            });
        }
    }

    fn reduce(
        &mut self,
        id: StepId,
        state: State,
        entry: EntryId,
        side: Option<Side>,
    ) -> (StepId, Form, Value) {
        let (form, name) = (self.needs.first_form(id), self.draft.step_name(id));
        let (Walk { start, inside, end, lanes, of_pieces }, layout) = (self.walk, form.name());
        let (states, cell) = (format!("{name}_states"), self.values[entry.0].cell.clone());
        self.draft.line(start, format!("{} {states}[{layout}.COUNT];", state.narrow()));
        let factor = format!("batch.live[i] ? {cell} : 0");
        let step = match side {
            None => format!("if (batch.live[i]) {states}[0].step({cell}, 0);"),
            Some(Side::Dense(view)) => {
                let (pack, arguments) = self.fetch(view, form);
                format!("fl::add_rows<{pack}>({states}, {factor}, {arguments});")
            }
            Some(Side::Sparse(view)) => {
                let cell = format!(
                    "[&](u64 down, u64 across) {{ return {}; }}",
                    self.draft.lookup(view, "down", "across")
                );
                format!("fl::add_sparse_rows({states}, {factor}, {layout}, batch.column[i], {cell});")
            }
        };
        self.draft.line(inside, format!("FL_FOR(i, BATCH) {step}"));

        // Lanes that each hold the whole vector have shared the entries, and share the pieces.
        let (shares, pieces) = (form.lanes < lanes, format!("{name}_pieces"));
        let merge = shares.then(|| format!("fl::merge_lanes<LANES>({states});"));
        if of_pieces {
            let slots = self.draft.parameter(
                Parameter::Pattern(self.entries.pattern, Field::Slots),
                "u64",
                "slots".to_owned(),
            );
            let scratch = self.draft.scratch();
            self.draft.declare(format!(
                "const fl::Pieces<{}, {}> {pieces}({scratch}, {slots});",
                state.wide(),
                form.width
            ));
            self.draft.gathers.piece_bytes += 8 * form.width * state.numbers(self.draft.plan.precision);
            let owner = if shares { "live && lane == 0" } else { "live" };
            let put = format!("if ({owner}) {pieces}.put(start, piece, {states}, {layout});");
            merge.into_iter().chain([put]).for_each(|line| self.draft.line(end, line));
            return (id, form, Value::array(&states));
        }
        let (sharers, first) = if shares { ("LANES", "lane") } else { ("1", "0") };
        let take = format!(
            "if (is_long) {pieces}.take<{sharers}>(csr.starts[row], csr.length(row), {first}, {states}, {layout});"
        );
        let take = self.draft.plan.patterns[self.entries.pattern.0].may_have_long_rows.then_some(take);
        take.into_iter().chain(merge).for_each(|line| self.draft.line(end, line));
        let (layout, cell) = if form.width > 1 { (Some(&*layout), "i") } else { (None, "0") };
        let pattern = self.entries.pattern;
        let cols = Parameter::Count(self.draft.plan.patterns[pattern.0].shape.cols);
        let cols = self.draft.parameter(cols, "u64", format!("width{}", pattern.0));
        (id, form, self.draft.define(end, id, &name, layout, format!("{states}[{cell}].finish({cols})")))
    }
}
