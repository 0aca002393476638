//! Rectangles of cells in memory, and copies between them that convert, broadcast and transpose.

use fuselage_ir::Storage;
use fuselage_plan::{Frame, View};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use crate::real::Real;

/// How many f16 cells are widened at once.
const HALF_BATCH: usize = 256;

/// The place of a rectangle of cells. A stride of 0 broadcasts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Block<T> {
    pub start: *mut T,
    pub row_stride: usize,
    pub col_stride: usize,
}

// SAFETY: a block is only an address. Whoever reads or writes through it answers for races.
unsafe impl<T> Send for Block<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Block<T> {}

impl<T> Block<T> {
    /// Rows of `width` cells without gaps.
    pub fn packed(start: *mut T, width: usize) -> Self {
        Self { start, row_stride: width, col_stride: 1 }
    }

    /// The whole of a view whose cells are of type `T`.
    pub fn of(view: &View, frame: &Frame) -> Self {
        let place = frame.locate(view);
        let start = std::ptr::with_exposed_provenance_mut(place.address as usize);
        Self { start, row_stride: place.row_stride as usize, col_stride: place.col_stride as usize }
    }

    #[inline(always)]
    pub fn at(&self, row: usize, col: usize) -> *mut T {
        self.start.wrapping_add(row * self.row_stride + col * self.col_stride)
    }

    /// The start of a row.
    #[inline(always)]
    pub fn row(&self, row: usize) -> *mut T {
        self.start.wrapping_add(row * self.row_stride)
    }

    /// The part that starts at this cell.
    #[inline(always)]
    pub fn from(self, row: usize, col: usize) -> Self {
        Self { start: self.at(row, col), ..self }
    }

    pub fn transposed(self) -> Self {
        Self { start: self.start, row_stride: self.col_stride, col_stride: self.row_stride }
    }

    pub fn cast<S>(self) -> Block<S> {
        Block { start: self.start.cast(), row_stride: self.row_stride, col_stride: self.col_stride }
    }

    /// Whether `rows` x `cols` cells from here lie one after another.
    pub fn is_packed(&self, rows: usize, cols: usize) -> bool {
        (cols == 1 || self.col_stride == 1) && (rows == 1 || self.row_stride == cols)
    }

    /// Whether it is a column-major matrix.
    fn runs_down(&self) -> bool {
        self.row_stride == 1 && self.col_stride > 1
    }
}

/// Copies `rows` x `cols` cells.
///
/// # Safety
///
/// Both blocks must be valid for those counts, and either the same or apart.
pub(crate) unsafe fn copy<T: Real>(from: Block<T>, to: Block<T>, rows: usize, cols: usize) {
    // SAFETY: the caller's promise.
    unsafe { convert(from, to, rows, cols, |cell| cell) }
}

/// Reads `rows` x `cols` cells of a view, from the cell `at`, whatever its storage.
///
/// # Safety
///
/// The view must be valid in `frame` and hold those cells, and `to` must be valid for them.
pub(crate) unsafe fn load<T: Real>(
    (view, frame): (&View, &Frame),
    (row, col): (usize, usize),
    to: Block<T>,
    rows: usize,
    cols: usize,
) {
    let from = Block::<T>::of(view, frame);
    // SAFETY: the caller's promise, and each block is cast to the type of its buffer.
    unsafe {
        match frame.buffers[view.buffer.0].storage {
            Storage::F64 => convert(from.cast().from(row, col), to, rows, cols, T::of),
            Storage::F32 => convert(from.cast().from(row, col), to, rows, cols, |x: f32| T::of(x.into())),
            Storage::F16 => widen_halves(from.cast().from(row, col), to, rows, cols),
            Storage::Bf16 => convert(from.cast().from(row, col), to, rows, cols, |x: bf16| {
                T::of(f32::from_bits(u32::from(x.to_bits()) << u16::BITS).into())
            }),
            other => unreachable!("the CPU back end has no load for {other:?}"),
        }
    }
}

/// Rearranges a copy so that its rows are as long as they can be, and run along the memory of a column-major
/// side: that side is far away, while the other is in cache.
fn straighten<S, T>(
    from: Block<S>,
    to: Block<T>,
    rows: usize,
    cols: usize,
) -> (Block<S>, Block<T>, usize, usize) {
    if from.is_packed(rows, cols) && to.is_packed(rows, cols) {
        (Block::packed(from.start, 0), Block::packed(to.start, 0), 1, rows * cols)
    } else if rows > 1 && (cols < 4 || from.runs_down() || to.runs_down()) {
        (from.transposed(), to.transposed(), cols, rows)
    } else {
        (from, to, rows, cols)
    }
}

unsafe fn convert<S: Copy, T: Copy>(
    from: Block<S>,
    to: Block<T>,
    rows: usize,
    cols: usize,
    by: impl Fn(S) -> T,
) {
    let (from, to, rows, cols) = straighten(from, to, rows, cols);
    for row in 0..rows {
        let (source, target) = (from.row(row), to.row(row));
        // SAFETY: the caller vouches for every cell within the counts.
        unsafe {
            match (from.col_stride, to.col_stride) {
                (1, 1) => (0..cols).for_each(|col| *target.add(col) = by(*source.add(col))),
                (0, 1) if cols > 0 => std::slice::from_raw_parts_mut(target, cols).fill(by(*source)),
                (step, gap) => (0..cols).for_each(|col| *target.add(col * gap) = by(*source.add(col * step))),
            }
        }
    }
}

/// `half` converts slices with vector instructions, and single cells without.
unsafe fn widen_halves<T: Real>(from: Block<f16>, to: Block<T>, rows: usize, cols: usize) {
    let (from, to, rows, cols) = straighten(from, to, rows, cols);
    // SAFETY: the caller vouches for every cell within the counts, and a batch fits `singles`.
    unsafe {
        if from.col_stride != 1 {
            return convert(from, to, rows, cols, |x| T::of(x.to_f64()));
        }
        let mut singles = [0f32; HALF_BATCH];
        for row in 0..rows {
            for col in (0..cols).step_by(HALF_BATCH) {
                let count = HALF_BATCH.min(cols - col);
                std::slice::from_raw_parts(from.at(row, col), count)
                    .convert_to_f32_slice(&mut singles[..count]);
                let singles = Block::packed(singles.as_mut_ptr(), count);
                convert(singles, to.from(row, col), 1, count, |x| T::of(x.into()));
            }
        }
    }
}
