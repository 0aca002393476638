//! Sparse test inputs: a rule for the cells, a rule for which of them are stored, and how they lie in memory.

use std::fmt;

use fuselage_ir::Storage;
use fuselage_plan::{Format, Layout, Placement, Sparsity};

use crate::data::Data;
use crate::random::{bits_at, unit_at};

/// The exponent of the power law. Half of the rows are empty, and one in forty has over 256 entries.
const TAIL: f64 = 1.5;
/// The share of the blocks that are stored, and the share of a stored block's cells that are.
const BLOCK_SHARES: (f64, f64) = (0.3, 0.9);

/// Which cells of a matrix are stored. A stored cell may well be 0.
#[derive(Clone, Debug)]
pub enum Mask {
    /// Those that are not 0.
    NonZero,
    /// From a seed, each with this probability.
    Density(u64, f64),
    /// From a seed, so many in each row in turn, or all that it has.
    Lengths(u64, Vec<usize>),
    /// From a seed, none in most rows and very many in a few.
    PowerLaw(u64),
    /// The diagonals with these values of `col - row`.
    Band(Vec<isize>),
    /// From a seed, most cells of some blocks of this height and width.
    Blocks(u64, usize, usize),
}

/// The format that a caller asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Compressed rows.
    Csr,
    /// SELL with this C and sigma.
    Sell(u32, u32),
    /// Blocks of this height and width.
    Bcsr(u32, u32),
    /// Diagonals.
    Banded,
}

/// A sparse input.
#[derive(Clone, Debug)]
pub struct Sparse {
    /// The shape, and the values of the stored cells. Patched cells are always stored.
    pub data: Data,
    /// The cells that are stored.
    pub mask: Mask,
    /// The type of the values.
    pub storage: Storage,
    /// Whether indices have 64 bits.
    pub wide: bool,
    /// The format.
    pub form: Form,
}

/// Compressed rows.
#[derive(Clone, Debug, Default)]
pub struct Rows {
    /// The position of each row's first entry, and then the number of entries.
    pub starts: Vec<u64>,
    /// The column of each entry.
    pub columns: Vec<u64>,
    /// The value of each entry.
    pub values: Vec<f64>,
}

impl Rows {
    /// The starts and the columns in 32 bits.
    pub fn narrow_indices(&self) -> (Vec<u32>, Vec<u32>) {
        let narrow = |indices: &[u64]| indices.iter().map(|&index| index as u32).collect();
        (narrow(&self.starts), narrow(&self.columns))
    }

    /// All cells of a matrix with so many columns, by rows.
    pub fn cells(&self, cols: usize) -> Vec<f64> {
        let mut cells = vec![0.0; (self.starts.len() - 1) * cols];
        for (row, ends) in self.starts.windows(2).enumerate() {
            for entry in ends[0] as usize..ends[1] as usize {
                cells[row * cols + self.columns[entry] as usize] = self.values[entry];
            }
        }
        cells
    }
}

impl Sparse {
    /// The stored columns of a row, ascending.
    fn columns(&self, row: usize) -> Vec<usize> {
        let cols = self.data.cols;
        let chance = |seed: u64, col: usize| unit_at(seed, (row * cols + col) as u64);
        let those = |stored: &dyn Fn(usize) -> bool| (0..cols).filter(|&col| stored(col)).collect();
        // One column from each of `length` equal parts of the row, at a cost that does not grow with its width.
        let spread = |seed: u64, length: usize| {
            let length = length.min(cols);
            let pick = |part: usize| {
                let (first, end) = (part * cols / length, (part + 1) * cols / length);
                first + bits_at(seed, (row * cols + first) as u64) as usize % (end - first)
            };
            (0..length).map(pick).collect()
        };
        let mut columns: Vec<usize> = match self.mask {
            Mask::NonZero => those(&|col| self.data.at(row * cols + col) != 0.0),
            Mask::Density(seed, density) => those(&|col| chance(seed, col) < density),
            Mask::Lengths(seed, ref lengths) => spread(seed, lengths[row % lengths.len()]),
            Mask::PowerLaw(seed) => {
                spread(seed, (unit_at(!seed, row as u64).powf(-TAIL) - 2f64.powf(TAIL) + 1.0) as usize)
            }
            Mask::Band(ref offsets) => offsets
                .iter()
                .filter_map(|&by| row.checked_add_signed(by))
                .filter(|&col| col < cols)
                .collect(),
            Mask::Blocks(seed, height, width) => those(&|col| {
                unit_at(!seed, (row / height * cols + col / width) as u64) < BLOCK_SHARES.0
                    && chance(seed, col) < BLOCK_SHARES.1
            }),
        };
        let patched = self.data.patches.iter().map(|patch| patch.0);
        columns.extend(patched.filter(|index| index / cols == row).map(|index| index % cols));
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    /// The stored entries, with values that are not yet rounded to the storage.
    pub fn entries(&self) -> Rows {
        let mut rows = Rows { starts: vec![0], ..Rows::default() };
        for row in 0..self.data.rows {
            for col in self.columns(row) {
                rows.columns.push(col as u64);
                rows.values.push(self.data.at(row * self.data.cols + col));
            }
            rows.starts.push(rows.columns.len() as u64);
        }
        rows
    }

    /// What a plan is told of it.
    pub fn placement(&self) -> Placement {
        let Data { rows, cols, .. } = self.data;
        let length = |row: usize| match &self.mask {
            Mask::Lengths(_, lengths) if self.data.patches.is_empty() => {
                lengths[row % lengths.len()].min(cols)
            }
            _ => self.columns(row).len(),
        };
        let (entries, longest) =
            (0..rows).map(length).fold((0, 0), |(sum, most), length| (sum + length, length.max(most)));
        let format = match self.form {
            Form::Csr => Format::Csr,
            Form::Sell(chunk, _) => Format::Sell { chunk },
            Form::Bcsr(height, width) => Format::Bcsr { height, width },
            Form::Banded => Format::Banded,
        };
        let sparsity =
            Sparsity::new(rows as u64, cols as u64, entries as u64, longest as u64, self.wide, format);
        Placement { storage: self.storage, layout: Layout::Sparse(sparsity), aligned: true }
    }
}

impl fmt::Display for Sparse {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { data, mask, storage, wide, form } = self;
        write!(out, "{data} {storage:?} sparse {mask:?} {form:?} {}", if *wide { "u64" } else { "u32" })
    }
}
