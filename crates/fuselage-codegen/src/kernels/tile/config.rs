//! Chooses how a Tile kernel multiplies, and the size of its tiles and blocks.

use std::collections::HashSet;

use fuselage_ir::{Dim, Precision, Storage};
use fuselage_plan::{
    Limits, MAX_HELD_INNER, MAX_PLAIN_SIDE, MAX_WHOLE_ROW, SinkKind, StepOp, SumsForm, View,
};

use crate::builder::{KernelBuilder, MAX_ACCESS_BYTES, WARP};

/// Up to this inner width, plain arithmetic beats the tensor cores.
const MAX_PLAIN_INNER: u64 = 4;
/// The warps that multiply together.
const WARP_GROUP: u64 = 4;
/// The most registers that a thread is planned to use, and how many more may lie in memory.
const MAX_REGISTERS: u64 = 248;
const SPILLED_REGISTERS: u64 = 56;

/// A way to multiply on the tensor cores, as in `fragments.cuh`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Method {
    pub name: &'static str,
    /// The inner positions that a lane gives to one step.
    pub run: u64,
    /// The registers that a lane's run takes once it is converted.
    words: u64,
    /// The steps of a chunk, where the inner width is too large to hold.
    chunk_steps: u64,
}

impl Method {
    const DOUBLES: Self = Self { name: "fl::Doubles", run: 2, words: 4, chunk_steps: 2 };
    const SPLIT_FLOATS: Self = Self { name: "fl::SplitFloats", run: 2, words: 4, chunk_steps: 8 };
    const F16: Self = Self { name: "fl::Halves<fl::Word::F16>", run: 4, words: 2, chunk_steps: 4 };
    const BF16: Self = Self { name: "fl::Halves<fl::Word::BF16>", ..Self::F16 };

    /// The method for a product that makes tiles, or none for plain arithmetic. It depends only on the operands, so
    /// that all kernels which compute this product agree in every bit.
    pub fn of_source(
        builder: &KernelBuilder,
        [left, right]: [View; 2],
        centres: [Option<View>; 2],
    ) -> Option<Self> {
        let storages = [left, right].map(|view| builder.plan.buffers[view.buffer.0].storage);
        (builder.limits.tensor_cores && width(left) > MAX_PLAIN_INNER).then(|| {
            match (builder.plan.precision, storages) {
                (precision, _) if centres != [None; 2] => Self::of_precision(precision),
                (Precision::F32, [Storage::F16, Storage::F16]) => Self::F16,
                (Precision::F32, [Storage::Bf16, Storage::Bf16]) => Self::BF16,
                (precision, _) => Self::of_precision(precision),
            }
        })
    }

    /// The same for a product that consumes tiles.
    pub fn of_sink(builder: &KernelBuilder, side: View) -> Option<Self> {
        (width(side) > MAX_PLAIN_SIDE).then(|| Self::of_precision(builder.plan.precision))
    }

    pub fn of_precision(precision: Precision) -> Self {
        if precision == Precision::F64 { Self::DOUBLES } else { Self::SPLIT_FLOATS }
    }
}

/// The columns of a product's operand.
pub(super) fn width(view: View) -> u64 {
    view.shape.cols.fixed().expect("the operands of a tile's products have a fixed width")
}

/// The sizes of a Tile kernel.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    /// The rows of a tile in which a lane has cells.
    pub rows: u64,
    /// A lane's cells in each of those rows.
    pub cells: u64,
    pub warps: u64,
    /// The blocks on one multiprocessor.
    pub blocks: u64,
    /// Whether one tile holds whole rows. A block then stages its operands once, for all of its bands.
    pub whole_rows: bool,
    /// Whether the inner width is taken in chunks.
    chunked: bool,
}

