//! Sizes a row kernel: the lanes of a group, the block, and the tiles that bring rows through shared memory.

use fuselage_ir::Dim;
use fuselage_plan::{Limits, Residence, SinkKind, StepId, StepOp};

use super::needs::{Form, Needs, TENSOR_LANES};
use super::shared::SharedLayout;
use crate::builder::{KernelBuilder, MAX_ACCESS_BYTES, State, WARP};

/// The widest row of a cellwise operator for which a kernel of its own width beats a sweep.
const MAX_CELLWISE_BYTES: u64 = 16 << 10;
/// The widest row that comes through shared memory.
const MAX_STAGED_BYTES: u64 = 2048;
/// The narrowest row whose loads from global memory coalesce.
const MIN_DIRECT_BYTES: u64 = 512;
const MIN_GATHERED_BYTES: u64 = 32;
/// The largest tile, and the bytes that a multiprocessor must have in flight to keep memory busy.
const TILE_BYTES: u64 = 36 << 10;
const BYTES_IN_FLIGHT: u64 = 72 << 10;
const STAGED_THREADS: u64 = 128;
const DIRECT_THREADS: u64 = 256;
const MAX_LANES: u64 = 512;
/// With tensor cores, four lanes repeat all work on the product. That pays only if each holds this many cells.
const MIN_TENSOR_CELLS: u64 = 8;
const CLUSTER_THREADS: [u64; 2] = [256, 512];
/// What a lane of a cluster holds.
const CLUSTER_LANE_BYTES: u64 = 176;
/// The registers of a thread with which two blocks of `MAX_LANES` fit on a multiprocessor.
const PAIRED_REGISTERS: u64 = Limits::REGISTERS / (2 * MAX_LANES);

#[derive(Clone, Copy, Default)]
pub(crate) struct RowConfig {
    /// The lanes of a group, which owns a row.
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
    /// The lanes that take each piece of a long sparse row, if there may be any.
    pub piece_lanes: Option<u64>,
    pub registers: u64,
    pub persistent: bool,
}

/// What a lane holds for one row.
struct LaneLoad {
    /// The cells of the widest vector.
    cells: u64,
    /// Numbers in registers, without the side inputs that may go to shared memory.
    numbers: u64,
    /// The numbers of those side inputs.
    side_numbers: u64,
    /// Whether tensor cores compute a product.
    tensors: bool,
}

impl LaneLoad {
    fn new(builder: &KernelBuilder, lanes: u64) -> Self {
        use StepOp::*;
        let (fused, needs) = (builder.fused, Needs::new(builder, lanes));
        let count = |form: &Form| form.count(builder);
        let cells = needs.forms.iter().flatten().map(count).max().unwrap_or(1);
        let mut load = Self { cells, numbers: 0, side_numbers: 0, tensors: false };
        let mut loaded = 0;
        for (index, step) in fused.steps.iter().enumerate() {
            let held: u64 = needs.forms[index].iter().map(count).sum();
            match step.op {
                Load(_) | Take(_) if step.per_row => loaded += held,
                Load(_) | Take(_) => load.numbers += held,
                RowMatMul(_) => {
                    let (rows, width) = (needs.multiplied_form(StepId(index)), needs.width(StepId(index)));
                    let tensors = rows.suits_tensors(width, builder);
                    let side = if tensors { 1 } else { width * count(&rows) };
                    load.tensors |= tensors;
                    *(if width == 1 { &mut load.numbers } else { &mut load.side_numbers }) += side;
                    load.numbers += 2 * width;
                }
                Reduce(agg) => load.numbers += agg.state_numbers(builder.plan.precision),
                // These are temporaries, for which one vector is counted below.
                Literal(_) | ScalarArg(_) | DimSize(_) | RowIndex | ColumnIndex | Map(_) | Broadcast => {}
                Random { .. } => {}
                Slice(_) | Concat | Lookup(_) | TileMatMul { .. } | EntryReduce(..) | Spmm(..) => {}
            }
        }
        load.numbers += loaded.max(cells);
        for sink in &fused.sinks {
            let cells: u64 = needs.sink_operands(sink.kind).iter().map(|(_, form)| count(form)).product();
            load.numbers += match sink.kind {
                SinkKind::Store(_) | SinkKind::Rows(..) => 0,
                SinkKind::Full(agg, _) => 2 * agg.state_numbers(builder.plan.precision),
                SinkKind::Columns(agg, _) => cells * agg.state_numbers(builder.plan.precision),
                SinkKind::OuterAccumulate(..) => cells,
                SinkKind::Entries(_) | SinkKind::SpmmAtomic(..) => 0,
                SinkKind::TileSums { .. } | SinkKind::ExpSums(_) | SinkKind::Top(..) => {
                    unreachable!("only tiles have these")
                }
            };
        }
        load
    }
}

