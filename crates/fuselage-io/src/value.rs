//! Matrices in host memory, as files hold them.

use fuselage_sparse::Indices;
use half::f16;

use crate::error::{Error, Result};
use crate::memory::check_counts;

/// Numbers in the width that their file gave them. Text and integers become f64.
#[derive(Clone, Debug, PartialEq)]
pub enum Cells {
    /// Double precision.
    F64(Vec<f64>),
    /// Single precision.
    F32(Vec<f32>),
    /// Half precision.
    F16(Vec<f16>),
}

impl Cells {
    /// How many numbers there are.
    pub fn len(&self) -> usize {
        match self {
            Self::F64(cells) => cells.len(),
            Self::F32(cells) => cells.len(),
            Self::F16(cells) => cells.len(),
        }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number at `index`, which must be in range.
    pub fn at(&self, index: usize) -> f64 {
        match self {
            Self::F64(cells) => cells[index],
            Self::F32(cells) => cells[index].into(),
            Self::F16(cells) => cells[index].into(),
        }
    }

    /// `values`, in the storage of these cells.
    pub(crate) fn like(&self, values: Vec<f64>) -> Self {
        match self {
            Self::F64(_) => Self::F64(values),
            Self::F32(_) => Self::F32(values.iter().map(|&value| value as f32).collect()),
            Self::F16(_) => Self::F16(values.iter().map(|&value| f16::from_f64(value)).collect()),
        }
    }
}

/// The order of a dense matrix's cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Row after row, as in C.
    RowMajor,
    /// Column after column, as in Fortran.
    ColumnMajor,
}

/// A matrix with every cell stored.
#[derive(Clone, Debug, PartialEq)]
pub struct Dense {
    rows: u64,
    cols: u64,
    order: Order,
    cells: Cells,
}

impl Dense {
    /// A matrix of these cells, whose count must be `rows * cols`.
    pub fn new(rows: u64, cols: u64, order: Order, cells: Cells) -> Result<Self> {
        check_counts(rows, cols)?;
        if rows.checked_mul(cols) != Some(cells.len() as u64) {
            return Err(Error::malformed(format!("{} cells do not make {rows} x {cols}", cells.len())));
        }
        Ok(Self { rows, cols, order, cells })
    }

    /// The row and column counts.
    pub fn shape(&self) -> (u64, u64) {
        (self.rows, self.cols)
    }

    /// The order of the cells.
    pub fn order(&self) -> Order {
        self.order
    }

    /// The cells.
    pub fn cells(&self) -> &Cells {
        &self.cells
    }

    /// The cell at a row and column from 0, which must be in range.
    pub fn at(&self, row: u64, col: u64) -> f64 {
        self.cells.at(self.position(row, col))
    }

    pub(crate) fn position(&self, row: u64, col: u64) -> usize {
        match self.order {
            Order::RowMajor => (row * self.cols + col) as usize,
            Order::ColumnMajor => (col * self.rows + row) as usize,
        }
    }
}

/// What reading a file would give, without its cells.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Peek {
    /// The row and column counts.
    pub shape: (u64, u64),
    /// The order of the cells.
    pub order: Order,
    /// No cells, in the storage that they would have.
    pub storage: Cells,
}

/// Compressed sparse rows. Each row's columns rise strictly; stored values may be 0.
#[derive(Clone, Debug, PartialEq)]
pub struct Csr {
    pub(crate) cols: u64,
    pub(crate) starts: Vec<u64>,
    pub(crate) columns: Indices,
    pub(crate) values: Cells,
}

impl Csr {
    /// A matrix of `cols` columns from arrays that already keep the rules above.
    pub fn new(cols: u64, starts: Vec<u64>, columns: Indices, values: Cells) -> Result<Self> {
        let entries = columns.len();
        if values.len() != entries {
            return Err(Error::malformed(format!("{entries} columns go with {} values", values.len())));
        }
        check_starts(&starts, entries)?;
        let matrix = Self { cols, starts, columns, values };
        check_counts(matrix.shape().0, cols)?;
        for row in 0..matrix.shape().0 {
            let columns = || matrix.row(row).map(|entry| matrix.columns.get(entry));
            if !columns().chain([cols]).is_sorted_by(|a, b| a < b) {
                return Err(Error::malformed(format!(
                    "row {row}'s columns do not rise strictly below {cols}"
                )));
            }
        }
        Ok(matrix)
    }

    /// The row and column counts.
    pub fn shape(&self) -> (u64, u64) {
        (self.starts.len() as u64 - 1, self.cols)
    }

    /// Where each row's entries start, and then the count of entries.
    pub fn starts(&self) -> &[u64] {
        &self.starts
    }

    /// The column of each entry.
    pub fn columns(&self) -> &Indices {
        &self.columns
    }

    /// The value of each entry.
    pub fn values(&self) -> &Cells {
        &self.values
    }

    pub(crate) fn row(&self, row: u64) -> std::ops::Range<usize> {
        self.starts[row as usize] as usize..self.starts[row as usize + 1] as usize
    }
}

pub(crate) fn check_starts(starts: &[u64], entries: usize) -> Result<()> {
    if starts.first() == Some(&0) && starts.last() == Some(&(entries as u64)) && starts.is_sorted() {
        return Ok(());
    }
    Err(Error::malformed(format!("the index pointers do not rise from 0 to the {entries} entries")))
}

/// The matrix of a file.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// Every cell.
    Dense(Dense),
    /// The stored entries.
    Sparse(Csr),
}

impl Value {
    /// The row and column counts.
    pub fn shape(&self) -> (u64, u64) {
        match self {
            Self::Dense(dense) => dense.shape(),
            Self::Sparse(sparse) => sparse.shape(),
        }
    }
}
