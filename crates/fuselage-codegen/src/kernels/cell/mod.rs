//! Kernels for cellwise operators that take their width at run time: flat runs of cells, and rows too wide for
//! the chip. Narrower operators that broadcast or aggregate along an axis run as `row` kernels.

mod shortlist;
mod sweep;

use fuselage_ir::{Dim, Shape};
use fuselage_plan::{Sink, SinkKind, StepId, StepOp};

use self::shortlist::Shortlist;
pub(super) use self::sweep::Sweep;
use crate::builder::Section::{After, Fetches, Inner, Once, Outer};
use crate::builder::{
    Cells, KernelBuilder, KernelConfig, MAX_ACCESS_BYTES, Operand, Reduction, State, Value, WARP,
};
use crate::launch::{Items, Parameter};

const THREADS: u64 = 256;
/// The bytes that a thread loads before it uses the first, over all operands.
const BYTES_IN_FLIGHT: u64 = 96;
/// A thread's share of each row of a strip.
const STRIP_BYTES: u64 = 64;

struct Writer<'a, 'b> {
    builder: &'a mut KernelBuilder<'b>,
    sweep: Sweep,
    run: u64,
    values: Vec<Value>,
    /// The offset in shared memory of each operand's tile.
    tiles: Vec<(StepId, u64)>,
}

pub(super) fn write(builder: &mut KernelBuilder, sweep: Sweep) -> KernelConfig {
    let fused = builder.fused;
    builder.parameter(Parameter::Count(fused.width()), "u64", "cols");
    if matches!(sweep, Sweep::Across | Sweep::Down) {
        builder.parameter(Parameter::Parts, "u64", "parts");
    }
    let run = match sweep {
        Sweep::Flat => MAX_ACCESS_BYTES / builder.real_bytes(),
        Sweep::Tiles { .. } => 1,
        _ => builder.run(fused.width().fixed().unwrap_or(1)),
    };
    let run = run.min(1 << builder.max_cells().ilog2());
    let takes = fused.takes.len() as u64;
    let streams =
        takes + builder.loads().filter(|(_, facts)| facts.view.shape != Shape::SCALAR).count() as u64;
    let varying = builder.loads().filter(|(id, _)| sweep != Sweep::Down || fused.steps[id.0].per_row);
    let varying = streams.min(takes + varying.count() as u64).max(1);
    let most = (BYTES_IN_FLIGHT / builder.real_bytes() / varying).min(builder.max_cells());
    let cells = if sweep == Sweep::Down { most.min(STRIP_BYTES / builder.real_bytes()) } else { most };
    let rounds = 1 << (cells / run).max(1).ilog2();
    let rounds = match (sweep, fused.width().fixed()) {
        (Sweep::Tiles { cols, .. }, _) => cols / WARP,
        _ if Shortlist::is_in(fused) => rounds.min(shortlist::THREAD_CELLS / run),
        // A part-filled span takes as long as a full one, so the row is divided evenly among its spans.
        (Sweep::Across | Sweep::Down, Some(width @ 1..)) => {
            let in_all = width.div_ceil(THREADS * run);
            in_all.div_ceil(in_all.div_ceil(rounds + rounds / 4))
        }
        _ => rounds,
    };

    let (tiles, tile_bytes) = sweep.shared_layout(builder);
    let states = fused.sinks.iter().filter_map(|sink| State::of_sink(sink.kind));
    let state_bytes = states.map(|state| 8 * state.numbers(builder.plan.precision)).max().unwrap_or(0);
    let span = THREADS * run * rounds;
    let shortlist = Shortlist::of(fused, span);
    let shared_bytes =
        shortlist.map_or(tile_bytes.max(THREADS / WARP * state_bytes), Shortlist::shared_bytes);

    let mut writer = Writer { builder, sweep, run, values: Vec::new(), tiles };
    (0..fused.steps.len()).for_each(|index| writer.step(StepId(index)));
    let accumulators: u64 = (0..fused.sinks.len()).map(|index| writer.sink(index, run * rounds)).sum();

    let (template, items, summary) = match sweep {
        _ if let Some(list) = shortlist => {
            ("cell.cu", list.items(), "A block sweeps along a row, and sorts its best cells.")
        }
        Sweep::Flat => ("cell.cu", Items::Flat { cells: span }, "The cells are one long run."),
        Sweep::Across => ("cell.cu", Items::RowParts { span }, "Blocks sweep along the rows."),
        Sweep::Down => {
            ("cell_columns.cu", Items::StripParts { span }, "Blocks sweep down strips of columns.")
        }
        Sweep::Tiles { rows, cols } => {
            ("cell_tiles.cu", Items::Tiles { rows, cols }, "Tiles are turned in shared memory.")
        }
    };
    let in_flight = streams.max(1) + u64::from(sweep == Sweep::Down);
    let registers = builder.registers(in_flight * run * rounds + accumulators);
    let tile_rows = if let Sweep::Tiles { rows, .. } = sweep { rows } else { 1 };
    let (flat, tile_header) = (sweep == Sweep::Flat, (tile_rows > 1).then_some("tiles.cuh"));
    KernelConfig {
        template,
        summary: summary.to_owned(),
        headers: ["lanes.cuh", "reduce.cuh"].into_iter().chain(tile_header).collect(),
        threads: THREADS,
        shared_bytes,
        resident: builder.limits.resident_blocks(THREADS, registers, shared_bytes),
        persistent: shortlist.is_some()
            || builder.reductions.partials.iter().any(|partials| partials.per_block),
        items,
        pieces: None,
        numbers: vec![("run", run), ("rounds", rounds), ("flat", flat.into()), ("tile_rows", tile_rows)],
    }
}

