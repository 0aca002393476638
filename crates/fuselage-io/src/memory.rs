//! Allocation for sizes that a file declares, which must fail with a message and never abort.

use std::fmt::Display;
use std::sync::LazyLock;

use bytemuck::Zeroable;

use crate::error::{Error, ErrorKind, Result};

/// Refuses `what` if its `bytes` cannot be held.
pub(crate) fn admit(what: impl Display, bytes: u64) -> Result<()> {
    static CAPACITY: LazyLock<u64> = LazyLock::new(fuselage_runtime::host::capacity);
    if bytes <= *CAPACITY {
        return Ok(());
    }
    let message = format!("{what} needs {bytes} bytes, too large for the {} bytes of memory", *CAPACITY);
    Err(Error::new(ErrorKind::TooLarge, message))
}

fn overflow(rows: u64, cols: u64) -> Error {
    Error::new(ErrorKind::TooLarge, format!("the size {rows} x {cols} overflows 64 bits"))
}

/// Refuses counts that not every format can hold: NumPy's are signed.
pub(crate) fn check_counts(rows: u64, cols: u64) -> Result<()> {
    i64::try_from(rows.max(cols)).map(drop).map_err(|_| overflow(rows, cols))
}

/// The bytes of a `rows` x `cols` array.
pub(crate) fn byte_size(rows: u64, cols: u64, cell: usize) -> Result<u64> {
    check_counts(rows, cols)?;
    let bytes = rows.checked_mul(cols).and_then(|cells| cells.checked_mul(cell as u64));
    bytes.ok_or_else(|| overflow(rows, cols))
}

/// The cells of a `rows` x `cols` matrix of zeros, or an error if the size overflows or exceeds the memory.
pub fn zeroed<T: Zeroable>(rows: u64, cols: u64) -> Result<Vec<T>> {
    let bytes = byte_size(rows, cols, size_of::<T>())?;
    fuselage_sparse::zeroed(rows * cols).map_err(|_| {
        let message = format!(
            "an array of size {rows} x {cols} needs {bytes} bytes, too large for the memory that is left"
        );
        Error::new(ErrorKind::TooLarge, message)
    })
}
