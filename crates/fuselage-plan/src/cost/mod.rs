//! The cost model: the bytes that work moves, the arithmetic that it does, and the time that both take on a target.
//!
//! Time is measured in bytes: an operator that takes 1000 is as slow as moving 1000 bytes to or from memory.
//! Regrouping, fusion, the kernel generator, `explain` and the profiler all take their figures from here.

mod routine;
mod tile;

use std::iter::Sum;

use fuselage_ir::{Argument, Dim, Func, InputId, Precision};

use crate::select::expr::{ExprId, Exprs, Kind};
use crate::{
    Blocked, Buffer, EntryOp, Format, Fused, MAX_HELD_TOP, NARROW, Operator, Origin, PatternId, Plan, Role,
    Side, SinkKind, StepId, StepOp, Template, View, Work,
};

/// The instructions for one cell of an aggregate's operand, with its share of the merges.
const REDUCE_INSTRUCTIONS: u64 = 20;
/// The instructions, or the wait in instructions, for a cell that is searched for or fetched from a random place.
const LOOKUP_INSTRUCTIONS: u64 = 60;
/// The same for a row that is fetched from a random place.
const ROW_FETCH_INSTRUCTIONS: u64 = 200;
/// The instructions for one cell of a gather, and of a draw.
const TAKE_INSTRUCTIONS: u64 = 8;
const DRAW_INSTRUCTIONS: u64 = 30;
/// The same for a stored entry, which uses one of the four words of its counter.
const ENTRY_DRAW_INSTRUCTIONS: u64 = 4 * DRAW_INSTRUCTIONS;
/// The same for the dot product of two sparse rows.
const SPARSE_DOT_INSTRUCTIONS: u64 = 400;
/// The code of an aggregate whose state is one number, and of a sum of outer products.
const MERGE_CODE_SIZE: u64 = 18;
const ACCUMULATE_CODE_SIZE: u64 = 90;
/// The code of a product that makes or consumes tiles.
const TILE_CODE_SIZE: u64 = 200;
/// The code for each cell of a top-k result.
const TOP_CODE_SIZE: u64 = 3;

/// How fast a kind of device is, next to its memory. It does not depend on the model or on the thread count, so
/// neither do plans.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rates {
    /// The operations of a matrix product that it does while it moves one byte.
    pub flops_per_byte: u64,
    /// The same for other instructions.
    pub instructions_per_byte: u64,
    /// The time of a launch.
    pub launch_bytes: u64,
    /// The time in which the host gets an answer from the device.
    pub wait_bytes: u64,
    /// The fewest operations for which a sum of products is regrouped.
    pub min_regrouped_flops: u64,
    /// The memory for a call's temporaries, beyond which products are computed in blocks of rows.
    pub block_bytes: u64,
    /// The fewest rows of such a block. With fewer, a product would mostly wait for its other operand.
    pub min_block_rows: u64,
}

impl Rates {
    /// A GPU.
    pub const GPU: Self = Self {
        flops_per_byte: 12,
        instructions_per_byte: 8,
        launch_bytes: 4_000_000,
        wait_bytes: 40_000_000,
        min_regrouped_flops: 10_000_000,
        // In tiles of 128 x 128 cells, that is a whole number of waves on 132 multiprocessors.
        block_bytes: 99 << 20,
        min_block_rows: 64,
    };
    /// A CPU.
    pub const CPU: Self = Self {
        flops_per_byte: 4,
        instructions_per_byte: 2,
        launch_bytes: 20_000,
        wait_bytes: 0,
        ..Self::GPU
    };
    /// A device with no overheads and slow arithmetic, on which tests have small graphs regrouped and run in blocks.
    pub const EAGER: Self = Self {
        flops_per_byte: 1,
        instructions_per_byte: 1,
        launch_bytes: 0,
        wait_bytes: 0,
        min_regrouped_flops: 0,
        block_bytes: 0,
        min_block_rows: 8,
    };

    /// The time of some work.
    pub fn time(self, cost: Cost) -> f64 {
        cost.loaded_bytes
            + cost.stored_bytes
            + cost.product_flops / self.flops_per_byte as f64
            + cost.instructions / self.instructions_per_byte as f64
            + cost.launches * self.launch_bytes as f64
    }
}

