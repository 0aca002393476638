//! Sizes a row kernel: the lanes of a group, the block, and the tiles that bring rows through shared memory.

use fuselage_plan::{Entries, EntryOp, Format, PIECE, SinkKind, StepId, StepOp};

use super::needs::{Form, Needs};
use crate::draft::Draft;
use crate::gather::WARP;
use crate::operand::WIDEST_ACCESS;
use crate::text;

/// The widest row of a cellwise operator for which a kernel of its own width beats a sweep.
const WIDEST_CELLWISE_BYTES: u64 = 16 << 10;
/// The widest row that comes through shared memory.
const WIDEST_STAGED_BYTES: u64 = 2048;
/// The narrowest row that its lanes load well by themselves.
const NARROWEST_DIRECT_BYTES: u64 = 512;
/// The largest tile, and what the tiles of a multiprocessor should have on their way.
const TILE_BYTES: u64 = 36 << 10;
const BYTES_IN_FLIGHT: u64 = 72 << 10;
/// The stored entries of a usual row that one lane takes, and its share of each dense row that they bring.
const ENTRIES_OF_A_LANE: u64 = 4;
const FETCHED_BYTES: u64 = 16;
const STAGED_THREADS: u64 = 128;
const DIRECT_THREADS: u64 = 256;
const MOST_LANES: u64 = 512;

pub(super) struct Shape {
    pub lanes: u64,
    pub threads: u64,
    /// The tiles of each operand in shared memory; 0 if lanes load straight from global memory.
    pub stages: u64,
    /// The rows of a tile that one group takes.
    pub turns: u64,
    /// Whether side inputs of several columns lie in shared memory rather than in registers.
    pub shared_sides: bool,
    /// The turns that are interleaved.
    pub unroll: u64,
    /// The stored entries that a lane takes at a time.
    pub batch: u64,
    pub pieces: Option<Pieces>,
    pub registers: u64,
    pub persistent: bool,
}

/// The pass over the pieces of long rows.
pub(super) struct Pieces {
    pub lanes: u64,
    pub threads: u64,
    pub batch: u64,
    pub registers: u64,
}

impl Shape {
    pub fn tile_rows(&self) -> u64 {
        self.threads / self.lanes * self.turns
    }
}

/// What a lane holds for one row.
struct Load {
    /// The cells of the widest vector.
    cells: u64,
    /// Numbers in registers, without the side inputs that may go to shared memory.
    numbers: u64,
    /// The numbers of those side inputs.
    side_numbers: u64,
}

impl Load {
    fn new(draft: &Draft, lanes: u64) -> Self {
        let (fused, needs) = (draft.fused, Needs::new(draft, lanes));
        let count = |form: &Form| form.count(draft);
        let cells = needs.forms.iter().flatten().map(count).max().unwrap_or(1);
        let mut load = Self { cells, numbers: 0, side_numbers: 0 };
        let mut loaded = 0;
        for (index, step) in fused.steps.iter().enumerate() {
            let held: u64 = needs.forms[index].iter().map(count).sum();
            match step.op {
                StepOp::Load(_) if step.per_row => loaded += held,
                StepOp::Load(_) => load.numbers += held,
                StepOp::Project(_) => {
                    let (id, width) = (StepId(index), needs.width(StepId(index)));
                    let side = width * count(&needs.operand_form(id, Form::whole(width), step.args[0]));
                    *(if width == 1 { &mut load.numbers } else { &mut load.side_numbers }) += side;
                    load.numbers += 2 * width;
                }
                StepOp::Reduce(agg) => load.numbers += text::state_numbers(agg),
                _ => {}
            }
        }
        load.numbers += loaded.max(cells);
        for sink in &fused.sinks {
            let cells: u64 = needs.sink_operands(sink.kind).iter().map(|(_, form)| count(form)).product();
            load.numbers += match sink.kind {
                SinkKind::Store(_) | SinkKind::Rows(..) => 0,
                SinkKind::Full(agg, _) => 2 * text::state_numbers(agg),
                SinkKind::Columns(agg, _) => cells * text::state_numbers(agg),
                SinkKind::Cross(..) => cells,
                SinkKind::Entries(_) | SinkKind::Scatter(..) => 0,
            };
        }
        load
    }
}

