//! BCSR: compressed rows of dense blocks.

use std::ops::Range;

use super::checked_cells;
use crate::{CsrPattern, Formatted, Index, Number, Result, segments, zeroed};

fn rows_of(csr: &CsrPattern, block_row: usize, height: usize) -> Range<usize> {
    block_row * height..((block_row + 1) * height).min(csr.rows() as usize)
}

pub(super) fn convert<I: Index>(csr: &CsrPattern, height: u32, width: u32) -> Result<Formatted> {
    let block_rows = csr.rows().div_ceil(height.into()) as usize;
    let first = |block_row: usize| csr.starts().get((block_row * height as usize).min(csr.rows() as usize));
    // Each entry's column of blocks, sorted within its row of blocks.
    let mut places =
        segments::tabulate(csr.columns().len(), |at| I::of(csr.columns().get(at) / u64::from(width)))?;
    segments::fill(&mut places, block_rows, |at| first(at) as usize, |_, places| places.sort_unstable());
    let blocks = |at: usize| places[first(at) as usize..first(at + 1) as usize].chunk_by(I::eq);

    let starts = segments::starts::<I>(block_rows as u64, "blocks", |at| blocks(at).count() as u64)?;
    let count: u64 = starts[block_rows].into();
    let cells = checked_cells("bcsr", csr, u128::from(count) * u128::from(height) * u128::from(width))?;
    let mut columns = zeroed::<I>(count)?;
    let write = |at, columns: &mut [I]| columns.iter_mut().zip(blocks(at)).for_each(|(to, run)| *to = run[0]);
    segments::fill(&mut columns, block_rows, |at| starts[at].at(), write);
    Ok(Formatted { starts: I::wrap(starts), columns: I::wrap(columns), cells, ..Formatted::default() })
}

/// Puts each entry's value into its cell.
pub(super) fn spread<T: Number>(
    bcsr: &Formatted,
    csr: &CsrPattern,
    (height, width): (u32, u32),
    values: &[T],
    mut cells: Vec<T>,
) -> Vec<T> {
    let (height, width) = (height as usize, width as usize);
    let write = |block_row: usize, cells: &mut [T]| {
        let first = bcsr.starts.get(block_row) as usize;
        let left_edge = |block: usize| bcsr.columns.get(first + block) as usize * width;
        for (down, row) in rows_of(csr, block_row, height).enumerate() {
            let mut block = 0;
            for (col, &value) in csr.columns_of(row).zip(&values[csr.row(row)]) {
                while col as usize - left_edge(block) >= width {
                    block += 1;
                }
                cells[(block * height + down) * width + (col as usize - left_edge(block))] = value;
            }
        }
    };
    segments::fill(
        &mut cells,
        bcsr.starts.len() - 1,
        |at| bcsr.starts.get(at) as usize * height * width,
        write,
    );
    cells
}
