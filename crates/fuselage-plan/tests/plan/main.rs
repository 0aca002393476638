//! The planner's tests. They look at plans; the package in `tests/` runs them.

mod regroup;
mod snapshots;
mod texts;

use fuselage_ir::{Argument, Graph, Precision, Storage};
use fuselage_plan::{Format, Layout, Placement, Plan, Signature, Sparsity, Target};

/// A script with its inputs.
struct Call {
    graph: Graph,
    arguments: Vec<Argument>,
    inputs: Vec<Placement>,
    outputs: Vec<Placement>,
}

impl Call {
    /// `inputs` has words such as `k=2`, `X=100x8`, `X=100x8:columns` and, for 5 entries a row, `A=100x100:5`.
    fn new(script: &str, inputs: &str) -> Self {
        let graph = Graph::parse(script).unwrap();
        let packed = Placement::packed(Storage::F64);
        let describe = |name: &String| {
            let value =
                inputs.split(' ').find_map(|word| word.strip_prefix(&format!("{name}="))).expect(name);
            let (shape, layout) = value.split_once(':').unwrap_or((value, ""));
            let Some((rows, cols)) = shape.split_once('x') else {
                return (Argument::Number(shape.parse().unwrap()), packed);
            };
            let (rows, cols): (u64, u64) = (rows.parse().unwrap(), cols.parse().unwrap());
            let layout = match layout {
                "" => Layout::Packed,
                "columns" => Layout::ColumnMajor,
                per_row => {
                    let per_row: u64 = per_row.parse().unwrap();
                    Layout::Sparse(Sparsity::new(rows, cols, rows * per_row, per_row, false, Format::Csr))
                }
            };
            (Argument::Matrix { rows, cols }, Placement { layout, ..packed })
        };
        let (arguments, inputs) = graph.inputs().iter().map(describe).unzip();
        Self { outputs: vec![packed; graph.outputs().len()], graph, arguments, inputs }
    }

    fn signature(&self, target: Target) -> Signature<'_> {
        let Self { arguments, inputs, outputs, .. } = self;
        Signature { precision: Precision::F64, target, arguments, inputs, outputs }
    }

    fn plan(&self, target: Target) -> Plan {
        Plan::new(&self.graph, &self.signature(target)).unwrap()
    }
}
