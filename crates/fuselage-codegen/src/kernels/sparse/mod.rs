//! Kernels that walk stored entries. They are row kernels with loops over each row's entries, which `entries` writes.
//! This module chooses the lanes of a row, and the entries that they take at a time.

mod entries;

use fuselage_plan::{Entries, EntryOp, Format, Limits, SinkKind, StepOp};

pub(super) use self::entries::{EntryLoop, EntryWriter, declare};
use super::row::{self, Needs, RowConfig};
use crate::builder::{KernelBuilder, KernelConfig, MAX_ACCESS_BYTES, WARP};
use crate::launch::PiecePass;

const THREADS: u64 = 128;
/// A table for atomics is shared by as many threads as a block can have.
const SCATTER_THREADS: u64 = Limits::BLOCK_THREADS;
/// The stored entries of a usual row that one lane takes.
const ENTRIES_OF_A_LANE: u64 = 4;
/// The lanes that fetch a dense row together: enough to cover a cache line. Each lane costs shuffles, so there
/// are more only if each would hold over `LANE_BYTES` of the row.
const FETCHING_LANES: u64 = 8;
const LANE_BYTES: u64 = 64;
/// The bytes of fetched rows that a lane has in flight.
const FETCHED_BYTES: u64 = 128;
/// The registers with which a lane merges two sparse rows.
const MERGE_REGISTERS: u64 = 12;

fn has_sparse_dots(entries: &Entries) -> bool {
    entries.steps.iter().any(|step| matches!(step.op, EntryOp::SparseDot(..)))
}

pub(super) fn write(builder: &mut KernelBuilder, entries: &Entries) -> KernelConfig {
    let pattern = &builder.plan.patterns[entries.pattern.0];
    let fetched = Needs::new(builder, WARP).fetched();
    let together =
        fetched.iter().filter(|form| form.lanes > 1).map(|form| form.width * builder.real_bytes()).max();
    let widest = fetched.iter().map(|form| form.width * builder.real_bytes()).max().unwrap_or(1);
    let max_batch = match together {
        Some(_) => 1,
        None if has_sparse_dots(entries) => 1,
        None => (builder.max_cells() / 2).min(LANE_BYTES / widest).clamp(1, ENTRIES_OF_A_LANE),
    };

    // Neighbouring rows are neighbours in memory in SELL and banded, so there a thread takes a row.
    let by_entries = match together {
        Some(bytes) => bytes.div_ceil(MAX_ACCESS_BYTES).min(FETCHING_LANES).max(bytes.div_ceil(LANE_BYTES)),
        None if entries.formatted && matches!(pattern.format, Format::Sell { .. } | Format::Banded) => 1,
        None if has_sparse_dots(entries) => pattern.per_row,
        None => pattern.per_row / ENTRIES_OF_A_LANE,
    };
    let by_width = builder.fused.width().fixed().unwrap_or(1).div_ceil(LANE_BYTES / builder.real_bytes());
    let lanes = by_entries.max(by_width).next_power_of_two().min(WARP);
    let batch = (pattern.per_row / lanes).clamp(1, max_batch);
    let cells =
        Needs::new(builder, lanes).fetched().iter().map(|form| form.count(builder)).max().unwrap_or(0);
    let takers = |lanes: u64| match together {
        Some(_) => 1 << (FETCHED_BYTES / (cells * builder.real_bytes())).clamp(2, lanes).ilog2(),
        None => lanes,
    };

    // An entry's own value and one gathered cell fit among the registers that every kernel has.
    let streams =
        entries.steps.iter().filter(|step| matches!(step.op, EntryOp::Value(_) | EntryOp::Gather(_)));
    let further_streams = (streams.count() as u64).saturating_sub(2);
    // Fetched rows are kept for a product, but a dot product alone uses them as they arrive.
    let keeps_rows = builder.fused.steps.iter().any(|step| matches!(step.op, StepOp::Spmm(..)));
    let registers = |batch: u64| {
        let held_rows =
            together.map_or(batch, |_| if keeps_rows { takers(lanes) + 1 } else { takers(lanes) / 2 });
        let merges = if has_sparse_dots(entries) { MERGE_REGISTERS } else { 0 };
        (batch * further_streams + cells * held_rows) * builder.real_bytes() / 4 + merges
    };

    let scatters = builder.fused.sinks.iter().any(|sink| matches!(sink.kind, SinkKind::SpmmAtomic(..)));
    let mut config = RowConfig::new(builder, lanes, THREADS, 128);
    config.registers += registers(batch);
    if lanes > 1 && builder.real_bytes() == 8 {
        // Such lanes use a part of each sector, and lose the rest unless a whole batch is loaded at once.
        config.registers += 2 * batch;
    }
    if scatters {
        let fits = config.registers * SCATTER_THREADS <= Limits::REGISTERS;
        config.threads = if fits { SCATTER_THREADS } else { SCATTER_THREADS / 2 };
    }

    // The first `takers` lanes of a group each take `batch` entries at a time.
    let mut numbers =
        vec![("takers", takers(lanes)), ("batch", batch), ("long_rows", pattern.may_have_long_rows.into())];
    let pieces = pattern.may_have_long_rows.then(|| {
        let lanes = if together.is_some() { lanes } else { WARP };
        let registers = builder.registers(cells) + registers(max_batch);
        numbers.extend([
            ("piece_threads", THREADS),
            ("piece_lanes", lanes),
            ("piece_takers", takers(lanes)),
            ("piece_batch", max_batch),
            ("piece_blocks", builder.limits.resident_blocks(THREADS, registers, 0)),
        ]);
        PiecePass { pattern: entries.pattern, threads: THREADS, lanes }
    });
    let kernel = row::write(builder, &RowConfig { piece_lanes: pieces.map(|pieces| pieces.lanes), ..config });
    numbers.extend(kernel.numbers);
    // A second block's table would take the room of the cache, which the gathered cells need.
    KernelConfig { resident: if scatters { 1 } else { kernel.resident }, pieces, numbers, ..kernel }
}
