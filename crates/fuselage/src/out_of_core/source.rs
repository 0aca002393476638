//! Matrices that can be read by rows: the trait, and those in host memory or on the device.

use std::marker::PhantomData;
use std::ops::Range;

use crate::matrix::element::with_element;
use crate::matrix::geometry::{Geometry, Tile};
use crate::{Description, Element, Engine, Error, ErrorKind, Format, Index, Matrix, Result};

/// A matrix outside the engine, from which any rows can be read, any number of times.
pub trait Source: Sync {
    /// Its shape and storage, and for a sparse matrix its count of [entries](Description::entries).
    fn description(&self) -> Description;

    /// Makes a matrix of some rows. It is called on the stream's threads, for two blocks at once.
    fn read(&self, engine: &Engine, rows: Range<u64>) -> Result<Matrix>;

    /// The stored entries in some rows of a sparse matrix, so that crowded blocks can be made shorter.
    fn entries(&self, _rows: Range<u64>) -> Result<u64> {
        Ok(0)
    }
}

struct Dense<T, C> {
    rows: u64,
    cols: u64,
    cells: C,
    cell: PhantomData<T>,
}

/// A source over cells in host memory, which are given row after row.
pub fn dense<T: Element>(rows: u64, cols: u64, cells: impl AsRef<[T]> + Sync) -> Result<impl Source> {
    let given = cells.as_ref().len();
    if rows.checked_mul(cols) != Some(given as u64) {
        return Err(Error::new(
            ErrorKind::Shape,
            format!("{given} cells do not make a {rows} x {cols} matrix"),
        ));
    }
    Ok(Dense { rows, cols, cells, cell: PhantomData })
}

impl<T: Element, C: AsRef<[T]> + Sync> Source for Dense<T, C> {
    fn description(&self) -> Description {
        Description::matrix(self.rows, self.cols, T::STORAGE)
    }

    fn read(&self, engine: &Engine, rows: Range<u64>) -> Result<Matrix> {
        check_rows(&rows, self.rows)?;
        let cells = (rows.start * self.cols) as usize..(rows.end * self.cols) as usize;
        engine.matrix(rows.end - rows.start, self.cols, &self.cells.as_ref()[cells])
    }
}

struct Compressed<I, T, A, B, C> {
    cols: u64,
    starts: A,
    columns: B,
    values: C,
    types: PhantomData<(I, T)>,
}

/// A source over compressed rows in host memory, which are treated as by [`Engine::csr`].
pub fn csr<I: Index, T: Element>(
    rows: u64,
    cols: u64,
    starts: impl AsRef<[I]> + Sync,
    columns: impl AsRef<[I]> + Sync,
    values: impl AsRef<[T]> + Sync,
) -> Result<impl Source> {
    let (at, entries) = (starts.as_ref(), columns.as_ref().len());
    let spans_entries = at.first().map(|start| start.at()) == Some(0) && at[at.len() - 1].at() == entries;
    if !spans_entries || at.len() as u64 - 1 != rows || !at.is_sorted() || values.as_ref().len() != entries {
        return Err(Error::argument(format!(
            "{rows} compressed rows need one more start than that, rising from 0 to the {entries} columns, and a \
             value for each column"
        )));
    }
    Ok(Compressed { cols, starts, columns, values, types: PhantomData })
}

impl<I, T, A: AsRef<[I]>, B, C> Compressed<I, T, A, B, C> {
    fn starts(&self, rows: Range<u64>) -> Result<&[I]> {
        check_rows(&rows, self.starts.as_ref().len() as u64 - 1)?;
        Ok(&self.starts.as_ref()[rows.start as usize..=rows.end as usize])
    }
}

impl<I: Index, T: Element, A: AsRef<[I]> + Sync, B: AsRef<[I]> + Sync, C: AsRef<[T]> + Sync> Source
    for Compressed<I, T, A, B, C>
{
    fn description(&self) -> Description {
        let (rows, entries) = (self.starts.as_ref().len() as u64 - 1, self.columns.as_ref().len() as u64);
        let most = rows.saturating_mul(self.cols);
        Description::sparse(rows, self.cols, T::STORAGE).entries(entries.min(most)).wide_indices(I::WIDE)
    }

    fn read(&self, engine: &Engine, rows: Range<u64>) -> Result<Matrix> {
        let starts = self.starts(rows.clone())?;
        let entries = starts[0].at()..starts[starts.len() - 1].at();
        let starts: Vec<I> = starts.iter().map(|start| I::of((start.at() - entries.start) as u64)).collect();
        let (columns, values) = (&self.columns.as_ref()[entries.clone()], &self.values.as_ref()[entries]);
        // A block is used once, which does not repay a conversion.
        engine.csr(rows.end - rows.start, self.cols, &starts, columns, values, Format::Csr)
    }

    fn entries(&self, rows: Range<u64>) -> Result<u64> {
        self.starts(rows).map(|starts| (starts[starts.len() - 1].at() - starts[0].at()) as u64)
    }
}

fn check_rows(rows: &Range<u64>, count: u64) -> Result<()> {
    if rows.start <= rows.end && rows.end <= count {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Shape, format!("rows {rows:?} are not within a source of {count} rows")))
}

struct Resident(Matrix);

impl Source for Resident {
    fn description(&self) -> Description {
        Description::matrix(self.0.rows(), self.0.cols(), self.0.storage())
    }

    fn read(&self, engine: &Engine, rows: Range<u64>) -> Result<Matrix> {
        let block = Matrix::allocate(&engine.core, rows.end - rows.start, self.0.cols(), self.0.storage())?;
        copy_rows(&self.0, rows, &block, 0).map(|()| block)
    }
}

/// Copies some rows of a dense matrix into a row-major one. The host turns a matrix that is stored by columns.
pub(super) fn copy_rows(from: &Matrix, rows: Range<u64>, to: &Matrix, first_row: u64) -> Result<()> {
    if (from.order(), from.storage()) == (to.order(), to.storage()) {
        let count = rows.end - rows.start;
        return view(to, first_row, count).copy_from(&view(from, rows.start, count));
    }
    with_element!(from.storage(), S => {
        let mut cells = fuselage_sparse::zeroed::<S>((rows.end - rows.start) * from.cols())?;
        from.read_rows(rows.start, &mut cells)?;
        to.write_rows(first_row, &cells)
    })
}

/// Some rows of a dense matrix, in its memory.
fn view(matrix: &Matrix, row: u64, rows: u64) -> Matrix {
    assert!(row + rows <= matrix.rows());
    let address = matrix.geometry.region_of(Tile { row, col: 0, rows, cols: matrix.cols() }).address;
    Matrix { geometry: Geometry { address, rows, ..matrix.geometry }, ..matrix.clone() }
}

/// A source over a matrix of the engine.
pub(super) fn resident(matrix: &Matrix) -> Result<Box<dyn Source>> {
    if !matrix.is_sparse() {
        return Ok(Box::new(Resident(matrix.clone())));
    }
    with_element!(matrix.storage(), S => {
        let rows = matrix.to_csr::<u64, S>()?;
        Ok(Box::new(csr::<u64, S>(matrix.rows(), matrix.cols(), rows.starts, rows.columns, rows.values)?))
    })
}
