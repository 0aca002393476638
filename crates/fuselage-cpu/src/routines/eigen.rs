//! The eigenvalues and vectors of a symmetric matrix, in f64: reflections make it tridiagonal, and shifted QR steps make that
//! diagonal. Each row of the vectors undergoes the reflections and rotations on its own, so threads take bands of rows.

use fuselage_runtime::interrupt;

use super::factors::{Unfit, symmetric};
use super::{Matrix, filled};
use crate::workers::Workers;
use crate::{Block, Error, Real};

/// The rows of a band.
const BAND: usize = 8;
/// The rotations that are collected before the bands undergo them.
const BATCH: usize = 1 << 16;
/// The least cells of the vectors that are worth a thread.
const TASK_CELLS: usize = 1 << 13;
/// Beside cells of at most 1, a sum of squares below this is left out.
const NEGLIGIBLE: f64 = 1e-280;

/// The cells of a band in one column.
type Slice = [f64; BAND];

/// A rotation of a column and the next.
struct Rotation {
    first: usize,
    cosine: f64,
    sine: f64,
}

/// Writes the eigenvalues to the first column of `target`, and their vectors to the others.
///
/// # Safety
/// Both must be valid, `a` square, and nothing else may use `target`.
pub(super) unsafe fn run<T: Real>(
    a: Matrix<T>,
    target: Block<T>,
    workers: &Workers,
) -> Result<Option<Unfit>, Error> {
    let side = a.rows;
    let (mut lower, mut bands) =
        (filled(0.0, side * side)?, filled([0.0; BAND], side * side.div_ceil(BAND))?);
    // SAFETY: the caller vouches for the matrix.
    let checked = unsafe { symmetric(a, |row, col, value| lower[row * side + col] = value) };
    // A power of two scales exactly, and keeps the squares in range.
    let scale = checked.map_or(f64::INFINITY, |largest| {
        f64::from_bits(largest.max(f64::MIN_POSITIVE).to_bits() >> 52 << 52)
    });
    lower.iter_mut().for_each(|cell| *cell = if checked.is_ok() { *cell / scale } else { 0.0 });

    let (mut diagonal, mut beside) = tridiagonal(&mut lower, side)?;
    let mut each_band = |work: &(dyn Fn(usize, &mut [Slice]) + Sync)| {
        let count = TASK_CELLS.div_ceil(side * BAND);
        workers.each(bands.chunks_mut(count * side).enumerate(), |(task, bands)| {
            bands.chunks_mut(side).zip(task * count..).for_each(|(band, index)| work(index, band));
            interrupt::check()
        })
    };
    each_band(&|index, band| {
        band[index * BAND..].iter_mut().zip(0..BAND).for_each(|(slice, row)| slice[row] = 1.0);
        (1..side).rev().for_each(|row| reflect(&mut band[..row], &lower[row * side..][..row]));
    })?;
    diagonalise(&mut diagonal, &mut beside, |rotations| each_band(&|_, band| rotate(band, rotations)))?;

    let mut order = Vec::from_iter(0..side);
    order.sort_by(|&a, &b| diagonal[a].total_cmp(&diagonal[b]));
    for (rank, &col) in order.iter().enumerate() {
        let vector = || (0..side).map(|row| bands[row / BAND * side + col][row % BAND]);
        let largest = vector().fold(0f64, |largest, cell| largest.max(cell.abs()));
        let sign = vector().find(|cell| cell.abs() >= 0.999 * largest).map_or(1.0, f64::signum);
        // SAFETY: the target has a row for each of the matrix's, and one more column.
        unsafe {
            *target.at(rank, 0) = T::of(diagonal[col] * scale + 0.0);
            vector().enumerate().for_each(|(row, cell)| *target.at(row, 1 + rank) = T::of(sign * cell + 0.0));
        }
    }
    Ok(checked.err())
}

/// A dot product in a few chains, which the compiler turns into vectors.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest), mut sums) = (a.as_chunks::<BAND>(), b.as_chunks::<BAND>(), [0.0; BAND]);
    a.iter().zip(b).for_each(|(a, b)| (0..BAND).for_each(|lane| sums[lane] += a[lane] * b[lane]));
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

