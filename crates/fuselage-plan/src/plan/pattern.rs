//! Where sparse values have their stored entries, and how those patterns lie in memory.
//!
//! Every pattern is at hand as CSR, with ascending columns and no duplicates in a row. An input, and its
//! transpose, may also be at hand in a second format. Patterns other than the inputs' own are worked out by
//! whoever runs the plan, and kept unless they change from call to call.

use fuselage_ir::{InputId, Shape};

use crate::{FaultId, FormulaId, Plan};

/// Rows with more entries than this are long. A GPU works on them in pieces of this many entries.
pub const PIECE: u64 = 256;

/// The position of a pattern in its plan. A pattern comes after those that it is made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PatternId(pub usize);

/// A value that a call has before its plan runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Given {
    /// An input that is a matrix.
    Matrix(InputId),
    /// A number that the host works out.
    Number(FormulaId),
}

/// A column of positions, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Listing {
    /// The column.
    pub cells: Given,
    /// What is said of a cell that is no position.
    pub fault: FaultId,
}

/// How a pattern is made.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// It is an input's own.
    Input(InputId),
    /// The transpose of another.
    Transposed(PatternId),
    /// The columns of another from this one on, counted from 0.
    Columns(PatternId, u64),
    /// The entries of either of two patterns of its shape.
    Union(PatternId, PatternId),
    /// The places at which the product of two others has a term.
    Product(PatternId, PatternId),
    /// Others, side by side.
    Cbind(Vec<PatternId>),
    /// Others, one above the other.
    Rbind(Vec<PatternId>),
    /// The block of another that starts at this row and, unless it has all columns, at this column. Both count from 1.
    Block(PatternId, FormulaId, Option<FormulaId>),
    /// Another as the block that starts at this row and column, with no entries around it.
    Placed(PatternId, FormulaId, FormulaId),
    /// The rows of another in reverse.
    Reversed(PatternId),
    /// The rows of another that a column lists.
    Gathered(PatternId, Listing),
    /// The entries of another whose `col - row` lies between these two, inclusive.
    Band(PatternId, i64, i64),
    /// The entries of another, in the same order by rows.
    Reshaped(PatternId),
    /// The cells of a dense input that are not 0.
    Nonzeros(InputId),
    /// The places whose rows and columns two columns list.
    Table([Listing; 2]),
    /// For a table of `n` places: the `n` x `n` pattern whose row `e` lists those that fall on the table's entry `e`.
    Runs(PatternId),
    /// Every cell.
    Full,
    /// Another, repeated along its counts of one.
    Broadcast(PatternId),
    /// The main diagonal.
    Diagonal,
    /// No entries.
    Empty,
}

impl Origin {
    /// The patterns that it is made from.
    pub fn sources(&self) -> Vec<PatternId> {
        self.clone().sources_mut().into_iter().map(|source| *source).collect()
    }

    /// The dense values whose cells it is made from, each with the fault of a cell that is no position.
    pub fn cells(&self) -> Vec<(Given, Option<FaultId>)> {
        let listed = |listing: &Listing| (listing.cells, Some(listing.fault));
        match self {
            Self::Gathered(_, listing) => vec![listed(listing)],
            Self::Table(listings) => listings.iter().map(listed).collect(),
            Self::Nonzeros(input) => vec![(Given::Matrix(*input), None)],
            _ => Vec::new(),
        }
    }

    /// Whether it comes with the position of each entry in its source. If not, values that move to it keep their order.
    pub fn has_source_positions(&self) -> bool {
        matches!(
            self,
            Self::Transposed(_) | Self::Block(..) | Self::Reversed(_) | Self::Gathered(..) | Self::Band(..)
        )
    }

    /// Whether each of its rows is a part of one row of a source.
    pub(crate) fn keeps_rows(&self) -> bool {
        matches!(
            self,
            Self::Block(..)
                | Self::Placed(..)
                | Self::Reversed(_)
                | Self::Gathered(..)
                | Self::Band(..)
                | Self::Rbind(_)
        )
    }

    pub(crate) fn sources_mut(&mut self) -> Vec<&mut PatternId> {
        match self {
            Self::Input(_) | Self::Diagonal | Self::Empty | Self::Full => Vec::new(),
            Self::Nonzeros(_) | Self::Table(_) => Vec::new(),
            Self::Block(source, ..) | Self::Placed(source, ..) | Self::Band(source, ..) => vec![source],
            Self::Reversed(source)
            | Self::Gathered(source, _)
            | Self::Reshaped(source)
            | Self::Runs(source) => vec![source],
            Self::Transposed(source) | Self::Columns(source, _) | Self::Broadcast(source) => vec![source],
            Self::Union(one, other) | Self::Product(one, other) => vec![one, other],
            Self::Cbind(parts) | Self::Rbind(parts) => parts.iter_mut().collect(),
        }
    }
}

