//! A number with a bound on its rounding error, and the limits of each precision.

use fuselage_ir::Precision;

/// One cell of a reference value.
#[derive(Clone, Copy, Debug)]
pub struct Cell {
    /// The reference's result.
    pub value: f64,
    /// How far rounding may take a correct back end from it. 0 means the same bits. Inf means that the cell lies
    /// so near a jump that no answer can be called wrong.
    pub noise: f64,
}

impl Cell {
    pub(super) const ZERO: Self = Self { value: 0.0, noise: 0.0 };

    pub(super) fn unsettled(value: f64) -> Self {
        Self { value, noise: f64::INFINITY }
    }

    /// Whether the reference cannot judge this cell.
    pub fn is_unsettled(&self) -> bool {
        !self.noise.is_finite()
    }

    /// Whether rounding decides how this cell compares with `other`.
    pub(super) fn is_near(self, other: Self) -> bool {
        let noise = self.noise + other.noise;
        noise > 0.0 && (self.value - other.value).abs() <= noise
    }
}

/// The facts about a precision that bound its errors.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub(super) precision: Precision,
    /// The relative error that results may have.
    pub tolerance: f64,
    /// The distance from 1 to the next number.
    pub epsilon: f64,
    /// The least positive number.
    pub tiniest: f64,
    /// The least positive number that has all its digits.
    pub least_normal: f64,
    /// The greatest finite number.
    pub greatest: f64,
}

impl Format {
    /// The facts about `precision`.
    pub fn of(precision: Precision) -> Self {
        let (tolerance, epsilon, least_normal, greatest) = match precision {
            Precision::F64 => (1e-10, f64::EPSILON, f64::MIN_POSITIVE, f64::MAX),
            Precision::F32 => (1e-4, f32::EPSILON.into(), f32::MIN_POSITIVE.into(), f32::MAX.into()),
        };
        Self { precision, tolerance, epsilon, tiniest: least_normal * epsilon, least_normal, greatest }
    }

    pub(super) fn round(self, value: f64) -> f64 {
        match self.precision {
            Precision::F64 => value,
            Precision::F32 => f64::from(value as f32),
        }
    }

    /// The correctly rounded `value`, which every back end must give.
    pub(super) fn exact(self, value: f64) -> Cell {
        Cell { value: self.round(value), noise: 0.0 }
    }

    /// The rounded `value`, with `noise` unless it is NaN or Inf.
    pub(super) fn noisy(self, value: f64, noise: f64) -> Cell {
        let value = self.round(value);
        if value.is_finite() { Cell { value, noise } } else { self.exact(value) }
    }

    /// A factor of a product. Tiles split an f32 into two parts without the last 13 bits of a subnormal number, so one
    /// under about 1e-34 keeps fewer digits, as `docs/tiles.md` says.
    pub(super) fn as_factor(self, cell: Cell) -> Cell {
        const DROPPED: f64 = (1 << 13) as f64;
        let is_tiny = cell.value != 0.0 && cell.value.abs() < DROPPED * self.least_normal;
        match self.precision {
            Precision::F32 if is_tiny => Cell { noise: cell.noise + DROPPED * self.tiniest, ..cell },
            _ => cell,
        }
    }

    /// The relative error of so many operations in any order. However many they are, the tolerance holds.
    pub(super) fn error_of(self, operations: usize) -> f64 {
        ((operations + 2) as f64 * self.epsilon).min(self.tolerance)
    }
}
