//! `fuselage bench --streaming`: dense workloads from host memory under a memory limit, beside a plain upload.

use std::iter::zip;

use fuselage::stream::{self, Input};
use fuselage::{Element, Engine, Matrix, Precision, Value};
use fuselage_io::parallel;
use fuselage_ir::Argument;
use serde_json::json;

use super::check::tolerance;
use super::suite::Workload;
use super::timing::{per_call_ms, rounded};
use super::{Session, empty_cache, save};
use crate::failure::{Failure, Result};

const USUAL_LIMIT: u64 = 64 << 20;
/// Calls in a batch.
const CALLS: u32 = 3;

/// Gigabytes of input a second: uploaded alone, and streamed, where each pass counts.
struct Rates {
    upload: f64,
    stream: f64,
    passes: usize,
}

pub(super) fn measure(session: &Session, limit: Option<u64>) -> Result<()> {
    let (card, limit, mut rows) = (session.engine.device_name(), limit.unwrap_or(USUAL_LIMIT), Vec::new());
    session.show(format!(
        "{card}, {limit} bytes\n{:<25}  upload GB/s  stream GB/s  share  passes",
        "workload"
    ))?;
    for workload in session.workloads.iter().filter(|workload| workload.sparse.is_none()) {
        for &dtype in &session.dtypes {
            let (cache, label) = (empty_cache()?, format!("{} {}", workload.name, dtype.name()));
            let options = session.options.clone().precision(dtype.precision()).cache_dir(cache.path());
            let open = |limit| Engine::with_options(&options.clone().memory_limit(limit));
            let engines = (&open(u64::MAX)?, &open(limit)?);
            let rates = match dtype.precision() {
                Precision::F64 => time(workload, engines, |value| value),
                Precision::F32 => time(workload, engines, |value| value as f32),
            };
            let Rates { upload, stream, passes } = rates.map_err(|failure| failure.about(&label))?;
            session.show(format!(
                "{label:<25}{upload:>13.2}{stream:>13.2}{:>7.2}{passes:>8}",
                stream / upload
            ))?;
            rows.push(json!({
                "name": workload.name,
                "dtype": dtype.name(),
                "upload_gb_s": rounded(upload, 4),
                "stream_gb_s": rounded(stream, 4),
                "passes": passes,
            }));
        }
    }
    save(session.json, &json!({"card": card, "memory_limit": limit, "rows": rows}))
}

/// Streams on the second engine, and holds the results against those of the first, which has room for everything.
fn time<T: Element + Into<f64>>(
    workload: &Workload,
    (unlimited, limited): (&Engine, &Engine),
    narrow: fn(f64) -> T,
) -> Result<Rates> {
    let (mut numbers, mut matrices) = (Vec::new(), Vec::<(&str, Vec<T>, Matrix)>::new());
    for (name, &argument) in zip(workload.graph.inputs(), &workload.arguments) {
        match argument {
            Argument::Number(number) => numbers.push((name.as_str(), Value::Number(number))),
            Argument::Matrix { rows, cols } => {
                let (values, mut cells) =
                    (workload.values(name, unlimited.precision()), fuselage_io::zeroed(rows, cols)?);
                parallel::fill(&mut cells, |at| narrow(values.at(at as u64)));
                let matrix = unlimited.matrix(rows, cols, &cells)?;
                matrices.push((name, cells, matrix));
            }
        }
    }
    let upload = || matrices.iter().try_for_each(|(_, cells, matrix)| matrix.write_rows(0, cells));
    let upload_ms = per_call_ms(unlimited, CALLS, upload)?;
    let whole: Vec<_> =
        matrices.iter().map(|(name, _, matrix)| (*name, matrix.into())).chain(numbers.clone()).collect();
    let expected = unlimited.compile_graph(workload.graph.clone()).run(&whole)?;

    let sources =
        matrices.iter().map(|(_, cells, matrix)| stream::dense(matrix.rows(), matrix.cols(), cells));
    let sources = sources.collect::<fuselage::Result<Vec<_>>>()?;
    let inputs = zip(&matrices, &sources).map(|((name, ..), source)| (*name, source.into()));
    let inputs: Vec<_> =
        inputs.chain(numbers.iter().map(|&(name, number)| (name, Input::Value(number)))).collect();
    let found = expected.iter().map(|(_, matrix)| fuselage_io::zeroed::<T>(matrix.rows(), matrix.cols()));
    let mut found = found.collect::<std::result::Result<Vec<_>, _>>()?;
    let (program, mut passes) = (limited.compile_graph(workload.graph.clone()), 1);
    let stream_ms = per_call_ms(limited, CALLS, || {
        let mut stream = program.stream(&inputs).progress(|progress| passes = progress.passes);
        for (name, cells) in zip(program.outputs(), &mut found) {
            stream = stream.sink(name, |stream::Block { matrix, first_row, .. }| {
                let (first, count) = (first_row * matrix.cols(), matrix.rows() * matrix.cols());
                matrix.read_rows(0, &mut cells[first as usize..][..count as usize])
            });
        }
        stream.run()
    })?;
    for ((name, expected), found) in zip(expected.iter(), found) {
        let expected = expected.to_vec::<f64>()?;
        let allowed =
            tolerance(unlimited.precision()) * expected.iter().fold(0.0, |most, cell| cell.abs().max(most));
        if !zip(expected, found).all(|(expected, found)| (found.into() - expected).abs() <= allowed) {
            return Err(Failure::new(format!("streaming changes `{name}`")));
        }
    }
    let megabytes = matrices.iter().map(|(_, cells, _)| size_of_val(&cells[..])).sum::<usize>() as f64 / 1e6;
    Ok(Rates { upload: megabytes / upload_ms, stream: megabytes * passes as f64 / stream_ms, passes })
}
