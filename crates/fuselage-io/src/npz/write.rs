//! Compressed rows, as `scipy.sparse.load_npz` reads them.

use std::io::{self, Read, Seek, Write};

use bytemuck::cast_slice;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::error::Result;
use crate::npy::{as_stored, write_header};
use crate::{Csr, Indices, Order};

/// NumPy's code for the type of an array, and its bytes.
pub(crate) type Member<'a> = (&'a str, &'a mut dyn Read);

pub(crate) fn write(out: impl Write + Seek, matrix: &Csr) -> Result<()> {
    let (columns_code, mut columns): (_, &[u8]) = match &matrix.columns {
        Indices::U32(columns) if i32::try_from(matrix.cols).is_ok() => ("i4", cast_slice(columns)),
        Indices::U32(columns) => ("u4", cast_slice(columns)),
        Indices::U64(columns) => ("i8", cast_slice(columns)),
    };
    let (mut starts, (code, mut values)): (&[u8], _) =
        (cast_slice(&matrix.starts), as_stored(&matrix.values));
    let arrays: [Member; 3] = [("i8", &mut starts), (columns_code, &mut columns), (code, &mut values)];
    write_arrays(out, matrix.shape(), matrix.values.len() as u64, arrays)
}

/// Writes the starts, columns and values of compressed rows.
pub(crate) fn write_arrays(
    out: impl Write + Seek,
    shape: (u64, u64),
    entries: u64,
    arrays: [Member; 3],
) -> Result<()> {
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    // After a failure its destructor would write again, and complain on standard error.
    let mut zip = std::mem::ManuallyDrop::new(ZipWriter::new(out));
    let mut member = |name: &str, shape: &[u64], (code, bytes): Member| -> Result<()> {
        zip.start_file(format!("{name}.npy"), options)?;
        write_header(&mut *zip, code, Order::RowMajor, shape)?;
        Ok(io::copy(bytes, &mut *zip).map(drop)?)
    };
    let [starts, columns, values] = arrays;
    member("format", &[], ("S3", &mut &b"csr"[..]))?;
    member("shape", &[2], ("i8", &mut cast_slice::<u64, u8>(&<[u64; 2]>::from(shape))))?;
    member("indptr", &[shape.0 + 1], starts)?;
    member("indices", &[entries], columns)?;
    member("data", &[entries], values)?;
    std::mem::ManuallyDrop::into_inner(zip).finish()?;
    Ok(())
}
