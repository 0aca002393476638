//! Writes a matrix that arrives in blocks of rows.

use std::io::{self, BufWriter, Write};

use crate::convert::{to_dense, to_sparse};
use crate::error::{Error, ErrorKind, Result};
use crate::npz::Member;
use crate::print::{push_cell, write_items};
use crate::stored::Spool;
use crate::{Cells, Csr, Format, MatrixFile, Order, Staged, Value, libsvm, market, npy, npz};

/// The cells of a column that are put into text at a time.
const COLUMN_PIECE: u64 = 1 << 18;

/// A file that is being written beside its destination. Dropping it leaves nothing behind.
#[derive(Debug)]
pub struct RowWriter {
    file: MatrixFile,
    staged: Staged,
    rows: u64,
    /// The width, the storage and the sparseness of the first block.
    kind: Option<(u64, Cells, bool)>,
    /// The rows of each block so far, and their sum.
    heights: Vec<u64>,
    written: u64,
    entries: u64,
    /// What must wait for the last block: an archive's three arrays, or in the first what follows Matrix Market's
    /// line of sizes.
    spools: Option<[Spool; 3]>,
}

impl MatrixFile {
    /// Starts to write a matrix of so many rows.
    pub fn writer(&self, rows: u64) -> Result<RowWriter> {
        let (file, staged) = (self.clone(), Staged::empty(self.path())?);
        Ok(RowWriter {
            file,
            staged,
            rows,
            kind: None,
            heights: Vec::new(),
            written: 0,
            entries: 0,
            spools: None,
        })
    }
}

impl RowWriter {
    /// Adds the next rows. All blocks have one width and storage, and are all dense or all sparse.
    pub fn push(&mut self, block: &Value) -> Result<()> {
        self.add(block).map_err(|error| error.in_file(self.file.path()))
    }

    /// Completes the file, once it has all its rows in at least one block.
    pub fn finish(mut self) -> Result<Staged> {
        self.complete().map_err(|error| error.in_file(self.file.path()))?;
        Ok(self.staged)
    }

    fn add(&mut self, block: &Value) -> Result<()> {
        let ((height, cols), before) = (block.shape(), self.written);
        let (cells, is_sparse) = match block {
            Value::Dense(dense) => (dense.cells(), false),
            Value::Sparse(sparse) => (sparse.values(), true),
        };
        let (is_first, kind) = (self.kind.is_none(), (cols, cells.like(Vec::new()), is_sparse));
        if height > self.rows - before || *self.kind.get_or_insert_with(|| kind.clone()) != kind {
            return Err(Error::malformed(format!("a {height} x {cols} block does not continue the matrix")));
        }
        if height == 0 && (self.rows > 0 || !is_first) {
            return Ok(());
        }
        if self.heights.is_empty() && !is_sparse {
            self.check_disk_space(cols, cells)?;
        }
        self.heights.push(height);
        self.written += height;
        let (file, mut out) = (&self.file, BufWriter::new(self.staged.file()));
        match (file.format(), block) {
            _ if height == self.rows => file.encode(&mut out, block)?,
            (Format::Npy, _) => {
                let dense = to_dense(block)?;
                let row_major = (dense.order() == Order::ColumnMajor).then(|| {
                    cells.like((0..height * cols).map(|at| dense.at(at / cols, at % cols)).collect())
                });
                let (code, bytes) = npy::as_stored(row_major.as_ref().unwrap_or(dense.cells()));
                if before == 0 {
                    npy::write_header(&mut out, code, Order::RowMajor, &[self.rows, cols])?;
                }
                out.write_all(bytes)?;
            }
            (Format::Csv | Format::Tsv, _) => file.encode(&mut out, block)?,
            (Format::Libsvm, _) => {
                file.text(&mut out, |out| Ok(libsvm::write(out, &*to_sparse(block)?, before == 0)?))?
            }
            (Format::MatrixMarket, Value::Sparse(sparse)) => {
                let [body, ..] = spools(&mut self.spools, &self.staged)?;
                file.text(body, |out| Ok(market::write_market_entries(out, sparse, before)?))?;
                self.entries += sparse.values.len() as u64;
            }
            (Format::MatrixMarket, Value::Dense(dense)) => {
                let [body, ..] = spools(&mut self.spools, &self.staged)?;
                (0..height * cols).try_for_each(|at| body.push(&[dense.at(at % height, at / height)]))?;
            }
            (Format::Npz, _) => {
                let (sparse, spools) = (to_sparse(block)?, spools(&mut self.spools, &self.staged)?);
                append_rows(spools, &sparse, self.entries)?;
                self.entries += sparse.values.len() as u64;
            }
        }
        Ok(out.flush()?)
    }

