//! The banded format: whole diagonals.

use std::collections::BTreeSet;

use fuselage_runtime::host;
use fuselage_runtime::parallel;

use super::checked_cells;
use crate::error::require;
use crate::segments::{GRAIN, runs};
use crate::{CsrPattern, Formatted, Indices, Number, Result, memory};

#[inline]
fn offsets_in(csr: &CsrPattern, row: usize) -> impl Iterator<Item = u64> {
    let below = csr.rows() - 1 - row as u64;
    csr.columns_of(row).map(move |col| col + below)
}

/// The ascending offsets of the diagonals that have entries, unless there are more than `most`.
pub(crate) fn offsets(csr: &CsrPattern, most: u64) -> Option<Vec<u64>> {
    let few = |found: BTreeSet<u64>| (found.len() as u64 <= most).then_some(found);
    let add_row = |mut found: BTreeSet<u64>, row| {
        // In a banded matrix nearly every row repeats the one before it, which some task adds.
        if row == 0 || !offsets_in(csr, row).eq(offsets_in(csr, row - 1)) {
            found.extend(offsets_in(csr, row));
        }
        few(found)
    };
    let mut parts = runs(csr.rows() as usize, |mut rows| rows.try_fold(BTreeSet::new(), add_row));
    let all = parts.try_fold(BTreeSet::new(), |mut all, part| {
        all.append(&mut part?);
        few(all)
    });
    all.map(Vec::from_iter)
}

pub(super) fn convert(csr: &CsrPattern) -> Result<Formatted> {
    let (rows, cols) = (csr.rows(), csr.cols());
    require!(
        rows.checked_add(cols).is_some(),
        "the diagonals of {rows} x {cols} cannot be numbered in 64 bits"
    );
    // The search ends as soon as the diagonals are known not to fit.
    let entries = csr.entries();
    let fit = memory::fits(u128::from(entries) * u128::from(rows) * super::CELL_BYTES);
    let most = if fit { entries } else { host::capacity() / super::CELL_BYTES as u64 / rows };
    let offsets = offsets(csr, most);
    let diagonals = offsets.as_ref().map_or(most + 1, |offsets| offsets.len() as u64);
    let cells = checked_cells("banded", csr, u128::from(diagonals) * u128::from(rows))?;
    Ok(Formatted {
        columns: Indices::U64(offsets.unwrap_or_default()),
        diagonals,
        cells,
        ..Formatted::default()
    })
}

/// Puts each entry's value into its cell.
pub(super) fn spread<T: Number>(
    banded: &Formatted,
    csr: &CsrPattern,
    values: &[T],
    mut cells: Vec<T>,
) -> Vec<T> {
    let (offsets, rows) = (banded.columns.typed::<u64>(), csr.rows() as usize);
    // Each task has some rows of every diagonal.
    let mut tasks: Vec<Vec<&mut [T]>> = (0..rows.div_ceil(GRAIN)).map(|_| Vec::new()).collect();
    for diagonal in cells.chunks_mut(rows.max(1)) {
        tasks.iter_mut().zip(diagonal.chunks_mut(GRAIN)).for_each(|(task, part)| task.push(part));
    }
    parallel::map(tasks.into_iter().enumerate(), |(task, mut diagonals)| {
        for (place, row) in (task * GRAIN..rows.min((task + 1) * GRAIN)).enumerate() {
            let mut diagonal = 0;
            for (offset, &value) in offsets_in(csr, row).zip(&values[csr.row(row)]) {
                while offsets[diagonal] < offset {
                    diagonal += 1;
                }
                diagonals[diagonal][place] = value;
            }
        }
    });
    cells
}
