//! Writes the loops over a row's stored entries: in the main pass, in the pass over the pieces of long rows, and
//! again after the row's own work where entries are scattered.

use std::collections::BTreeSet;

use fuselage_plan::{Entries, EntryId, EntryOp, Format, Side, SinkKind, StepId, StepOp, View};

use crate::builder::{Field, KernelBuilder, Operand, Reduction, Section, State, Value, text};
use crate::kernels::row::{Form, Needs};
use crate::launch::Parameter;

/// One loop over entries, and the sections of the template that it fills.
#[derive(Clone, Copy)]
pub(crate) struct EntryLoop {
    lanes: u64,
    of_pieces: bool,
    start: Section,
    inside: Section,
    end: Section,
}

impl EntryLoop {
    pub fn over_row(lanes: u64, inside: Section) -> Self {
        Self { lanes, of_pieces: false, start: Section::RowStart, inside, end: Section::EachRow }
    }

    pub fn over_piece(lanes: u64) -> Self {
        let (start, inside, end) = (Section::PieceStart, Section::PieceEntries, Section::PieceEnd);
        Self { lanes, of_pieces: true, start, inside, end }
    }
}

/// A step that the entries reduce to, in its form, and its value.
type Reduced = ((StepId, Form), Value);

pub(crate) struct EntryWriter<'a, 'b> {
    builder: &'a mut KernelBuilder<'b>,
    needs: &'a Needs<'b>,
    entries: &'b Entries,
    walk: EntryLoop,
    values: Vec<Value>,
    /// The lane counts for which the batch's columns have been shared.
    shared: BTreeSet<u64>,
}

/// Declares the pattern that the main pass walks, and what the pieces of its long rows need.
pub(crate) fn declare(builder: &mut KernelBuilder, entries: &Entries) {
    let pattern = &builder.plan.patterns[entries.pattern.0];
    let walked =
        builder.pattern(entries.pattern, if entries.formatted { pattern.format } else { Format::Csr });
    builder.line(Section::Once, format!("const auto pattern = {walked};"));
    if pattern.may_have_long_rows {
        let csr = builder.pattern(entries.pattern, Format::Csr);
        builder.declare(format!("const auto csr = {csr};"));
        let field = |field| Parameter::Pattern(entries.pattern, field);
        builder.parameter(field(Field::Pieces), "const u64*", "pieces");
        builder.parameter(field(Field::PieceCount), "u64", "piece_count");
    }
}

impl<'a, 'b> EntryWriter<'a, 'b> {
    pub fn new(builder: &'a mut KernelBuilder<'b>, needs: &'a Needs<'b>, walk: EntryLoop) -> Self {
        let entries = builder.fused.entries.as_ref().expect("the operator walks entries");
        Self { builder, needs, entries, walk, values: Vec::new(), shared: BTreeSet::new() }
    }

    /// Writes the loop. Gives the value of each step of the row that it reduces to.
    pub fn write(mut self) -> Vec<Reduced> {
        use StepOp::*;
        let (fused, EntryLoop { start, inside, .. }) = (self.builder.fused, self.walk);
        let forms: BTreeSet<Form> = self.needs.fetched().into_iter().chain([Form::whole(1)]).collect();
        let shuffles = forms.iter().any(|form| form.lanes > 1) || super::has_sparse_dots(self.entries);
        if self.walk.of_pieces {
            forms.into_iter().for_each(|form| self.builder.line(start, form.declaration(self.builder)));
        }
        let length = if shuffles { "fl::longest_in_warp<LANES>(line.length)" } else { "line.length" };
        self.builder.line(start, format!("const int length = {length};"));
        self.steps(true);

        for sink in &fused.sinks {
            if let SinkKind::Entries(entry) = sink.kind {
                let target = self.builder.values(sink.target.buffer, true).pointer;
                let store = format!("{target}[batch.place(i)] = {};", self.values[entry.0].cell());
                self.builder.line(inside, format!("FL_FOR(i, BATCH) if (batch.live[i]) {store}"));
            }
        }
        let reduced = |(index, step): (usize, &fuselage_plan::Step)| match step.op {
            EntryReduce(agg, entry) => Some(self.reduce(StepId(index), State::Of(agg), entry, None)),
            Spmm(entry, side) => Some(self.reduce(StepId(index), State::PlainSum, entry, Some(side))),
            Literal(_) | ScalarArg(_) | DimSize(_) | Load(_) | RowIndex | ColumnIndex | Map(_) => None,
            Take(_) | Random { .. } => None,
            Broadcast | Reduce(_) | RowMatMul(_) | TileMatMul { .. } | Slice(_) | Concat | Lookup(_) => None,
        };
        fused.steps.iter().enumerate().filter_map(reduced).collect()
    }

