//! Cuts an operator's cells into tasks, and tasks into blocks that stay in cache.
//!
//! Every size here follows from the program, the shapes and the pattern. The thread count plays no part, so
//! neither does it in the order of any sum.

use std::ops::Range;

use crate::aggregate::Partial;
use crate::program::{Aggregate, Program, Reach};
use crate::sinks::RUNNING_BLOCKS;
use crate::sparse::Indices;
use crate::tile::Running;

/// The size of one value's block: enough to pay for a kernel's call, while two fit the first-level cache.
const BLOCK_BYTES: usize = 16 << 10;
/// The size that all of a task's registers should stay under: they fit the second-level cache.
const REGISTER_BYTES: usize = 512 << 10;
/// The number of cells that tiles and blocks are multiples of, where they can be: the longest vector.
const GRANULE: usize = 16;
/// The least rows of a block, and the most columns of its tile, when a matrix is read across its memory.
const TRANSPOSED_BLOCK: (usize, usize) = (64, 32);
/// The least rows of a block that is multiplied, so that register tiles are full.
const MULTIPLIED_ROWS: usize = 16;
/// How many times larger than a block the loaded operand of a product may be. The steps after the product are
/// narrow, and need many rows to pay for their calls.
const LOADED_BLOCKS: usize = 3;
/// The most columns of a tile whose products' operands are packed, and the size that those should stay under.
const PACKED_TILE: (usize, usize) = (256, 256 << 10);
/// The least rows over which a task spreads the packing of each tile, and the most such tasks.
const PACKED_TASKS: (usize, usize) = (256, 64);
/// The most rows that are added up one after another in the program's own precision.
const SUMMED_ROWS: usize = 256;
/// The number of blocks over which the hoisted work of a tile is spread.
const HOISTED_BLOCKS: usize = 32;
/// The least cost that is worth waking a thread for.
const TASK_COST: usize = 1 << 20;
/// Enough tasks to keep many cores evenly busy.
const MAX_TASKS: usize = 256;
/// The least rows or columns for each state that a task hands on, so that merging costs little.
const CELLS_PER_STATE: usize = 256;
/// A product takes as long as other cellwise work, for sides of up to so many columns.
const TERMS_PER_CELL: usize = 16;
/// The memory for the states of all tasks.
pub(crate) const STATE_BYTES: usize = 16 << 20;

/// The stored entries that an operator walks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Load {
    /// The position of each row's first entry.
    pub starts: Indices,
    pub entries: usize,
    /// The rough cost of one entry.
    pub cost: usize,
}

/// How one call of an operator is cut. No count is 0: the planner folds work on empty matrices away.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Split {
    pub rows: usize,
    /// The tiled columns; 1 if there are none.
    pub cols: usize,
    /// The rows of a block.
    pub block: usize,
    /// The columns of a block.
    pub tile: usize,
    /// The rows that go through one tile before the next tile starts.
    pub group: usize,
    /// Whether tasks share out the columns rather than the rows. They share out the longer side, so the
    /// states that they hand on are as few as the shorter side, unless its tiles are too few for as many tasks.
    pub by_columns: bool,
    /// The rows or columns of one task; on average, if there is a load.
    span: usize,
    load: Option<Load>,
    /// The rough cost of one row, without its entries.
    row_cost: usize,
}

