//! `fuselage bench --latency`: what a call costs before and beside the work on its data.

use fuselage::{Engine, Format};
use serde_json::json;

use super::suite::{self, Workload};
use super::timing::{median, per_call_ms, rounded};
use super::{KEY, Session, empty_cache, first_call, make_inputs, save};
use crate::args::Dtype;
use crate::failure::Result;
use crate::inputs;
use crate::inputs::pattern::Pattern;

const SMALL_SCRIPT: &str = "sum(x * x + 1)";
const SMALL_VALUES: u64 = 1000;
const SMALL_CALLS: u32 = 2000;

pub(super) fn measure(session: &Session) -> Result<()> {
    let card = session.engine.device_name();
    session.show(format!("{card}\n{:<25}  empty cache ms  disk cache ms", "first call"))?;
    let (mut rows, mut colds, mut cacheds) = (Vec::new(), Vec::new(), Vec::new());
    session.each_case(|workload, pattern, dtype, label| {
        let cache = empty_cache()?;
        let time = || first_call_ms(workload, pattern, &session.fresh_engine(dtype, &cache)?, session.format);
        let time = || time().map_err(|failure| failure.about(label));
        let (cold, cached) = (time()?, time()?);
        session.show(format!("{label:<25}{cold:>16.2}{cached:>15.2}"))?;
        rows.push(json!({
            "name": workload.name,
            "dtype": dtype.name(),
            "first_call_ms": {KEY: rounded(cold, 4)},
            "cached_first_call_ms": {KEY: rounded(cached, 4)},
        }));
        colds.push(cold);
        cacheds.push(cached);
        Ok(())
    })?;
    let (cold, cached) = (median(colds), median(cacheds));
    session.show(format!("{:<25}{cold:>16.2}{cached:>15.2}", "median"))?;

    // The peers time this in f32, which comes first unless f64 was asked for.
    let dtype = session.dtypes[0];
    let (unread, read) = small_call_ms(session, dtype)?;
    session.show(format!(
        "warm call of {SMALL_SCRIPT} on {SMALL_VALUES} values in {}: {:.2} us, or {:.2} us with the result read",
        dtype.name(),
        unread * 1e3,
        read * 1e3
    ))?;
    save(
        session.json,
        &json!({
            "card": card,
            "ms": {
                "fuselage first call": rounded(cold, 4),
                "fuselage first call, disk cache": rounded(cached, 4),
                "fuselage call": rounded(unread, 6),
                "fuselage call and read": rounded(read, 6),
            },
            "rows": rows,
        }),
    )
}

/// Dense inputs have their full size but are zeros, since the choice of kernels depends on shapes and patterns alone.
fn first_call_ms(
    workload: &Workload,
    pattern: Option<&Pattern>,
    engine: &Engine,
    format: Format,
) -> Result<f64> {
    let zeros = |_, rows, cols| engine.zeros(rows, cols, engine.precision().storage());
    let inputs = make_inputs(workload, pattern, engine, format, zeros)?;
    Ok(first_call(workload, engine, &inputs::arguments(&inputs))?.0)
}

fn small_call_ms(session: &Session, dtype: Dtype) -> Result<(f64, f64)> {
    let cache = empty_cache()?;
    let engine = session.fresh_engine(dtype, &cache)?;
    let x = suite::values("x", dtype.precision()).matrix(&engine, SMALL_VALUES, 1)?;
    let (program, arguments) = (engine.compile(SMALL_SCRIPT)?, [("x", (&x).into())]);
    let unread = per_call_ms(&engine, SMALL_CALLS, || program.run(&arguments))?;
    let read = per_call_ms(&engine, SMALL_CALLS, || program.run(&arguments)?.scalar("result"))?;
    Ok((unread, read))
}
