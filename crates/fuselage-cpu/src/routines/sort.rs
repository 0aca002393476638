//! A stable radix sort from the greatest digit down, so that all passes but the first work in cache.

use std::ops::Range;

use super::{Matrix, each, filled, map};
use crate::workers::Workers;
use crate::{Block, Error, Real};

/// More places than this are too many for the caches to write to at once.
const DIGIT_BITS: u32 = 11;
/// So few items are sorted by insertion.
const FEW: usize = 24;
/// The least rows of a task, and the most tasks.
const TASK_ROWS: usize = 1 << 16;
const MAX_TASKS: usize = 64;

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Item {
    key: u64,
    row: u32,
}

/// Keys ascend as their numbers do. Both zeros have one key, and every NaN has the greatest.
#[inline(always)]
pub(super) fn key_of(number: f64) -> u64 {
    let bits = (number + 0.0).to_bits();
    if number.is_nan() { u64::MAX } else { bits ^ ((bits as i64 >> 63) as u64 | 1 << 63) }
}

pub(super) fn number_of(key: u64) -> f64 {
    f64::from_bits(if key >> 63 == 1 { key ^ 1 << 63 } else { !key })
}

/// The leading bits in which some keys differ.
#[derive(Clone, Copy)]
struct Digit {
    least: u64,
    greatest: u64,
    shift: u32,
}

impl Digit {
    /// The digit for `count` keys within these bounds.
    fn new((least, greatest): (u64, u64), count: usize) -> Self {
        let differing = u64::BITS - (greatest - least).leading_zeros();
        Self { least, greatest, shift: differing.saturating_sub(DIGIT_BITS.min(count.ilog2() + 1)) }
    }

    #[inline(always)]
    fn of(self, key: u64) -> usize {
        ((key - self.least) >> self.shift) as usize
    }

    fn values(self) -> usize {
        self.of(self.greatest) + 1
    }
}

fn widened((least, greatest): (u64, u64), key: u64) -> (u64, u64) {
    (least.min(key), greatest.max(key))
}

/// Writes the positions, from 1, that sort a column.
///
/// # Safety
///
/// The column must be valid, and `to` a valid column of its length.
pub(super) unsafe fn order<T: Real, P: Real>(
    column: Matrix<T>,
    to: Block<P>,
    workers: &Workers,
) -> Result<(), Error> {
    let rows = column.rows;
    if u32::try_from(rows).is_err() {
        return Err(Error::Argument(format!("`order` takes at most {} rows, not {rows}", u32::MAX)));
    }
    // SAFETY: the caller vouches for the column, and only its rows are asked for.
    let key = |row: usize| key_of(unsafe { *column.cells.row(row) }.wide());
    let span = TASK_ROWS.max(rows.div_ceil(MAX_TASKS));
    let (tasks, share) = (rows.div_ceil(span), |task: usize| task * span..rows.min((task + 1) * span));
    let bounds = map(workers, tasks, &|task| Ok(share(task).map(key).fold((u64::MAX, 0), widened)))?;
    let digit = Digit::new(bounds.iter().flat_map(|&(a, b)| [a, b]).fold((u64::MAX, 0), widened), rows);
    let mut places = map(workers, tasks, &|task| {
        let mut counts = vec![0; digit.values()];
        share(task).for_each(|row| counts[digit.of(key(row))] += 1);
        Ok(counts)
    })?;
    // Buckets of neighbouring digits, each with work enough for a task.
    let (mut buckets, mut end) = (Vec::<Vec<Range<usize>>>::new(), 0);
    for value in 0..digit.values() {
        let start = end;
        places.iter_mut().for_each(|places| end += std::mem::replace(&mut places[value], end));
        match buckets.last_mut() {
            Some(last) if end - last[0].start <= TASK_ROWS => last.push(start..end),
            _ => buckets.push(std::iter::once(start..end).collect()),
        }
    }

    let mut memory = super::reserved::<Item>(rows)?;
    let items = Block::packed(memory.as_mut_ptr(), 1);
    each(workers, tasks, &|task| {
        let mut places = places[task].clone();
        for row in share(task) {
            let item = Item { key: key(row), row: row as u32 };
            let place = &mut places[digit.of(item.key)];
            // SAFETY: the counts give each row a place of its own within `memory`.
            unsafe { items.row(*place).write(item) };
            *place += 1;
        }
        Ok(())
    })?;
    each(workers, buckets.len(), &|task| {
        let longest = buckets[task].iter().map(Range::len).max().unwrap_or(0);
        let mut spare = filled(Item { key: 0, row: 0 }, if digit.shift > 0 { longest } else { 0 })?;
        for bucket in buckets[task].iter().cloned() {
            // SAFETY: all items have been written, and these belong to this task alone, as do their results.
            unsafe {
                let own = std::slice::from_raw_parts_mut(items.row(bucket.start), bucket.len());
                if digit.shift > 0 {
                    sort(own, &mut spare);
                }
                bucket.zip(own).for_each(|(at, item)| *to.row(at) = P::of(f64::from(item.row) + 1.0));
            }
        }
        Ok(())
    })
}

/// `spare` is at least as long as `items`.
fn sort(items: &mut [Item], spare: &mut [Item]) {
    if items.len() > FEW {
        let digit = Digit::new(items.iter().map(|item| item.key).fold((u64::MAX, 0), widened), items.len());
        if digit.least == digit.greatest {
            return;
        }
        let (mut places, spare) = (vec![0u32; digit.values()], &mut spare[..items.len()]);
        items.iter().for_each(|item| places[digit.of(item.key)] += 1);
        places.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
        spare.copy_from_slice(items);
        for item in spare.iter() {
            let place = &mut places[digit.of(item.key)];
            items[*place as usize] = *item;
            *place += 1;
        }
        let mut start = 0;
        for end in places.into_iter().map(|end| end as usize) {
            if end - start > FEW {
                sort(&mut items[start..end], spare);
            }
            start = end;
        }
    }
    // What is left out of order lies within runs of a few items.
    for next in 1..items.len() {
        let (item, mut at) = (items[next], next);
        while at > 0 && { items[at - 1].key } > { item.key } {
            items[at] = items[at - 1];
            at -= 1;
        }
        items[at] = item;
    }
}
