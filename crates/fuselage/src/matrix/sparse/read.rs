//! Reads a sparse matrix back, as compressed rows or as dense cells.

use std::ops::Range;

use fuselage_runtime::interrupt;
use fuselage_sparse::{Extent, zeroed};

use super::Sparse;
use crate::{Element, Error, Index, Matrix, Result};

/// The dense cells that are made at a time.
const PIECE_CELLS: usize = 1 << 15;

/// Compressed rows on the host. Each row's columns ascend, and none repeats.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Csr<I, T> {
    /// The position of each row's first entry, and then the number of entries.
    pub starts: Vec<I>,
    /// The column of each entry, from 0.
    pub columns: Vec<I>,
    /// The value of each entry.
    pub values: Vec<T>,
}

impl Matrix {
    /// The stored entries of a sparse matrix, converted to `I` and `T`. It waits for the call that writes them.
    pub fn to_csr<I: Index, T: Element>(&self) -> Result<Csr<I, T>> {
        let dense = || Error::argument("a dense matrix has no compressed rows: read it with `to_vec`");
        let stored = self.sparse.as_ref().ok_or_else(dense)?.values()?;
        let Extent { rows, cols, entries, .. } = stored.pattern.extent;
        if !I::WIDE && entries.max(cols) > u32::MAX.into() {
            return Err(Error::argument(format!(
                "{self:?} cannot be read with 32-bit indices: use 64-bit ones"
            )));
        }
        let mut values = stored.download::<T>()?;
        values.iter_mut().for_each(|value| *value = unsigned_zero(*value));
        let [starts, columns] = stored.pattern.read(0..rows)?;
        Ok(Csr { starts: starts.into_vec()?, columns: columns.into_vec()?, values })
    }
}

impl Sparse {
    /// Hands `drain` every cell of some rows, which must be in range, as [`Matrix::read_rows_with`] does.
    pub fn read_rows_with<T: Element>(
        &self,
        rows: Range<u64>,
        mut drain: impl FnMut(u64, &[T]) -> Result<()>,
    ) -> Result<()> {
        let stored = self.values()?;
        let ([starts, columns], cols) = (stored.pattern.read(rows.clone())?, stored.pattern.extent.cols);
        let (first, mut values) = (starts.get(0), zeroed::<T>(columns.len() as u64)?);
        stored.cells.read_rows(first, &mut values)?;

        // A row's entries, each with the number of cells before it.
        let entries_of = |row: usize| {
            let (before, columns, values) = (row as u128 * u128::from(cols), &columns, &values);
            let entries = (starts.get(row) - first) as usize..(starts.get(row + 1) - first) as usize;
            entries.map(move |entry| (before + u128::from(columns.get(entry)), values[entry]))
        };
        let mut entries = (0..starts.len() - 1).flat_map(entries_of).peekable();
        let (cells, mut piece) = ((rows.end - rows.start).saturating_mul(cols), Vec::new());
        for start in (0..cells).step_by(PIECE_CELLS) {
            interrupt::check()?;
            let length = (cells - start).min(PIECE_CELLS as u64);
            piece.clear();
            piece.resize(length as usize, T::zeroed());
            while let Some((place, value)) = entries.next_if(|&(place, _)| place < (start + length).into()) {
                piece[(place as u64 - start) as usize] = unsigned_zero(value);
            }
            drain(start, &piece)?;
        }
        Ok(())
    }
}

/// A zero of a sparse value has no sign, whatever a kernel stored.
fn unsigned_zero<T: Element>(value: T) -> T {
    if value.widen() == 0.0 { T::zeroed() } else { value }
}
