//! Matrices as `real general` text.

use std::io::{self, Write};

use crate::print::{push_cell, push_index, write_items};
use crate::{Csr, Value};

/// Writes Matrix Market text: the array form if `value` is dense, and else the coordinate form.
pub(crate) fn write(out: &mut dyn Write, value: &Value) -> io::Result<()> {
    let (rows, cols) = value.shape();
    match value {
        Value::Dense(dense) => {
            write_market_head(out, (rows, cols), None)?;
            write_items(out, rows * cols, |text, index| {
                push_cell(text, dense.cells(), dense.position(index % rows, index / rows));
                text.push('\n');
            })
        }
        Value::Sparse(sparse) => {
            write_market_head(out, (rows, cols), Some(sparse.values.len() as u64))?;
            write_market_entries(out, sparse, 0)
        }
    }
}

/// Writes the banner and the sizes: of the coordinate form if there is a count of entries.
pub fn write_market_head(
    out: &mut dyn Write,
    (rows, cols): (u64, u64),
    entries: Option<u64>,
) -> io::Result<()> {
    match entries {
        None => writeln!(out, "%%MatrixMarket matrix array real general\n{rows} {cols}"),
        Some(count) => writeln!(out, "%%MatrixMarket matrix coordinate real general\n{rows} {cols} {count}"),
    }
}

/// Writes the entries of rows that come after so many others.
pub fn write_market_entries(out: &mut dyn Write, rows: &Csr, before: u64) -> io::Result<()> {
    write_items(out, rows.shape().0, |text, row| {
        for entry in rows.row(row) {
            push_index(text, before + row + 1, ' ');
            push_index(text, rows.columns.get(entry) + 1, ' ');
            push_cell(text, &rows.values, entry);
            text.push('\n');
        }
    })
}
