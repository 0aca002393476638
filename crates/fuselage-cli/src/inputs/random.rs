//! Random matrices whose every cell is a function of its position, so that threads can fill any part, and a
//! check can work the cells out again without keeping them.

use fuselage::{Element, Engine, Matrix, Precision};
use fuselage_io::parallel;

/// The step of the SplitMix64 generator.
const STEP: u64 = 0x9e37_79b9_7f4a_7c15;

/// SplitMix64's output function.
fn mix(state: u64) -> u64 {
    let state = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let state = (state ^ state >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ state >> 31
}

fn key(name: &str, seed: u64) -> u64 {
    name.bytes().fold(mix(seed.wrapping_add(STEP)), |key, byte| mix(key ^ u64::from(byte)))
}

/// Numbers drawn one after another.
#[derive(Clone, Copy)]
pub struct Draws(u64);

impl Draws {
    /// A sequence that is independent of the [`Uniform`] of the same name.
    pub fn new(name: &str, seed: u64) -> Self {
        Self(mix(!key(name, seed)))
    }

    /// A sequence of its own for each `index`.
    pub fn fork(self, index: u64) -> Self {
        Self(mix(self.0.wrapping_add(index.wrapping_mul(STEP))))
    }

    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(STEP);
        mix(self.0)
    }

    pub fn below(&mut self, limit: u64) -> u64 {
        ((u128::from(self.next()) * u128::from(limit)) >> u64::BITS) as u64
    }

    /// A number in `(0, 1]`.
    pub fn fraction(&mut self) -> f64 {
        const COUNT: u64 = 1 << f64::MANTISSA_DIGITS;
        (self.below(COUNT) + 1) as f64 / COUNT as f64
    }
}

/// Numbers spread evenly over `[low, low + 1)`, exact in their precision for a `low` from 0 to 1.
#[derive(Clone, Copy)]
pub struct Uniform {
    key: u64,
    low: f64,
    bits: u32,
    unit: f64,
    /// Unless it is 0, the numbers are instead whole, from 1 to this.
    up_to: u32,
}

impl Uniform {
    /// The numbers of the input `name`.
    pub fn new(name: &str, seed: u64, low: f64, precision: Precision) -> Self {
        let bits = if precision == Precision::F32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS } - 1;
        Self { key: key(name, seed), low, bits, unit: 0.5f64.powi(bits as i32), up_to: 0 }
    }

    /// Whole numbers from 1 to `up_to` instead.
    pub fn positions(self, up_to: u32) -> Self {
        Self { up_to, ..self }
    }

    /// The numbers that follow the first `cells` cells.
    pub fn after(self, cells: u64) -> Self {
        Self { key: self.key.wrapping_add(cells.wrapping_mul(STEP)), ..self }
    }

    #[inline]
    pub fn at(self, cell: u64) -> f64 {
        let drawn = mix(self.key.wrapping_add(cell.wrapping_mul(STEP)));
        match self.up_to {
            0 => self.low + (drawn >> (u64::BITS - self.bits)) as i64 as f64 * self.unit,
            up_to => (drawn % u64::from(up_to) + 1) as f64,
        }
    }

    /// A matrix of these numbers, row after row, in the engine's precision.
    pub fn matrix(self, engine: &Engine, rows: u64, cols: u64) -> fuselage::Result<Matrix> {
        match engine.precision() {
            Precision::F64 => engine.matrix_with(rows, cols, self.filler(|value| value)),
            Precision::F32 => engine.matrix_with(rows, cols, self.filler(|value| value as f32)),
        }
    }

    fn filler<T: Element + Send>(
        self,
        narrow: impl Fn(f64) -> T + Sync,
    ) -> impl FnMut(u64, &mut [T]) -> fuselage::Result<()> {
        move |first, cells| {
            parallel::fill(cells, |index| narrow(self.at(first + index as u64)));
            Ok(())
        }
    }
}
