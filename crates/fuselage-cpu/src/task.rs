//! Runs a program's instructions on the blocks of one task.

use std::ops::Range;

use fuselage_plan::{Frame, Pattern};

use crate::Error;
use crate::aggregate::reduce_rows;
use crate::block::{self, Block};
use crate::kernels::{Ahead, Finish, FoldJob, Kernels, MapJob, MultiplyJob, RandomJob};
use crate::places::{Addresses, Fetched};
use crate::program::{Instruction, Op, Program, Reach, Register, Value, Width};
use crate::real::Real;
use crate::scratch::{Line, Scratch, grow};
use crate::sparse::Sparse;
use crate::split::{Split, parts};
use crate::{sinks, take, tile};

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

    /// The cells that it covers of a value of this size.
    fn of(&self, size: Register) -> Self {
        let col = if size.width == Width::Tile { self.col } else { 0 };
        Self { col, cols: size.width.of(self.cols), ..*self }
    }

    fn transposed(self) -> Self {
        Self { row: self.col, rows: self.cols, col: self.row, cols: self.rows }
    }
}

/// A task under way.
pub(crate) struct Task<'a, T> {
    pub call: &'a Call<'a, T>,
    pub scratch: &'a mut Scratch,
    /// The first row of the current group.
    pub group_start: usize,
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
                task.group_start = group.start;
                for tile in parts(cols.clone(), split.tile) {
                    task.execute(&program.hoisted, &Window::new(&(0..1), &tile));
                    for block in parts(group.clone(), split.block) {
                        let window = &Window::new(&block, &tile);
                        task.execute(&program.body, window);
                        task.store(window);
                    }
                    task.end_tile(&Window::new(&group, &tile));
                }
                task.end_group(group);
            }
        }
        Ok(())
    }

    /// Hands `take` each block of the value that the program's one store names, for these rows. Nothing is stored.
    ///
    /// # Safety
    ///
    /// As for [`crate::Cpu::run`], and the rows are among the program's.
    pub unsafe fn each_block(
        &self,
        rows: Range<usize>,
        scratch: &mut Scratch,
        take: &mut dyn FnMut(&Window, Block<T>),
    ) -> Result<(), Error> {
        let Self { program, split, .. } = self;
        let mut task = Task::new(self, scratch)?;
        for tile in parts(0..split.cols, split.tile) {
            // SAFETY: the caller vouches for the frame.
            unsafe { task.execute(&program.hoisted, &Window::new(&(0..1), &tile)) };
            for block in parts(rows.clone(), split.block) {
                let window = &Window::new(&block, &tile);
                // SAFETY: the window lies within the program's rows and columns.
                unsafe { task.execute(&program.body, window) };
                take(window, task.value(program.stores[0].value));
            }
        }
        Ok(())
    }
}

impl<'a, T: Real> Task<'a, T> {
    fn new(call: &'a Call<'a, T>, scratch: &'a mut Scratch) -> Result<Self, Error> {
        let Call { program, frame, split, .. } = call;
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

        let Scratch { lines, registers, places, targets, .. } = scratch;
        targets.clear();
        targets.extend(program.stores.iter().map(|store| Block::of(&store.target, frame)));
        places.clear();
        places.extend(program.instructions.iter().map(|Instruction { op, register, fetch, .. }| {
            Addresses {
                register: lines.as_mut_ptr().wrapping_add(registers[*register]).cast(),
                matrix: match op {
                    Op::Load(view) if frame.buffers[view.buffer.0].storage == T::STORAGE => {
                        Some(Block::of(view, frame))
                    }
                    _ => None,
                },
                fetched: (fetch.as_ref())
                    .filter(|_| split.has_several_blocks())
                    .map(|fetch| Fetched::new(fetch, frame, split)),
            }
        }));
        if let Some(store) = program.direct {
            places[program.stores[store].value].matrix = Some(targets[store]);
        }
        Ok(Self { call, scratch, group_start: 0 })
    }

