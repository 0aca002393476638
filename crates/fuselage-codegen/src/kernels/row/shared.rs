//! Lays out the shared memory of a row kernel. The configuration is chosen by this layout's size, and the statements
//! take their offsets from it.

use std::collections::HashMap;

use fuselage_ir::Agg;
use fuselage_plan::{NARROW, SinkKind, StepId, StepOp};

use super::config::RowConfig;
use super::needs::{Form, Needs, TENSOR_COLUMNS};
use crate::builder::{Facts, KernelBuilder, MAX_ACCESS_BYTES, State, WARP};

/// The bytes that the banks of shared memory serve at once.
const LINE_BYTES: u64 = 128;

/// The place of an operand's or a result's rows, as `fl::Tile` takes it.
pub(super) struct Tile {
    pub offset: u64,
    pub width: u64,
    pub pitch: u64,
    pub swizzle: u64,
    pub shifts: bool,
    /// Whether its rows are copied as one contiguous run.
    pub as_run: bool,
}

/// The place of a product's side input.
pub(super) struct Side {
    pub offset: u64,
    /// The form of the rows for which it is arranged.
    pub form: Form,
    pub for_tensors: bool,
}

#[derive(Default)]
pub(super) struct SharedLayout {
    /// The tiles of each `Load` step, and of each `Store` sink by its position.
    pub loads: HashMap<StepId, Tile>,
    pub stores: HashMap<usize, Tile>,
    /// The side of each `RowMatMul` step. One that is missing is in registers.
    pub sides: HashMap<StepId, Side>,
    pub bytes: u64,
}

impl SharedLayout {
    pub fn new(builder: &KernelBuilder, config: &RowConfig) -> Self {
        let (fused, precision, real_bytes) = (builder.fused, builder.plan.precision, builder.real_bytes());
        let (needs, mut layout) = (Needs::new(builder, config.lanes), Self::default());
        let (staged, tile_rows) = (config.stages > 0, config.tile_rows());

        // First come the slots through which the warps of one row merge their states.
        let slot_numbers = if config.blocks() > 1 { 2 * Agg::Var.state_numbers(precision) } else { NARROW };
        layout.bytes = if config.lanes > WARP { config.lanes / WARP * slot_numbers * 8 } else { 0 };
        for (id, facts) in builder.loads().filter(|(id, _)| staged && fused.steps[id.0].per_row) {
            let form = *needs.forms[id.0].last().expect("every step is needed");
            let tile = layout.tile(builder, tile_rows, facts, form, config.stages);
            layout.loads.insert(id, tile);
        }
        let is_product = |id: &StepId| matches!(fused.steps[id.0].op, StepOp::RowMatMul(_));
        for id in (0..fused.steps.len()).map(StepId).filter(is_product) {
            let (rows, cols) = (needs.multiplied_form(id), needs.width(id));
            let (lane_bytes, for_tensors) =
                (rows.count(builder) * real_bytes, rows.suits_tensors(cols, builder));
            let (form, bytes) = if for_tensors {
                (rows, lane_bytes * cols.div_ceil(TENSOR_COLUMNS) * WARP)
            } else if config.shared_sides && cols > 1 {
                // Lanes past the end of a short row hold none of its cells, and need no part of the side.
                let lanes = rows.lanes.min(rows.width / builder.run(rows.width));
                (Form { lanes, ..rows }, (lane_bytes * cols).next_multiple_of(MAX_ACCESS_BYTES) * lanes)
            } else {
                continue;
            };
            let offset = layout.reserve(bytes);
            layout.sides.insert(id, Side { offset, form, for_tensors });
        }

        // Partial results are merged after the loop over rows, so their tables reuse the same bytes.
        let mut table_bytes = 0;
        for (index, sink) in fused.sinks.iter().enumerate() {
            let forms: Vec<Form> = needs.sink_operands(sink.kind).into_iter().map(|(_, form)| form).collect();
            let states = match sink.kind {
                SinkKind::Store(_) if staged && forms[0].width > 1 => {
                    let tile = layout.tile(builder, tile_rows, builder.facts(sink.target), forms[0], 1);
                    layout.stores.insert(index, tile);
                    0
                }
                // The groups of a block merge their states; a group that is the whole block has none to merge.
                SinkKind::Columns(..) | SinkKind::OuterAccumulate(..) if config.lanes >= config.threads => 0,
                SinkKind::Columns(..) | SinkKind::OuterAccumulate(..) => {
                    forms.iter().map(|form| form.count(builder) * form.lanes).product()
                }
                SinkKind::SpmmAtomic(..) => {
                    sink.target.shape.rows.fixed().expect("a scattered result fits the chip") * forms[0].width
                }
                SinkKind::TileSums { .. } | SinkKind::ExpSums(_) | SinkKind::Top(..) => {
                    unreachable!("only tiles have these")
                }
                // One widened state for each warp.
                SinkKind::Full(..) => config.threads / WARP * 8 / real_bytes,
                SinkKind::Store(_) | SinkKind::Rows(..) | SinkKind::Entries(_) => 0,
            };
            let numbers = State::of_sink(sink.kind).map_or(0, |state| state.numbers(precision));
            table_bytes = table_bytes.max(states * numbers * real_bytes);
        }
        Self { bytes: layout.bytes.max(table_bytes), ..layout }
    }

    fn reserve(&mut self, bytes: u64) -> u64 {
        let offset = self.bytes.next_multiple_of(LINE_BYTES);
        self.bytes = offset + bytes;
        offset
    }

    /// Reserves `copies` tiles of so many rows of a view, one after the other.
    fn tile(&mut self, builder: &KernelBuilder, rows: u64, facts: Facts, form: Form, copies: u64) -> Tile {
        let (width, piece_cells) = (form.width, MAX_ACCESS_BYTES / facts.cell_bytes);
        let (pack, flat) = (builder.run(width).min(piece_cells), facts.flat_pack(piece_cells) == piece_cells);

        // The groups of a warp have no bank conflict if their rows start an odd number of a group's loads apart.
        // Padding achieves that but slows 16-byte copies down, so rows that are copied so are swizzled instead.
        let line_cells = LINE_BYTES / facts.cell_bytes;
        let group_cells = if facts.runs_down() { pack } else { (form.lanes * pack).min(line_cells) };
        let conflicts = group_cells < line_cells && width.is_multiple_of(2 * group_cells);
        let in_pieces = facts.pack(piece_cells) == piece_cells && width.is_multiple_of(piece_cells);
        let swizzle = if conflicts && in_pieces { group_cells.div_ceil(piece_cells) } else { 0 };
        let pads = !flat && !in_pieces && group_cells < line_cells;
        let pitch = if pads { (width.div_ceil(group_cells) | 1) * group_cells } else { width };
        let (as_run, cells) = (flat && swizzle == 0, rows * pitch);
        let shifts = as_run && !cells.is_multiple_of(line_cells);

        let lines = cells.div_ceil(line_cells) + u64::from(shifts);
        Tile { offset: self.reserve(copies * lines * LINE_BYTES), width, pitch, swizzle, shifts, as_run }
    }
}
