//! Timing by the method of `benchmarks/peers.py`, so that the two sets of figures compare.

use std::time::Instant;

use fuselage::{Device, Engine, ErrorKind, Precision};

use super::suite;
use crate::failure::Result;

const BATCHES: usize = 5;
/// A batch has fewer calls if it would take longer than this.
pub const BATCH_MS: f64 = 500.0;
/// The arrays that the copy is timed on lie far beyond any cache.
const GPU_COPY_BYTES: u64 = 2 << 30;
const CPU_COPY_BYTES: u64 = 512 << 20;
const MIN_COPY_BYTES: u64 = 64 << 20;

/// The wall time of `work` and of waiting for the device, with what `work` gave.
pub fn once<T>(engine: &Engine, work: impl FnOnce() -> Result<T>) -> Result<(f64, T)> {
    let start = Instant::now();
    let result = work()?;
    engine.synchronize()?;
    Ok((start.elapsed().as_secs_f64() * 1e3, result))
}

/// Wall time for one call: the median over batches of calls that each end in one synchronisation.
pub fn per_call_ms<T>(
    engine: &Engine,
    calls: u32,
    mut call: impl FnMut() -> fuselage::Result<T>,
) -> Result<f64> {
    // Two calls, since each result lives until the next is made and the pool must grow to hold both.
    let mut batch = |calls: u32| {
        let (ms, _) = once(engine, || Ok((0..calls).try_fold(None, |_earlier, _| call().map(Some))?))?;
        Ok(ms / f64::from(calls))
    };
    batch(2)?;
    let calls = ((BATCH_MS / batch(1)?) as u32).clamp(1, calls);
    Ok(median((0..BATCHES).map(|_| batch(calls)).collect::<Result<_>>()?))
}

/// The median time of some calls, after one that loads and compiles, and what that one gave.
pub fn warm<T>(engine: &Engine, mut call: impl FnMut() -> Result<T>) -> Result<(f64, T)> {
    let first = call()?;
    call()?;
    let times = (0..BATCHES).map(|_| Ok(once(engine, &mut call)?.0)).collect::<Result<_>>()?;
    Ok((median(times), first))
}

/// The median of at least one time.
pub fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    (times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2.0
}

/// Bytes read and written in a millisecond by a copy within the device's memory.
pub fn copy_bytes_per_ms(engine: &Engine, calls: u32) -> Result<f64> {
    const COLS: u64 = 1 << 12;
    let precision: Precision = engine.precision();
    let mut bytes = if engine.device() == Device::Cpu { CPU_COPY_BYTES } else { GPU_COPY_BYTES };
    loop {
        let rows = bytes / precision.storage().bytes() / COLS;
        let pair = engine
            .zeros(rows, COLS, precision.storage())
            .and_then(|target| Ok((suite::values("copy", precision).matrix(engine, rows, COLS)?, target)));
        match pair {
            Err(error) if error.kind() == ErrorKind::OutOfMemory && bytes > MIN_COPY_BYTES => bytes /= 2,
            pair => {
                let (source, target) = pair?;
                return Ok(2.0 * bytes as f64 / per_call_ms(engine, calls, || target.copy_from(&source))?);
            }
        }
    }
}

/// `value` to so many decimals, for a report.
pub fn rounded(value: f64, decimals: i32) -> f64 {
    (value * 10f64.powi(decimals)).round() / 10f64.powi(decimals)
}