/// The bytes of one row in the tiles of the operands and of the results.
fn staged_bytes(draft: &Draft) -> (u64, u64) {
    let fused = draft.fused;
    let width = |id: StepId| fused.steps[id.0].width.fixed().unwrap_or(0);
    let loads = draft.loads().filter(|(id, _)| fused.steps[id.0].per_row);
    let stores = fused.sinks.iter().filter_map(|sink| match sink.kind {
        SinkKind::Store(id) if width(id) > 1 => Some(width(id) * draft.real_bytes()),
        _ => None,
    });
    (loads.map(|(id, facts)| width(id) * facts.cell_bytes).sum(), stores.sum())
}

/// Whether a cellwise operator is narrow enough to run as a row kernel.
pub(crate) fn suits_cellwise(draft: &Draft) -> bool {
    let Some(width) = draft.fused.width().fixed() else { return false };
    let widest = if draft.loads().any(|(_, facts)| facts.runs_down()) {
        WIDEST_STAGED_BYTES
    } else {
        WIDEST_CELLWISE_BYTES
    };
    width <= widest / draft.real_bytes() && {
        let load = Load::new(draft, DIRECT_THREADS);
        load.cells <= draft.most_cells().max(4) && draft.registers(load.numbers) <= 128
            || width * draft.real_bytes() <= WIDEST_STAGED_BYTES
    }
}

pub(super) fn choose(draft: &Draft) -> Shape {
    let fused = draft.fused;
    let width = fused.width().fixed().expect("rows on the chip have a fixed width");
    let is_stored =
        |kind: SinkKind| matches!(kind, SinkKind::Store(_) | SinkKind::Rows(..) | SinkKind::Entries(_));
    let gathers = fused.sinks.iter().any(|sink| !is_stored(sink.kind));
    let has_sides = Load::new(draft, WARP).side_numbers > 0;
    let persistent = gathers || has_sides;
    if let Some(entries) = &fused.entries {
        return sparse(draft, entries, persistent);
    }

    let stores = fused.sinks.iter().filter(|sink| matches!(sink.kind, SinkKind::Store(_)));
    let mut views = draft.loads().map(|(_, facts)| facts).chain(stores.map(|sink| draft.facts(sink.target)));
    let row_bytes = width * draft.real_bytes();
    let coalesces = row_bytes >= NARROWEST_DIRECT_BYTES
        && row_bytes.is_multiple_of(WIDEST_ACCESS)
        && !views.any(|facts| facts.runs_down());
    let direct = direct(draft, width, persistent);
    // Few resident blocks that stop at barriers leave memory idle, unless their next rows are already on the way.
    let stalls = persistent && direct.lanes >= DIRECT_THREADS;
    let staging = stalls || row_bytes <= WIDEST_STAGED_BYTES && (has_sides || !coalesces);
    let wide_lanes = (direct.lanes > WARP && row_bytes > WIDEST_STAGED_BYTES).then_some(direct.lanes);
    staging.then(|| staged(draft, wide_lanes, has_sides, persistent)).flatten().unwrap_or(direct)
}

impl Shape {
    fn new(draft: &Draft, lanes: u64, threads: u64, most_registers: u64, persistent: bool) -> Self {
        let load = Load::new(draft, lanes);
        let shared_sides = draft.registers(load.numbers + load.side_numbers) > most_registers;
        let registers = draft.registers(
            load.numbers + if shared_sides { load.side_numbers.min(8) } else { load.side_numbers },
        );
        Self {
            lanes,
            threads,
            stages: 0,
            turns: 1,
            shared_sides,
            unroll: 1,
            batch: 1,
            pieces: None,
            registers,
            persistent,
        }
    }
}

fn staged(draft: &Draft, wide_lanes: Option<u64>, has_sides: bool, persistent: bool) -> Option<Shape> {
    let (loaded, stored) = staged_bytes(draft);
    let row_bytes = (loaded + stored).max(1);
    // A product pays for every lane with a shuffle for each of its columns, so it takes as few lanes as it can.
    let most_cells = draft.most_cells().min(if has_sides { 64 } else { 112 / draft.real_bytes() }.max(16));
    let fits = |&lanes: &u64| {
        let load = Load::new(draft, lanes);
        load.cells <= most_cells
            && draft.registers(load.numbers) <= 168
            && 2 * WARP / lanes * row_bytes <= TILE_BYTES
    };
    let lanes = wide_lanes.or([1, 2, 4, 8, 16].into_iter().find(fits)).unwrap_or(WARP);
    let threads = match lanes {
        _ if lanes > WARP => lanes,
        _ if STAGED_THREADS / lanes * row_bytes > TILE_BYTES => STAGED_THREADS / 2,
        _ => STAGED_THREADS,
    };
    let mut shape = Shape::new(draft, lanes, threads, 216, persistent);

    let resident = draft.arch.resident_blocks(threads, shape.registers, 0);
    let tile = (BYTES_IN_FLIGHT / resident).clamp(TILE_BYTES / 4, TILE_BYTES) >> 10 << 10;
    let groups = threads / lanes;
    // Tiles of a few more rows start at multiples of 16 bytes, whatever the width.
    let aligning = if lanes > WARP { 1 } else { (WIDEST_ACCESS / 2).div_ceil(groups) };
    shape.turns = (tile / (groups * row_bytes)).clamp(1, 16).next_multiple_of(aligning);
    shape.unroll = if resident * threads <= 256 && !shape.shared_sides { shape.turns.min(2) } else { 1 };
    shape.stages = if persistent { 2 } else { 1 };
    let needed = super::statements::write(&mut Draft::new(draft.plan, draft.fused, draft.arch), &shape);
    (needed <= draft.arch.shared_bytes()).then_some(shape)
}