impl Split {
    pub fn new(program: &Program, rows: usize, cols: usize, load: Option<Load>, cell_bytes: usize) -> Self {
        let profile = &program.profile;
        let (block_cells, register_cells) = (BLOCK_BYTES / cell_bytes, REGISTER_BYTES / cell_bytes);

        let longest = if let Some(fitting) = (PACKED_TILE.1 / cell_bytes).checked_div(profile.packed) {
            fitting.clamp(4 * GRANULE, PACKED_TILE.0)
        } else if profile.transposes && rows > 1 {
            TRANSPOSED_BLOCK.1.max(block_cells / rows)
        } else {
            block_cells.min(register_cells / profile.held.1.max(1)).max(GRANULE)
        };
        let tile = if cols <= longest { cols } else { even_share(cols, longest, GRANULE) };

        let mut block = block_cells / tile.max(profile.widest);
        if profile.packed > 0 {
            block = block.max(MULTIPLIED_ROWS);
        } else if profile.multiplies {
            block = block
                .max(MULTIPLIED_ROWS)
                .max((block * LOADED_BLOCKS).min(block_cells / profile.widest_computed));
        }
        if profile.transposes {
            block = block.max(TRANSPOSED_BLOCK.0);
        }
        if program.aggregates.iter().any(|sink| !matches!(sink.reach, Reach::Full | Reach::Rows)) {
            block = block.min(SUMMED_ROWS);
        }
        block = block.min(register_cells / (profile.held.0 + profile.held.1 * tile).max(1)).max(1);
        block -= block % GRANULE.min(1 << block.ilog2());
        block = block.min(rows);

        let group = match (cols == tile, profile.hoists_work) {
            _ if !program.sums.is_empty() => {
                let words: usize = program.sums.iter().map(Running::words).sum();
                block * (STATE_BYTES / size_of::<f64>() / (block * words)).clamp(1, HOISTED_BLOCKS)
            }
            (true, _) => rows,
            // The running values of a tile's columns go into their states when the group ends, which is slow.
            _ if program.aggregates.iter().any(|sink| matches!(sink.reach, Reach::Columns(_))) => {
                block * RUNNING_BLOCKS
            }
            (false, true) => block * HOISTED_BLOCKS,
            (false, false) => block,
        };
        let row_cost = profile.cost.1.saturating_mul(cols).saturating_add(profile.cost.0);
        let whole = Self { rows, cols, block, tile, group, by_columns: false, span: rows, load, row_cost };
        let by_rows = whole.shared_out(program);
        if cols == tile || cols <= rows {
            return by_rows;
        }
        let by_columns = Self { group: rows, by_columns: true, span: cols, ..whole }.shared_out(program);
        // A task of less than a group would repeat the hoisted work too often to count as a gain.
        if by_rows.tasks().min(rows / group) > by_columns.tasks() { by_rows } else { by_columns }
    }

    /// This split of one task, with its side cut into as many as its cost pays for and its states allow.
    fn shared_out(self, program: &Program) -> Self {
        let cost = self.cost(self.rows, self.load.map_or(0, |load| load.entries));
        if cost < 2 * TASK_COST {
            return self;
        }
        let (mut tasks, states) = ((cost / TASK_COST).min(MAX_TASKS), self.shared_states(program));
        if states > program.aggregates.len() {
            let side = states / self.cols.max(program.profile.widest);
            let terms_per_cell = if program.profile.multiplies { side.clamp(1, TERMS_PER_CELL) } else { 1 };
            tasks = tasks
                .min(self.span.min(cost / states / terms_per_cell) / CELLS_PER_STATE)
                .min(STATE_BYTES / size_of::<f64>() / self.shared_words(program));
        }
        let unit = match self.load {
            Some(_) => 1,
            None if self.by_columns => self.tile,
            None if program.profile.packed > 0 && self.tile < self.cols => {
                tasks = tasks.min(PACKED_TASKS.1);
                PACKED_TASKS.0.next_multiple_of(self.block)
            }
            None => self.block,
        };
        Self { span: self.span.div_ceil(tasks.max(1)).next_multiple_of(unit), ..self }
    }

    /// The number of tasks, which is at least 1.
    pub fn tasks(&self) -> usize {
        if self.by_columns { self.cols } else { self.rows }.div_ceil(self.span)
    }

    fn cost(&self, rows: usize, entries: usize) -> usize {
        let walked = self.load.map_or(0, |load| entries.saturating_mul(load.cost));
        rows.saturating_mul(self.row_cost).saturating_add(walked)
    }

    /// The first row of a task, such that the rows and entries of all tasks cost about the same.
    unsafe fn balanced_start(&self, task: usize, load: Load) -> usize {
        if task == self.tasks() {
            return self.rows;
        }
        let before = self.cost(self.rows, load.entries) / self.tasks() * task;
        let (mut low, mut high) = (0, if task == 0 { 0 } else { self.rows });
        while low < high {
            let row = low.midpoint(high);
            // SAFETY: the caller vouches for the start of each row.
            let is_early = self.cost(row, unsafe { load.starts.at(row) }) < before;
            (low, high) = if is_early { (row + 1, high) } else { (low, row) };
        }
        low
    }