/// The bytes of one row in the tiles of all operands and results.
fn staged_bytes(builder: &KernelBuilder) -> u64 {
    let fused = builder.fused;
    let width = |id: StepId| fused.steps[id.0].width.fixed().unwrap_or(0);
    let loads = builder.loads().filter(|(id, _)| fused.steps[id.0].per_row);
    let stores = fused.sinks.iter().filter(|sink| matches!(sink.kind, SinkKind::Store(_)));
    let stored: u64 = stores.flat_map(|sink| sink.kind.steps()).map(width).filter(|&width| width > 1).sum();
    loads.map(|(id, facts)| width(id) * facts.cell_bytes).sum::<u64>() + stored * builder.real_bytes()
}

/// Whether a cellwise operator is narrow enough to run as a row kernel.
pub(crate) fn suits_cellwise(builder: &KernelBuilder) -> bool {
    let Some(width) = builder.fused.width().fixed() else { return false };
    let widest = if builder.loads().any(|(_, facts)| facts.runs_down()) {
        MAX_STAGED_BYTES
    } else {
        MAX_CELLWISE_BYTES
    };
    width <= widest / builder.real_bytes() && {
        let load = LaneLoad::new(builder, DIRECT_THREADS);
        load.cells <= builder.max_cells().max(4) && builder.registers(load.numbers) <= 128
            || width * builder.real_bytes() <= MAX_STAGED_BYTES
    }
}

impl RowConfig {
    /// The configuration for a dense operator.
    pub fn choose(builder: &KernelBuilder) -> Self {
        let fused = builder.fused;
        let width = fused.width().fixed().expect("rows on the chip have a fixed width");
        let row_bytes = width * builder.real_bytes();
        if builder.plan.target.residence(row_bytes) == Residence::Cluster {
            return Self::clustered(builder);
        }
        let stores = fused.sinks.iter().filter(|sink| matches!(sink.kind, SinkKind::Store(_)));
        let mut views =
            builder.loads().map(|(_, facts)| facts).chain(stores.map(|sink| builder.facts(sink.target)));
        // A gather waits twice for memory, which only many resident warps hide.
        let min_bytes = if fused.takes.is_empty() { MIN_DIRECT_BYTES } else { MIN_GATHERED_BYTES };
        let coalesces = row_bytes >= min_bytes
            && row_bytes.is_multiple_of(MAX_ACCESS_BYTES)
            && !views.any(|facts| facts.runs_down());
        let direct = Self::direct(builder, width);
        // A few large blocks that wait at barriers leave memory idle, unless they prefetch their next rows.
        let stalls = direct.persistent && direct.lanes >= DIRECT_THREADS;
        let staging = stalls || row_bytes <= MAX_STAGED_BYTES && (has_sides(builder) || !coalesces);
        let wide_lanes = if stalls { MAX_LANES } else { direct.lanes };
        let wide_lanes = (direct.lanes > WARP && row_bytes > MAX_STAGED_BYTES).then_some(wide_lanes);
        staging.then(|| Self::staged(builder, wide_lanes)).flatten().unwrap_or(direct)
    }

    /// A configuration without tiles. Side inputs go to shared memory if a thread would otherwise need over
    /// `max_registers`, and they fit there. Apart from them it needs only slots and a table that every block has room for.
    pub fn new(builder: &KernelBuilder, lanes: u64, threads: u64, max_registers: u64) -> Self {
        let LaneLoad { numbers, side_numbers, .. } = LaneLoad::new(builder, lanes);
        let across_rows = |kind| State::of_sink(kind).is_some() && !matches!(kind, SinkKind::Rows(..));
        let persistent = builder.fused.sinks.iter().any(|sink| across_rows(sink.kind)) || has_sides(builder);
        let registers = builder.registers(numbers + side_numbers);
        let plain = Self { lanes, threads, turns: 1, unroll: 1, registers, persistent, ..Self::default() };
        let fewer_registers = builder.registers(numbers + side_numbers.min(8));
        let shared = Self { shared_sides: true, registers: fewer_registers, ..plain };
        if registers > max_registers && shared.fits(builder) { shared } else { plain }
    }

    pub fn tile_rows(&self) -> u64 {
        self.threads / self.lanes * self.turns
    }

    /// The blocks that share a row.
    pub fn blocks(&self) -> u64 {
        self.lanes.div_ceil(self.threads)
    }

    fn fits(&self, builder: &KernelBuilder) -> bool {
        SharedLayout::new(builder, self).bytes <= builder.limits.block_shared_bytes
    }

