//! Rewrites that always pay and change no bit of any result.

use super::TypedGraph;
use crate::{NodeId, Op};

impl TypedGraph {
    /// The pruned graph, with nested `cbind`s flattened. A matrix that grows column by column is then written once.
    #[must_use]
    pub fn simplified(&self) -> Self {
        let mut graph = self.pruned();
        let mut readers = vec![0usize; graph.nodes.len()];
        let operands = graph.nodes.iter().flat_map(|node| &node.args);
        operands.chain(graph.outputs.iter().map(|(_, node)| node)).for_each(|node| readers[node.0] += 1);

        let mut changed = false;
        for id in graph.ids() {
            if graph[id].op != Op::Cbind {
                continue;
            }
            let mut parts: Vec<NodeId> = Vec::new();
            for part in std::mem::take(&mut graph.nodes[id.0].args) {
                // A sparse part of a dense whole stays, since its zeros have no sign.
                let is_nested = graph[part].op == Op::Cbind && graph[part].sparse == graph[id].sparse;
                if is_nested && readers[part.0] == 1 {
                    let inner = std::mem::take(&mut graph.nodes[part.0].args);
                    if parts.is_empty() {
                        parts = inner
                    } else {
                        parts.extend(inner)
                    }
                    changed = true;
                } else {
                    parts.push(part);
                }
            }
            graph.nodes[id.0].args = parts;
        }
        if changed { graph.pruned() } else { graph }
    }
}
