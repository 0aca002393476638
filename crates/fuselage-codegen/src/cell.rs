//! Kernels for cellwise operators that take their width at run time: flat runs of cells, and rows too wide for
//! the chip. Narrower operators that broadcast or aggregate along an axis run as `row` kernels.

use fuselage_ir::Dim;
use fuselage_plan::{SinkKind, StepId, StepOp, Template};

use crate::draft::{Draft, Outline, Value};
use crate::gather::{Gather, WARP};
use crate::operand::{Operand, WIDEST_ACCESS};
use crate::recipe::{Items, Parameter};
use crate::row;
use crate::text::State;

const THREADS: u64 = 256;
/// The bytes that a thread loads before it uses the first, over all operands.
const BYTES_IN_FLIGHT: u64 = 96;
/// A thread's share of each row of a strip.
const STRIP_BYTES: u64 = 64;
/// A tile has this many cells, unless many operands have to share the memory.
const TILE_CELLS: u64 = 4096;
const TILE_BYTES: u64 = 48 << 10;

/// The order in which a kernel visits the cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sweep {
    /// As one long run.
    Flat,
    /// Along each row.
    Across,
    /// Down strips of columns.
    Down,
    /// By tiles that pass through shared memory, because some operand is transposed.
    Tiles { rows: u64, cols: u64 },
}

impl Sweep {
    /// The sweep for an operator, unless it runs as a `row` kernel.
    pub fn choose(draft: &Draft) -> Option<Self> {
        let fused = draft.fused;
        if fused.template == Template::Row || fused.entries.is_some() {
            return None;
        }
        let has = |wanted: fn(SinkKind) -> bool| fused.sinks.iter().any(|sink| wanted(sink.kind));
        let by_columns = has(|kind| matches!(kind, SinkKind::Columns(..)));
        let by_axis = by_columns || has(|kind| matches!(kind, SinkKind::Rows(..)));
        if !by_axis && is_flat(draft) {
            Some(Self::Flat)
        } else if row::suits_cellwise(draft) {
            None
        } else if by_columns {
            Some(Self::Down)
        } else if !by_axis && draft.loads().any(|(_, facts)| facts.runs_down()) {
            Some(Self::tiles(draft).unwrap_or(Self::Across))
        } else {
            Some(Self::Across)
        }
    }

    fn tiles(draft: &Draft) -> Option<Self> {
        let matrices = draft.loads().filter(|(_, facts)| !facts.view.shape.is_vector());
        let fitting = TILE_BYTES / matrices.map(|(_, facts)| facts.cell_bytes).sum::<u64>();
        let cells = TILE_CELLS.min(1 << fitting.ilog2());
        let rows =
            draft.fused.rows.fixed().map_or(u64::MAX, u64::next_power_of_two).clamp(THREADS / WARP, 64);
        let rows = rows.min(cells / WARP);
        let rounds = (cells / rows / WARP).min(draft.most_cells());
        (rows >= THREADS / WARP).then_some(Self::Tiles { rows, cols: rounds * WARP })
    }
}

/// Whether no operand needs to know where a row ends.
fn is_flat(draft: &Draft) -> bool {
    let fused = draft.fused;
    let stores = fused.sinks.iter().filter(|sink| matches!(sink.kind, SinkKind::Store(_)));
    let mut views = draft.loads().map(|(_, facts)| facts).chain(stores.map(|sink| draft.facts(sink.target)));
    let (rows, cols) = (fused.rows, fused.width());
    rows == Dim::ONE
        || cols == Dim::ONE
        || fused
            .steps
            .iter()
            .all(|step| !matches!(step.op, StepOp::RowIndex | StepOp::ColumnIndex | StepOp::Lookup(_)))
            && views.all(|facts| {
                let shape = (facts.view.shape.rows, facts.view.shape.cols);
                shape == (Dim::ONE, Dim::ONE) || shape == (rows, cols) && facts.is_packed
            })
}

struct Writer<'a, 'b> {
    draft: &'a mut Draft<'b>,
    sweep: Sweep,
    run: u64,
    values: Vec<Value>,
    shared_bytes: u64,
}

