//! The entry steps of an operator as the CPU runs them.

use fuselage_ir::{Agg, Dim, Func};
use fuselage_plan::{BufferId, Entries, EntryId, EntryOp, PatternId, Side, View};

use crate::costs::MEMORY_COST;
use crate::program::Value;

/// The most entries of a batch: a few values of them fit the first-level cache.
const MAX_BATCH: usize = 1024;
/// The least, however wide the rows that they fetch.
const MIN_BATCH: usize = 64;
/// The cells of dense rows that a batch should fetch at most, so that a second step finds them in cache.
const GATHERED_CELLS: usize = 16 << 10;
/// The cost of finding a cell of a sparse value, on the scale of `FuncInfo::cost`.
const SEARCH_COST: usize = 32;
/// The same for drawing one cell on its own.
const DRAW_COST: usize = 64;

/// A program over the stored entries of each block of rows.
#[derive(Debug)]
pub(crate) struct Walk {
    pub pattern: PatternId,
    pub formatted: bool,
    /// As in [`Entries`].
    pub csr_values: Option<BufferId>,
    /// The buffer of the first `Value` step, which is fetched ahead.
    pub first_values: Option<BufferId>,
    pub steps: Vec<EntryInstruction>,
    pub totals: Vec<Total>,
    /// The steps that are written out, each to a buffer of the pattern.
    pub stores: Vec<(EntryId, BufferId)>,
    pub scatter: Option<Scatter>,
    /// The number of registers, each with a cell for every entry of a batch.
    pub registers: usize,
    /// The width of the widest dense row that is fetched for each entry.
    pub widest: usize,
    /// The rough cost of one entry.
    pub cost: usize,
}

#[derive(Debug)]
pub(crate) struct EntryInstruction {
    pub op: EntryOp,
    pub args: Vec<EntryId>,
    /// For a `Sddmm`, the value that holds the block's rows of its first view, and their width.
    pub rows: Option<(Value, usize)>,
    /// Whether all entries have the same number, so that it is computed once for a batch.
    pub uniform: bool,
    /// Whether a result of this walk depends on it.
    pub needed: bool,
    pub register: usize,
}

/// What a walk leaves for each row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Total {
    /// The instruction in whose register it is left.
    pub value: Value,
    pub agg: Agg,
    pub step: EntryId,
    /// The matrix whose rows the step weighs, if any.
    pub side: Option<Side>,
    pub width: usize,
}

/// The adding of each row's vector, weighed by a step, to a table's row for the entry's column.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scatter {
    pub step: EntryId,
    /// The value that holds the vectors.
    pub rows: Value,
    pub width: usize,
    /// The instruction whose register holds the table, in f64.
    pub table: Value,
}

impl Walk {
    /// `load` gives the value that holds a block's rows of a view.
    pub fn new(
        entries: &Entries,
        totals: Vec<Total>,
        stores: Vec<(EntryId, BufferId)>,
        scatter: Option<Scatter>,
        mut load: impl FnMut(View, usize) -> Value,
    ) -> Self {
        let results = totals.iter().map(|total| total.step).chain(stores.iter().map(|store| store.0));
        let results = results.chain(scatter.map(|scatter| scatter.step));
        let mut needed = vec![false; entries.steps.len()];
        results.clone().for_each(|result| needed[result.0] = true);
        for (position, step) in entries.steps.iter().enumerate().rev() {
            step.args.iter().for_each(|arg| needed[arg.0] |= needed[position]);
        }

        let mut steps: Vec<EntryInstruction> = Vec::new();
        for (step, needed) in entries.steps.iter().zip(needed) {
            let (mut op, mut args) = (step.op, step.args.clone());
            if op == EntryOp::Map(Func::Pow) && steps[args[1].0].op == EntryOp::Literal(2.0) {
                (op, args[1]) = (EntryOp::Map(Func::Mul), args[0]);
            }
            let uniform = match op {
                EntryOp::Literal(_) | EntryOp::ScalarArg(_) | EntryOp::DimSize(_) => true,
                EntryOp::Gather(view) => (view.shape.rows, view.shape.cols) == (Dim::ONE, Dim::ONE),
                EntryOp::Map(_) => args.iter().all(|arg| steps[arg.0].uniform),
                _ => false,
            };
            let rows = match op {
                EntryOp::Sddmm(left, _) if needed => {
                    let width = left.shape.cols.fixed().unwrap_or(1) as usize;
                    Some((load(left, width), width))
                }
                _ => None,
            };
            steps.push(EntryInstruction { op, args, rows, uniform, needed, register: 0 });
        }
        let registers = allocate(&mut steps, results);

        let dotted = steps.iter().filter_map(|step| Some(step.rows?.1));
        let widths = dotted.chain(totals.iter().map(|total| total.width));
        let each = steps.iter().filter(|step| step.needed && !step.uniform).map(|step| match step.op {
            EntryOp::Map(func) => func.info().cost as usize,
            EntryOp::Lookup(_) => SEARCH_COST,
            EntryOp::Random { .. } => DRAW_COST,
            EntryOp::SparseDot(..) => 4 * SEARCH_COST,
            _ => MEMORY_COST,
        });
        let cost = each.chain(widths.clone()).sum::<usize>()
            + MEMORY_COST * (1 + stores.len())
            + scatter.map_or(0, |scatter| scatter.width);
        let widest = widths.max().unwrap_or(1);
        let first_values = steps
            .iter()
            .find_map(|step| if let EntryOp::Value(buffer) = step.op { Some(buffer) } else { None });
        let Entries { pattern, formatted, csr_values, .. } = *entries;
        Self {
            pattern,
            formatted,
            csr_values,
            first_values,
            steps,
            totals,
            stores,
            scatter,
            registers,
            widest,
            cost,
        }
    }

    /// The most entries of a batch.
    pub fn batch(&self) -> usize {
        (GATHERED_CELLS / self.widest.next_power_of_two()).clamp(MIN_BATCH, MAX_BATCH)
    }
}

/// Gives each step a register that none of its operands has, and returns the number of registers.
fn allocate(steps: &mut [EntryInstruction], results: impl Iterator<Item = EntryId>) -> usize {
    let mut last_reader = vec![None; steps.len()];
    for (reader, step) in steps.iter().enumerate() {
        step.args.iter().for_each(|arg| last_reader[arg.0] = Some(reader));
    }
    results.for_each(|result| last_reader[result.0] = None);

    let (mut count, mut free) = (0, Vec::new());
    for reader in 0..steps.len() {
        steps[reader].register = free.pop().unwrap_or(count);
        count = count.max(steps[reader].register + 1);
        for arg in &steps[reader].args {
            if last_reader[arg.0].take_if(|last| *last == reader).is_some() {
                free.push(steps[arg.0].register);
            }
        }
    }
    count
}
