//! Runs a program's instructions on the blocks of one task.

use std::ops::Range;

use fuselage_plan::{Frame, Pattern};

use crate::Error;
use crate::aggregate::reduce_rows;
use crate::block::{self, Block};
use crate::kernels::{Ahead, FoldJob, Kernels, MapJob, MultiplyJob};
use crate::program::{Fetch, Instruction, Op, Program, Reach, Value, Width};
use crate::real::Real;
use crate::scratch::{Line, Scratch, grow};
use crate::sinks;
use crate::sparse::Sparse;
use crate::split::{Split, parts};

/// What the tasks of one call of an operator share.
pub(crate) struct Call<'a, T> {
    pub program: &'a Program,
    pub patterns: &'a [Pattern],
    pub frame: &'a Frame<'a>,
    pub kernels: &'a Kernels<T>,
    pub split: Split,
}

/// The cells of the operator that a block covers.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub row: usize,
    pub rows: usize,
    pub col: usize,
    pub cols: usize,
}

impl Window {
    fn new(rows: &Range<usize>, cols: &Range<usize>) -> Self {
        Self { row: rows.start, rows: rows.len(), col: cols.start, cols: cols.len() }
    }
}

/// A task under way.
pub(crate) struct Task<'a, T> {
    pub call: &'a Call<'a, T>,
    pub scratch: &'a mut Scratch,
    /// The start of `scratch.lines`, which are reached through this alone.
    lines: *mut Line,
}

impl<T: Real> Call<'_, T> {
    /// Runs a task, and leaves the states that it hands on at the start of `scratch.states`.
    ///
    /// # Safety
    ///
    /// As for [`crate::Cpu::run`], and no other thread runs the same task.
    pub unsafe fn run_task(&self, task: usize, scratch: &mut Scratch) -> Result<(), Error> {
        let Self { program, split, .. } = self;
        // SAFETY: the caller vouches for the frame, which holds the pattern.
        let (rows, cols) = unsafe { split.task(task) };
        let mut task = Task::new(self, scratch)?;
        // SAFETY: every window lies within the task's rows and columns.
        unsafe {
            for group in parts(rows, split.group) {
                for tile in parts(cols.clone(), split.tile) {
                    task.execute(&program.hoisted, Window::new(&(0..1), &tile));
                    for block in parts(group.clone(), split.block) {
                        let window = Window::new(&block, &tile);
                        task.execute(&program.body, window);
                        task.store(window);
                    }
                    task.end_tile(Window::new(&group, &tile));
                }
                task.end_group(group);
            }
        }
        Ok(())
    }
}

impl<'a, T: Real> Task<'a, T> {
    fn new(call: &'a Call<'a, T>, scratch: &'a mut Scratch) -> Result<Self, Error> {
        let Call { program, split, .. } = call;
        let mut lines = 0;
        scratch.registers.clear();
        scratch.registers.extend(program.registers.iter().map(|size| {
            let cells = size.planes * size.width.of(split.tile) * if size.per_row { split.block } else { 1 };
            let start = lines;
            lines += (cells * size_of::<T>()).div_ceil(size_of::<Line>());
            start
        }));
        grow(&mut scratch.lines, lines)?;
        scratch.values.resize(program.instructions.len(), Block::packed(std::ptr::null_mut(), 0));
        for walk in &program.walks {
            scratch.walk.get_or_insert_default().prepare::<T>(walk, split.block)?;
        }
        sinks::init(call, scratch)?;
        Ok(Self { call, lines: scratch.lines.as_mut_ptr(), scratch })
    }

    /// The memory of an instruction's register.
    pub fn register(&self, instruction: &Instruction) -> *mut T {
        self.lines.wrapping_add(self.scratch.registers[instruction.register]).cast()
    }

    /// Where a value lies now.
    pub fn value(&self, value: Value) -> Block<T> {
        self.scratch.values[value].cast()
    }

    pub fn width(&self, value: Value, window: Window) -> usize {
        self.call.program.instructions[value].size.width.of(window.cols)
    }

    /// What an instruction fetches of the block after this one, if that lies in one piece.
    #[inline]
    pub fn ahead(&self, instruction: &Instruction, window: Window) -> Ahead {
        let Call { frame, split, .. } = self.call;
        let Some(Fetch { view, width, part }) =
            instruction.fetch.as_ref().filter(|_| split.has_several_blocks())
        else {
            return Ahead::NONE;
        };
        let (matrix, cols) = (Block::<u8>::of(view, frame), width.of(window.cols));
        if !matrix.is_packed(window.rows, cols) {
            return Ahead::NONE;
        }
        let next = if split.group.min(split.rows) > split.block {
            (window.row + window.rows) * matrix.row_stride + window.col * matrix.col_stride
        } else {
            window.row * matrix.row_stride + (window.col + cols) * matrix.col_stride
        };
        let cell = frame.buffers[view.buffer.0].storage.bytes() as usize;
        let [start, end] = [part.0, part.1].map(|share| window.rows * cols * cell * share / Fetch::WHOLE);
        Ahead { start: matrix.start.wrapping_add(next * cell + start), bytes: end - start }
    }

    /// Runs instructions whose operands have been computed for this window.
    unsafe fn execute(&mut self, values: &[Value], window: Window) {
        for &value in values {
            let instruction = &self.call.program.instructions[value];
            // SAFETY: the caller's promise.
            let start = unsafe { self.compute(value, instruction, window) };
            let size = instruction.size;
            let row_stride = if size.per_row { size.width.of(window.cols) } else { 0 };
            let col_stride = usize::from(size.width != Width::ONE);
            self.scratch.values[value] = Block { start: start.cast(), row_stride, col_stride };
        }
    }

