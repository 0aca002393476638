//! The results of `run`, fetched from the engine block by block to be saved or printed.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};

use fuselage::{Matrix, Storage};
use fuselage_io::{
    Cells, Dense, Format, MatrixFile, Order, RowWriter, Staged, Value, write_delimited, write_market_entries,
    write_market_head, zeroed,
};

use crate::failure::{Failure, Result};
use crate::inputs::sparse;
use crate::output::console::{self, print_with};

/// A sparse result with more cells than this is printed as its entries, and not as a table.
const MAX_SPARSE_TABLE_CELLS: u64 = 1_000_000;
/// A larger table is not printed: asking for it is most likely a mistake.
const MAX_TABLE_CELLS: u64 = 1 << 32;
/// The cells that are fetched at a time.
const PIECE_CELLS: u64 = 1 << 20;

/// Where one result goes.
pub struct Sink<'a> {
    pub name: &'a str,
    files: Vec<(&'a MatrixFile, Option<RowWriter>)>,
    printing: Printing,
    shape: (u64, u64),
    /// The entries that were put into text, if it is printed as entries.
    entries: Option<u64>,
}

enum Printing {
    No,
    /// Block by block, as it is computed.
    AtOnce,
    /// After the files are written. Its first block turns this into `Whole` or `Text`.
    Later,
    Whole(Matrix),
    /// The blocks so far, in a temporary file.
    Text(BufWriter<File>),
}

impl<'a> Sink<'a> {
    /// `is_alone` says that the command has no other result, so this one can be printed as it arrives.
    pub fn new(name: &'a str, files: Vec<&'a MatrixFile>, is_printed: bool, is_alone: bool) -> Self {
        let printing = match (is_printed, is_alone) {
            (false, _) => Printing::No,
            (true, true) => Printing::AtOnce,
            (true, false) => Printing::Later,
        };
        Self {
            name,
            files: files.into_iter().map(|file| (file, None)).collect(),
            printing,
            shape: (0, 0),
            entries: None,
        }
    }

    pub fn prints_at_once(&self) -> bool {
        matches!(self.printing, Printing::AtOnce)
    }

    /// Takes the next rows of the result.
    pub fn take(&mut self, matrix: &Matrix, first_row: u64, total_rows: u64) -> Result<()> {
        self.shape = (total_rows, matrix.cols());
        for (file, writer) in &mut self.files {
            let takes_cells = matches!(file.format(), Format::Npy | Format::Csv | Format::Tsv);
            if writer.is_none() && takes_cells && matrix.is_sparse() {
                warn_of_cells(self.name, file, self.shape);
            }
            let writer = match writer {
                Some(writer) => writer,
                None => writer.insert(file.writer(total_rows)?),
            };
            match matrix.is_sparse() && !takes_cells {
                true => writer.push(&Value::Sparse(sparse::download(matrix)?))?,
                false => each_piece(matrix, |piece| Ok(writer.push(&Value::Dense(piece))?))?,
            }
        }
        self.take_printed(matrix, first_row)
    }

    fn take_printed(&mut self, matrix: &Matrix, first_row: u64) -> Result<()> {
        let total_rows = self.shape.0;
        let cells = total_rows.saturating_mul(matrix.cols());
        let as_entries = matrix.is_sparse() && cells > MAX_SPARSE_TABLE_CELLS;
        let failed = |error| Failure::new(error).about("a temporary file for printing");
        match self.printing {
            Printing::AtOnce | Printing::Later if !as_entries && cells > MAX_TABLE_CELLS => {
                let (name, cols) = (self.name, matrix.cols());
                return Err(Failure::new(format!(
                    "`{name}` is {total_rows} x {cols}, too large to print; --out saves it without holding it in memory"
                )));
            }
            Printing::AtOnce | Printing::Later if matrix.rows() == total_rows && !as_entries => {
                self.printing = Printing::Whole(matrix.clone());
            }
            Printing::AtOnce if !as_entries => return print_table(matrix),
            Printing::AtOnce | Printing::Later => {
                self.printing = Printing::Text(BufWriter::new(tempfile::tempfile().map_err(failed)?));
            }
            _ => {}
        }
        let Printing::Text(text) = &mut self.printing else { return Ok(()) };
        if !as_entries {
            return each_piece(matrix, |piece| write_delimited(text, &piece, ',').map_err(failed));
        }
        *self.entries.get_or_insert(0) += matrix.entries().unwrap_or(0);
        write_market_entries(text, &sparse::download(matrix)?, first_row).map_err(failed)
    }

    /// Completes its files, without replacing any yet.
    pub fn stage(&mut self) -> impl Iterator<Item = Result<Staged>> {
        self.files.drain(..).filter_map(|(_, writer)| writer).map(|writer| Ok(writer.finish()?))
    }

    /// Prints what has not been printed, perhaps under a heading.
    pub fn print(&mut self, headed: bool) -> Result<()> {
        let (name, (rows, cols)) = (self.name, self.shape);
        if headed {
            console::print(format!("# {}: {rows} x {cols}", name.escape_debug()))?;
        }
        if self.entries.is_some() {
            log::warn!(
                "`{name}` is sparse and has over {MAX_SPARSE_TABLE_CELLS} cells, so its entries are printed, as Matrix Market"
            );
            print_with(|out| write_market_head(out, self.shape, self.entries))?;
        }
        match &mut self.printing {
            Printing::Whole(matrix) => print_table(matrix),
            Printing::Text(text) => print_with(|out| {
                text.flush().and_then(|()| text.rewind())?;
                io::copy(text.get_mut(), out).map(drop)
            }),
            _ => Ok(()),
        }
    }
}

/// Writes a whole result beside its file.
pub fn stage(name: &str, matrix: &Matrix, file: &MatrixFile) -> Result<Staged> {
    let mut sink = Sink::new(name, vec![file], false, true);
    sink.take(matrix, 0, matrix.rows())?;
    sink.stage().next().expect("the sink has one file")
}

/// Prints a whole result.
pub fn print(name: &str, matrix: &Matrix) -> Result<()> {
    let mut sink = Sink::new(name, Vec::new(), true, true);
    sink.take(matrix, 0, matrix.rows())?;
    sink.print(false)
}

fn warn_of_cells(name: &str, file: &MatrixFile, (rows, cols): (u64, u64)) {
    log::warn!(
        "`{name}` is sparse, but {} takes all of its {rows} x {cols} cells; .mtx, .npz and .libsvm take only the entries",
        file.path().display()
    );
}

fn print_table(matrix: &Matrix) -> Result<()> {
    each_piece(matrix, |piece| print_with(|out| write_delimited(out, &piece, ',')))
}

/// Fetches all cells, some rows at a time. There is at least one piece.
fn each_piece(matrix: &Matrix, mut take: impl FnMut(Dense) -> Result<()>) -> Result<()> {
    let (rows, cols) = (matrix.rows(), matrix.cols());
    let height = PIECE_CELLS.checked_div(cols).unwrap_or(rows).max(1);
    (0..rows.max(1)).step_by(height as usize).try_for_each(|first| {
        let count = height.min(rows - first);
        let mut cells = match matrix.storage() {
            Storage::F64 => Cells::F64(zeroed(count, cols)?),
            _ => Cells::F32(zeroed(count, cols)?),
        };
        match &mut cells {
            Cells::F64(cells) => matrix.read_rows(first, cells),
            Cells::F32(cells) => matrix.read_rows(first, cells),
            Cells::F16(cells) => matrix.read_rows(first, cells),
        }?;
        take(Dense::new(count, cols, Order::RowMajor, cells)?)
    })
}
