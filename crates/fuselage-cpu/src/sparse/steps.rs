//! Runs the entry steps on one batch, and takes their values into the rows' totals and the sparse results.

use std::slice::from_raw_parts_mut;

use fuselage_plan::{BufferId, EntryId, EntryOp, Side, View};

use super::batches::{Addresses, Batch};
use super::product::Rows;
use super::walk::{EntryInstruction, Scatter, Total, Walk};
use super::{Indices, Sparse};
use crate::Error;
use crate::aggregate::{Partial, reduce_segments};
use crate::block::{self, Block, Cells};
use crate::kernels::{Ahead, Finish, FoldJob, GatheredJob, MapJob, SegmentJob, Segments, drawn_cell, scalar};
use crate::real::Real;
use crate::scratch::{Line, grow};
use crate::task::{Task, Window};

/// The values of the entry steps for one batch.
#[derive(Default)]
pub(super) struct Registers {
    /// The steps' registers, one spare, and then room for the dense rows that cannot be read in place.
    lines: Vec<Line>,
    /// Where each step's value lies now.
    values: Vec<Block<()>>,
    /// 0, 1, 2 and so on: the columns of a batch whose dense rows have been copied out in order.
    ascending: Vec<u64>,
}

impl Registers {
    pub fn prepare<T>(&mut self, walk: &Walk) -> Result<(), Error> {
        let cells = (walk.registers + 1 + walk.widest) * walk.batch();
        grow(&mut self.lines, (cells * size_of::<T>()).div_ceil(size_of::<Line>()))?;
        self.values.resize(walk.steps.len(), Block::packed(std::ptr::null_mut(), 0));
        self.ascending.extend(self.ascending.len() as u64..walk.batch() as u64);
        Ok(())
    }
}

/// A batch under way.
struct Run<'a, T> {
    task: &'a Task<'a, T>,
    walk: &'a Walk,
    batch: &'a Batch,
    /// The batch's first row, counted from the operator's.
    row: usize,
    cells: *mut T,
    values: &'a mut [Block<()>],
    ascending: Indices,
}

impl<T: Real> Task<'_, T> {
    /// If the batch is a piece of a long row, `carried` has the totals of the row's earlier pieces.
    ///
    /// # Safety
    ///
    /// The batch must list entries of the window's rows, and the walk's operands must be computed for those.
    pub(super) unsafe fn run_batch(
        &self,
        walk: &Walk,
        window: &Window,
        batch: &Batch,
        registers: &mut Registers,
        mut carried: Option<&mut [Partial]>,
    ) {
        let Registers { lines, values, ascending } = registers;
        let (row, cells, ascending) =
            (window.row + batch.row, lines.as_mut_ptr().cast(), Indices::of(ascending));
        let run = &mut Run { task: self, walk, batch, row, cells, values, ascending };
        // SAFETY: the caller's promise. Steps come before their readers.
        unsafe {
            for (position, step) in walk.steps.iter().enumerate().filter(|(_, step)| step.needed) {
                let start = run.compute(step).cast();
                run.values[position] = Block { start, row_stride: 0, col_stride: usize::from(!step.uniform) };
            }
            for total in &walk.totals {
                match carried.as_mut().and_then(|carried| carried.split_off_mut(..total.width)) {
                    Some(states) => run.add_piece(total, states),
                    None => run.add_up(total),
                }
            }
            if let Some(Scatter { step, rows, width, table }) = walk.scatter {
                let (rows, table) = (self.value(rows).from(batch.row, 0), self.register(table).cast());
                scalar::scatter(batch.segments, run.each_entry(step), rows, width, table);
            }
            for &(step, buffer) in &walk.stores {
                let Addresses::From(first) = batch.places else {
                    unreachable!("entries are stored from CSR")
                };
                let target = Cells::of_buffer(buffer, self.call.frame).start::<T>().add(first);
                std::ptr::copy(run.each_entry(step), target, batch.segments.entries);
            }
        }
    }
}

