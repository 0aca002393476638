//! `NAME=VALUE` words, matched to a graph's inputs before any file is read.

use fuselage::{Graph, Storage};
use fuselage_io::{Format, MatrixFile};
use fuselage_ir::{SEED_INPUT, input_advice, nearest};

use crate::args::Files;
use crate::failure::{Failure, Result};
use crate::inputs::file::InputFile;
use crate::inputs::pattern::Recipe;
use crate::inputs::script::Script;

/// The ending of the name that a LIBSVM file's labels get.
const LABELS: &str = "_labels";

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Number(f64),
    Random(u64, u64),
    /// A shape without values, in a stated storage or else that of the program.
    Shape(u64, u64, Option<Storage>),
    RandomSparse(Recipe),
    /// A sparse shape without values, perhaps with the share of its cells that are stored.
    SparseShape(u64, u64, Option<f64>),
    File(InputFile),
    Labels(InputFile),
}

impl Source {
    pub fn file(&self) -> Option<&InputFile> {
        if let Self::File(file) | Self::Labels(file) = self { Some(file) } else { None }
    }
}

#[derive(Clone, Debug)]
pub struct Binding {
    pub name: String,
    pub source: Source,
}

/// The two sides of `NAME=VALUE`.
pub fn split<'a>(word: &'a str, form: &str) -> Result<(&'a str, &'a str)> {
    let sides = word.split_once('=').filter(|(name, value)| !name.is_empty() && !value.is_empty());
    sides.ok_or_else(|| Failure::Usage(format!("expected {form}, found `{word}`")))
}

/// `ROWSxCOLS`, if the text has that form.
fn shape(text: &str) -> Option<Result<(u64, u64)>> {
    let is_count = |count: &str| !count.is_empty() && count.bytes().all(|byte| byte.is_ascii_digit());
    let (rows, cols) =
        text.split_once(['x', 'X']).filter(|&(rows, cols)| is_count(rows) && is_count(cols))?;
    let counts = rows.parse::<u64>().ok().zip(cols.parse::<u64>().ok());
    let counts = counts
        .filter(|&(rows, cols)| rows.checked_mul(cols).and_then(|cells| cells.checked_mul(8)).is_some());
    Some(counts.ok_or_else(|| Failure::new(format!("the size {rows} x {cols} overflows 64 bits"))))
}

fn density(text: &str) -> Result<f64> {
    let share = text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    share.ok_or_else(|| {
        Failure::Usage(format!("expected a density from 0 to 1, such as 0.01, found `{text}`"))
    })
}

fn source(name: &str, text: &str, files: &Files) -> Result<Source> {
    match text {
        "TRUE" => return Ok(Source::Number(1.0)),
        "FALSE" => return Ok(Source::Number(0.0)),
        _ => {}
    }
    if let Ok(number) = text.parse() {
        return Ok(Source::Number(number));
    }
    let (prefix, rest) = text.split_once(':').unwrap_or(("", text));
    let storage = match prefix {
        "f64" => Some(Storage::F64),
        "f32" => Some(Storage::F32),
        "f16" => Some(Storage::F16),
        "bf16" => Some(Storage::Bf16),
        _ => None,
    };
    let may_be_sparse = matches!(prefix, "rand" | "csr");
    let takes_shape = storage.is_some() || may_be_sparse;
    let (rest, density) = match rest.split_once(':').filter(|_| may_be_sparse) {
        Some((rest, share)) => (rest, Some(density(share)?)),
        None => (rest, None),
    };
    match shape(rest).filter(|_| takes_shape || prefix.is_empty()).transpose()? {
        Some((rows, cols)) if prefix == "rand" => match (density, rows.try_into(), cols.try_into()) {
            (None, ..) => Ok(Source::Random(rows, cols)),
            (Some(density), Ok(rows), Ok(cols)) => {
                Ok(Source::RandomSparse(Recipe::Scattered { rows, cols, density }))
            }
            _ => {
                Err(Failure::new(format!("a random sparse matrix has at most {} rows and columns", u32::MAX)))
            }
        },
        Some((rows, cols)) if prefix == "csr" => Ok(Source::SparseShape(rows, cols, density)),
        Some((rows, cols)) => Ok(Source::Shape(rows, cols, storage)),
        None if takes_shape => Err(Failure::Usage(format!("expected {prefix}:ROWSxCOLS, found `{text}`"))),
        None => Ok(Source::File(InputFile { file: MatrixFile::new(text)?, options: files.of(name) })),
    }
}

pub fn parse(words: &[String], files: &Files) -> Result<Vec<Binding>> {
    let mut bindings: Vec<Binding> = Vec::new();
    for word in words {
        let (name, value) = split(word, "NAME=VALUE")?;
        if bindings.iter().any(|earlier| earlier.name == name) {
            return Err(Failure::Usage(format!("`{name}` is given twice")));
        }
        bindings.push(Binding {
            name: name.to_owned(),
            source: source(name, value, files).map_err(|bad| bad.about(name))?,
        });
    }
    let formats =
        bindings.iter().filter_map(|binding| Some((&*binding.name, binding.source.file()?.file.format())));
    files.check(&formats.collect::<Vec<_>>())?;
    Ok(bindings)
}

/// The binding of each of the graph's inputs, in their order.
pub fn resolve(given: &[Binding], graph: &Graph, script: &Script, seed: u64) -> Result<Vec<Binding>> {
    let seed = |name: &str| {
        (name == SEED_INPUT).then(|| Binding { name: name.to_owned(), source: Source::Number(seed as f64) })
    };
    let named = |name: &str| given.iter().find(|binding| binding.name == name);
    let labels = |name: &str| match &named(name.strip_suffix(LABELS)?)?.source {
        Source::File(input) if input.file.format() == Format::Libsvm => {
            Some(Binding { name: name.to_owned(), source: Source::Labels(input.clone()) })
        }
        _ => None,
    };
    let is_read = |name: &str| graph.inputs().iter().any(|input| input == name);
    let unused = || given.iter().map(|binding| binding.name.as_str()).filter(|name| !is_read(name));

    let find = |(input, name): (usize, &String)| {
        named(name).cloned().or_else(|| labels(name)).or_else(|| seed(name)).ok_or_else(|| {
            // All names of one letter are one edit apart, so a name in use is suggested only for a longer one.
            let assigned = graph.nodes().iter().filter_map(|node| node.name.as_deref());
            let used = given.iter().map(|binding| binding.name.as_str()).chain(assigned);
            let used =
                used.filter(|used| used != name && (name.len() > 1 || used.eq_ignore_ascii_case(name)));
            let hint = match (input_advice(name), nearest(name, unused().chain(used))) {
                _ if graph.nodes().iter().any(|node| node.is_join() && node.name.as_ref() == Some(name)) => {
                    "a loop or a branch assigns it, but this may be read before that has run. Assign it earlier too, or give".into()
                }
                (Some(advice), _) => format!("{advice}. If it is an input, give"),
                (None, Some(near)) => format!("did you mean `{near}`? If not, give"),
                (None, None) => "give".into(),
            };
            script.blame_input(graph, input, &format!("`{name}` has no value; {hint} it as {name}=VALUE"))
        })
    };
    let resolved = graph.inputs().iter().enumerate().map(find).collect::<Result<_>>()?;
    for name in unused().filter(|name| !is_read(&format!("{name}{LABELS}"))) {
        log::warn!("`{name}` is given, but no result reads it");
    }
    Ok(resolved)
}
