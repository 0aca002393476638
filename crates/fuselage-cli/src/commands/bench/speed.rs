//! `fuselage bench`: each workload checked, and then timed beside the floor that its bytes set.

use fuselage::{Engine, Format};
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
    set_up: Option<SetUp>,
}

/// Some calls of a program on the inputs that it is given.
type Calls<'a> = dyn FnMut(&[(&str, fuselage::Value)]) -> Result<()> + 'a;

/// The calls of a short run.
const SHORT_RUN: u32 = 100;

/// What a sparse input costs beyond its warm calls, with the kernels in the disk cache. Its upload is not counted.
struct SetUp {
    format: Format,
    /// The time and the memory of analysis and conversion, in a new engine.
    analysis_ms: f64,
    analysis_bytes: u64,
    /// That analysis, the plan, the loading of kernels, and [`SHORT_RUN`] calls.
    short_run_ms: f64,
    /// The analysis of a further matrix in that engine, and one call on it.
    new_matrix_ms: f64,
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
        heading
            .push_str(&format!("  analysis ms  analysis MiB  new matrix ms  {SHORT_RUN} calls ms  format"));
    }
    session.show(heading)?;
    let (mut rows, mut failed) = (Vec::new(), Vec::new());
    session.each_case(|workload, pattern, dtype, label| {
        let check = check && !workload.has_stages;
        // One wrong workload does not cost the figures of the others.
        let Figures { ms, first_call_ms, scratch_bytes, set_up } =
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
        if let (Some(pattern), Some(set_up)) = (pattern, set_up) {
            let SetUp { format, analysis_ms, analysis_bytes, short_run_ms, new_matrix_ms } = set_up;
            let mebibytes = analysis_bytes as f64 / f64::from(1 << 20);
            line.push_str(&format!(
                "{analysis_ms:>13.1}{mebibytes:>14.1}{new_matrix_ms:>15.2}{short_run_ms:>14.1}  {format}"
            ));
            row["sparse"] = json!({
                "entries": pattern.columns.len(),
                "format": format.to_string(),
                "allow_atomics": session.allow_atomics,
                "analysis_ms": rounded(analysis_ms, 4),
                "analysis_bytes": analysis_bytes,
                "new_matrix_ms": rounded(new_matrix_ms, 4),
                "short_run_ms": rounded(short_run_ms, 4),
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
    if check {
        let (checking_ms, ()) =
            timing::once(&engine, || check::results(workload, pattern, dtype.precision(), &results))?;
        log::info!("{}: checked in {checking_ms:.0} ms", workload.name);
    }
    drop(results);
    let ms = timing::per_call_ms(&engine, session.calls, || program.run(&arguments))?;
    let scratch_bytes = engine.statistics().peak_scratch_bytes;
    drop((program, arguments));
    drop((inputs, engine));
    let set_up =
        pattern.map(|pattern| set_up(session, workload, pattern, &session.fresh_engine(dtype, &cache)?, ms));
    Ok(Figures { ms, first_call_ms, scratch_bytes, set_up: set_up.transpose()? })
}

/// If a short run would take long, it is cut short, and the calls that are left count with their warm time, `call_ms`.
fn set_up(
    session: &Session,
    workload: &Workload,
    pattern: &Pattern,
    engine: &Engine,
    call_ms: f64,
) -> Result<SetUp> {
    let analysed_ms = || engine.statistics().analysis_nanoseconds as f64 / 1e6;
    let dense = |values: Uniform, rows, cols| values.matrix(engine, rows, cols);
    // Makes the inputs anew, and gives the time of their analysis so far and of `calls`, and the sparse one's format.
    let on_new_inputs = |calls: &mut Calls| -> Result<(f64, Format)> {
        let before = analysed_ms();
        let inputs =
            timing::once(engine, || make_inputs(workload, Some(pattern), engine, session.format, dense))?.1;
        let format = inputs
            .iter()
            .find_map(|(_, input)| if let Input::Matrix(matrix) = input { matrix.format() } else { None });
        let entry_ms = analysed_ms() - before;
        let (calls_ms, ()) = timing::once(engine, || calls(&inputs::arguments(&inputs)))?;
        Ok((entry_ms + calls_ms, format.expect("the workload has a sparse input")))
    };
    let (calls, program) =
        (((timing::BATCH_MS / call_ms) as u32).clamp(1, SHORT_RUN), engine.compile_graph(workload.parse()?));
    let (run_ms, format) =
        on_new_inputs(&mut |arguments| (0..calls).try_for_each(|_| Ok(program.run(arguments).map(drop)?)))?;
    let (analysis_ms, analysis_bytes) = (analysed_ms(), engine.statistics().analysis_bytes);
    let (new_matrix_ms, _) = on_new_inputs(&mut |arguments| Ok(program.run(arguments).map(drop)?))?;
    let short_run_ms = run_ms + f64::from(SHORT_RUN - calls) * call_ms;
    Ok(SetUp { format, analysis_ms, analysis_bytes, short_run_ms, new_matrix_ms })
}
