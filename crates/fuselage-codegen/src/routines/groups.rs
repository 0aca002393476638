//! `groupSums`, by the kernels of `groups.cuh`.

use fuselage_ir::Dim;
use fuselage_plan::{Frame, Plan, RoutineCall, View};

use super::sort::{self, MAX_KEYS};
use super::{Launches, Sequence, Sort, Source, Unsigned, fault_parameters};
use crate::builder::{KernelBuilder, Section, WARP, text};
use crate::kernels;

const THREADS: u64 = 256;
const SUM_THREADS: u64 = 128;
/// The groups that a thread checks.
const KEYS_EACH: u64 = 4;
/// The most cells of one row that a lane has.
const MAX_LANE_CELLS: u64 = 4;
/// The rows that a lane loads before it adds the first.
const MAX_BATCH: u64 = 8;
/// The least and the most rows of a chunk, which are added up in the program's type.
const CHUNK_ROWS: (u64, u64) = (16, 256);
const MERGE_CHUNK: u64 = 16;

/// Adds the sort of keys below `limit`, whose positions go with them.
fn sort_keys(sequence: &mut Sequence, keys: u64, (count, limit): (u64, u64), [sorted, order]: [u64; 2]) {
    if limit > MAX_KEYS {
        return sequence
            .refuse(format!("`groupSums` on a GPU takes at most {MAX_KEYS} sums apart, not {limit}"));
    }
    let bits = 0..limit.next_power_of_two().ilog2();
    let (sorted_keys, sorted_payload) = (Some(sorted), Some(order));
    sequence.sort(Unsigned::U32, &Sort { keys, payload: None, count, bits, sorted_keys, sorted_payload });
}

/// The two arrays of u32 in a grouping: the groups in ascending order, and the row that has each.
fn arrays(frame: &Frame, grouping: &View) -> [u64; 2] {
    let address = frame.locate(grouping).address;
    [address, address + 4 * frame.count(grouping.shape.rows)]
}

/// Checks the rows' groups, and sorts the rows by them.
pub(super) fn grouping(source: &mut Source, plan: &Plan, call: &RoutineCall, count: Dim) -> Launches {
    let (groups, target, fault) = (call.operands[0], call.target, call.fault);
    sort::write(source, Unsigned::U32, sort::is_few(plan, groups.shape.rows));
    source.set("group", text::storage(plan.buffers[groups.buffer.0].storage));
    source.set("keys_each", KEYS_EACH);
    source.part("group_keys.cu", "groups.cuh");
    source.entry("fuselage_group_keys", THREADS, 32, 0);
    Launches::new(move |frame, sequence| {
        let (rows, count, from) = (frame.count(groups.shape.rows), frame.count(count), frame.locate(&groups));
        let (keys, [record, number]) = (sequence.reserve(4 * rows), fault_parameters(frame, fault));
        let parameters = [from.address, from.row_stride, rows, count, keys, record, number];
        sequence.push("fuselage_group_keys", rows.div_ceil(THREADS * KEYS_EACH), &parameters);
        sort_keys(sequence, keys, (rows, count), arrays(frame, &target));
    })
}

/// How the lanes of a chunk share its rows.
#[derive(Clone, Copy)]
struct Adder {
    lanes: u64,
    /// The columns that they take.
    span: u64,
    /// The blocks that fit on a multiprocessor.
    resident: u64,
}

impl Adder {
    /// Adds the entry points for rows of this width, which a lane loads in runs. It works on at most `cells` at a time.
    fn write(source: &mut Source, width: Dim, run: u64, cells: u64, registers: impl Fn(u64) -> u64) -> Self {
        let runs = width.fixed().map_or(u64::from(u32::MAX), |width| width / run);
        let lanes = runs.min(WARP).next_power_of_two();
        let most = (MAX_LANE_CELLS.min(cells) / run).max(1);
        let rounds = runs.div_ceil(lanes).div_ceil(runs.div_ceil(lanes * most));
        let batch = 1 << (cells / (run * rounds)).clamp(1, MAX_BATCH).ilog2();
        for (name, value) in [("lanes", lanes), ("run", run), ("rounds", rounds), ("batch", batch)] {
            source.set(name, value);
        }
        source.part("groups.cu", "groups.cuh");
        source.entry("fuselage_zero", THREADS, 32, 0);
        source.entry("fuselage_groups_merge", SUM_THREADS, 128, 0);
        let registers = 3 * batch + 8 + registers((batch + 1) * run * rounds);
        let resident = source.entry("fuselage_groups", SUM_THREADS, registers, 0);
        Self { lanes, span: lanes * run * rounds, resident }
    }

