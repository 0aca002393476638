//! A plan's library product: the choice of its algorithm, and the aligned copies that the algorithm may need.

use std::sync::{Arc, Mutex, PoisonError};

use fuselage_ir::Precision;
use fuselage_plan::{Frame, Gemm, View};

use crate::libraries::blas::{Blas, Matmul};
use crate::libraries::gemm::{Array, BlasCall};
use crate::{Result, StreamRef};
use fuselage_runtime::Region;

/// The alignment from which the library is fastest. In f64, less makes it up to half as slow again.
const FAST_ALIGNMENT: u64 = 16;
const SCRATCH_ALIGNMENT: u64 = 256;

pub(crate) struct Multiplier {
    product: Gemm,
    precision: Precision,
    blas: &'static Blas,
    latest: Mutex<Option<Arc<Matmul>>>,
}

/// The product of one call.
pub(crate) struct Multiplication {
    matmul: Arc<Matmul>,
    /// For the left, the right and the target matrix, the place of its copy in scratch memory, if it has one.
    copies: [Option<Region>; 3],
    pub scratch_bytes: u64,
}

impl Multiplier {
    pub fn new(product: Gemm, precision: Precision, blas: &'static Blas) -> Self {
        Self { product, precision, blas, latest: Mutex::new(None) }
    }

    fn views(&self) -> [&View; 3] {
        [&self.product.left, &self.product.right, &self.product.target]
    }

    /// The algorithm decides the order of a sum, which must not depend on an address. So it is chosen as if each
    /// buffer were aligned, and a matrix whose buffer is not goes through a copy.
    pub fn schedule(&self, frame: &Frame) -> Result<Option<Multiplication>> {
        let Some(mut gemm) = BlasCall::of(&self.product, frame)? else { return Ok(None) };
        let cell = self.precision.storage().bytes();
        let mut copies = [None; 3];
        for ((view, array), copy) in self.views().into_iter().zip(gemm.arrays_mut()).zip(&mut copies) {
            let Array { rows, cols, leading, .. } = *array;
            // The promise must hold wherever a view that moves starts.
            let (memory, fixed) = (frame.memory[view.buffer.0], View { start: (None, None), ..*view });
            let steps = view.start.0.map_or(0, |_| memory.pitch * cell) | view.start.1.map_or(0, |_| cell);
            let offset = (frame.locate(&fixed).address - memory.address) | steps;
            let is_fast = (offset | (leading * cell)).is_multiple_of(FAST_ALIGNMENT);
            array.alignment = if is_fast { FAST_ALIGNMENT } else { cell } as u32;
            if is_fast && !frame.buffers[view.buffer.0].aligned {
                *copy = Some(Region { address: 0, pitch: leading * cell, width: rows * cell, lines: cols });
            }
        }

        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        let matmul = match &*latest {
            Some(matmul) if matmul.gemm == gemm => matmul.clone(),
            _ => latest.insert(Arc::new(self.blas.choose(gemm, self.precision.into())?)).clone(),
        };
        let mut scratch_bytes = matmul.workspace_bytes;
        for copy in copies.iter_mut().flatten() {
            copy.address = scratch_bytes.next_multiple_of(SCRATCH_ALIGNMENT);
            scratch_bytes = copy.address + copy.lines * copy.pitch;
        }
        Ok(Some(Multiplication { matmul, copies, scratch_bytes }))
    }

    /// # Safety
    /// `call` must have been scheduled for `frame`. The frame's buffers, and `call.scratch_bytes` at `scratch`,
    /// aligned to 256, must stay valid until the work is done.
    pub unsafe fn launch(
        &self,
        stream: StreamRef,
        frame: &Frame,
        call: &Multiplication,
        scratch: u64,
    ) -> Result<()> {
        let own = self.views().map(|view| frame.locate(view).address);
        let places = |index: usize| {
            let copy: Region = call.copies[index]?;
            Some((Region { address: own[index], ..copy }, Region { address: scratch + copy.address, ..copy }))
        };
        let addresses =
            std::array::from_fn(|index| places(index).map_or(own[index], |(_, copy)| copy.address));
        // SAFETY: the regions are the views' cells and parts of the scratch memory past the workspace, and the
        // algorithm was chosen for their sizes, pitches and alignment.
        unsafe {
            (0..2).filter_map(places).try_for_each(|(operand, copy)| stream.copy(operand, copy))?;
            call.matmul.launch(stream, addresses, scratch)?;
            places(2).map_or(Ok(()), |(target, copy)| stream.copy(copy, target))
        }
    }
}