    /// Writes a second loop, which adds each entry times `row` to a table in shared memory.
    pub fn scatter(mut self, entry: EntryId, row: &Value, width: u64, target: View) {
        let count = target.shape.rows.fixed().expect("a scattered result fits the chip");
        let rows = count.to_string();
        let reduction = self.builder.reduction(Reduction::per_block(State::PlainSum, target, &rows, "rows"));
        let each = format!("for (int at = threadIdx.x; at < {}; at += THREADS)", count * width);
        self.builder.line(Section::Once, "real* const table = (real*)fl::shared_memory();");
        self.builder.line(Section::Once, format!("{each} table[at] = 0;"));
        self.builder.line(Section::Once, "fl::sync_block();");
        self.builder.line(Section::Last, "fl::sync_block();");
        self.builder.line(Section::Last, format!("{each} {reduction}.put(blockIdx.x, at, {{table[at]}});"));

        self.steps(false);
        let (factor, term) = (self.values[entry.0].cell(), row.at("j"));
        let add = format!("fl::add_atomically(table + batch.column[i] * {width} + j, {factor} * {term});");
        let add = format!("if (batch.live[i] && {factor} != 0) {{ FL_FOR(j, {width}) {add} }}");
        self.builder.line(self.walk.inside, format!("FL_FOR(i, BATCH) {add}"));
    }

    /// The column indices of a batch, broadcast among the `lanes` lanes that fetch a dense row together.
    fn columns(&mut self, lanes: u64) -> String {
        const SHARED: &str = "fl::Shared<decltype(batch)::Index";
        if lanes == 1 {
            return format!("{SHARED}, 1, 1>(batch.column[i])");
        }
        if self.shared.insert(lanes) {
            let declaration = format!("const {SHARED}, LANES, TAKERS> columns(batch.column[0]);");
            self.builder.line(self.walk.inside, declaration);
        }
        "columns".to_owned()
    }

    /// For a call that fetches rows of a view: the cells that one load moves, and the arguments from the layout on.
    fn fetch(&mut self, view: View, form: Form) -> (u64, String) {
        let (operand, columns) = (self.builder.operand(view, false), self.columns(form.lanes));
        let Operand { pointer, row_stride, col_stride, .. } = &operand;
        let arguments = format!("{}, {pointer}, {row_stride}, {col_stride}, {columns}", form.name());
        (operand.facts.pack(self.builder.run(form.width)), arguments)
    }

    /// Defines the entry steps. Those that hold for a whole row are defined only in a row's `first` loop.
    fn steps(&mut self, first: bool) {
        for (index, step) in self.entries.steps.iter().enumerate() {
            let name = text::identifier(step.name.as_deref(), format!("e{index}"));
            let parameter = format!("{name}_arg");
            let cell = match step.op {
                EntryOp::Literal(value) => {
                    self.values.push(Value::Number(text::literal(value, self.builder.plan.precision)));
                    continue;
                }
                EntryOp::ScalarArg(input) => {
                    format!("real({})", self.builder.parameter(Parameter::Number(input), "double", parameter))
                }
                EntryOp::DimSize(dim) => {
                    format!("real({})", self.builder.parameter(Parameter::Count(dim), "u64", parameter))
                }
                EntryOp::RowIndex => "real(row)".to_owned(),
                EntryOp::ColumnIndex => "real(batch.column[i])".to_owned(),
                EntryOp::Position => "real(skipped + batch.position(i))".to_owned(),
                EntryOp::Value(buffer) => {
                    let buffer = self.entries.csr_values.filter(|_| self.walk.of_pieces).unwrap_or(buffer);
                    format!("batch.value<real>({}, i)", self.builder.values(buffer, false).pointer)
                }
                EntryOp::Moved(buffer) => {
                    let (values, sources) =
                        (self.builder.values(buffer, false), self.builder.sources(self.entries.pattern));
                    format!(
                        "batch.live[i] ? fl::convert<real>({}[{sources}[batch.place(i)]]) : real(1)",
                        values.pointer
                    )
                }
                EntryOp::SparseDot(left, right) => {
                    let [left, right] = [left, right].map(|side| self.builder.searched(side));
                    self.builder.headers.insert("sparse_products.cuh");
                    let rows = [(left, "row"), (right, "batch.column[i]")];
                    let [left, right] =
                        rows.map(|(side, row)| format!("fl::row_of({side}, {row}, batch.live[i])"));
                    format!("fl::sparse_dot<real>({left}, {right})")
                }
                EntryOp::Gather(view) => {
                    let address = self.builder.operand(view, false).at("row", "u64(batch.column[i])");
                    format!("fl::convert<real>(*({address}))")
                }
                EntryOp::Random { draw, transposed } => {
                    self.builder.drawn_cell(draw, transposed, "u64(row)", "u64(batch.column[i])")
                }
                EntryOp::Lookup(view) => self.builder.lookup(view, "row", "batch.column[i]"),
                EntryOp::Sddmm(left, right) => {
                    let (form, left_name) = (self.needs.dot_form(left), format!("{name}_left"));
                    if first {
                        let (left, layout) = (self.builder.operand(left, false), form.name());
                        let pack = left.facts.pack(self.builder.run(form.width));
                        let (address, stride) = (left.at("row", ""), &left.col_stride);
                        let load = format!("fl::load<{pack}>({left_name}, {layout}, {address}, {stride});");
                        self.builder.fill(self.walk.start, &left_name, &layout, load);
                    }
                    let (pack, arguments) = self.fetch(right, form);
                    format!("fl::dot<{pack}>({left_name}, {arguments})")
                }
                EntryOp::Map(func) => text::apply(func, step.args.iter().map(|arg| &self.values[arg.0])),
            };
            self.values.push(if step.per_entry {
                let fill = format!("FL_FOR(i, BATCH) {name}[i] = {cell};");
                self.builder.fill(self.walk.inside, &name, "batch", fill)
            } else {
                if first {
                    self.builder.line(self.walk.start, format!("const real {name} = {cell};"));
                }
                Value::Number(name)
            });
        }
    }

