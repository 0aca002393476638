//! The results of `run`, fetched from the engine to be saved or printed.

use fuselage::{Matrix, Storage};
use fuselage_io::{
    Cells, Dense, Format, MatrixFile, Order, Staged, Value, write_delimited, write_market, zeroed,
};

use crate::failure::{Result, print_with};
use crate::sparse;

/// A sparse result with more cells than this is printed as its entries, and not as a table.
const MOST_PRINTED_CELLS: u64 = 1_000_000;

pub fn stage(name: &str, matrix: &Matrix, file: &MatrixFile) -> Result<Staged> {
    if !matrix.is_sparse() {
        return Ok(file.stage(&Value::Dense(download(matrix)?))?);
    }
    if matches!(file.format(), Format::Npy | Format::Csv | Format::Tsv) {
        log::warn!(
            "`{name}` is sparse, but {} takes all of its {} x {} cells; .mtx, .npz and .libsvm take only the entries",
            file.path().display(),
            matrix.rows(),
            matrix.cols()
        );
    }
    Ok(file.stage(&Value::Sparse(sparse::download(matrix)?))?)
}

pub fn print(name: &str, matrix: &Matrix) -> Result<()> {
    if matrix.is_sparse() && matrix.rows().saturating_mul(matrix.cols()) > MOST_PRINTED_CELLS {
        log::warn!(
            "`{name}` is sparse and has over {MOST_PRINTED_CELLS} cells, so its entries are printed, as Matrix Market"
        );
        let entries = Value::Sparse(sparse::download(matrix)?);
        return print_with(|out| write_market(out, &entries));
    }
    let table = download(matrix)?;
    print_with(|out| write_delimited(out, &table, ','))
}

fn download(matrix: &Matrix) -> Result<Dense> {
    let (rows, cols) = (matrix.rows(), matrix.cols());
    let mut cells = match matrix.storage() {
        Storage::F64 => Cells::F64(zeroed(rows, cols)?),
        _ => Cells::F32(zeroed(rows, cols)?),
    };
    match &mut cells {
        Cells::F64(cells) => matrix.read_rows(0, cells),
        Cells::F32(cells) => matrix.read_rows(0, cells),
        Cells::F16(cells) => matrix.read_rows(0, cells),
    }?;
    Ok(Dense::new(rows, cols, Order::RowMajor, cells)?)
}
