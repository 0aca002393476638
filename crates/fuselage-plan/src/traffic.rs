//! The bytes that an operator moves, and that the same work would move one operation at a time.

use fuselage_ir::{Argument, Dim};

use crate::{Operator, Plan, SinkKind, StepId, StepOp, View, Work};

impl Plan {
    /// The bytes that an operator reads and writes in a call with these arguments.
    pub fn moved_bytes(&self, operator: &Operator, arguments: &[Argument]) -> u64 {
        let mut views = operator.reads();
        views.extend(operator.writes());
        let distinct = views.iter().enumerate().filter(|&(index, view)| !views[..index].contains(view));
        distinct.map(|(_, view)| self.view_bytes(view, arguments)).fold(0, u64::saturating_add)
    }

    /// The bytes that the operator's work would move if each step read its operands and wrote its result.
    pub fn unfused_bytes(&self, operator: &Operator, arguments: &[Argument]) -> u64 {
        let fused_bytes = self.moved_bytes(operator, arguments);
        let Work::Fused(fused) = &operator.work else { return fused_bytes };
        let size = |id: StepId| {
            let step = &fused.steps[id.0];
            let rows = if step.per_row { fused.rows } else { Dim::ONE };
            match step.op {
                StepOp::Literal(_) | StepOp::Number(_) | StepOp::Count(_) => 0,
                StepOp::Load(view) => self.view_bytes(&view, arguments),
                _ => (rows.of(arguments).saturating_mul(step.width.of(arguments)))
                    .saturating_mul(self.precision.storage().bytes()),
            }
        };
        let mut sizes = Vec::new();
        for (index, step) in fused.steps.iter().enumerate().filter(|(_, step)| !step.args.is_empty()) {
            let mut args = step.args.clone();
            args.dedup();
            sizes.extend(args.into_iter().chain([StepId(index)]).map(size));
            if let StepOp::Project(side) = step.op {
                sizes.push(self.view_bytes(&side, arguments));
            }
        }
        for sink in fused.sinks.iter().filter(|sink| !matches!(sink.kind, SinkKind::Store(_))) {
            sizes.extend(sink.kind.steps().map(size).chain([self.view_bytes(&sink.target, arguments)]));
        }
        sizes.into_iter().fold(0, u64::saturating_add).max(fused_bytes)
    }

    fn view_bytes(&self, view: &View, arguments: &[Argument]) -> u64 {
        let cells = view.shape.rows.of(arguments).saturating_mul(view.shape.cols.of(arguments));
        cells.saturating_mul(self.buffers[view.buffer.0].storage.bytes())
    }
}
