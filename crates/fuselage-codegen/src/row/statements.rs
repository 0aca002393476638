//! Writes the statements of a row kernel and lays out its shared memory.

use std::collections::{BTreeSet, HashMap};

use fuselage_ir::Agg;
use fuselage_plan::{NARROW, Sink, SinkKind, StepId, StepOp, View};

use super::entries::{self, Walk, Walker};
use super::needs::{Form, Needs, TENSOR_COLUMNS};
use super::shape::Shape;
use crate::draft::{Draft, Value};
use crate::gather::{Gather, WARP};
use crate::operand::{Operand, WIDEST_ACCESS};
use crate::text::State;

/// The bytes that the banks of shared memory serve at once.
const LINE_BYTES: u64 = 128;

struct Writer<'a, 'b> {
    draft: &'a mut Draft<'b>,
    shape: &'a Shape,
    needs: Needs<'b>,
    /// Where the statements for a row go now.
    section: &'static str,
    values: HashMap<(StepId, Form), Value>,
    /// The shared memory in use during the loop. It starts with the slots through which warps merge.
    loop_bytes: u64,
    /// The shared memory in use after the loop, which lies over the same bytes.
    table_bytes: u64,
}

/// Gives the bytes of shared memory that the kernel needs.
pub(super) fn write(draft: &mut Draft, shape: &Shape) -> u64 {
    let fused = draft.fused;
    let needs = Needs::new(draft, shape.lanes);
    let walked = fused.entries.iter().flat_map(|_| needs.fetched().into_iter().chain([Form::whole(1)]));
    let forms: BTreeSet<Form> = needs.forms.iter().flatten().copied().chain(walked).collect();
    forms.into_iter().for_each(|form| draft.line("once", form.declaration(draft)));
    let slot_numbers =
        if shape.blocks() > 1 { 2 * Agg::Var.state_numbers(draft.plan.precision) } else { NARROW };
    let loop_bytes = if shape.lanes > WARP { shape.lanes / WARP * slot_numbers * 8 } else { 0 };
    let section = if fused.entries.is_some() { "row_start" } else { "each_row" };
    let mut writer =
        Writer { draft, shape, needs, section, values: HashMap::new(), loop_bytes, table_bytes: 0 };

    // Every load comes before the first store, so that a result may lie on an operand.
    let (loads, others): (Vec<StepId>, Vec<StepId>) =
        (0..fused.steps.len()).map(StepId).partition(|id| matches!(fused.steps[id.0].op, StepOp::Load(_)));
    loads.iter().for_each(|&id| writer.step(id));
    writer.walk_entries();
    others.iter().for_each(|&id| writer.step(id));
    let stored = |width: u64| fused.sinks.iter().any(|sink| sink.target.shape.cols.fixed() == Some(width));
    let shared_by_lanes =
        |id: &StepId| writer.needs.forms[id.0].iter().any(|form| form.lanes == 1 && stored(form.width));
    let stores = fused.sinks.iter().any(|sink| matches!(sink.kind, SinkKind::Store(_)));
    if stores && shape.stages == 0 && shape.lanes > 1 && loads.iter().any(shared_by_lanes) {
        let barrier = match (shape.blocks(), shape.lanes) {
            (2.., _) => "fl::sync_cluster();",
            (_, ..=WARP) => "fl::sync_warp();",
            _ => "fl::sync_block();",
        };
        writer.draft.line("each_row", barrier.to_owned());
    }
    if fused.sinks.iter().any(|sink| matches!(sink.kind, SinkKind::Full(..))) {
        writer.draft.line("last", "fl::sync_block();".to_owned());
    }
    fused.sinks.iter().enumerate().for_each(|(index, sink)| writer.sink(index, sink));
    let block_slots = shape.threads / WARP * writer.draft.gathers.largest_state;
    writer.loop_bytes.max(writer.table_bytes).max(block_slots)
}

impl Writer<'_, '_> {
    fn reserve(&mut self, bytes: u64) -> u64 {
        let offset = self.loop_bytes.next_multiple_of(LINE_BYTES);
        self.loop_bytes = offset + bytes;
        offset
    }

    fn walk(&self, inside: &'static str) -> Walk {
        Walk { lanes: self.shape.lanes, of_pieces: false, start: "row_start", inside, end: "each_row" }
    }

