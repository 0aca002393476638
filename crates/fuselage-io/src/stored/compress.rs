//! Entries made into compressed rows on disk. Those that come in any order are sorted in runs, and then merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{BufReader, Read};

use rayon::prelude::*;

use super::{Body, Spool, Stored};
use crate::assemble::check_shape;
use crate::error::Result;
use crate::market::both_triangles;
use crate::memory::byte_size;
use crate::{Cells, Order, Peek};

/// The entries that are sorted in memory at a time.
const RUN: usize = if cfg!(fuzzing) { 4 } else { 1 << 18 };
/// The buffers of all runs together, while they are merged, and the minimum for one.
const MERGE_BYTES: usize = 16 << 20;
const MIN_BUFFER_BYTES: usize = 1 << 10;

/// Takes entries by rising row and column, and sums those of one place.
pub(crate) struct Compressor {
    starts: Spool,
    columns: Spool,
    values: Spool,
    /// The rows that have a start.
    rows: u64,
    entries: u64,
    /// The latest entry, which is not written yet.
    open: Option<(u64, u64, f64)>,
}

impl Compressor {
    pub fn new() -> Result<Self> {
        Ok(Self {
            starts: Spool::new()?,
            columns: Spool::new()?,
            values: Spool::new()?,
            rows: 0,
            entries: 0,
            open: None,
        })
    }

    #[inline]
    pub fn push(&mut self, row: u64, col: u64, value: f64) -> Result<()> {
        match &mut self.open {
            Some(open) if (open.0, open.1) == (row, col) => open.2 += value,
            _ => {
                self.close(row)?;
                self.open = Some((row, col, value));
            }
        }
        Ok(())
    }

    /// Writes the open entry, and the starts up to that of `row`.
    #[inline]
    fn close(&mut self, row: u64) -> Result<()> {
        if let Some((_, col, value)) = self.open.take() {
            self.columns.push(&[col])?;
            self.values.push(&[value])?;
            self.entries += 1;
        }
        while self.rows <= row {
            self.starts.push(&[self.entries])?;
            self.rows += 1;
        }
        Ok(())
    }

    /// The matrix, whose columns were counted from `base`.
    pub fn finish(mut self, shape: (u64, u64), base: u64, storage: Cells) -> Result<Stored> {
        byte_size(shape.0, shape.1, 1)?;
        self.close(shape.0)?;
        let (starts, columns, values) =
            (self.starts.finish('i')?, self.columns.finish('i')?, self.values.finish('f')?);
        Ok(Stored {
            peek: Peek { shape, order: Order::RowMajor, storage },
            body: Body::Sparse { starts, columns, values, base },
        })
    }
}

/// A row, a column, the bits of a value, and whether the file only implies the entry, by its mirror.
type Record = [u64; 4];

/// Takes entries in any order. Those of one place are summed in the order in which they came.
pub(crate) struct Sorter {
    run: Vec<Record>,
    spool: Spool,
    count: u64,
}

impl Sorter {
    pub fn new() -> Result<Self> {
        Ok(Self { run: Vec::new(), spool: Spool::new()?, count: 0 })
    }

    #[inline]
    pub fn push(&mut self, (row, col, value): (u64, u64, f64), is_mirror: bool) -> Result<()> {
        self.run.push([row, col, value.to_bits(), is_mirror.into()]);
        if self.run.len() == RUN { self.end_run() } else { Ok(()) }
    }

    fn end_run(&mut self) -> Result<()> {
        self.run.par_sort_by_key(|&[row, col, ..]| (row, col));
        self.spool.push(&self.run)?;
        self.count += self.run.len() as u64;
        self.run.clear();
        Ok(())
    }

    pub fn finish(mut self, shape: (u64, u64), storage: Cells) -> Result<Stored> {
        self.end_run()?;
        let Self { spool, count, .. } = self;
        if shape.0 > count {
            // Nothing in the file vouches for so many rows, and their starts could fill the disk.
            check_shape(shape)?;
        }
        let (records, runs) = (spool.finish('u')?, count.div_ceil(RUN as u64) as usize);
        let words = (size_of::<Record>() / size_of::<u64>()) as u64;
        let reader = |run: usize| {
            let (first, end) = ((run * RUN) as u64, count.min(((run + 1) * RUN) as u64));
            let bytes = records.bytes(std::iter::once(first * words..end * words));
            let capacity = (MERGE_BYTES / runs).max(MIN_BUFFER_BYTES).min(RUN * size_of::<Record>());
            (end - first, BufReader::with_capacity(capacity, bytes))
        };
        let mut readers: Vec<_> = (0..runs).map(reader).collect();
        let mut next = |run: usize| -> Result<_> {
            let ((left, bytes), mut record) = (&mut readers[run], Record::default());
            let Some(fewer) = left.checked_sub(1) else { return Ok(None) };
            bytes.read_exact(bytemuck::bytes_of_mut(&mut record))?;
            *left = fewer;
            let [row, col, bits, is_mirror] = record;
            Ok(Some(Reverse((row, col, run, bits, is_mirror))))
        };
        let mut heads =
            (0..runs).filter_map(|run| next(run).transpose()).collect::<Result<BinaryHeap<_>>>()?;
        let (mut rows, mut latest) = (Compressor::new()?, None);
        while let Some(Reverse((row, col, run, bits, is_mirror))) = heads.pop() {
            if latest.replace((row, col, is_mirror)) == Some((row, col, is_mirror ^ 1)) {
                return Err(both_triangles(row.max(col), row.min(col)));
            }
            rows.push(row, col, f64::from_bits(bits))?;
            heads.extend(next(run)?);
        }
        rows.finish(shape, 0, storage)
    }
}
