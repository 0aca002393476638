//! The bytes that an operator moves, and that the same work would move one operation at a time.

use fuselage_ir::{Argument, Dim};

use crate::{EntryOp, Operator, Plan, SinkKind, StepId, StepOp, View, Work};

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
                StepOp::Literal(_) | StepOp::ScalarArg(_) | StepOp::DimSize(_) => 0,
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
            if let StepOp::RowMatMul(side) = step.op {
                sizes.push(self.view_bytes(&side, arguments));
            }
        }
        if let Some(entries) = &fused.entries {
            let pattern = &self.patterns[entries.pattern.0];
            let (rows, cols) = (pattern.shape.rows.of(arguments), pattern.shape.cols.of(arguments));
            // Each result is written once and read once, and a product would be formed whole.
            let cells = entries.steps.iter().filter(|step| step.per_entry).map(|step| match step.op {
                EntryOp::Sddmm(..) => cols,
                EntryOp::Map(_) => pattern.per_row.min(cols),
                _ => 0,
            });
            sizes.extend(cells.map(|cells| {
                rows.saturating_mul(cells).saturating_mul(2 * self.precision.storage().bytes())
            }));
            sizes.extend(operator.reads().iter().map(|view| self.view_bytes(view, arguments)));
        }
        for sink in fused.sinks.iter().filter(|sink| !matches!(sink.kind, SinkKind::Store(_))) {
            sizes.extend(sink.kind.steps().map(size).chain([self.view_bytes(&sink.target, arguments)]));
        }
        sizes.into_iter().fold(0, u64::saturating_add).max(fused_bytes)
    }

    fn view_bytes(&self, view: &View, arguments: &[Argument]) -> u64 {
        let (buffer, rows) = (&self.buffers[view.buffer.0], view.shape.rows.of(arguments));
        let (cols, cell_bytes) = (view.shape.cols.of(arguments), buffer.storage.bytes());
        let Some(pattern) = buffer.pattern.map(|pattern| &self.patterns[pattern.0]) else {
            return rows.saturating_mul(cols).saturating_mul(cell_bytes);
        };
        let index_bytes = if pattern.wide { 8 } else { 4 };
        rows.saturating_mul(pattern.per_row.min(cols).saturating_mul(cell_bytes + index_bytes) + index_bytes)
    }
}
