//! A kernel as plain data: its source, and how to launch it for any row count.

use fuselage_ir::{Dim, InputId};
use fuselage_plan::{Draw, FaultId, FormulaId, Frame, PatternId, View};

use crate::builder::Field;
use crate::routines::{Launches, Sequence};

/// Partial results are merged early enough to fit in this much scratch memory.
const SCRATCH_BYTES: u64 = 32 << 20;
/// The most rows that a thread sums in the program's type before its sum is widened, while scratch memory lasts.
const MAX_RUN_ROWS: u64 = 512;
/// Work that the blocks cannot share evenly is cut this many times finer than the grid.
const WAVES: u64 = 4;
/// The same for the parts of long rows, whose partial results cost next to nothing.
const ROW_WAVES: u64 = 16;
/// Each such part ends in a merge across its block, so beyond one wave it keeps at least so many spans.
const MIN_PART_SPANS: u64 = 4;
/// Strips of columns are cut into more parts if more of the device would be idle, and each part keeps enough rows.
const MAX_IDLE_PERCENT: u64 = 40;
const MIN_PART_ROWS: u64 = 64;
/// The tiles that a block could do in the time in which it starts and ends a band.
const BAND_SETUP_TILES: u64 = 3;
/// A kernel counts the columns of a band's part in an `int`.
const MAX_BAND_PART: u64 = 1 << 30;
/// The most cells or entries of a kernel that is started early. The blocks of a longer one would gather on the
/// multiprocessors that are free first.
const MAX_BRIEF_CELLS: u64 = 1 << 21;
const MAX_BLOCKS: u64 = i32::MAX as u64;

/// The source and launch recipe of one operator.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// A C identifier that says what the kernel is. Different kernels may share one.
    pub name: String,
    /// CUDA C++ that includes only the generator's headers.
    pub source: String,
    /// The entry points. Those of a fused operator stand in the order in which they run, and take the same parameters.
    pub passes: Vec<Pass>,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) recipe: Recipe,
}

/// How the launches follow from a call.
#[derive(Clone, Debug)]
pub(crate) enum Recipe {
    /// Those of a fused operator.
    Grid(Grid),
    /// Those of a routine, with the keys that a block of its sort takes.
    Sequence { launches: Launches, sort_tile: u64 },
}

/// One `extern "C"` entry point of a kernel. Grids and blocks have one dimension.
#[derive(Clone, Debug)]
pub struct Pass {
    /// The function's name.
    pub entry: String,
    /// Threads in a block.
    pub threads: u32,
    /// Blocks in a cluster. The source states it, so a launch need not.
    pub cluster: u32,
    /// The part of a multiprocessor's shared memory that its blocks need. The rest is better used as cache.
    pub shared_percent: u32,
    /// Dynamic shared memory for a block. It may exceed the 48 KiB that a function has without asking.
    pub shared_bytes: u32,
    /// Whether it waits for the earlier kernels of its stream itself, and so may be started before they end.
    pub starts_early: bool,
}

/// What a kernel asks of the device. Each count is the greatest among its passes.
#[derive(Clone, Copy, Debug)]
pub struct Resources {
    /// The template file that it is made from.
    pub template: &'static str,
    /// Shared memory for a block.
    pub shared_bytes: u64,
    /// Threads in a block.
    pub threads: u64,
    /// Blocks in a cluster.
    pub cluster: u64,
    /// The size of its parameters.
    pub parameter_bytes: u64,
}

/// The sizes of a kernel's launches in one call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// The blocks of each pass. A pass with 0 is not launched.
    pub blocks: [u32; 3],
    /// The device memory that the passes share, aligned to 16. Its content on entry does not matter.
    pub scratch_bytes: u64,
    /// Whether its passes are so short that they gain by [starting early](Pass::starts_early).
    pub is_brief: bool,
    /// The blocks of the main pass.
    main_blocks: u64,
    /// Into how many parts the main pass cuts each row or column.
    parts: u64,
}

/// The source of one parameter's value.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Parameter {
    Address(View),
    RowStride(View),
    ColumnStride(View),
    Number(InputId),
    Count(Dim),
    Pattern(PatternId, Field),
    /// The value of a formula, as a double and as a count.
    Formula(FormulaId),
    Whole(FormulaId),
    Key(Draw),
    FaultRecord,
    FaultNumber(FaultId),
    Scratch,
    Blocks,
    Parts,
}

/// How the work of a kernel is shared out among blocks.
#[derive(Clone, Debug)]
pub(crate) struct Grid {
    pub rows: Dim,
    pub cols: Dim,
    /// The pattern whose entries it walks, if it walks no cells.
    pub pattern: Option<PatternId>,
    pub items: Items,
    /// The blocks that fit on one multiprocessor.
    pub resident: u64,
    /// Whether blocks are persistent: each loops over many items, rather than taking one.
    pub persistent: bool,
    pub partials: Vec<Partials>,
    pub pieces: Option<PiecePass>,
    /// The scratch memory for one piece.
    pub piece_bytes: u64,
}