impl Default for Rates {
    fn default() -> Self {
        Self::CPU
    }
}

/// What some work moves and computes. Counts are floats, since a plan that never runs may exceed any integer.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// The bytes that it reads, with each cell and index counted once.
    pub loaded_bytes: f64,
    /// The bytes that it writes.
    pub stored_bytes: f64,
    /// Two operations for each term of a product that runs at a library's speed.
    pub product_flops: f64,
    /// One operation for each cell of a function and each term of an aggregate, and two for each term of a tile's product.
    pub cell_flops: f64,
    /// The rough number of instructions for all but `product_flops`.
    pub instructions: f64,
    /// The number of operators.
    pub launches: f64,
}

impl Cost {
    /// All its operations.
    pub fn flops(self) -> f64 {
        self.product_flops + self.cell_flops
    }

    /// All its bytes.
    pub fn moved_bytes(self) -> f64 {
        self.loaded_bytes + self.stored_bytes
    }

    pub(crate) fn of_product(terms: f64) -> Self {
        Self { product_flops: 2.0 * terms, ..Self::default() }
    }

    pub(crate) fn of_cells(cells: f64, instructions: u64) -> Self {
        Self { cell_flops: cells, instructions: cells * instructions as f64, ..Self::default() }
    }

    pub(crate) fn of_lookups(cells: f64) -> Self {
        Self { instructions: cells * LOOKUP_INSTRUCTIONS as f64, ..Self::default() }
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), |a, b| Self {
            loaded_bytes: a.loaded_bytes + b.loaded_bytes,
            stored_bytes: a.stored_bytes + b.stored_bytes,
            product_flops: a.product_flops + b.product_flops,
            cell_flops: a.cell_flops + b.cell_flops,
            instructions: a.instructions + b.instructions,
            launches: a.launches + b.launches,
        })
    }
}

/// The rough number of instructions that one cell of the expression's widest vector takes.
pub(crate) fn instructions(id: ExprId, exprs: &Exprs) -> u64 {
    use Kind::*;
    match exprs[id].kind {
        Map(func) => func.info().cost.into(),
        Reduce(_) | TileReduce(_) | EntryReduce { .. } => REDUCE_INSTRUCTIONS,
        Lookup(_) | Gather | Moved => LOOKUP_INSTRUCTIONS,
        Sddmm | Spmm(_) => ROW_FETCH_INSTRUCTIONS,
        Take(_) => TAKE_INSTRUCTIONS,
        Random { .. } => DRAW_INSTRUCTIONS,
        Stack | Replace(_) => 0,
        SparseDot => SPARSE_DOT_INSTRUCTIONS,
        RowMatMul => REDUCE_INSTRUCTIONS + 4 * exprs[id].shape.cols.fixed().unwrap_or(NARROW),
        TileMatMul { .. } => tile::CELL_INSTRUCTIONS,
        Literal(_) | ScalarArg(_) | DimSize(_) | RowIndex | ColumnIndex | Position => 0,
        Broadcast | Slice(_) | Concat | Input(_) | View(_) => 0,
        // These are never fused into a reader, so their cost is the same in every plan.
        Rows(_) | Columns(_) | Full(_) | OuterAccumulate | SpmmAtomic | Gemm | WideConcat => 0,
        ExpSums | SweptExpSums | TileColumns(_) => 0,
        TileSums { .. } | Top(_) | SortedTop(_) | Routine(_) | SparseProduct => 0,
    }
}

