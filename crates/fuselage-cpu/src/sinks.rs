//! The aggregates of a task: how blocks go into their states, and states into the results.
//!
//! Aggregates down columns and sums of outer products first run in a register, in the program's precision and with
//! vector instructions, and are moved into their f64 states every so many blocks.

use std::ops::Range;

use fuselage_ir::Storage;

use crate::Error;
use crate::aggregate::{Partial, max_running_rows, reduce_columns, reduce_rows};
use crate::block::Block;
use crate::kernels::{FoldJob, MultiplyJob};
use crate::program::{Aggregate, Reach, Value};
use crate::real::Real;
use crate::scratch::{Scratch, grow};
use crate::task::{Call, Task, Window};

/// The most blocks that a register takes in before it is moved into the states.
pub(crate) const RUNNING_BLOCKS: usize = 128;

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
    let (mut shared, mut own) = (0, split.shared_states(program) - split.shared_sums(program));
    scratch.progress.clear();
    for sink in &program.aggregates {
        let next = if split.is_shared(sink.reach) { &mut shared } else { &mut own };
        let first = *next;
        *next += split.states(sink.reach);
        grow(&mut scratch.states, *next)?;
        scratch.states[first..*next].fill(Partial::EMPTY);
        scratch.progress.push(Progress { first, ..Progress::default() });
    }
    for (sums, states) in split.sums(program) {
        grow(&mut scratch.sums, states.end)?;
        sums.clear(&mut scratch.sums[states]);
    }
    Ok(())
}

/// The states that the tasks share, as a task hands them on.
pub(crate) fn pack_shared<T>(
    call: &Call<T>,
    Scratch { states, sums, .. }: &Scratch,
) -> Result<Vec<f64>, Error> {
    let mut words = Vec::new();
    grow(&mut words, call.split.shared_words(call.program))?;
    for (sink, own, first) in call.split.shared(call.program) {
        Partial::pack(sink.agg, &states[own], &mut words[first..]);
    }
    let (count, end) = (call.split.shared_sums(call.program), words.len());
    words[end - count..].copy_from_slice(&sums[..count]);
    Ok(words)
}

/// Merges what `tasks` handed on into the shared states, in order, and writes the results.
///
/// # Safety
///
/// The call's frame must be valid, and all of its tasks must have ended.
pub(crate) unsafe fn finish_shared<T: Real>(call: &Call<T>, scratch: &mut Scratch, tasks: &[Vec<f64>]) {
    for (sink, own, first) in call.split.shared(call.program) {
        let states = &mut scratch.states[own];
        tasks.iter().for_each(|words| Partial::merge_packed(sink.agg, states, &words[first..]));
        // SAFETY: shared states cover the whole of their target.
        unsafe { finish(call, sink, states, 0) };
    }
    let count = call.split.shared_sums(call.program);
    for (sums, own) in call.split.sums(call.program).filter(|_| call.split.by_columns) {
        let states = &mut scratch.sums[own.clone()];
        tasks.iter().for_each(|words| sums.merge(states, &words[words.len() - count..][own.clone()]));
        // SAFETY: as above.
        unsafe { sums.finish::<T>(call.frame, states, 0) };
    }
}

/// Writes the results of `states`, from the result at position `start` on, and empties the states.
unsafe fn finish<T: Real>(call: &Call<T>, sink: &Aggregate, states: &mut [Partial], start: usize) {
    let target = Block::<T>::of(&sink.target, call.frame);
    for (index, state) in (start..).zip(states) {
        let (row, col) = match sink.reach {
            Reach::Full | Reach::Rows => (index, 0),
            Reach::Columns(_) => (0, index),
            Reach::OuterAccumulate(left, right) if left > right => (index % left, index / left),
            Reach::OuterAccumulate(_, width) | Reach::SpmmAtomic { width, .. } => {
                (index / width, index % width)
            }
        };
        // SAFETY: the caller vouches for these results.
        unsafe {
            match call.frame.buffers[sink.target.buffer.0].storage {
                Storage::F64 => *target.cast::<f64>().at(row, col) = state.finish(sink.agg),
                _ => *target.at(row, col) = T::of(state.finish(sink.agg)),
            }
        }
        *state = Partial::EMPTY;
    }
}

