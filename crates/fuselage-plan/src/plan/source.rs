//! The steps that find their cells by position: gathers, reshapes and random draws.

use fuselage_ir::Formula;

use crate::{FaultId, Frame, View};

/// The position of a formula among those of its plan. The host works these out for each call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FormulaId(pub usize);

/// What a position may be made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ingredient {
    /// The number, from 0, of the row or column that is being made.
    Place,
    /// That cell of one of a [`Take`]'s columns, exactly as it is stored.
    Cell(usize),
    /// A number that the host works out.
    Number(FormulaId),
}

/// The row or column of a source that goes to each place.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    /// It counts from 1.
    pub formula: Formula<Ingredient>,
    /// What to raise unless it is a whole number from 1 up to the source's count and to `limit`. Position 1 is then
    /// taken instead. None if it is always right.
    pub fault: Option<FaultId>,
    /// The greatest position that its ingredients can tell from the next.
    pub limit: u64,
}

/// How a [`Take`] runs through its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Taking<P> {
    /// Each row is the source's row at a position.
    Rows(P),
    /// Each column is the source's column at a position.
    Columns(P),
    /// The cells are those of the source in the same order, row after row.
    Reshaped,
}

/// A load from other places than the operator's own.
#[derive(Clone, Debug)]
pub struct Take {
    /// The matrix, which may have any storage.
    pub source: View,
    /// Which of its cells go where.
    pub how: Taking<Position>,
    /// The columns of numbers that its position reads. Each has a row for each place, or only one.
    pub columns: Vec<View>,
}

/// Uniform numbers between 0 and 1.
///
/// Cell `(i, j)`, from 0, comes from word `j % 4` of Philox4x32-10 of the counter `(i, j / 4)`, whose halves have 64 bits.
/// In f64 it is `(word + 0.5) / 2^32`. In f32 it is the same of the word's 23 highest bits.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Draw {
    /// The number of its first row.
    pub first_row: FormulaId,
    /// A seed, and what tells this draw from others with that seed.
    pub key: Vec<FormulaId>,
}

/// SplitMix64's finaliser, in which each bit of the result depends on every bit of `bits`.
fn mixed(bits: u64) -> u64 {
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// Philox's key for a seed and the numbers after it. A whole seed on its own is the key itself.
pub fn philox_key(parts: impl Iterator<Item = f64>) -> u64 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let bits = |part: f64| if part == part as i64 as f64 { part as i64 as u64 } else { part.to_bits() };
    let join = |key: u64, next: u64| mixed(mixed(key.wrapping_add(GOLDEN_RATIO)) ^ next);
    parts.map(bits).reduce(join).unwrap_or_default()
}

impl Frame<'_> {
    /// The value of a formula in this call.
    pub fn value(&self, formula: FormulaId) -> f64 {
        self.formulas[formula.0].value(self.arguments)
    }

    /// The key of a draw in this call.
    pub fn key(&self, draw: &Draw) -> u64 {
        philox_key(draw.key.iter().map(|&part| self.value(part)))
    }
}
