//! The crate's tests, through its public interface, as one binary.

mod blocks;
mod builder;
mod gradients;
mod json;
mod limits;
mod properties;
mod scripts;
mod shapes;

use fuselage_ir::Graph;

#[track_caller]
fn parse(script: &str) -> Graph {
    Graph::parse(script).unwrap_or_else(|error| panic!("{script}: {error}"))
}

fn output_names(graph: &Graph) -> Vec<&str> {
    graph.outputs().iter().map(|(name, _)| name.as_str()).collect()
}
