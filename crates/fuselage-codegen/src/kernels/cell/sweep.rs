//! Chooses the order in which a cellwise kernel visits its cells, and sizes its tiles.

use fuselage_ir::Dim;
use fuselage_plan::{SinkKind, StepId, StepOp};

use super::{Shortlist, THREADS};
use crate::builder::{Facts, KernelBuilder, MAX_ACCESS_BYTES, WARP};
use crate::kernels::row;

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
    pub fn choose(builder: &KernelBuilder) -> Option<Self> {
        let fused = builder.fused;
        let has = |wanted: fn(SinkKind) -> bool| fused.sinks.iter().any(|sink| wanted(sink.kind));
        let by_columns = has(|kind| matches!(kind, SinkKind::Columns(..)));
        let by_axis = by_columns || has(|kind| matches!(kind, SinkKind::Rows(..) | SinkKind::ExpSums(_)));
        if Shortlist::is_in(fused) {
            Some(Self::Across)
        } else if !by_axis && is_flat(builder) {
            Some(Self::Flat)
        } else if row::suits_cellwise(builder) {
            None
        } else if by_columns {
            Some(Self::Down)
        } else if !by_axis && builder.loads().any(|(_, facts)| facts.runs_down()) {
            Some(Self::tiles(builder).unwrap_or(Self::Across))
        } else {
            Some(Self::Across)
        }
    }

    /// The largest tiles that fit a block's shared memory, unless there are too many operands for any.
    fn tiles(builder: &KernelBuilder) -> Option<Self> {
        let fitting = TILE_BYTES / matrices(builder).map(|(_, facts)| facts.cell_bytes).sum::<u64>();
        let cells = TILE_CELLS.min(1 << fitting.ilog2());
        let fits = |sweep: &Self| sweep.shared_layout(builder).1 <= builder.limits.block_shared_bytes;
        [cells, cells / 2].into_iter().filter_map(|cells| Self::tiles_of(builder, cells)).find(fits)
    }

    fn tiles_of(builder: &KernelBuilder, cells: u64) -> Option<Self> {
        let rows =
            builder.fused.rows.fixed().map_or(u64::MAX, u64::next_power_of_two).clamp(THREADS / WARP, 64);
        let rows = rows.min(cells / WARP);
        let rounds = || (cells / rows / WARP).min(builder.max_cells());
        (rows >= THREADS / WARP).then(|| Self::Tiles { rows, cols: rounds() * WARP })
    }

    /// The cells from one row of a tile to the next. An odd pitch avoids bank conflicts along rows and columns.
    pub fn pitch(cols: u64) -> u64 {
        cols + 1
    }

    /// The offset of each operand's tile in shared memory, and the bytes of all.
    pub fn shared_layout(self, builder: &KernelBuilder) -> (Vec<(StepId, u64)>, u64) {
        let (mut offsets, mut end) = (Vec::new(), 0);
        if let Self::Tiles { rows, cols } = self {
            for (id, facts) in matrices(builder) {
                offsets.push((id, end));
                end += (rows * Self::pitch(cols) * facts.cell_bytes).next_multiple_of(MAX_ACCESS_BYTES);
            }
        }
        (offsets, end)
    }
}

fn matrices(builder: &KernelBuilder) -> impl Iterator<Item = (StepId, Facts)> {
    builder.loads().filter(|(_, facts)| !facts.view.shape.is_vector())
}

/// Whether no operand needs to know where a row ends.
fn is_flat(builder: &KernelBuilder) -> bool {
    let fused = builder.fused;
    let stores = fused.sinks.iter().filter(|sink| matches!(sink.kind, SinkKind::Store(_)));
    let mut views =
        builder.loads().map(|(_, facts)| facts).chain(stores.map(|sink| builder.facts(sink.target)));
    let (rows, cols) = (fused.rows, fused.width());
    rows == Dim::ONE
        || cols == Dim::ONE
        || fused.steps.iter().all(|step| match step.op {
            StepOp::RowIndex | StepOp::ColumnIndex | StepOp::Lookup(_) => false,
            StepOp::Take(_) | StepOp::Random { .. } => !step.per_row && step.width == Dim::ONE,
            _ => true,
        }) && views.all(|facts| {
            let shape = (facts.view.shape.rows, facts.view.shape.cols);
            shape == (Dim::ONE, Dim::ONE) || shape == (rows, cols) && facts.is_packed
        })
}
