//! Decides how each vector of a row is distributed: spread over the lanes of its group, or whole in every lane.

use std::collections::BTreeSet;

use fuselage_ir::Precision;
use fuselage_plan::{EntryOp, Fused, NARROW, SinkKind, StepId, StepOp, View};

use crate::builder::KernelBuilder;

/// A lane fetches a dense row of up to one sector by itself. Wider rows are fetched by the whole group.
const SECTOR_BYTES: u64 = 32;

/// One tensor-core instruction takes each row from this many lanes, and gives this many columns of the product.
pub(crate) const TENSOR_LANES: u64 = 4;
pub(crate) const TENSOR_COLUMNS: u64 = 8;

/// A vector's width and the lanes that it is spread over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Form {
    pub width: u64,
    pub lanes: u64,
}

impl Form {
    pub fn whole(width: u64) -> Self {
        Self { width, lanes: 1 }
    }

    /// The cells in each lane.
    pub fn count(self, builder: &KernelBuilder) -> u64 {
        let run = builder.run(self.width);
        (self.width / run).div_ceil(self.lanes) * run
    }

    /// Whether tensor cores multiply rows of this form by a side input of `cols` columns.
    pub fn suits_tensors(self, cols: u64, builder: &KernelBuilder) -> bool {
        let has_cores = builder.limits.tensor_cores && builder.plan.precision == Precision::F64;
        has_cores
            && builder.fused.entries.is_none()
            && self.lanes == TENSOR_LANES
            && cols > TENSOR_COLUMNS / 2
    }

    /// The type of its layout in the kernel.
    pub fn c_type(self, builder: &KernelBuilder) -> String {
        format!("fl::Row<{}, {}, {}>", self.width, self.lanes, builder.run(self.width))
    }

    pub fn declaration(self, builder: &KernelBuilder) -> String {
        format!(
            "const {} {}({});",
            self.c_type(builder),
            self.name(),
            if self.lanes == 1 { "0" } else { "lane" }
        )
    }

    /// The name of its layout in the kernel.
    pub fn name(self) -> String {
        format!("{}{}", if self.lanes == 1 { "whole" } else { "spread" }, self.width)
    }
}

/// The forms in which each step is needed. A cellwise step is computed in each; the results of other steps are
/// whole, and are shared out afterwards if need be.
pub(crate) struct Needs<'a> {
    fused: &'a Fused,
    lanes: u64,
    widest: u64,
    /// The cells of a sector.
    sector: u64,
    pub forms: Vec<BTreeSet<Form>>,
}

impl<'a> Needs<'a> {
    pub fn new(builder: &KernelBuilder<'a>, lanes: u64) -> Self {
        let (fused, sector) = (builder.fused, SECTOR_BYTES / builder.real_bytes());
        let widest = fused.width().fixed().expect("rows on the chip have a fixed width");
        let mut needs =
            Self { fused, lanes, widest, sector, forms: vec![BTreeSet::new(); fused.steps.len()] };
        for sink in &fused.sinks {
            for (step, form) in needs.sink_operands(sink.kind) {
                needs.forms[step.0].insert(form);
            }
        }
        for id in (0..fused.steps.len()).rev().map(StepId) {
            let step = &fused.steps[id.0];
            let fetched_alone = matches!(step.op, StepOp::Spmm(..)) && needs.width(id) <= sector;
            if fetched_alone || matches!(step.op, StepOp::RowMatMul(_) | StepOp::Slice(_) | StepOp::Concat) {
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

    /// The form in which a step is computed first: whole, if it is needed so.
    pub fn first_form(&self, id: StepId) -> Form {
        *self.forms[id.0].first().expect("every step is needed")
    }

    /// The form of the rows of a dot product.
    pub fn dot_form(&self, rows: View) -> Form {
        let width = rows.shape.cols.fixed().expect("fetched rows have a fixed width");
        Form { width, lanes: if width <= self.sector { 1 } else { self.lanes } }
    }

    /// The forms of the dense rows that are fetched for each stored entry.
    pub fn fetched(&self) -> Vec<Form> {
        let dots = self.fused.entries.iter().flat_map(|entries| &entries.steps).filter_map(|step| {
            let EntryOp::Sddmm(left, _) = step.op else { return None };
            Some(self.dot_form(left))
        });
        let products =
            self.fused.steps.iter().enumerate().filter(|(_, step)| matches!(step.op, StepOp::Spmm(..)));
        dots.chain(products.map(|(index, _)| self.first_form(StepId(index)))).collect()
    }

    /// The default form of a vector: whole if it is narrow beside the operator's rows, and else spread.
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
        use StepOp::*;
        match self.fused.steps[reader.0].op {
            Reduce(_) | RowMatMul(_) => self.natural(arg),
            Map(_) | Broadcast if self.width(arg) == form.width => form,
            Map(_) | Broadcast | Slice(_) | Concat => Form::whole(self.width(arg)),
            Literal(_)
            | ScalarArg(_)
            | DimSize(_)
            | Load(_)
            | Take(_)
            | Random { .. }
            | RowIndex
            | ColumnIndex
            | Lookup(_)
            | TileMatMul { .. }
            | EntryReduce(..)
            | Spmm(..) => unreachable!("it reads no step of the row"),
        }
    }

    /// The form of the rows that a `RowMatMul` step multiplies.
    pub fn multiplied_form(&self, id: StepId) -> Form {
        self.natural(self.fused.steps[id.0].args[0])
    }

    /// A sink's operands and their forms. Of an outer product, the wider comes first.
    pub fn sink_operands(&self, kind: SinkKind) -> Vec<(StepId, Form)> {
        match kind {
            SinkKind::OuterAccumulate(left, right) => {
                let (wide, narrow) =
                    if self.width(left) >= self.width(right) { (left, right) } else { (right, left) };
                vec![(wide, self.spread(wide)), (narrow, Form::whole(self.width(narrow)))]
            }
            SinkKind::SpmmAtomic(_, step) => vec![(step, Form::whole(self.width(step)))],
            SinkKind::Store(step)
            | SinkKind::Rows(_, step)
            | SinkKind::Columns(_, step)
            | SinkKind::Full(_, step) => vec![(step, self.natural(step))],
            SinkKind::Entries(_) => Vec::new(),
            SinkKind::TileSums { .. } | SinkKind::ExpSums(_) | SinkKind::Top(..) => {
                unreachable!("only tiles have these")
            }
        }
    }
}
