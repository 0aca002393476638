//! Products of two values that are 0 outside the workload's pattern, and tables.

use fuselage_io::parallel;
use fuselage_ir::{NodeId, Op};

use super::entries::Line;
use super::{Cell, Part, Reference};
use crate::failure::{Failure, Result};

impl Reference<'_> {
    /// Whether a node is such a product.
    pub(super) fn is_sparse_product(&self, id: NodeId) -> bool {
        let node = &self.graph.nodes()[id.0];
        node.op == Op::MatMul && node.args.iter().all(|&arg| self.factor(arg).at_entries)
    }

    /// If a node is `sparse` of such a product: the product, and its left operand.
    pub fn stored_product(&self, id: NodeId) -> Option<(NodeId, Part)> {
        let nodes = self.graph.nodes();
        let product = match nodes[id.0].args[..] {
            [x, test] if nodes[id.0].op == Op::Sparse && x == test && self.is_sparse_product(x) => x,
            _ => return None,
        };
        Some((product, self.factor(nodes[product.0].args[0])))
    }

    /// A value's cells at all entries.
    pub(super) fn all_entries(&self, node: NodeId) -> Result<Vec<Cell>> {
        let (part, rows) = (self.factor(node), self.shape(node).0);
        let stream = self.stream(&[part])?;
        let piece = |first: usize| stream.rows(first..rows.min(first + stream.step())).of(part).to_vec();
        Ok(parallel::map((0..rows).step_by(stream.step()), piece).concat())
    }

    /// The cells of a product's row that have a term, by their columns, given that row of its left operand.
    pub fn product_row(&self, id: NodeId, left: Line) -> Vec<(usize, Cell)> {
        let (right, mut terms) =
            (self.right_entries[id.0].as_deref().expect("the right side is kept"), Vec::new());
        left.each(|inner, factor| {
            let row = self.line(Part { node: id, at_entries: true }, right, 0, inner);
            row.each(|col, cell| terms.push((col, Cell::default().with_product(factor, cell))));
        });
        terms.sort_by_key(|term| term.0);
        let sum = |run: &[(usize, Cell)]| run.iter().map(|term| term.1).fold(Cell::default(), Cell::plus);
        terms.chunk_by(|a, b| a.0 == b.0).map(|run| (run[0].0, sum(run))).collect()
    }

    /// All cells of a table.
    pub(super) fn tally(&self, id: NodeId, args: &[NodeId]) -> Result<Vec<Cell>> {
        let ((rows, cols), mut cells) = (self.shape(id), Self::zeros(self.shape(id))?);
        let (down, across, weights) =
            (self.materialize(args[0])?, self.materialize(args[1])?, self.materialize(args[2])?);
        for (at, (row, col)) in down.iter().zip(&across).enumerate() {
            let offset =
                |cell: &Cell, count: usize| (cell.value as usize).checked_sub(1).filter(|&at| at < count);
            let place = offset(row, rows).zip(offset(col, cols));
            let (row, col) = place.ok_or_else(|| Failure::new("a position lies outside its table"))?;
            cells[row * cols + col] = cells[row * cols + col].plus(weights[at % weights.len()]);
        }
        Ok(cells)
    }
}
