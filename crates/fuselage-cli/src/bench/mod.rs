//! `fuselage bench`: checks and times a suite, and reports in the shape that `benchmarks/peers.py` does.

mod check;
mod latency;
mod reference;
mod suite;
mod timing;

use std::path::Path;

use fuselage::ir::Argument;
use fuselage::{Engine, Options, Program, Results};
use fuselage_io::Staged;
use serde_json::{Value, json};
use tempfile::TempDir;

use self::suite::Workload;
use self::timing::rounded;
use crate::args::{Bench, Common, Dtype};
use crate::failure::{Failure, Result, print, tell};
use crate::inputs::{self, Input};

/// The name of these figures among the peers'.
const KEY: &str = "fuselage";

pub fn bench(bench: &Bench, common: &Common) -> Result<()> {
    let workloads = suite::read(&bench.suite, &bench.workloads)?;
    bench.json.as_deref().map(Staged::probe).transpose()?;
    // This engine keeps the device open while each measurement has one of its own.
    let engine = Engine::with_options(&common.options())?;
    let session = Session {
        options: common.options().device(engine.device()),
        dtypes: common.dtype.map_or(vec![Dtype::F32, Dtype::F64], |dtype| vec![dtype]),
        json: bench.json.as_deref(),
        workloads,
        engine,
    };
    if bench.latency { latency::measure(&session) } else { session.measure(!bench.no_check) }
}

struct Session<'a> {
    engine: Engine,
    options: Options,
    workloads: Vec<Workload>,
    dtypes: Vec<Dtype>,
    json: Option<&'a Path>,
}

struct Figures {
    ms: f64,
    first_call_ms: f64,
    scratch_bytes: u64,
}

impl Session<'_> {
    fn cases(&self) -> impl Iterator<Item = (&Workload, Dtype)> {
        self.workloads.iter().flat_map(|workload| self.dtypes.iter().map(move |&dtype| (workload, dtype)))
    }

    /// An engine that has run nothing, on the disk cache in `cache`.
    fn fresh_engine(&self, dtype: Dtype, cache: &TempDir) -> Result<Engine> {
        Ok(Engine::with_options(&self.options.clone().precision(dtype.precision()).cache_dir(cache.path()))?)
    }

    fn save(&self, report: &Value) -> Result<()> {
        let write = |path| Staged::new(path, format!("{report:#}\n").as_bytes())?.commit();
        Ok(self.json.map_or(Ok(()), write)?)
    }

    /// Prints a line of the table. Saved figures are still wanted when nobody reads it.
    fn show(&self, line: String) -> Result<()> {
        match print(line) {
            Err(Failure::OutputClosed) if self.json.is_some() => Ok(()),
            outcome => outcome,
        }
    }

    fn measure(&self, check: bool) -> Result<()> {
        let (card, bandwidth) = (self.engine.device_name(), timing::copy_bytes_per_ms(&self.engine)?);
        self.engine.release_memory();
        self.show(format!("{card}: copies at {:.3} TB/s", bandwidth / 1e9))?;
        self.show(format!(
            "{:<25}        ms   floor ms  over floor  first call ms  scratch KiB",
            "workload"
        ))?;
        let (mut rows, mut failed) = (Vec::new(), Vec::new());
        for (workload, dtype) in self.cases() {
            let label = format!("{} {}", workload.name, dtype.name());
            // One wrong workload does not cost the figures of the others.
            let Figures { ms, first_call_ms, scratch_bytes } = match self.time(workload, dtype, check) {
                Ok(figures) => figures,
                Err(Failure::Message(message)) => {
                    tell(format!("error: {label}: {message}"));
                    failed.push(label);
                    continue;
                }
                Err(other) => return Err(other),
            };
            let floor = workload.traffic * dtype.precision().storage().bytes() as f64 / bandwidth;
            let (over, scratch) = (ms / floor, scratch_bytes.div_ceil(1024));
            self.show(format!(
                "{label:<25}{ms:>10.4}{floor:>11.4}{over:>12.3}{first_call_ms:>15.1}{scratch:>13}"
            ))?;
            rows.push(json!({
                "name": workload.name,
                "dtype": dtype.name(),
                "floor_ms": rounded(floor, 4),
                "ms": {KEY: rounded(ms, 4)},
                "first_call_ms": {KEY: rounded(first_call_ms, 4)},
                "peak_scratch_bytes": scratch_bytes,
                "checked": check,
            }));
            self.save(&json!({"card": card, "copy_tb_s": rounded(bandwidth / 1e9, 4), "rows": rows}))?;
        }
        if failed.is_empty() {
            Ok(())
        } else {
            Err(Failure::new(format!("not timed: {}", failed.join(", "))))
        }
    }

    fn time(&self, workload: &Workload, dtype: Dtype, check: bool) -> Result<Figures> {
        let cache = empty_cache()?;
        let engine = self.fresh_engine(dtype, &cache)?;
        let (making_ms, inputs) = timing::once(&engine, || make_inputs(workload, &engine))?;
        log::info!("{}: made the inputs in {making_ms:.0} ms", workload.name);
        let arguments = inputs::arguments(&inputs);
        let (first_call_ms, (program, results)) = first_call(workload, &engine, &arguments)?;
        if check {
            let (checking_ms, ()) =
                timing::once(&engine, || check::results(workload, dtype.precision(), &results))?;
            log::info!("{}: checked in {checking_ms:.0} ms", workload.name);
        }
        drop(results);
        let ms = timing::per_call_ms(&engine, timing::CALLS, || program.run(&arguments))?;
        Ok(Figures { ms, first_call_ms, scratch_bytes: engine.statistics().peak_scratch_bytes })
    }
}

fn empty_cache() -> Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("fuselage-bench-").tempdir().map_err(|error| Failure::new(error).about("a private cache"))
}

fn make_inputs<'a>(workload: &'a Workload, engine: &Engine) -> Result<Vec<(&'a str, Input)>> {
    let input = |name: &str, argument: Argument| match argument {
        Argument::Number(number) => Ok(Input::Number(number)),
        Argument::Matrix { rows, cols } => {
            suite::values(name, engine.precision()).matrix(engine, rows, cols).map(Input::Matrix)
        }
    };
    let named = workload.graph.inputs().iter().zip(&workload.arguments);
    named.map(|(name, &argument)| Ok((name.as_str(), input(name, argument)?))).collect()
}

/// The time from a script's text to its finished results.
fn first_call(
    workload: &Workload,
    engine: &Engine,
    arguments: &[(&str, fuselage::Value)],
) -> Result<(f64, (Program, Results))> {
    engine.synchronize()?;
    timing::once(engine, || {
        let program = engine.compile_graph(workload.parse()?);
        let results = program.run(arguments)?;
        Ok((program, results))
    })
}
