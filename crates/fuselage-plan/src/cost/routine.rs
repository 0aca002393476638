//! What routines cost beyond reading their operands and writing their result once.

use fuselage_ir::{Routine, any_quantile};

use super::{Cost, Sizes};
use crate::{Fused, RoutineCall};

/// A pass of a sort takes this many bits of the keys.
const DIGIT_BITS: f64 = 8.0;

/// A radix sort of keys with a 4-byte payload. A pass reads the keys twice, and moves both.
fn sort(keys: f64, key_bytes: f64, bits: f64) -> Cost {
    let moved = keys * (bits / DIGIT_BITS).ceil().max(1.0);
    let (loaded_bytes, stored_bytes) = (moved * (2.0 * key_bytes + 4.0), moved * (key_bytes + 4.0));
    Cost { loaded_bytes, stored_bytes, ..Cost::of_cells(moved, 60) }
}

impl Sizes<'_> {
    pub(super) fn routine(&self, call: &RoutineCall) -> Cost {
        let (cells, cell_bytes) =
            (self.cells(&call.operands[0]), self.plan.precision.storage().bytes() as f64);
        match call.routine {
            Routine::Cumsum | Routine::Cumprod | Routine::Cummin | Routine::Cummax => {
                Cost::of_cells(cells, 1)
            }
            Routine::Kept => {
                Cost { loaded_bytes: 8.0 * cells, stored_bytes: 8.0 * cells, ..Cost::of_cells(cells, 1) }
            }
            Routine::Lu | Routine::Inverse | Routine::LogDet => Cost::of_product(cells.powf(1.5) / 3.0),
            Routine::Cholesky => Cost::of_product(cells.powf(1.5) / 6.0),
            Routine::LuSolve { .. } | Routine::Solve => {
                Cost::of_product(cells.sqrt() * self.cells(&call.target))
            }
            Routine::Eigen | Routine::EigenValues | Routine::EigenVectors => {
                Cost::of_product(4.0 * cells.powf(1.5))
            }
            Routine::Order => sort(cells, cell_bytes, 8.0 * cell_bytes),
            // One pass for each byte of the keys.
            any_quantile!() => Cost {
                loaded_bytes: (cell_bytes - 1.0) * cells * cell_bytes,
                ..Cost::of_cells(cell_bytes * cells, 12)
            },
            Routine::Grouping(groups) => {
                sort(self.count(call.target.shape.rows), 4.0, self.count(groups).log2())
            }
            Routine::EntrySums => sort(cells, 4.0, self.cells(&call.target).log2()),
            Routine::GroupSums => {
                let sums =
                    |fused: &Fused| Cost::of_cells(self.count(fused.rows) * self.count(fused.width()), 1);
                call.cellwise.iter().flat_map(|fused| [self.arithmetic(fused), sums(fused)]).sum()
            }
        }
    }
}
