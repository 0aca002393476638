//! SplitMix64. A seed must name the same graph for ever, which no random number crate promises.

use std::ops::RangeInclusive;

const STEP: u64 = 0x9e37_79b9_7f4a_7c15;

/// The number at `index` in the stream of `seed`.
pub fn bits_at(seed: u64, index: u64) -> u64 {
    let mix = |mut bits: u64| {
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ (bits >> 31)
    };
    mix(mix(seed).wrapping_add(STEP.wrapping_mul(index + 1)))
}

/// The same number, scaled into [0, 1).
pub fn unit_at(seed: u64, index: u64) -> f64 {
    (bits_at(seed, index) >> 11) as f64 / (1u64 << 53) as f64
}

/// A stream that is read in order.
pub struct Random {
    seed: u64,
    index: u64,
}

impl Random {
    /// The stream of `seed`, from its start.
    pub fn new(seed: u64) -> Self {
        Self { seed, index: 0 }
    }

    /// The next number.
    pub fn bits(&mut self) -> u64 {
        self.index += 1;
        bits_at(self.seed, self.index)
    }

    /// A number in `range`.
    pub fn within(&mut self, range: RangeInclusive<usize>) -> usize {
        range.start() + self.bits() as usize % (range.end() - range.start() + 1)
    }

    /// True so many times in a hundred.
    pub fn percent(&mut self, chance: usize) -> bool {
        self.within(0..=99) < chance
    }

    /// One of `choices`.
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.within(0..=choices.len() - 1)]
    }
}
