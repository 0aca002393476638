//! Writes the statements of a row kernel.

use std::collections::{BTreeSet, HashMap};

use fuselage_ir::{Agg, Func};
use fuselage_plan::{Sink, SinkKind, StepId, StepOp, View};

use super::config::RowConfig;
use super::needs::{Form, Needs};
use super::shared::{SharedLayout, Side, Tile};
use crate::builder::{
    Cells, KernelBuilder, MAX_ACCESS_BYTES, Operand, Reduction, Section, State, Value, WARP,
};
use crate::kernels::sparse::{self, EntryLoop, EntryWriter};

struct Writer<'a, 'b> {
    builder: &'a mut KernelBuilder<'b>,
    config: &'a RowConfig,
    shared: &'a SharedLayout,
    needs: Needs<'b>,
    /// Where the statements for a row go now.
    section: Section,
    values: HashMap<(StepId, Form), Value>,
}

pub(super) fn write(builder: &mut KernelBuilder, config: &RowConfig, shared: &SharedLayout) {
    let fused = builder.fused;
    let needs = Needs::new(builder, config.lanes);
    let walked = fused.entries.iter().flat_map(|_| needs.fetched().into_iter().chain([Form::whole(1)]));
    let forms: BTreeSet<Form> = needs.forms.iter().flatten().copied().chain(walked).collect();
    forms.into_iter().for_each(|form| builder.line(Section::Once, form.declaration(builder)));
    let section = if fused.entries.is_some() { Section::RowStart } else { Section::EachRow };
    let mut writer = Writer { builder, config, shared, needs, section, values: HashMap::new() };

    // Every load comes before the first store, so that a result may overwrite an operand.
    let (loads, others): (Vec<StepId>, Vec<StepId>) =
        (0..fused.steps.len()).map(StepId).partition(|id| matches!(fused.steps[id.0].op, StepOp::Load(_)));
    loads.iter().for_each(|&id| writer.step(id));
    writer.entries();
    others.iter().for_each(|&id| writer.step(id));
    let stored = |width: u64| fused.sinks.iter().any(|sink| sink.target.shape.cols.fixed() == Some(width));
    let shared_by_lanes =
        |id: &StepId| writer.needs.forms[id.0].iter().any(|form| form.lanes == 1 && stored(form.width));
    let stores = fused.sinks.iter().any(|sink| matches!(sink.kind, SinkKind::Store(_)));
    if stores && config.stages == 0 && config.lanes > 1 && loads.iter().any(shared_by_lanes) {
        let barrier = match (config.blocks(), config.lanes) {
            (2.., _) => "fl::sync_cluster();",
            (_, ..=WARP) => "fl::sync_warp();",
            _ => "fl::sync_block();",
        };
        writer.builder.line(Section::EachRow, barrier);
    }
    if fused.sinks.iter().any(|sink| matches!(sink.kind, SinkKind::Full(..))) {
        writer.builder.line(Section::Last, "fl::sync_block();");
    }
    fused.sinks.iter().enumerate().for_each(|(index, sink)| writer.sink(index, sink));
}

impl Writer<'_, '_> {
    /// Writes the loops that reduce or store a row's entries, if it has any.
    fn entries(&mut self) {
        self.section = Section::EachRow;
        let Some(entries) = &self.builder.fused.entries else { return };
        sparse::declare(self.builder, entries);
        if let Some(lanes) = self.config.piece_lanes {
            EntryWriter::new(self.builder, &self.needs, EntryLoop::over_piece(lanes)).write();
        }
        let walk = EntryLoop::over_row(self.config.lanes, Section::RowEntries);
        self.values.extend(EntryWriter::new(self.builder, &self.needs, walk).write());
    }

    fn operands(&self, id: StepId, form: Form) -> Vec<(Value, Form)> {
        let operand = |&arg: &StepId| {
            let form = self.needs.operand_form(id, form, arg);
            (self.values[&(arg, form)].clone(), form)
        };
        self.builder.fused.steps[id.0].args.iter().map(operand).collect()
    }

