//! What the measurements of `fuselage bench` share. They report in the shape that `benchmarks/peers.py` does.

mod check;
mod latency;
mod reference;
mod speed;
mod streaming;
mod suite;
pub mod timing;

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Instant;

use fuselage::{Engine, Format, Matrix, Options, Program, Results};
use fuselage_io::Staged;
use fuselage_ir::Argument;
use serde_json::Value;
use tempfile::TempDir;

use self::suite::Workload;
use crate::args::{Bench, Common, Dtype};
use crate::failure::{Failure, Result};
use crate::inputs::Input;
use crate::inputs::pattern::Pattern;
use crate::inputs::random::Uniform;
use crate::inputs::sparse;
use crate::output::console::print;
use crate::output::destinations;

/// The name of these figures among the peers'.
const KEY: &str = "fuselage";

pub fn bench(bench: &Bench, common: &Common) -> Result<()> {
    let workloads = suite::read(&bench.suite, &bench.workloads)?;
    destinations::prepare(bench.json.as_deref())?;
    // This engine keeps the device open while each measurement has one of its own.
    let engine = Engine::with_options(&common.options())?;
    let session = Session {
        options: common.options().device(engine.device()),
        dtypes: common.dtype.map_or(vec![Dtype::F32, Dtype::F64], |dtype| vec![dtype]),
        json: bench.json.as_deref(),
        format: common.format,
        allow_atomics: common.allow_atomics,
        calls: bench.calls.get(),
        uses_disk_cache: bench.disk_cache,
        workloads,
        engine,
    };
    if bench.streaming {
        return streaming::measure(&session, common.memory_limit);
    }
    if bench.latency { latency::measure(&session) } else { speed::measure(&session, !bench.no_check) }
}

struct Session<'a> {
    engine: Engine,
    options: Options,
    workloads: Vec<Workload>,
    dtypes: Vec<Dtype>,
    format: Format,
    allow_atomics: bool,
    calls: u32,
    uses_disk_cache: bool,
    json: Option<&'a Path>,
}

impl Session<'_> {
    /// Visits each workload in each type, with a label for the two and its pattern, which is made once.
    fn each_case(
        &self,
        mut visit: impl FnMut(&Workload, Option<&Pattern>, Dtype, &str) -> Result<()>,
    ) -> Result<()> {
        let mut pattern: Option<Pattern> = None;
        for workload in &self.workloads {
            if pattern.as_ref().map(|pattern| pattern.recipe) != workload.sparse.map(|(_, recipe)| recipe) {
                drop(pattern);
                let start = Instant::now();
                pattern = workload.pattern().map_err(|failure| failure.about(&workload.name))?;
                log::info!("{}: made the pattern in {} ms", workload.name, start.elapsed().as_millis());
            }
            for &dtype in &self.dtypes {
                visit(workload, pattern.as_ref(), dtype, &format!("{} {}", workload.name, dtype.name()))?;
            }
        }
        Ok(())
    }

    /// An engine that has run nothing, on the disk cache in `cache` unless the usual one is asked for.
    fn fresh_engine(&self, dtype: Dtype, cache: &TempDir) -> Result<Engine> {
        let options = self.options.clone().precision(dtype.precision());
        Ok(Engine::with_options(&if self.uses_disk_cache {
            options
        } else {
            options.cache_dir(cache.path())
        })?)
    }

    /// Prints a line of the table. Saved figures are still wanted when nobody reads it.
    fn show(&self, line: String) -> Result<()> {
        match print(line) {
            Err(Failure::OutputClosed) if self.json.is_some() => Ok(()),
            outcome => outcome,
        }
    }
}

/// Saves the figures, if a file is named for them.
pub fn save(json: Option<&Path>, report: &Value) -> Result<()> {
    let write = |path| Staged::new(path, format!("{report:#}\n").as_bytes())?.commit();
    Ok(json.map_or(Ok(()), write)?)
}

fn empty_cache() -> Result<TempDir> {
    let private = Permissions::from_mode(0o700);
    let folder = tempfile::Builder::new().permissions(private).prefix("fuselage-bench-").tempdir();
    folder.map_err(|error| Failure::new(error).about("a private cache"))
}

/// The workload's inputs, of which `dense` makes the dense matrices.
fn make_inputs<'a>(
    workload: &'a Workload,
    pattern: Option<&Pattern>,
    engine: &Engine,
    format: Format,
    dense: impl Fn(Uniform, u64, u64) -> fuselage::Result<Matrix>,
) -> Result<Vec<(&'a str, Input)>> {
    let input = |(input, (name, &argument)): (usize, (&'a String, &Argument))| {
        let values = workload.values(name, engine.precision());
        let pattern = pattern.filter(|_| workload.sparse.is_some_and(|(sparse, _)| sparse.0 == input));
        let input = match (argument, pattern) {
            (_, Some(pattern)) => Input::Matrix(sparse::generate(pattern, values, engine, format)?),
            (Argument::Matrix { rows, cols }, _) => Input::Matrix(dense(values, rows, cols)?),
            (Argument::Number(number), _) => Input::Number(number),
        };
        Ok((name.as_str(), input))
    };
    workload.graph.inputs().iter().zip(&workload.arguments).enumerate().map(input).collect()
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
