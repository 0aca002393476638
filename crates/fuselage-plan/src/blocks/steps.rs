//! The steps that blocks add to a plan: they count rows from the start of the whole, and join partial results.

use fuselage_ir::{Agg, Dim, Func};

use crate::{Fused, Sink, SinkKind, Step, StepId, StepOp, Template, View, Work};

struct Steps(Vec<Step>);

impl Steps {
    fn push(&mut self, op: StepOp, args: &[StepId]) -> StepId {
        let (width, per_row) = match op {
            StepOp::Load(view) => (view.shape.cols, view.shape.rows != Dim::ONE),
            _ => args.first().map_or((Dim::ONE, false), |arg| (self.0[arg.0].width, self.0[arg.0].per_row)),
        };
        self.0.push(Step { op, args: args.to_vec(), width, per_row, name: None });
        StepId(self.0.len() - 1)
    }

    /// A function whose first operand has the result's shape.
    fn map(&mut self, func: Func, args: &[StepId]) -> StepId {
        self.push(StepOp::Map(func), args)
    }

    fn store(self, result: StepId, target: View) -> Work {
        let sinks = vec![Sink { kind: SinkKind::Store(result), target }];
        let (rows, steps) = (target.shape.rows, self.0);
        Work::Fused(Fused {
            template: Template::Cell,
            rows,
            entries: None,
            steps,
            sinks,
            takes: Vec::new(),
            draws: Vec::new(),
            sparse_reads: Vec::new(),
        })
    }
}

/// Adds the rows `before` the block to each row number that an operator uses.
pub(super) fn count_rows_on(fused: &mut Fused, before: Dim) {
    let (mut steps, mut moved) = (Steps(Vec::new()), Vec::<StepId>::new());
    for step in std::mem::take(&mut fused.steps) {
        let is_index = step.op == StepOp::RowIndex;
        steps.0.push(Step { args: step.args.iter().map(|arg| moved[arg.0]).collect(), ..step });
        let mut id = StepId(steps.0.len() - 1);
        if is_index {
            let offset = steps.push(StepOp::DimSize(before), &[]);
            id = steps.map(Func::Add, &[id, offset]);
        }
        moved.push(id);
    }
    fused.steps = steps.0;
    for sink in &mut fused.sinks {
        use SinkKind::*;
        match &mut sink.kind {
            Store(step)
            | Rows(_, step)
            | Columns(_, step)
            | Full(_, step)
            | TileSums { step, .. }
            | ExpSums(step)
            | Top(_, step)
            | SpmmAtomic(_, step) => *step = moved[step.0],
            OuterAccumulate(left, right) => (*left, *right) = (moved[left.0], moved[right.0]),
            Entries(_) => {}
        }
    }
}

/// `total = part`, for the first block.
pub(super) fn start(total: View, part: View) -> Work {
    let mut steps = Steps(Vec::new());
    let part = steps.push(StepOp::Load(part), &[]);
    steps.store(part, total)
}

/// Joins `part`, an aggregate of `rows` rows, into `total`, that of the rows `before` them.
pub(super) fn join(agg: Agg, total: View, part: View, [before, rows]: [Dim; 2]) -> Work {
    let mut steps = Steps(Vec::new());
    let [old, new] = [total, part].map(|view| steps.push(StepOp::Load(view), &[]));
    if agg != Agg::Mean {
        let joined = steps.map(agg.definition().join, &[old, new]);
        return steps.store(joined, total);
    }
    let counts = [before, rows].map(|count| steps.push(StepOp::DimSize(count), &[]));
    let all = steps.map(Func::Add, &counts);
    let shares = [(old, counts[0]), (new, counts[1])].map(|(mean, count)| {
        let weight = steps.map(Func::Div, &[count, all]);
        steps.map(Func::Mul, &[mean, weight])
    });
    // The mean of equal values is that value.
    let (weighted, are_equal) = (steps.map(Func::Add, &shares), steps.map(Func::Eq, &[old, new]));
    let mean = steps.map(Func::IfElse, &[are_equal, old, weighted]);
    steps.store(mean, total)
}
