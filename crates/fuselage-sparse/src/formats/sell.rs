//! SELL-C-sigma: chunks of rows of similar length, stored by columns.

use std::cmp::Reverse;

use fuselage_plan::PIECE;
use fuselage_runtime::parallel;

use super::checked_cells;
use crate::segments::{self, GRAIN, tabulate};
use crate::{CsrPattern, Error, Formatted, Index, Result, zeroed};

/// The entries of a row that its slot holds.
#[inline]
fn length(csr: &CsrPattern, row: usize) -> u64 {
    Some(csr.row(row).len() as u64).filter(|&length| length <= PIECE).unwrap_or(0)
}

/// The row in each slot.
pub(crate) fn order<I: Index>(csr: &CsrPattern, sigma: u32) -> Result<Vec<I>> {
    let mut order = tabulate(csr.rows() as usize, |row| I::of(row as u64))?;
    if sigma > 1 {
        parallel::map(order.chunks_mut(GRAIN.next_multiple_of(sigma as usize)), |part| {
            for rows in part.chunks_mut(sigma as usize) {
                rows.sort_by_cached_key(|row| Reverse(length(csr, row.at()) as u32));
            }
        });
    }
    Ok(order)
}

fn chunk_cells<I: Index>(csr: &CsrPattern, rows: &[I], chunk: u32) -> u64 {
    rows.iter().map(|row| length(csr, row.at())).max().unwrap_or(0) * u64::from(chunk)
}

/// The cells of all chunks.
pub(crate) fn cells<I: Index>(csr: &CsrPattern, order: &[I], chunk: u32) -> u128 {
    let cells = |part: &[I]| {
        part.chunks(chunk as usize).map(|rows| u128::from(chunk_cells(csr, rows, chunk))).sum::<u128>()
    };
    parallel::map(order.chunks(GRAIN.next_multiple_of(chunk as usize)), cells).into_iter().sum()
}

pub(super) fn convert<I: Index>(csr: &CsrPattern, chunk: u32, sigma: u32) -> Result<Formatted> {
    let order = order::<I>(csr, sigma)?;
    let cells = checked_cells("sell", csr, cells(csr, &order, chunk))?;
    let too_many = Error::Padding {
        format: "sell",
        entries: csr.entries(),
        cells: cells.into(),
        place: "32-bit indices",
    };
    I::check(cells, "cells").or(Err(too_many))?;
    let slots = |index: usize| &order[index * chunk as usize..order.len().min((index + 1) * chunk as usize)];
    let chunks = csr.rows().div_ceil(chunk.into());
    let starts = segments::starts::<I>(chunks, "cells", |index| chunk_cells(csr, slots(index), chunk))?;
    let lengths = tabulate(order.len(), |slot| I::of(length(csr, order[slot].at())))?;
    let (starts, order, lengths) = (I::wrap(starts), I::wrap(order), I::wrap(lengths));
    let sell = Formatted { starts, order, lengths, cells, ..Formatted::default() };
    let columns = spread(&sell, csr, chunk, csr.columns().typed::<I>(), zeroed(cells)?);
    Ok(Formatted { columns: I::wrap(columns), ..sell })
}

/// Puts an item for each entry into its cell.
pub(super) fn spread<T: Copy + Send + Sync>(
    sell: &Formatted,
    csr: &CsrPattern,
    chunk: u32,
    items: &[T],
    mut cells: Vec<T>,
) -> Vec<T> {
    let chunk = chunk as usize;
    let write = |index: usize, cells: &mut [T]| {
        for (lane, slot) in (index * chunk..sell.order.len().min((index + 1) * chunk)).enumerate() {
            let first = csr.row(sell.order.get(slot) as usize).start;
            for (place, &item) in items[first..][..sell.lengths.get(slot) as usize].iter().enumerate() {
                cells[place * chunk + lane] = item;
            }
        }
    };
    segments::fill(&mut cells, sell.starts.len() - 1, |index| sell.starts.get(index) as usize, write);
    cells
}
