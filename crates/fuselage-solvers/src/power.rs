//! The matrix power `A^p x`.

use fuselage::{Engine, Matrix, internal};

use crate::{Progress, Result, system};

/// The products between two waits for the device.
const BATCH: u64 = 64;

/// `A^exponent x`, by so many products. `a` is square, dense or sparse, and `x` may have several columns.
pub fn power(
    engine: &Engine,
    a: &Matrix,
    x: &Matrix,
    exponent: u64,
    mut progress: impl FnMut(Progress),
) -> Result<Matrix> {
    system::check_rows("x", x, system::side(a)?)?;
    engine.synchronize()?;
    let buffer = || internal::allocate(engine, x.rows(), x.cols(), engine.precision().storage());
    let (even, odd) = (buffer()?, buffer()?);
    engine.compile("y = dense(x)")?.run_into(&[("x", x.into())], &[("y", &even)])?;
    let product = engine.compile("y = A %*% x")?;
    let bind =
        |from: &Matrix, to: &Matrix| product.bind(&[("A", a.into()), ("x", from.into())], &[("y", to)]);
    let products = [bind(&even, &odd)?, bind(&odd, &even)?];
    for done in 1..=exponent {
        products[(done - 1) as usize % 2].launch()?;
        if done.is_multiple_of(BATCH) || done == exponent || internal::device(engine).is_host() {
            fuselage_runtime::interrupt::check()?;
            engine.synchronize()?;
            progress(Progress::new(done, exponent));
        }
    }
    Ok(if exponent.is_multiple_of(2) { even } else { odd })
}
