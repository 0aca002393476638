//! `fuselage explain` and `fuselage compile`, which need only shapes and no device.

use fuselage::{Compiler, Emit, Graph};
use fuselage_io::Staged;

use crate::args::{Common, Compile, Explain, Subject};
use crate::failure::{Failure, Result};
use crate::inputs::binding::{self, Binding};
use crate::inputs::script::Script;
use crate::inputs::sources;
use crate::output::console::print;

fn prepare(Subject { output, call }: &Subject) -> Result<(Script, Graph, Vec<Binding>)> {
    let (script, words) = Script::of(call)?;
    let given = binding::parse(words)?;
    let graph = script.graph(output)?;
    let bindings = binding::resolve(&given, &graph, &script)?;
    Ok((script, graph, bindings))
}

pub fn explain(explain: &Explain, common: &Common) -> Result<()> {
    let (script, graph, bindings) = prepare(&explain.subject)?;
    let inputs = sources::describe(&bindings, &explain.subject.call.files, common)?;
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
    let inputs = sources::describe(&bindings, &compile.subject.call.files, common)?;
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
    let mut staged = Vec::new();
    for kernel in &kernels {
        staged.push(Staged::new(&path(&kernel.name), &kernel.bytes)?);
    }
    if matches!(compile.emit, Emit::Cu) {
        // With their headers beside them, the sources compile as they are.
        for (name, text) in compiler.headers() {
            staged.push(Staged::new(&folder.join(name), text.as_bytes())?);
        }
    }
    staged.into_iter().try_for_each(Staged::commit)?;
    kernels.iter().try_for_each(|kernel| print(path(&kernel.name).display()))
}
