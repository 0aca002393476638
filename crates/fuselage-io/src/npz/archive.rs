//! The named arrays of an archive.

use std::io::{self, Read, Seek};

use zip::ZipArchive;
use zip::result::ZipError;

use crate::Order;
use crate::error::{Error, Result};
use crate::npy::Header;

impl From<ZipError> for Error {
    fn from(error: ZipError) -> Self {
        match error {
            ZipError::Io(error) => error.into(),
            other => Self::malformed(other),
        }
    }
}

pub(super) struct Archive<R>(ZipArchive<R>);

impl<R: Read + Seek> Archive<R> {
    pub fn open(source: R) -> Result<Self> {
        ZipArchive::new(source)
            .map(Self)
            .map_err(|error| Error::malformed(format!("not a .npz file: {error}")))
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.index_for_name(&format!("{name}.npy")).is_some()
    }

    pub fn unpacked_bytes(&mut self) -> Result<u64> {
        (0..self.0.len()).try_fold(0, |sum, index| Ok(self.0.by_index_raw(index)?.size().saturating_add(sum)))
    }

    pub fn member<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(Header, &mut &mut dyn Read) -> Result<T>,
    ) -> Result<T> {
        if !self.has(name) {
            return Err(Error::malformed(format!("the archive lacks the array `{name}`")));
        }
        let mut member = self.0.by_name(&format!("{name}.npy"))?;
        let size = member.size();
        let found =
            Header::read(&mut member, Some(size)).and_then(|header| read(header, &mut (&mut member as _)));
        let found = found.map_err(|error| Error::new(error.kind(), format!("in `{name}`: {error}")))?;
        // The checksum is compared at the end of the member.
        io::copy(&mut member, &mut io::sink())?;
        Ok(found)
    }

    /// An array of integers, in C order.
    pub fn integers(&mut self, name: &str) -> Result<Vec<i64>> {
        self.member(name, |header, source| {
            let items = header.read_integers(source)?;
            Ok(if header.order == Order::RowMajor {
                items
            } else {
                header.positions().map(|at| items[at]).collect()
            })
        })
    }

    /// An array of integers from 0 to below `limit`.
    pub fn indices(&mut self, name: &str, limit: u64) -> Result<Vec<u64>> {
        self.integers(name)?.into_iter().map(|index| check_index(name, index, limit)).collect()
    }

    /// The shape of the matrix, and whether the archive holds it as a vector, which becomes a column.
    pub fn shape(&mut self) -> Result<((u64, u64), bool)> {
        match self.indices("shape", u64::MAX)?[..] {
            [rows] => Ok(((rows, 1), true)),
            [rows, cols] => Ok(((rows, cols), false)),
            ref other => Err(Error::unsupported(format!("the shape {other:?} is not that of a matrix"))),
        }
    }

    /// The notes on a sparse matrix whose values gave so many distinct `entries`.
    pub fn notes(&mut self, entries: u64) -> Result<Vec<String>> {
        let is_diagonals = self.format()? == b"dia";
        let header = Header::read(&mut self.0.by_name("data.npy")?, None)?;
        let (rows, cols) = header.flat_shape()?;
        Ok(Vec::from_iter((header.kind == 'b' && !is_diagonals && rows * cols > entries).then(|| {
            "boolean entries that repeat a position were summed, so a cell may be over 1 where SciPy gives 1".into()
        })))
    }

    /// Reads the array of an archive that holds no sparse matrix, given its size.
    pub fn only<T>(&mut self, read: impl FnOnce(&mut dyn Read, u64) -> Result<T>) -> Result<T> {
        if let count @ (0 | 2..) = self.0.len() {
            return Err(Error::unsupported(format!(
                "the archive holds {count} arrays and no SciPy sparse matrix; save the one you need with numpy.save"
            )));
        }
        let mut member = self.0.by_index(0)?;
        let size = member.size();
        let found = read(&mut member, size)?;
        io::copy(&mut member, &mut io::sink())?;
        Ok(found)
    }

    pub fn format(&mut self) -> Result<Vec<u8>> {
        const MAX_BYTES: u64 = 64;
        self.member("format", |_, source| {
            let mut text = Vec::new();
            source.take(MAX_BYTES).read_to_end(&mut text)?;
            // SciPy has saved it both as bytes and as UTF-32.
            text.retain(|&byte| byte != 0);
            Ok(text)
        })
    }
}

pub(super) fn check_index(name: &str, index: i64, limit: u64) -> Result<u64> {
    let index_below_limit = u64::try_from(index).ok().filter(|&index| index < limit);
    index_below_limit
        .ok_or_else(|| Error::malformed(format!("in `{name}`: the index {index} is out of range")))
}

pub(super) fn misfit((rows, cols): (u64, u64)) -> Error {
    Error::malformed(format!("the arrays do not fit each other and the shape {rows} x {cols}"))
}