    /// Rows come through tiles in shared memory. None if not even the smallest tiles fit.
    fn staged(builder: &KernelBuilder, wide_lanes: Option<u64>) -> Option<Self> {
        let row_bytes = staged_bytes(builder).max(1);
        // A product costs each lane a shuffle for each of its columns, so it takes as few lanes as it can.
        let max_cells = if has_sides(builder) { 64 } else { (112 / builder.real_bytes()).max(16) };
        let suits = |&lanes: &u64| {
            let load = LaneLoad::new(builder, lanes);
            load.cells <= builder.max_cells().min(max_cells)
                && builder.registers(load.numbers) <= if load.tensors { 208 } else { 168 }
                && 2 * WARP / lanes * row_bytes <= TILE_BYTES
        };
        let for_tensors = LaneLoad::new(builder, TENSOR_LANES);
        let preferred =
            (for_tensors.tensors && for_tensors.cells >= MIN_TENSOR_CELLS).then_some(TENSOR_LANES);
        let lanes = wide_lanes.or(preferred.into_iter().chain([1, 2, 4, 8, 16]).find(suits)).unwrap_or(WARP);
        let threads = match lanes {
            _ if lanes > WARP => lanes,
            _ if STAGED_THREADS / lanes * row_bytes > TILE_BYTES => STAGED_THREADS / 2,
            _ => STAGED_THREADS,
        };
        let mut config = Self::new(builder, lanes, threads, 248);

        let resident = builder.limits.resident_blocks(threads, config.registers, 0);
        // A persistent block waits at two barriers for each tile, so it takes large ones.
        let min_tile_bytes = if config.persistent { TILE_BYTES * 7 / 9 } else { TILE_BYTES / 4 };
        let tile_bytes = (BYTES_IN_FLIGHT / resident).clamp(min_tile_bytes, TILE_BYTES);
        config.turns = (tile_bytes / (threads / lanes * row_bytes)).clamp(1, 16);
        config.stages = if config.persistent { 2 } else { 1 };
        while !config.fits(builder) {
            match config.turns {
                2.. => config.turns -= 1,
                _ if config.threads > lanes.max(WARP) => config.threads /= 2,
                _ => return None,
            }
        }
        let interleaves = resident * threads <= 256 && !config.shared_sides;
        Some(Self { unroll: if interleaves { config.turns.min(2) } else { 1 }, ..config })
    }

    /// A cluster of blocks holds each row. Every warp takes part in every aggregate, so it has as few lanes as can
    /// hold the row. Registers are capped, so that other clusters load while one computes.
    fn clustered(builder: &KernelBuilder) -> Self {
        let max_blocks = builder.limits.cluster_blocks;
        let holds_row =
            |lanes| LaneLoad::new(builder, lanes).numbers * builder.real_bytes() <= CLUSTER_LANE_BYTES;
        let (threads, blocks) = (CLUSTER_THREADS.into_iter())
            .flat_map(|threads| (2..=max_blocks).map(move |blocks| (threads, blocks)))
            .find(|(threads, blocks)| holds_row(threads * blocks))
            .unwrap_or((Limits::BLOCK_THREADS, max_blocks));
        Self { registers: PAIRED_REGISTERS, ..Self::new(builder, threads * blocks, threads, 0) }
    }

    /// Lanes load their cells straight from global memory.
    fn direct(builder: &KernelBuilder, width: u64) -> Self {
        let suits = |&lanes: &u64| {
            let load = LaneLoad::new(builder, lanes);
            // More cells a lane are allowed where that avoids barriers (one warp) or keeps several blocks resident.
            let max_cells = match lanes {
                ..WARP => 64 / builder.real_bytes(),
                WARP | DIRECT_THREADS.. => 128 / builder.real_bytes(),
                _ => 16,
            };
            load.cells <= builder.max_cells().max(builder.run(width)).min(max_cells)
                && builder.registers(load.numbers + load.side_numbers) <= 144
        };
        let mut sizes = [1, 2, 4, 8, 16].into_iter().chain((WARP..=MAX_LANES).step_by(WARP as usize));
        let lanes = sizes.find(suits).unwrap_or(MAX_LANES);
        let config = Self::new(builder, lanes, if lanes > WARP { lanes } else { DIRECT_THREADS }, 144);

        // While one block computes, only other blocks keep memory busy. If at most two fit, two of the largest do
        // best, even if the compiler must then save registers.
        let resident = builder.limits.resident_blocks(lanes, config.registers, 0);
        if lanes >= DIRECT_THREADS && !config.persistent && resident <= 2 {
            let largest = Self::new(builder, MAX_LANES, MAX_LANES, 144);
            if largest.registers <= PAIRED_REGISTERS * 9 / 8 {
                return Self { registers: PAIRED_REGISTERS, ..largest };
            }
        }
        config
    }
}

/// Whether the operator multiplies by a side input of several columns.
fn has_sides(builder: &KernelBuilder) -> bool {
    builder.fused.steps.iter().any(|step| matches!(step.op, StepOp::RowMatMul(_)) && step.width != Dim::ONE)
}