pub(crate) fn write(draft: &mut Draft, sweep: Sweep) -> Outline {
    let fused = draft.fused;
    draft.parameter(Parameter::Count(fused.width()), "u64", "cols".to_owned());
    if matches!(sweep, Sweep::Across | Sweep::Down) {
        draft.parameter(Parameter::Parts, "u64", "parts".to_owned());
    }
    let run = match sweep {
        Sweep::Flat => WIDEST_ACCESS / draft.real_bytes(),
        Sweep::Tiles { .. } => 1,
        _ => draft.run(fused.width().fixed().unwrap_or(1)),
    };
    let run = run.min(1 << draft.most_cells().ilog2());
    let streams =
        draft.loads().filter(|(_, facts)| facts.view.shape != fuselage_ir::Shape::SCALAR).count() as u64;
    let varying =
        draft.loads().filter(|(id, _)| sweep != Sweep::Down || fused.steps[id.0].per_row).count() as u64;
    let varying = varying.min(streams);
    let most = (BYTES_IN_FLIGHT / draft.real_bytes() / varying.max(1)).min(draft.most_cells());
    let cells = if sweep == Sweep::Down { most.min(STRIP_BYTES / draft.real_bytes()) } else { most };
    let rounds = 1 << (cells / run).max(1).ilog2();
    let rounds = match (sweep, fused.width().fixed()) {
        (Sweep::Tiles { cols, .. }, _) => cols / WARP,
        // The last span of a row costs as much as the others, so all are about as full.
        (Sweep::Across | Sweep::Down, Some(width @ 1..)) => {
            let in_all = width.div_ceil(THREADS * run);
            in_all.div_ceil(in_all.div_ceil(rounds + rounds / 4))
        }
        _ => rounds,
    };

    let mut writer = Writer { draft, sweep, run, values: Vec::new(), shared_bytes: 0 };
    (0..fused.steps.len()).for_each(|index| writer.step(StepId(index)));
    let accumulators: u64 = (0..fused.sinks.len()).map(|index| writer.sink(index, run * rounds)).sum();
    let shared_bytes = writer.shared_bytes.max(THREADS / WARP * draft.gathers.largest_state);

    let threads = THREADS;
    let span = threads * run * rounds;
    let (template, items, summary) = match sweep {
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
    let registers = draft.registers(in_flight * run * rounds + accumulators);
    let tile_rows = if let Sweep::Tiles { rows, .. } = sweep { rows } else { 1 };
    Outline {
        template,
        summary: summary.to_owned(),
        headers: ["lanes.cuh", "reduce.cuh"]
            .into_iter()
            .chain((tile_rows > 1).then_some("tiles.cuh"))
            .collect(),
        threads,
        shared_bytes,
        resident: draft.arch.resident_blocks(threads, registers, shared_bytes),
        persistent: draft.gathers.partials.iter().any(|partials| partials.per_block),
        items,
        pieces: None,
        numbers: vec![
            ("run", run),
            ("rounds", rounds),
            ("flat", (sweep == Sweep::Flat).into()),
            ("tile_rows", tile_rows),
        ],
    }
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
        // The cells after the last whole run of a flat sweep are taken one by one.
        let pack = match pack {
            1 => "1".to_owned(),
            _ if pack == self.run => "span.RUN".to_owned(),
            _ => format!("(span.RUN < {pack} ? 1 : {pack})"),
        };
        (address, stride.to_owned(), pack)
    }

    fn step(&mut self, id: StepId) {
        let step = &self.draft.fused.steps[id.0];
        let is_array = step.width != Dim::ONE || self.sweep == Sweep::Flat && step.per_row;
        let section = match (self.sweep, step.per_row, is_array) {
            (_, false, false) => "once",
            (Sweep::Across, true, false) | (Sweep::Down | Sweep::Tiles { .. }, false, true) => "outer",
            _ => "inner",
        };
        let name = self.draft.step_name(id);
        let cell = match step.op {
            StepOp::Load(view) => {
                let operand = self.draft.operand(view, false);
                if is_array {
                    let (address, stride, pack) = match self.sweep {
                        Sweep::Tiles { rows, cols } if step.per_row => {
                            self.stage(&name, &operand, rows, cols)
                        }
                        _ => self.place(&operand),
                    };
                    let load = format!("fl::load<{pack}>({name}, span, {address}, {stride});");
                    return self.values.push(self.draft.fill(section, &name, "span", load));
                }
                operand.first_cell("row")
            }
            StepOp::Lookup(view) => {
                let (row, along) = ("row", "first + span.column(i)");
                let down = self.sweep == Sweep::Flat && self.draft.fused.width() == Dim::ONE;
                self.draft.lookup(view, if down { along } else { row }, along)
            }
            StepOp::RowIndex if !is_array => "real(row)".to_owned(),
            StepOp::RowIndex | StepOp::ColumnIndex => "real(first + span.column(i))".to_owned(),
            _ => {
                let args: Vec<Value> = step.args.iter().map(|arg| self.values[arg.0].clone()).collect();
                self.draft.cellwise(id, &args)
            }
        };
        self.values.push(self.draft.define(section, id, &name, is_array.then_some("span"), cell));
    }

    /// Sends an operand through a tile, and gives its place there. An odd pitch avoids bank conflicts both ways.
    fn stage(&mut self, name: &str, operand: &Operand, rows: u64, cols: u64) -> (String, String, String) {
        let (pitch, offset) = (cols + 1, self.shared_bytes);
        self.shared_bytes += (rows * pitch * operand.facts.cell_bytes).next_multiple_of(WIDEST_ACCESS);
        let tile = format!("{name}_tile");
        let kind = format!("fl::Tile<{}, THREADS, TILE_ROWS, {cols}, {pitch}>", operand.cell_type);
        self.draft.line("once", format!("const {kind} {tile}({offset});"));
        let (down, from) = (operand.facts.runs_down(), operand.at("top", "first"));
        let strides = format!("{}, {}", operand.row_stride, operand.col_stride);
        self.draft.line("fetches", format!("{tile}.fetch<1, {down}>({from}, count, span.width, {strides});"));
        (format!("{tile}.row(slot)"), "1".to_owned(), "1".to_owned())
    }

    /// Writes a sink, and gives the numbers that it keeps in a thread that has `count` cells.
    fn sink(&mut self, index: usize, count: u64) -> u64 {
        let sink = &self.draft.fused.sinks[index];
        let step = sink.kind.steps().next().expect("a sink reads a step");
        let mut value = self.values[step.0].clone();
        if !value.cell.ends_with("[i]") {
            let (name, cell) = (format!("cells_of{index}"), value.cell);
            value =
                self.draft.fill("inner", &name, "span", format!("FL_FOR(i, span.COUNT) {name}[i] = {cell};"));
        }
        match sink.kind {
            SinkKind::Store(_) => {
                let operand = self.draft.operand(sink.target, true);
                let (address, stride, pack) = self.place(&operand);
                self.draft
                    .line("inner", format!("fl::store<{pack}>({}, span, {address}, {stride});", value.array));
                0
            }
            SinkKind::Full(agg, _) => {
                let statement = self.draft.full_aggregate(agg, sink.target, "rows * cols", &value, "span");
                self.draft.line("inner", statement);
                2 * agg.state_numbers(self.draft.plan.precision)
            }
            SinkKind::Rows(agg, _) => {
                let gather = Gather {
                    state: State::Of(agg),
                    target: sink.target,
                    count: "rows",
                    cells: "cols",
                    per_block: false,
                };
                let (gather, state) = (self.draft.gather(gather), State::Of(agg).narrow());
                self.draft.line("outer", format!("{} {gather}_row;", State::Of(agg).wide()));
                self.draft.line(
                    "inner",
                    format!("{gather}_row.merge(fl::fold<{state}>({}, span).widen(first));", value.array),
                );
                self.draft.line("after", format!("{gather}.put_block<THREADS>(part, row, {gather}_row);"));
                2 * agg.state_numbers(self.draft.plan.precision)
            }
            SinkKind::Columns(agg, _) => {
                let gather = Gather {
                    state: State::Of(agg),
                    target: sink.target.transposed(),
                    count: "cols",
                    cells: "rows",
                    per_block: false,
                };
                let gather = self.draft.gather(gather);
                self.draft
                    .line("outer", format!("{} {gather}_columns[span.COUNT];", State::Of(agg).narrow()));
                self.draft.line(
                    "inner",
                    format!("FL_FOR(i, span.COUNT) {gather}_columns[i].step({}, 0);", value.cell),
                );
                let put =
                    format!("{gather}.put(part, first + span.column(i), {gather}_columns[i].widen(0));");
                self.draft.line("after", format!("FL_FOR(i, span.COUNT) if (span.holds(i)) {put}"));
                count * agg.state_numbers(self.draft.plan.precision)
            }
            _ => unreachable!("only Row operators have crosses"),
        }
    }
}