/// How much an expression adds to its kernel's code, in the unit of [`instructions`]. NVRTC's time follows from it.
pub(crate) fn code_size(id: ExprId, exprs: &Exprs) -> u64 {
    use Kind::*;
    match exprs[id].kind {
        // A state's merge is inlined at each level from lanes to blocks, and grows faster than the state.
        Reduce(agg) | TileReduce(agg) | Rows(agg) | Columns(agg) | Full(agg) | EntryReduce { agg, .. } => {
            MERGE_CODE_SIZE * agg.state_numbers(Precision::F64).pow(2)
        }
        TileMatMul { .. } | TileSums { .. } | TileColumns(_) => TILE_CODE_SIZE,
        RowMatMul | Take(_) | Random { .. } => 2 * instructions(id, exprs),
        Stack | Replace(_) => 0,
        Top(_) => {
            TILE_CODE_SIZE + TOP_CODE_SIZE * exprs[id].shape.cols.fixed().unwrap_or(0).min(MAX_HELD_TOP)
        }
        ExpSums | SweptExpSums | SortedTop(_) => ACCUMULATE_CODE_SIZE,
        OuterAccumulate | SpmmAtomic => ACCUMULATE_CODE_SIZE,
        Map(_) | Lookup(_) | Gather | Moved | Sddmm | SparseDot | Spmm(_) => instructions(id, exprs),
        SparseProduct => 0,
        Literal(_) | ScalarArg(_) | DimSize(_) | RowIndex | ColumnIndex | Position => 0,
        Broadcast | Slice(_) | Concat | Input(_) | View(_) | Gemm | Routine(_) | WideConcat => 0,
    }
}

impl Fused {
    /// The instructions of each step that a kernel repeats in line for every cell that it unrolls.
    pub fn inlined_instructions(&self) -> impl Iterator<Item = u64> {
        let on_rows = self.steps.iter().map(|step| {
            use StepOp::*;
            match step.op {
                Map(func) => func.info().cost.into(),
                Lookup(_) => LOOKUP_INSTRUCTIONS,
                Take(_) => TAKE_INSTRUCTIONS,
                Random { .. } => DRAW_INSTRUCTIONS,
                Literal(_) | ScalarArg(_) | DimSize(_) | Load(_) | RowIndex | ColumnIndex | Broadcast => 0,
                Reduce(_)
                | RowMatMul(_)
                | Slice(_)
                | Concat
                | TileMatMul { .. }
                | EntryReduce(..)
                | Spmm(..) => 0,
            }
        });
        on_rows.chain(self.entries.iter().flat_map(|walk| &walk.steps).map(|step| {
            use EntryOp::*;
            match step.op {
                Map(func) => func.info().cost.into(),
                Lookup(_) => LOOKUP_INSTRUCTIONS,
                Random { .. } => ENTRY_DRAW_INSTRUCTIONS,
                Literal(_) | ScalarArg(_) | DimSize(_) | RowIndex | ColumnIndex | Position => 0,
                Value(_) | Moved(_) | Gather(_) | Sddmm(..) | SparseDot(..) => 0,
            }
        }))
    }
}

/// The sizes of one call of a plan, from which its costs follow.
pub struct Sizes<'a> {
    plan: &'a Plan,
    arguments: &'a [Argument],
    /// The stored entries of each pattern.
    entries: Vec<f64>,
}

impl<'a> Sizes<'a> {
    /// Sizes whose counts of stored entries are known for each of the plan's patterns.
    pub fn measured(plan: &'a Plan, arguments: &'a [Argument], entries: impl Iterator<Item = u64>) -> Self {
        Self { plan, arguments, entries: entries.map(|count| count as f64).collect() }
    }

    /// Sizes whose counts of stored entries are estimated from those of the inputs, as far as these are known.
    pub fn estimated(
        plan: &'a Plan,
        arguments: &'a [Argument],
        input_entries: impl Fn(InputId) -> Option<u64>,
    ) -> Self {
        let mut sizes = Self { plan, arguments, entries: Vec::new() };
        for pattern in &plan.patterns {
            let (rows, cols) = (sizes.count(pattern.shape.rows), sizes.count(pattern.shape.cols));
            let of = |source: &PatternId| sizes.entries[source.0];
            let entries = match &pattern.origin {
                &Origin::Input(input) => {
                    input_entries(input).map_or(rows * pattern.per_row as f64, |count| count as f64)
                }
                Origin::Transposed(source)
                | Origin::Columns(source, _)
                | Origin::Broadcast(source)
                | Origin::Block(source, ..)
                | Origin::Gathered(source, _) => {
                    let shape = plan.patterns[source.0].shape;
                    of(source) * (rows * cols / (sizes.count(shape.rows) * sizes.count(shape.cols)).max(1.0))
                }
                Origin::Union(one, other) => of(one) + of(other),
                Origin::Product(left, right) => sizes.terms(*left, *right),
                Origin::Cbind(parts) | Origin::Rbind(parts) => parts.iter().map(of).sum(),
                Origin::Placed(source, ..) | Origin::Reversed(source) | Origin::Reshaped(source) => {
                    of(source)
                }
                Origin::Band(source, ..) => of(source) / 2.0,
                Origin::Nonzeros(_) | Origin::Table(_) | Origin::Runs(_) => rows * pattern.per_row as f64,
                Origin::Full => rows * cols,
                Origin::Diagonal => rows,
                Origin::Empty => 0.0,
            };
            sizes.entries.push(entries.min(rows * cols));
        }
        sizes
    }

