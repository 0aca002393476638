//! Rectangles of cells in memory, and copies between them that convert, broadcast and transpose.

use fuselage_ir::Storage;
use fuselage_plan::{BufferId, Frame, View};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use crate::real::Real;
use crate::sparse::Indices;

/// How many f16 cells are widened at once.
const HALF_BATCH: usize = 256;

/// The place of a rectangle of cells. A stride of 0 broadcasts.
#[derive(Clone, Copy, Debug)]
pub struct Block<T> {
    /// The first cell.
    pub start: *mut T,
    /// The cells from one row to the next.
    pub row_stride: usize,
    /// The cells from one column to the next.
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

    /// The address of a cell.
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

    /// The same cells, with rows and columns exchanged.
    pub fn transposed(self) -> Self {
        Self { start: self.start, row_stride: self.col_stride, col_stride: self.row_stride }
    }

    pub(crate) fn cast<S>(self) -> Block<S> {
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
    let Block { row_stride, col_stride, .. } = Block::<T>::of(view, frame);
    let cells = Cells::of_view(view, frame).from(row * row_stride + col * col_stride);
    // SAFETY: the caller's promise.
    unsafe { cells.load((row_stride, col_stride), to, rows, cols) }
}

/// The start of some cells of any storage.
#[derive(Clone, Copy)]
pub(crate) struct Cells {
    start: *mut u8,
    pub storage: Storage,
}

/// Evaluates `$body` with the start of some cells, and a function that converts one to `T`.
macro_rules! typed {
    ($cells:expr, |$start:ident, $by:ident| $body:expr) => {
        match $cells.storage {
            Storage::F64 => typed!($cells.start::<f64>(), T::of, $start, $by, $body),
            Storage::F32 => typed!($cells.start::<f32>(), |x: f32| T::of(x.into()), $start, $by, $body),
            Storage::F16 => typed!($cells.start::<f16>(), |x: f16| T::of(x.to_f64()), $start, $by, $body),
            Storage::Bf16 => {
                let by = |x: bf16| T::of(f32::from_bits(u32::from(x.to_bits()) << u16::BITS).into());
                typed!($cells.start::<bf16>(), by, $start, $by, $body)
            }
            other => unreachable!("the CPU back end has no load for {other:?}"),
        }
    };
    ($pointer:expr, $function:expr, $start:ident, $by:ident, $body:expr) => {{
        let ($start, $by) = ($pointer, $function);
        $body
    }};
}

impl Cells {
    pub fn of_buffer(buffer: BufferId, frame: &Frame) -> Self {
        let start = std::ptr::with_exposed_provenance_mut(frame.memory[buffer.0].address as usize);
        Self { start, storage: frame.buffers[buffer.0].storage }
    }

    pub fn of_view(view: &View, frame: &Frame) -> Self {
        Self { start: Block::of(view, frame).start, storage: frame.buffers[view.buffer.0].storage }
    }

    pub fn start<S>(self) -> *mut S {
        self.start.cast()
    }

    /// The part that starts at this position.
    pub fn from(self, position: usize) -> Self {
        Self { start: self.start.wrapping_add(position * self.storage.bytes() as usize), ..self }
    }

    /// # Safety
    ///
    /// There must be a cell at this position.
    #[inline(always)]
    pub unsafe fn get<T: Real>(self, position: usize) -> T {
        // SAFETY: the caller's promise.
        unsafe { typed!(self, |start, by| by(*start.add(position))) }
    }

    /// Reads a rectangle whose rows and columns are so many cells apart.
    ///
    /// # Safety
    ///
    /// Those cells must exist, and `to` must be valid for them.
    pub unsafe fn load<T: Real>(
        self,
        (row_stride, col_stride): (usize, usize),
        to: Block<T>,
        rows: usize,
        cols: usize,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            if self.storage == Storage::F16 {
                return widen_halves(Block { start: self.start(), row_stride, col_stride }, to, rows, cols);
            }
            typed!(self, |start, by| convert(Block { start, row_stride, col_stride }, to, rows, cols, by));
        }
    }

    /// Reads the cells at `count` positions, each times `stride`, into the packed `out`.
    ///
    /// # Safety
    ///
    /// Those positions and cells must exist, and `out` must have room for them.
    pub unsafe fn gather<T: Real>(self, positions: Indices, stride: usize, out: *mut T, count: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            typed!(self, |start, by| for i in 0..count {
                *out.add(i) = by(*start.add(positions.at(i) * stride));
            });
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