/// The template argument for `pack` cells of a run. Those after the last whole run of a flat sweep are taken one by one.
fn pack_text(pack: u64, run: u64) -> String {
    match pack {
        1 => "1".to_owned(),
        _ if pack == run => "span.RUN".to_owned(),
        _ => format!("(span.RUN < {pack} ? 1 : {pack})"),
    }
}

/// Writes the steps for the `span` that starts at column `first` of `row`, and gives the value that the one sink reads.
pub(crate) fn write_row_span(builder: &mut KernelBuilder, run: u64) -> Value {
    let fused = builder.fused;
    let mut writer = Writer { builder, sweep: Sweep::Across, run, values: Vec::new(), tiles: Vec::new() };
    (0..fused.steps.len()).for_each(|index| writer.step(StepId(index)));
    writer.values.swap_remove(fused.sinks[0].kind.steps().next().expect("a sink reads a step").0)
}

impl Writer<'_, '_> {
    /// The address of the span's first cell in an operand, the distance between its cells, and how many of them
    /// one instruction moves.
    fn place(&self, operand: &Operand) -> (String, String, String) {
        let facts = operand.facts;
        let (address, stride, pack) = match self.sweep {
            Sweep::Flat if facts.is_packed => {
                (format!("{} + first", operand.pointer), "1", facts.flat_pack(self.run))
            }
            Sweep::Flat if facts.view.shape.cols == Dim::ONE => {
                (operand.at("first", ""), &*operand.row_stride, 1)
            }
            _ => (operand.at("row", "first"), &*operand.col_stride, facts.pack(self.run)),
        };
        (address, stride.to_owned(), pack_text(pack, self.run))
    }

    fn step(&mut self, id: StepId) {
        use StepOp::*;
        let step = &self.builder.fused.steps[id.0];
        let is_array = step.width != Dim::ONE || self.sweep == Sweep::Flat && step.per_row;
        let section = match (self.sweep, step.per_row, is_array) {
            (_, false, false) => Once,
            (Sweep::Across, true, false) | (Sweep::Down | Sweep::Tiles { .. }, false, true) => Outer,
            _ => Inner,
        };
        let name = self.builder.step_name(id);
        let cell = match step.op {
            Load(view) => {
                let operand = self.builder.operand(view, false);
                if is_array {
                    let (address, stride, pack) = match self.sweep {
                        Sweep::Tiles { cols, .. } if step.per_row => self.stage(id, &name, &operand, cols),
                        _ => self.place(&operand),
                    };
                    let load = format!("fl::load<{pack}>({name}, span, {address}, {stride});");
                    return self.values.push(self.builder.fill(section, &name, "span", load));
                }
                operand.first_cell("row")
            }
            Lookup(view) => {
                let (row, along) = ("row", "first + span.column(i)");
                let down = self.sweep == Sweep::Flat && self.builder.fused.width() == Dim::ONE;
                self.builder.lookup(view, if down { along } else { row }, along)
            }
            Take(_) | Random { .. } => {
                let (run, along) = (self.run, "first + span.column(i)");
                let pack = &|pack| pack_text(pack, run);
                let cells = Cells { array: &name, layout: "span", row: "row", first: "first", run, pack };
                if step.width != Dim::ONE
                    && let Some(load) = self.builder.source_row(id, &cells)
                {
                    return self.values.push(self.builder.fill(section, &name, "span", load));
                }
                self.builder.source_cell(id, if self.sweep == Sweep::Flat { along } else { "row" }, along)
            }
            RowIndex if !is_array => "real(row)".to_owned(),
            RowIndex | ColumnIndex => "real(first + span.column(i))".to_owned(),
            Literal(_) | ScalarArg(_) | DimSize(_) | Map(_) | Broadcast => {
                let args: Vec<Value> = step.args.iter().map(|arg| self.values[arg.0].clone()).collect();
                self.builder.cellwise(id, &args)
            }
            Reduce(_) | RowMatMul(_) | TileMatMul { .. } | Slice(_) | Concat | EntryReduce(..) | Spmm(..) => {
                unreachable!("a cellwise operator has no such step")
            }
        };
        self.values.push(self.builder.define(section, id, &name, is_array.then_some("span"), cell));
    }

