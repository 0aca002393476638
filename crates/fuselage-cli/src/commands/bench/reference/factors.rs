//! Solves and factorisations, by the plainest methods. The error that a result may have grows with the matrix's condition.

use fuselage_ir::Routine;

use super::Cell;

type Rows = Vec<Vec<f64>>;

/// The routine's result for a square `a`, and for `b` if it is a solve.
pub(super) fn result(routine: Routine, side: usize, a: &[Cell], b: &[Cell]) -> Vec<Cell> {
    let rows = |cells: &[Cell]| -> Rows {
        cells
            .chunks((cells.len() / side.max(1)).max(1))
            .map(|row| row.iter().map(|cell| cell.value).collect())
            .collect()
    };
    let identity =
        || -> Rows { (0..side).map(|row| (0..side).map(|col| f64::from(row == col)).collect()).collect() };
    let (values, condition) = match routine {
        Routine::Cholesky => cholesky(rows(a)),
        Routine::EigenValues | Routine::EigenVectors => {
            eigen(rows(a), identity(), routine == Routine::EigenVectors)
        }
        Routine::Solve => eliminate(rows(a), rows(b)).0,
        Routine::Inverse => eliminate(rows(a), identity()).0,
        _ => {
            let ((_, condition), logarithm) = eliminate(rows(a), vec![Vec::new(); side]);
            return vec![Cell::new(logarithm, condition + logarithm.abs())];
        }
    };
    let scale = condition * largest(values.iter().copied());
    values.into_iter().map(|value| Cell::new(value, scale)).collect()
}

fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, |largest, value| value.abs().max(largest))
}

/// The ratio of the largest pivot to the least.
fn spread(factors: &Rows) -> f64 {
    let pivots = || factors.iter().enumerate().map(|(at, row)| row[at]);
    largest(pivots()) * largest(pivots().map(f64::recip))
}

/// Gauss-Jordan elimination. Also gives the logarithm of the determinant's size.
fn eliminate(a: Rows, b: Rows) -> ((Vec<f64>, f64), f64) {
    let (side, mut rows): (_, Rows) = (a.len(), a.into_iter().zip(b).map(|(a, b)| [a, b].concat()).collect());
    for step in 0..side {
        let best = (step..side).max_by(|&a, &b| rows[a][step].abs().total_cmp(&rows[b][step].abs()));
        rows.swap(step, best.unwrap_or(step));
        let pivot = std::mem::take(&mut rows[step]);
        for row in rows.iter_mut().filter(|row| !row.is_empty()) {
            let factor = row[step] / pivot[step];
            row[step..].iter_mut().zip(&pivot[step..]).for_each(|(cell, above)| *cell -= factor * above);
        }
        rows[step] = pivot;
    }
    let solution =
        rows.iter().enumerate().flat_map(|(at, row)| row[side..].iter().map(move |cell| cell / row[at]));
    ((solution.collect(), spread(&rows)), rows.iter().enumerate().map(|(at, row)| row[at].abs().ln()).sum())
}

fn cholesky(mut a: Rows) -> (Vec<f64>, f64) {
    for row in 0..a.len() {
        for col in 0..=row {
            let rest = a[row][col] - a[row][..col].iter().zip(&a[col]).map(|(a, b)| a * b).sum::<f64>();
            a[row][col] = if row == col { rest.sqrt() } else { rest / a[col][col] };
        }
        a[row][row + 1..].fill(0.0);
    }
    (a.concat(), spread(&a))
}

/// Jacobi's method. The rows of `vectors` start as the identity.
fn eigen(mut a: Rows, mut vectors: Rows, gives_vectors: bool) -> (Vec<f64>, f64) {
    let (side, size) = (a.len(), largest(a.concat().into_iter()));
    let pairs = || (0..side).flat_map(|q| (0..q).map(move |p| (p, q)));
    while pairs().any(|(p, q)| a[p][q].abs() > 1e-15 * size) {
        for (p, q) in pairs() {
            let angle = (2.0 * a[p][q] / (a[q][q] - a[p][p])).atan() / 2.0;
            let (sine, cosine) = if a[p][q] == 0.0 { (0.0, 1.0) } else { angle.sin_cos() };
            let turned = |x: f64, y: f64| (cosine * x - sine * y, sine * x + cosine * y);
            for rows in [&mut a, &mut vectors] {
                (0..side).for_each(|col| (rows[p][col], rows[q][col]) = turned(rows[p][col], rows[q][col]));
            }
            a.iter_mut().for_each(|row| (row[p], row[q]) = turned(row[p], row[q]));
            (a[p][q], a[q][p]) = (0.0, 0.0);
        }
    }
    let mut sorted: Vec<(f64, Vec<f64>)> = (0..side).map(|at| a[at][at]).zip(vectors).collect();
    sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
    if !gives_vectors {
        return (sorted.iter().map(|pair| pair.0).collect(), 1.0);
    }
    let sign = |vector: &[f64]| {
        let least = 0.999 * largest(vector.iter().copied());
        vector.iter().find(|cell| cell.abs() >= least).map_or(1.0, |cell| cell.signum())
    };
    let signs: Vec<f64> = sorted.iter().map(|pair| sign(&pair.1)).collect();
    let cells = (0..side * side).map(|at| signs[at % side] * sorted[at % side].1[at / side]);
    (cells.collect(), 1.0 + size * largest(sorted.windows(2).map(|two| (two[1].0 - two[0].0).recip())))
}