    fn count(&self, dim: Dim) -> f64 {
        dim.of(self.arguments) as f64
    }

    /// The mean number of entries in a pattern's rows.
    fn row_length(&self, pattern: PatternId) -> f64 {
        self.entries[pattern.0] / self.count(self.plan.patterns[pattern.0].shape.rows).max(1.0)
    }

    /// The terms of a product of two sparse values, if the right one's rows are even.
    fn terms(&self, left: PatternId, right: PatternId) -> f64 {
        self.entries[left.0] * self.row_length(right)
    }

    /// The cells or stored entries of a view.
    pub(crate) fn cells(&self, view: &View) -> f64 {
        let dense = self.count(view.shape.rows) * self.count(view.shape.cols);
        self.plan.buffers[view.buffer.0].pattern.map_or(dense, |pattern| self.entries[pattern.0])
    }

    pub(crate) fn value_bytes(&self, view: &View) -> f64 {
        self.cells(view) * self.plan.buffers[view.buffer.0].storage.bytes() as f64
    }

    /// The bytes of the indices that a walk of a pattern in this format reads, without those of its padding.
    fn index_bytes(&self, pattern: usize, format: Format) -> f64 {
        let (entries, pattern) = (self.entries[pattern], &self.plan.patterns[pattern]);
        let rows = self.count(pattern.shape.rows);
        let indices = match format {
            Format::Csr => entries + rows + 1.0,
            Format::Sell { .. } => entries + 2.0 * rows,
            Format::Bcsr { height, width } => {
                ((entries / f64::from(width) + rows) / f64::from(height)).floor()
            }
            Format::Banded => 0.0,
        };
        indices * if pattern.wide { 8.0 } else { 4.0 }
    }

    /// The whole of each buffer whose role passes a test.
    pub(crate) fn buffers(&self, wanted: impl Fn(Role) -> bool) -> impl Iterator<Item = View> {
        let all = self.plan.buffers.iter().enumerate().filter(move |(_, buffer)| wanted(buffer.role));
        all.map(|(index, &Buffer { shape, .. })| View::whole(crate::BufferId(index), shape))
    }

    /// The most memory that the call holds at once: its inputs, results, temporaries and patterns.
    pub fn peak_bytes(&self) -> f64 {
        match Blocked::if_wanted(self.plan, self.arguments) {
            Some((blocked, arguments)) => {
                Sizes { plan: &blocked.layout, arguments: &arguments, entries: self.entries.clone() }
                    .held_bytes()
            }
            None => self.held_bytes(),
        }
    }

    fn held_bytes(&self) -> f64 {
        let slots: Vec<u64> = self.plan.slot_bytes(|id| match self.plan.reused_output(id, self.arguments) {
            Some(_) => 0,
            None => self.value_bytes(&View::whole(id, self.plan.buffers[id.0].shape)) as u64,
        });
        let others = self.buffers(|role| role.slot().is_none()).map(|view| self.value_bytes(&view));
        let values: f64 = others.chain(slots.into_iter().map(|bytes| bytes as f64)).sum();
        values + (0..self.entries.len()).map(|pattern| self.index_bytes(pattern, Format::Csr)).sum::<f64>()
    }

    /// The cost of the whole plan.
    pub fn total(&self) -> Cost {
        self.plan.operators.iter().map(|operator| self.cost(operator)).sum()
    }

