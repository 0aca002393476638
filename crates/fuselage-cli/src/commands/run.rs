//! `fuselage run`. Everything that can be refused cheaply is refused before any input is read.

use std::cell::Cell;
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
use crate::output::results::Outlet;
use crate::output::{destinations, signals};

pub fn run(run: &Run, common: &Common) -> Result<()> {
    let (script, words) = Script::of(&run.call)?;
    let given = binding::parse(words)?;
    let saved = destinations::parse(&run.out, &run.roofline.paths())?;
    let mut printed: Vec<&str> = run.print.iter().map(String::as_str).collect();
    let wanted: Vec<&str> = saved.iter().map(|&(name, _)| name).chain(printed.iter().copied()).collect();
    let graph = script.graph(&wanted)?;
    let bindings = binding::resolve(&given, &graph, &script)?;
    bindings.iter().try_for_each(inputs::check)?;

    let engine = Engine::with_options(&common.options())?;
    let program = engine.compile_graph(graph);
    let feeds = sources::prepare(&bindings, &engine, run, common)?;
    if wanted.is_empty() {
        printed.extend(program.outputs());
    }
    let mut outlets: Vec<_> = program.outputs().map(|name| Outlet::new(name, &saved, &printed)).collect();
    if !saved.is_empty() {
        signals::clean_up_on_signal()?;
    }
    let inputs: Vec<_> = feeds.iter().map(|(name, feed)| (*name, feed.input())).collect();
    compute(&program, &inputs, &mut outlets, &script)?;
    let discarding =
        || program.outputs().fold(program.stream(&inputs), |stream, name| stream.sink(name, |_| Ok(())));
    let roofline = run.roofline.of_repeats(&engine, || discarding().run().map(drop))?;
    drop(feeds);

    // No file is replaced until all are written.
    let staged = outlets.iter_mut().flat_map(Outlet::stage).chain(run.roofline.stage(roofline.as_ref()));
    staged.collect::<Result<Vec<_>>>()?.into_iter().try_for_each(Staged::commit)?;
    for &name in &printed {
        let mut named = outlets.iter_mut().filter(|outlet| outlet.name == name);
        named.try_for_each(|outlet| outlet.print(printed.len() > 1))?;
    }
    if run.stats {
        tell(format!("{}\n{}", device_line(&engine), engine.statistics()));
    }
    Ok(())
}

/// Runs the program, in blocks if need be, and hands its results to their outlets.
fn compute(
    program: &Program,
    inputs: &[(&str, Input)],
    outlets: &mut [Outlet],
    script: &Script,
) -> Result<()> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos} of {human_len} rows, {eta} left");
    let bar = ProgressBar::no_length()
        .with_style(style.map_err(Failure::new)?)
        .with_finish(ProgressFinish::AndClear);
    let failed = Cell::new(None);
    let is_printing = outlets.iter().any(Outlet::prints_at_once) && std::io::stdout().is_terminal();
    let mut stream = program.stream(inputs).progress(|Progress { pass, passes, rows_done, rows, .. }| {
        if !is_printing {
            bar.set_message(format!("pass {pass} of {passes}"));
            bar.set_length(rows);
            bar.set_position(rows_done);
        }
    });
    for outlet in outlets {
        stream = stream.sink(outlet.name, |block| {
            outlet.take(block.matrix, block.first_row, block.total_rows).map_err(|failure| {
                let error = fuselage::Error::new(ErrorKind::Io, failure.text());
                failed.set(Some(failure));
                error
            })
        });
    }
    stream.run().map(drop).map_err(|error| failed.take().unwrap_or_else(|| script.blame(error)))
}
