//! The choice of a format for a GPU, from the pattern alone.

use std::ops::Range;

use fuselage_plan::{Format, PIECE};

use crate::formats::{banded, sell};
use crate::segments::runs;
use crate::{CsrPattern, Extent, Result, Scheme};

/// With fewer entries, 100 products save less than the choice and the conversion cost. SELL costs more and saves less.
const MIN_BANDED_ENTRIES: u64 = if cfg!(test) { 1 } else { 1 << 24 };
const MIN_SELL_ENTRIES: u64 = if cfg!(test) { 1 } else { 1 << 25 };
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
    /// are short or many, and need little padding, else CSR. A small matrix stays CSR.
    pub fn choose(csr: &CsrPattern) -> Result<Self> {
        let short = |rows: Range<usize>| {
            rows.map(|row| csr.row(row).len() as u64).filter(|&length| length <= PIECE).sum::<u64>()
        };
        let padding = |chunk, sigma| {
            let cells = sell::cells(csr, &sell::order::<u64>(csr, sigma)?, chunk);
            Ok((cells, runs(csr.rows() as usize, short).sum()))
        };
        Self::choose_by(csr.extent(), &|most| Ok(banded::offsets(csr, most).is_some()), &padding)
    }

    /// The same for a pattern that can tell whether it has at most so many diagonals; and for a chunk and a sigma, how
    /// many cells SELL needs, and how many entries it holds in them.
    pub fn choose_by(
        Extent { rows, cols, entries, longest_row, wide }: Extent,
        has_few_diagonals: &dyn Fn(u64) -> Result<bool>,
        padding: &dyn Fn(u32, u32) -> Result<(u128, u64)>,
    ) -> Result<Self> {
        if entries < MIN_BANDED_ENTRIES {
            return Ok(Self::default());
        }
        let budget = |entries: u64| (entries as f64 * MAX_CELLS_PER_ENTRY) as u64;
        // The transpose has the same diagonals, each as long as there are columns.
        let most_diagonals = budget(entries) / rows.max(cols);
        if longest_row <= most_diagonals && has_few_diagonals(most_diagonals)? {
            return Ok(Self { format: Format::Banded, sigma: 1 });
        }
        let fills_device = rows >= MANY_ROWS && longest_row <= PIECE;
        if entries < MIN_SELL_ENTRIES || entries.div_ceil(rows) > MAX_MEAN_ROW && !fills_device {
            return Ok(Self::default());
        }
        let countable = if wide { u64::MAX } else { u32::MAX.into() };
        for sigma in SIGMAS {
            let (cells, held) = padding(CHUNK, sigma)?;
            if cells <= budget(held).min(countable).into() {
                return Ok(Self { format: Format::Sell { chunk: CHUNK }, sigma });
            }
        }
        Ok(Self::default())
    }
}