    /// Refuses a dense matrix that would only fill the disk and then fail.
    fn check_disk_space(&self, cols: u64, cells: &Cells) -> Result<()> {
        let cell_bytes = match self.file.format() {
            Format::Npy => npy::as_stored(&cells.like(vec![0.0])).1.len() as u64,
            Format::Libsvm => 0,
            _ if self.file.may_be_compressed() => 0,
            _ => "0\n".len() as u64,
        };
        let (rows, needed) = (self.rows, self.rows.saturating_mul(cols).saturating_mul(cell_bytes));
        match rustix::fs::fstatvfs(self.staged.file()) {
            // Some file systems report no size at all.
            Ok(disk) if disk.f_blocks > 0 && needed > disk.f_bfree.saturating_mul(disk.f_frsize) => {
                let why = format!(
                    "{rows} x {cols} cells need at least {needed} bytes, more than the disk has free"
                );
                Err(Error::new(ErrorKind::TooLarge, why))
            }
            _ => Ok(()),
        }
    }

    fn complete(&mut self) -> Result<()> {
        let written = self.written;
        let Some((cols, storage, is_sparse)) = self.kind.as_ref().filter(|_| written == self.rows) else {
            return Err(Error::malformed(format!("{written} of {} rows were given", self.rows)));
        };
        let (file, shape, mut out) = (&self.file, (self.rows, *cols), BufWriter::new(self.staged.file()));
        match self.spools.take() {
            None => {}
            Some([mut starts, columns, values]) if file.format() == Format::Npz => {
                starts.push(&[self.entries])?;
                let [starts, columns, values] =
                    &mut [starts.into_file()?, columns.into_file()?, values.into_file()?];
                let arrays: [Member; 3] =
                    [("i8", starts), ("i8", columns), (npy::as_stored(storage).0, values)];
                npz::write_arrays(&mut out, shape, self.entries, arrays)?;
            }
            Some([body, ..]) if *is_sparse => {
                file.text(&mut out, |out| Ok(market::write_market_head(out, shape, Some(self.entries))?))?;
                io::copy(&mut body.into_file()?, &mut out)?;
            }
            Some([body, ..]) => file.text(&mut out, |out| {
                market::write_market_head(out, shape, None)?;
                write_columns(out, body, &self.heights, *cols, storage)
            })?,
        }
        Ok(out.into_inner().map_err(|error| error.into_error())?.sync_all()?)
    }
}

fn spools<'a>(spools: &'a mut Option<[Spool; 3]>, staged: &Staged) -> Result<&'a mut [Spool; 3]> {
    let spool = || Spool::within(staged.folder());
    match spools {
        Some(spools) => Ok(spools),
        None => Ok(spools.insert([spool()?, spool()?, spool()?])),
    }
}

fn append_rows([starts, columns, values]: &mut [Spool; 3], rows: &Csr, before: u64) -> Result<()> {
    rows.starts[..rows.starts.len() - 1].iter().try_for_each(|start| starts.push(&[before + start]))?;
    (0..rows.values.len()).try_for_each(|entry| columns.push(&[rows.columns.get(entry)]))?;
    values.push(npy::as_stored(&rows.values).1)
}

/// Writes whole columns, from blocks that each lie column after column.
fn write_columns(
    out: &mut dyn Write,
    blocks: Spool,
    heights: &[u64],
    cols: u64,
    storage: &Cells,
) -> Result<()> {
    let blocks = blocks.finish('f')?;
    for col in 0..cols {
        let mut block = 0;
        for height in heights {
            let (first, end) = (block + col * height, block + (col + 1) * height);
            for start in (first..end).step_by(COLUMN_PIECE as usize) {
                let wide = blocks.cells(start..end.min(start + COLUMN_PIECE))?;
                let cells = storage.like((0..wide.len()).map(|at| wide.at(at)).collect());
                write_items(out, cells.len() as u64, |text, at| {
                    push_cell(text, &cells, at as usize);
                    text.push('\n');
                })?;
            }
            block += height * cols;
        }
    }
    Ok(())
}
