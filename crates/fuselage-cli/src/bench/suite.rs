//! A suite file, and its workloads made ready to run.

use std::collections::BTreeMap;
use std::path::Path;

use fuselage::ir::Argument;
use fuselage::{Graph, Precision};
use serde::Deserialize;

use crate::failure::{Failure, Result};
use crate::random::Uniform;
use crate::script::{Script, read_text};

/// Inputs lie in `[LOW, LOW + 1)`, clear of zero.
const LOW: f64 = 0.5;

#[derive(Deserialize)]
struct Suite {
    #[serde(default)]
    dense: Vec<Entry>,
    #[serde(default)]
    sparse: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    script: String,
    inputs: BTreeMap<String, Declared>,
    traffic: Vec<(u64, u64)>,
    #[serde(default)]
    outputs: Vec<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "an input must be a number or [rows, cols]")]
enum Declared {
    Number(f64),
    Shape(u64, u64),
}

pub struct Workload {
    pub name: String,
    script: Script,
    outputs: Vec<String>,
    pub graph: Graph,
    /// One for each input of the graph.
    pub arguments: Vec<Argument>,
    /// The cells that must cross memory once.
    pub traffic: f64,
}

impl Workload {
    fn new(entry: &Entry) -> Result<Self> {
        let script = Script::new(&entry.name, &entry.script);
        let graph = script.graph(&entry.outputs)?;
        let argument = |(input, name): (usize, &String)| match entry.inputs.get(name) {
            Some(&Declared::Number(number)) => Ok(Argument::Number(number)),
            Some(&Declared::Shape(rows, cols)) => Ok(Argument::Matrix { rows, cols }),
            None => Err(script.blame_input(
                &graph,
                input,
                &format!("`{name}` is not among the workload's inputs"),
            )),
        };
        let arguments: Vec<_> = graph.inputs().iter().enumerate().map(argument).collect::<Result<_>>()?;
        graph.infer(&arguments).map_err(|error| script.draw(error.message(), error.span()))?;
        let traffic = entry.traffic.iter().map(|&(rows, cols)| rows as f64 * cols as f64).sum();
        Ok(Self {
            name: entry.name.clone(),
            script,
            outputs: entry.outputs.clone(),
            graph,
            arguments,
            traffic,
        })
    }

    /// Parses the script afresh, as a first call must.
    pub fn parse(&self) -> Result<Graph> {
        self.script.graph(&self.outputs)
    }
}

/// The cells of the input `name`.
pub fn values(name: &str, precision: Precision) -> Uniform {
    Uniform::new(name, 0, LOW, precision)
}

/// The workloads of the suite at `path` that `names` picks; all of them if it is empty.
pub fn read(path: &Path, names: &[String]) -> Result<Vec<Workload>> {
    let fail = |message: String| Failure::new(message).about(path.display());
    let suite: Suite = serde_json::from_str(&read_text(path)?).map_err(|error| fail(error.to_string()))?;
    let known: Vec<&str> = suite.dense.iter().chain(&suite.sparse).map(|entry| entry.name.as_str()).collect();
    if known.is_empty() {
        return Err(fail("the suite lists no workloads under \"dense\" or \"sparse\"".into()));
    }
    if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
        return Err(fail(format!("no workload `{name}`; the suite has {}", known.join(", "))));
    }
    let is_picked = |entry: &&Entry| names.is_empty() || names.contains(&entry.name);
    let skipped: Vec<&str> = suite.sparse.iter().filter(is_picked).map(|entry| entry.name.as_str()).collect();
    if !skipped.is_empty() {
        log::warn!("skipped, since sparse inputs are not supported: {}", skipped.join(", "));
    }
    let workload = |entry: &Entry| Workload::new(entry).map_err(|failure| failure.about(&entry.name));
    match suite.dense.iter().filter(is_picked).map(workload).collect::<Result<Vec<_>>>()? {
        workloads if workloads.is_empty() => Err(fail("no dense workload is left to run".into())),
        workloads => Ok(workloads),
    }
}
