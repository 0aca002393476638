//! `fuselage bench`: each workload checked, and then timed beside the floor that its bytes set.

use fuselage::Format;
use serde_json::json;

use super::suite::Workload;
use super::timing::{self, rounded};
use super::{KEY, Session, check, empty_cache, first_call, make_inputs, save};
use crate::args::Dtype;
use crate::failure::{Failure, Result};
use crate::inputs::pattern::Pattern;
use crate::inputs::random::Uniform;
use crate::inputs::{self, Input};
use crate::output::console::tell;

struct Figures {
    ms: f64,
    first_call_ms: f64,
    scratch_bytes: u64,
    /// For a sparse input, its format, and the time and device memory that analysis and conversion took.
    analysis: Option<(Format, f64, u64)>,
}

pub(super) fn measure(session: &Session, check: bool) -> Result<()> {
    let (card, bandwidth) =
        (session.engine.device_name(), timing::copy_bytes_per_ms(&session.engine, session.calls)?);
    session.engine.release_memory();
    session.show(format!("{card}: copies at {:.3} TB/s", bandwidth / 1e9))?;
    let mut heading =
        format!("{:<25}        ms   floor ms  over floor  first call ms  scratch KiB", "workload");
    let has_flops = session.workloads.iter().any(|workload| workload.flops.is_some());
    if has_flops {
        heading.push_str("  TFLOP/s");
    }
    if session.workloads.iter().any(|workload| workload.sparse.is_some()) {
        heading.push_str("  analysis ms  analysis MiB  format");
    }
    session.show(heading)?;
    let (mut rows, mut failed) = (Vec::new(), Vec::new());
    session.each_case(|workload, pattern, dtype, label| {
        let check = check && !workload.has_stages;
        // One wrong workload does not cost the figures of the others.
        let Figures { ms, first_call_ms, scratch_bytes, analysis } =
            match time(session, workload, pattern, dtype, check) {
                Ok(figures) => figures,
                Err(Failure::Message(message)) => {
                    tell(format!("error: {label}: {message}"));
                    failed.push(label.to_owned());
                    return Ok(());
                }
                Err(other) => return Err(other),
            };
        let floor = workload.floor_bytes(pattern, dtype.precision()) / bandwidth;
        let (over, scratch) = (ms / floor, scratch_bytes.div_ceil(1024));
        let mut line =
            format!("{label:<25}{ms:>10.4}{floor:>11.4}{over:>12.3}{first_call_ms:>15.1}{scratch:>13}");
        let mut row = json!({
            "name": workload.name,
            "dtype": dtype.name(),
            "floor_ms": rounded(floor, 4),
            "ms": {KEY: rounded(ms, 4)},
            "first_call_ms": {KEY: rounded(first_call_ms, 4)},
            "peak_scratch_bytes": scratch_bytes,
            "checked": check,
        });
        if let Some(rate) = workload.flops.map(|flops| flops / ms / 1e9) {
            line.push_str(&format!("{rate:>9.2}"));
            row["tflops"] = json!(rounded(rate, 3));
        } else if has_flops {
            line.push_str(&" ".repeat(9));
        }
        if let (Some(pattern), Some((format, ms, bytes))) = (pattern, analysis) {
            line.push_str(&format!("{ms:>13.1}{:>14.1}  {format}", bytes as f64 / f64::from(1 << 20)));
            row["sparse"] = json!({
                "entries": pattern.columns.len(),
                "format": format.to_string(),
                "allow_atomics": session.allow_atomics,
                "analysis_ms": rounded(ms, 4),
                "analysis_bytes": bytes,
            });
        }
        session.show(line)?;
        rows.push(row);
        save(session.json, &json!({"card": card, "copy_tb_s": rounded(bandwidth / 1e9, 4), "rows": rows}))
    })?;
    if failed.is_empty() { Ok(()) } else { Err(Failure::new(format!("not timed: {}", failed.join(", ")))) }
}

fn time(
    session: &Session,
    workload: &Workload,
    pattern: Option<&Pattern>,
    dtype: Dtype,
    check: bool,
) -> Result<Figures> {
    let cache = empty_cache()?;
    let engine = session.fresh_engine(dtype, &cache)?;
    let dense = |values: Uniform, rows, cols| values.matrix(&engine, rows, cols);
    let (making_ms, inputs) =
        timing::once(&engine, || make_inputs(workload, pattern, &engine, session.format, dense))?;
    log::info!("{}: made the inputs in {making_ms:.0} ms", workload.name);
    let arguments = inputs::arguments(&inputs);
    let (first_call_ms, (program, results)) = first_call(workload, &engine, &arguments)?;
    let statistics = engine.statistics();
    let analysis = inputs.iter().find_map(|(_, input)| {
        let Input::Matrix(matrix) = input else { return None };
        Some((matrix.format()?, statistics.analysis_nanoseconds as f64 / 1e6, statistics.analysis_bytes))
    });
    if check {
        let (checking_ms, ()) =
            timing::once(&engine, || check::results(workload, pattern, dtype.precision(), &results))?;
        log::info!("{}: checked in {checking_ms:.0} ms", workload.name);
    }
    drop(results);
    let ms = timing::per_call_ms(&engine, session.calls, || program.run(&arguments))?;
    Ok(Figures { ms, first_call_ms, scratch_bytes: engine.statistics().peak_scratch_bytes, analysis })
}
