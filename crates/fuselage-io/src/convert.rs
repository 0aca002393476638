//! A matrix in the form or the storage that a file calls for.

use std::borrow::Cow;

use crate::assemble::{Entries, assemble};
use crate::error::Result;
use crate::memory::zeroed;
use crate::{Cells, Csr, Dense, Order, Value};

impl Csr {
    /// This matrix of f64 values, in the storage of `model`.
    pub(crate) fn stored_like(mut self, model: &Cells) -> Self {
        if let Cells::F64(values) = self.values {
            self.values = model.like(values);
        }
        self
    }
}

impl Entries for Dense {
    fn each(&self, mut visit: impl FnMut(u64, u64, f64)) {
        let (rows, cols) = self.shape();
        for (row, col) in (0..rows).flat_map(|row| (0..cols).map(move |col| (row, col))) {
            if self.at(row, col) != 0.0 {
                visit(row, col, self.at(row, col));
            }
        }
    }
}

pub(crate) fn to_sparse(value: &Value) -> Result<Cow<'_, Csr>> {
    Ok(match value {
        Value::Sparse(sparse) => Cow::Borrowed(sparse),
        Value::Dense(dense) => Cow::Owned(assemble(dense.shape(), dense)?.stored_like(dense.cells())),
    })
}

pub(crate) fn to_dense(value: &Value) -> Result<Cow<'_, Dense>> {
    let sparse = match value {
        Value::Dense(dense) => return Ok(Cow::Borrowed(dense)),
        Value::Sparse(sparse) => sparse,
    };
    let (rows, cols) = sparse.shape();
    let mut cells = zeroed(rows, cols)?;
    for row in 0..rows {
        for entry in sparse.row(row) {
            cells[(row * cols + sparse.columns.get(entry)) as usize] = sparse.values.at(entry);
        }
    }
    Dense::new(rows, cols, Order::RowMajor, sparse.values.like(cells)).map(Cow::Owned)
}
