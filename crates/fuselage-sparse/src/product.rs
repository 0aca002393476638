//! The pattern of a product of two sparse matrices. Each of its rows is the union of some rows of the right operand.
//! A first pass counts them and a second lists them, so no more than one row's columns are ever held twice.

use std::sync::{Mutex, PoisonError};

use fuselage_runtime::parallel;

use crate::{CsrPattern, Index, Indices, Result, segments, zeroed};

/// The entries of the left operand that a task takes, on average.
const TASK_ENTRIES: u64 = if cfg!(test) { 20 } else { 1024 };
/// Beyond so many columns, a bit for each would take too much memory, and repeats are found by sorting.
const MAX_MARKED_COLUMNS: u64 = if cfg!(test) { 400 } else { 1 << 30 };
/// Reading so many words of marks takes as long as sorting one column.
const WORDS_PER_SORTED_COLUMN: usize = 8;

/// One thread's working memory.
struct RowUnion<I> {
    /// A bit for each column. All are 0 between two rows.
    marks: Vec<u64>,
    found: Vec<I>,
}

impl<I: Index> RowUnion<I> {
    /// The distinct columns of a row of the product, in any order unless `sorted`.
    fn of<R: Index>(&mut self, left: &CsrPattern, right: &CsrPattern, row: usize, sorted: bool) -> &[I] {
        let (starts, columns) = (right.starts().typed::<R>(), right.columns().typed::<R>());
        let parts =
            left.columns_of(row).map(|at| &columns[starts[at as usize].at()..starts[at as usize + 1].at()]);
        let Self { marks, found } = self;
        found.clear();
        if marks.is_empty() || left.row(row).len() == 1 {
            parts.for_each(|part| found.extend(part.iter().map(|&col| I::of(col.into()))));
            found.sort_unstable();
            found.dedup();
            return found;
        }
        // Touching each part first lets their cache misses overlap.
        std::hint::black_box(parts.clone().filter_map(|part| part.first().max(part.last())).max());
        let marks = marks.as_mut_slice();
        for part in parts {
            for &col in part {
                let (word, bit) = (&mut marks[col.at() / 64], 1 << (col.at() % 64));
                if *word & bit == 0 {
                    *word |= bit;
                    found.push(I::of(col.into()));
                }
            }
            if found.len() as u64 == right.cols() {
                break;
            }
        }
        if sorted && marks.len() < WORDS_PER_SORTED_COLUMN * found.len() {
            found.clear();
            for (word, first) in marks.iter_mut().zip((0..).step_by(64)) {
                while *word != 0 {
                    found.push(I::of(first + u64::from(word.trailing_zeros())));
                    *word &= *word - 1;
                }
            }
            return found;
        }
        found.iter().for_each(|col| marks[col.at() / 64] = 0);
        if sorted {
            found.sort_unstable();
        }
        found
    }
}

pub(crate) fn pattern<I: Index>(
    left: &CsrPattern,
    right: &CsrPattern,
    max_entries: u64,
) -> Result<CsrPattern> {
    let (rows, cols) = (left.rows() as usize, right.cols());
    let task_rows = TASK_ENTRIES.div_ceil((left.entries() / left.rows().max(1)).max(1)) as usize;
    let of = if let Indices::U64(_) = right.columns() {
        RowUnion::<I>::of::<u64>
    } else {
        RowUnion::<I>::of::<u32>
    };
    let spare = Mutex::new(Vec::new());
    let with_union = |work: &mut dyn FnMut(&mut RowUnion<I>)| -> Result<()> {
        let lock = || spare.lock().unwrap_or_else(PoisonError::into_inner);
        let (reused, words) = (lock().pop(), if cols <= MAX_MARKED_COLUMNS { cols.div_ceil(64) } else { 0 });
        let mut union =
            reused.map_or_else(|| zeroed(words).map(|marks| RowUnion { marks, found: Vec::new() }), Ok)?;
        work(&mut union);
        lock().push(union);
        Ok(())
    };

    let mut lengths = zeroed::<I>(rows as u64)?;
    let count = |(lengths, first): (&mut [I], usize)| {
        with_union(&mut |union| {
            for (length, row) in lengths.iter_mut().zip(first..) {
                *length = I::of(match left.row(row) {
                    only if only.len() == 1 => right.row(left.columns().get(only.start) as usize).len(),
                    _ => of(union, left, right, row, false).len(),
                } as u64);
            }
        })
    };
    let counted = parallel::map(lengths.chunks_mut(task_rows).zip((0..).step_by(task_rows)), count);
    counted.into_iter().collect::<Result<()>>()?;
    let starts = segments::starts::<I>(rows as u64, "entries", |row| lengths[row].into())?;
    drop(lengths);
    CsrPattern::check_entries(rows as u64, cols, starts[rows].into(), max_entries)?;

    let mut columns = CsrPattern::zeroed_entries::<I>(rows as u64, cols, starts[rows].into())?;
    let mut rest = &mut columns[..];
    let tasks = (0..rows).step_by(task_rows).map(|first| {
        let end = rows.min(first + task_rows);
        (
            first..end,
            rest.split_off_mut(..starts[end].at() - starts[first].at()).expect("the rows have entries"),
        )
    });
    let listed = parallel::map(tasks, |(rows, mut columns)| {
        with_union(&mut |union| {
            for row in rows.clone() {
                let found = of(union, left, right, row, true);
                columns.split_off_mut(..found.len()).expect("the row was counted").copy_from_slice(found);
            }
        })
    });
    listed.into_iter().collect::<Result<()>>()?;
    Ok(CsrPattern::new(cols, starts, columns))
}
