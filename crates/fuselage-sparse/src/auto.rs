//! The choice of a format for a GPU, from the pattern alone.

use std::ops::Range;

use fuselage_plan::{Format, PIECE};

use crate::formats::{banded, sell};
use crate::segments::runs;
use crate::{CsrPattern, Scheme};

/// The most cells for each entry that a format may have.
const MAX_CELLS_PER_ENTRY: f64 = 1.25;
/// SELL gives each row one thread, which suits rows up to this mean length.
const MAX_MEAN_ROW: u64 = 16;
/// So many rows fill a GPU with threads, and may be longer if none is cut into pieces.
const MANY_ROWS: u64 = 1 << 18;
/// A warp.
const CHUNK: u32 = 32;
/// The windows to try. Small ones keep neighbouring rows together, and large ones pad less.
const SIGMAS: [u32; 3] = [1, 256, 4096];

impl Scheme {
    /// The scheme for the transpose of a matrix for which this one was chosen. Even rows say nothing of the
    /// columns, so those are sorted in the largest window.
    pub fn chosen_transposed(self) -> Self {
        Self { sigma: SIGMAS[SIGMAS.len() - 1], ..self.transposed() }
    }

    /// The scheme in which a GPU should multiply fastest: banded if the diagonals are nearly full, else SELL if rows
    /// are short or many, and need little padding, else CSR.
    pub fn choose(csr: &CsrPattern) -> Self {
        if csr.entries() == 0 {
            return Self::default();
        }
        let budget = |entries: u64| (entries as f64 * MAX_CELLS_PER_ENTRY) as u64;
        // The transpose has the same diagonals, each as long as there are columns.
        let most_diagonals = budget(csr.entries()) / csr.rows().max(csr.cols());
        if csr.longest_row() <= most_diagonals && banded::offsets(csr, most_diagonals).is_some() {
            return Self { format: Format::Banded, sigma: 1 };
        }
        let fills_device = csr.rows() >= MANY_ROWS && csr.longest_row() <= PIECE;
        if csr.entries().div_ceil(csr.rows()) > MAX_MEAN_ROW && !fills_device {
            return Self::default();
        }
        let short = |rows: Range<usize>| {
            rows.map(|row| csr.row(row).len() as u64).filter(|&length| length <= PIECE).sum::<u64>()
        };
        let most_cells = budget(runs(csr.rows() as usize, short).sum());
        let countable = if csr.is_wide() { u64::MAX } else { u32::MAX.into() };
        let pads_little = |&sigma: &u32| {
            let cells = sell::order::<u64>(csr, sigma).map(|order| sell::cells(csr, &order, CHUNK));
            cells.is_ok_and(|cells| cells <= most_cells.min(countable).into())
        };
        let sigma = SIGMAS.into_iter().find(pads_little);
        sigma.map_or_else(Self::default, |sigma| Self { format: Format::Sell { chunk: CHUNK }, sigma })
    }
}
