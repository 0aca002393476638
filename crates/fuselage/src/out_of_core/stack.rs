//! Puts a value together from its blocks of rows.

use super::source::copy_rows;
use crate::{Engine, Format, Matrix, Precision, Result};

/// The blocks so far.
pub(super) enum Stack {
    Empty,
    Dense(Matrix),
    Sparse { cols: u64, starts: Vec<u64>, columns: Vec<u64>, values: Vec<f64> },
}

impl Stack {
    pub fn push(&mut self, engine: &Engine, block: &Matrix, first_row: u64, total_rows: u64) -> Result<()> {
        let cols = block.cols();
        match self {
            Self::Empty => {
                *self = match block.is_sparse() {
                    true => Self::Sparse { cols, starts: vec![0], columns: Vec::new(), values: Vec::new() },
                    false => Self::Dense(Matrix::allocate(&engine.core, total_rows, cols, block.storage())?),
                };
                self.push(engine, block, first_row, total_rows)
            }
            Self::Dense(whole) => copy_rows(block, 0..block.rows(), whole, first_row),
            Self::Sparse { starts, columns, values, .. } => {
                let rows = block.to_csr::<u64, f64>()?;
                starts.extend(rows.starts[1..].iter().map(|start| start + columns.len() as u64));
                columns.extend(rows.columns);
                values.extend(rows.values);
                Ok(())
            }
        }
    }

    pub fn finish(self, engine: &Engine) -> Result<Matrix> {
        match self {
            Self::Empty => unreachable!("a pass has at least one block"),
            Self::Dense(whole) => Ok(whole),
            Self::Sparse { cols, starts, columns, values } => {
                let rows = starts.len() as u64 - 1;
                match engine.precision() {
                    Precision::F64 => engine.csr(rows, cols, &starts, &columns, &values, Format::Csr),
                    Precision::F32 => {
                        let values: Vec<_> = values.into_iter().map(|value| value as f32).collect();
                        engine.csr(rows, cols, &starts, &columns, &values, Format::Csr)
                    }
                }
            }
        }
    }
}