fn direct(draft: &Draft, width: u64, persistent: bool) -> Shape {
    let fits = |&lanes: &u64| {
        let load = Load::new(draft, lanes);
        // It is worth more registers to stay within a warp, and so without barriers, or to keep several blocks resident.
        let most_cells = match lanes {
            ..WARP => 64 / draft.real_bytes(),
            WARP | DIRECT_THREADS.. => 128 / draft.real_bytes(),
            _ => 16,
        };
        load.cells <= draft.most_cells().max(draft.run(width)).min(most_cells)
            && draft.registers(load.numbers + load.side_numbers) <= 144
    };
    let mut sizes = [1, 2, 4, 8, 16].into_iter().chain((WARP..=MOST_LANES).step_by(WARP as usize));
    let lanes = sizes.find(fits).unwrap_or(MOST_LANES);
    Shape::new(draft, lanes, if lanes > WARP { lanes } else { DIRECT_THREADS }, 144, persistent)
}

fn sparse(draft: &Draft, entries: &Entries, persistent: bool) -> Shape {
    let pattern = &draft.plan.patterns[entries.pattern.0];
    let fetched = Needs::new(draft, WARP).fetched();
    let together = fetched.iter().filter(|form| form.lanes > 1).map(|form| form.width).max();
    let most_batch = (draft.most_cells() / 2).clamp(1, 8)
        / fetched.iter().map(|form| form.width.div_ceil(4)).max().unwrap_or(1);
    let most_batch = if together.is_some() { 1 } else { most_batch.max(1) };

    // Neighbouring rows are neighbours in memory in SELL and banded, so there a thread takes a row.
    let by_entries = match together {
        Some(width) => (width * draft.real_bytes()).div_ceil(FETCHED_BYTES).max(2),
        None if entries.formatted && matches!(pattern.format, Format::Sell { .. } | Format::Banded) => 1,
        None => pattern.per_row / ENTRIES_OF_A_LANE,
    };
    let by_width = draft.fused.width().fixed().unwrap_or(1).div_ceil(64 / draft.real_bytes());
    let lanes = by_entries.max(by_width).next_power_of_two().min(WARP);
    let batch = (pattern.per_row / lanes).clamp(1, most_batch);

    let scatters = draft.fused.sinks.iter().any(|sink| matches!(sink.kind, SinkKind::Scatter(..)));
    let threads = if scatters { MOST_LANES } else { STAGED_THREADS };
    let mut shape = Shape::new(draft, lanes, threads, 128, persistent);
    let streams =
        entries.steps.iter().filter(|step| matches!(step.op, EntryOp::Value(_) | EntryOp::Gather(_))).count()
            as u64;
    let numbers = |batch: u64| {
        let rows = Needs::new(draft, lanes).fetched().into_iter();
        let in_flight =
            rows.map(|form| (form.count(draft) * form.lanes * batch).min(32) + form.count(draft)).max();
        batch * streams + in_flight.unwrap_or(0) + together.map_or(0, |_| lanes.min(16))
    };
    let words = draft.real_bytes() / 4;
    shape.pieces = pattern.may_have_long_rows.then(|| {
        let lanes = if together.is_some() { lanes } else { WARP };
        let batch = most_batch.min(PIECE / lanes);
        Pieces { lanes, threads: STAGED_THREADS, batch, registers: draft.registers(numbers(batch)) + batch }
    });
    Shape { batch, registers: shape.registers + numbers(batch) * words + batch, ..shape }
}
