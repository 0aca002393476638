//! The memory that a graph needs, estimated from its plan.

use fuselage_ir::Argument;
use fuselage_plan::{Blocked, Operator, Origin, Plan, Role, Target, Work};
use fuselage_runtime::Pool;

use crate::tools::description;
use crate::{Description, Graph, Precision, Result, flow};

/// The indices of a sparse matrix lie on the host as well as in the pool.
const INDEX_COPIES: u64 = 2;

/// What one run of a graph makes.
pub(super) struct Footprint {
    pub outputs: Vec<Description>,
    /// The bytes of its temporaries, and of the patterns that it derives.
    pub workspace: u64,
    /// Whether it has neither sparse values nor library calls, whose needs are only guessed.
    pub is_exact: bool,
}

impl Footprint {
    /// The graph may have stages for the cells that decide a pattern, but none for sizes or steps.
    pub fn new(
        graph: &Graph,
        precision: Precision,
        target: Target,
        inputs: &[(&str, Description)],
    ) -> Result<Self> {
        let need = match description::plan(graph, precision, target, inputs) {
            Err(error) if error.is_need() && graph.steps().is_empty() => error,
            planned => return planned.map(|(plan, arguments)| Self::of(graph, &plan, &arguments)),
        };
        let (stages, None) = flow::describe(graph, precision, target, None, inputs)? else {
            return Err(need);
        };
        let mut all = Self { outputs: Vec::new(), workspace: 0, is_exact: false };
        for stage in &stages {
            let Self { outputs, workspace, .. } =
                Self::new(stage.graph(), precision, target, &stage.inputs())?;
            all = Self { outputs, workspace: total([all.bytes(), workspace]), ..all };
        }
        Ok(all)
    }

    pub fn of(graph: &Graph, plan: &Plan, arguments: &[Argument]) -> Self {
        let is_fused = |operator: &Operator| matches!(operator.work, Work::Fused(_));
        let is_exact = plan.patterns.is_empty() && plan.operators.iter().all(is_fused);
        let blocked = Blocked::if_wanted(plan, arguments);
        let (plan, arguments) = match &blocked {
            Some((blocked, arguments)) => (&blocked.layout, &arguments[..]),
            None => (plan, arguments),
        };
        let mut outputs = description::outputs(plan, arguments);
        outputs.truncate(graph.outputs().len());
        let mut sizes = vec![0; plan.buffers.len()];
        for (buffer, size) in plan.buffers.iter().zip(&mut sizes) {
            let (pattern, described) = (
                buffer.pattern.map(|pattern| &plan.patterns[pattern.0]),
                description::buffer(plan, buffer, arguments),
            );
            let shares_indices = pattern.is_some_and(|pattern| matches!(pattern.origin, Origin::Input(_)));
            match buffer.role {
                Role::Input(_) => {}
                Role::Output(output) if output < outputs.len() => {}
                Role::Output(_) | Role::Temporary { .. } | Role::Rearranged { .. } => {
                    *size = if shares_indices { cell_bytes(described) } else { bytes(described) };
                }
            }
        }
        // Derived patterns outlive their temporaries, so only dense ones are counted by their slots.
        let in_slot =
            |id: usize| plan.buffers[id].role.slot().is_some() && plan.buffers[id].pattern.is_none();
        let slots: Vec<u64> = plan.slot_bytes(|id| if in_slot(id.0) { sizes[id.0] } else { 0 });
        let sizes = (0..sizes.len()).filter(|&id| !in_slot(id)).map(|id| sizes[id]).chain(slots);
        Self { outputs, workspace: Pool::rounded(total(sizes)), is_exact }
    }

    pub fn bytes(&self) -> u64 {
        total(self.outputs.iter().copied().map(bytes).chain([self.workspace]))
    }
}

pub(crate) fn total(sizes: impl IntoIterator<Item = u64>) -> u64 {
    sizes.into_iter().fold(0, u64::saturating_add)
}

fn cell_bytes(matrix: Description) -> u64 {
    matrix.cells().saturating_mul(matrix.cell_bytes())
}

/// The bytes of a matrix's arrays.
pub(crate) fn exact_bytes(matrix: Description) -> u64 {
    total([cell_bytes(matrix), index_bytes(matrix)])
}

fn index_bytes(matrix: Description) -> u64 {
    let indices = matrix.stored_entries().map_or(0, |entries| entries.saturating_add(matrix.shape().0));
    indices.saturating_mul(matrix.index_bytes())
}

/// The memory that an engine takes for a matrix.
pub(crate) fn bytes(matrix: Description) -> u64 {
    let indices = matrix.stored_entries().map_or(0, |_| Pool::rounded(index_bytes(matrix)));
    total([Pool::rounded(cell_bytes(matrix)), indices.saturating_mul(INDEX_COPIES)])
}
