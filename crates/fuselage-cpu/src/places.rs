//! Where an instruction's matrices lie in one call. They are found once for a task, since a block is too short
//! to pay for that.

use fuselage_plan::Frame;

use crate::block::Block;
use crate::kernels::Ahead;
use crate::program::{Fetch, Width};
use crate::split::Split;
use crate::task::Window;

/// The memory of one instruction.
#[derive(Clone, Copy)]
pub(crate) struct Addresses {
    pub register: *mut (),
    /// The matrix that a load may read in place, or that a last cellwise step may write in place.
    pub matrix: Option<Block<()>>,
    pub fetched: Option<Fetched>,
}

/// A [`Fetch`] with its matrix.
#[derive(Clone, Copy)]
pub(crate) struct Fetched {
    matrix: Block<u8>,
    twin: usize,
    cell_bytes: usize,
    width: Width,
    part: (usize, usize),
    /// Whether the next block lies below this one, rather than beside it.
    below: bool,
}

impl Fetched {
    pub fn new(&Fetch { ref view, twin, width, part }: &Fetch, frame: &Frame, split: &Split) -> Self {
        let cell_bytes = frame.buffers[view.buffer.0].storage.bytes() as usize;
        let below = split.group.min(split.rows) > split.block;
        let matrix = Block::<u8>::of(view, frame);
        let twin = twin
            .map_or(0, |twin| Block::<u8>::of(&twin, frame).start.addr().wrapping_sub(matrix.start.addr()));
        Self { matrix, twin, cell_bytes, width, part, below }
    }

    /// The part of the block after `window`, if that block lies in one piece.
    #[inline(always)]
    pub fn ahead(&self, window: &Window) -> Ahead {
        let Self { matrix, twin, cell_bytes, width, part, below } = self;
        let cols = width.of(window.cols);
        if !matrix.is_packed(window.rows, cols) {
            return Ahead::NONE;
        }
        let (row, col) =
            if *below { (window.row + window.rows, window.col) } else { (window.row, window.col + cols) };
        let next = (row * matrix.row_stride + col * matrix.col_stride) * cell_bytes;
        let bytes = window.rows * cols * cell_bytes;
        let (start, end) = (bytes * part.0 / Fetch::WHOLE, bytes * part.1 / Fetch::WHOLE);
        Ahead { start: matrix.start.wrapping_add(next + start), bytes: end - start, twin: *twin }
    }
}