/// A pass before the main one, in which each group of lanes takes one piece of a long row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PiecePass {
    pub pattern: PatternId,
    pub threads: u64,
    pub lanes: u64,
}

/// The items of work that a block loops over.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Items {
    /// So many cells at a time, with no regard to rows.
    Flat { cells: u64 },
    /// So many whole rows at a time, of which a thread sees `turns`.
    Rows { rows: u64, turns: u64 },
    /// A share of one row, which a cluster of so many blocks holds.
    ClusterRows { blocks: u64 },
    /// A part of one row: every `parts`-th span of this width.
    RowParts { span: u64 },
    /// One row, for which a block has so much scratch memory of its own.
    WholeRows { scratch_bytes: u64 },
    /// A part of a strip of this width: every `parts`-th row.
    StripParts { span: u64 },
    /// A rectangle.
    Tiles { rows: u64, cols: u64 },
    /// A part of a band of so many rows: a run of tiles of this width.
    Bands { rows: u64, cols: u64 },
}

impl Items {
    /// The blocks in a cluster of the main pass.
    pub fn cluster(self) -> u64 {
        if let Self::ClusterRows { blocks } = self { blocks } else { 1 }
    }
}

/// Into how many parts to cut each strip, on a device that runs `full` blocks at once. Each part costs a row of partial
/// results, so the parts make one wave of blocks, unless that leaves nearly half of the device idle.
fn filling_parts(strips: u64, rows: u64, full: u64) -> u64 {
    let idle_percent = |&parts: &u64| 100 - 100 * strips * parts / (strips * parts).next_multiple_of(full);
    let once = (full / strips).max(1);
    let more = if idle_percent(&once) > MAX_IDLE_PERCENT { 2 } else { 0 };
    let long_enough = (once..=once + more).filter(|parts| rows / parts >= MIN_PART_ROWS);
    long_enough.min_by_key(idle_percent).unwrap_or(once)
}

/// The parts of each band, at most `most`, with which blocks finish soonest on a device that holds `full` of them.
fn band_parts(bands: u64, tiles: u64, full: u64, most: u64) -> u64 {
    let time = |&parts: &u64| {
        let setup = if parts == 1 { BAND_SETUP_TILES } else { 2 * BAND_SETUP_TILES };
        (bands * parts).div_ceil(full).saturating_mul(tiles.div_ceil(parts) + setup)
    };
    let counts = (1..=8).chain([full / bands]).map(|parts| parts.clamp(1, most.min(tiles)));
    counts.min_by_key(time).unwrap_or(1)
}

/// The partial results of one aggregate.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Partials {
    /// The number of its runs of values, and the values in each.
    pub values: (Dim, u64),
    pub state_bytes: u64,
    /// Whether each block leaves a part of each value; else there are `Launch::parts` of them.
    pub per_block: bool,
}

impl Kernel {
    /// The source without its opening comment. Kernels with equal code are the same machine code.
    pub fn code(&self) -> &str {
        let comment = self.source.split_inclusive('\n').take_while(|line| line.starts_with("//"));
        &self.source[comment.map(str::len).sum()..]
    }

    /// The launches of a routine for a call, on a device with so many multiprocessors. None for a fused operator.
    pub fn sequence(&self, frame: &Frame, multiprocessors: u32, scratch: u64) -> Option<Sequence> {
        let Recipe::Sequence { launches: Launches(add), .. } = &self.recipe else { return None };
        let mut sequence = Sequence::new(self, multiprocessors, scratch);
        add(frame, &mut sequence);
        Some(sequence)
    }

