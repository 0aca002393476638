//! Which form each vector of a row takes: spread over the lanes of its group, or whole in every lane.

use std::collections::BTreeSet;

use fuselage_plan::{Fused, NARROW, SinkKind, StepId, StepOp};

use crate::draft::Draft;

/// A vector's width and the lanes that it is spread over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Form {
    pub width: u64,
    pub lanes: u64,
}

impl Form {
    pub fn whole(width: u64) -> Self {
        Self { width, lanes: 1 }
    }

    /// The cells in each lane.
    pub fn count(self, draft: &Draft) -> u64 {
        let run = draft.run(self.width);
        (self.width / run).div_ceil(self.lanes) * run
    }

    /// The name of its layout in the kernel.
    pub fn name(self) -> String {
        format!("{}{}", if self.lanes == 1 { "whole" } else { "spread" }, self.width)
    }
}

/// The forms in which each step is needed. A cellwise step is computed in each; the results of other steps are
/// whole, and are shared out afterwards if need be.
pub(super) struct Needs<'a> {
    fused: &'a Fused,
    lanes: u64,
    widest: u64,
    pub forms: Vec<BTreeSet<Form>>,
}

impl<'a> Needs<'a> {
    pub fn new(fused: &'a Fused, lanes: u64) -> Self {
        let widest = fused.width().fixed().expect("rows on the chip have a fixed width");
        let mut needs = Self { fused, lanes, widest, forms: vec![BTreeSet::new(); fused.steps.len()] };
        for sink in &fused.sinks {
            for (step, form) in needs.sink_operands(sink.kind) {
                needs.forms[step.0].insert(form);
            }
        }
        for id in (0..fused.steps.len()).rev().map(StepId) {
            let step = &fused.steps[id.0];
            if matches!(step.op, StepOp::Project(_) | StepOp::Slice(_) | StepOp::Concat) {
                let whole = Form::whole(needs.width(id));
                needs.forms[id.0].insert(whole);
            }
            for form in needs.forms[id.0].clone() {
                for &arg in &step.args {
                    let wanted = needs.operand_form(id, form, arg);
                    needs.forms[arg.0].insert(wanted);
                }
            }
        }
        needs
    }

    pub fn width(&self, id: StepId) -> u64 {
        self.fused.steps[id.0].width.fixed().expect("rows on the chip have a fixed width")
    }

    /// The form of a vector that nothing forces into another.
    fn natural(&self, id: StepId) -> Form {
        let width = self.width(id);
        if width <= NARROW && width < self.widest { Form::whole(width) } else { self.spread(id) }
    }

    fn spread(&self, id: StepId) -> Form {
        let width = self.width(id);
        Form { width, lanes: if width == 1 { 1 } else { self.lanes } }
    }

    /// The form in which `reader`, computed in `form`, takes its operand `arg`.
    pub fn operand_form(&self, reader: StepId, form: Form, arg: StepId) -> Form {
        match self.fused.steps[reader.0].op {
            StepOp::Reduce(_) | StepOp::Project(_) => self.natural(arg),
            StepOp::Map(_) | StepOp::Repeat if self.width(arg) == form.width => form,
            _ => Form::whole(self.width(arg)),
        }
    }

    /// A sink's operands and their forms. Of a cross, the wider comes first.
    pub fn sink_operands(&self, kind: SinkKind) -> Vec<(StepId, Form)> {
        match kind {
            SinkKind::Cross(left, right) => {
                let (wide, narrow) =
                    if self.width(left) >= self.width(right) { (left, right) } else { (right, left) };
                vec![(wide, self.spread(wide)), (narrow, Form::whole(self.width(narrow)))]
            }
            _ => kind.steps().map(|step| (step, self.natural(step))).collect(),
        }
    }
}
