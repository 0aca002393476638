//! The sizes and placements of random graphs: those at which kernels change, and their neighbours.

use fuselage_ir::{Precision, Storage};
use fuselage_plan::{Layout, Placement};

use crate::random::Random;

const SMALL: &[usize] = &[1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 10, 12, 13, 15, 16, 17];
const MEDIUM: &[usize] = &[23, 24, 31, 32, 33, 48, 50, 54, 63, 64, 65, 97, 101, 127, 128, 129];
const LARGE: &[usize] =
    &[211, 255, 256, 257, 511, 512, 513, 1000, 1023, 1024, 1025, 2047, 2048, 2049, 4096, 4099];

/// The most cells of a graph's main input.
pub const MAIN_CELLS: usize = 20_000;

/// A row or column count of at most `limit`.
pub fn count(random: &mut Random, limit: usize) -> usize {
    loop {
        let class = match random.within(0..=39) {
            0 => &[0],
            1..=17 => SMALL,
            18..=31 => MEDIUM,
            _ => LARGE,
        };
        let count = random.pick(class);
        if count <= limit {
            return count;
        }
    }
}

/// The width of a side input.
pub fn side_width(random: &mut Random) -> usize {
    let class = if random.percent(90) { SMALL } else { MEDIUM };
    random.pick(class)
}

/// The placement of an output.
pub fn target(random: &mut Random, precision: Precision) -> Placement {
    let layout = if random.percent(75) {
        Layout::Packed
    } else {
        random.pick(&[Layout::Pitched, Layout::ColumnMajor])
    };
    Placement { storage: precision.storage(), layout, aligned: random.percent(85) }
}

/// The placement of an input.
pub fn placement(random: &mut Random, precision: Precision) -> Placement {
    let placement = target(random, precision);
    if random.percent(80) {
        return placement;
    }
    Placement {
        storage: random.pick(&[Storage::F64, Storage::F32, Storage::F16, Storage::Bf16]),
        ..placement
    }
}
