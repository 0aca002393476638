//! Temporary files, filled from start to end.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use bytemuck::{Pod, cast_slice};

use super::Array;
use crate::Order;
use crate::error::{Error, ErrorKind, Result};
use crate::npy::Header;

pub(super) const BUFFER_BYTES: usize = if cfg!(fuzzing) { 64 } else { 256 << 10 };

/// A temporary file that is being filled. It has no name, so nothing is left of it however the process ends.
#[derive(Debug)]
pub(crate) struct Spool {
    out: BufWriter<File>,
    folder: PathBuf,
    bytes: u64,
}

impl Spool {
    pub fn new() -> Result<Self> {
        Self::within(&std::env::temp_dir())
    }

    pub fn within(folder: &Path) -> Result<Self> {
        let file = tempfile::tempfile_in(folder).map_err(|error| refusal(folder, error))?;
        Ok(Self { out: BufWriter::with_capacity(BUFFER_BYTES, file), folder: folder.to_owned(), bytes: 0 })
    }

    #[inline]
    pub fn push<T: Pod>(&mut self, items: &[T]) -> Result<()> {
        self.write_all(cast_slice(items)).map_err(|error| refusal(&self.folder, error))
    }

    /// The file, at its start.
    pub fn into_file(self) -> Result<File> {
        let file = self.out.into_inner().map_err(|error| error.into_error());
        file.and_then(|mut file| file.rewind().map(|()| file)).map_err(|error| refusal(&self.folder, error))
    }

    /// The array of what was pushed, as items of eight bytes with this letter of NumPy's.
    pub fn finish(self, kind: char) -> Result<Array> {
        let (size, big_endian) = (size_of::<u64>(), cfg!(target_endian = "big"));
        let header =
            Header { kind, size, big_endian, order: Order::RowMajor, shape: vec![self.bytes / size as u64] };
        Ok(Array { file: self.into_file()?, offset: 0, header, watch: None })
    }
}

impl Write for Spool {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes).inspect(|&count| self.bytes += count as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

fn refusal(folder: &Path, error: io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("a temporary file in {} cannot be written: {error}", folder.display()))
}
