//! The bytes and the arithmetic of one call of an operator. Unlike a plan's estimates, they use the real counts of
//! stored entries.

use fuselage_plan::{
    EntryOp, Format, Frame, Fused, Operator, Plan, Role, SinkKind, StepId, StepOp, View, Work,
};

/// The bytes that it loads and that it stores, with each cell and index counted once.
pub(super) fn bytes(plan: &Plan, operator: &Operator, frame: &Frame) -> (u64, u64) {
    let formatted =
        matches!(&operator.work, Work::Fused(Fused { entries: Some(walk), .. }) if walk.formatted);
    let (mut loaded, mut patterns) = (0, Vec::new());
    let reads = distinct(operator.reads(), frame);
    for (view, cells) in reads {
        let buffer = &plan.buffers[view.buffer.0];
        let Some(id) = buffer.pattern else {
            loaded += cells * buffer.storage.bytes();
            continue;
        };
        // A formatted walk comes back to the CSR values only for long rows, which are counted with the rest.
        if formatted && !matches!(buffer.role, Role::Rearranged { formatted: true, .. }) {
            continue;
        }
        let (pattern, entries) = (&plan.patterns[id.0], frame.patterns[id.0].entries);
        loaded += entries * buffer.storage.bytes();
        if !patterns.contains(&id) {
            patterns.push(id);
            let format = if formatted { pattern.format } else { Format::Csr };
            loaded +=
                indices(format, frame.count(pattern.shape.rows), entries) * if pattern.wide { 8 } else { 4 };
        }
    }
    let stored = distinct(operator.writes(), frame).into_iter().map(|(view, cells)| {
        let buffer = &plan.buffers[view.buffer.0];
        buffer.pattern.map_or(cells, |id| frame.patterns[id.0].entries) * buffer.storage.bytes()
    });
    (loaded, stored.sum())
}

/// The views with their counts of cells, without those that show the cells of an earlier one.
fn distinct(views: Vec<View>, frame: &Frame) -> Vec<(View, u64)> {
    let mut kept: Vec<(View, u64)> = Vec::new();
    for view in views {
        let cells = frame.count(view.shape.rows).saturating_mul(frame.count(view.shape.cols));
        if !kept
            .iter()
            .any(|&(seen, count)| (seen.buffer, seen.origin, count) == (view.buffer, view.origin, cells))
        {
            kept.push((view, cells));
        }
    }
    kept
}

/// The indices that a walk in this format reads, without those of its padding.
fn indices(format: Format, rows: u64, entries: u64) -> u64 {
    match format {
        Format::Csr => entries + rows + 1,
        Format::Sell { .. } => entries + 2 * rows,
        Format::Bcsr { height, width } => (entries / u64::from(width) + rows) / u64::from(height),
        Format::Banded => 0,
    }
}

/// Its operations: one for each cellwise function and each term of an aggregate, two for each term of a product.
pub(super) fn flops(operator: &Operator, frame: &Frame) -> u64 {
    let count = |dim| frame.count(dim) as f64;
    let fused = match &operator.work {
        Work::Fused(fused) => fused,
        Work::Gemm(product) => {
            let (left, right) = (product.left.shape, product.right.shape);
            return (2.0 * count(left.rows) * count(left.cols) * count(right.cols)) as u64;
        }
    };
    let (rows, width) = (count(fused.rows), |step: StepId| count(fused.steps[step.0].width));
    let entries = fused.entries.as_ref().map_or(0.0, |walk| frame.patterns[walk.pattern.0].entries as f64);
    let steps = fused.steps.iter().map(|step| {
        let rows = if step.per_row { rows } else { 1.0 };
        match step.op {
            StepOp::Map(_) => rows * count(step.width),
            StepOp::Reduce(_) => rows * width(step.args[0]),
            StepOp::RowMatMul(_) => 2.0 * rows * width(step.args[0]) * count(step.width),
            StepOp::EntryReduce(..) => entries,
            StepOp::Spmm(..) => 2.0 * entries * count(step.width),
            _ => 0.0,
        }
    });
    let entry_steps = fused.entries.iter().flat_map(|walk| &walk.steps).map(|step| match step.op {
        EntryOp::Map(_) if step.per_entry => entries,
        EntryOp::Map(_) => rows,
        EntryOp::Sddmm(left, _) => 2.0 * entries * count(left.shape.cols),
        _ => 0.0,
    });
    let sinks = fused.sinks.iter().map(|sink| match sink.kind {
        SinkKind::Rows(_, step) | SinkKind::Columns(_, step) | SinkKind::Full(_, step) => rows * width(step),
        SinkKind::OuterAccumulate(left, right) => 2.0 * rows * width(left) * width(right),
        SinkKind::SpmmAtomic(_, step) => 2.0 * entries * width(step),
        _ => 0.0,
    });
    steps.chain(entry_steps).chain(sinks).sum::<f64>() as u64
}
