//! A suite file, and its workloads made ready to run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use fuselage::{Graph, Precision};
use fuselage_ir::{Argument, InputId};
use serde::Deserialize;

use crate::failure::{Failure, Result};
use crate::inputs::pattern::{Pattern, Recipe};
use crate::inputs::random::Uniform;
use crate::inputs::script::{Script, read_text};

/// Inputs lie in `[LOW, LOW + 1)`, clear of zero.
const LOW: f64 = 0.5;
/// The input that has a workload's pattern.
const SPARSE_INPUT: &str = "A";

#[derive(Deserialize)]
struct Suite {
    #[serde(default)]
    dense: Vec<Entry>,
    #[serde(default)]
    sparse: Vec<Entry>,
    #[serde(default)]
    patterns: BTreeMap<String, Recipe>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    script: Option<String>,
    /// The script's file, beside the suite's.
    file: Option<PathBuf>,
    pattern: Option<String>,
    inputs: BTreeMap<String, Declared>,
    traffic: Vec<(u64, u64)>,
    #[serde(default)]
    outputs: Vec<String>,
    flops: Option<f64>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "an input must be a number, [rows, cols] or {\"rows\": m, \"up_to\": k}")]
enum Declared {
    Number(f64),
    Shape(u64, u64),
    /// A column of whole numbers from 1.
    Positions {
        rows: u64,
        up_to: u32,
    },
}

pub struct Workload {
    pub name: String,
    script: Script,
    outputs: Vec<String>,
    pub graph: Graph,
    /// Whether it has loops, branches or sizes that depend on cells. The reference cannot check it then.
    pub has_stages: bool,
    /// One for each input of the graph.
    pub arguments: Vec<Argument>,
    /// The sparse input, if there is one.
    pub sparse: Option<(InputId, Recipe)>,
    declared: BTreeMap<String, Declared>,
    /// The dense cells that must cross memory once.
    traffic: f64,
    /// The operations of its products, if the suite gives them.
    pub flops: Option<f64>,
}

impl Workload {
    fn new(entry: &Entry, patterns: &BTreeMap<String, Recipe>, suite: &Path) -> Result<Self> {
        let script = match (&entry.script, &entry.file) {
            (Some(text), None) => Script::new(&entry.name, text),
            (None, Some(file)) => Script::new(&entry.name, &read_text(&suite.with_file_name(file))?),
            _ => return Err(Failure::new("a workload has either a \"script\" or a \"file\"")),
        };
        let graph = script.graph(&entry.outputs)?;
        let sparse = entry.pattern.as_ref().map(|name| {
            let input = graph.inputs().iter().position(|input| input == SPARSE_INPUT);
            match (input, patterns.get(name)) {
                (_, None) => Err(format!("`{name}` is not among the suite's \"patterns\"")),
                (None, _) => {
                    Err(format!("the pattern is that of `{SPARSE_INPUT}`, which the script does not read"))
                }
                _ if entry.inputs.contains_key(SPARSE_INPUT) => {
                    Err(format!("`{SPARSE_INPUT}` has a pattern, so it cannot be among the \"inputs\""))
                }
                (Some(input), Some(&recipe)) => Ok((InputId(input), recipe)),
            }
        });
        let sparse = sparse.transpose().map_err(Failure::new)?;
        let argument = |(input, name): (usize, &String)| match entry.inputs.get(name) {
            None if let Some((_, recipe)) = sparse.filter(|_| name == SPARSE_INPUT) => {
                Ok(Argument::Matrix { rows: recipe.shape().0, cols: recipe.shape().1 })
            }
            Some(&Declared::Number(number)) => Ok(Argument::Number(number)),
            Some(&Declared::Shape(rows, cols)) => Ok(Argument::Matrix { rows, cols }),
            Some(&Declared::Positions { rows, .. }) => Ok(Argument::Matrix { rows, cols: 1 }),
            None if name == fuselage_ir::SEED_INPUT => Ok(Argument::Number(0.0)),
            None => Err(script.blame_input(
                &graph,
                input,
                &format!("`{name}` is not among the workload's inputs"),
            )),
        };
        let arguments: Vec<_> = graph.inputs().iter().enumerate().map(argument).collect::<Result<_>>()?;
        let has_stages = match graph.infer(&arguments) {
            Ok(_) => false,
            Err(error) if error.need().is_some() || !graph.steps().is_empty() => true,
            Err(error) => return Err(script.draw(error.message(), error.span())),
        };
        let traffic = entry.traffic.iter().map(|&(rows, cols)| rows as f64 * cols as f64).sum();
        Ok(Self {
            name: entry.name.clone(),
            script,
            outputs: entry.outputs.clone(),
            graph,
            has_stages,
            arguments,
            sparse,
            declared: entry.inputs.clone(),
            traffic,
            flops: entry.flops,
        })
    }

    /// The cells of one of its inputs.
    pub fn values(&self, name: &str, precision: Precision) -> Uniform {
        match self.declared.get(name) {
            Some(&Declared::Positions { up_to, .. }) => values(name, precision).positions(up_to),
            _ => values(name, precision),
        }
    }

    pub fn pattern(&self) -> Result<Option<Pattern>> {
        self.sparse.map(|(_, recipe)| Pattern::new(recipe, SPARSE_INPUT, 0)).transpose()
    }

    /// The bytes that must cross memory once. A sparse input counts as CSR with 32-bit indices.
    pub fn floor_bytes(&self, pattern: Option<&Pattern>, precision: Precision) -> f64 {
        let (cell, index) = (precision.storage().bytes(), size_of::<u32>() as u64);
        let csr = |pattern: &Pattern| {
            pattern.columns.len() as u64 * (cell + index) + pattern.recipe.shape().0 * index
        };
        self.traffic * cell as f64 + pattern.map_or(0, csr) as f64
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
    let workload = |entry: &Entry| {
        Workload::new(entry, &suite.patterns, path).map_err(|failure| failure.about(&entry.name))
    };
    suite.dense.iter().chain(&suite.sparse).filter(is_picked).map(workload).collect()
}
