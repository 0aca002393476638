//! Checks a plan against what back ends rely on. Debug builds run it on every plan.

use std::collections::{HashMap, HashSet};

use fuselage_ir::{Argument, Dim, Shape};

use crate::{
    Fused, Gemm, MAX_WHOLE_ROW, Operator, Orientation, Origin, Plan, Role, Sink, SinkKind, SparseProduct,
    Step, StepId, StepOp, SumsForm, Template, View, Work,
};

type Verdict = Result<(), &'static str>;

fn require(holds: bool, fault: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(fault) }
}

impl Plan {
    /// The first fault of the plan in a call that it admits, if it has one.
    pub fn verify(&self, arguments: &[Argument]) -> Result<(), String> {
        let (mut written, mut tenants) = (HashSet::new(), HashMap::new());
        for (index, operator) in self.operators.iter().enumerate() {
            // A write takes its slot before the reads are judged, since an operator does both at once.
            let slot_of = |view: &View| Some((self.buffers[view.buffer.0].role.slot()?, view.buffer));
            tenants.extend(operator.writes().iter().filter_map(slot_of));
            let is_ready = |view: &View| match self.buffers[view.buffer.0].role {
                Role::Input(_) | Role::Rearranged { .. } => true,
                Role::Output(_) => written.contains(&view.buffer.0),
                Role::Temporary { slot } => tenants.get(&slot) == Some(&view.buffer),
            };
            require(operator.reads().iter().all(is_ready), "it reads a buffer that does not hold its value")
                .and_then(|()| self.verify_operator(operator, arguments))
                .map_err(|fault| format!("operator {}, `{}`: {fault}", index + 1, operator.text))?;
            written.extend(operator.writes().iter().map(|view| view.buffer.0));
        }
        let mut outputs =
            self.buffers.iter().enumerate().filter(|(_, buffer)| matches!(buffer.role, Role::Output(_)));
        match outputs.find(|(index, buffer)| !buffer.shape.is_empty() && !written.contains(index)) {
            Some((_, buffer)) => Err(format!("nothing writes the output {}", buffer.name)),
            None => Ok(()),
        }
    }

    fn verify_operator(&self, operator: &Operator, arguments: &[Argument]) -> Verdict {
        let (reads, writes) = (operator.reads(), operator.writes());
        for view in reads.iter().chain(&writes) {
            let size = |shape: Shape| (shape.rows.of(arguments), shape.cols.of(arguments));
            let ((rows, cols), whole) = (size(view.shape), size(self.buffers[view.buffer.0].shape));
            let (down, across) = match view.orientation {
                Orientation::Plain => (rows, cols),
                Orientation::Transposed => (cols, rows),
                Orientation::Diagonal => (rows.max(cols), rows.max(cols)),
            };
            require(
                view.origin.0 + down <= whole.0 && view.origin.1 + across <= whole.1,
                "a view leaves its buffer",
            )?;
        }
        let is_writable = |view: &View| {
            matches!(self.buffers[view.buffer.0].role, Role::Output(_) | Role::Temporary { .. })
        };
        require(writes.iter().all(is_writable), "it writes an input")?;
        match &operator.work {
            Work::Fused(fused) => verify_steps(fused).and_then(|()| verify_sinks(fused)),
            Work::SparseProduct(SparseProduct { left, right, target }, _) => require(
                self.patterns[target.pattern.0].origin == Origin::Product(left.pattern, right.pattern),
                "the result does not have the product's pattern",
            ),
            Work::Routine(call) => {
                let is_apart = reads.iter().all(|view| view.buffer != call.target.buffer);
                require(is_apart, "the routine overwrites an operand")?;
                call.cellwise.iter().try_for_each(|fused| {
                    require(
                        fused.template == Template::Cell && fused.entries.is_none(),
                        "its work is not cellwise",
                    )?;
                    verify_steps(fused)
                })
            }
            Work::Gemm(Gemm { left, right, target }) => {
                let fits = left.shape.cols == right.shape.rows
                    && target.shape == Shape { rows: left.shape.rows, cols: right.shape.cols };
                require(fits, "the product's shapes do not fit")?;
                require(
                    reads.iter().all(|view| view.buffer != target.buffer),
                    "the product overwrites an operand",
                )
            }
        }
    }
}

