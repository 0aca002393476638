//! Sparse calls that a text case cannot state. The CPU and the GPU tier both make them.

use fuselage::{Engine, Format, Matrix};
use fuselage_tests::Result;

const FORMATS: [Format; 5] = [
    Format::Auto,
    Format::Csr,
    Format::Sell { chunk: 2, sigma: 4 },
    Format::Bcsr { height: 3, width: 2 },
    Format::Banded,
];

pub fn check(engine: &Engine) -> Result {
    FORMATS.into_iter().try_for_each(|format| {
        duplicates_are_summed(engine, format)?;
        a_result_is_the_next_input(engine, format)?;
        multiply_add_skips_or_overwrites_y(engine, format)
    })
}

fn duplicates_are_summed(engine: &Engine, format: Format) -> Result {
    let program = engine.compile("s = sum(X ^ 2)")?;
    let listed = engine.triplets(2, 3, &[1u32, 1], &[2, 2], &[1.0, 2.0], format)?;
    let unsorted = engine.csr(2, 3, &[0u64, 0, 3], &[2, 0, 2], &[1.0, 0.0, 2.0], format)?;
    for matrix in [listed, unsorted] {
        assert_eq!(program.run(&[("X", (&matrix).into())])?.scalar("s")?, 9.0, "{format}");
    }
    Ok(())
}

/// The first call turns a stored 1 into -0, which the second must take for a sparse zero like any other.
fn a_result_is_the_next_input(engine: &Engine, format: Format) -> Result {
    let a = engine.csr(2, 3, &[0u32, 2, 3], &[0, 2, 1], &[1.0, 4.0, 8.0], format)?;
    let first = engine.compile("B = -floor(A / 2)")?.run(&[("A", (&a).into())])?;
    let (b, x) = (first.get("B")?, engine.matrix(3, 1, &[f64::NAN, 1.0, 3.0])?);
    let second = engine.compile("I = 1 / B; R = B %*% x")?.run(&[("B", b.into()), ("x", (&x).into())])?;
    let inf = f64::INFINITY;
    assert_eq!(second.get("I")?.to_vec::<f64>()?, [inf, inf, -0.5, inf, -0.25, inf], "{format}");
    assert_eq!(second.get("R")?.to_vec::<f64>()?, [-6.0, -4.0], "{format}");

    let flipped = b.transposed();
    let third = engine.compile("S = t(T) + 2 * A")?.run(&[("T", (&flipped).into()), ("A", (&a).into())])?;
    assert!(third.get("S")?.is_sparse(), "{format}");
    assert_eq!(third.get("S")?.to_vec::<f64>()?, [2.0, 0.0, 6.0, 0.0, 12.0, 0.0], "{format}");
    Ok(())
}

fn multiply_add_skips_or_overwrites_y(engine: &Engine, format: Format) -> Result {
    let column = |cells: &[f64]| -> Result<Matrix> {
        let column = engine.zeros(cells.len() as u64, 1, engine.precision().storage())?;
        column.write_rows(0, cells)?;
        Ok(column)
    };
    let a = engine.csr(2, 3, &[0u32, 2, 3], &[0, 2, 2], &[1.0, 4.0, 8.0], format)?;
    let (x, y, r) = (column(&[1.0, f64::INFINITY, 2.0])?, column(&[f64::NAN; 2])?, column(&[0.0; 2])?);
    engine.multiply_add(&r, 2.0, &a, &x, 0.0, &y)?;
    assert_eq!(r.to_vec::<f64>()?, [18.0, 32.0], "{format}");

    let tiny = 2f64.powi(-100);
    let z = column(&[0.0, 3.0, 0.0])?;
    engine.multiply_add(&z, 0.5, &a.transposed(), &r, tiny, &z)?;
    assert_eq!(z.to_vec::<f64>()?, [9.0, 3.0 * tiny, 164.0], "{format}");
    Ok(())
}