    /// The sizes of a fused operator's launches for a call, on a device with so many multiprocessors. Addresses play no part.
    pub fn launch(&self, frame: &Frame, multiprocessors: u32) -> Launch {
        let arguments = frame.arguments;
        let Recipe::Grid(grid) = &self.recipe else { unreachable!("a routine has a sequence instead") };
        let (rows, cols) = (grid.rows.of(arguments), grid.cols.of(arguments));
        let full = u64::from(multiprocessors) * grid.resident;
        let values = |partials: &Partials| partials.values.0.of(arguments) * partials.values.1;
        let bytes = |per_block: bool| -> u64 {
            let partials = grid.partials.iter().filter(|partials| partials.per_block == per_block);
            partials.map(|partials| values(partials) * partials.state_bytes).sum()
        };
        let (block_bytes, part_bytes) = (bytes(true), bytes(false));
        let max_parts = (SCRATCH_BYTES / part_bytes.max(1)).max(1);

        let (items, parts, wanted) = match grid.items {
            Items::Flat { cells } => ((rows * cols).div_ceil(cells), 1, full),
            Items::Rows { rows: tile, turns } => {
                let tiles = rows.div_ceil(tile);
                (tiles, 1, (tiles * turns).div_ceil(MAX_RUN_ROWS).next_multiple_of(full))
            }
            // Clusters leave some multiprocessors out, so no count of them is known to fill the device.
            Items::ClusterRows { blocks } => (rows * blocks, 1, MAX_BLOCKS),
            Items::RowParts { span } => {
                let worthwhile = (cols / span / MIN_PART_SPANS).max(full.div_ceil(rows));
                let enough = if grid.partials.is_empty() {
                    u64::MAX
                } else {
                    (ROW_WAVES * full).div_ceil(rows).min(worthwhile)
                };
                let parts = cols.div_ceil(span).min(enough).min(max_parts);
                (rows * parts, parts, WAVES * full)
            }
            Items::WholeRows { scratch_bytes } => {
                (rows, 1, (SCRATCH_BYTES / scratch_bytes.max(1)).clamp(1, WAVES * full))
            }
            Items::StripParts { span } => {
                let strips = cols.div_ceil(span);
                let multiple = filling_parts(strips, rows, full);
                let parts = rows.div_ceil(MAX_RUN_ROWS).next_multiple_of(multiple).min(rows).min(max_parts);
                (strips * parts, parts, WAVES * full)
            }
            Items::Tiles { rows: down, cols: across } => {
                (rows.div_ceil(down) * cols.div_ceil(across), 1, full)
            }
            Items::Bands { rows: down, cols: across } => {
                let bands = rows.div_ceil(down);
                let parts = band_parts(bands, cols.div_ceil(across), full, max_parts)
                    .max(cols.div_ceil(MAX_BAND_PART));
                (bands * parts, parts, full)
            }
        };
        let fitting = (SCRATCH_BYTES / block_bytes.max(1)).max(1);
        let max_blocks = if fitting > full { fitting / full * full } else { fitting };
        let blocks = items.min(if grid.persistent { wanted.min(max_blocks) } else { MAX_BLOCKS });
        let blocks = blocks - blocks % grid.items.cluster();

        let waiting = |count: u64, bytes: u64| if count > 1 { count * bytes } else { 0 };
        let scratch_bytes = waiting(blocks, block_bytes) + waiting(parts, part_bytes);
        let finishers = grid.partials.iter().map(|partials| values(partials).div_ceil(4)).sum::<u64>();
        let finishers = if scratch_bytes == 0 { 0 } else { finishers.min(8 * u64::from(multiprocessors)) };
        let (passes, piece_bytes) = match grid.pieces {
            Some(PiecePass { pattern, threads, lanes }) => {
                let memory = &frame.patterns[pattern.0];
                let piece_blocks = memory.piece_count.div_ceil(threads / lanes);
                ([piece_blocks, blocks, finishers], Field::Slots.of(memory) * grid.piece_bytes)
            }
            None => ([blocks, finishers, 0], 0),
        };
        let own_bytes = if let Items::WholeRows { scratch_bytes } = grid.items { scratch_bytes } else { 0 };
        let scratch_bytes = scratch_bytes + piece_bytes + blocks * own_bytes;
        let cells = grid.pattern.map_or(rows.saturating_mul(cols), |id| rows + frame.patterns[id.0].entries);
        let (main_blocks, is_brief) = (blocks, cells <= MAX_BRIEF_CELLS);
        Launch { blocks: passes.map(|blocks| blocks as u32), scratch_bytes, is_brief, main_blocks, parts }
    }

    /// The parameters of every pass. Each is 8 bytes: an address, an unsigned count or the bits of a double.
    pub fn parameters<'a>(
        &'a self,
        frame: &'a Frame,
        launch: &'a Launch,
        scratch: u64,
    ) -> impl Iterator<Item = u64> + 'a {
        self.parameters.iter().map(move |parameter| parameter.value(frame, launch, scratch))
    }
}

impl Parameter {
    pub fn value(&self, frame: &Frame, launch: &Launch, scratch: u64) -> u64 {
        match self {
            Parameter::Address(view) => frame.locate(view).address,
            Parameter::RowStride(view) => frame.locate(view).row_stride,
            Parameter::ColumnStride(view) => frame.locate(view).col_stride,
            Parameter::Number(input) => frame.number(*input).to_bits(),
            Parameter::Count(dim) => frame.count(*dim),
            Parameter::Formula(formula) => frame.value(*formula).to_bits(),
            Parameter::Whole(formula) => frame.value(*formula) as u64,
            Parameter::Key(draw) => frame.key(draw),
            Parameter::FaultRecord => frame.faults.record,
            Parameter::FaultNumber(fault) => frame.fault_number(*fault),
            Parameter::Scratch => scratch,
            Parameter::Blocks => launch.main_blocks,
            Parameter::Pattern(pattern, field) => field.of(&frame.patterns[pattern.0]),
            Parameter::Parts => launch.parts,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::filling_parts;

    #[test]
    fn strips_are_cut_further_only_if_they_are_long_and_leave_much_idle() {
        let parts = |strips, rows| filling_parts(strips, rows, 400);
        assert_eq!([13, 200, 201, 260, 410, 4000].map(|strips| parts(strips, 1000)), [30, 2, 3, 1, 3, 1]);
        assert_eq!([0, 1, 191, 192].map(|rows| parts(201, rows)), [1, 1, 1, 3]);
    }
}