fn verify_steps(fused: &Fused) -> Verdict {
    let width = |step: StepId| fused.steps[step.0].width;
    let is_cellwise = fused.entries.is_none()
        && matches!(fused.template, Template::Cell | Template::MultiAgg | Template::Tile);
    let has_tiles = fused.template == Template::Tile;
    for (index, Step { op, args, width: own, .. }) in fused.steps.iter().enumerate() {
        require(args.iter().all(|arg| arg.0 < index), "a step comes before its operand")?;
        let broadcasts = |count: Dim, to: Dim| count == to || count == Dim::ONE;
        require(!is_cellwise || broadcasts(*own, fused.width()), "a cellwise operator has two widths")?;
        let fits = match *op {
            StepOp::Load(view) => view.shape.cols == *own && broadcasts(view.shape.rows, fused.rows),
            StepOp::Map(_) | StepOp::Broadcast => args.iter().all(|&arg| broadcasts(width(arg), *own)),
            StepOp::RowMatMul(side) => {
                !is_cellwise && side.shape == Shape { rows: width(args[0]), cols: *own }
            }
            StepOp::TileMatMul { left, right, .. } => {
                has_tiles
                    && left.shape.rows == fused.rows
                    && right.shape == Shape { rows: *own, cols: left.shape.cols }
            }
            StepOp::Reduce(_) if has_tiles => width(args[0]) == *own,
            StepOp::Reduce(_) | StepOp::Slice(_) | StepOp::Concat => !is_cellwise,
            StepOp::EntryReduce(_, entry) | StepOp::Spmm(entry, _) => {
                fused.entries.as_ref().is_some_and(|walk| entry.0 < walk.steps.len())
            }
            StepOp::Literal(_) | StepOp::ScalarArg(_) | StepOp::DimSize(_) | StepOp::RowIndex => {
                *own == Dim::ONE
            }
            StepOp::Take(take) => take < fused.takes.len(),
            StepOp::Random { draw, .. } => draw < fused.draws.len(),
            StepOp::ColumnIndex | StepOp::Lookup(_) => true,
        };
        require(fits, "a step does not fit its operands or its operator")?;
    }
    let fits_a_tile = fused.width().fixed().is_some_and(|width| width <= MAX_WHOLE_ROW);
    require(fits_a_tile || !fused.needs_whole_rows(), "its rows do not fit one tile")
}

fn verify_sinks(fused: &Fused) -> Verdict {
    let (width, has_tiles) = (|step: StepId| fused.steps[step.0].width, fused.template == Template::Tile);
    require(!fused.sinks.is_empty(), "it has no result")?;
    fused.sinks.iter().try_for_each(|&Sink { kind, target }| {
        let (rows, cols) = match kind {
            SinkKind::Store(step) => (fused.rows, width(step)),
            SinkKind::Rows(..) | SinkKind::ExpSums(_) => (fused.rows, Dim::ONE),
            SinkKind::TileSums { step, side, form: SumsForm::Cross } => (side.shape.cols, width(step)),
            SinkKind::TileSums { side, .. } => (fused.rows, side.shape.cols),
            SinkKind::Columns(_, step) => (Dim::ONE, width(step)),
            SinkKind::Full(..) => (Dim::ONE, Dim::ONE),
            SinkKind::OuterAccumulate(left, right) => (width(left), width(right)),
            SinkKind::SpmmAtomic(_, step) => (target.shape.rows, width(step)),
            SinkKind::Entries(_) | SinkKind::Top(..) => (fused.rows, target.shape.cols),
        };
        let suits = match kind {
            SinkKind::Store(_) | SinkKind::Rows(..) | SinkKind::Columns(..) | SinkKind::Full(..) => true,
            SinkKind::TileSums { side, form: SumsForm::Cross, .. } => {
                has_tiles && side.shape.rows == fused.rows
            }
            SinkKind::TileSums { step, side, .. } => has_tiles && side.shape.rows == width(step),
            SinkKind::Top(..) => has_tiles || fused.template == Template::Cell,
            SinkKind::ExpSums(_) => {
                has_tiles || matches!(fused.template, Template::Cell | Template::MultiAgg)
            }
            _ => !has_tiles,
        };
        require(suits, "a result does not suit its template")?;
        require(target.shape == Shape { rows, cols }, "a result does not fit its target")
    })
}
