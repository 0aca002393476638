//! The values of a product of two sparse matrices, whose pattern is known.

use fuselage_plan::{Plan, SparseProduct};

use super::{Launches, Source};
use crate::builder::{WARP, text};

const THREADS: u64 = 128;
const REGISTERS: u64 = 56;
/// The fewest lanes that share a row.
const MIN_LANES: u64 = 8;
/// The sums in shared memory for each lane of a row.
const LANE_SUMS: u64 = 16;
/// A block that takes pieces of a long row: its threads, and the sums that it keeps in shared memory.
const PIECE_THREADS: u64 = 256;
const PIECE_SUMS: u64 = 2048;

/// The size of an `fl::Ranges` for a block of so many threads.
pub(super) const fn ranges_bytes(threads: u64) -> u64 {
    12 * threads + 4 * threads / WARP
}

pub(super) fn write(source: &mut Source, plan: &Plan, product: SparseProduct) -> Launches {
    let SparseProduct { left, right, target } = product;
    for (side, buffer) in [("left_", left), ("right_", right), ("", target)] {
        source.set(
            &format!("{side}index"),
            if plan.patterns[buffer.pattern.0].wide { "u64" } else { "unsigned" },
        );
        source.set(&format!("{side}cell"), text::storage(plan.buffers[buffer.values.0].storage));
    }
    // The lanes of a group take the entries of one of the right operand's rows together.
    let lanes = plan.patterns[right.pattern.0].per_row.next_power_of_two().clamp(MIN_LANES, WARP);
    source.set("lanes", lanes);
    source.set("row_sums", lanes * LANE_SUMS);
    source.set("piece_sums", PIECE_SUMS);
    source.part("product.cu", "sparse_products.cuh");
    let cell_bytes = source.real.bytes();
    source.entry("fuselage_product_rows", THREADS, REGISTERS, THREADS * LANE_SUMS * cell_bytes);
    // Each sum has a word by which threads claim it.
    let piece_bytes = ranges_bytes(PIECE_THREADS) + PIECE_SUMS * (4 + cell_bytes);
    source.entry("fuselage_product_pieces", PIECE_THREADS, 48, piece_bytes);

    let rows = plan.patterns[target.pattern.0].shape.rows;
    Launches::new(move |frame, sequence| {
        let arrays = [left, right, target].map(|buffer| {
            let pattern = frame.patterns[buffer.pattern.0];
            [pattern.starts, pattern.columns, frame.memory[buffer.values.0].address]
        });
        let (arrays, rows, result) =
            (arrays.as_flattened(), frame.count(rows), frame.patterns[target.pattern.0]);
        sequence.push("fuselage_product_rows", rows.div_ceil(THREADS / lanes), &[arrays, &[rows]].concat());
        sequence.push("fuselage_product_pieces", result.piece_count, &[arrays, &[result.pieces]].concat());
    })
}
