//! Entries in any order, made into rows with sorted columns and summed duplicates.

use std::ops::Range;

use fuselage_sparse::Index;

use crate::error::Result;
use crate::memory::{admit, byte_size, zeroed};
use crate::{Cells, Csr, parallel};

/// Where each thread looks at every entry to find those of its own rows, more threads stop paying.
const MAX_BANDS: usize = 8;
/// Rows up to this length are sorted by counting, for each entry, those that come before it.
const SHORT_ROW: usize = 32;

pub(crate) fn fits_u32((rows, cols): (u64, u64)) -> bool {
    rows.max(cols) <= u32::MAX.into()
}

/// Refuses a sparse shape whose cells cannot be counted or whose row starts cannot be held.
pub(crate) fn check_shape((rows, cols): (u64, u64)) -> Result<()> {
    byte_size(rows, cols, 1)?;
    admit(format_args!("the size {rows} x {cols}"), byte_size(rows, 1, size_of::<u64>())?)
}

/// Entries that can be gone through several times, always in one order and all within their matrix.
pub(crate) trait Entries: Sync {
    fn each(&self, visit: impl FnMut(u64, u64, f64));

    /// How many of the matrix's rows one thread should take at a time.
    fn band_rows(&self, rows: u64) -> u64 {
        rows.div_ceil(rayon::current_num_threads().min(MAX_BANDS) as u64)
    }

    /// Visits the entries of one such band, whose rows it numbers from 0.
    ///
    /// Whether an entry belongs cannot be predicted, so they are first sifted into batches without a branch.
    fn each_in_band(&self, rows: Range<u64>, mut visit: impl FnMut(usize, u64, f64)) {
        const BATCH: usize = 256;
        let (mut batch, mut count) = ([(0, 0, 0.0); BATCH], 0);
        let mut flush = |batch: &[(u64, u64, f64)]| {
            batch.iter().for_each(|&(row, col, value)| visit(row as usize, col, value))
        };
        self.each(
            #[inline(always)]
            |row, col, value| {
                let row = row.wrapping_sub(rows.start);
                batch[count % BATCH] = (row, col, value);
                count += usize::from(row < rows.end - rows.start);
                if count == BATCH {
                    flush(&batch);
                    count = 0;
                }
            },
        );
        flush(&batch[..count]);
    }
}

/// The matrix of `entries`. Duplicates are summed in their order, whatever the count of threads.
pub(crate) fn assemble(shape: (u64, u64), entries: &impl Entries) -> Result<Csr> {
    check_shape(shape)?;
    if fits_u32(shape) { assemble_as::<u32>(shape, entries) } else { assemble_as::<u64>(shape, entries) }
}

/// Some rows, with their part of the matrix.
struct Band<'a, I> {
    rows: Range<u64>,
    /// Where the band's entries start in the matrix.
    offset: u64,
    /// For each row, the place of its next entry; once filled, its end.
    ends: &'a mut [u64],
    columns: &'a mut [I],
    values: &'a mut [f64],
}

fn assemble_as<I: Index>((rows, cols): (u64, u64), entries: &impl Entries) -> Result<Csr> {
    let mut starts: Vec<u64> = zeroed(rows + 1, 1)?;
    let band_rows = entries.band_rows(rows).max(1) as usize;
    parallel::map(starts[1..].chunks_mut(band_rows).enumerate(), |(band, lengths)| {
        let first = (band * band_rows) as u64;
        entries.each_in_band(first..first + lengths.len() as u64, |row, _, _| lengths[row] += 1);
    });
    let mut total = 0;
    for slot in &mut starts[1..] {
        total += std::mem::replace(slot, total);
    }

    let (mut columns, mut values) = (zeroed::<I>(total, 1)?, zeroed::<f64>(total, 1)?);
    let (mut ends_left, mut columns_left, mut values_left) =
        (&mut starts[1..], &mut columns[..], &mut values[..]);
    let mut bands = Vec::new();
    while let Some(&offset) = ends_left.first() {
        let first = rows - ends_left.len() as u64;
        let height = band_rows.min(ends_left.len());
        let length = (ends_left.get(height).unwrap_or(&total) - offset) as usize;
        bands.push(Band {
            rows: first..first + height as u64,
            offset,
            ends: ends_left.split_off_mut(..height).unwrap_or_default(),
            columns: columns_left.split_off_mut(..length).unwrap_or_default(),
            values: values_left.split_off_mut(..length).unwrap_or_default(),
        });
    }
    let repeats: usize = parallel::map(bands.into_iter(), |band| band.fill(entries)).iter().sum();
    if repeats > 0 {
        sum_repeats(&mut starts, &mut columns, &mut values);
    }
    Ok(Csr { cols, starts, columns: I::wrap(columns), values: Cells::F64(values) })
}

impl<I: Index> Band<'_, I> {
    /// Places and sorts the band's entries, and counts those that repeat a place.
    fn fill(self, entries: &impl Entries) -> usize {
        let Self { rows, offset, ends, columns, values } = self;
        entries.each_in_band(rows, |row, col, value| {
            let place = (ends[row] - offset) as usize;
            (columns[place], values[place]) = (I::of(col), value);
            ends[row] += 1;
        });
        let (mut start, mut repeats, mut pairs) = (0, 0, Vec::new());
        for end in ends.iter().map(|&end| (end - offset) as usize) {
            let (columns, values) = (&mut columns[start..end], &mut values[start..end]);
            if !columns.is_sorted_by(|a, b| a < b) {
                pairs.clear();
                pairs.extend(columns.iter().copied().zip(values.iter().copied()));
                if pairs.len() <= SHORT_ROW {
                    place_by_rank(&pairs, columns, values);
                } else {
                    pairs.sort_by_key(|&(column, _)| column);
                    pairs
                        .iter()
                        .enumerate()
                        .for_each(|(place, &pair)| (columns[place], values[place]) = pair);
                }
                repeats += columns.windows(2).filter(|pair| pair[0] == pair[1]).count();
            }
            start = end;
        }
        repeats
    }
}

/// A stable sort of a short row, whose comparisons are vector instructions and not branches.
fn place_by_rank<I: Index>(pairs: &[(I, f64)], columns: &mut [I], values: &mut [f64]) {
    let (mut keys, mut taken) = ([I::of(u64::MAX); SHORT_ROW], [0u8; SHORT_ROW]);
    keys[..pairs.len()].copy_from_slice(columns);
    for &(column, value) in pairs {
        let rank = keys.iter().map(|&key| u32::from(key < column)).sum::<u32>() as usize;
        let place = rank + usize::from(taken[rank]);
        (columns[place], values[place]) = (column, value);
        taken[rank] += 1;
    }
}

fn sum_repeats<I: Index>(starts: &mut [u64], columns: &mut Vec<I>, values: &mut Vec<f64>) {
    let (mut start, mut kept) = (0, 0);
    for end in &mut starts[1..] {
        for entry in start..*end as usize {
            if entry > start && columns[entry] == columns[kept - 1] {
                values[kept - 1] += values[entry];
            } else {
                (columns[kept], values[kept]) = (columns[entry], values[entry]);
                kept += 1;
            }
        }
        start = std::mem::replace(end, kept as u64) as usize;
    }
    columns.truncate(kept);
    values.truncate(kept);
}
