//! `.npz`: a zip archive of `.npy` arrays, holding a matrix of `scipy.sparse.save_npz` or one array of `numpy.savez`.

mod archive;
mod stored;
mod whole;
mod write;

use std::io::{Read, Seek};

use self::archive::Archive;
pub(crate) use self::write::{Member, write, write_arrays};
use crate::error::Result;
use crate::npy::{self, Header};
use crate::stored::Array;
use crate::{Contents, Opened, Stored, Value};

pub(crate) fn read(source: impl Read + Seek) -> Result<Contents> {
    let mut archive = Archive::open(source)?;
    if !archive.has("format") {
        return Ok(Value::Dense(archive.only(|member, size| npy::read(member, Some(size)))?).into());
    }
    let matrix = whole::read_sparse(&mut archive)?;
    Ok(Contents { notes: archive.notes(matrix.values.len() as u64)?, ..Value::Sparse(matrix).into() })
}

/// The bytes of all arrays, by the archive's directory. An array of another size is refused when it is read.
pub(crate) fn unpacked_bytes(source: impl Read + Seek) -> Result<u64> {
    Archive::open(source)?.unpacked_bytes()
}

/// As [`read`], into temporary files.
pub(crate) fn store(source: impl Read + Seek) -> Result<Opened> {
    let mut archive = Archive::open(source)?;
    let copy =
        |mut member: &mut dyn Read, size| Array::copied(Header::read(&mut member, Some(size))?, member);
    if !archive.has("format") {
        return Ok(Stored::of_array(archive.only(copy)?)?.into());
    }
    let matrix = stored::store_sparse(&mut archive)?;
    Ok(Opened {
        notes: archive.notes(matrix.entries(0..matrix.peek().shape.0)?.unwrap_or(0))?,
        ..matrix.into()
    })
}