    fn reduce(&mut self, id: StepId, state: State, entry: EntryId, side: Option<Side>) -> Reduced {
        let (form, name) = (self.needs.first_form(id), self.builder.step_name(id));
        let (EntryLoop { start, inside, end, lanes, of_pieces }, layout) = (self.walk, form.name());
        let (states, cell) = (format!("{name}_states"), self.values[entry.0].cell());
        self.builder.line(start, format!("{} {states}[{layout}.COUNT];", state.narrow()));
        let factor = format!("batch.live[i] ? {cell} : 0");
        let step = match side {
            None => format!("if (batch.live[i]) {states}[0].step({cell}, 0);"),
            Some(Side::Dense(view)) => {
                let (pack, arguments) = self.fetch(view, form);
                format!("fl::add_rows<{pack}>({states}, {factor}, {arguments});")
            }
            Some(Side::Sparse(view)) => {
                let cell = self.builder.lookup(view, "down", "across");
                let cell = format!("[&](u64 down, u64 across) {{ return {cell}; }}");
                format!("fl::add_sparse_rows({states}, {factor}, {layout}, batch.column[i], {cell});")
            }
        };
        self.builder.line(inside, format!("FL_FOR(i, BATCH) {step}"));

        // If every lane holds the whole vector, each has summed only some entries, so their states are merged.
        let (shares, pieces, pattern) = (form.lanes < lanes, format!("{name}_pieces"), self.entries.pattern);
        let merge = shares.then(|| format!("fl::merge_lanes<LANES>({states});"));
        if of_pieces {
            let slots = self.builder.parameter(Parameter::Pattern(pattern, Field::Slots), "u64", "slots");
            let (scratch, wide, width) = (self.builder.scratch(), state.wide(), form.width);
            self.builder.declare(format!("const fl::Pieces<{wide}, {width}> {pieces}({scratch}, {slots});"));
            self.builder.reductions.piece_bytes += 8 * width * state.numbers(self.builder.plan.precision);
            let owner = if shares { "live && lane == 0" } else { "live" };
            let put = format!("if ({owner}) {pieces}.put(start, piece, {states}, {layout});");
            merge.into_iter().chain([put]).for_each(|line| self.builder.line(end, line));
            return ((id, form), Value::Array(states));
        }
        let (sharers, first) = if shares { ("LANES", "lane") } else { ("1", "0") };
        let take = format!(
            "if (is_long) {pieces}.take<{sharers}>(csr.starts[row], csr.length(row), {first}, {states}, {layout});"
        );
        let take = self.builder.plan.patterns[pattern.0].may_have_long_rows.then_some(take);
        take.into_iter().chain(merge).for_each(|line| self.builder.line(end, line));
        let (layout, cell) = if form.width > 1 { (Some(&*layout), "i") } else { (None, "0") };
        let cols = Parameter::Count(self.builder.plan.patterns[pattern.0].shape.cols);
        let cols = self.builder.parameter(cols, "u64", format!("width{}", pattern.0));
        ((id, form), self.builder.define(end, id, &name, layout, format!("{states}[{cell}].finish({cols})")))
    }
}
