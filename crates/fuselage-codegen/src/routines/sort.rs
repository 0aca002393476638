//! The stable radix sort of `sort.cuh`.

use std::ops::Range;

use fuselage_ir::Dim;
use fuselage_plan::{Plan, RoutineCall, Strided};

use super::scan::Scan;
use super::{Launches, Sequence, Source, Unsigned};

/// As in `keys.cuh`.
pub(super) const DIGIT_BITS: u32 = 8;
pub(super) const DIGITS: u64 = 1 << DIGIT_BITS;
/// So many keys are sorted in one launch, by comparing all pairs.
const FEW: u64 = 2048;
const FEW_THREADS: u64 = 256;
/// Positions are u32, and the last tile is filled up.
pub const MAX_KEYS: u64 = (1 << 32) - (1 << 16);

/// One sort of keys with a u32 payload. Equal keys keep their order. The results overlap no input.
#[derive(Clone, Debug, Default)]
pub struct Sort {
    /// The address of the keys.
    pub keys: u64,
    /// The address of their payloads. Without it, each has its position, from 0.
    pub payload: Option<u64>,
    /// The number of keys, which is under 2^32 - 2^16.
    pub count: u64,
    /// The bits that decide the order. Each 8 of them take a pass.
    pub bits: Range<u32>,
    /// Where the sorted keys go, if they are wanted.
    pub sorted_keys: Option<u64>,
    /// Where their payloads go, if they are wanted.
    pub sorted_payload: Option<u64>,
}

/// How the first pass reads and the last one writes, if not packed unsigned numbers.
#[derive(Clone, Copy, Default)]
pub(super) struct Ends {
    /// If the keys are floating-point numbers, the cells from one to the next.
    pub number_stride: Option<u64>,
    /// If the payloads are written as floating-point positions from 1, the size of one and the cells to the next.
    pub positions: Option<(u64, u64)>,
}

/// The threads of a block, and the keys that each holds. A larger tile writes longer runs, so the first that fits is taken.
const TILES: [(u64, u64); 3] = [(512, 16), (256, 16), (256, 12)];

/// Whether a row count is at most [`FEW`] in every call of the plan.
pub(super) fn is_few(plan: &Plan, rows: Dim) -> bool {
    plan.is_few(rows) || rows.fixed().is_some_and(|rows| rows <= FEW)
}

/// Adds the entry points. If the keys are always `few`, one short one does.
pub(super) fn write(source: &mut Source, key: Unsigned, few: bool) {
    source.set("key", key.c_type());
    source.entry("fuselage_sort_few", FEW_THREADS, 32, 0);
    if !few {
        let shared_bytes =
            |(threads, items): (u64, u64)| threads / 4 + 4 * DIGITS + threads * items * (key.bytes() + 4);
        let fitting = TILES.into_iter().find(|&tile| shared_bytes(tile) <= source.limits.block_shared_bytes);
        let (threads, items) = fitting.expect("every GPU holds the smallest tile");
        source.sort_tile = threads * items;
        Scan::write_unsigned(source, Unsigned::U32);
        source.set("sort_items", items);
        source.entry("fuselage_sort_count", threads, 16 + items * key.bytes() / 4, 4 * DIGITS);
        source.entry("fuselage_sort", threads, 64, shared_bytes((threads, items)));
    }
    source.part("sort.cu", "sort.cuh");
}

impl Sequence {
    /// Adds a sort. Its kernel is [`Module::Sort`](crate::Module::Sort) of the keys' type.
    pub fn sort(&mut self, key: Unsigned, sort: &Sort) {
        self.sort_between(key, sort, Ends::default());
    }

    pub(super) fn sort_between(&mut self, key: Unsigned, sort: &Sort, ends: Ends) {
        let (count, bits) = (sort.count, sort.bits.len() as u32);
        if count > MAX_KEYS {
            return self.refuse(format!("a GPU sorts at most {MAX_KEYS} keys at once, not {count}"));
        }
        assert!(u64::from(sort.bits.end) <= 8 * key.bytes(), "the keys have no bit {}", sort.bits.end - 1);
        let mask = |bits: u32| u64::MAX.checked_shr(u64::BITS - bits).unwrap_or(0);
        let start = if bits == 0 { 0 } else { sort.bits.start };
        let numbers = ends.number_stride.is_some().into();
        let mut input = [sort.keys, ends.number_stride.unwrap_or(1), numbers, sort.payload.unwrap_or(0)];
        let (position_bytes, position_stride) = ends.positions.unwrap_or((0, 1));
        let last = [
            sort.sorted_keys.unwrap_or(0),
            sort.sorted_payload.unwrap_or(0),
            position_bytes,
            position_stride,
        ];
        if count <= FEW {
            let parameters = [&input[..], &[count, start.into(), mask(bits)], &last, &[0]].concat();
            return self.push("fuselage_sort_few", count.div_ceil(FEW_THREADS / 32), &parameters);
        }

        let (passes, tiles) = (bits.div_ceil(DIGIT_BITS).max(1), count.div_ceil(self.sort_tile));
        let counts = self.reserve(4 * tiles * DIGITS);
        // The passes write to two pairs of arrays in turn. The results serve as one of them where they can.
        let spares = [1, 2].map(|from_end: u32| {
            let mut array = |result: Option<u64>, bytes: u64| match result {
                Some(result) if from_end == 2 => result,
                _ => self.reserve(if passes > from_end { count * bytes } else { 0 }),
            };
            let keys = array(sort.sorted_keys, key.bytes());
            [
                keys,
                sort.sorted_payload.map_or(0, |result| array((position_stride == 1).then_some(result), 4)),
                0,
                0,
            ]
        });
        for pass in 0..passes {
            let [low, high] = [pass, pass + 1].map(|pass| bits * pass / passes);
            let output = if pass + 1 == passes { last } else { spares[(passes - pass) as usize % 2] };
            let digits = 1 << (high - low);
            let parameters =
                [&input[..], &[count, (start + low).into(), digits - 1], &output, &[counts]].concat();
            self.push("fuselage_sort_count", tiles, &parameters);
            let matrix = Strided { address: counts, row_stride: digits, col_stride: 1 };
            Scan::of_unsigned(Unsigned::U32).launch(self, [matrix; 2], (tiles, digits), false);
            self.push("fuselage_sort", tiles, &parameters);
            input = [output[0], 1, 0, output[1]];
        }
    }
}

/// The positions that sort a column.
pub(super) fn order(source: &mut Source, plan: &Plan, call: &RoutineCall) -> Launches {
    let (column, target, key) = (call.operands[0], call.target, Unsigned::as_wide_as(source.real));
    let position_bytes = plan.buffers[target.buffer.0].storage.bytes();
    write(source, key, is_few(plan, column.shape.rows));
    Launches::new(move |frame, sequence| {
        let (from, to) = (frame.locate(&column), frame.locate(&target));
        let sort = Sort {
            keys: from.address,
            count: frame.count(column.shape.rows),
            bits: 0..8 * key.bytes() as u32,
            sorted_payload: Some(to.address),
            ..Sort::default()
        };
        let ends =
            Ends { number_stride: Some(from.row_stride), positions: Some((position_bytes, to.row_stride)) };
        sequence.sort_between(key, &sort, ends);
    })
}
