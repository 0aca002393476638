//! Which blocks of vectors are multiplied, so that each pair of vectors is met once.

use std::ops::Range;

use fuselage::ErrorKind;

use crate::{Error, Result};

/// The most vectors in a block, unless the caller chooses. Its products then take 256 MiB.
const USUAL_HEIGHT: u64 = 8192;
const MAX_VECTORS: u64 = i32::MAX as u64;

/// Vectors cut into blocks of nearly one size, and the pairs of blocks that cover all pairs of vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    vectors: u64,
    blocks: u64,
}

impl Schedule {
    /// So many vectors in so many blocks, or else in as few as hold at most 8192 each.
    pub fn new(vectors: u64, blocks: Option<u64>) -> Result<Self> {
        if !(1..=MAX_VECTORS).contains(&vectors) {
            let why = format!("there must be from 1 to {MAX_VECTORS} vectors, not {vectors}");
            return Err(Error::new(if vectors == 0 { ErrorKind::Shape } else { ErrorKind::Limit }, why));
        }
        let blocks = blocks.unwrap_or(vectors.div_ceil(USUAL_HEIGHT));
        if !(1..=vectors).contains(&blocks) {
            let why = format!("{vectors} vectors make from 1 to {vectors} blocks, not {blocks}");
            return Err(Error::new(ErrorKind::Argument, why));
        }
        Ok(Self { vectors, blocks })
    }

    /// The number of vectors.
    pub fn vectors(&self) -> u64 {
        self.vectors
    }

    /// The number of blocks.
    pub fn blocks(&self) -> u64 {
        self.blocks
    }

    /// The vectors of a block. Both count from 0.
    pub fn block(&self, block: u64) -> Result<Range<u64>> {
        if block >= self.blocks {
            let why =
                format!("there is no block {block}: blocks count from 0, and there are {}", self.blocks);
            return Err(Error::new(ErrorKind::Argument, why));
        }
        Ok(block * self.vectors / self.blocks..(block + 1) * self.vectors / self.blocks)
    }

    /// The pairs of blocks. Of P blocks, step d from 0 to P / 2 pairs block p with (p + d) mod P. If P is even, the
    /// upper half skips the last step, which would repeat the lower half's.
    pub fn pairs(&self) -> impl ExactSizeIterator<Item = (u64, u64)> + use<> {
        let blocks = self.blocks;
        (0..(blocks * (blocks + 1) / 2) as usize).map(move |position| {
            let (step, block) = (position as u64 / blocks, position as u64 % blocks);
            (block, (block + step) % blocks)
        })
    }

    /// The vectors of the largest block.
    pub(super) fn height(&self) -> u64 {
        self.vectors.div_ceil(self.blocks)
    }
}
