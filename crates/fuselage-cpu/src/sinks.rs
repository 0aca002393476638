//! The aggregates of a task: how blocks go into their states, and states into the results.
//!
//! Aggregates down columns and sums of outer products first run in a register, in the program's precision and with
//! vector instructions, and are moved into their f64 states every so many blocks.

use std::ops::Range;
use std::slice::from_raw_parts;

use fuselage_ir::Agg;

use crate::Error;
use crate::aggregate::{Partial, monoid, reduce_rows};
use crate::block::Block;
use crate::kernels::{FoldJob, MultiplyJob};
use crate::program::{Aggregate, Instruction, Reach};
use crate::real::Real;
use crate::scratch::{Scratch, grow};
use crate::task::{Call, Task, Window};

/// The most blocks that a register takes in before it is moved into the states.
const RUNNING_BLOCKS: usize = 128;
/// The same in rows, for variances: they add row by row, where sums add block by block.
const RUNNING_ROWS: usize = 256;

/// Where a task stands with one aggregate.
#[derive(Clone, Copy, Default)]
pub(crate) struct Progress {
    /// The position of its first state.
    first: usize,
    /// The blocks that its register has taken in.
    blocks: usize,
    /// The rows that it has taken in since the register was last moved, or the tile began.
    rows: usize,
}

/// Lays out a task's states, the shared ones first, and empties them.
pub(crate) fn init<T>(call: &Call<T>, scratch: &mut Scratch) -> Result<(), Error> {
    let Call { program, split, .. } = call;
    let (mut shared, mut own) = (0, split.shared_states(program));
    scratch.progress.clear();
    for sink in &program.aggregates {
        let next = if split.is_shared(sink.reach) { &mut shared } else { &mut own };
        let first = *next;
        *next += split.states(sink.reach);
        grow(&mut scratch.states, *next)?;
        scratch.states[first..*next].fill(Partial::init(sink.agg));
        scratch.progress.push(Progress { first, ..Progress::default() });
    }
    Ok(())
}

/// Merges the states of the `later` tasks into those of the first, in order, and writes the results.
///
/// # Safety
///
/// The call's frame must be valid, and all of its tasks must have ended.
pub(crate) unsafe fn finish_shared<T: Real>(call: &Call<T>, first: &mut [Partial], later: &[Partial]) {
    let (each, mut start) = (first.len(), 0);
    for sink in call.program.aggregates.iter().filter(|sink| call.split.is_shared(sink.reach)) {
        let states = &mut first[start..start + call.split.states(sink.reach)];
        for task in later.chunks(each.max(1)) {
            states.iter_mut().zip(&task[start..]).for_each(|(state, next)| state.merge(sink.agg, next));
        }
        start += states.len();
        // SAFETY: shared states cover the whole of their target.
        unsafe { finish(call, sink, states, 0) };
    }
}

/// Writes the results of `states`, from the result at position `start` on, and empties the states.
unsafe fn finish<T: Real>(call: &Call<T>, sink: &Aggregate, states: &mut [Partial], start: usize) {
    let target = Block::<T>::of(&sink.target, call.frame);
    for (index, state) in (start..).zip(states) {
        let (row, col) = match sink.reach {
            Reach::Full | Reach::Rows => (index, 0),
            Reach::Columns(_) => (0, index),
            Reach::Cross(left, right) if left > right => (index % left, index / left),
            Reach::Cross(_, right) => (index / right, index % right),
        };
        // SAFETY: the caller vouches for these results.
        unsafe { *target.at(row, col) = T::of(state.finish(sink.agg)) };
        *state = Partial::init(sink.agg);
    }
}

