//! The part of an operator that visits the stored entries of a pattern.

use fuselage_ir::{Dim, Func, InputId};

use crate::{BufferId, PatternId, View};

/// A program that is run for each stored entry of a pattern, whose rows are the operator's rows.
/// It reads nothing that the operator computes for the row.
#[derive(Clone, Debug)]
pub struct Entries {
    /// The pattern.
    pub pattern: PatternId,
    /// Whether the walk is in the pattern's second format. Padding then counts as entries, which changes no
    /// result; the operator has no `Position`, `Moved`, dot product or entry sink; and its `Value` buffers are in that format.
    pub formatted: bool,
    /// In a formatted walk of a pattern that may have long rows, the one `Value` buffer's cells in CSR order.
    pub csr_values: Option<BufferId>,
    /// The steps, operands first.
    pub steps: Vec<EntryStep>,
}

/// The position of a step among those of [`Entries`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntryId(pub usize);

/// One number for each stored entry.
#[derive(Clone, Debug)]
pub struct EntryStep {
    /// What it computes.
    pub op: EntryOp,
    /// The entry steps that it reads.
    pub args: Vec<EntryId>,
    /// Whether it can differ between the entries of one row. If not, it may be computed once for the row.
    pub per_entry: bool,
    /// The script's name for it. It may be any text.
    pub name: Option<String>,
}

/// What an entry step computes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EntryOp {
    /// A number, rounded to the plan's precision.
    Literal(f64),
    /// An input that is a number, rounded to the plan's precision.
    ScalarArg(InputId),
    /// A count, as a number.
    DimSize(Dim),
    /// The entry's row, from 0.
    RowIndex,
    /// The entry's column, from 0.
    ColumnIndex,
    /// The number of entries before it in its row.
    Position,
    /// The entry's cell in a buffer that has one for each of this pattern's entries, in their order.
    Value(BufferId),
    /// The entry's cell in a buffer of values for the pattern that this one is made from.
    Moved(BufferId),
    /// The cell of a dense view at the entry's place. Counts of one broadcast.
    Gather(View),
    /// The cell of a sparse value at the entry's place.
    Lookup(SparseView),
    /// The dot product of the first view's row for the entry's row and the second view's row for the entry's
    /// column. Both have the same fixed width, at most [`MAX_GATHERED_WIDTH`], and any storage.
    Sddmm(View, View),
    /// The same for two sparse values, whose zeros give 0 even against Inf and NaN.
    SparseDot(SparseBuffer, SparseBuffer),
    /// The cell of one of the operator's draws at the entry's place.
    Random {
        /// Its position among the operator's draws.
        draw: usize,
        /// Whether the entry's row is the draw's column.
        transposed: bool,
    },
    /// A cellwise function.
    Map(Func),
}

/// The widest dense row that an operator fetches for each entry, and the widest of its other rows.
pub const MAX_GATHERED_WIDTH: u64 = 512;

/// The whole of a sparse value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SparseBuffer {
    /// The pattern.
    pub pattern: PatternId,
    /// Its values, in CSR order.
    pub values: BufferId,
}

/// `target = left %*% right`, for sparse operands of any storage whose zeros give 0 even against Inf and NaN.
#[derive(Clone, Copy, Debug)]
pub struct SparseProduct {
    /// The left operand.
    pub left: SparseBuffer,
    /// The right operand.
    pub right: SparseBuffer,
    /// The result, whose pattern is the product of theirs.
    pub target: SparseBuffer,
}

/// A sparse value that is read cell by cell, by a search in its CSR row.
///
/// To find a cell, exchange its row and column if `transposed`; multiply them by `scale`; add `origin`. The cell
/// is 0 if that place is outside the pattern's shape or has no entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SparseView {
    /// The pattern.
    pub pattern: PatternId,
    /// Its values, in CSR order.
    pub values: BufferId,
    /// Whether rows and columns are exchanged.
    pub transposed: bool,
    /// 0 along a count that broadcasts, else 1.
    pub scale: (u64, u64),
    /// The stored row and column of the view's first cell. They may be negative.
    pub origin: (i64, i64),
}

/// The right operand of a product whose left operand is sparse.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    /// A dense matrix of any storage.
    Dense(View),
    /// A sparse one, whose zeros give 0 even against Inf and NaN.
    Sparse(SparseView),
}
