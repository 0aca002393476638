//! Fits a line by gradient descent. The data goes to the device once, and only the answer comes back.

use fuselage::{Engine, Storage};

fn main() -> fuselage::Result<()> {
    let engine = Engine::open()?;
    let x = engine.matrix(4, 2, &[1.0, 0.0, 1.0, 1.0, 1.0, 2.0, 1.0, 3.0])?;
    let y = engine.matrix(4, 1, &[1.0, 3.0, 5.0, 7.0])?;
    let mut w = engine.zeros(2, 1, Storage::F64)?;

    let step = engine.compile("next_w = w - rate * t(X) %*% (X %*% w - y)")?;
    for _ in 0..500 {
        let inputs = [("X", (&x).into()), ("y", (&y).into()), ("w", (&w).into()), ("rate", 0.05.into())];
        w = step.run(&inputs)?.get("next_w")?.clone();
    }

    println!("w = {:.3?} on {}", w.to_vec::<f64>()?, engine.device_name());
    Ok(())
}
