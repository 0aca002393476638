//! The costs that decide between Tile operators and their rivals.
//!
//! Times are in instructions. A term of a library's product takes 1.33 of them on a GPU, and 1 on a CPU. The figures
//! here were fitted to measurements on an H200 and on one core with AVX-512.

use fuselage_ir::{Dim, Precision};

use super::{Cost, Sizes};
use crate::{
    Fused, MAX_HELD_INNER, MAX_PLAIN_SIDE, NARROW, Operator, Orientation, SinkKind, Step, StepOp, SumsForm,
    Template, View, Work,
};

/// One cell of a tile, beside its terms.
pub(super) const CELL_INSTRUCTIONS: u64 = 4;
/// A GPU's block goes along the rows of a product's operands step by step, however small the tile. This is the time for
/// each byte of such a row.
const WAIT_INSTRUCTIONS: f64 = 20_000.0;
/// A GPU takes long rows of floats in chunks of so many columns, and pads the last one.
const FLOAT_CHUNK: f64 = 64.0;
/// One cell of a library's product on a GPU, beside its terms.
const LIBRARY_CELL_INSTRUCTIONS: f64 = 85.0;
/// A cell of a tile that a CPU loads across its memory.
const TRANSPOSE_INSTRUCTIONS: f64 = 40.0;
/// A cell of a row vector that a GPU reads again without tiles.
const OUTER_READ_INSTRUCTIONS: f64 = 16.0;
/// What a term of `t(X) %*% Q` costs a GPU's Row kernel beyond a library's, if the rows of both have over so many bytes.
const SLOW_CROSS_INSTRUCTIONS: f64 = 8.0;
const SLOW_CROSS_BYTES: f64 = 32.0;

fn taking(instructions: f64) -> Cost {
    Cost { instructions, ..Cost::default() }
}

