//! A script's text, its graph, and its errors drawn in place.

use std::fs::File;
use std::io::{self, IsTerminal, Read};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use fuselage::{Graph, Span};
use fuselage_ir::{InputId, Op};

use crate::args::Call;
use crate::failure::{Failure, Result};

/// Reading stops here. The parser holds scripts to a lower limit; graph JSON is wordier.
const MAX_FILE_BYTES: u64 = 32 << 20;

pub struct Script {
    /// What messages call it.
    origin: String,
    text: String,
}

impl Script {
    /// The script of a call, and the words that are left for its inputs.
    pub fn of(call: &Call) -> Result<(Self, &[String])> {
        let missing = || Failure::Usage("no script: name a file, or give the text with -e".into());
        match (&call.expression, &call.words[..]) {
            (Some(text), words) => Ok((Self::new("-e", text), words)),
            (None, [path, ..]) if path.contains('=') && !std::path::Path::new(path).exists() => {
                Err(missing())
            }
            (None, [path, words @ ..]) => Ok((Self::new(path, &read_text(path.as_ref())?), words)),
            (None, []) => Err(missing()),
        }
    }

    pub fn new(origin: &str, text: &str) -> Self {
        Self { origin: origin.to_owned(), text: text.to_owned() }
    }

    /// The graph that computes `outputs`, or the final values if none are named.
    pub fn graph(&self, outputs: &[impl AsRef<str>]) -> Result<Graph> {
        let names: Vec<&str> = outputs.iter().map(AsRef::as_ref).collect();
        // No script starts with a brace.
        if self.text.trim_start().starts_with('{') {
            return self.graph_from_json(&names).map_err(|failure| failure.about(&self.origin));
        }
        let graph = Graph::parse_with_outputs(&self.text, &names);
        graph.map_err(|error| self.draw(error.message(), error.span()))
    }

    fn graph_from_json(&self, wanted: &[&str]) -> Result<Graph> {
        let graph = Graph::from_json(&self.text)?;
        let outputs: Vec<&str> = graph.outputs().iter().map(|(name, _)| name.as_str()).collect();
        match wanted.iter().find(|name| !outputs.contains(name)) {
            Some(name) => {
                Err(Failure::new(format!("no output `{name}`; the graph has {}", outputs.join(", "))))
            }
            None => Ok(graph),
        }
    }

    /// An error of the engine, drawn at its place if it has one.
    pub fn blame(&self, error: fuselage::Error) -> Failure {
        self.draw(error.message(), error.span())
    }

    /// A message drawn at the first use of an input.
    pub fn blame_input(&self, graph: &Graph, input: usize, message: &str) -> Failure {
        let node = graph.nodes().iter().find(|node| node.op == Op::Input(InputId(input)));
        self.draw(message, node.and_then(|node| node.span))
    }

    /// A message, drawn at `span` if there is one.
    pub fn draw(&self, message: &str, span: Option<Span>) -> Failure {
        let range =
            span.map(|span| span.start..span.end).filter(|range| self.text.get(range.clone()).is_some());
        let Some(range) = range else { return Failure::new(message) };
        let place =
            Snippet::source(&self.text).path(&self.origin).annotation(AnnotationKind::Primary.span(range));
        let coloured = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        let renderer = if coloured { Renderer::styled() } else { Renderer::plain() };
        Failure::Drawn(renderer.render(&[Level::ERROR.primary_title(message).element(place)]))
    }
}

/// The text of a script or suite file, or of standard input for `-`.
pub fn read_text(path: &std::path::Path) -> Result<String> {
    let mut bytes = Vec::new();
    let mut read = |source: &mut dyn Read| source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes);
    let size = match path.to_str() {
        Some("-") => read(&mut io::stdin()),
        _ => File::open(path).and_then(|mut file| read(&mut file)),
    };
    match size.map_err(Failure::new) {
        Ok(size) if size as u64 > MAX_FILE_BYTES => Err(Failure::new(format!(
            "over the limit of 1 MiB for a script and {} MiB for JSON",
            MAX_FILE_BYTES >> 20
        ))),
        size => size.map(|_| String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned()),
    }
    .map_err(|failure| failure.about(path.display()))
}