/// Candidates as rows, cells, warps and blocks, the fastest first on an H200 as long as their registers suffice.
const FLOAT_SHAPES: &[[u64; 4]] = &[[4, 8, 4, 4], [4, 16, 4, 2], [2, 8, 8, 2], [2, 16, 8, 1], [2, 8, 8, 1]];
const DOUBLE_SHAPES: &[[u64; 4]] = &[[2, 8, 4, 3], [2, 4, 4, 3], [2, 8, 12, 1], [2, 8, 8, 1]];
/// Before those, more rows pay up to this inner width, and more blocks where a second product shares the tensor cores.
const MAX_TALL_DOUBLES_INNER: u64 = 16;
const TALL_DOUBLES_SHAPE: [u64; 4] = [4, 4, 4, 3];
const TWO_DOUBLE_PRODUCTS_SHAPE: [u64; 4] = [2, 4, 4, 4];
/// The cellwise instructions up to which a kernel has registers to spare for a third group of warps.
const MAX_LIGHT_INSTRUCTIONS: u64 = 16;
/// Each tile reads a chunked left operand again, so wide tiles pay.
const CHUNKED_SHAPES: &[[u64; 4]] = &[[2, 32, 8, 1], [2, 16, 8, 1], [2, 8, 8, 1]];
const WHOLE_ROW_SHAPES: &[[u64; 4]] = &[[2, 16, 4, 4], [2, 16, 4, 3], [2, 16, 4, 2]];
/// The last resort. Its three staged operands of at most 16 fragments fit every card that has tensor cores.
const SMALLEST_SHAPE: [u64; 4] = [2, 4, 8, 1];

impl Shape {
    pub fn choose(builder: &KernelBuilder) -> Self {
        let chunked = builder.fused.tile_widths().0 > MAX_HELD_INNER;
        let shape = |[rows, cells, warps, blocks]: [u64; 4], whole_rows| {
            Self { rows, cells, warps, blocks, whole_rows, chunked }.within(builder)
        };
        let first_fit = |candidates: &[[u64; 4]], whole_rows| {
            candidates.iter().map(|&sizes| shape(sizes, whole_rows)).find(|shape| shape.fits(builder))
        };
        let is_narrow = builder.fused.width().fixed().is_some_and(|cols| cols <= MAX_WHOLE_ROW);
        if is_narrow && let Some(shape) = first_fit(WHOLE_ROW_SHAPES, true) {
            return shape;
        }
        if builder.fused.needs_whole_rows() {
            return shape(WHOLE_ROW_SHAPES[2], true);
        }
        let (inner, side) = builder.fused.tile_widths();
        let candidates = match builder.plan.precision {
            _ if chunked => CHUNKED_SHAPES,
            Precision::F32 => FLOAT_SHAPES,
            Precision::F64 if inner <= MAX_TALL_DOUBLES_INNER => {
                &[&[TALL_DOUBLES_SHAPE], DOUBLE_SHAPES].concat()
            }
            Precision::F64 if side > MAX_PLAIN_SIDE => {
                &[&[TWO_DOUBLE_PRODUCTS_SHAPE], DOUBLE_SHAPES].concat()
            }
            Precision::F64 => DOUBLE_SHAPES,
        };
        first_fit(candidates, false).unwrap_or(shape(SMALLEST_SHAPE, false))
    }

    /// The shape, cut down to a matrix that has few rows or columns.
    fn within(mut self, builder: &KernelBuilder) -> Self {
        // A row count of the smallest class may be tiny, so it gets the smallest block.
        let rows = match builder.fused.rows {
            Dim::Fixed(rows) => rows,
            rows if builder.plan.is_few(rows) => 1,
            _ => u64::MAX,
        };
        if rows < self.height() {
            self.rows = 2;
            self.warps = self.warps.min(rows.div_ceil(16).next_multiple_of(WARP_GROUP));
            self.blocks = if self.warps == WARP_GROUP { self.blocks.max(2) } else { 1 };
        }
        let cols = builder.fused.width().fixed().unwrap_or(u64::MAX).min(self.width());
        let (cells, run) = (cols.div_ceil(4), MAX_ACCESS_BYTES / builder.real_bytes());
        Self {
            cells: if self.whole_rows {
                cells.next_multiple_of(run)
            } else {
                cells.next_power_of_two().max(4)
            },
            ..self
        }
    }

    pub fn height(self) -> u64 {
        self.warps * 8 * self.rows
    }

    pub fn width(self) -> u64 {
        4 * self.cells
    }

    /// The steps in one chunk of a product that makes tiles.
    pub fn steps(self, method: Method, inner: u64) -> u64 {
        inner.div_ceil(4 * method.run).min(if self.chunked { method.chunk_steps } else { u64::MAX })
    }

    /// The shared memory for so many fragments for each 8 columns of a tile.
    fn fragment_bytes(self, method: Method, fragments: u64) -> u64 {
        self.cells / 2 * fragments * WARP * method.words * 4
    }

    /// The shared memory of the right operand of a product that makes tiles. It has two buffers unless it never changes.
    pub fn source_bytes(self, method: Method, inner: u64) -> u64 {
        let steps = self.steps(method, inner);
        let stays = self.whole_rows && inner <= steps * 4 * method.run;
        self.fragment_bytes(method, steps) * if stays { 1 } else { 2 }
    }

