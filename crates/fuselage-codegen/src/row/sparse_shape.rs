//! Sizes a kernel that walks stored entries: the lanes of a row, and the entries that they take at a time.

use fuselage_plan::{Entries, EntryOp, Format, SinkKind, StepOp};

use super::needs::Needs;
use super::shape::{Pieces, Shape};
use crate::draft::Draft;
use crate::gather::WARP;
use crate::operand::WIDEST_ACCESS;

const THREADS: u64 = 128;
/// A table for atomics is shared by as many threads as a block can have.
const SCATTER_THREADS: u64 = 1024;
/// The stored entries of a usual row that one lane takes.
const ENTRIES_OF_A_LANE: u64 = 4;
/// Lanes that fetch a dense row together pay for each lane with shuffles. So many cover a line of the cache, and there
/// are more only if each would hold over `LANE_BYTES` of the row.
const FETCHING_LANES: u64 = 8;
const LANE_BYTES: u64 = 64;
/// The bytes of fetched rows that a lane has on their way at once.
const FETCHED_BYTES: u64 = 128;

pub(super) fn choose(draft: &Draft, entries: &Entries, persistent: bool) -> Shape {
    let pattern = &draft.plan.patterns[entries.pattern.0];
    let fetched = Needs::new(draft, WARP).fetched();
    let together =
        fetched.iter().filter(|form| form.lanes > 1).map(|form| form.width * draft.real_bytes()).max();
    let widest = fetched.iter().map(|form| form.width * draft.real_bytes()).max().unwrap_or(1);
    let most_batch = match together {
        Some(_) => 1,
        None => (draft.most_cells() / 2).min(LANE_BYTES / widest).clamp(1, ENTRIES_OF_A_LANE),
    };

    // Neighbouring rows are neighbours in memory in SELL and banded, so there a thread takes a row.
    let by_entries = match together {
        Some(bytes) => bytes.div_ceil(WIDEST_ACCESS).min(FETCHING_LANES).max(bytes.div_ceil(LANE_BYTES)),
        None if entries.formatted && matches!(pattern.format, Format::Sell { .. } | Format::Banded) => 1,
        None => pattern.per_row / ENTRIES_OF_A_LANE,
    };
    let by_width = draft.fused.width().fixed().unwrap_or(1).div_ceil(LANE_BYTES / draft.real_bytes());
    let lanes = by_entries.max(by_width).next_power_of_two().min(WARP);
    let batch = (pattern.per_row / lanes).clamp(1, most_batch);
    let cells = Needs::new(draft, lanes).fetched().iter().map(|form| form.count(draft)).max().unwrap_or(0);
    let takers = |lanes: u64| match together {
        Some(_) => 1 << (FETCHED_BYTES / (cells * draft.real_bytes())).clamp(2, lanes).ilog2(),
        None => lanes,
    };

    // An entry's own value and one gathered cell fit among the registers that every kernel has.
    let streams =
        entries.steps.iter().filter(|step| matches!(step.op, EntryOp::Value(_) | EntryOp::Gather(_)));
    let further_streams = (streams.count() as u64).saturating_sub(2);
    // Fetched rows are kept for a product, but a dot product alone uses them as they arrive.
    let keeps_rows = draft.fused.steps.iter().any(|step| matches!(step.op, StepOp::Spmm(..)));
    let registers = |batch: u64| {
        let held_rows =
            together.map_or(batch, |_| if keeps_rows { takers(lanes) + 1 } else { takers(lanes) / 2 });
        (batch * further_streams + cells * held_rows) * draft.real_bytes() / 4
    };

    let scatters = draft.fused.sinks.iter().any(|sink| matches!(sink.kind, SinkKind::SpmmAtomic(..)));
    let mut shape = Shape::new(draft, lanes, THREADS, 128, persistent);
    shape.registers += registers(batch);
    if lanes > 1 && draft.real_bytes() == 8 {
        // Such lanes use a part of each sector, and lose the rest unless a whole batch is loaded at once.
        shape.registers += 2 * batch;
    }
    if scatters {
        // A second table would take the room of the cache, which the gathered cells need.
        let fits = shape.registers * SCATTER_THREADS <= crate::arch::REGISTERS;
        shape.threads = if fits { SCATTER_THREADS } else { SCATTER_THREADS / 2 };
        shape.most_resident = 1;
    }
    let pieces = pattern.may_have_long_rows.then(|| {
        let lanes = if together.is_some() { lanes } else { WARP };
        Pieces {
            lanes,
            threads: THREADS,
            takers: takers(lanes),
            batch: most_batch,
            registers: draft.registers(cells) + registers(most_batch),
        }
    });
    Shape { takers: takers(lanes), batch, pieces, ..shape }
}