    /// The cost of one operator.
    pub fn cost(&self, operator: &Operator) -> Cost {
        let arithmetic = match &operator.work {
            Work::Fused(fused) => self.arithmetic(fused),
            Work::Routine(call) => self.routine(call),
            Work::SparseProduct(product, _) => {
                let terms = self.terms(product.left.pattern, product.right.pattern);
                [Cost::of_product(terms), Cost::of_lookups(terms)].into_iter().sum()
            }
            Work::Gemm(gemm) => {
                let share = if gemm.is_symmetric() { 0.5 } else { 1.0 };
                Cost::of_product(share * self.cells(&gemm.left) * self.count(gemm.right.shape.cols))
            }
        };
        let stored_bytes = self.distinct(operator.writes()).iter().map(|view| self.value_bytes(view)).sum();
        let loaded_bytes = self.loaded_bytes(operator);
        [arithmetic, Cost { loaded_bytes, stored_bytes, launches: 1.0, ..Cost::default() }].into_iter().sum()
    }

    /// The views, without those that show the cells of an earlier one.
    fn distinct(&self, views: Vec<View>) -> Vec<View> {
        let key = |view: &View| (view.buffer, view.start, view.origin, self.cells(view));
        let is_new =
            |&(index, view): &(usize, &View)| views[..index].iter().all(|seen| key(seen) != key(view));
        views.iter().enumerate().filter(is_new).map(|(_, &view)| view).collect()
    }

    fn loaded_bytes(&self, operator: &Operator) -> f64 {
        let formatted =
            matches!(&operator.work, Work::Fused(Fused { entries: Some(walk), .. }) if walk.formatted);
        let (mut bytes, mut patterns, mut reads) = (0.0, Vec::new(), operator.reads());
        if let Work::Fused(fused) = &operator.work {
            // A gather reads as many cells as it gives, whatever the size of its source.
            for (index, step) in fused.steps.iter().enumerate() {
                let StepOp::Take(take) = step.op else { continue };
                let source = fused.takes[take].source;
                reads.iter().rposition(|&view| view == source).map(|at| reads.remove(at));
                bytes +=
                    self.step_cells(fused, StepId(index)) * self.value_bytes(&source) / self.cells(&source);
            }
        }
        for view in self.distinct(reads) {
            let Buffer { pattern, role, .. } = self.plan.buffers[view.buffer.0];
            // A formatted walk comes back to the CSR values only for long rows, which are counted with the rest.
            if formatted && pattern.is_some() && !matches!(role, Role::Rearranged { formatted: true, .. }) {
                continue;
            }
            bytes += self.value_bytes(&view);
            if let Some(id) = pattern.filter(|id| !patterns.contains(id)) {
                patterns.push(id);
                let format = if formatted { self.plan.patterns[id.0].format } else { Format::Csr };
                bytes += self.index_bytes(id.0, format);
            }
        }
        bytes
    }

    /// The cells of a step in all rows.
    pub(crate) fn step_cells(&self, fused: &Fused, step: StepId) -> f64 {
        let step = &fused.steps[step.0];
        self.count(step.width) * if step.per_row { self.count(fused.rows) } else { 1.0 }
    }

