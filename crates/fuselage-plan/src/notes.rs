//! Notes on calls that are valid, but probably not what their author meant.

use fuselage_ir::{Guard, Op, Shape, TypedGraph};

use crate::{Operator, Role, Sizes, StepId, Work};

/// A value is far beyond a call's inputs and results if it has so many cells, and so many times theirs.
const MIN_NOTED_CELLS: f64 = 1e8;
const MIN_NOTED_RATIO: f64 = 100.0;
/// Tiles are there to visit many cells of a product, so they get a note only from a larger count on.
const MIN_NOTED_TILE_CELLS: f64 = 1e10;

/// The notes that follow from the script and the types of its values.
pub(crate) fn on_script(graph: &TypedGraph) -> Vec<String> {
    // Whether each node is made from numbers and counts alone.
    let mut is_number = Vec::new();
    for node in graph.nodes() {
        is_number.push(if let Op::Input(input) = node.op {
            !matches!(graph.inputs[input.0].guard, Guard::Matrix(_))
        } else {
            node.shape == Shape::SCALAR && node.args.iter().all(|arg| is_number[arg.0])
        });
    }
    let means_identity = graph
        .nodes()
        .iter()
        .any(|node| node.op == Op::Diag && is_number[node.args[0].0] && graph[node.args[0]].op != Op::Fill);
    let note = "`diag` of a number is that 1 x 1 number, not an identity matrix as in R; for the identity of side \
                n, write `eye(n)`";
    means_identity.then(|| note.to_owned()).into_iter().collect()
}

impl Sizes<'_> {
    /// A note on an operator that visits or stores far more cells than the call's inputs and results have.
    pub fn note_on_excess(&self, operator: &Operator) -> Option<String> {
        let given = self.buffers(|role| matches!(role, Role::Input(_) | Role::Output(_)));
        let given: f64 = given.map(|view| self.cells(&view)).sum();
        let stored = operator.writes().iter().map(|view| self.cells(view)).fold(0.0, f64::max);
        let visited = match &operator.work {
            Work::Fused(fused) => {
                (0..fused.steps.len()).map(|step| self.step_cells(fused, StepId(step))).fold(0.0, f64::max)
            }
            Work::Gemm(_) | Work::Routine(_) | Work::SparseProduct(..) => 0.0,
        };
        let (verb, cells) = if stored >= visited { ("stores", stored) } else { ("visits", visited) };
        let text = operator.text.replace('\n', "; ");
        let in_tiles = matches!(&operator.work, Work::Fused(fused) if fused.tile_widths() != (0, 0));
        let least = if in_tiles { MIN_NOTED_TILE_CELLS } else { MIN_NOTED_CELLS };
        (cells >= least.max(MIN_NOTED_RATIO * given)).then(|| {
            format!("`{text}` {verb} {cells:.1e} cells, though the inputs and results have only {given:.1e}")
        })
    }
}
