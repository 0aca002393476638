//! `fuselage run`. Everything that can be refused cheaply is refused before any input is read.

use std::path::PathBuf;

use fuselage::Engine;
use fuselage_io::{MatrixFile, Staged};

use crate::args::{Common, Run};
use crate::failure::{Failure, Result, print, tell};
use crate::script::Script;
use crate::{binding, inputs, results};

pub fn run(run: &Run, common: &Common) -> Result<()> {
    let (script, words) = Script::of(&run.call)?;
    let given = binding::parse(words)?;
    let saved = destinations(&run.out)?;
    run.roofline.check(&saved)?;
    let mut printed: Vec<&str> = run.print.iter().map(String::as_str).collect();
    let wanted: Vec<&str> = saved.iter().map(|&(name, _)| name).chain(printed.iter().copied()).collect();
    let graph = script.graph(&wanted)?;
    let bindings = binding::resolve(&given, &graph, &script)?;
    bindings.iter().try_for_each(inputs::check)?;

    let engine = Engine::with_options(&common.options())?;
    let program = engine.compile_graph(graph);
    let loaded = inputs::load(&bindings, &engine, &run.call.files, common.format, run.seed)?;
    let results = program.run(&inputs::arguments(&loaded)).map_err(|error| script.blame(error))?;
    let roofline = run.roofline.of_repeats(&engine, || program.run(&inputs::arguments(&loaded)).map(drop))?;
    drop(loaded);

    // No file is replaced until all are written.
    let stage = |(name, file): &(&str, MatrixFile)| results::stage(name, results.get(name)?, file);
    let staged = saved.iter().map(stage).chain(run.roofline.stage(roofline.as_ref()));
    staged.collect::<Result<Vec<_>>>()?.into_iter().try_for_each(Staged::commit)?;
    if wanted.is_empty() {
        printed.extend(program.outputs());
    }
    for name in &printed {
        let matrix = results.get(name)?;
        if printed.len() > 1 {
            print(format!("# {}: {} x {}", name.escape_debug(), matrix.rows(), matrix.cols()))?;
        }
        results::print(name, matrix)?;
    }
    if run.stats {
        tell(format!("device: {} ({})\n{}", engine.device(), engine.device_name(), engine.statistics()));
    }
    Ok(())
}

/// The variable and file of each `--out`, all known to be writable and distinct.
pub fn destinations(words: &[String]) -> Result<Vec<(&str, MatrixFile)>> {
    let (mut saved, mut paths) = (Vec::new(), Vec::<PathBuf>::new());
    for word in words {
        let (name, file) = binding::split(word, "--out NAME=FILE")?;
        let file = MatrixFile::new(file)?;
        let path = Staged::probe(file.path())?;
        if paths.contains(&path) {
            return Err(Failure::Usage(format!("two results would be written to {}", file.path().display())));
        }
        paths.push(path);
        saved.push((name, file));
    }
    Ok(saved)
}
