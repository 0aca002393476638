//! Why a pattern cannot be made.

/// A result with this crate's error.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a pattern cannot be made.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The caller's arrays or settings describe no matrix.
    #[error("{0}")]
    Malformed(String),
    /// A count is beyond 32-bit indices.
    #[error("{count} {what} are too many for 32-bit indices: make the sparse matrices with 64-bit indices")]
    TooNarrow {
        /// The count.
        count: u64,
        /// What it counts.
        what: &'static str,
    },
    /// An array does not fit in the host's memory.
    #[error("out of memory: an array of {0} bytes for a sparse matrix does not fit on the host")]
    Memory(u128),
    /// A derived pattern does not fit in memory.
    #[error("out of memory: a sparse {rows} x {cols} matrix of {entries} entries does not fit")]
    #[expect(missing_docs)]
    TooManyEntries { rows: u64, cols: u64, entries: u64 },
    /// A cell that is to give a row or a column gives none.
    #[error("the position {value} is not a whole number from 1 to {count}")]
    Position {
        /// The number of its column among the recipe's dense matrices.
        operand: usize,
        /// The first such cell.
        value: f64,
        /// The rows or columns that there are.
        count: u64,
    },
    /// The device that does the work has failed.
    #[error(transparent)]
    Device(#[from] fuselage_runtime::Error),
    /// A format's padding does not fit in memory, or in its indices.
    #[error(
        "the format {format} pads {entries} entries to {cells} cells or more, which do not fit in {place}: use csr or auto"
    )]
    Padding {
        /// The format's name.
        format: &'static str,
        /// The stored entries.
        entries: u64,
        /// The cells that the format needs for them.
        cells: u128,
        /// What they do not fit in.
        place: &'static str,
    },
}

/// Returns [`Error::Malformed`] unless a condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err($crate::Error::Malformed(format!($($message)*)));
        }
    };
}
pub(crate) use require;
