//! What a form of a sum of products costs: a quick estimate for the search, and the time of its real plan for
//! the decision. Both come from the cost model.

use std::collections::HashMap;

use fuselage_ir::{Argument, Dim, Func, Guard, Immediate, InputId, NodeId, Op, TypedGraph, TypedInput};

use super::Regrouper;
use crate::{Cost, Format, Layout, Placement, Plan, Signature, Sizes, Sparsity};

const UNKNOWN_ROW_LENGTH: f64 = 32.0;

impl Regrouper<'_> {
    fn count(&self, dim: Dim) -> f64 {
        dim.of(self.arguments) as f64
    }

    fn cells(&self, id: NodeId) -> f64 {
        self.count(self.graph[id].shape.rows) * self.count(self.graph[id].shape.cols)
    }

    /// Estimates the share of stored cells for the nodes that were added since the last call.
    fn update_densities(&mut self) {
        for id in (self.densities.len()..self.graph.nodes().len()).map(NodeId) {
            let node = &self.graph[id];
            let sparse = node.args.iter().filter(|&&arg| self.graph[arg].sparse);
            let densities = sparse.clone().map(|arg| self.densities[arg.0]);
            let cols = self.count(node.shape.cols).max(1.0);
            let density = match node.op {
                _ if !node.sparse => 1.0,
                Op::Input(input) if let Layout::Sparse(sparsity) = self.signature.inputs[input.0].layout => {
                    sparsity.per_row as f64 / cols
                }
                Op::Diag => 1.0 / cols,
                Op::Table => self.cells(node.args[0]) / self.cells(id).max(1.0),
                Op::Sparse if self.graph.is_sparse_product(node.args[1]) => self.stored_share(node.args[1]),
                // Nothing is known of its cells, so the choice is made as for a matrix that is worth being sparse.
                Op::Sparse => (UNKNOWN_ROW_LENGTH / cols).max(densities.fold(0.0, f64::max)),
                Op::Map(Func::Mul | Func::Div | Func::Chain) => densities.fold(1.0, f64::min),
                Op::Cbind | Op::Rbind => {
                    sparse.map(|&arg| self.entries(arg)).sum::<f64>() / self.cells(id).max(1.0)
                }
                _ => densities.sum(),
            };
            self.densities.push(density.min(1.0));
        }
    }

    /// The share of a node's cells that take memory. A product of sparse values has at most an entry for each term.
    fn stored_share(&self, id: NodeId) -> f64 {
        match self.graph[id].args[..] {
            [left, right] if self.graph.is_sparse_product(id) => {
                let inner = self.count(self.graph[left].shape.cols);
                (inner * self.densities[left.0] * self.densities[right.0]).min(1.0)
            }
            _ => self.densities[id.0],
        }
    }

    fn entries(&self, id: NodeId) -> f64 {
        self.cells(id) * self.densities[id.0]
    }

    /// The cost of a node on its own. Its value is written and read once; a view or a cellwise function, which
    /// its reader may fuse, counts for less.
    pub(super) fn cost(&mut self, id: NodeId) -> Cost {
        self.update_densities();
        let node = &self.graph[id];
        let bytes =
            self.cells(id) * self.stored_share(id) * self.signature.precision.storage().bytes() as f64;
        match node.op {
            Op::MatMul => {
                let [left, right] = [node.args[0], node.args[1]];
                let density = self.densities[left.0] * self.densities[right.0];
                let terms = self.cells(left) * self.count(node.shape.cols) * density;
                Cost { loaded_bytes: bytes, stored_bytes: bytes, ..Cost::of_product(terms) }
            }
            Op::Aggregate(..) | Op::Routine(_) | Op::Top(_) => {
                Cost { stored_bytes: bytes, ..Cost::of_cells(self.entries(node.args[0]), 1) }
            }
            // A dense operand's cell is fetched for each entry.
            Op::Map(_)
                if node.sparse
                    && node
                        .args
                        .iter()
                        .any(|&arg| !self.graph[arg].sparse && self.graph[arg].shape.cols != Dim::ONE) =>
            {
                Cost::of_lookups(self.entries(id))
            }
            Op::Map(_) | Op::Cbind => {
                Cost { loaded_bytes: bytes / 2.0, ..Cost::of_cells(self.entries(id), 1) }
            }
            Op::Input(_) | Op::Literal(_) | Op::Nrow | Op::Ncol | Op::Seq | Op::Fill => Cost::default(),
            Op::Grad | Op::Detach | Op::Variable | Op::AsScalar | Op::Trace => Cost::default(),
            Op::Rows
            | Op::Gather
            | Op::Replace
            | Op::Rbind
            | Op::Rev
            | Op::Reshape
            | Op::LowerTri
            | Op::UpperTri
            | Op::Sparse
            | Op::Table
            | Op::Philox => Cost::default(),
            Op::Transpose | Op::Columns | Op::Diag | Op::Dense | Op::SqDist => Cost::default(),
        }
    }

    /// The rough time of the linear work under a node, with each part counted once.
    pub(super) fn estimate(&mut self, root: NodeId) -> f64 {
        let is_operand = |id| self.is_operand(id);
        let nodes: Vec<NodeId> =
            self.graph.reachable(&[root], is_operand).into_iter().filter(|&id| !is_operand(id)).collect();
        self.signature.target.rates.time(nodes.into_iter().map(|id| self.cost(id)).sum())
    }

    /// The time of the plan for `roots`, and of their share of the values that they start from.
    pub(super) fn price(&mut self, roots: &[NodeId]) -> f64 {
        // An input cannot stand for a sparse product, which is dense in meaning but is held by its entries.
        let is_given = |id| {
            self.boundaries.contains_key(&id) && !roots.contains(&id) && !self.graph.is_sparse_product(id)
        };
        let nodes = self.graph.reachable(roots, is_given);
        let given: Vec<NodeId> = nodes.iter().copied().filter(|&id| is_given(id)).collect();
        let mut time = self.planned_time(roots, &nodes, &given);
        for id in given {
            if let Boundary::Result { share, time: known } = self.boundaries[&id]
                && share > 0.0
            {
                let own = known.unwrap_or_else(|| self.price(&[id]));
                self.boundaries.insert(id, Boundary::Result { share, time: Some(own) });
                time += share * own;
            }
        }
        time
    }

    /// The time of the plan for `roots`, which need `nodes`, if the `given` ones among those are inputs.
    pub(super) fn planned_time(&mut self, roots: &[NodeId], nodes: &[NodeId], given: &[NodeId]) -> f64 {
        self.update_densities();
        let packed = Placement::packed(self.signature.precision.storage());
        let fixed = |dim: Dim| Dim::Fixed(dim.of(self.arguments));
        let (mut part, mut ids) = (TypedGraph::default(), HashMap::new());
        let (mut arguments, mut inputs) = (Vec::new(), Vec::new());
        for &id in nodes {
            let node = &self.graph[id];
            let is_constant = matches!(node.op, Op::Literal(_) | Op::Nrow | Op::Ncol);
            // Positions hold only for a call's own numbers and counts, so what they choose is priced as an input.
            if !matches!(node.op, Op::Input(_))
                && !node.op.is_positional()
                && (is_constant || !given.contains(&id))
            {
                ids.insert(id, part.push_like(node, |arg| ids[&arg], fixed));
                continue;
            }
            let (shape, input) = (node.shape.map(fixed), InputId(arguments.len()));
            let (rows, cols) = (shape.rows.of(&[]), shape.cols.of(&[]));
            arguments.push(Argument::Matrix { rows, cols });
            inputs.push(match node.op {
                Op::Input(input) => self.signature.inputs[input.0],
                _ if node.sparse => {
                    let sparsity = Sparsity::new(rows, cols, self.entries(id) as u64, 0, false, Format::Csr);
                    Placement { layout: Layout::Sparse(sparsity), ..packed }
                }
                _ => packed,
            });
            part.inputs.push(TypedInput {
                name: String::new(),
                guard: Guard::Matrix(shape),
                sparse: node.sparse,
            });
            ids.insert(id, part.push(Op::Input(input), Vec::new(), Immediate::None, shape));
        }
        part.outputs = roots.iter().map(|root| (String::new(), ids[root])).collect();
        let outputs = vec![packed; roots.len()];
        let signature =
            Signature { arguments: &arguments, inputs: &inputs, outputs: &outputs, ..*self.signature };
        let plan = Plan::lower(part, &signature);
        signature.target.rates.time(Sizes::estimated(&plan, &arguments, |_| None).total())
    }
}

/// A node at which the price of a form ends.
#[derive(Clone, Copy)]
pub(super) enum Boundary {
    /// A value that is not linear work. Every form reads it, so it is free.
    Operand,
    /// A sum of products that is shared, or that was regrouped. A reader pays a `share` of its time.
    Result { share: f64, time: Option<f64> },
}