    /// Adds the launches for `count` sorted keys. `first` are the last parameters of the first level. With `by_cells`, a
    /// key stands for a cell of the target rather than for a row.
    fn launch(
        self,
        sequence: &mut Sequence,
        (frame, target): (&Frame, &View),
        (mut keys, mut count): (u64, u64),
        by_cells: bool,
        first: Vec<u64>,
    ) {
        let (to, rows, cols) =
            (frame.locate(target), frame.count(target.shape.rows), frame.count(target.shape.cols));
        let to = [to.address, to.row_stride, to.col_stride];
        let blocks = (rows * cols).div_ceil(THREADS).min(32 * sequence.multiprocessors);
        sequence.push("fuselage_zero", blocks, &[&to[..], &[rows, cols]].concat());

        let (width, cells_per_row) = if by_cells { (1, cols) } else { (cols, 0) };
        let (strips, per_block) = (width.div_ceil(self.span), SUM_THREADS / self.lanes);
        // All chunks take equally long, so they make whole waves of blocks.
        let full = sequence.multiprocessors * self.resident * per_block;
        let waves = (count * strips).div_ceil(full * CHUNK_ROWS.1).max(1);
        let chunk = (count * strips).div_ceil(full * waves).max(CHUNK_ROWS.0).next_multiple_of(MAX_BATCH);
        let mut level = ("fuselage_groups", chunk, first);
        while count > 0 {
            let (entry, chunk, last) = level;
            let chunks = count.div_ceil(chunk);
            let left = if chunks > 1 { 2 * chunks } else { 0 };
            let next = [4, 8 * width].map(|bytes| if left > 0 { sequence.reserve(left * bytes) } else { 0 });
            let parameters = [&[keys, count, chunk, width][..], &next, &to, &[cells_per_row], &last].concat();
            sequence.push(entry, (chunks * strips).div_ceil(per_block), &parameters);
            (keys, count, level) = (next[0], left, ("fuselage_groups_merge", MERGE_CHUNK, vec![next[1]]));
        }
    }
}

/// The sums of the rows that the call's cellwise work gives.
pub(super) fn sums(source: &mut Source, plan: &Plan, call: &RoutineCall) -> Option<Launches> {
    let (mut builder, grouping, target) =
        (KernelBuilder::of(plan, call.cellwise.as_ref()?)?, call.operands[0], call.target);
    let run = builder.run(target.shape.cols.fixed().unwrap_or(1)).min(1 << builder.max_cells().ilog2());
    let value = kernels::write_row_span(&mut builder, run);
    builder.line(Section::Inner, format!("FL_FOR(i, span.COUNT) cells[i] = {};", value.cell()));
    let streams =
        builder.loads().filter(|(_, facts)| facts.view.shape == builder.fused.shape()).count() as u64;
    let cells =
        builder.max_cells().min(MAX_BATCH * MAX_LANE_CELLS * 4 / builder.real_bytes() / streams.max(1));
    let adder = Adder::write(source, target.shape.cols, run, cells.max(1), |cells| {
        builder.registers(cells * streams.max(1))
    });
    let parameters = builder.hand_over(&mut source.variables, &mut source.headers);
    source.parameter_bytes = 8 * parameters.len() as u64;
    Some(Launches::new(move |frame, sequence| {
        let [keys, order] = arrays(frame, &grouping);
        let first = [order]
            .into_iter()
            .chain(parameters.iter().map(|parameter| parameter.value(frame, &Default::default(), 0)));
        adder.launch(
            sequence,
            (frame, &target),
            (keys, frame.count(grouping.shape.rows)),
            false,
            first.collect(),
        );
    }))
}

/// The sums of a sparse matrix. Its entries are sorted by the cell that they add to, and then summed as one column.
pub(super) fn entry_sums(source: &mut Source, plan: &Plan, call: &RoutineCall) -> Option<Launches> {
    let (values, groups, target, fault) = (call.operands[0], call.operands[1], call.target, call.fault);
    let pattern = plan.buffers[values.buffer.0].pattern?;
    sort::write(source, Unsigned::U32, false);
    source.set("index", if plan.patterns[pattern.0].wide { "u64" } else { "unsigned" });
    source.part("group_keys.cu", "groups.cuh");
    source.entry("fuselage_group_keys", THREADS, 32, 0);
    source.set("parameters", " const real* values");
    source.variables.insert("once", &Vec::<String>::new());
    source.variables.insert("each_row", &["cells[0] = values[row];"]);
    let adder = Adder::write(source, Dim::ONE, 1, MAX_BATCH, |_| 40);
    Some(Launches::new(move |frame, sequence| {
        let (memory, from) = (&frame.patterns[pattern.0], frame.locate(&groups));
        let [rows, count, cols] =
            [groups.shape.rows, target.shape.rows, target.shape.cols].map(|dim| frame.count(dim));
        let [keys, sorted, order] = [(); 3].map(|()| sequence.reserve(4 * memory.entries));
        let parameters = [
            &[from.address, from.row_stride, rows, count, keys][..],
            &fault_parameters(frame, fault),
            &[memory.starts, memory.columns, memory.entries, cols],
        ];
        sequence.push(
            "fuselage_group_keys",
            rows.max(memory.entries).div_ceil(THREADS),
            &parameters.concat(),
        );
        sort_keys(sequence, keys, (memory.entries, count * cols), [sorted, order]);
        adder.launch(
            sequence,
            (frame, &target),
            (sorted, memory.entries),
            true,
            vec![order, frame.locate(&values).address],
        );
    }))
}