impl<T: Real> Run<'_, T> {
    fn register(&self, register: usize) -> *mut T {
        self.cells.wrapping_add(register * self.walk.batch())
    }

    /// A step's value, with a cell for each entry.
    unsafe fn each_entry(&self, step: EntryId) -> *mut T {
        let value = self.values[step.0].cast::<T>();
        if value.col_stride == 1 {
            return value.start;
        }
        let spare = self.register(self.walk.registers);
        // SAFETY: the step has been computed, and a register holds a batch.
        unsafe { from_raw_parts_mut(spare, self.batch.segments.entries).fill(*value.start) };
        spare
    }

    /// Writes a cell for each entry, from its row and its position in the batch.
    #[inline(always)]
    unsafe fn tabulate(&self, out: *mut T, cell: impl Fn(usize, usize) -> T) {
        let segments = &self.batch.segments;
        for row in 0..segments.rows {
            // SAFETY: the row is the batch's, and a register holds a batch.
            unsafe { segments.of(row).for_each(|entry| *out.add(entry) = cell(self.row + row, entry)) };
        }
    }

    /// Runs one step, and returns the start of its packed value.
    unsafe fn compute(&self, step: &EntryInstruction) -> *mut T {
        let (call, Batch { segments, skipped, places, .. }) = (self.task.call, self.batch);
        let (frame, out) = (call.frame, self.register(step.register));
        let (count, columns) = (if step.uniform { 1 } else { segments.entries }, segments.columns);
        // SAFETY: a register holds a batch, and views have the pattern's shape or broadcast.
        unsafe {
            match step.op {
                _ if count == 0 => {}
                EntryOp::Literal(number) => *out = T::of(number),
                EntryOp::ScalarArg(input) => *out = T::of(frame.number(input)),
                EntryOp::DimSize(dim) => *out = T::of(frame.count(dim) as f64),
                EntryOp::RowIndex => self.tabulate(out, |row, _| T::of(row as f64)),
                EntryOp::ColumnIndex => self.tabulate(out, |_, entry| T::of(columns.at(entry) as f64)),
                EntryOp::Position => self.tabulate(out, |row, entry| {
                    T::of((skipped + entry - segments.of(row - self.row).start) as f64)
                }),
                EntryOp::Value(buffer) => {
                    let values = self.values_of(buffer);
                    match *places {
                        Addresses::From(first) if values.storage == T::STORAGE => {
                            return values.start::<T>().add(first);
                        }
                        Addresses::From(first) => {
                            values.from(first).load((0, 1), Block::packed(out, count), 1, count)
                        }
                        Addresses::Listed(places) => values.gather(places, 1, out, count),
                    }
                }
                EntryOp::Moved(buffer) => {
                    let Addresses::From(first) = *places else { unreachable!("values are moved in CSR") };
                    let id = self.walk.pattern.0;
                    let sources = Indices::new(frame.patterns[id].sources, call.patterns[id].wide);
                    Cells::of_buffer(buffer, frame).gather(sources.from(first), 1, out, count);
                }
                EntryOp::SparseDot(left, right) => {
                    let [left, right] = [left, right].map(|side| Rows::new(side, call.patterns, frame));
                    right.touch(columns, 0..count);
                    self.tabulate(out, |row, entry| left.dot(row, &right, columns.at(entry)));
                }
                EntryOp::Gather(ref view) => {
                    let (cells, place) = (Cells::of_view(view, frame), Block::<T>::of(view, frame));
                    if step.uniform {
                        *out = cells.get(0);
                    } else if place.row_stride == 0 {
                        cells.gather(columns, place.col_stride, out, count);
                    } else {
                        let at = |row, entry| row * place.row_stride + columns.at(entry) * place.col_stride;
                        self.tabulate(out, |row, entry| cells.get(at(row, entry)));
                    }
                }
                EntryOp::Random { draw, transposed } => {
                    let draw = &call.program.draws[draw];
                    let (key, first_row) = (frame.key(draw), frame.value(draw.first_row) as u64);
                    self.tabulate(out, |row, entry| {
                        let (row, col) = (row as u64, columns.at(entry) as u64);
                        let (row, col) = if transposed { (col, row) } else { (row, col) };
                        drawn_cell(key, first_row.wrapping_add(row), col)
                    });
                }
                EntryOp::Lookup(view) => {
                    let sparse = Sparse::new(view, call.patterns, frame);
                    self.tabulate(out, |row, entry| sparse.cell(row, columns.at(entry)));
                }
                EntryOp::Sddmm(_, ref right) => {
                    let Some((left, width)) = step.rows else { unreachable!("each dot has its rows") };
                    let rows = self.task.value(left).from(self.batch.row, 0);
                    call.kernels.gathered_dots(&self.gathered(right, width, rows, out));
                }
                EntryOp::Map(func) => {
                    let arg =
                        |position| self.values[step.args.get(position).unwrap_or(&step.args[0]).0].cast();
                    let (args, out) = ([arg(0), arg(1), arg(2)], Block::packed(out, count));
                    call.kernels.map(func, &MapJob { args, out, rows: 1, cols: count, ahead: Ahead::NONE });
                }
            }
        }
        out
    }

    /// A job on the side's row for each entry's column. Rows of another type, or with gaps, are copied out first.
    unsafe fn gathered(&self, view: &View, width: usize, rows: Block<T>, entries: *mut T) -> GatheredJob<T> {
        let frame = self.task.call.frame;
        let (segments, side) = (self.batch.segments, Block::of(view, frame));
        let job = GatheredJob { segments, side, width, rows, entries, ahead: self.ahead() };
        let is_contiguous = if width == 1 { side.row_stride <= 1 } else { side.col_stride == 1 };
        if frame.buffers[view.buffer.0].storage == T::STORAGE && is_contiguous {
            return job;
        }
        let copies = Block::packed(self.register(self.walk.registers + 1), width);
        // SAFETY: the view has a row for each column, and there is room for a row for each entry.
        unsafe {
            if width == 1 {
                Cells::of_view(view, frame).gather(
                    segments.columns,
                    side.row_stride,
                    copies.start,
                    segments.entries,
                );
            } else {
                for entry in 0..segments.entries {
                    block::load(
                        (view, frame),
                        (segments.columns.at(entry), 0),
                        copies.from(entry, 0),
                        1,
                        width,
                    );
                }
            }
        }
        let segments = Segments { columns: self.ascending, listed: segments.entries, ..segments };
        GatheredJob { segments, side: copies, ..job }
    }

    /// The cells of a `Value` step, in the order of the batch's places.
    fn values_of(&self, buffer: BufferId) -> Cells {
        let in_csr_order = self.walk.csr_values.filter(|_| matches!(self.batch.places, Addresses::From(_)));
        Cells::of_buffer(in_csr_order.unwrap_or(buffer), self.task.call.frame)
    }

    /// What the next batch will read of the first `Value` step.
    fn ahead(&self) -> Ahead {
        let (Some(buffer), Addresses::From(first)) = (self.walk.first_values, self.batch.places) else {
            return Ahead::NONE;
        };
        let (values, entries) = (self.values_of(buffer), self.batch.segments.entries);
        Ahead::new(values.from(first + entries).start(), entries * values.storage.bytes() as usize)
    }

    /// The width of the pattern, over which a mean is taken.
    fn cols(&self) -> f64 {
        let call = self.task.call;
        call.frame.count(call.patterns[self.walk.pattern.0].shape.cols) as f64
    }

    /// Takes a piece of a long row into the states of a total, and writes the total of the pieces so far.
    unsafe fn add_piece(&self, total: &Total, states: &mut [Partial]) {
        let Batch { row, segments: Segments { entries, .. }, skipped, .. } = *self.batch;
        if skipped == 0 {
            states.fill(Partial::EMPTY);
        }
        // SAFETY: the step has a cell for each entry, and the total's register has the batch's row.
        unsafe {
            let out = self.task.value(total.value).row(row);
            if total.side.is_none() {
                let (cells, ahead) = (Block::packed(self.each_entry(total.step), entries), self.ahead());
                let job = FoldJob {
                    cells,
                    factors: None,
                    absolute: false,
                    out,
                    rows: 1,
                    cols: entries,
                    ahead,
                    finish: Finish::Sum,
                };
                states[0].step(total.agg, &job, self.task.call.kernels);
            } else {
                self.add_up(total);
                for (col, state) in states.iter_mut().enumerate() {
                    state.merge(total.agg, &Partial::summed((*out.add(col)).wide(), entries));
                }
            }
            for (col, state) in states.iter().enumerate() {
                *out.add(col) = T::of(state.finish_over(total.agg, self.cols()));
            }
        }
    }

    /// Writes a total for each of the batch's rows.
    unsafe fn add_up(&self, total: &Total) {
        let (call, segments) = (self.task.call, self.batch.segments);
        let Total { agg, step, width, .. } = *total;
        let out = self.task.value(total.value).from(self.batch.row, 0);
        // SAFETY: the total's register has the batch's rows, and a side has a row for each column.
        unsafe {
            let cells = self.each_entry(step);
            match total.side {
                None => {
                    let job = SegmentJob {
                        segments,
                        cells,
                        out: out.start,
                        ahead: self.ahead(),
                        finish: Finish::Sum,
                    };
                    reduce_segments(agg, job, self.cols(), call.kernels);
                }
                Some(Side::Dense(ref view)) if width == 1 => {
                    scalar::weighted_sums(&self.gathered(view, 1, out, cells))
                }
                Some(Side::Dense(ref view)) => {
                    call.kernels.gathered_axpy(&self.gathered(view, width, out, cells))
                }
                Some(Side::Sparse(view)) => {
                    let (side, zero) = (Sparse::new(view, call.patterns, call.frame), T::of(0.0));
                    for row in 0..segments.rows {
                        let sums = from_raw_parts_mut(out.row(row), width);
                        sums.fill(zero);
                        for entry in segments.of(row).filter(|&entry| *cells.add(entry) != zero) {
                            let (column, weight) = (segments.columns.at(entry), *cells.add(entry));
                            side.each(column..column + 1, 0..width, |_, col, value: T| {
                                sums[col] += if value == zero { zero } else { weight * value };
                            });
                        }
                    }
                }
            }
        }
    }
}