    /// Runs one instruction, and returns the start of its packed result.
    #[inline(always)]
    unsafe fn compute(&mut self, value: Value, instruction: &Instruction, window: Window) -> *mut T {
        let Call { program, frame, kernels, .. } = *self.call;
        let Instruction { op, args, size, .. } = instruction;
        let (rows, cols) = (window.rows, size.width.of(window.cols));
        let mut out = Block::packed(self.register(instruction), cols);
        // SAFETY: a register holds a block of its size, apart from the operands' registers. Operands are valid
        // for the window, and views have the operator's rows and the step's width, or broadcast.
        unsafe {
            match *op {
                Op::Literal(number) => fill(out.start, rows * cols, |_| number),
                Op::Number(input) => fill(out.start, rows * cols, |_| frame.number(input)),
                Op::Count(dim) => fill(out.start, rows * cols, |_| frame.count(dim) as f64),
                Op::RowIndex => (0..rows).for_each(|i| fill(out.row(i), cols, |_| (window.row + i) as f64)),
                Op::ColumnIndex => {
                    let first = if size.width == Width::Tile { window.col } else { 0 };
                    (0..rows).for_each(|i| fill(out.row(i), cols, |j| (first + j) as f64));
                }
                Op::Load(ref view) => {
                    let source = Block::<T>::of(view, frame);
                    if frame.buffers[view.buffer.0].storage == T::STORAGE && source.is_packed(rows, cols) {
                        return source.at(window.row, window.col);
                    }
                    block::load((view, frame), (window.row, window.col), out, rows, cols);
                }
                Op::Lookup(view) => {
                    let (row, col) = (window.row, if size.width == Width::Tile { window.col } else { 0 });
                    Sparse::new(view, self.call.patterns, frame).load(row..row + rows, col..col + cols, out);
                }
                Op::Total => {}
                Op::Walk(walk) => {
                    let mut scratch = self.scratch.walk.take().unwrap_or_default();
                    self.walk(&program.walks[walk], window, &mut scratch);
                    self.scratch.walk = Some(scratch);
                }
                Op::Map(func) => {
                    if let Some(store) = program.direct.as_ref().filter(|store| store.value == value) {
                        let target = Block::of(&store.target, frame);
                        if target.is_packed(rows, cols) {
                            out.start = target.at(window.row, window.col);
                        }
                    }
                    let arg = |position: usize| self.value(*args.get(position).unwrap_or(&args[0]));
                    kernels.map(
                        func,
                        MapJob {
                            args: [arg(0), arg(1), arg(2)],
                            out,
                            rows,
                            cols,
                            ahead: self.ahead(instruction, window),
                        },
                    );
                }
                Op::Copy(start) => block::copy(self.value(args[0]).from(0, start), out, rows, cols),
                Op::Concat => {
                    let mut col = 0;
                    for &arg in args {
                        let width = self.width(arg, window);
                        block::copy(self.value(arg), out.from(0, col), rows, width);
                        col += width;
                    }
                }
                Op::Reduce(agg) => {
                    let (cells, cols) = (self.value(args[0]), self.width(args[0], window));
                    let ahead = self.ahead(instruction, window);
                    reduce_rows(agg, &FoldJob { cells, out: out.start, rows, cols, ahead }, kernels);
                }
                Op::Pack { ref view, inner, cols } => {
                    block::load((view, frame), (0, 0), self.packing(out.start, inner, cols), inner, cols);
                }
                Op::Project => {
                    let (left, inner) = (self.value(args[0]), self.width(args[0], window));
                    let right = self.packing(self.value(args[1]).start, inner, cols);
                    let ahead = self.ahead(instruction, window);
                    let job = MultiplyJob { left, right, out, rows, inner, cols, accumulate: false, ahead };
                    if kernels.prefers_dots(inner, cols) { kernels.dots(&job) } else { kernels.axpy(&job) }
                }
                Op::Gather(aggregate) => self.gather(aggregate, instruction, window),
            }
        }
        out.start
    }

    /// The layout of the right operand of a `Project`.
    fn packing(&self, start: *mut T, inner: usize, cols: usize) -> Block<T> {
        if self.call.kernels.prefers_dots(inner, cols) {
            Block::packed(start, inner).transposed()
        } else {
            Block::packed(start, cols)
        }
    }

    /// Writes the results that a block completes. The body has run, so nothing reads its cells again.
    unsafe fn store(&self, window: Window) {
        let Call { program, frame, split, .. } = *self.call;
        let stores = program.stores.iter().map(|store| (store.value, &store.target));
        let rows =
            program.aggregates.iter().filter(|sink| sink.reach == Reach::Rows && split.has_whole_rows());
        for (value, target) in stores.chain(rows.map(|sink| (sink.value, &sink.target))) {
            let (from, to) = (self.value(value), Block::of(target, frame).from(window.row, window.col));
            let cols = self.width(value, window);
            if from.start != to.start
                || !to.is_packed(window.rows, cols)
                || !from.is_packed(window.rows, cols)
            {
                // SAFETY: the value is valid for the window, and the target has the value's width.
                unsafe { block::copy(from, to, window.rows, cols) };
            }
        }
    }
}

/// Writes `count` cells, each from its position.
unsafe fn fill<T: Real>(start: *mut T, count: usize, cell: impl Fn(usize) -> f64) {
    // SAFETY: the caller vouches for `count` cells.
    (0..count).for_each(|index| unsafe { *start.add(index) = T::of(cell(index)) });
}