    /// Defines a step in each form in which it is needed.
    fn step(&mut self, id: StepId) {
        use StepOp::*;
        let step = &self.builder.fused.steps[id.0];
        let section = if step.per_row { self.section } else { Section::Once };
        let (forms, mut tiles) = (self.needs.forms[id.0].clone(), None);
        for &form in &forms {
            let suffix = if form.lanes > 1 && forms.len() > 1 { "_spread" } else { "" };
            let (name, layout) = (self.builder.step_name(id) + suffix, form.name());
            let (is_array, operands) = (form.width > 1, self.operands(id, form));
            let define = |builder: &mut KernelBuilder, cell| {
                builder.define(section, id, &name, is_array.then_some(&layout), cell)
            };
            let fill =
                |builder: &mut KernelBuilder, statement| builder.fill(section, &name, &layout, statement);
            let value = match step.op {
                _ if self.values.contains_key(&(id, form)) => continue,
                Load(view) => {
                    let operand = self.builder.operand(view, false);
                    let staged = self.shared.loads.get(&id).map(|tile| {
                        let tiles = tiles.get_or_insert_with(|| self.fetch(&name, &operand, tile));
                        format!("{tiles}.at(stage, first).row(slot)")
                    });
                    match staged {
                        Some(address) if !is_array => {
                            define(self.builder, format!("fl::convert<real>(*{address})"))
                        }
                        None if !is_array => define(self.builder, operand.first_cell("row")),
                        staged => {
                            let (address, stride, pack) = self.place(&operand, form, staged);
                            let load = format!("fl::load<{pack}>({name}, {layout}, {address}, {stride});");
                            let value = fill(self.builder, load);
                            if self.config.blocks() > 1 && step.per_row && stride == "1" {
                                let Operand { pointer, row_stride, .. } = operand;
                                let ahead = format!("{layout}, {pointer}, {row_stride}, row, rows");
                                self.builder.line(section, format!("cluster.prefetch({ahead});"));
                            }
                            value
                        }
                    }
                }
                RowMatMul(_) | Spmm(..) | Slice(_) | Concat if form.lanes > 1 => {
                    let whole = self.values[&(id, Form::whole(form.width))].array();
                    fill(self.builder, format!("fl::share({name}, {layout}, {whole});"))
                }
                RowMatMul(side) => {
                    let (row, rows) = (operands[0].0.array(), operands[0].1);
                    let (side, rows) = (self.side(id, &name, side, rows), rows.name());
                    let value = fill(self.builder, format!("fl::project({name}, {row}, {rows}, {side});"));
                    if is_array { value } else { Value::Number(value.at(0)) }
                }
                Concat => {
                    let cells = operands.iter().flat_map(|(part, form)| (0..form.width).map(|i| part.at(i)));
                    let cells = cells.collect::<Vec<_>>().join(", ");
                    self.builder.line(section, format!("const real {name}[] = {{{cells}}};"));
                    Value::Array(name)
                }
                Slice(first) if is_array => define(self.builder, operands[0].0.at(format!("{first} + i"))),
                Slice(first) => define(self.builder, operands[0].0.at(first)),
                Reduce(agg) => {
                    let cell = self.reduce(agg, &operands[0].0, operands[0].1);
                    define(self.builder, cell)
                }
                Lookup(view) => {
                    let cell = self.builder.lookup(view, "row", &format!("{layout}.column(i)"));
                    define(self.builder, cell)
                }
                Take(_) | Random { .. } => {
                    let (run, pack) = (self.builder.run(form.width), &|pack: u64| pack.to_string());
                    let cells = Cells { array: &name, layout: &layout, row: "row", first: "0", run, pack };
                    match is_array.then(|| self.builder.source_row(id, &cells)).flatten() {
                        Some(load) => fill(self.builder, load),
                        None => {
                            let cell = self.builder.source_cell(id, "row", &format!("{layout}.column(i)"));
                            define(self.builder, cell)
                        }
                    }
                }
                RowIndex => define(self.builder, "real(row)".to_owned()),
                ColumnIndex => define(self.builder, format!("real({layout}.column(i))")),
                Map(Func::Div)
                    if let [(Value::Array(cells), _), (Value::Number(divisor), _)] = &operands[..]
                        && self.builder.shares_reciprocal(step.args[1]) =>
                {
                    self.builder.headers.insert("doubles.cuh");
                    fill(self.builder, format!("fl::divide({name}, {cells}, {divisor});"))
                }
                Literal(_) | ScalarArg(_) | DimSize(_) | Map(_) | Broadcast => {
                    let args: Vec<Value> = operands.into_iter().map(|(value, _)| value).collect();
                    let cell = self.builder.cellwise(id, &args);
                    define(self.builder, cell)
                }
                TileMatMul { .. } => unreachable!("only tiles have it"),
                EntryReduce(..) | Spmm(..) => unreachable!("the loop over the entries has defined it"),
            };
            self.values.insert((id, form), value);
        }
    }

