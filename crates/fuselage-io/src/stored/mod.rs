//! Matrices that stay on disk and are read some rows at a time.
//!
//! A `.npy` file is read in place. Any other format is decoded once, in bounded memory, into temporary files.

mod array;
mod compress;
mod spool;

use std::ops::Range;

use fuselage_sparse::Indices;

pub(crate) use self::array::Array;
pub(crate) use self::compress::{Compressor, Sorter};
pub(crate) use self::spool::Spool;
use crate::assemble::fits_u32;
use crate::error::{Error, Result};
use crate::{Cells, Csr, Dense, Order, Peek, Value};

/// What a file holds, left on disk.
#[derive(Debug)]
#[non_exhaustive]
pub struct Opened {
    /// The matrix.
    pub value: Stored,
    /// The labels of a LIBSVM file, as a column.
    pub labels: Option<Stored>,
    /// What the reader passed over or filled in, for the user to see.
    pub notes: Vec<String>,
}

impl From<Stored> for Opened {
    fn from(value: Stored) -> Self {
        Self { value, labels: None, notes: Vec::new() }
    }
}

/// A matrix on disk. Several threads may read it at once.
#[derive(Debug)]
pub struct Stored {
    peek: Peek,
    body: Body,
}

#[derive(Debug)]
enum Body {
    /// Rows, or columns, that start `pitch` cells apart.
    Dense { cells: Array, pitch: u64 },
    /// Columns count from `base`.
    Sparse { starts: Array, columns: Array, values: Array, base: u64 },
}

impl Stored {
    pub(crate) fn dense(shape: (u64, u64), order: Order, pitch: u64, cells: Array) -> Result<Self> {
        Ok(Self {
            peek: Peek { shape, order, storage: cells.storage()? },
            body: Body::Dense { cells, pitch },
        })
    }

    /// The matrix of an array that came with its shape.
    pub(crate) fn of_array(cells: Array) -> Result<Self> {
        let Peek { shape, order, .. } = cells.header.peek()?;
        Self::dense(shape, order, if order == Order::RowMajor { shape.1 } else { shape.0 }, cells)
    }

    /// A copy of a matrix whose format cannot be decoded in pieces.
    pub(crate) fn of_value(value: &Value) -> Result<Self> {
        match value {
            Value::Dense(dense) => {
                let (mut cells, (rows, cols)) = (Spool::new()?, dense.shape());
                (0..rows * cols).try_for_each(|at| cells.push(&[dense.at(at / cols, at % cols)]))?;
                Self::dense((rows, cols), Order::RowMajor, cols, cells.finish('f')?)
            }
            Value::Sparse(sparse) => {
                let mut rows = Compressor::new()?;
                for row in 0..sparse.shape().0 {
                    sparse
                        .row(row)
                        .try_for_each(|at| rows.push(row, sparse.columns.get(at), sparse.values.at(at)))?;
                }
                rows.finish(sparse.shape(), 0, sparse.values.like(Vec::new()))
            }
        }
    }

    /// Its shape, and the order and storage of what is read from it.
    pub fn peek(&self) -> &Peek {
        &self.peek
    }

    /// The stored entries in some rows, if it is sparse.
    pub fn entries(&self, rows: Range<u64>) -> Result<Option<u64>> {
        self.check(&rows)?;
        let Body::Sparse { starts, .. } = &self.body else { return Ok(None) };
        let start = |row: u64| starts.integers(row..row + 1).map(|start| start[0] as u64);
        Ok(Some(start(rows.end)? - start(rows.start)?))
    }

    /// The matrix of some rows.
    pub fn read(&self, rows: Range<u64>) -> Result<Value> {
        self.check(&rows)?;
        let (count, cols) = (rows.end - rows.start, self.peek.shape.1);
        let Body::Sparse { starts, columns, values, base } = &self.body else {
            return Dense::new(count, cols, self.peek.order, self.cells(rows, 0..count * cols)?)
                .map(Value::Dense);
        };
        let starts = starts.integers(rows.start..rows.end + 1)?;
        let entries = starts[0] as u64..starts[count as usize] as u64;
        let columns = columns.integers(entries.clone())?.into_iter().map(|column| column as u64 - base);
        let columns = match fits_u32(self.peek.shape) {
            true => Indices::U32(columns.map(|column| column as u32).collect()),
            false => Indices::U64(columns.collect()),
        };
        let starts = starts.into_iter().map(|start| start as u64 - entries.start).collect();
        let rows = Csr { cols, starts, columns, values: values.cells(entries)? };
        Ok(Value::Sparse(rows.stored_like(&self.peek.storage)))
    }

    /// Some positions of the cells that [`read`](Self::read) gives for a dense matrix.
    pub fn cells(&self, rows: Range<u64>, positions: Range<u64>) -> Result<Cells> {
        self.check(&rows)?;
        let (count, cols) = (rows.end - rows.start, self.peek.shape.1);
        let Body::Dense { cells, pitch } = &self.body else {
            return Err(Error::unsupported("a sparse matrix is read by its entries, not by cells"));
        };
        if positions.start > positions.end || positions.end > count * cols {
            return Err(Error::malformed(format!("the cells {positions:?} are not within {count} x {cols}")));
        }
        let (first, length) = match self.peek.order {
            Order::RowMajor => (rows.start * pitch, cols),
            Order::ColumnMajor => (rows.start, count),
        };
        if length == *pitch || positions.is_empty() {
            return cells.cells(first + positions.start..first + positions.end);
        }
        cells.cells_of((positions.start / length..positions.end.div_ceil(length)).map(|line| {
            let (before, start) = (line * length, first + line * pitch);
            start + positions.start.saturating_sub(before)..start + length.min(positions.end - before)
        }))
    }

    fn check(&self, rows: &Range<u64>) -> Result<()> {
        if rows.start <= rows.end && rows.end <= self.peek.shape.0 {
            return Ok(());
        }
        Err(Error::malformed(format!("the rows {rows:?} are not within {} rows", self.peek.shape.0)))
    }
}