    /// The memory of an instruction's register.
    pub fn register(&self, value: Value) -> *mut T {
        self.scratch.places[value].register.cast()
    }

    /// Where a value lies now.
    pub fn value(&self, value: Value) -> Block<T> {
        self.scratch.values[value].cast()
    }

    pub fn width(&self, value: Value, window: &Window) -> usize {
        self.call.program.instructions[value].size.width.of(window.cols)
    }

    /// What an instruction fetches of the block after this one.
    #[inline(always)]
    pub fn ahead(&self, value: Value, window: &Window) -> Ahead {
        self.scratch.places[value].fetched.as_ref().map_or(Ahead::NONE, |fetched| fetched.ahead(window))
    }

    /// Where the window's cells of an instruction's matrix start, if they lie one after another.
    #[inline(always)]
    fn in_place(&self, value: Value, window: &Window, cols: usize) -> Option<*mut T> {
        let matrix = self.scratch.places[value].matrix?.cast::<T>();
        matrix.is_packed(window.rows, cols).then(|| matrix.at(window.row, window.col))
    }

    /// The cells that an instruction folds, over the window.
    #[inline(always)]
    pub fn fold_job(&self, value: Value, args: &[Value], window: &Window) -> FoldJob<T> {
        FoldJob {
            cells: self.value(args[0]),
            factors: args.get(1).map(|&factors| self.value(factors).start.cast_const()),
            absolute: self.call.program.instructions[value].absolute,
            out: self.register(value),
            rows: window.rows,
            cols: self.width(args[0], window),
            ahead: self.ahead(value, window),
            finish: Finish::Sum,
        }
    }