impl<T: Real> Task<'_, T> {
    /// Takes a block into an aggregate.
    ///
    /// # Safety
    ///
    /// `instruction` is the aggregate's, and its operands have been computed for `window`.
    pub unsafe fn gather(&mut self, aggregate: usize, instruction: &Instruction, window: Window) {
        let Call { program, kernels, split, .. } = *self.call;
        let Aggregate { agg, reach, .. } = program.aggregates[aggregate];
        let (operand, register) = (instruction.args[0], self.register(instruction));
        let (cells, rows, cols) = (self.value(operand), window.rows, self.width(operand, window));
        let Progress { first, blocks, rows: seen } = self.scratch.progress[aggregate];
        let mut ahead = self.ahead(instruction, window);
        let fold = FoldJob { cells, out: register, rows, cols, ahead };
        // SAFETY: operands are valid for the window, with contiguous rows, and that of a full aggregate is
        // packed. The register has a cell for each running value.
        unsafe {
            match reach {
                Reach::Full => self.scratch.states[first].step(
                    agg,
                    from_raw_parts(cells.start, rows * cols),
                    kernels,
                    ahead,
                ),
                Reach::Rows if split.has_whole_rows() => reduce_rows(agg, &fold, kernels),
                Reach::Rows => {
                    let (first, share) = (first + seen, ahead.bytes / rows);
                    for (row, state) in self.scratch.states[first..first + rows].iter_mut().enumerate() {
                        state.step(agg, from_raw_parts(cells.row(row), cols), kernels, ahead.take(share));
                    }
                    self.scratch.progress[aggregate].rows += rows;
                }
                Reach::Columns(_) if agg == Agg::Var => {
                    kernels.welford(fold, seen);
                    self.count_block(aggregate, window);
                }
                Reach::Columns(_) => {
                    if blocks == 0 {
                        std::slice::from_raw_parts_mut(register, cols).fill(T::of(monoid(agg).identity()));
                    }
                    (kernels.folds(monoid(agg)).columns)(&fold);
                    self.count_block(aggregate, window);
                }
                Reach::Cross(left, right) => {
                    // Vectors run along the wider operand, so the sums are transposed if that is the left one.
                    let other = self.value(instruction.args[1]);
                    let (narrow, wide) = if left > right { (other, cells) } else { (cells, other) };
                    kernels.axpy(&MultiplyJob {
                        left: narrow.transposed(),
                        right: wide,
                        out: Block::packed(register, left.max(right)),
                        rows: left.min(right),
                        inner: rows,
                        cols: left.max(right),
                        accumulate: blocks > 0,
                        ahead,
                    });
                    self.count_block(aggregate, window);
                }
            }
        }
    }

    /// The states of an aggregate down columns, or of a cross product, that the window adds to.
    fn running_states(&mut self, aggregate: usize, window: Window) -> &mut [Partial] {
        let Call { program, split, .. } = self.call;
        let first = self.scratch.progress[aggregate].first + if split.by_columns { 0 } else { window.col };
        let count = self.width(program.aggregates[aggregate].value, window);
        &mut self.scratch.states[first..first + count]
    }

    fn count_block(&mut self, aggregate: usize, window: Window) {
        let progress = &mut self.scratch.progress[aggregate];
        progress.blocks += 1;
        progress.rows += window.rows;
        let is_variance = self.call.program.aggregates[aggregate].agg == Agg::Var;
        if progress.blocks == RUNNING_BLOCKS || (is_variance && progress.rows >= RUNNING_ROWS) {
            self.flush(aggregate, window);
        }
    }

    /// Moves an aggregate's running values into its states.
    fn flush(&mut self, aggregate: usize, window: Window) {
        let Aggregate { agg, value, .. } = self.call.program.aggregates[aggregate];
        let register = self.register(&self.call.program.instructions[value]);
        let Progress { first, blocks, rows } = self.scratch.progress[aggregate];
        self.scratch.progress[aggregate] = Progress { first, ..Progress::default() };
        if blocks == 0 {
            return;
        }
        let states = self.running_states(aggregate, window);
        let count = states.len();
        for (index, state) in states.iter_mut().enumerate() {
            // SAFETY: each plane of the register has a running value for each of these states.
            let plane = |plane: usize| unsafe { *register.add(plane * count + index) }.wide();
            let running = match agg {
                Agg::Var => Partial::spread([0, 1, 2].map(plane), rows),
                _ => Partial::folded(plane(0), rows),
            };
            state.merge(agg, &running);
        }
    }

    /// Ends a group's pass over a tile.
    ///
    /// # Safety
    ///
    /// The call's frame must be valid, and `window` must be that group and that tile.
    pub unsafe fn end_tile(&mut self, window: Window) {
        let call = self.call;
        for (aggregate, sink) in call.program.aggregates.iter().enumerate() {
            self.flush(aggregate, window);
            if matches!(sink.reach, Reach::Columns(_)) && !call.split.is_shared(sink.reach) {
                // SAFETY: these columns belong to this task alone, and the group has all rows.
                unsafe { finish(call, sink, self.running_states(aggregate, window), window.col) };
            }
        }
    }

    /// Ends a group of rows.
    ///
    /// # Safety
    ///
    /// The call's frame must be valid, and `rows` must be that group.
    pub unsafe fn end_group(&mut self, rows: Range<usize>) {
        let Call { program, split, .. } = self.call;
        for (sink, progress) in program.aggregates.iter().zip(&self.scratch.progress) {
            if sink.reach == Reach::Rows && !split.is_shared(sink.reach) && !split.has_whole_rows() {
                let states = &mut self.scratch.states[progress.first..][..rows.len()];
                // SAFETY: these rows belong to this task alone, and have been through every tile.
                unsafe { finish(self.call, sink, states, rows.start) };
            }
        }
    }
}