impl Plan {
    /// Whether a pattern starts at a place that the numbers of a call give.
    pub fn moves(&self, origin: &Origin) -> bool {
        let (row, col) = match *origin {
            Origin::Block(_, row, col) => (row, col),
            Origin::Placed(_, row, col) => (row, Some(col)),
            _ => return false,
        };
        col.into_iter().chain([row]).any(|start| self.formulas[start.0].constant().is_none())
    }

    /// Whether one of its patterns is made from the cells of a dense value.
    pub fn has_patterns_of_cells(&self) -> bool {
        self.patterns.iter().any(|pattern| !pattern.origin.cells().is_empty())
    }

    /// Whether its patterns follow from those of its inputs and from their shapes alone.
    pub fn has_steady_patterns(&self) -> bool {
        !self.has_patterns_of_cells() && !self.patterns.iter().any(|pattern| self.moves(&pattern.origin))
    }
}

/// A storage format for sparse matrices. Cells that a format adds as padding hold 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Format {
    /// Compressed rows, and no second format.
    #[default]
    Csr,
    /// SELL-C-sigma. Slot `s` holds row `order[s]`, which has `lengths[s]` entries there: all of its entries, or
    /// none if it is long. Its entry `k` lies at `starts[s / chunk] + k * chunk + s % chunk` of `columns` and of
    /// the values.
    Sell {
        /// C, the slots of a chunk.
        chunk: u32,
    },
    /// Blocks that are row-major inside. `starts` and `columns` count in blocks, as CSR's count in cells. Blocks at
    /// the right and bottom edges may overhang.
    Bcsr {
        /// The rows of a block.
        height: u32,
        /// The columns of a block.
        width: u32,
    },
    /// Diagonals. `columns` holds their ascending offsets, each `col - row + rows - 1`, always as u64. The value
    /// of diagonal `d` in a row lies at `d * rows + row`; slots outside the matrix are skipped.
    Banded,
}

impl Format {
    /// The format in which the transpose is kept.
    pub fn transposed(self) -> Self {
        match self {
            Self::Bcsr { height, width } => Self::Bcsr { height: width, width: height },
            other => other,
        }
    }
}

/// What a plan knows of a sparse input. Counts are rounded, so that similar matrices share a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sparsity {
    /// Whether indices are u64 rather than u32.
    pub wide: bool,
    /// Its second format.
    pub format: Format,
    pub(crate) per_row: u64,
    pub(crate) per_column: u64,
    pub(crate) has_long_rows: bool,
}

impl Sparsity {
    /// The facts of a matrix with so many stored entries, of which `longest_row` lie in one row.
    pub fn new(rows: u64, cols: u64, entries: u64, longest_row: u64, wide: bool, format: Format) -> Self {
        let mean = |lines: u64| entries.div_ceil(lines.max(1)).min(1 << 40).next_power_of_two();
        Self { wide, format, per_row: mean(rows), per_column: mean(cols), has_long_rows: longest_row > PIECE }
    }
}

/// The places of the stored entries of a sparse value.
#[derive(Clone, Debug)]
pub struct Pattern {
    /// How it is made.
    pub origin: Origin,
    /// The shape of the matrix.
    pub shape: Shape,
    /// Whether its indices are u64 rather than u32. They are if those of any of its sources are.
    pub wide: bool,
    /// The second format in which the plan walks it; CSR if there is none.
    pub format: Format,
    /// The usual number of entries in a row, roughly.
    pub per_row: u64,
    /// The usual number of entries in a column, roughly.
    pub per_column: u64,
    /// False if it is known to have no long row.
    pub may_have_long_rows: bool,
}

/// Where a pattern lies in one call. Addresses are aligned to 16, and arrays hold indices unless stated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PatternMemory {
    /// The number of stored entries.
    pub entries: u64,
    /// The address of the position of each row's first entry, and then `entries`.
    pub starts: u64,
    /// The address of each entry's column.
    pub columns: u64,
    /// The address of each entry's position in the pattern that this one is made from, if a step is to move values.
    pub sources: u64,
    /// The number of pieces of all long rows.
    pub piece_count: u64,
    /// The address of a pair of u64 for each piece: its row, and its number in that row from 0.
    pub pieces: u64,
    /// The arrays of the second format.
    pub format: FormatMemory,
}

/// The addresses of the arrays that [`Format`] describes. Those that a format lacks are 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FormatMemory {
    /// Where each chunk, or each row of blocks, starts, and then the end.
    pub starts: u64,
    /// The columns, the columns of blocks, or the offsets of the diagonals.
    pub columns: u64,
    /// The row in each slot.
    pub order: u64,
    /// The entries in each slot.
    pub lengths: u64,
    /// The number of diagonals.
    pub diagonals: u64,
}
