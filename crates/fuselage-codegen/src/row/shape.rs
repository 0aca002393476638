//! Sizes a row kernel: the lanes of a group, the block, and the tiles that bring rows through shared memory.

use fuselage_plan::{ROW_BYTES, SinkKind, StepId, StepOp};

use super::needs::{Form, Needs, TENSOR_LANES};
use crate::draft::Draft;
use crate::gather::WARP;
use crate::operand::WIDEST_ACCESS;

/// The widest row of a cellwise operator for which a kernel of its own width beats a sweep.
const WIDEST_CELLWISE_BYTES: u64 = 16 << 10;
/// The widest row that comes through shared memory.
const WIDEST_STAGED_BYTES: u64 = 2048;
/// The narrowest row that its lanes load well by themselves.
const NARROWEST_DIRECT_BYTES: u64 = 512;
/// The largest tile, and what the tiles of a multiprocessor should have on their way.
const TILE_BYTES: u64 = 36 << 10;
const BYTES_IN_FLIGHT: u64 = 72 << 10;
const STAGED_THREADS: u64 = 128;
const DIRECT_THREADS: u64 = 256;
const MOST_LANES: u64 = 512;
/// The cells of a lane from which tensor cores repay the work that four lanes then repeat on the product.
const LEAST_TENSOR_CELLS: u64 = 8;
const CLUSTER_THREADS: [u64; 2] = [256, 512];
/// A block that has a multiprocessor to itself.
const MOST_THREADS: u64 = 1024;
/// What a lane of a cluster holds.
const CLUSTER_LANE_BYTES: u64 = 176;
/// The registers with which two blocks of the most lanes share a multiprocessor.
const PAIRED_REGISTERS: u64 = 64;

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
    /// The lanes that take stored entries, and how many each takes at a time.
    pub takers: u64,
    pub batch: u64,
    pub pieces: Option<Pieces>,
    pub registers: u64,
    pub most_resident: u64,
    pub persistent: bool,
}

/// The pass over the pieces of long rows.
pub(super) struct Pieces {
    pub lanes: u64,
    pub threads: u64,
    pub takers: u64,
    pub batch: u64,
    pub registers: u64,
}

impl Shape {
    pub fn tile_rows(&self) -> u64 {
        self.threads / self.lanes * self.turns
    }