impl Sizes<'_> {
    fn on_gpu(&self) -> bool {
        self.plan.target.arch.is_some()
    }

    fn real_bytes(&self) -> f64 {
        self.plan.precision.storage().bytes() as f64
    }

    /// A product that makes or consumes an operator's tiles, with a term for each column of `operand`.
    pub(super) fn tile_product(&self, fused: &Fused, operand: View) -> Cost {
        let [rows, cols, inner] = [fused.rows, fused.width(), operand.shape.cols].map(|dim| self.count(dim));
        let wait = if self.on_gpu() { inner * self.real_bytes() * WAIT_INSTRUCTIONS } else { 0.0 };
        let in_chunks =
            self.on_gpu() && self.plan.precision == Precision::F32 && inner > MAX_HELD_INNER as f64;
        let terms = if in_chunks { (inner / FLOAT_CHUNK).ceil() * FLOAT_CHUNK } else { inner };
        let per_cell = CELL_INSTRUCTIONS as f64 + terms * self.term_instructions(fused);
        // No tile is narrower than `NARROW`, and in f32 so narrow a tile hardly pays for splitting its rows.
        let narrowest = if self.plan.precision == Precision::F32 { 1.5 } else { 1.0 } * NARROW as f64;
        let padded = if cols <= NARROW as f64 { narrowest } else { cols };
        Cost { cell_flops: 2.0 * rows * cols * inner, ..taking(rows * padded * per_cell + wait) }
    }

    pub(super) fn tile_sums(&self, fused: &Fused, side: View, form: SumsForm) -> Cost {
        let [rows, cols, sums] = [fused.rows, fused.width(), side.shape.cols].map(|dim| self.count(dim));
        if form == SumsForm::Cross || sums > MAX_PLAIN_SIDE as f64 {
            return self.tile_product(fused, side);
        }
        Cost { cell_flops: 2.0 * rows * cols * sums, ..taking(rows * cols * sums) }
    }

    pub(super) fn tile_load(&self, view: View, cells: f64) -> Cost {
        let transposes =
            !self.on_gpu() && view.orientation == Orientation::Transposed && !view.shape.is_vector();
        taking(if transposes { cells * TRANSPOSE_INSTRUCTIONS } else { 0.0 })
    }

    /// One term of a Tile operator's products.
    fn term_instructions(&self, fused: &Fused) -> f64 {
        // A product that is only stored has nothing to gain that is worth a kernel of its own.
        let is_bare =
            fused.steps.len() == 1 && fused.sinks.iter().all(|sink| matches!(sink.kind, SinkKind::Store(_)));
        let base = match (self.plan.target.limits(), self.plan.precision) {
            _ if is_bare => return 4.0,
            (None, _) => return 1.1,
            (Some(limits), _) if !limits.tensor_cores => return 1.5,
            (_, Precision::F64) => 2.0,
            (_, Precision::F32) if fused.tile_widths().0 > MAX_HELD_INNER => 1.0,
            (_, Precision::F32) => 0.75,
        };
        // A block of few rows spreads the conversion of the other operand over fewer cells.
        let is_short = self.plan.is_few(fused.rows) || fused.rows.fixed().is_some_and(|rows| rows <= 64);
        base * self.crowding(fused) * if is_short { 1.5 } else { 1.0 }
    }

    /// How much slower products get where the sums of a second product are short of registers.
    fn crowding(&self, fused: &Fused) -> f64 {
        let ((inner, side), is_double) = (fused.tile_widths(), self.plan.precision == Precision::F64);
        match (fused.needs_whole_rows(), inner, side) {
            (false, 0, 97..) => 2.0,
            (_, 0, _) | (_, _, 0) => 1.0,
            (true, ..) if is_double && inner + side > 192 && self.count(fused.width()) > 48.0 => 2.0,
            (true, ..) => 1.0,
            _ if inner.min(MAX_HELD_INNER) + side > 192 => 2.75,
            (_, _, 97..) => 2.0,
            _ if is_double && inner.min(MAX_HELD_INNER) + side > 160 => 1.5,
            _ => 1.0,
        }
    }

    /// What a GPU's library loses beside the terms of its products, as it starts and ends each tile. It decides only
    /// against tiles that take their rows in chunks.
    pub(crate) fn library_overhead(&self) -> Cost {
        let overhead = |operator: &Operator| match &operator.work {
            Work::Gemm(gemm) if self.on_gpu() && self.count(gemm.left.shape.cols) > MAX_HELD_INNER as f64 => {
                let shape = gemm.target.shape;
                taking(self.count(shape.rows) * self.count(shape.cols) * LIBRARY_CELL_INSTRUCTIONS)
            }
            _ => Cost::default(),
        };
        self.plan.operators.iter().map(overhead).sum()
    }

    /// `t(X) %*% Q` in a Row operator, for rows of these widths.
    pub(super) fn row_cross(&self, rows: f64, left: f64, right: f64) -> Cost {
        let terms = rows * left * right;
        let is_slow = self.on_gpu() && left.min(right) * self.real_bytes() > SLOW_CROSS_BYTES;
        Cost {
            instructions: if is_slow { terms * SLOW_CROSS_INSTRUCTIONS } else { 0.0 },
            ..Cost::of_product(terms)
        }
    }

    /// What it costs a GPU beyond the arithmetic to aggregate cellwise work on row vectors without tiles. It reads them
    /// again for each row, or merges each row across a whole block, and no wait for a matrix from memory hides that.
    pub(super) fn untiled_outer_work(&self, fused: &Fused) -> Cost {
        let is_load = |step: &&Step| matches!(step.op, StepOp::Load(_)) && step.width != Dim::ONE;
        let is_slow = self.on_gpu()
            && fused.template != Template::Tile
            && fused.entries.is_none()
            && fused.rows != Dim::ONE
            && fused.steps.iter().filter(is_load).all(|step| !step.per_row)
            && fused.sinks.iter().all(|sink| sink.target.shape.is_vector());
        let row: f64 = fused.steps.iter().filter(is_load).map(|step| self.count(step.width)).sum();
        taking(if is_slow { self.count(fused.rows) * row * OUTER_READ_INSTRUCTIONS } else { 0.0 })
    }
}