    /// Writes the loops that reduce or store a row's entries, if it has any.
    fn walk_entries(&mut self) {
        self.section = "each_row";
        let Some(entries) = &self.draft.fused.entries else { return };
        entries::declare(self.draft, entries);
        if let Some(pieces) = &self.shape.pieces {
            let walk = Walk {
                lanes: pieces.lanes,
                of_pieces: true,
                start: "piece_start",
                inside: "piece_entries",
                end: "piece_end",
            };
            Walker::new(self.draft, &self.needs, entries, walk).write();
        }
        let walk = self.walk("row_entries");
        let reduced = Walker::new(self.draft, &self.needs, entries, walk).write();
        self.values.extend(reduced.into_iter().map(|(id, form, value)| ((id, form), value)));
    }

    fn operands(&self, id: StepId, form: Form) -> Vec<(Value, Form)> {
        let operand = |&arg: &StepId| {
            let form = self.needs.operand_form(id, form, arg);
            (self.values[&(arg, form)].clone(), form)
        };
        self.draft.fused.steps[id.0].args.iter().map(operand).collect()
    }

    fn step(&mut self, id: StepId) {
        let step = &self.draft.fused.steps[id.0];
        let section = if step.per_row { self.section } else { "once" };
        let forms = self.needs.forms[id.0].clone();
        let mut tile = None;
        for &form in &forms {
            let suffix = if form.lanes > 1 && forms.len() > 1 { "_spread" } else { "" };
            let (name, layout) = (self.draft.step_name(id) + suffix, form.name());
            let array = (form.width > 1).then_some(layout.as_str());
            let operands = self.operands(id, form);
            let value = match step.op {
                _ if self.values.contains_key(&(id, form)) => continue,
                StepOp::Load(view) => {
                    let operand = self.draft.operand(view, false);
                    let staged = step.per_row && self.shape.stages > 0;
                    let (address, stride, pack) = if staged {
                        let tile = tile.get_or_insert_with(|| {
                            self.fetch(&name, &operand, *forms.last().unwrap_or(&form))
                        });
                        (format!("{tile}.at(stage, first).row(slot)"), "1", self.tile_pack(&operand, form))
                    } else {
                        (
                            operand.at("row", ""),
                            &*operand.col_stride,
                            operand.facts.pack(self.draft.run(form.width)),
                        )
                    };
                    match array {
                        Some(_) => self.draft.fill(
                            section,
                            &name,
                            &layout,
                            format!("fl::load<{pack}>({name}, {layout}, {address}, {stride});"),
                        ),
                        None if staged => self.draft.define(
                            section,
                            id,
                            &name,
                            None,
                            format!("fl::convert<real>(*{address})"),
                        ),
                        None => self.draft.define(section, id, &name, None, operand.first_cell("row")),
                    }
                }
                StepOp::RowMatMul(_) | StepOp::Spmm(..) | StepOp::Slice(_) | StepOp::Concat
                    if form.lanes > 1 =>
                {
                    let whole = &self.values[&(id, Form::whole(form.width))].array;
                    self.draft.fill(section, &name, &layout, format!("fl::share({name}, {layout}, {whole});"))
                }
                StepOp::RowMatMul(side) => {
                    let (row, row_form) = &operands[0];
                    let side = self.side(&name, side, *row_form, form.width);
                    let statement =
                        format!("fl::project({name}, {}, {}, {side});", row.array, row_form.name());
                    let value = self.draft.fill(section, &name, &layout, statement);
                    if array.is_some() { value } else { Value::number(format!("{name}[0]")) }
                }
                StepOp::Concat => {
                    let cells = operands.iter().flat_map(|(part, form)| {
                        (0..form.width).map(|i| part.cell.replace("[i]", &format!("[{i}]")))
                    });
                    self.draft.line(
                        section,
                        format!("const real {name}[] = {{{}}};", cells.collect::<Vec<_>>().join(", ")),
                    );
                    Value::array(&name)
                }
                op => {
                    let cell = match op {
                        StepOp::Slice(first) if array.is_some() => {
                            format!("{}[{first} + i]", operands[0].0.array)
                        }
                        StepOp::Slice(first) => format!("{}[{first}]", operands[0].0.array),
                        StepOp::Reduce(agg) => self.reduce(agg, &operands[0].0, operands[0].1),
                        StepOp::Lookup(view) => {
                            self.draft.lookup(view, "row", &format!("{layout}.column(i)"))
                        }
                        StepOp::RowIndex => "real(row)".to_owned(),
                        StepOp::ColumnIndex => format!("real({layout}.column(i))"),
                        _ => self
                            .draft
                            .cellwise(id, &operands.into_iter().map(|(value, _)| value).collect::<Vec<_>>()),
                    };
                    self.draft.define(section, id, &name, array, cell)
                }
            };
            self.values.insert((id, form), value);
        }
    }

