//! Rewrites that always pay and change no bit of any result.

use std::collections::HashMap;

use super::{Immediate, TypedGraph, TypedNode};
use crate::{Dim, NodeId, Op, Shape};

impl TypedGraph {
    /// The pruned graph, after the rewrites of this module.
    #[must_use]
    pub fn simplified(&self) -> Self {
        self.pruned().with_flat_binds().with_early_rows().with_early_selections()
    }

    pub(super) fn reader_counts(&self) -> Vec<usize> {
        let mut readers = vec![0; self.nodes.len()];
        let operands = self.nodes.iter().flat_map(|node| &node.args);
        operands.chain(self.outputs.iter().map(|(_, node)| node)).for_each(|node| readers[node.0] += 1);
        readers
    }

    /// Takes columns and diagonals before the cellwise work on a product, so that the optimiser finds them next to the
    /// product: `diag(exp(A %*% B))` becomes `exp(diag(A %*% B))`.
    fn with_early_selections(self) -> Self {
        let (readers, mut on_product) = (self.reader_counts(), Vec::<bool>::new());
        for node in &self.nodes {
            let passes = matches!(node.op, Op::Map(_) | Op::Transpose);
            on_product.push(node.op == Op::MatMul || passes && node.args.iter().any(|arg| on_product[arg.0]));
        }
        // A sparse operand stays under its function, since its zeros have rules of their own there.
        let is_dense_map = |id: NodeId| {
            matches!(self[id].op, Op::Map(_)) && !self[id].args.iter().any(|&arg| self[arg].sparse)
        };
        let is_passed = |id: NodeId| on_product[id.0] && readers[id.0] == 1 && is_dense_map(id);
        let moves = |node: &TypedNode| {
            matches!(node.op, Op::Columns | Op::Diag)
                && !node.sparse
                && !node.shape.is_empty()
                && is_passed(node.args[0])
        };
        if !self.nodes.iter().any(moves) {
            return self;
        }

        let (mut graph, mut ids) =
            (Self { inputs: self.inputs.clone(), ..Self::default() }, Vec::<NodeId>::new());
        for node in &self.nodes {
            if !moves(node) {
                ids.push(graph.push_like(node, |arg| ids[arg.0], |dim| dim));
                continue;
            }
            let mut selected = HashMap::new();
            for id in self.reachable(&node.args, |id| !is_passed(id)) {
                let part = if is_passed(id) {
                    graph.apply(self[id].op, &Vec::from_iter(self[id].args.iter().map(|arg| selected[arg])))
                } else {
                    graph.select_like(node, ids[id.0])
                };
                selected.insert(id, part);
            }
            ids.push(selected[&node.args[0]]);
            graph.suggest_name(selected[&node.args[0]], node.name.clone());
        }
        graph.outputs = self.outputs.iter().map(|(name, node)| (name.clone(), ids[node.0])).collect();
        graph.pruned()
    }

    /// The cells of `value` that a choice of columns or of the diagonal takes, if `value` is broadcast to its operand.
    fn select_like(&mut self, selection: &TypedNode, value: NodeId) -> NodeId {
        let Shape { rows, cols } = self[value].shape;
        if cols == Dim::ONE {
            value
        } else if let Immediate::Offset(first) = selection.immediate {
            self.columns(value, first, selection.shape.cols)
        } else if rows == Dim::ONE {
            self.transpose(value)
        } else {
            self.apply(Op::Diag, &[value])
        }
    }

    /// Flattens nested `cbind`s, and nested `rbind`s. A matrix that grows column by column is then written once.
    fn with_flat_binds(self) -> Self {
        let (readers, mut graph) = (self.reader_counts(), self);
        let mut changed = false;
        for id in graph.ids() {
            if !matches!(graph[id].op, Op::Cbind | Op::Rbind) {
                continue;
            }
            let mut parts: Vec<NodeId> = Vec::new();
            for part in std::mem::take(&mut graph.nodes[id.0].args) {
                // A sparse part of a dense whole stays, since its zeros have no sign.
                let is_nested = graph[part].op == graph[id].op && graph[part].sparse == graph[id].sparse;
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