    /// Runs instructions whose operands have been computed for this window.
    unsafe fn execute(&mut self, values: &[Value], window: &Window) {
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
    unsafe fn compute(&mut self, value: Value, instruction: &Instruction, window: &Window) -> *mut T {
        let Call { frame, kernels, .. } = *self.call;
        let Instruction { op, args, size, .. } = instruction;
        let (rows, cols) = (window.rows, size.width.of(window.cols));
        let mut out = Block::packed(self.register(value), cols);
        // SAFETY: a register holds a block of its size, apart from the operands' registers. Operands are valid
        // for the window, and views have the operator's rows and the step's width, or broadcast.
        unsafe {
            match *op {
                Op::Literal(number) => fill(out.start, rows * cols, |_| number),
                Op::ScalarArg(input) => fill(out.start, rows * cols, |_| frame.number(input)),
                Op::DimSize(dim) => fill(out.start, rows * cols, |_| frame.count(dim) as f64),
                Op::RowIndex => (0..rows).for_each(|i| fill(out.row(i), cols, |_| (window.row + i) as f64)),
                Op::ColumnIndex => {
                    let first = if size.width == Width::Tile { window.col } else { 0 };
                    (0..rows).for_each(|i| fill(out.row(i), cols, |j| (first + j) as f64));
                }
                Op::Load(ref view) => {
                    if let Some(start) = self.in_place(value, window, cols) {
                        return start;
                    }
                    block::load((view, frame), (window.row, window.col), out, rows, cols);
                }
                Op::Lookup(view) => {
                    let (row, col) = (window.row, if size.width == Width::Tile { window.col } else { 0 });
                    Sparse::new(view, self.call.patterns, frame).load(row..row + rows, col..col + cols, out);
                }
                Op::Take(at, width) => {
                    take::load(&self.call.program.takes[at], width, frame, &window.of(*size), out);
                }
                Op::Random { draw, transposed } => {
                    let (draw, own) = (&self.call.program.draws[draw], window.of(*size));
                    let Window { row, rows, col, cols } = if transposed { own.transposed() } else { own };
                    let (key, row) =
                        (frame.key(draw), (frame.value(draw.first_row) as u64).wrapping_add(row as u64));
                    let out = if transposed { out.transposed() } else { out };
                    kernels.random(&RandomJob { key, row, col, rows, cols, out });
                }
                Op::Total => {}
                Op::Walk(walk) => self.run_walk(walk, window),
                Op::Map(func) => {
                    out.start = self.in_place(value, window, cols).unwrap_or(out.start);
                    let (flat, ahead) = (instruction.flat, self.ahead(value, window));
                    let arg = |position: usize| {
                        let block = self.value(*args.get(position).unwrap_or(&args[0]));
                        let col_stride = if flat { block.row_stride.min(1) } else { block.col_stride };
                        Block { col_stride, ..block }
                    };
                    let (rows, cols) = if flat { (1, rows * cols) } else { (rows, cols) };
                    kernels.map(func, &MapJob { args: [arg(0), arg(1), arg(2)], out, rows, cols, ahead });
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
                Op::Reduce(agg) => reduce_rows(agg, &self.fold_job(value, args, window), kernels),
                Op::Pack { ref view, inner, cols } => {
                    block::load((view, frame), (0, 0), self.packing(out.start, inner, cols), inner, cols);
                }
                Op::LeftRows(ref view) => block::load((view, frame), (window.row, 0), out, rows, cols),
                Op::RightRows(ref view) => {
                    let centre = args.first().map_or(&[][..], |&centre| {
                        std::slice::from_raw_parts(self.value(centre).start, size.planes)
                    });
                    tile::pack(view, frame, window.col..window.col + cols, centre, out.start);
                }
                Op::TileMatMul => {
                    let operands = (self.value(args[0]), self.value(args[1]).start, out);
                    tile::multiply(kernels, operands, [rows, self.width(args[0], window), cols]);
                }
                Op::SideRows(ref view) => {
                    let packed = self.packing(out.start, cols, size.planes);
                    block::load((view, frame), (window.col, 0), packed, cols, size.planes);
                }
                Op::AddSums(index) => self.add_sums(index, args, window),
                Op::RowMatMul => {
                    let (left, inner) = (self.value(args[0]), self.width(args[0], window));
                    let right = self.packing(self.value(args[1]).start, inner, cols);
                    let ahead = self.ahead(value, window);
                    let job = MultiplyJob { left, right, out, rows, inner, cols, accumulate: false, ahead };
                    if kernels.prefers_dots(inner, cols) { kernels.dots(&job) } else { kernels.axpy(&job) }
                }
                Op::Accumulate(aggregate) => self.gather(aggregate, args, window),
            }
        }
        out.start
    }

    /// The layout of the right operand of a `RowMatMul`.
    fn packing(&self, start: *mut T, inner: usize, cols: usize) -> Block<T> {
        if self.call.kernels.prefers_dots(inner, cols) {
            Block::packed(start, inner).transposed()
        } else {
            Block::packed(start, cols)
        }
    }

    /// Writes the results that a block completes. The body has run, so nothing reads its cells again.
    unsafe fn store(&self, window: &Window) {
        let Call { program, frame, split, .. } = self.call;
        let write = |value: Value, matrix: Block<()>| {
            let (from, to) = (self.value(value), matrix.cast::<T>().from(window.row, window.col));
            let (rows, cols) = (window.rows, self.width(value, window));
            let are_packed = from.is_packed(rows, cols) && to.is_packed(rows, cols);
            if !are_packed || from.start != to.start {
                // SAFETY: the value is valid for the window, and the target has the value's width.
                unsafe { block::copy(from, to, rows, cols) };
            }
        };
        program
            .stores
            .iter()
            .zip(&self.scratch.targets)
            .for_each(|(store, &target)| write(store.value, target));
        for sink in
            program.aggregates.iter().filter(|sink| sink.reach == Reach::Rows && split.has_whole_rows())
        {
            write(sink.value, Block::of(&sink.target, frame));
        }
    }
}

/// Writes `count` cells, each from its position.
unsafe fn fill<T: Real>(start: *mut T, count: usize, cell: impl Fn(usize) -> f64) {
    // SAFETY: the caller vouches for `count` cells.
    (0..count).for_each(|index| unsafe { *start.add(index) = T::of(cell(index)) });
}
