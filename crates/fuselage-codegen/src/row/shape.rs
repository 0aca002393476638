//! Sizes a row kernel: the lanes of a group, the block, and the tiles that bring rows through shared memory.

use fuselage_plan::{SinkKind, StepId, StepOp};

use super::needs::{Form, Needs};
use crate::draft::Draft;
use crate::gather::WARP;
use crate::operand::WIDEST_ACCESS;
use crate::text;

/// The widest row of a cellwise operator for which a kernel of its own width beats a sweep.
const WIDEST_CELLWISE_BYTES: u64 = 16 << 10;
/// The widest row that comes through shared memory.
const WIDEST_STAGED_BYTES: u64 = 2048;
const STAGED_THREADS: u64 = 128;
const DIRECT_THREADS: u64 = 256;
const MOST_THREADS: u64 = 1024;

pub(super) struct Shape {
    pub lanes: u64,
    pub threads: u64,
    /// The tiles of each operand in shared memory; 0 if lanes load straight from global memory.
    pub stages: u64,
    /// The rows of a tile that one group takes.
    pub turns: u64,
    /// Whether side inputs of several columns lie in shared memory rather than in registers.
    pub shared_sides: bool,
    pub registers: u64,
    pub persistent: bool,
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
        let (fused, needs) = (draft.fused, Needs::new(draft.fused, lanes));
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
    let width = draft.fused.width().fixed().expect("rows on the chip have a fixed width");
    let row_bytes = width * draft.real_bytes();
    let gathers =
        draft.fused.sinks.iter().any(|sink| !matches!(sink.kind, SinkKind::Store(_) | SinkKind::Rows(..)));
    let strided = draft.loads().any(|(_, facts)| facts.runs_down())
        || draft
            .fused
            .sinks
            .iter()
            .any(|sink| matches!(sink.kind, SinkKind::Store(_)) && draft.facts(sink.target).runs_down());
    let has_sides = Load::new(draft, WARP).side_numbers > 0;
    let coalesces = row_bytes >= 512 && row_bytes.is_multiple_of(WIDEST_ACCESS) && !strided && !has_sides;
    let wants_staging = row_bytes <= WIDEST_STAGED_BYTES && !coalesces;
    let mut shape =
        wants_staging.then(|| staged(draft, gathers)).flatten().unwrap_or_else(|| direct(draft, width));
    shape.persistent = gathers || has_sides || shape.stages > 1;
    shape
}

fn staged(draft: &Draft, gathers: bool) -> Option<Shape> {
    let (loaded, stored) = staged_bytes(draft);
    let threads = STAGED_THREADS;
    let fits = |&lanes: &u64| {
        let load = Load::new(draft, lanes);
        load.cells <= draft.most_cells()
            && draft.registers(load.numbers) <= 168
            && threads / lanes * (loaded + stored) <= 32 << 10
    };
    let lanes = [1, 2, 4, 8, 16].into_iter().find(fits).unwrap_or(WARP);
    let load = Load::new(draft, lanes);
    let groups = threads / lanes;
    let tile = 16 << 10;
    let turns =
        (tile / (groups * (loaded + stored)).max(1)).clamp(1, 16).next_multiple_of(8u64.div_ceil(groups));
    let stages = if gathers { 2 } else { 1 };
    let shared_sides =
        draft.registers(load.numbers + load.side_numbers) > 216;
    let registers = draft.registers(load.numbers + if shared_sides { 8 } else { load.side_numbers });
    let shape = Shape { lanes, threads, stages, turns, shared_sides, registers, persistent: true };
    let needed = super::statements::write(&mut Draft::new(draft.plan, draft.fused, draft.arch), &shape);
    (needed <= draft.arch.shared_bytes()).then_some(shape)
}

fn direct(draft: &Draft, width: u64) -> Shape {
    let fits = |&lanes: &u64| {
        let load = Load::new(draft, lanes);
        let most_bytes = if lanes == WARP { 128 } else { 64 };
        load.cells <= draft.most_cells().max(draft.run(width))
            && load.cells * draft.real_bytes() <= most_bytes
            && draft.registers(load.numbers + load.side_numbers) <= 128
    };
    let mut sizes = [1, 2, 4, 8, 16].into_iter().chain((WARP..=MOST_THREADS / 2).step_by(WARP as usize));
    let lanes = sizes.find(fits).unwrap_or(MOST_THREADS / 2);
    let load = Load::new(draft, lanes);
    let threads = if lanes > WARP { lanes } else { DIRECT_THREADS };
    let shared_sides =
        draft.registers(load.numbers + load.side_numbers) > 128;
    let registers = draft.registers(load.numbers + if shared_sides { 8 } else { load.side_numbers });
    Shape { lanes, threads, stages: 0, turns: 1, shared_sides, registers, persistent: true }
}
