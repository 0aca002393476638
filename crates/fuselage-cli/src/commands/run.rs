//! `fuselage run`. Everything that can be refused cheaply is refused before any input is read.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::io::IsTerminal;

use fuselage::stream::{Input, Progress};
use fuselage::{Engine, ErrorKind, Program};
use fuselage_io::Staged;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::args::{Common, Run};
use crate::failure::{Failure, Result};
use crate::inputs::script::Script;
use crate::inputs::{self, binding, sources};
use crate::output::console::{device_line, tell};
use crate::output::destinations;
use crate::output::progress::ProgressLine;
use crate::output::results::Sink;

pub fn run(run: &Run, common: &Common) -> Result<()> {
    let (script, words) = Script::of(&run.call)?;
    let given = binding::parse(words, &run.call.files)?;
    let saved = destinations::parse(&run.out, &run.roofline.paths())?;
    let mut printed: Vec<&str> = run.print.iter().map(String::as_str).collect();
    let wanted: Vec<&str> = saved.iter().map(|&(name, _)| name).chain(printed.iter().copied()).collect();
    let graph = script.graph(&wanted)?;
    let bindings = binding::resolve(&given, &graph, &script, run.seed)?;
    bindings.iter().try_for_each(inputs::check)?;

    let engine = Engine::with_options(&common.options())?;
    let program = engine.compile_graph(graph);
    let prepared = sources::prepare(&bindings, &engine, run, common)?;
    if wanted.is_empty() {
        printed.extend(program.outputs());
    }
    let (is_printed, mut files): (HashSet<_>, HashMap<_, Vec<_>>) =
        (printed.iter().copied().collect(), HashMap::new());
    saved.iter().for_each(|(name, file)| files.entry(*name).or_default().push(file));
    let is_alone = saved.len() + printed.len() == 1;
    let sink =
        |name| Sink::new(name, files.remove(name).unwrap_or_default(), is_printed.contains(name), is_alone);
    let mut sinks: Vec<_> = program.outputs().map(sink).collect();
    let inputs: Vec<_> = prepared.iter().map(|(name, input)| (*name, input.input())).collect();
    compute(&program, &inputs, &mut sinks, &script)?;
    let discarding =
        || program.outputs().fold(program.stream(&inputs), |stream, name| stream.sink(name, |_| Ok(())));
    let roofline = run.roofline.of_repeats(&engine, || discarding().run().map(drop))?;
    drop(prepared);

    // No file is replaced until all are written.
    let staged = sinks.iter_mut().flat_map(Sink::stage).chain(run.roofline.stage(roofline.as_ref()));
    staged.collect::<Result<Vec<_>>>()?.into_iter().try_for_each(Staged::commit)?;
    for &name in &printed {
        let mut named = sinks.iter_mut().filter(|sink| sink.name == name);
        named.try_for_each(|sink| sink.print(printed.len() > 1))?;
    }
    if run.stats {
        tell(format!("{}\n{}", device_line(&engine), engine.statistics()));
    }
    Ok(())
}

/// Runs the program, in blocks if need be, and hands its results to their sinks.
fn compute(program: &Program, inputs: &[(&str, Input)], sinks: &mut [Sink], script: &Script) -> Result<()> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos} of {human_len} rows, {eta} left");
    let bar = ProgressBar::no_length()
        .with_style(style.map_err(Failure::new)?)
        .with_finish(ProgressFinish::AndClear);
    let mut line = ProgressLine::new("running");
    let failed = Cell::new(None);
    let is_printing = sinks.iter().any(Sink::prints_at_once) && std::io::stdout().is_terminal();
    let mut stream =
        program.stream(inputs).progress(|Progress { pass, passes, rows_done, rows, turns, .. }| {
            if pass == 0 {
                line.show(|| format!("turn {turns}"));
            } else if !is_printing {
                bar.set_message(format!("pass {pass} of {passes}"));
                bar.set_length(rows);
                bar.set_position(rows_done);
            }
        });
    for sink in sinks {
        stream = stream.sink(sink.name, |block| {
            sink.take(block.matrix, block.first_row, block.total_rows).map_err(|failure| {
                let error = fuselage::Error::new(ErrorKind::Io, failure.text());
                failed.set(Some(failure));
                error
            })
        });
    }
    stream.run().map(drop).map_err(|error| failed.take().unwrap_or_else(|| script.blame(error)))
}
