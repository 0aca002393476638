//! Matrix files: NumPy's `.npy`, CSV and TSV, Matrix Market, LIBSVM and SciPy's `.npz`.
//!
//! This is a part of the `fuselage` command. It has no stable API, and may change in any release.
//!
//! Values are plain host arrays, so this crate knows nothing of engines or devices.
//!
//! ```
//! use fuselage_io::{Cells, Dense, MatrixFile, Order, ReadOptions, Value};
//!
//! let folder = tempfile::tempdir()?;
//! let file = MatrixFile::new(folder.path().join("x.csv"))?;
//! let x = Value::Dense(Dense::new(1, 2, Order::RowMajor, Cells::F64(vec![0.5, 3.0]))?);
//! file.write(&x)?;
//! assert_eq!(file.read(&ReadOptions::default())?.value, x);
//! # Ok::<(), fuselage_io::Error>(())
//! ```

mod assemble;
mod bands;
mod blocks;
mod convert;
mod csv;
mod error;
mod file;
mod leftovers;
mod libsvm;
mod market;
mod memory;
mod npy;
mod npz;
mod options;
mod print;
mod scan;
mod source;
mod staged;
mod stored;
mod value;
mod writer;

pub use error::{Error, ErrorKind};
pub use file::{Contents, Format, MatrixFile};
pub use fuselage_runtime::host::free_bytes as free_memory;
pub use fuselage_runtime::parallel;
pub use fuselage_sparse::Indices;
pub use leftovers::remove_leftovers;
pub use market::{write_market_entries, write_market_head};
pub use memory::zeroed;
pub use options::{Decimal, Progress, ReadOptions, Setting};
pub use print::write_delimited;
pub use staged::Staged;
pub use stored::{Opened, Stored};
pub use value::{Cells, Csr, Dense, Order, Peek, Value};
pub use writer::RowWriter;
