//! Reads a sparse matrix back, as compressed rows or as dense cells.

use std::ops::Range;

use fuselage_runtime::interrupt;
use fuselage_sparse::{Indices, zeroed};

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
        let csr = &stored.pattern.csr;
        if !I::WIDE && csr.entries().max(csr.cols()) > u32::MAX.into() {
            return Err(Error::argument(format!(
                "{self:?} cannot be read with 32-bit indices: use 64-bit ones"
            )));
        }
        let convert = |from: &Indices| -> Result<Vec<I>> {
            let mut to = zeroed(from.len() as u64)?;
            to.iter_mut().zip(from.iter()).for_each(|(to, index)| *to = I::of(index));
            Ok(to)
        };
        let mut values = stored.download::<T>()?;
        values.iter_mut().for_each(|value| *value = unsigned_zero(*value));
        Ok(Csr { starts: convert(csr.starts())?, columns: convert(csr.columns())?, values })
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
        let csr = &stored.pattern.csr;
        let (first, end) = (csr.starts().get(rows.start as usize), csr.starts().get(rows.end as usize));
        let mut values = zeroed::<T>(end - first)?;
        stored.cells.read_rows(first, &mut values)?;

        // A row's entries, each with the number of cells before it.
        let entries_of = |row: u64| {
            let (before, values) = (u128::from(row - rows.start) * u128::from(csr.cols()), &values);
            let place = move |entry| before + u128::from(csr.columns().get(entry));
            csr.row(row as usize).map(move |entry| (place(entry), values[entry - first as usize]))
        };
        let mut entries = rows.clone().flat_map(entries_of).peekable();
        let (cells, mut piece) = ((rows.end - rows.start).saturating_mul(csr.cols()), Vec::new());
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
