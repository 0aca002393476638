//! Top-k for a large k, as `shortlist.cuh` has it: a block sweeps along each row, and sorts a list of candidates.

use fuselage_ir::Top;
use fuselage_plan::{Fused, SinkKind, View};

use crate::builder::KernelBuilder;
use crate::builder::Section::{After, Inner, Outer};
use crate::launch::Items;

/// The most cells that a thread takes between two looks at the list's length.
pub(super) const THREAD_CELLS: u64 = 4;
/// A list is cut down when it has twice k entries, but not before it has so many. Each cut raises the bar.
const MIN_CUT_ENTRIES: u64 = 384;
const ENTRY_BYTES: u64 = 16;
/// A longer list lies in scratch memory.
const MAX_SHARED_ENTRIES: u64 = 3071;

/// The list of an operator whose sinks are all top-k of the same cells.
#[derive(Clone, Copy)]
pub(super) struct Shortlist {
    largest: bool,
    k: u64,
    entries: u64,
    /// The length from which it is cut down to k. There is room for one more span.
    limit: u64,
}

impl Shortlist {
    /// Whether an operator has one.
    pub fn is_in(fused: &Fused) -> bool {
        fused.sinks.iter().any(|sink| matches!(sink.kind, SinkKind::Top(..)))
    }

    /// The list of an operator that takes `span` cells at a time.
    pub fn of(fused: &Fused, span: u64) -> Option<Self> {
        let sink = &fused.sinks[0];
        let SinkKind::Top(Top { largest, .. }, _) = sink.kind else { return None };
        let (k, width) = (sink.target.shape.cols.fixed()?, fused.width().fixed().unwrap_or(u64::MAX));
        let limit = (2 * k).max(MIN_CUT_ENTRIES);
        Some(Self { largest, k, entries: (limit + span).min(width), limit })
    }

    fn is_shared(self) -> bool {
        self.entries <= MAX_SHARED_ENTRIES
    }

    /// The list's length comes first, in the room of one entry.
    pub fn shared_bytes(self) -> u64 {
        ENTRY_BYTES * if self.is_shared() { 1 + self.entries } else { 1 }
    }

    pub fn items(self) -> Items {
        Items::WholeRows { scratch_bytes: if self.is_shared() { 0 } else { self.entries * ENTRY_BYTES } }
    }

    /// Writes the statements that fill the list from an array of cells, and sort it.
    pub fn write(self, builder: &mut KernelBuilder, cells: &str) {
        let Self { largest, k, entries, limit } = self;
        let memory = match self.is_shared() {
            true => format!("fl::shared_memory() + {ENTRY_BYTES}"),
            false => format!("{} + blockIdx.x * {}ull", builder.scratch(), entries * ENTRY_BYTES),
        };
        builder.headers.insert("shortlist.cuh");
        builder.line(
            Outer,
            format!("fl::Shortlist<real, {k}, {limit}, {largest}, THREADS> shortlist({memory});"),
        );
        builder.line(Inner, format!("shortlist.add({cells}, span, first);"));
        builder.line(After, "shortlist.finish();");
    }

    /// Writes one result of the sorted list.
    pub fn put(builder: &mut KernelBuilder, top: Top, target: View) {
        let operand = builder.operand(target, true);
        builder.line(
            After,
            format!("shortlist.put<{}>({}, {});", top.positions, operand.at("row", ""), operand.col_stride),
        );
    }
}