/// The diagonal and the cells beside it. From the last row up, the cells left of the diagonal give way to the vector `v` of the
/// reflection `I - v v'` that has removed them.
fn tridiagonal(lower: &mut [f64], side: usize) -> Result<(Vec<f64>, Vec<f64>), Error> {
    let (mut beside, mut products) = (vec![0.0; side - 1], vec![0.0; side]);
    for last in (1..side).rev() {
        interrupt::check()?;
        let (above, v) = lower.split_at_mut(last * side);
        let (v, p) = (&mut v[..last], &mut products[..last]);
        let (near, far_squares) = (v[last - 1], dot(&v[..last - 1], &v[..last - 1]));
        if far_squares < NEGLIGIBLE {
            beside[last - 1] = near;
            v.fill(0.0);
            continue;
        }
        let length = (far_squares + near * near).sqrt().copysign(near);
        (beside[last - 1], v[last - 1]) = (-length, near + length);
        let norm = (length * v[last - 1]).sqrt();
        v.iter_mut().for_each(|cell| *cell /= norm);

        // The rest becomes A - v p' - p v', where p is A v less half its part along v.
        for (index, row) in above.chunks(side).enumerate() {
            p[index] = dot(&row[..=index], &v[..=index]);
            p[..index].iter_mut().zip(row).for_each(|(sum, cell)| *sum += v[index] * cell);
        }
        let half = dot(p, v) / 2.0;
        p.iter_mut().zip(&*v).for_each(|(p, v)| *p -= half * v);
        for (index, row) in above.chunks_mut(side).enumerate() {
            let (own_v, own_p) = (v[index], p[index]);
            row[..=index]
                .iter_mut()
                .zip(v.iter().zip(&*p))
                .for_each(|(cell, (v, p))| *cell -= own_v * p + own_p * v);
        }
    }
    Ok((lower.iter().step_by(side + 1).copied().collect(), beside))
}

fn reflect(band: &mut [Slice], v: &[f64]) {
    let mut sums = [0.0; BAND];
    band.iter().zip(v).for_each(|(slice, v)| (0..BAND).for_each(|row| sums[row] += slice[row] * v));
    band.iter_mut().zip(v).for_each(|(slice, v)| (0..BAND).for_each(|row| slice[row] -= sums[row] * v));
}

fn rotate(band: &mut [Slice], rotations: &[Rotation]) {
    for &Rotation { first, cosine, sine } in rotations {
        let (x, y) = (band[first], band[first + 1]);
        band[first] = std::array::from_fn(|row| cosine * x[row] + sine * y[row]);
        band[first + 1] = std::array::from_fn(|row| cosine * y[row] - sine * x[row]);
    }
}

/// Takes QR steps with Wilkinson's shift, which always converge, until nothing is left beside the diagonal.
fn diagonalise(
    d: &mut [f64],
    e: &mut [f64],
    mut apply: impl FnMut(&[Rotation]) -> Result<(), Error>,
) -> Result<(), Error> {
    let (mut last, mut rotations) = (e.len(), Vec::new());
    while last > 0 {
        let couples =
            |at: &usize| e[*at].abs() > f64::EPSILON / 2.0 * (d[*at].abs() + d[at + 1].abs() + f64::EPSILON);
        let Some(start) = (0..last).rev().take_while(couples).last() else {
            last -= 1;
            continue;
        };
        let (half, corner) = ((d[last - 1] - d[last]) / 2.0, e[last - 1]);
        let shift = d[last] - corner * corner / (half + half.hypot(corner).copysign(half));
        // Each rotation moves the bulge `z` one place down.
        let (mut x, mut z) = (d[start] - shift, e[start]);
        for first in start..last {
            let length = x.hypot(z);
            let (cosine, sine) = if length > 0.0 { (x / length, z / length) } else { (1.0, 0.0) };
            if first > start {
                e[first - 1] = length;
            }
            let turned = (d[first + 1] - d[first]) * sine + 2.0 * cosine * e[first];
            (d[first], d[first + 1]) = (d[first] + sine * turned, d[first + 1] - sine * turned);
            e[first] = cosine * turned - e[first];
            if first + 1 < last {
                (x, z, e[first + 1]) = (e[first], sine * e[first + 1], cosine * e[first + 1]);
            }
            rotations.push(Rotation { first, cosine, sine });
        }
        if rotations.len() >= BATCH {
            apply(&rotations)?;
            rotations.clear();
        }
    }
    apply(&rotations)
}