    /// Loads the side input of a product into registers or shared memory, and gives its name.
    fn side(&mut self, id: StepId, product: &str, view: View, rows: Form) -> String {
        let Operand { pointer, row_stride, col_stride, .. } = self.builder.operand(view, false);
        let (name, place) = (format!("{product}_side"), self.shared.sides.get(&id));
        let form = place.map_or(rows, |side| side.form);
        let layout_type = form.c_type(self.builder);
        let layout = if form == rows { rows.name() } else { format!("{layout_type}(lane % {})", form.lanes) };
        let kind = format!("<real, {layout_type}, {}>", self.needs.width(id));
        let call = format!("{kind} {name}({layout}, {pointer}, {row_stride}, {col_stride}");
        if let Some(&Side { offset, for_tensors, .. }) = place {
            let holder = if for_tensors { "SideForTensors" } else { "SideInShared" };
            self.builder.headers.extend(for_tensors.then_some("tensors.cuh"));
            self.builder.line(Section::Once, format!("const fl::{holder}{call}, {offset}, THREADS);"));
            self.builder.line(Section::Once, "fl::sync_block();");
            self.builder.line(Section::EachRow, "fl::read_again();");
        } else {
            self.builder.line(Section::Once, format!("const fl::SideInRegisters{call});"));
        }
        name
    }

    /// The address of the current row, in its tile if it is `staged`; the distance between its cells; and how many of
    /// them one instruction moves.
    fn place(&self, operand: &Operand, form: Form, staged: Option<String>) -> (String, String, u64) {
        let (facts, run) = (operand.facts, self.builder.run(form.width));
        match staged {
            Some(address) => (address, "1".to_owned(), run.min(MAX_ACCESS_BYTES / facts.cell_bytes)),
            None => (operand.at("row", ""), operand.col_stride.clone(), facts.pack(run)),
        }
    }

    /// Declares a tile. Gives the text that follows `fetch` or `flush` in a call that copies its rows from row `first`.
    fn tile(&mut self, name: &str, operand: &Operand, tile: &Tile, first: &str) -> String {
        let &Tile { offset, width, pitch, swizzle, shifts, as_run } = tile;
        let Operand { facts, cell_type, row_stride, col_stride, .. } = operand;
        let kind = format!("{cell_type}, THREADS, TILE_ROWS, {width}, {pitch}, {swizzle}, {shifts}");
        self.builder.line(Section::Once, format!("const fl::Tile<{kind}> {name}({offset});"));
        let address = operand.at(first, "");
        if as_run {
            return format!("_packed({address}, count);");
        }
        let pack = facts.pack(1 << (width | pitch | (MAX_ACCESS_BYTES / facts.cell_bytes)).trailing_zeros());
        format!("<{pack}, {}>({address}, count, {width}, {row_stride}, {col_stride});", facts.runs_down())
    }

    /// Brings an operand's rows through shared memory, and gives the name of its tiles.
    fn fetch(&mut self, step: &str, operand: &Operand, tile: &Tile) -> String {
        let name = format!("{step}_tiles");
        let call = self.tile(&name, operand, tile, "ahead");
        self.builder.line(Section::Fetches, format!("{name}.at(filling, ahead).fetch{call}"));
        name
    }