    /// The rows and the columns of a task. With a load, there may be no rows.
    ///
    /// # Safety
    ///
    /// The load, if any, must be valid for the rows.
    pub unsafe fn task(&self, task: usize) -> (Range<usize>, Range<usize>) {
        if let Some(load) = self.load {
            // SAFETY: the caller's promise.
            return unsafe {
                (self.balanced_start(task, load)..self.balanced_start(task + 1, load), 0..self.cols)
            };
        }
        let part = |length: usize| task * self.span..length.min((task + 1).saturating_mul(self.span));
        if self.by_columns { (0..self.rows, part(self.cols)) } else { (part(self.rows), 0..self.cols) }
    }

    pub fn has_several_blocks(&self) -> bool {
        self.block < self.rows || self.tile < self.cols
    }

    /// Whether a block holds whole rows.
    pub fn has_whole_rows(&self) -> bool {
        self.tile == self.cols
    }

    /// Whether several tasks add to each result of such an aggregate. If not, the task writes the result.
    pub fn is_shared(&self, reach: Reach) -> bool {
        match reach {
            Reach::Full | Reach::OuterAccumulate(..) | Reach::SpmmAtomic { .. } => true,
            Reach::Rows => self.by_columns,
            Reach::Columns(_) => !self.by_columns,
        }
    }

    /// The number of states that a task keeps for such an aggregate.
    pub fn states(&self, reach: Reach) -> usize {
        match reach {
            Reach::Full => 1,
            Reach::Rows if self.has_whole_rows() => 0,
            Reach::Rows => self.group.min(self.rows),
            Reach::Columns(width) => width.of(if self.by_columns { self.tile } else { self.cols }),
            Reach::OuterAccumulate(left, right) => left * right,
            Reach::SpmmAtomic { cells, .. } => cells,
        }
    }

    /// The aggregates that tasks share, each with the positions of its states and of its first word once packed.
    pub fn shared<'a>(
        &self,
        program: &'a Program,
    ) -> impl Iterator<Item = (&'a Aggregate, Range<usize>, usize)> {
        let (mut state, mut word) = (0, 0);
        program.aggregates.iter().filter(|sink| self.is_shared(sink.reach)).map(move |sink| {
            let count = self.states(sink.reach);
            let place = (sink, state..state + count, word);
            (state, word) = (state + count, word + count * Partial::words(sink.agg));
            place
        })
    }

    /// The number of states that each task hands on.
    pub fn shared_states(&self, program: &Program) -> usize {
        self.shared(program).map(|(_, states, _)| states.len()).sum::<usize>() + self.shared_sums(program)
    }

    /// Where a task keeps the states of each of a program's sums, for one group.
    pub fn sums<'a>(
        &self,
        program: &'a Program,
    ) -> impl Iterator<Item = (&'a Running, Range<usize>)> + use<'a> {
        let (rows, mut end) = (self.group.min(self.rows), 0);
        program.sums.iter().map(move |sums| {
            let start = end;
            end += rows * sums.words();
            (sums, start..end)
        })
    }

    /// The number of those states that each task hands on, after its aggregates' words.
    pub fn shared_sums(&self, program: &Program) -> usize {
        if self.by_columns { self.sums(program).map(|(_, states)| states.len()).sum() } else { 0 }
    }

    /// The number of f64 that those states are packed into.
    pub fn shared_words(&self, program: &Program) -> usize {
        let words = self.shared(program).map(|(sink, states, _)| states.len() * Partial::words(sink.agg));
        words.sum::<usize>() + self.shared_sums(program)
    }
}

/// The size of nearly equal parts of `length` that are about `most` long at most.
pub(crate) fn even_share(length: usize, most: usize, granule: usize) -> usize {
    length.div_ceil(length.div_ceil(most).max(1)).max(1).next_multiple_of(granule)
}

/// The consecutive parts of `range` that are `size` long, but for the last.
pub(crate) fn parts(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let mut start = range.start;
    std::iter::from_fn(move || {
        let part = start..range.end.min(start.saturating_add(size));
        start = part.end;
        (!part.is_empty()).then_some(part)
    })
}