impl<T: Real> Task<'_, T> {
    /// Takes a block into an aggregate.
    ///
    /// # Safety
    ///
    /// `args` are the aggregate's operands, and have been computed for `window`.
    pub unsafe fn gather(&mut self, aggregate: usize, args: &[Value], window: &Window) {
        let Call { program, kernels, split, .. } = *self.call;
        let Aggregate { agg, reach, value, .. } = program.aggregates[aggregate];
        let fold = self.fold_job(value, args, window);
        let FoldJob { cells, out: register, rows, cols, ahead, .. } = fold;
        let Progress { first, blocks, rows: seen } = self.scratch.progress[aggregate];
        // SAFETY: operands are valid for the window, with contiguous rows, and that of a full aggregate is
        // packed. The register has a cell for each running value.
        unsafe {
            match reach {
                Reach::Full => self.scratch.states[first].step(
                    agg,
                    &FoldJob { rows: 1, cols: rows * cols, ..fold },
                    kernels,
                ),
                Reach::Rows if split.has_whole_rows() => reduce_rows(agg, &fold, kernels),
                Reach::Rows => {
                    let first = first + seen;
                    for (row, state) in self.scratch.states[first..first + rows].iter_mut().enumerate() {
                        state.step(agg, &fold.row(row), kernels);
                    }
                    self.scratch.progress[aggregate].rows += rows;
                }
                Reach::Columns(_) => {
                    reduce_columns(agg, fold, seen, kernels);
                    self.count_block(aggregate, window);
                }
                Reach::SpmmAtomic { walk, cells, .. } => {
                    if blocks == 0 {
                        std::slice::from_raw_parts_mut(register.cast::<f64>(), cells).fill(0.0);
                    }
                    self.run_walk(walk, window);
                    self.count_block(aggregate, window);
                }
                Reach::OuterAccumulate(left, right) => {
                    // Vectors run along the wider operand, so the sums are transposed if that is the left one.
                    let other = self.value(args[1]);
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

    /// Takes a block into the states of the running result at this position.
    ///
    /// # Safety
    ///
    /// `args` are the operands of its `AddSums`, and have been computed for `window`.
    pub unsafe fn add_sums(&mut self, index: usize, args: &[Value], window: &Window) {
        let Some((sums, states)) = self.call.split.sums(self.call.program).nth(index) else { return };
        let (more, peaks) = (self.value(args[0]), args.get(1).map(|&peaks| self.value(peaks)));
        let width = self.width(args[0], window);
        let states = self.scratch.sums[states].chunks_mut(sums.words()).skip(window.row - self.group_start);
        for (row, state) in states.take(window.rows).enumerate() {
            // SAFETY: the operands are valid for the window's rows, and packed.
            unsafe {
                let peak = peaks.map_or(0.0, |peaks| (*peaks.row(row)).wide());
                sums.add(state, peak, std::slice::from_raw_parts(more.row(row), width), window.col);
            }
        }
    }

    /// The states of an aggregate down columns, or of a cross product, that the window adds to.
    fn running_states(&mut self, aggregate: usize, window: &Window) -> &mut [Partial] {
        let Call { program, split, .. } = self.call;
        let first = self.scratch.progress[aggregate].first + if split.by_columns { 0 } else { window.col };
        let count = self.width(program.aggregates[aggregate].value, window);
        &mut self.scratch.states[first..first + count]
    }

    fn count_block(&mut self, aggregate: usize, window: &Window) {
        let progress = &mut self.scratch.progress[aggregate];
        progress.blocks += 1;
        progress.rows += window.rows;
        let Aggregate { agg, reach, .. } = self.call.program.aggregates[aggregate];
        let is_long = matches!(reach, Reach::Columns(_)) && progress.rows >= max_running_rows::<T>(agg);
        if progress.blocks == RUNNING_BLOCKS || is_long {
            self.flush(aggregate, window);
        }
    }

    /// Moves an aggregate's running values into its states.
    fn flush(&mut self, aggregate: usize, window: &Window) {
        let Aggregate { agg, reach, value, .. } = self.call.program.aggregates[aggregate];
        let register = self.register(value);
        let Progress { first, blocks, rows } = self.scratch.progress[aggregate];
        self.scratch.progress[aggregate] = Progress { first, ..Progress::default() };
        if blocks == 0 {
            return;
        }
        let states = self.running_states(aggregate, window);
        let count = states.len();
        for (index, state) in states.iter_mut().enumerate() {
            // SAFETY: each plane of the register has a running value for each of these states.
            let plane = |plane: usize| unsafe { *register.add(plane * count + index) };
            let running = match reach {
                Reach::SpmmAtomic { .. } => {
                    // SAFETY: such a register has an f64 for each state.
                    Partial::summed(unsafe { *register.cast::<f64>().add(index) }, rows)
                }
                Reach::OuterAccumulate(..) => Partial::summed(plane(0).wide(), rows),
                Reach::Full | Reach::Rows | Reach::Columns(_) => Partial::from_kernel(agg, rows, plane),
            };
            state.merge(agg, &running);
        }
    }

    /// Ends a group's pass over a tile.
    ///
    /// # Safety
    ///
    /// The call's frame must be valid, and `window` must be that group and that tile.
    pub unsafe fn end_tile(&mut self, window: &Window) {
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
        for (sums, states) in split.sums(program).filter(|_| !split.by_columns) {
            let states = &mut self.scratch.sums[states][..rows.len() * sums.words()];
            // SAFETY: these rows belong to this task alone, and have been through every tile.
            unsafe { sums.finish::<T>(self.call.frame, states, rows.start) };
            sums.clear(states);
        }
        for (sink, progress) in program.aggregates.iter().zip(&self.scratch.progress) {
            if sink.reach == Reach::Rows && !split.is_shared(sink.reach) && !split.has_whole_rows() {
                let states = &mut self.scratch.states[progress.first..][..rows.len()];
                // SAFETY: these rows belong to this task alone, and have been through every tile.
                unsafe { finish(self.call, sink, states, rows.start) };
            }
        }
    }
}
