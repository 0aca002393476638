//! `fuselage explain` and `fuselage compile`, which need only shapes and no device.

use std::path::PathBuf;

use fuselage::{Compiler, Emit, Graph};
use fuselage_io::Staged;

use crate::args::{Common, Compile, Explain, Subject};
use crate::failure::{Failure, Result};
use crate::inputs::binding::{self, Binding};
use crate::inputs::script::Script;
use crate::inputs::sources;
use crate::output::console::print;
use crate::output::destinations;

fn prepare(Subject { output, call }: &Subject) -> Result<(Script, Graph, Vec<Binding>)> {
    let (script, words) = Script::of(call)?;
    let given = binding::parse(words, &call.files)?;
    let graph = script.graph(output)?;
    let bindings = binding::resolve(&given, &graph, &script, 0)?;
    Ok((script, graph, bindings))
}

pub fn explain(explain: &Explain, common: &Common) -> Result<()> {
    let (script, graph, bindings) = prepare(&explain.subject)?;
    let inputs = sources::describe(&bindings, common)?;
    let plan = fuselage::explain_for(&graph, &common.options(), explain.arch, &inputs);
    let plan = plan.map_err(|error| script.blame(error))?;
    print(match (explain.json, explain.graphviz) {
        (true, _) => plan.to_json(),
        (_, true) => plan.to_graphviz(),
        _ => plan.to_string(),
    })
}

pub fn compile(compile: &Compile, common: &Common) -> Result<()> {
    let (script, graph, bindings) = prepare(&compile.subject)?;
    let inputs = sources::describe(&bindings, common)?;
    let compiler = Compiler::new(&common.options())?;
    let folder = &compile.out_dir;
    std::fs::create_dir_all(folder).map_err(|error| Failure::new(error).about(folder.display()))?;
    tempfile::tempfile_in(folder).map_err(|error| Failure::new(error).about(folder.display()))?;

    let kernels = compiler.compile(&graph, &inputs, compile.arch, compile.emit);
    let kernels = kernels.map_err(|error| script.blame(error))?;
    if kernels.is_empty() {
        log::warn!("the script runs in library calls alone, so it has no kernels");
        return Ok(());
    }
    let path = |name: &str| folder.join(format!("{name}.{}", compile.emit.extension()));
    let mut files: Vec<(PathBuf, &[u8])> =
        kernels.iter().map(|kernel| (path(&kernel.name), &*kernel.bytes)).collect();
    if matches!(compile.emit, Emit::Cu) {
        // With their headers beside them, the sources compile as they are.
        for (name, text) in compiler.headers() {
            files.push((folder.join(name), text.as_bytes()));
        }
    }
    // Two operators may share one kernel.
    files.sort();
    files.dedup();
    destinations::prepare(files.iter().map(|(path, _)| path.as_path()))?;
    let staged =
        files.iter().map(|(path, bytes)| Ok(Staged::new(path, bytes)?)).collect::<Result<Vec<_>>>()?;
    staged.into_iter().try_for_each(Staged::commit)?;
    kernels.iter().try_for_each(|kernel| print(path(&kernel.name).display()))
}