    /// The same for a side of `cols` columns.
    pub fn side_bytes(self, method: Method, cols: u64) -> u64 {
        self.fragment_bytes(method, cols.div_ceil(8)) * if self.whole_rows { 1 } else { 2 }
    }

    /// The shared memory through which a tile goes into a cross product.
    pub fn cross_bytes(self, method: Method) -> u64 {
        self.fragment_bytes(method, self.height() / 8)
    }

    fn fits(self, builder: &KernelBuilder) -> bool {
        let (fused, words) = (builder.fused, builder.real_bytes() / 4);
        let tile = self.rows * self.cells * words;
        // The registers that last from tile to tile, and the tiles that are alive at once.
        let (mut lasting, mut tiles, mut shared_bytes) = (20 + 4 * (words - 1), 0, 0);
        // The registers of the next tile's share of a staged operand, as so many words over all warps.
        let ahead = |words: u64| if self.whole_rows && !self.chunked { 0 } else { words / self.warps };
        for step in &fused.steps {
            match step.op {
                StepOp::TileMatMul { left, right, centres, .. } => {
                    tiles += 1;
                    let Some(method) = Method::of_source(builder, [left, right], centres) else {
                        lasting += self.rows * width(left) * words;
                        continue;
                    };
                    let steps = self.steps(method, width(left));
                    let raw = (method.run * builder.facts(right).cell_bytes).div_ceil(4);
                    lasting += self.rows * steps * (method.words + u64::from(self.chunked) * raw);
                    lasting += ahead(self.cells / 2 * steps * raw);
                    // A second chain of floats needs sums of its own.
                    tiles += u64::from(words == 1 && width(left) > 64);
                    shared_bytes += self.source_bytes(method, width(left));
                }
                StepOp::Load(view) => tiles += u64::from(!view.shape.is_vector() && !self.whole_rows),
                _ => {}
            }
        }
        // The values and the positions of the same best cells share a list.
        let mut lists = HashSet::new();
        for sink in &fused.sinks {
            match sink.kind {
                SinkKind::Top(top, step) if lists.insert((top.largest, step, width(sink.target))) => {
                    lasting += self.rows * (width(sink.target).div_ceil(4) * (words + 1) + words);
                }
                SinkKind::TileSums { side, form: SumsForm::Cross, .. } => {
                    // Doubles also need room for the side's cells while the tile is alive.
                    lasting += width(side).div_ceil(self.height()) * tile + 48 * (words - 1);
                    shared_bytes += self.cross_bytes(Method::of_precision(builder.plan.precision));
                }
                SinkKind::TileSums { side, .. } => {
                    let Some(method) = Method::of_sink(builder, side) else {
                        lasting += self.rows * 2 * width(side);
                        continue;
                    };
                    let groups = width(side).div_ceil(8);
                    lasting += self.rows * groups * 4 + ahead(self.cells * groups * words);
                    tiles = tiles.max(3 - words);
                    shared_bytes += self.side_bytes(method, width(side));
                }
                SinkKind::Rows(agg, _) => {
                    lasting += self.rows * words * agg.state_numbers(builder.plan.precision)
                }
                SinkKind::Columns(agg, _) => {
                    lasting += self.cells * 2 * agg.state_numbers(builder.plan.precision)
                }
                SinkKind::ExpSums(_) => lasting += self.rows * 2,
                _ => {}
            }
        }
        let threads = self.warps * WARP;
        let mut registers = (Limits::REGISTERS / threads / self.blocks / 8 * 8).min(MAX_REGISTERS);
        // In f64, a third group of warps gains more than spilling a part of the held rows costs.
        let is_light = fused.inlined_instructions().sum::<u64>() <= MAX_LIGHT_INSTRUCTIONS
            && !fused
                .sinks
                .iter()
                .any(|sink| matches!(sink.kind, SinkKind::ExpSums(_) | SinkKind::TileSums { .. }));
        if self.warps == 3 * WARP_GROUP && is_light {
            registers += SPILLED_REGISTERS;
        }
        lasting + tiles.max(1) * tile <= registers
            && self.rows * self.cells <= builder.max_cells()
            && builder.limits.resident_blocks(threads, 1, shared_bytes) >= self.blocks
            && shared_bytes <= builder.limits.block_shared_bytes
    }
}
