//! Reductions across blocks. Each block leaves partial results in scratch memory, and a second pass merges them.

use fuselage_ir::{Agg, Top};
use fuselage_plan::View;

use super::{KernelBuilder, Section, State, Value, text};
use crate::launch::{Parameter, Partials};

/// The aggregated results of a kernel.
#[derive(Default)]
pub(crate) struct Reductions {
    /// The declarations that every pass starts with: of these results, and of sparse operands.
    pub declarations: Vec<String>,
    pub finishes: Vec<String>,
    pub partials: Vec<Partials>,
    /// The bytes of the states that one piece of a long row leaves.
    pub piece_bytes: u64,
}

/// One aggregated result.
pub(crate) struct Reduction<'a> {
    pub state: State,
    /// A column of values, or a matrix whose rows are runs of values.
    pub target: View,
    /// The number of the target's rows, as the kernel spells it.
    pub count: &'a str,
    /// The number of cells that each value aggregates.
    pub cells: &'a str,
    /// Whether every block has a partial result for each value. If not, each value has `parts` of them.
    pub per_block: bool,
}

impl<'a> Reduction<'a> {
    /// A result of which every block has a partial result.
    pub fn per_block(state: State, target: View, count: &'a str, cells: &'a str) -> Self {
        Self { state, target, count, cells, per_block: true }
    }
}

impl KernelBuilder<'_> {
    pub fn scratch(&mut self) -> String {
        self.parameter(Parameter::Scratch, "unsigned char*", "scratch")
    }

    /// Declares something in every pass, once.
    pub fn declare(&mut self, line: String) {
        if !self.reductions.declarations.contains(&line) {
            self.reductions.declarations.push(line);
        }
    }

    /// Declares a result in both passes, and gives its name.
    pub fn reduction(&mut self, Reduction { state, target, count, cells, per_block }: Reduction) -> String {
        let index = self.reductions.partials.len();
        let result = self.operand(target, true);
        let name = text::identifier(Some(&self.plan.buffers[target.buffer.0].name), format!("parts{index}"));
        let scratch = self.scratch();
        let parts = match per_block {
            true => self.parameter(Parameter::Blocks, "u64", "blocks"),
            false => self.parameter(Parameter::Parts, "u64", "parts"),
        };
        let inner = target.shape.cols.fixed().expect("the runs of a result are narrow");
        let count = if inner == 1 { count.to_owned() } else { format!("{count} * {inner}") };
        let (state, state_bytes) = (state.wide(), 8 * state.numbers(self.plan.precision));
        let cell_type = if result.facts.cell_bytes == self.real_bytes() { "real" } else { result.cell_type };
        self.reductions.declarations.push(format!(
            "const fl::Gather<{state}, {cell_type}, {inner}> {name}({scratch}, {parts}, {count}, {cells}, {}, {}, {});",
            result.pointer, result.row_stride, result.col_stride
        ));
        self.reductions.finishes.push(format!("{name}.finish({index});"));
        let values = (target.shape.rows, inner);
        self.reductions.partials.push(Partials { values, state_bytes, per_block });
        name
    }

    /// Declares a top-k result in both passes, and gives its name.
    pub fn top(&mut self, Top { largest, positions }: Top, target: View) -> String {
        let index = self.reductions.partials.len();
        let (result, scratch) = (self.operand(target, true), self.scratch());
        let name = text::identifier(Some(&self.plan.buffers[target.buffer.0].name), format!("parts{index}"));
        let k = target.shape.cols.fixed().expect("k is fixed");
        self.headers.insert("top.cuh");
        self.reductions.declarations.push(format!(
            "const fl::GatherBest<real, {k}, {largest}, {positions}> {name}({scratch}, parts, rows, {}, {}, {});",
            result.pointer, result.row_stride, result.col_stride
        ));
        self.reductions.finishes.push(format!("{name}.finish();"));
        // A part's list has a value and a position for each cell, and one more pair for the second pass.
        let values = (target.shape.rows, k + 1);
        self.reductions.partials.push(Partials { values, state_bytes: 16, per_block: false });
        name
    }

    /// Declares an aggregate of all cells. Gives the statement that adds a lane's cells to it.
    pub fn full_aggregate(
        &mut self,
        agg: Agg,
        target: View,
        cells: &str,
        value: &Value,
        layout: &str,
    ) -> String {
        let reduction = self.reduction(Reduction::per_block(State::Of(agg), target, "1", cells));
        let total = format!("{reduction}_total");
        self.line(Section::Once, format!("{} {total};", State::Of(agg).wide()));
        self.line(Section::Last, format!("{reduction}.put_block<THREADS>(blockIdx.x, 0, {total});"));
        format!("{total}.merge(fl::fold<{}>({}, {layout}).widen(0));", State::Of(agg).narrow(), value.array())
    }
}
