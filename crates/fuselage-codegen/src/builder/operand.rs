//! What is known of a view's memory when its kernel is compiled, and how the kernel addresses it.

use fuselage_ir::Dim;
use fuselage_plan::{Buffer, Orientation, View};

/// The bytes that the widest load or store moves.
pub(crate) const MAX_ACCESS_BYTES: u64 = 16;

/// The facts about a view that hold in every call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Facts {
    pub view: View,
    pub cell_bytes: u64,
    pub row_stride: Option<u64>,
    pub col_stride: Option<u64>,
    /// A power of two that divides the address of the first cell.
    start_alignment: u64,
    /// A power of two that divides the address of every row.
    row_alignment: u64,
    /// Whether the cells follow each other in memory, row after row.
    pub is_packed: bool,
}

impl Facts {
    pub fn new(view: View, buffer: &Buffer) -> Self {
        let cell_bytes = buffer.storage.bytes();
        let pitch = buffer.shape.cols.fixed().filter(|_| buffer.packed);
        // A stride is fixed if it comes out the same for two different pitches.
        let (one, other) = (view.strides(pitch.unwrap_or(2)), view.strides(pitch.unwrap_or(3)));
        let (row_stride, col_stride) =
            ((one.0 == other.0).then_some(one.0), (one.1 == other.1).then_some(one.1));

        // If the pitch is known only at run time, alignment follows from a number that divides it.
        let unit = pitch.unwrap_or(if buffer.packed { 1 } else { MAX_ACCESS_BYTES / cell_bytes });
        let most = if buffer.aligned { MAX_ACCESS_BYTES } else { cell_bytes };
        let divisor = |cells: u64| 1 << ((cells * cell_bytes) | most).trailing_zeros();
        let start_alignment = match pitch {
            Some(pitch) => divisor(view.origin.0 * pitch + view.origin.1),
            None => divisor(view.origin.0 * unit).min(divisor(view.origin.1)),
        };
        // A view that moves may start in any row or column.
        let moves =
            [(view.start.0, unit), (view.start.1, 1)].into_iter().filter(|(start, _)| start.is_some());
        let start_alignment = moves.map(|(_, step)| divisor(step)).fold(start_alignment, u64::min);
        let row_alignment = start_alignment.min(divisor(view.strides(unit).0));

        let is_packed = match (view.shape.rows, view.shape.cols) {
            (Dim::ONE, _) => col_stride.is_some_and(|stride| stride <= 1),
            (_, Dim::ONE) => row_stride == Some(1),
            (_, cols) => view.orientation == Orientation::Plain && buffer.packed && cols == buffer.shape.cols,
        };
        Self { view, cell_bytes, row_stride, col_stride, start_alignment, row_alignment, is_packed }
    }

    /// How many of a run of cells in one row a single instruction can move.
    pub fn pack(&self, run: u64) -> u64 {
        if self.col_stride == Some(1) { run.min(self.row_alignment / self.cell_bytes) } else { 1 }
    }

    /// The same, for runs that may cross the end of a row.
    pub fn flat_pack(&self, run: u64) -> u64 {
        if self.is_packed { run.min(self.start_alignment / self.cell_bytes) } else { 1 }
    }

    /// Whether the view is column-major, so that loads along a row do not coalesce.
    pub fn runs_down(&self) -> bool {
        self.view.orientation == Orientation::Transposed && !self.view.shape.is_vector()
    }
}

/// A view as a kernel's statements name it.
#[derive(Clone, Debug)]
pub(crate) struct Operand {
    pub facts: Facts,
    pub pointer: String,
    pub cell_type: &'static str,
    pub row_stride: String,
    pub col_stride: String,
}

impl Operand {
    /// The address of a cell. An empty `row` or `col` stands for the first.
    pub fn at(&self, row: &str, col: &str) -> String {
        let term = |index: &str, stride: &str| match (index, stride) {
            ("", _) | (_, "0") => String::new(),
            (_, "1") => format!(" + {index}"),
            _ => format!(" + {index} * {stride}"),
        };
        format!("{}{}{}", self.pointer, term(row, &self.row_stride), term(col, &self.col_stride))
    }

    /// The first cell of a row, as a `real`.
    pub fn first_cell(&self, row: &str) -> String {
        match self.at(row, "") {
            address if address == self.pointer => format!("fl::convert<real>(*{address})"),
            address => format!("fl::convert<real>(*({address}))"),
        }
    }
}
