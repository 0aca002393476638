//! The buffers of a plan, the views that operators have of them, and their addresses in one call.

use fuselage_ir::{Argument, Dim, Formula, InputId, Shape, Storage};

use crate::{FaultMemory, FormulaId, PatternId, PatternMemory};

/// The position of a buffer in its plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BufferId(pub usize);

/// Who provides a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The caller's matrix for this input.
    Input(InputId),
    /// The matrix for the output at this position.
    Output(usize),
    /// Packed, aligned memory that lives for one call. Temporaries with the same slot are never live at once, so
    /// they may share memory.
    Temporary {
        /// Slots are numbered from 0, in the order of their first buffers.
        slot: usize,
    },
    /// A sparse input's values in another order. Whoever runs the plan works them out once, and keeps them.
    Rearranged {
        /// The input.
        input: InputId,
        /// Whether they are the values of its transpose.
        transposed: bool,
        /// Whether they are in the pattern's second format rather than in CSR order.
        formatted: bool,
    },
}

impl Role {
    /// The slot of a temporary.
    pub fn slot(self) -> Option<usize> {
        if let Self::Temporary { slot } = self { Some(slot) } else { None }
    }
}

/// A row-major array. For a column-major matrix it is the transpose, and a pitch is the distance between columns.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// Who provides it.
    pub role: Role,
    /// A name for people to read. It may be any text.
    pub name: String,
    /// Its shape as stored.
    pub shape: Shape,
    /// If the buffer is sparse, its pattern. It then holds one cell for each entry, and its pitch means nothing.
    pub pattern: Option<PatternId>,
    /// The type of its cells.
    pub storage: Storage,
    /// Whether its pitch is its width in every call.
    pub packed: bool,
    /// Whether its address, and its pitch in bytes unless it is packed, are multiples of 16.
    pub aligned: bool,
}

/// How a view's rows and columns run through its buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Orientation {
    /// As stored.
    Plain,
    /// With rows and columns exchanged.
    Transposed,
    /// Down the diagonal, as one row or one column.
    Diagonal,
}

/// The row and the column, counted from 1, from which an origin counts. None stands for the first.
pub type Start = (Option<FormulaId>, Option<FormulaId>);

/// An offset and an orientation within a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Subview {
    pub start: Start,
    pub origin: (u64, u64),
    pub orientation: Orientation,
}

impl Subview {
    pub const WHOLE: Self = Self::at((0, 0));
    pub const TRANSPOSED: Self = Self { orientation: Orientation::Transposed, ..Self::WHOLE };
    pub const DIAGONAL: Self = Self { orientation: Orientation::Diagonal, ..Self::WHOLE };

    pub const fn at(origin: (u64, u64)) -> Self {
        Self { start: (None, None), origin, orientation: Orientation::Plain }
    }

    pub fn from_column(first: u64) -> Self {
        Self::at((0, first))
    }

    /// The one subview that shows what `inner` shows of this subview. If `inner` has a start, this one must be a
    /// whole matrix or its transpose.
    pub fn then(self, inner: Self) -> Self {
        let (row, col) = inner.origin;
        let (down, across) = match self.orientation {
            Orientation::Plain => (row, col),
            Orientation::Transposed => (col, row),
            Orientation::Diagonal => (row + col, row + col),
        };
        let orientation = match (self.orientation, inner.orientation) {
            (Orientation::Diagonal, _) | (_, Orientation::Diagonal) => Orientation::Diagonal,
            (outer, inner) if outer == inner => Orientation::Plain,
            _ => Orientation::Transposed,
        };
        let start = match (inner.start, self.orientation) {
            ((None, None), _) => self.start,
            ((row, col), Orientation::Transposed) => (col, row),
            (start, _) => start,
        };
        Self { start, origin: (self.origin.0 + down, self.origin.1 + across), orientation }
    }
}

