//! Converts patterns and values to the second formats that [`Format`] describes.

pub(crate) mod banded;
mod bcsr;
pub(crate) mod sell;

use fuselage_plan::Format;

use crate::error::require;
use crate::segments::tabulate;
use crate::{CsrPattern, Error, Index, Indices, Number, Result, memory, zeroed};

/// The size of the widest value.
const CELL_BYTES: u128 = 8;

/// A format, with the setting that only its conversion needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scheme {
    /// The format.
    pub format: Format,
    /// The rows of a window in which SELL sorts: 1, or a multiple of its chunk. Other formats ignore it.
    pub sigma: u32,
}

impl Default for Scheme {
    fn default() -> Self {
        Self { format: Format::Csr, sigma: 1 }
    }
}

impl Scheme {
    /// Fails unless the sizes describe a format.
    pub fn check(self) -> Result<()> {
        match self.format {
            Format::Sell { chunk } => {
                let sigma = self.sigma;
                require!(chunk > 0, "a chunk of the format sell needs at least one row");
                require!(
                    sigma == 1 || (sigma > 0 && sigma.is_multiple_of(chunk)),
                    "sigma must be 1 or a positive multiple of the chunk's {chunk} rows, but it is {sigma}"
                );
            }
            Format::Bcsr { height, width } => {
                require!(height > 0 && width > 0, "a block of {height} x {width} has no cells");
            }
            Format::Csr | Format::Banded => {}
        }
        Ok(())
    }

    /// The scheme in which the transpose is kept.
    pub fn transposed(self) -> Self {
        Self { format: self.format.transposed(), ..self }
    }
}

/// A pattern in a second format. Arrays that the format lacks are empty.
#[derive(Clone, Debug, Default)]
pub struct Formatted {
    /// Where each chunk, or each row of blocks, starts, and then the end.
    pub starts: Indices,
    /// The columns, the columns of blocks, or the offsets of the diagonals.
    pub columns: Indices,
    /// The row in each slot. There are as many slots as rows.
    pub order: Indices,
    /// The entries in each slot.
    pub lengths: Indices,
    /// The number of diagonals.
    pub diagonals: u64,
    /// The number of values, with the padding.
    pub cells: u64,
    format: Format,
}

impl Formatted {
    /// Converts a pattern. The arrays have its width of index.
    pub fn new(csr: &CsrPattern, scheme: Scheme) -> Result<Self> {
        scheme.check()?;
        let arrays = if csr.is_wide() { convert::<u64>(csr, scheme) } else { convert::<u32>(csr, scheme) };
        Ok(Self { format: scheme.format, ..arrays? })
    }

    /// The values of `csr`, which this was made from, in this format.
    pub fn arrange<T: Number>(&self, csr: &CsrPattern, values: &[T]) -> Result<Vec<T>> {
        let padded = || zeroed::<T>(self.cells);
        Ok(match self.format {
            Format::Csr => tabulate(values.len(), |entry| values[entry])?,
            Format::Sell { chunk } => sell::spread(self, csr, chunk, values, padded()?),
            Format::Bcsr { height, width } => bcsr::spread(self, csr, (height, width), values, padded()?),
            Format::Banded => banded::spread(self, csr, values, padded()?),
        })
    }
}

fn convert<I: Index>(csr: &CsrPattern, scheme: Scheme) -> Result<Formatted> {
    match scheme.format {
        Format::Csr => Ok(Formatted { cells: csr.entries(), ..Formatted::default() }),
        Format::Sell { chunk } => sell::convert::<I>(csr, chunk, scheme.sigma),
        Format::Bcsr { height, width } => bcsr::convert::<I>(csr, height, width),
        Format::Banded => banded::convert(csr),
    }
}

/// A format's number of cells, if the host can hold them.
fn checked_cells(format: &'static str, csr: &CsrPattern, cells: u128) -> Result<u64> {
    if memory::fits(cells.saturating_mul(CELL_BYTES)) {
        return Ok(cells as u64);
    }
    Err(Error::Padding { format, entries: csr.entries(), cells, place: "memory" })
}
