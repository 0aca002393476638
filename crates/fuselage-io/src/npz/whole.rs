//! SciPy's five sparse formats, read into memory.

use std::io::{Read, Seek};

use super::archive::{Archive, check_index, misfit};
use crate::assemble::{Entries, assemble};
use crate::error::{Error, Result, quoted};
use crate::value::check_starts;
use crate::{Cells, Csr, Order};

/// Where the values of `data` lie.
enum Positions {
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

impl Entries for (Positions, Cells) {
    fn each(&self, mut visit: impl FnMut(u64, u64, f64)) {
        let values = &self.1;
        match &self.0 {
            Positions::Coordinates { rows, cols } => {
                (0..values.len()).for_each(|entry| visit(rows[entry], cols[entry], values.at(entry)));
            }
            &Positions::Compressed { ref starts, ref indices, block: (height, width), transposed } => {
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
            &Positions::Diagonals { ref offsets, length, shape: (rows, cols) } => {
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

pub(super) fn read_sparse(archive: &mut Archive<impl Read + Seek>) -> Result<Csr> {
    let (format, ((rows, cols), is_vector)) = (archive.format()?, archive.shape()?);
    let (data, values) = archive.member("data", |header, source| {
        let mut values = header.read_cells(source)?;
        if header.order == Order::ColumnMajor {
            values = values.like(header.positions().map(|at| values.at(at)).collect());
        }
        Ok((header.shape, values))
    })?;
    let misfit = || misfit((rows, cols));
    let mut compressed = |count: u64, block: (u64, u64), transposed: bool| {
        let (outer, inner) = if transposed { (cols, rows) } else { (rows / block.0, cols / block.1) };
        let (starts, indices) = (archive.indices("indptr", u64::MAX)?, archive.indices("indices", inner)?);
        if (starts.len() as u64, indices.len() as u64) != (outer + 1, count) {
            return Err(misfit());
        }
        check_starts(&starts, indices.len())?;
        Ok(Positions::Compressed { starts, indices, block, transposed })
    };
    let positions = match (&*format, &*data) {
        (b"csr" | b"csc", &[count]) => compressed(count, (1, 1), format == b"csc" || is_vector)?,
        (b"bsr", &[count, height @ 1..=u64::MAX, width @ 1..=u64::MAX]) => {
            compressed(count, (height, width), false)?
        }
        (b"coo", [_]) => match coordinates(archive, (rows, cols), is_vector)? {
            (rows, cols) if [rows.len(), cols.len()] == [values.len(); 2] => {
                Positions::Coordinates { rows, cols }
            }
            _ => return Err(misfit()),
        },
        (b"dia", &[count, length]) => match archive.integers("offsets")? {
            offsets if offsets.len() as u64 == count => {
                Positions::Diagonals { offsets, length, shape: (rows, cols) }
            }
            _ => return Err(misfit()),
        },
        (b"csr" | b"csc" | b"bsr" | b"coo" | b"dia", _) => return Err(misfit()),
        (other, _) => return Err(Error::unsupported(format!("unknown sparse format {}", quoted(other)))),
    };
    let entries = (positions, values);
    Ok(assemble((rows, cols), &entries)?.stored_like(&entries.1))
}

/// The row and column of each entry. SciPy saves them as `row` and `col`, or as the rows of one array `coords`.
fn coordinates(
    archive: &mut Archive<impl Read + Seek>,
    (rows, cols): (u64, u64),
    is_vector: bool,
) -> Result<(Vec<u64>, Vec<u64>)> {
    if is_vector {
        let indices = archive.indices(if archive.has("coords") { "coords" } else { "col" }, rows)?;
        let zeros = vec![0; indices.len()];
        return Ok((indices, zeros));
    }
    if !archive.has("coords") {
        return Ok((archive.indices("row", rows)?, archive.indices("col", cols)?));
    }
    let both = archive.integers("coords")?;
    let checked = |half: &[i64], limit| -> Result<Vec<u64>> {
        half.iter().map(|&index| check_index("coords", index, limit)).collect()
    };
    Ok((checked(&both[..both.len() / 2], rows)?, checked(&both[both.len() / 2..], cols)?))
}
