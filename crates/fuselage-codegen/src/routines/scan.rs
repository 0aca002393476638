//! The scan of `scan.cuh`: running totals down columns.

use fuselage_ir::Routine;
use fuselage_plan::{Plan, RoutineCall, Strided};

use super::sort::MAX_KEYS;
use super::{Launches, Sequence, Source, Unsigned};
use crate::builder::text;

const THREADS: u64 = 256;
const REGISTERS: u64 = 40;
/// The widest strip whose columns each have threads enough to read a level of the tree at once.
const MAX_TALL_WIDTH: u64 = 32;
/// The tree's first words hold the count of the tiles that have been handed out.
const TICKET_WORDS: u64 = 2;

/// The sizes of a scan's rule.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scan {
    pub cell_bytes: u64,
    pub state_words: u64,
}

impl Scan {
    pub fn of_unsigned(cell: Unsigned) -> Self {
        Self { cell_bytes: cell.bytes(), state_words: 1 }
    }

    /// Adds the entry points for sums of whole numbers.
    pub fn write_unsigned(source: &mut Source, cell: Unsigned) {
        Self::of_unsigned(cell).write(source, &format!("fl::RunningSum<{}, u64>", cell.c_type()));
    }

    /// The rows that a thread adds up.
    fn run(self) -> u64 {
        128 / self.cell_bytes + 1
    }

    /// Adds the entry points.
    pub fn write(self, source: &mut Source, rule: &str) {
        source.fill();
        source.set("rule", rule);
        source.part("scan.cu", "scan.cuh");
        source.entry(
            "fuselage_scan",
            THREADS,
            REGISTERS,
            THREADS * (self.run() * self.cell_bytes + 8 * self.state_words),
        );
    }

    /// Adds the launches for a matrix of this shape. `to` may be `from`.
    pub fn launch(
        self,
        sequence: &mut Sequence,
        [from, to]: [Strided; 2],
        (rows, cols): (u64, u64),
        exclusive: bool,
    ) {
        if rows == 0 || cols == 0 {
            return;
        }
        let strips = cols.div_ceil(MAX_TALL_WIDTH.max(THREADS / rows.div_ceil(self.run())));
        let width = cols.div_ceil(strips);
        let tiles = rows.div_ceil(THREADS / width * self.run());
        // Each level of the tree is at most an eighth of the one below.
        let words = TICKET_WORDS + (tiles + tiles / 7) * cols * self.state_words;
        let tree = if tiles > 1 { sequence.filled(words, u64::MAX) } else { 0 };
        let places = [from, to].map(|place| [place.address, place.row_stride, place.col_stride]);
        let parameters = [places.as_flattened(), &[rows, cols, width, exclusive.into(), tree]].concat();
        sequence.push("fuselage_scan", tiles * cols.div_ceil(width), &parameters);
    }
}

impl Sequence {
    /// Adds a scan that sets each of `count` numbers at `to` to the sum of those before it at `from`. The two may be the
    /// same, and no sum may reach 2^63 or leave the type. Its kernel is [`Module::Scan`](crate::Module::Scan) of
    /// that type; for u32, that of any sort does too.
    pub fn exclusive_scan(&mut self, cell: Unsigned, [from, to]: [u64; 2], count: u64) {
        let columns = [from, to].map(|address| Strided { address, row_stride: 1, col_stride: 0 });
        Scan::of_unsigned(cell).launch(self, columns, (count, 1), true);
    }
}

/// `cumsum` and its like.
pub(super) fn cumulate(source: &mut Source, call: &RoutineCall) -> Launches {
    let (rule, state_words) = match call.routine {
        Routine::Cumprod => ("fl::RunningProduct<real>", 2),
        Routine::Cummin => ("fl::RunningExtreme<real, false>", 1),
        Routine::Cummax => ("fl::RunningExtreme<real, true>", 1),
        _ => ("fl::RunningSum<real, double>", 1),
    };
    let (scan, from, to) =
        (Scan { cell_bytes: source.real.bytes(), state_words }, call.operands[0], call.target);
    scan.write(source, rule);
    Launches::new(move |frame, sequence| {
        let shape = (frame.count(from.shape.rows), frame.count(from.shape.cols));
        scan.launch(sequence, [frame.locate(&from), frame.locate(&to)], shape, false);
    })
}

/// The positions that `removeEmpty` keeps. A scan of the mask gives each its place.
pub(super) fn kept(source: &mut Source, plan: &Plan, call: &RoutineCall) -> Launches {
    let (mask, target) = (call.operands[0], call.target);
    Scan::write_unsigned(source, Unsigned::U32);
    source.set("position", text::storage(plan.buffers[target.buffer.0].storage));
    source.part("positions.cu", "numbers.cuh");
    source.entry("fuselage_mark", THREADS, 32, 0);
    source.entry("fuselage_positions", THREADS, 32, 0);
    Launches::new(move |frame, sequence| {
        let ([from, to], cells) =
            ([mask, target].map(|view| frame.locate(&view)), frame.count(mask.shape.rows));
        if cells > MAX_KEYS {
            return sequence.refuse(format!(
                "`removeEmpty` on a GPU takes at most {MAX_KEYS} rows or columns, not {cells}"
            ));
        }
        let (places, blocks) = (sequence.reserve(4 * (cells + 1)), (cells + 1).div_ceil(THREADS));
        sequence.push("fuselage_mark", blocks, &[from.address, from.row_stride, cells, places]);
        sequence.exclusive_scan(Unsigned::U32, [places; 2], cells + 1);
        sequence.push(
            "fuselage_positions",
            blocks,
            &[places, cells, to.address, to.row_stride, frame.count(target.shape.rows)],
        );
    })
}
