//! The usual test matrix of iterative solvers.

use fuselage::{Element, Engine, ErrorKind, Format, Index, Matrix, Precision};
use fuselage_sparse::zeroed;

use crate::{Error, Result};

/// The 5-point Laplacian on a grid of `nx` by `ny` points, numbered along x first: 4 on the diagonal, and -1 for
/// each neighbour. It is sparse, and has the engine's precision.
pub fn laplace(engine: &Engine, nx: u64, ny: u64, format: Format) -> Result<Matrix> {
    let Some(most_entries) = nx.checked_mul(ny).and_then(|points| points.checked_mul(5)) else {
        return Err(Error::new(ErrorKind::Limit, format!("a grid of {nx} x {ny} points is too large")));
    };
    if most_entries == 0 {
        return Err(Error::new(ErrorKind::Shape, format!("a grid of {nx} x {ny} has no points")));
    }
    match (engine.precision(), u32::try_from(most_entries).is_ok()) {
        (Precision::F64, true) => build::<u32, f64>(engine, nx, ny, format),
        (Precision::F64, false) => build::<u64, f64>(engine, nx, ny, format),
        (Precision::F32, true) => build::<u32, f32>(engine, nx, ny, format),
        (Precision::F32, false) => build::<u64, f32>(engine, nx, ny, format),
    }
}

fn build<I: Index, T: Element>(engine: &Engine, nx: u64, ny: u64, format: Format) -> Result<Matrix> {
    let (points, entries) = (nx * ny, 5 * nx * ny - 2 * (nx + ny));
    let (mut values, mut columns, mut starts) =
        (zeroed::<T>(entries)?, zeroed::<I>(entries)?, zeroed::<I>(points + 1)?);
    let mut entry = 0;
    for (y, x) in (0..ny).flat_map(|y| (0..nx).map(move |x| (y, x))) {
        let point = y * nx + x;
        let neighbours = [
            (y > 0).then(|| point - nx),
            (x > 0).then(|| point - 1),
            Some(point),
            (x + 1 < nx).then_some(point + 1),
            (y + 1 < ny).then_some(point + nx),
        ];
        for column in neighbours.into_iter().flatten() {
            (columns[entry], values[entry]) =
                (I::of(column), T::narrow(if column == point { 4.0 } else { -1.0 }));
            entry += 1;
        }
        starts[point as usize + 1] = I::of(entry as u64);
    }
    Ok(engine.csr(points, points, &starts, &columns, &values, format)?)
}
