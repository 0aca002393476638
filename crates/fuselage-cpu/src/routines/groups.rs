//! `groupSums`. Rows are added in their own order to tables of f64. Each range of rows has a table of its own while the
//! tables are small. Threads that are left over share out a table's groups, which changes the order of no sum.

use std::ops::Range;

use fuselage_plan::{FaultId, Frame};

use super::{Matrix, each, map};
use crate::scratch::with_scratch;
use crate::sparse::Indices;
use crate::split::STATE_BYTES;
use crate::task::Call;
use crate::workers::Workers;
use crate::{Block, Error, Real};

const TASK_CELLS: usize = 1 << 18;
const MAX_TABLES: usize = 64;
/// The least cells that are added for each cell of a table, so that merging the tables costs little.
const CELLS_PER_SUM: usize = 8;

/// Writes each row's group from 0, or 0 for a bad one. The first bad one is a fault.
///
/// # Safety
///
/// The frame and the column must be valid, and `to` must have room for its length.
pub(super) unsafe fn check<T: Real>(
    groups: Matrix<T>,
    count: u64,
    to: *mut u32,
    (frame, fault): (&Frame, Option<FaultId>),
    workers: &Workers,
) -> Result<(), Error> {
    if u32::try_from(count).is_err() {
        return Err(Error::Argument(format!("`groupSums` takes at most {} groups, not {count}", u32::MAX)));
    }
    // In f32, 2^24 may stand for the next group too.
    let (to, whole) = (Block::packed(to, 1), 2 << T::FRACTION_BITS);
    let count = if count > whole { whole - 1 } else { count };
    let bad = map(workers, groups.rows.div_ceil(TASK_CELLS), &|task| {
        let mut bad = None;
        for row in task * TASK_CELLS..groups.rows.min((task + 1) * TASK_CELLS) {
            // SAFETY: the caller vouches for both, and the row is this task's.
            let (group, place) = unsafe { ((*groups.cells.row(row)).wide(), &mut *to.row(row)) };
            *place = (group as u32).wrapping_sub(1);
            if u64::from(*place) >= count || f64::from(group as u32) != group {
                (bad, *place) = (bad.or(Some(group)), 0);
            }
        }
        Ok(bad)
    })?;
    if let (Some(value), Some(fault)) = (bad.into_iter().flatten().next(), fault) {
        // SAFETY: the caller vouches for the frame.
        unsafe { frame.raise(fault, value) };
    }
    Ok(())
}

/// The rows of a table that one task adds to.
struct Share<'a> {
    groups: Range<usize>,
    cols: usize,
    sums: &'a mut [f64],
}

impl Share<'_> {
    #[inline(always)]
    fn row(&mut self, group: u32) -> Option<&mut [f64]> {
        let own = (group as usize).wrapping_sub(self.groups.start);
        (own < self.groups.len()).then(|| &mut self.sums[own * self.cols..][..self.cols])
    }
}

type AddRows<'a> = dyn Fn(Range<usize>, &mut Share) -> Result<(), Error> + Sync + 'a;

/// Has `add` take each range of `rows` rows, with `cells` cells in all, into each share of a table.
unsafe fn add_up<T: Real>(
    target: Matrix<T>,
    (rows, cells): (usize, usize),
    workers: &Workers,
    add: &AddRows,
) -> Result<(), Error> {
    let (size, tasks) = (target.rows * target.cols, cells.div_ceil(TASK_CELLS));
    let tables = tasks
        .min(cells / size / CELLS_PER_SUM)
        .min(STATE_BYTES / size_of::<f64>() / size)
        .clamp(1, MAX_TABLES);
    let height = target.rows.div_ceil((workers.count().min(tasks) / tables).max(1));
    let (shares, span) = (target.rows.div_ceil(height), rows.div_ceil(tables));
    let groups = |share: usize| share * height..target.rows.min((share + 1) * height);
    let sums = map(workers, tables * shares, &|task| {
        let (table, groups, cols) = (task / shares, groups(task % shares), target.cols);
        let mut sums = super::filled(0.0, groups.len() * cols)?;
        add(
            rows.min(table * span)..rows.min((table + 1) * span),
            &mut Share { groups, cols, sums: &mut sums },
        )?;
        Ok(sums)
    })?;
    each(workers, shares, &|share| {
        for (own, group) in groups(share).enumerate() {
            for col in 0..target.cols {
                let parts = (0..tables).map(|table| sums[table * shares + share][own * target.cols + col]);
                // SAFETY: the caller vouches for the target, and its row is this task's.
                unsafe { *target.cells.at(group, col) = T::of(parts.fold(0.0, |sum, part| sum + part)) };
            }
        }
        Ok(())
    })
}

/// The sums of the rows that `cellwise` computes.
///
/// # Safety
///
/// As for [`crate::Cpu::run`]. `groups` has a checked group for each row.
pub(super) unsafe fn sums<T: Real>(
    cellwise: &Call<T>,
    groups: &[u32],
    target: Matrix<T>,
    workers: &Workers,
) -> Result<(), Error> {
    // SAFETY: the caller vouches for the frame, and a block is valid for its window.
    unsafe {
        add_up(target, (groups.len(), groups.len() * target.cols), workers, &|rows, share| {
            with_scratch(|scratch| {
                cellwise.each_block(rows, scratch, &mut |window, block| {
                    for (row, &group) in groups[window.row..][..window.rows].iter().enumerate() {
                        let Some(sums) = share.row(group) else { continue };
                        let sums = &mut sums[window.col..][..window.cols];
                        let cells = std::slice::from_raw_parts(block.row(row), window.cols);
                        sums.iter_mut().zip(cells).for_each(|(sum, cell)| *sum += cell.wide());
                    }
                })
            })
        })
    }
}

/// The sums of a sparse matrix, given as the starts of its rows, its columns and its values.
///
/// # Safety
///
/// The arrays and the target must be valid, and `groups` has a checked group for each row.
pub(super) unsafe fn entry_sums<T: Real>(
    (starts, columns, values): (Indices, Indices, Block<T>),
    groups: &[u32],
    target: Matrix<T>,
    workers: &Workers,
) -> Result<(), Error> {
    // SAFETY: the caller's promise.
    unsafe {
        add_up(target, (groups.len(), starts.at(groups.len())), workers, &|rows, share| {
            for row in rows {
                let Some(sums) = share.row(groups[row]) else { continue };
                (starts.at(row)..starts.at(row + 1))
                    .for_each(|at| sums[columns.at(at)] += (*values.row(at)).wide());
            }
            Ok(())
        })
    }
}
