//! Measures what a device can do at best.

use std::time::Duration;

use fuselage::{Engine, ErrorKind, Matrix, internal};
use serde::Serialize;

use crate::{Error, Result};

/// The arrays lie far beyond any cache, unless memory is short.
const GPU_BYTES: u64 = 1 << 30;
const CPU_BYTES: u64 = 256 << 20;
const MIN_BYTES: u64 = 1 << 20;
const GPU_PRODUCT_SIDE: u64 = 4096;
const CPU_PRODUCT_SIDE: u64 = 1024;
const TRIALS: usize = 3;
/// A GPU needs several calls to hide the time of launching the first.
const GPU_CALLS: u32 = 4;

/// The two limits of a device, in its engine's precision.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Roof {
    /// The bytes that memory moves in a second, in the faster of a sum and a scaling in place.
    pub bytes_per_second: f64,
    /// The operations in a second of a large matrix product. A GPU without cuBLASLt has none.
    pub flops_per_second: Option<f64>,
}

impl Roof {
    /// Times a few large programs, which takes under a second.
    pub fn measure(engine: &Engine) -> Result<Self> {
        match Self::probe(engine) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                let room = engine.available_memory()?;
                let why =
                    format!("out of memory: {room} free bytes are too few to measure the device's roofline");
                Err(Error::new(ErrorKind::OutOfMemory, why))
            }
            outcome => Ok(outcome?),
        }
    }

    fn probe(engine: &Engine) -> fuselage::Result<Self> {
        let on_gpu = !internal::device(engine).is_host();
        let mut bytes = if on_gpu { GPU_BYTES } else { CPU_BYTES };
        let bytes_per_second = loop {
            match bandwidth(engine, bytes) {
                Err(error) if error.kind() == ErrorKind::OutOfMemory && bytes > MIN_BYTES => bytes /= 2,
                outcome => break outcome?,
            }
        };
        let fitting = (bytes / 2 / engine.precision().storage().bytes()).isqrt();
        let flops_per_second =
            match arithmetic(engine, fitting.min(if on_gpu { GPU_PRODUCT_SIDE } else { CPU_PRODUCT_SIDE })) {
                Err(error) if error.kind() == ErrorKind::MissingLibrary => {
                    log::warn!("the roofline has no limit of arithmetic: {error}");
                    None
                }
                outcome => Some(outcome?),
            };
        Ok(Self { bytes_per_second, flops_per_second })
    }

    /// The least seconds that such work can take.
    pub(super) fn seconds(&self, bytes: f64, flops: f64) -> f64 {
        (bytes / self.bytes_per_second).max(self.flops_per_second.map_or(0.0, |peak| flops / peak))
    }
}

/// A matrix whose cells differ, since a device runs faster on equal ones.
fn varied(engine: &Engine, rows: u64, cols: u64) -> fuselage::Result<Matrix> {
    let program = engine.compile("sin(seq(1, rows)) + cos(t(seq(1, cols)))")?;
    program.run(&[("rows", (rows as f64).into()), ("cols", (cols as f64).into())])?.get("result").cloned()
}

/// The best seconds of a script from `X` to `Y`.
fn seconds(engine: &Engine, script: &str, x: &Matrix, y: &Matrix) -> fuselage::Result<f64> {
    let bound = engine.compile(script)?.bind(&[("X", x.into())], &[("Y", y)])?;
    let calls = if internal::device(engine).is_host() { 1 } else { GPU_CALLS };
    let trial = |best: Duration, _| {
        engine.time(|| (0..calls).try_for_each(|_| bound.launch())).map(|time| time.min(best))
    };
    Ok((0..TRIALS).try_fold(Duration::MAX, trial)?.as_secs_f64() / f64::from(calls))
}

fn bandwidth(engine: &Engine, bytes: u64) -> fuselage::Result<f64> {
    const COLS: u64 = 1024;
    let storage = engine.precision().storage();
    let x = varied(engine, bytes / storage.bytes() / COLS, COLS)?;
    let read = seconds(engine, "Y = sum(X)", &x, &engine.zeros(1, 1, storage)?)?;
    Ok(bytes as f64 / read.min(seconds(engine, "Y = X * 1.5", &x, &x)? / 2.0))
}

fn arithmetic(engine: &Engine, side: u64) -> fuselage::Result<f64> {
    let (x, y) = (varied(engine, side, side)?, engine.zeros(side, side, engine.precision().storage())?);
    Ok(2.0 * (side as f64).powi(3) / seconds(engine, "Y = X %*% X", &x, &y)?)
}