    fn arithmetic(&self, fused: &Fused) -> Cost {
        let (rows, width) = (self.count(fused.rows), |step: StepId| self.count(fused.steps[step.0].width));
        let entries = fused.entries.as_ref().map_or(0.0, |walk| self.entries[walk.pattern.0]);
        let steps = fused.steps.iter().enumerate().map(|(index, step)| {
            use StepOp::*;
            let (cells, own) = (self.step_cells(fused, StepId(index)), self.count(step.width));
            match step.op {
                Map(func) => Cost::of_cells(cells, func.info().cost.into()),
                Reduce(_) => Cost::of_cells(cells / own * width(step.args[0]), 1),
                RowMatMul(_) => Cost::of_product(cells * width(step.args[0])),
                TileMatMul { left, .. } => self.tile_product(fused, left),
                Lookup(_) => Cost::of_lookups(cells),
                Take(_) => Cost::default(),
                Random { .. } => Cost::of_cells(cells, DRAW_INSTRUCTIONS),
                EntryReduce(..) => Cost::of_cells(entries, 1),
                Spmm(_, side) => {
                    let fetches = if matches!(side, Side::Sparse(_)) { entries * own } else { entries };
                    [Cost::of_product(entries * own), Cost::of_lookups(fetches)].into_iter().sum()
                }
                Load(view) if fused.template == Template::Tile => self.tile_load(view, cells),
                Literal(_) | ScalarArg(_) | DimSize(_) | Load(_) | RowIndex | ColumnIndex => Cost::default(),
                Broadcast | Slice(_) | Concat => Cost::default(),
            }
        });
        let entry_steps = fused.entries.iter().flat_map(|walk| &walk.steps).map(|step| {
            use EntryOp::*;
            let cells = if step.per_entry { entries } else { rows };
            match step.op {
                Map(func) => Cost::of_cells(cells, func.info().cost.into()),
                Gather(_) | Moved(_) | Lookup(_) => Cost::of_lookups(cells),
                Random { .. } => Cost::of_cells(cells, ENTRY_DRAW_INSTRUCTIONS),
                SparseDot(left, right) => {
                    let shorter = self.row_length(left.pattern).min(self.row_length(right.pattern));
                    Cost::of_lookups(cells * shorter.max(1.0))
                }
                Sddmm(left, _) => {
                    [Cost::of_product(cells * self.count(left.shape.cols)), Cost::of_lookups(cells)]
                        .into_iter()
                        .sum()
                }
                Literal(_) | ScalarArg(_) | DimSize(_) | RowIndex | ColumnIndex | Position | Value(_) => {
                    Cost::default()
                }
            }
        });
        let sinks = fused.sinks.iter().map(|sink| match sink.kind {
            SinkKind::Rows(_, step)
            | SinkKind::Columns(_, step)
            | SinkKind::Full(_, step)
            | SinkKind::Top(_, step) => Cost::of_cells(rows * width(step), 1),
            SinkKind::OuterAccumulate(left, right) => self.row_cross(rows, width(left), width(right)),
            SinkKind::SpmmAtomic(_, step) => Cost::of_product(entries * width(step)),
            SinkKind::TileSums { side, form, .. } => self.tile_sums(fused, side, form),
            SinkKind::ExpSums(step) => Cost::of_cells(rows * width(step), Func::Exp.info().cost.into()),
            SinkKind::Store(_) | SinkKind::Entries(_) => Cost::default(),
        });
        steps.chain(entry_steps).chain(sinks).chain([self.untiled_outer_work(fused)]).sum()
    }

    /// The bytes that the operator's work would move if each step read its operands and wrote its result.
    pub fn unfused_bytes(&self, operator: &Operator) -> f64 {
        let fused_bytes = self.cost(operator).moved_bytes();
        let (Work::Fused(fused) | Work::Routine(crate::RoutineCall { cellwise: Some(fused), .. })) =
            &operator.work
        else {
            return fused_bytes;
        };
        let cell_bytes = self.plan.precision.storage().bytes() as f64;
        let size = |id: StepId| match fused.steps[id.0].op {
            StepOp::Literal(_) | StepOp::ScalarArg(_) | StepOp::DimSize(_) => 0.0,
            StepOp::Load(view) => self.value_bytes(&view),
            _ => self.step_cells(fused, id) * cell_bytes,
        };
        let mut bytes = 0.0;
        for (index, step) in fused.steps.iter().enumerate().filter(|(_, step)| !step.args.is_empty()) {
            let mut args = step.args.clone();
            args.dedup();
            bytes += args.into_iter().chain([StepId(index)]).map(size).sum::<f64>();
            if let StepOp::RowMatMul(side) = step.op {
                bytes += self.value_bytes(&side);
            }
        }
        if let Some(walk) = &fused.entries {
            let shape = self.plan.patterns[walk.pattern.0].shape;
            // Each result is written once and read once, and a product would be formed whole.
            let cells = walk.steps.iter().filter(|step| step.per_entry).map(|step| match step.op {
                EntryOp::Sddmm(..) | EntryOp::SparseDot(..) => {
                    self.count(shape.rows) * self.count(shape.cols)
                }
                EntryOp::Map(_) => self.entries[walk.pattern.0],
                _ => 0.0,
            });
            bytes += 2.0 * cell_bytes * cells.sum::<f64>() + self.loaded_bytes(operator);
        }
        for sink in fused.sinks.iter().filter(|sink| !matches!(sink.kind, SinkKind::Store(_))) {
            bytes += sink.kind.steps().map(size).sum::<f64>() + self.value_bytes(&sink.target);
        }
        bytes.max(fused_bytes)
    }
}