    /// Brings a side input of `cols` columns on to the chip, and gives its name.
    fn side(&mut self, product: &str, view: View, rows: Form, cols: u64) -> String {
        let (operand, name, layout) =
            (self.draft.operand(view, false), format!("{product}_side"), rows.name());
        let kind = format!(
            "<real, fl::Row<{}, {}, {}>, {cols}>",
            rows.width,
            rows.lanes,
            self.draft.run(rows.width)
        );
        let source = format!("{layout}, {}, {}, {}", operand.pointer, operand.row_stride, operand.col_stride);
        let lane_bytes = rows.count(self.draft) * self.draft.real_bytes();
        let shared = if rows.suits_tensors(cols, self.draft) {
            self.draft.headers.insert("tensors.cuh");
            Some(("SideForTensors", lane_bytes * cols.div_ceil(TENSOR_COLUMNS) * WARP))
        } else {
            let bytes = (lane_bytes * cols).next_multiple_of(WIDEST_ACCESS) * rows.lanes;
            (self.shape.shared_sides && cols > 1).then_some(("SideInShared", bytes))
        };
        if let Some((holder, bytes)) = shared {
            let offset = self.reserve(bytes);
            self.draft.line("once", format!("const fl::{holder}{kind} {name}({source}, {offset}, THREADS);"));
            self.draft.line("once", "fl::sync_block();".to_owned());
            self.draft.line("each_row", "fl::read_again();".to_owned());
        } else {
            self.draft.line("once", format!("const fl::SideInRegisters{kind} {name}({source});"));
        }
        name
    }

    /// How many cells one instruction moves between a lane and a tile.
    fn tile_pack(&self, operand: &Operand, form: Form) -> u64 {
        self.draft.run(form.width).min(WIDEST_ACCESS / operand.facts.cell_bytes)
    }

    /// Declares `copies` tiles, one after the other. Gives the call that moves rows of one of them, less its verb.
    fn tile(&mut self, name: &str, operand: &Operand, form: Form, copies: u64, first: &str) -> String {
        let facts = operand.facts;
        let (width, pack) = (form.width, self.tile_pack(operand, form));
        let piece_cells = WIDEST_ACCESS / facts.cell_bytes;
        let flat = facts.flat_pack(piece_cells) == piece_cells;

        // The groups of a warp meet in no bank if their rows start an odd number of a group's packs apart. Padding
        // slows wide copies down, so rows of whole pieces are swizzled instead.
        let line_cells = LINE_BYTES / facts.cell_bytes;
        let group_cells = if facts.runs_down() { pack } else { (form.lanes * pack).min(line_cells) };
        let crowded = group_cells < line_cells && width.is_multiple_of(2 * group_cells);
        let in_pieces = facts.pack(piece_cells) == piece_cells && width.is_multiple_of(piece_cells);
        let swizzle = if crowded && in_pieces { group_cells.div_ceil(piece_cells) } else { 0 };
        let pads = !flat && !in_pieces && group_cells < line_cells;
        let pitch = if pads { (width.div_ceil(group_cells) | 1) * group_cells } else { width };
        let as_run = flat && swizzle == 0;
        let cells = self.shape.tile_rows() * pitch;
        let shifts = as_run && !cells.is_multiple_of(line_cells);

        let lines = cells.div_ceil(line_cells) + u64::from(shifts);
        let offset = self.reserve(copies * lines * LINE_BYTES);
        let kind =
            format!("{}, THREADS, TILE_ROWS, {width}, {pitch}, {swizzle}, {shifts}", operand.cell_type);
        self.draft.line("once", format!("const fl::Tile<{kind}> {name}({offset});"));
        let address = operand.at(first, "");
        if as_run {
            return format!("_packed({address}, count);");
        }
        let pack = facts.pack(1 << (width | pitch | piece_cells).trailing_zeros());
        format!(
            "<{pack}, {}>({address}, count, {width}, {}, {});",
            facts.runs_down(),
            operand.row_stride,
            operand.col_stride
        )
    }

    /// Brings an operand's rows through shared memory, and gives the name of its tiles.
    fn fetch(&mut self, step: &str, operand: &Operand, form: Form) -> String {
        let name = format!("{step}_tiles");
        let call = self.tile(&name, operand, form, self.shape.stages, "ahead");
        self.draft.line("fetches", format!("{name}.at(filling, ahead).fetch{call}"));
        name
    }

