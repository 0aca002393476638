//! The sizes and placements of random graphs: those at which kernels change, and their neighbours.

use fuselage_ir::{Precision, Storage};
use fuselage_plan::{Layout, PIECE, Placement};

use crate::data::Data;
use crate::random::Random;
use crate::sparse::{Form, Mask, Sparse};

const SMALL: &[usize] = &[1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 10, 12, 13, 15, 16, 17];
const MEDIUM: &[usize] = &[23, 24, 31, 32, 33, 48, 50, 54, 63, 64, 65, 97, 101, 127, 128, 129];
const LARGE: &[usize] =
    &[211, 255, 256, 257, 511, 512, 513, 1000, 1023, 1024, 1025, 2047, 2048, 2049, 4096, 4099];

/// The most cells of a graph's main input.
pub const MAIN_CELLS: usize = 20_000;

/// The most diagonals of a matrix that is stored as a band without being one.
const MAX_DIAGONALS: usize = 300;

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

/// The inner count of a masked product, or the width of a matrix that multiplies a sparse one.
pub fn rank(random: &mut Random) -> usize {
    let class = match random.within(0..=19) {
        0..=4 => &[1],
        5..=11 => SMALL,
        12..=16 => MEDIUM,
        _ => &[211, 256, 511, 512, 513, 600],
    };
    random.pick(class)
}

fn mask(random: &mut Random, cols: usize) -> Mask {
    const P: usize = PIECE as usize;
    let seed = random.bits() % 1_000_000;
    match random.within(0..=19) {
        0 => Mask::Density(seed, random.pick(&[0.0, 1.0])),
        1..=7 => Mask::Density(seed, random.pick(&[0.02, 0.1, 0.3, 0.7])),
        8..=12 => {
            let long = [0, 1, P - 1, P, P + 1, 2 * P - 1, 2 * P, 2 * P + 1, 3 * P + 1, cols];
            let choices = if cols >= P { &long[..] } else { &[0, 0, 1, 2, 3, 5, 8, 31, 32, 33] };
            Mask::Lengths(seed, (0..random.within(1..=5)).map(|_| random.pick(choices)).collect())
        }
        13..=15 => Mask::PowerLaw(seed),
        16..=17 => {
            Mask::Band((0..random.within(1..=6)).map(|_| random.within(0..=24) as isize - 12).collect())
        }
        _ => Mask::Blocks(seed, random.within(1..=5), random.within(1..=5)),
    }
}

/// A sparse input with the values of `data`.
pub fn sparse(random: &mut Random, data: Data, precision: Precision) -> Sparse {
    let mask = mask(random, data.cols);
    let chunk = random.pick(&[1, 2, 3, 4, 8, 32, 32, 64, 128]);
    let form = match (random.within(0..=9), &mask) {
        (0..=3, _) => Form::Csr,
        (4..=5, _) => Form::Sell(chunk, random.pick(&[1, chunk, 4 * chunk])),
        (_, Mask::Band(_)) => Form::Banded,
        (_, &Mask::Blocks(_, height, width)) => Form::Bcsr(height as u32, width as u32),
        (6, _) => Form::Sell(chunk, 8 * chunk),
        (7, _) if data.rows + data.cols <= MAX_DIAGONALS => Form::Banded,
        _ => Form::Bcsr(random.pick(&[1, 2, 3, 4, 7]), random.pick(&[1, 2, 3, 4, 5])),
    };
    Sparse { data, mask, storage: placement(random, precision).storage, wide: random.percent(25), form }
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
