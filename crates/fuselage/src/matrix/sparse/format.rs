//! The caller's choice of a storage format, and its spelling.

use std::fmt;
use std::str::FromStr;

use fuselage_plan::Format as Planned;
use fuselage_sparse::Scheme;

use crate::{Error, Result};

/// The chunk of `sell` without sizes: a warp.
const USUAL_CHUNK: u32 = 32;
/// The chunks in a window of `sell` without a sigma.
const USUAL_WINDOW_CHUNKS: u32 = 32;
/// The side of a block of `bcsr` without sizes.
const USUAL_BLOCK: u32 = 2;

/// How a sparse matrix is stored for products, beside its compressed rows. It never changes a matrix's cells.
///
/// It is written `auto`, `csr`, `sell`, `sell:C`, `sell:C:SIGMA`, `bcsr`, `bcsr:HxW` or `banded`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// The engine chooses from the pattern.
    #[default]
    Auto,
    /// Compressed rows alone.
    Csr,
    /// SELL-C-sigma: chunks of rows that are stored by columns.
    Sell {
        /// C, the rows of a chunk.
        chunk: u32,
        /// The rows of a window in which rows are sorted by length: 1, or a multiple of `chunk`.
        sigma: u32,
    },
    /// Compressed rows of dense blocks.
    Bcsr {
        /// The rows of a block.
        height: u32,
        /// The columns of a block.
        width: u32,
    },
    /// Whole diagonals.
    Banded,
}

impl Format {
    /// The checked scheme, unless the engine is to choose.
    pub(crate) fn scheme(self) -> Result<Option<Scheme>> {
        let (format, sigma) = match self {
            Self::Auto => return Ok(None),
            Self::Csr => (Planned::Csr, 1),
            Self::Sell { chunk, sigma } => (Planned::Sell { chunk }, sigma),
            Self::Bcsr { height, width } => (Planned::Bcsr { height, width }, 1),
            Self::Banded => (Planned::Banded, 1),
        };
        let scheme = Scheme { format, sigma };
        scheme.check()?;
        Ok(Some(scheme))
    }

    pub(crate) fn of(Scheme { format, sigma }: Scheme) -> Self {
        match format {
            Planned::Csr => Self::Csr,
            Planned::Sell { chunk } => Self::Sell { chunk, sigma },
            Planned::Bcsr { height, width } => Self::Bcsr { height, width },
            Planned::Banded => Self::Banded,
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let sell = |chunk: u32| Some(Self::Sell { chunk, sigma: chunk.checked_mul(USUAL_WINDOW_CHUNKS)? });
        match text.split(':').collect::<Vec<_>>()[..] {
            ["auto"] => Some(Self::Auto),
            ["csr"] => Some(Self::Csr),
            ["banded"] => Some(Self::Banded),
            ["sell"] => sell(USUAL_CHUNK),
            ["sell", chunk] => sell(chunk.parse().ok()?),
            ["sell", chunk, sigma] => {
                Some(Self::Sell { chunk: chunk.parse().ok()?, sigma: sigma.parse().ok()? })
            }
            ["bcsr"] => Some(Self::Bcsr { height: USUAL_BLOCK, width: USUAL_BLOCK }),
            ["bcsr", block] => {
                let (height, width) = block.split_once('x')?;
                Some(Self::Bcsr { height: height.parse().ok()?, width: width.parse().ok()? })
            }
            _ => None,
        }
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let format = Self::parse(&text.to_ascii_lowercase()).ok_or_else(|| {
            Error::argument(format!(
                "`{text}` is not a sparse format: use auto, csr, sell[:C[:SIGMA]], bcsr[:HxW] or banded"
            ))
        })?;
        format.scheme().map(|_| format)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Csr => f.write_str("csr"),
            Self::Sell { chunk, sigma } => write!(f, "sell:{chunk}:{sigma}"),
            Self::Bcsr { height, width } => write!(f, "bcsr:{height}x{width}"),
            Self::Banded => f.write_str("banded"),
        }
    }
}