    /// Copies an operand to its tile in shared memory, and gives its place there.
    fn stage(&mut self, id: StepId, name: &str, operand: &Operand, cols: u64) -> (String, String, String) {
        let &(_, offset) = self.tiles.iter().find(|tile| tile.0 == id).expect("each matrix has a tile");
        let pitch = Sweep::pitch(cols);
        let tile = format!("{name}_tile");
        let kind = format!("fl::Tile<{}, THREADS, TILE_ROWS, {cols}, {pitch}>", operand.cell_type);
        self.builder.line(Once, format!("const {kind} {tile}({offset});"));
        let (down, from) = (operand.facts.runs_down(), operand.at("top", "first"));
        let strides = format!("{}, {}", operand.row_stride, operand.col_stride);
        let fetch = format!("{tile}.fetch<1, {down}>({from}, count, span.width, {strides});");
        self.builder.line(Fetches, fetch);
        (format!("{tile}.row(slot)"), "1".to_owned(), "1".to_owned())
    }

    /// Writes a sink, and gives the numbers that it keeps in a thread that has `count` cells.
    fn sink(&mut self, index: usize, count: u64) -> u64 {
        let Sink { kind, target } = self.builder.fused.sinks[index];
        let mut value = self.values[kind.steps().next().expect("a sink reads a step").0].clone();
        if let Value::Number(cell) = &value {
            let fill = format!("FL_FOR(i, span.COUNT) cells_of{index}[i] = {cell};");
            value = self.builder.fill(Inner, &format!("cells_of{index}"), "span", fill);
        }
        let (array, precision) = (value.array(), self.builder.plan.precision);
        let mut in_parts = |state, target, count, cells| {
            self.builder.reduction(Reduction { state, target, count, cells, per_block: false })
        };
        let (statement, numbers) = match kind {
            SinkKind::Store(_) => {
                let operand = self.builder.operand(target, true);
                let (address, stride, pack) = self.place(&operand);
                (format!("fl::store<{pack}>({array}, span, {address}, {stride});"), 0)
            }
            SinkKind::Full(agg, _) => {
                let add = self.builder.full_aggregate(agg, target, "rows * cols", &value, "span");
                (add, 2 * agg.state_numbers(precision))
            }
            SinkKind::Rows(agg, _) => {
                let state = State::Of(agg);
                let name = in_parts(state, target, "rows", "cols");
                self.builder.line(Outer, format!("{} {name}_row;", state.wide()));
                self.builder.line(After, format!("{name}.put_block<THREADS>(part, row, {name}_row);"));
                let run = format!("fl::fold<{}>({array}, span)", state.narrow());
                (format!("{name}_row.merge({run}.widen(first));"), 2 * state.numbers(precision))
            }
            SinkKind::ExpSums(_) => {
                let name = in_parts(State::ShiftedSum, target, "rows", "cols");
                self.builder.headers.insert("softmax.cuh");
                self.builder.line(Outer, format!("fl::RunningExpSum<real> {name}_row;"));
                self.builder.line(After, format!("{name}_row.put<THREADS>({name}, part, row);"));
                (format!("{name}_row.add({array}, span);"), 2 * State::ShiftedSum.numbers(precision))
            }
            SinkKind::Columns(agg, _) => {
                let state = State::Of(agg);
                let name = in_parts(state, target.transposed(), "cols", "rows");
                self.builder.line(Outer, format!("{} {name}_columns[span.COUNT];", state.narrow()));
                let put = format!("{name}.put(part, first + span.column(i), {name}_columns[i].widen(0));");
                self.builder.line(After, format!("FL_FOR(i, span.COUNT) if (span.holds(i)) {put}"));
                let step = format!("FL_FOR(i, span.COUNT) {name}_columns[i].step({}, 0);", value.cell());
                (step, count * state.numbers(precision))
            }
            SinkKind::Top(top, _) => {
                let list = Shortlist::of(self.builder.fused, THREADS * count).filter(|_| index == 0);
                list.into_iter().for_each(|list| list.write(self.builder, &array));
                Shortlist::put(self.builder, top, target);
                return count;
            }
            SinkKind::OuterAccumulate(..)
            | SinkKind::TileSums { .. }
            | SinkKind::Entries(_)
            | SinkKind::SpmmAtomic(..) => {
                unreachable!("a cellwise operator has no such sink")
            }
        };
        self.builder.line(Inner, statement);
        numbers
    }
}