    fn sink(&mut self, index: usize, sink: &Sink) {
        let operands = self.needs.sink_operands(sink.kind);
        let Some(&(step, form)) = operands.first() else { return };
        let value = self.values[&(step, form)].clone();
        let (layout, width) = (form.name(), form.width.to_string());
        let owns =
            |form: Form| if form.lanes < self.shape.lanes { "if (live && lane == 0)" } else { "if (live)" };
        let (owner, leader) = (owns(form), owns(Form::whole(1)));
        let statement = match sink.kind {
            SinkKind::Store(_) if form.width == 1 => {
                format!(
                    "{owner} *({}) = {};",
                    self.draft.operand(sink.target, true).at("row", ""),
                    value.cell
                )
            }
            SinkKind::Store(_) => {
                let operand = self.draft.operand(sink.target, true);
                let (address, stride, pack) = if self.shape.stages > 0 {
                    let tile = format!("stored_tile{index}");
                    let call = self.tile(&tile, &operand, form, 1, "first");
                    self.draft.line("flushes", format!("{tile}.at(0, first).flush{call}"));
                    (format!("{tile}.at(0, first).row(slot)"), "1", self.tile_pack(&operand, form))
                } else {
                    (
                        operand.at("row", ""),
                        &*operand.col_stride,
                        operand.facts.pack(self.draft.run(form.width)),
                    )
                };
                format!("{owner} fl::store<{pack}>({}, {layout}, {address}, {stride});", value.array)
            }
            SinkKind::Rows(agg, _) => {
                let result = self.reduce(agg, &value, form);
                self.draft.line("each_row", format!("const real row_result{index} = {result};"));
                format!(
                    "{leader} *({}) = row_result{index};",
                    self.draft.operand(sink.target, true).at("row", "")
                )
            }
            SinkKind::Full(agg, _) => {
                format!(
                    "{owner} {}",
                    self.draft.full_aggregate(agg, sink.target, &format!("rows * {width}"), &value, &layout)
                )
            }
            SinkKind::Columns(agg, _) => {
                let states = self.columns(State::Of(agg), sink.target.transposed(), form, 1);
                format!("if (live) {{ FL_FOR(i, {layout}.COUNT) {states}[i].step({}, 0); }}", value.cell)
            }
            SinkKind::Entries(_) => unreachable!("entries are stored as they are walked"),
            SinkKind::SpmmAtomic(entry, _) => {
                let (entries, walk) = (
                    self.draft.fused.entries.as_ref().expect("a scatter has entries"),
                    self.walk("scattered"),
                );
                self.table_bytes = Walker::new(self.draft, &self.needs, entries, walk).scatter(
                    entry,
                    &value,
                    form.width,
                    sink.target,
                );
                return;
            }
            SinkKind::OuterAccumulate(left, _) => {
                let target = if operands[0].0 == left { sink.target } else { sink.target.transposed() };
                let states = self.columns(State::PlainSum, target, form, operands[1].1.width);
                format!(
                    "if (live) fl::cross({states}, {}, {});",
                    value.array, self.values[&operands[1]].array
                )
            }
        };
        self.draft.line("each_row", statement);
    }

    /// Declares `each` states for each column of a vector, and gives their name.
    fn columns(&mut self, state: State, target: View, form: Form, each: u64) -> String {
        let (layout, count) = (form.name(), form.width.to_string());
        let gather =
            self.draft.gather(Gather { state, target, count: &count, cells: "rows", per_block: true });
        let states = format!("{gather}_columns");
        self.draft.line("once", format!("{} {states}[{layout}.COUNT * {each}];", state.narrow()));
        self.draft.line("last", format!("fl::put_columns<THREADS, LANES>({gather}, {states}, {layout});"));
        if self.shape.lanes < self.shape.threads {
            let table = form.count(self.draft)
                * form.lanes
                * each
                * self.draft.real_bytes()
                * state.numbers(self.draft.plan.precision);
            self.table_bytes = self.table_bytes.max(table);
        }
        states
    }

    fn reduce(&self, agg: Agg, row: &Value, form: Form) -> String {
        let (state, row, layout) = (State::Of(agg).narrow(), &row.array, form.name());
        if form.lanes > self.shape.threads {
            format!("cluster.reduce<{state}>({row}, {layout})")
        } else {
            format!("fl::reduce<{state}>({row}, {layout})")
        }
    }
}
