//! `.npz`: a zip archive of `.npy` arrays, holding a matrix of `scipy.sparse.save_npz` or one array of `numpy.savez`.

use std::io::{self, Read, Seek, Write};

use bytemuck::cast_slice;
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::assemble::{Entries, assemble};
use crate::error::{Error, Result, quoted};
use crate::npy::{self, Header, write_cells, write_header};
use crate::value::check_starts;
use crate::{Cells, Columns, Csr, Order, Value};

impl From<ZipError> for Error {
    fn from(error: ZipError) -> Self {
        match error {
            ZipError::Io(error) => error.into(),
            other => Self::malformed(other),
        }
    }
}

struct Archive<R>(ZipArchive<R>);

impl<R: Read + Seek> Archive<R> {
    fn has(&self, name: &str) -> bool {
        self.0.index_for_name(&format!("{name}.npy")).is_some()
    }

    fn member<T>(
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

    fn integers(&mut self, name: &str) -> Result<Vec<i64>> {
        self.member(name, |header, source| header.read_integers(source))
    }

    /// An array of integers from 0 to below `limit`.
    fn indices(&mut self, name: &str, limit: u64) -> Result<Vec<u64>> {
        let check = |index: i64| match u64::try_from(index) {
            Ok(index) if index < limit => Ok(index),
            _ => Err(Error::malformed(format!("in `{name}`: the index {index} is out of range"))),
        };
        self.integers(name)?.into_iter().map(check).collect()
    }

    fn format(&mut self) -> Result<Vec<u8>> {
        const LONGEST: u64 = 64;
        self.member("format", |_, source| {
            let mut text = Vec::new();
            source.take(LONGEST).read_to_end(&mut text)?;
            // SciPy has saved it both as bytes and as UTF-32.
            text.retain(|&byte| byte != 0);
            Ok(text)
        })
    }
}

/// Where the values of `data` lie.
enum Places {
    Coordinates {
        rows: Vec<u64>,
        cols: Vec<u64>,
    },
    /// CSR and BSR, or CSC if `transposed`.
    Compressed {
        starts: Vec<u64>,
        indices: Vec<u64>,
        block: (u64, u64),
        transposed: bool,
    },
    Diagonals {
        offsets: Vec<i64>,
        length: u64,
        shape: (u64, u64),
    },
}

impl Entries for (Places, Cells) {
    fn each(&self, mut visit: impl FnMut(u64, u64, f64)) {
        let values = &self.1;
        match &self.0 {
            Places::Coordinates { rows, cols } => {
                (0..values.len()).for_each(|entry| visit(rows[entry], cols[entry], values.at(entry)));
            }
            &Places::Compressed { ref starts, ref indices, block: (height, width), transposed } => {
                let mut next = 0;
                for (outer, range) in (0..).zip(starts.windows(2)) {
                    for &inner in &indices[range[0] as usize..range[1] as usize] {
                        for row in outer * height..(outer + 1) * height {
                            for col in inner * width..(inner + 1) * width {
                                let (row, col) = if transposed { (col, row) } else { (row, col) };
                                visit(row, col, values.at(next));
                                next += 1;
                            }
                        }
                    }
                }
            }
            &Places::Diagonals { ref offsets, length, shape: (rows, cols) } => {
                for (diagonal, &offset) in (0..).zip(offsets) {
                    for col in 0..length.min(cols) {
                        let value = values.at((diagonal * length + col) as usize);
                        // A diagonal's zeros are padding, and SciPy drops them too.
                        match col.checked_sub_signed(offset) {
                            Some(row) if row < rows && value != 0.0 => visit(row, col, value),
                            _ => {}
                        }
                    }
                }
            }
        }
    }
}

pub(crate) fn read(source: impl Read + Seek) -> Result<Value> {
    let archive =
        ZipArchive::new(source).map_err(|error| Error::malformed(format!("not a .npz file: {error}")));
    let mut archive = Archive(archive?);
    match archive.0.len() {
        _ if archive.has("format") => read_sparse(&mut archive).map(Value::Sparse),
        1 => {
            let mut member = archive.0.by_index(0)?;
            let size = member.size();
            let dense = npy::read(&mut member, Some(size))?;
            io::copy(&mut member, &mut io::sink())?;
            Ok(Value::Dense(dense))
        }
        count => Err(Error::unsupported(format!(
            "the archive holds {count} arrays and no SciPy sparse matrix; save the one you need with numpy.save"
        ))),
    }
}

fn read_sparse(archive: &mut Archive<impl Read + Seek>) -> Result<Csr> {
    let format = archive.format()?;
    let (rows, cols) = match archive.indices("shape", u64::MAX)?[..] {
        [rows, cols] => (rows, cols),
        ref other => return Err(Error::unsupported(format!("the shape {other:?} is not that of a matrix"))),
    };
    let (data, values) = archive.member("data", |header, source| match header.order {
        Order::ColumnMajor => {
            Err(Error::unsupported("Fortran order is not supported; save the matrix as CSR"))
        }
        Order::RowMajor => Ok((header.shape.clone(), header.read_cells(source)?)),
    })?;
    let misfit =
        || Error::malformed(format!("the arrays do not fit each other and the shape {rows} x {cols}"));
    let mut compressed = |count: u64, block: (u64, u64), transposed: bool| {
        let (outer, inner) = if transposed { (cols, rows) } else { (rows / block.0, cols / block.1) };
        let (starts, indices) = (archive.indices("indptr", u64::MAX)?, archive.indices("indices", inner)?);
        if (starts.len() as u64, indices.len() as u64) != (outer + 1, count) {
            return Err(misfit());
        }
        check_starts(&starts, indices.len())?;
        Ok(Places::Compressed { starts, indices, block, transposed })
    };
    let places = match (&*format, &*data) {
        (b"csr" | b"csc", &[count]) => compressed(count, (1, 1), format == b"csc")?,
        (b"bsr", &[count, height @ 1..=u64::MAX, width @ 1..=u64::MAX]) => {
            compressed(count, (height, width), false)?
        }
        (b"coo", [_]) => match (archive.indices("row", rows)?, archive.indices("col", cols)?) {
            (rows, cols) if [rows.len(), cols.len()] == [values.len(); 2] => {
                Places::Coordinates { rows, cols }
            }
            _ => return Err(misfit()),
        },
        (b"dia", &[count, length]) => match archive.integers("offsets")? {
            offsets if offsets.len() as u64 == count => {
                Places::Diagonals { offsets, length, shape: (rows, cols) }
            }
            _ => return Err(misfit()),
        },
        (b"csr" | b"csc" | b"bsr" | b"coo" | b"dia", _) => return Err(misfit()),
        (other, _) => return Err(Error::unsupported(format!("unknown sparse format {}", quoted(other)))),
    };
    let entries = (places, values);
    Ok(assemble((rows, cols), &entries)?.stored_like(&entries.1))
}

pub(crate) fn write(out: impl Write + Seek, matrix: &Csr) -> Result<()> {
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    let mut zip = ZipWriter::new(out);
    let mut member = |name: &str, code: &str, shape: &[u64], bytes: &[u8]| -> Result<()> {
        zip.start_file(format!("{name}.npy"), options)?;
        write_header(&mut zip, code, Order::RowMajor, shape)?;
        Ok(zip.write_all(bytes)?)
    };
    let (shape, count) = (<[u64; 2]>::from(matrix.shape()), [matrix.values.len() as u64]);
    member("format", "S3", &[], b"csr")?;
    member("shape", "i8", &[2], cast_slice(&shape))?;
    member("indptr", "i8", &[shape[0] + 1], cast_slice(&matrix.starts))?;
    match &matrix.columns {
        Columns::U32(columns) if i32::try_from(shape[1]).is_ok() => {
            member("indices", "i4", &count, cast_slice(columns))
        }
        Columns::U32(columns) => member("indices", "u4", &count, cast_slice(columns)),
        Columns::U64(columns) => member("indices", "i8", &count, cast_slice(columns)),
    }?;
    zip.start_file("data.npy", options)?;
    write_cells(&mut zip, &matrix.values, Order::RowMajor, &count)?;
    zip.finish()?;
    Ok(())
}
