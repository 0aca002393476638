//! Solves and factorisations. A back end is taken to be backward stable: its result is exact for a matrix that is a few
//! roundings from the given one, and the noise is what such a change can do.

use fuselage_ir::Routine;

use super::{Cell, Format, Value};
use crate::Result;

/// A square matrix, by rows.
type Square = Vec<Vec<f64>>;

fn largest<'a>(values: impl IntoIterator<Item = &'a f64>) -> f64 {
    values.into_iter().fold(0.0, |largest, value| value.abs().max(largest))
}

fn length(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, f64::hypot)
}

fn square(side: usize, cell: impl Fn(usize, usize) -> f64) -> Square {
    (0..side).map(|row| (0..side).map(|col| cell(row, col)).collect()).collect()
}

pub fn apply(routine: Routine, args: &[&Value], format: Format) -> Result<Value> {
    let (given, side) = (args[0], args[0].rows);
    if given.cols != side || args.get(1).is_some_and(|b| b.rows != side) {
        return Err("the shapes do not fit".into());
    } else if given.cells.iter().any(|cell| !cell.value.is_finite()) {
        return Err("the matrix is not finite".into());
    }
    let mut a = square(side, |row, col| given.at(row, col).value);
    // How far the matrix may be off, in the spectral norm.
    let blur = length(given.cells.iter().map(|cell| cell.noise))
        + 4.0 * format.epsilon * (side as f64).sqrt() * length(a.concat().into_iter());
    if !matches!(routine, Routine::Solve | Routine::Inverse | Routine::LogDet) {
        let differs = |at: usize| {
            (a[at / side][at % side] - a[at % side][at / side]).abs() > 1e-5 * largest(a.iter().flatten())
        };
        if (0..side * side).any(differs) {
            return Err("the matrix is not symmetric".into());
        }
        a = square(side, |row, col| a[row][col] / 2.0 + a[col][row] / 2.0);
    }
    let cell = |value: f64, noise: f64| match noise.is_finite() {
        true => format.noisy(value, noise + format.epsilon * value.abs() + format.tiniest),
        false => Cell::unsettled(value),
    };
    if matches!(routine, Routine::EigenValues | Routine::EigenVectors) {
        let pairs = eigen(a);
        if routine == Routine::EigenValues {
            return Ok(Value::build(side, 1, |row, _| cell(pairs[row].0, blur)));
        }
        return Ok(Value::build(side, side, |row, col| {
            let (value, vector) = &pairs[col];
            let gaps = (0..side).filter(|&other| other != col).map(|other| (pairs[other].0 - value).abs());
            let (noise, least) = (2.0 * blur / gaps.fold(f64::MAX, f64::min), 0.999 * largest(vector));
            let first =
                vector.iter().position(|cell| cell.abs() >= least).expect("a vector has a largest cell");
            let is_contested = vector[..=first].iter().any(|cell| (cell.abs() - least).abs() <= noise / 8.0);
            cell(vector[row] * vector[first].signum(), if is_contested { f64::INFINITY } else { noise })
        }));
    }

    let factor = (routine == Routine::Cholesky).then(|| cholesky(&a)).transpose()?;
    let (inverse, logarithm) = invert(a)?;
    let size = length(inverse.concat().into_iter());
    let error = if size * blur < 0.25 { 2.0 * size * blur } else { f64::INFINITY };
    Ok(match (routine, factor) {
        (_, Some(factor)) => Value::build(side, side, |row, col| match row < col {
            true => Cell::ZERO,
            false => cell(factor[row][col], error * length(factor[row].iter().copied())),
        }),
        (Routine::LogDet, _) => {
            Value::scalar(cell(logarithm, (side as f64).sqrt() * error + format.error_of(side) * side as f64))
        }
        (Routine::Inverse, _) => Value::build(side, side, |row, col| {
            cell(inverse[row][col], error * largest(inverse.iter().flatten()))
        }),
        _ => {
            let b = args[1];
            let x =
                |row: usize, col: usize| (0..side).map(|k| inverse[row][k] * b.at(k, col).value).sum::<f64>();
            let noise = |col| {
                error * length((0..side).map(|row| x(row, col)))
                    + size * length((0..side).map(|row| b.at(row, col).noise))
            };
            let noises: Vec<f64> = (0..b.cols).map(noise).collect();
            Value::build(side, b.cols, |row, col| cell(x(row, col), noises[col]))
        }
    })
}

/// The inverse by Gram-Schmidt on the rows, done twice, and the logarithm of the determinant's size.
fn invert(mut q: Square) -> Result<(Square, f64)> {
    // All along, `q` is `steps` times the matrix.
    let (side, mut logarithm) = (q.len(), 0.0);
    let mut steps = square(side, |row, col| f64::from(row == col));
    for row in 0..side {
        let before = length(q[row].iter().copied());
        for other in (0..row).chain(0..row) {
            let part: f64 = (0..side).map(|col| q[row][col] * q[other][col]).sum();
            for rows in [&mut q, &mut steps] {
                (0..side).for_each(|col| rows[row][col] -= part * rows[other][col]);
            }
        }
        let left = length(q[row].iter().copied());
        if left <= 8.0 * f64::EPSILON * before {
            return Err("the matrix is singular".into());
        }
        q[row].iter_mut().chain(&mut steps[row]).for_each(|cell| *cell /= left);
        logarithm += left.ln();
    }
    Ok((square(side, |row, col| (0..side).map(|k| q[k][row] * steps[k][col]).sum()), logarithm))
}

fn cholesky(a: &Square) -> Result<Square> {
    let mut factor = square(a.len(), |_, _| 0.0);
    for col in 0..a.len() {
        for row in col..a.len() {
            let rest = a[row][col] - (0..col).map(|k| factor[row][k] * factor[col][k]).sum::<f64>();
            if row == col && rest <= 0.0 {
                return Err("the matrix is not positive definite".into());
            }
            factor[row][col] = if row == col { rest.sqrt() } else { rest / factor[col][col] };
        }
    }
    Ok(factor)
}

/// The eigenvalues with their vectors, ascending. The matrix is shifted to be positive definite, and its rows are rotated until
/// they are orthogonal. Each then lies along an eigenvector.
fn eigen(a: Square) -> Vec<(f64, Vec<f64>)> {
    let (side, size) = (a.len(), length(a.concat().into_iter()).max(f64::MIN_POSITIVE));
    let mut rows = square(side, |row, col| a[row][col] / size + if row == col { 2.0 } else { 0.0 });
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    for _ in 0..30 {
        let before = rows.clone();
        for (p, q) in (0..side).flat_map(|q| (0..q).map(move |p| (p, q))) {
            let between = dot(&rows[p], &rows[q]);
            if between.abs() > 2.0 * f64::EPSILON {
                let (sine, cosine) =
                    ((2.0 * between / (dot(&rows[q], &rows[q]) - dot(&rows[p], &rows[p]))).atan() / 2.0)
                        .sin_cos();
                let (above, rest) = rows.split_at_mut(q);
                for (x, y) in above[p][..side].iter_mut().zip(&mut rest[0]) {
                    (*x, *y) = (cosine * *x - sine * *y, sine * *x + cosine * *y);
                }
            }
        }
        if rows == before {
            break;
        }
    }
    let pair = |row: Vec<f64>| {
        let norm = dot(&row, &row).sqrt();
        let vector: Vec<f64> = row.iter().map(|cell| cell / norm).collect();
        (a.iter().zip(&vector).map(|(line, cell)| cell * dot(line, &vector)).sum::<f64>(), vector)
    };
    let mut pairs: Vec<_> = rows.into_iter().map(pair).collect();
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    pairs
}