/// A matrix that is read or written in place inside a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct View {
    /// The buffer.
    pub buffer: BufferId,
    /// The part of its place that differs from call to call.
    pub start: Start,
    /// The buffer's rows and columns from there to the view's first cell.
    pub origin: (u64, u64),
    /// The shape of the view.
    pub shape: Shape,
    /// How it runs through the buffer.
    pub orientation: Orientation,
}

impl View {
    pub(crate) fn whole(buffer: BufferId, shape: Shape) -> Self {
        Self { buffer, start: (None, None), origin: (0, 0), shape, orientation: Orientation::Plain }
    }

    /// The matrix of this `shape` that `subview` shows of this view.
    pub(crate) fn through(self, subview: Subview, shape: Shape) -> Self {
        let Subview { start, origin, orientation } =
            Subview { start: self.start, origin: self.origin, orientation: self.orientation }.then(subview);
        Self { buffer: self.buffer, start, origin, shape, orientation }
    }

    /// The same cells with rows and columns exchanged.
    pub fn transposed(self) -> Self {
        self.through(Subview::TRANSPOSED, self.shape.transposed())
    }

    /// The distance in cells from one row to the next and from one column to the next, given the buffer's
    /// pitch. It is 0 along a count of one, which is how a view broadcasts.
    pub fn strides(&self, pitch: u64) -> (u64, u64) {
        let (down, across) = match self.orientation {
            Orientation::Plain => (pitch, 1),
            Orientation::Transposed => (1, pitch),
            Orientation::Diagonal => (pitch + 1, pitch + 1),
        };
        let along = |dim: Dim, stride: u64| if dim == Dim::ONE { 0 } else { stride };
        (along(self.shape.rows, down), along(self.shape.cols, across))
    }
}

/// Where a buffer lies in one call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    /// The address of its first cell, on the host or on a device.
    pub address: u64,
    /// The distance in cells between the starts of two rows.
    pub pitch: u64,
}

/// Where a view lies in one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strided {
    /// The address of its first cell.
    pub address: u64,
    /// The distance in cells between two rows; 0 if there is one row.
    pub row_stride: u64,
    /// The distance in cells between two columns; 0 if there is one column.
    pub col_stride: u64,
}

/// The values and addresses of one call of a plan.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    /// The value or shape of each input.
    pub arguments: &'a [Argument],
    /// The plan's buffers.
    pub buffers: &'a [Buffer],
    /// The place of each of those buffers.
    pub memory: &'a [Memory],
    /// The plan's formulas.
    pub formulas: &'a [Formula],
    /// The place of each of the plan's patterns.
    pub patterns: &'a [PatternMemory],
    /// Where its faults go.
    pub faults: FaultMemory,
}

impl Frame<'_> {
    /// The value of a count in this call.
    pub fn count(&self, dim: Dim) -> u64 {
        dim.of(self.arguments)
    }

    /// The value of an input that is a number.
    pub fn number(&self, input: InputId) -> f64 {
        match self.arguments[input.0] {
            Argument::Number(value) => value,
            Argument::Matrix { .. } => f64::NAN,
        }
    }

    /// Whether a copy between two views of one shape would change nothing, since both are the same memory.
    pub fn is_idle(&self, copy: Option<(View, View)>) -> bool {
        copy.is_some_and(|(from, to)| self.locate(&from) == self.locate(&to))
    }

    /// The place of a view in this call.
    pub fn locate(&self, view: &View) -> Strided {
        let Memory { address, pitch } = self.memory[view.buffer.0];
        let skipped = |start: Option<FormulaId>| start.map_or(0, |start| self.value(start) as u64 - 1);
        let (row, col) = (skipped(view.start.0) + view.origin.0, skipped(view.start.1) + view.origin.1);
        let offset = (row * pitch + col) * self.buffers[view.buffer.0].storage.bytes();
        let (row_stride, col_stride) = view.strides(pitch);
        Strided { address: address + offset, row_stride, col_stride }
    }
}
