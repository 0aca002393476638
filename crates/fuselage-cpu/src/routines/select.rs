//! Quantiles. Among many cells, a count of the keys' leading digits first shows which few can hold the wanted ranks.

use fuselage_plan::{FaultId, Frame};

use super::sort::{key_of, number_of};
use super::{Matrix, each, map, reserved};
use crate::workers::Workers;
use crate::{Block, Error, Real};

const DIGIT_BITS: u32 = 16;
/// With fewer cells, all are copied.
const MIN_COUNTED: usize = 1 << 18;
const MAX_TASKS: usize = 64;
/// The keys that are read at a time.
const BATCH: usize = 1024;
/// The columns whose medians one task finds, so that it uses whole cache lines.
const STRIP: usize = 16;
/// For more quantiles than this, sorting is faster.
const MAX_SELECTED: usize = 16;

/// Writes the keys of the cells from some position on.
type Keys<'a> = dyn Fn(usize, &mut [u64]) + Sync + 'a;

/// # Safety
///
/// The matrix must be valid for as long as the result is used.
unsafe fn keys_of<T: Real>(Matrix { cells, rows, cols }: Matrix<T>) -> impl Fn(usize, &mut [u64]) + Sync {
    // The order of the cells does not matter, so they are taken along the memory, in runs as long as they can be.
    let (cells, run) = match () {
        () if cells.is_packed(rows, cols) => (Block::packed(cells.start, 0), rows * cols),
        () if cols == 1 || rows > 1 && cells.row_stride < cells.col_stride => (cells.transposed(), rows),
        () => (cells, cols),
    };
    move |mut first, mut keys| {
        while !keys.is_empty() {
            let (from, count) = (cells.from(first / run, first % run), keys.len().min(run - first % run));
            let (now, later) = keys.split_at_mut(count);
            // SAFETY: the caller vouches for the matrix, and asks only for its cells.
            now.iter_mut().enumerate().for_each(|(at, key)| *key = key_of(unsafe { *from.at(0, at) }.wide()));
            (first, keys) = (first + now.len(), later);
        }
    }
}

/// Writes the quantiles of all cells for a column of probabilities, of which a bad one is a fault; or else the median.
///
/// # Safety
///
/// The matrices and the frame must be valid, and `to` has a row for each probability.
pub(super) unsafe fn write_quantiles<T: Real>(
    matrix: Matrix<T>,
    given: Option<(Matrix<T>, &Frame, FaultId)>,
    to: Matrix<T>,
    skips_nan: bool,
    workers: &Workers,
) -> Result<(), Error> {
    let mut probabilities = super::filled(0.5, to.rows)?;
    // SAFETY: the caller's promise.
    unsafe {
        if let Some((column, frame, fault)) = given {
            for (row, probability) in probabilities.iter_mut().enumerate() {
                match (*column.cells.row(row)).wide() {
                    p @ 0.0..=1.0 => *probability = p,
                    p => frame.raise(fault, p),
                }
            }
        }
        let quantiles = of_all(matrix, &probabilities, skips_nan, workers)?;
        quantiles.into_iter().enumerate().for_each(|(row, quantile)| *to.cells.row(row) = T::of(quantile));
    }
    Ok(())
}

/// The quantiles of all cells. Each probability is from 0 to 1.
///
/// # Safety
///
/// The matrix must be valid.
unsafe fn of_all<T: Real>(
    matrix: Matrix<T>,
    probabilities: &[f64],
    skips_nan: bool,
    workers: &Workers,
) -> Result<Vec<f64>, Error> {
    // SAFETY: the caller's promise.
    quantiles(&unsafe { keys_of(matrix) }, matrix.rows * matrix.cols, probabilities, skips_nan, workers)
}

/// # Safety
///
/// The matrix must be valid, and `to` a valid row of its width.
pub(super) unsafe fn column_medians<T: Real>(
    matrix: Matrix<T>,
    to: Block<T>,
    skips_nan: bool,
    workers: &Workers,
) -> Result<(), Error> {
    let Matrix { cells, rows, cols } = matrix;
    // SAFETY: the caller vouches for these cells, and each is written by one task.
    let write = |col: usize, median: f64| unsafe { *to.at(0, col) = T::of(median) };
    if rows >= MIN_COUNTED && (cols <= STRIP || cells.row_stride == 1) {
        return (0..cols).try_for_each(|col| {
            let column = Matrix { cells: cells.from(0, col), rows, cols: 1 };
            // SAFETY: it is a column of the matrix.
            unsafe { of_all(column, &[0.5], skips_nan, workers) }.map(|medians| write(col, medians[0]))
        });
    }
    let width = STRIP.max(MIN_COUNTED / 4 / rows);
    each(workers, cols.div_ceil(width), &|task| {
        let own = task * width..cols.min((task + 1) * width);
        let mut keys = super::filled(0, rows * own.len())?;
        for row in 0..rows {
            for (at, col) in own.clone().enumerate() {
                // SAFETY: it is a cell of the matrix.
                keys[at * rows + row] = key_of(unsafe { *cells.at(row, col) }.wide());
            }
        }
        for (col, keys) in own.zip(keys.chunks_mut(rows)) {
            let numbers = keys.iter().filter(|&&key| key != u64::MAX).count();
            write(
                col,
                position(0.5, numbers, rows, skips_nan)
                    .map_or(f64::NAN, |at| select(keys, at as usize, at.fract())),
            );
        }
        Ok(())
    })
}