    fn sink(&mut self, index: usize, sink: &Sink) {
        let operands = self.needs.sink_operands(sink.kind);
        let Some(&(step, form)) = operands.first() else { return };
        let value = self.values[&(step, form)].clone();
        let (layout, width) = (form.name(), form.width.to_string());
        let owns =
            |form: Form| if form.lanes < self.config.lanes { "if (live && lane == 0)" } else { "if (live)" };
        let (owner, leader) = (owns(form), owns(Form::whole(1)));
        let statement = match sink.kind {
            SinkKind::Store(_) if form.width == 1 => {
                let address = self.builder.operand(sink.target, true).at("row", "");
                format!("{owner} *({address}) = {};", value.cell())
            }
            SinkKind::Store(_) => {
                let operand = self.builder.operand(sink.target, true);
                let staged = self.shared.stores.get(&index).map(|tile| {
                    let name = format!("stored_tile{index}");
                    let call = self.tile(&name, &operand, tile, "first");
                    self.builder.line(Section::Flushes, format!("{name}.at(0, first).flush{call}"));
                    format!("{name}.at(0, first).row(slot)")
                });
                let (address, stride, pack) = self.place(&operand, form, staged);
                format!("{owner} fl::store<{pack}>({}, {layout}, {address}, {stride});", value.array())
            }
            SinkKind::Rows(agg, _) => {
                let result = self.reduce(agg, &value, form);
                self.builder.line(Section::EachRow, format!("const real row_result{index} = {result};"));
                let address = self.builder.operand(sink.target, true).at("row", "");
                format!("{leader} *({address}) = row_result{index};")
            }
            SinkKind::Full(agg, _) => {
                let cells = format!("rows * {width}");
                format!("{owner} {}", self.builder.full_aggregate(agg, sink.target, &cells, &value, &layout))
            }
            SinkKind::Columns(agg, _) => {
                let states = self.columns(State::Of(agg), sink.target.transposed(), form, 1);
                format!("if (live) {{ FL_FOR(i, {layout}.COUNT) {states}[i].step({}, 0); }}", value.cell())
            }
            SinkKind::TileSums { .. } | SinkKind::ExpSums(_) | SinkKind::Top(..) => {
                unreachable!("only tiles have these")
            }
            SinkKind::Entries(_) => unreachable!("entries are stored as they are walked"),
            SinkKind::SpmmAtomic(entry, _) => {
                let walk = EntryLoop::over_row(self.config.lanes, Section::Scattered);
                let writer = EntryWriter::new(self.builder, &self.needs, walk);
                return writer.scatter(entry, &value, form.width, sink.target);
            }
            SinkKind::OuterAccumulate(left, _) => {
                let target = if operands[0].0 == left { sink.target } else { sink.target.transposed() };
                let states = self.columns(State::PlainSum, target, form, operands[1].1.width);
                let narrow = self.values[&operands[1]].array();
                format!("if (live) fl::cross({states}, {}, {narrow});", value.array())
            }
        };
        self.builder.line(Section::EachRow, statement);
    }

    /// Declares `each` states for each column of a vector, and gives their name.
    fn columns(&mut self, state: State, target: View, form: Form, each: u64) -> String {
        let (layout, count) = (form.name(), form.width.to_string());
        let name = self.builder.reduction(Reduction::per_block(state, target, &count, "rows"));
        let states = format!("{name}_columns");
        self.builder.line(Section::Once, format!("{} {states}[{layout}.COUNT * {each}];", state.narrow()));
        let put = format!("fl::put_columns<THREADS, LANES>({name}, {states}, {layout});");
        self.builder.line(Section::Last, put);
        states
    }

    fn reduce(&self, agg: Agg, row: &Value, form: Form) -> String {
        let owner = if form.lanes > self.config.threads { "cluster." } else { "fl::" };
        format!("{owner}reduce<{}>({}, {})", State::Of(agg).narrow(), row.array(), form.name())
    }
}
