//! Why a pattern cannot be made.

/// A result with this crate's error.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a pattern cannot be made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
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