/// The position, from 0, of a quantile among so many numbers, if there is one.
fn position(p: f64, numbers: usize, cells: usize, skips_nan: bool) -> Option<f64> {
    (numbers > 0 && (skips_nan || numbers == cells)).then(|| (numbers - 1) as f64 * p)
}

/// R's type 7.
fn between(low: u64, high: impl FnOnce() -> u64, share: f64) -> f64 {
    let high = if share == 0.0 { low } else { high() };
    if low == high { number_of(low) } else { (1.0 - share) * number_of(low) + share * number_of(high) }
}

fn select(keys: &mut [u64], rank: usize, share: f64) -> f64 {
    let (_, &mut low, above) = keys.select_nth_unstable(rank);
    between(low, || above.iter().copied().min().unwrap_or(low), share)
}

fn quantiles(
    keys: &Keys,
    cells: usize,
    probabilities: &[f64],
    skips_nan: bool,
    workers: &Workers,
) -> Result<Vec<f64>, Error> {
    let span = MIN_COUNTED.max(cells.div_ceil(MAX_TASKS));
    let visit = |task: usize, take: &mut dyn FnMut(&[u64])| {
        let (mut batch, end) = ([0; BATCH], cells.min((task + 1) * span));
        for first in (task * span..end).step_by(BATCH) {
            let batch = &mut batch[..BATCH.min(end - first)];
            keys(first, batch);
            take(batch);
        }
    };
    // NaN has the last digit to itself.
    let bits = if cells < MIN_COUNTED { 0 } else { DIGIT_BITS };
    let digit = |key: u64| {
        if bits == 0 { usize::from(key == u64::MAX) } else { (key >> (u64::BITS - DIGIT_BITS)) as usize }
    };
    let (tasks, digits) = (cells.div_ceil(span), digit(u64::MAX) + 1);
    let counts = map(workers, tasks, &|task| {
        let mut counts = vec![0usize; digits];
        visit(task, &mut |keys| keys.iter().for_each(|&key| counts[digit(key)] += 1));
        Ok(counts)
    })?;
    let mut starts = vec![0; digits + 1];
    (0..digits)
        .for_each(|at| starts[at + 1] = starts[at] + counts.iter().map(|counts| counts[at]).sum::<usize>());
    let positions = probabilities.iter().map(|&p| position(p, starts[digits - 1], cells, skips_nan));
    let digit_at = |rank: usize| starts.partition_point(|&start| start <= rank) - 1;
    let mut wanted = vec![false; digits];
    positions
        .clone()
        .flatten()
        .flat_map(|at| [at, at.ceil()])
        .for_each(|at| wanted[digit_at(at as usize)] = true);

    let kept = |counts: &[usize]| (0..digits).filter(|&at| wanted[at]).map(|at| counts[at]).sum::<usize>();
    let shares: Vec<usize> = counts.iter().map(|counts| kept(counts)).collect();
    let mut chosen = reserved::<u64>(shares.iter().sum())?;
    let places = Block::packed(chosen.as_mut_ptr(), 1);
    each(workers, tasks, &|task| {
        let mut place = shares[..task].iter().sum::<usize>();
        visit(task, &mut |keys| {
            for &key in keys.iter().filter(|&&key| wanted[digit(key)]) {
                // SAFETY: the counts give each chosen key a place of its own.
                unsafe { places.row(place).write(key) };
                place += 1;
            }
        });
        Ok(())
    })?;
    // SAFETY: the tasks have written so many.
    unsafe { chosen.set_len(shares.iter().sum()) };
    // The keys before each digit that were left out.
    let mut skipped = vec![0; digits];
    (1..digits).for_each(|at| {
        skipped[at] = skipped[at - 1] + usize::from(!wanted[at - 1]) * (starts[at] - starts[at - 1])
    });

    let is_sorted = probabilities.len() > MAX_SELECTED;
    if is_sorted {
        chosen.sort_unstable();
    }
    let mut quantile = |at: f64| match at as usize - skipped[digit_at(at as usize)] {
        rank if is_sorted => between(chosen[rank], || chosen[rank + 1], at.fract()),
        rank => select(&mut chosen, rank, at.fract()),
    };
    Ok(positions.map(|at| at.map_or(f64::NAN, &mut quantile)).collect())
}