    /// The blocks that share a row.
    pub fn blocks(&self) -> u64 {
        self.lanes.div_ceil(self.threads)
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
    /// Whether tensor cores compute a product.
    tensors: bool,
}

impl Load {
    fn new(draft: &Draft, lanes: u64) -> Self {
        let (fused, needs) = (draft.fused, Needs::new(draft, lanes));
        let count = |form: &Form| form.count(draft);
        let cells = needs.forms.iter().flatten().map(count).max().unwrap_or(1);
        let mut load = Self { cells, numbers: 0, side_numbers: 0, tensors: false };
        let mut loaded = 0;
        for (index, step) in fused.steps.iter().enumerate() {
            let held: u64 = needs.forms[index].iter().map(count).sum();
            match step.op {
                StepOp::Load(_) if step.per_row => loaded += held,
                StepOp::Load(_) => load.numbers += held,
                StepOp::RowMatMul(_) => {
                    let (id, width) = (StepId(index), needs.width(StepId(index)));
                    let rows = needs.operand_form(id, Form::whole(width), step.args[0]);
                    let tensors = rows.suits_tensors(width, draft);
                    let side = if tensors { 1 } else { width * count(&rows) };
                    load.tensors |= tensors;
                    *(if width == 1 { &mut load.numbers } else { &mut load.side_numbers }) += side;
                    load.numbers += 2 * width;
                }
                StepOp::Reduce(agg) => load.numbers += agg.state_numbers(draft.plan.precision),
                _ => {}
            }
        }
        load.numbers += loaded.max(cells);
        for sink in &fused.sinks {
            let cells: u64 = needs.sink_operands(sink.kind).iter().map(|(_, form)| count(form)).product();
            load.numbers += match sink.kind {
                SinkKind::Store(_) | SinkKind::Rows(..) => 0,
                SinkKind::Full(agg, _) => 2 * agg.state_numbers(draft.plan.precision),
                SinkKind::Columns(agg, _) => cells * agg.state_numbers(draft.plan.precision),
                SinkKind::OuterAccumulate(..) => cells,
                SinkKind::Entries(_) | SinkKind::SpmmAtomic(..) => 0,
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
        return super::sparse_shape::choose(draft, entries, persistent);
    }

    let stores = fused.sinks.iter().filter(|sink| matches!(sink.kind, SinkKind::Store(_)));
    let mut views = draft.loads().map(|(_, facts)| facts).chain(stores.map(|sink| draft.facts(sink.target)));
    let row_bytes = width * draft.real_bytes();
    if row_bytes > ROW_BYTES {
        return clustered(draft, persistent);
    }
    let coalesces = row_bytes >= NARROWEST_DIRECT_BYTES
        && row_bytes.is_multiple_of(WIDEST_ACCESS)
        && !views.any(|facts| facts.runs_down());
    let direct = direct(draft, width, persistent);
    // Few resident blocks that stop at barriers leave memory idle, unless their next rows are already on the way.
    let stalls = persistent && direct.lanes >= DIRECT_THREADS;
    let staging = stalls || row_bytes <= WIDEST_STAGED_BYTES && (has_sides || !coalesces);
    let wide_lanes = (direct.lanes > WARP && row_bytes > WIDEST_STAGED_BYTES).then_some(if stalls {
        MOST_LANES
    } else {
        direct.lanes
    });
    staging.then(|| staged(draft, wide_lanes, has_sides, persistent)).flatten().unwrap_or(direct)
}

impl Shape {
    pub fn new(draft: &Draft, lanes: u64, threads: u64, most_registers: u64, persistent: bool) -> Self {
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
            takers: lanes,
            batch: 1,
            most_resident: u64::MAX,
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
            && draft.registers(load.numbers) <= if load.tensors { 208 } else { 168 }
            && 2 * WARP / lanes * row_bytes <= TILE_BYTES
    };
    let for_tensors = Load::new(draft, TENSOR_LANES);
    let preferred = (for_tensors.tensors && for_tensors.cells >= LEAST_TENSOR_CELLS).then_some(TENSOR_LANES);
    let lanes = wide_lanes.or(preferred.into_iter().chain([1, 2, 4, 8, 16]).find(fits)).unwrap_or(WARP);
    let threads = match lanes {
        _ if lanes > WARP => lanes,
        _ if STAGED_THREADS / lanes * row_bytes > TILE_BYTES => STAGED_THREADS / 2,
        _ => STAGED_THREADS,
    };
    let mut shape = Shape::new(draft, lanes, threads, 248, persistent);

    let resident = draft.arch.resident_blocks(threads, shape.registers, 0);
    // A block that stays waits at two barriers for each tile, so it takes large ones.
    let least = if persistent { TILE_BYTES * 7 / 9 } else { TILE_BYTES / 4 };
    let tile = (BYTES_IN_FLIGHT / resident).clamp(least, TILE_BYTES);
    let groups = threads / lanes;

    shape.turns = (tile / (groups * row_bytes)).clamp(1, 16);
    shape.unroll = if resident * threads <= 256 && !shape.shared_sides { shape.turns.min(2) } else { 1 };
    shape.stages = if persistent { 2 } else { 1 };
    let needed = super::statements::write(&mut Draft::new(draft.plan, draft.fused, draft.arch), &shape);
    (needed <= draft.arch.shared_bytes()).then_some(shape)
}

/// The fewest lanes that hold a row, since each warp pays for each aggregate, in the smallest blocks of which a
/// cluster has enough. The compiler must save registers, so that other clusters load while one computes.
fn clustered(draft: &Draft, persistent: bool) -> Shape {
    let most_blocks = draft.arch.cluster_blocks();
    let (threads, blocks) = (CLUSTER_THREADS.into_iter())
        .flat_map(|threads| (2..=most_blocks).map(move |blocks| (threads, blocks)))
        .find(|(threads, blocks)| {
            Load::new(draft, threads * blocks).numbers * draft.real_bytes() <= CLUSTER_LANE_BYTES
        })
        .unwrap_or((MOST_THREADS, most_blocks));
    Shape { registers: PAIRED_REGISTERS, ..Shape::new(draft, threads * blocks, threads, 0, persistent) }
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
    let threads = if lanes > WARP { lanes } else { DIRECT_THREADS };
    let shape = Shape::new(draft, lanes, threads, 144, persistent);

    // While one block computes, only other blocks keep memory busy. If there is room for few, two of the largest
    // do best, and are worth making the compiler save registers.
    if lanes >= DIRECT_THREADS && !persistent && draft.arch.resident_blocks(lanes, shape.registers, 0) <= 2 {
        let largest = Shape::new(draft, MOST_LANES, MOST_LANES, 144, persistent);
        if largest.registers <= PAIRED_REGISTERS * 9 / 8 {
            return Shape { registers: PAIRED_REGISTERS, ..largest };
        }
    }
    shape
}
