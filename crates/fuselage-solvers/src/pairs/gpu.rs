//! The products of two blocks on a GPU, and their checksum, which stays there until it is asked for.

use fuselage::{Engine, Matrix, Storage, internal};
use fuselage_cuda::{Gpu, Operands, PairProduct, Placed};
use fuselage_runtime::Lifetime;

use super::vectors::{Cell, Vectors};
use crate::{Products, Result};

/// The products that are fetched at a time.
const PIECE_CELLS: u64 = 1 << 22;

/// The library's product and its memory. The matrices only hold bytes, which a transfer keeps as they are.
pub(super) struct Multiplier {
    product: PairProduct,
    cell: Cell,
    products: Matrix,
    workspace: Matrix,
    checksum: Matrix,
}

impl Multiplier {
    pub fn new(engine: &Engine, gpu: &Gpu, vectors: &Vectors) -> Result<Self> {
        let Vectors { cell, height, pitch, .. } = *vectors;
        let operands = match cell {
            Cell::F16 => Operands::F16,
            Cell::Int8 => Operands::Int8,
            Cell::F32 => Operands::F32,
        };
        let products = internal::allocate(engine, height, height, Storage::F32)?;
        let product = gpu.pair_product(operands, height, pitch / cell.bytes())?;
        let workspace = internal::allocate(engine, product.workspace_bytes() / 4 + 1, 1, Storage::F32)?;
        Ok(Self { product, cell, products, workspace, checksum: engine.zeros(1, 1, Storage::F64)? })
    }

    /// Starts a new checksum.
    pub fn clear(&self) -> Result<()> {
        Ok(self.checksum.write_rows(0, &[0f64])?)
    }

    /// Waits for the checksum of the products since [`clear`](Self::clear).
    pub fn checksum(&self) -> Result<u64> {
        Ok(self.checksum.to_vec::<f64>()?[0].to_bits())
    }

    /// Queues the products of two blocks.
    ///
    /// # Safety
    /// The blocks must be live on this engine, as the vectors that this was made for make them.
    pub unsafe fn multiply(&self, gpu: &Gpu, blocks: [&Placed; 2]) -> Result<()> {
        let memory = [&self.products, &self.workspace, &self.checksum].map(Matrix::address);
        // SAFETY: the memory has the prepared sizes, and is freed in the order of the engine's stream.
        Ok(unsafe { gpu.queue(&[], Lifetime::Call, |stream| self.product.launch(stream, blocks, memory)) }?)
    }

    /// Hands `sink` the latest products, which are those of these blocks, some rows at a time.
    pub fn deliver(&self, [left, right]: [&Placed; 2], sink: &mut dyn FnMut(Products)) -> Result<()> {
        let (pitch, cols) = (self.products.cols(), (right.vectors.end - right.vectors.start) as usize);
        let widen = |cell: &f32| {
            if self.cell == Cell::Int8 { f64::from(cell.to_bits() as i32) } else { f64::from(*cell) }
        };
        let piece = PIECE_CELLS.div_ceil(pitch);
        for first in left.vectors.clone().step_by(piece as usize) {
            let rows = first..left.vectors.end.min(first + piece);
            let mut stored = vec![0f32; ((rows.end - first) * pitch) as usize];
            self.products.read_rows(first - left.vectors.start, &mut stored)?;
            let cells = Vec::from_iter(stored.chunks(pitch as usize).flat_map(|row| &row[..cols]).map(widen));
            sink(Products { rows, cols: right.vectors.clone(), cells: &cells });
        }
        Ok(())
    }
}
