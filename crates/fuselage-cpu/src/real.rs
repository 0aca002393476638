//! The two types that programs compute in.

use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Sub, SubAssign};

use fuselage_ir::Storage;

/// `f32` or `f64`.
pub trait Real:
    Copy
    + Send
    + Sync
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
    + 'static
{
    /// Its storage.
    const STORAGE: Storage;
    /// The number of stored bits after the binary point.
    const FRACTION_BITS: u32;
    /// What is added to an exponent to store it.
    const BIAS: u32;
    /// The power of two by which a compensated sum is scaled down. It takes at most so many cells.
    const SUM_SCALE: f64;

    /// The nearest value.
    fn of(value: f64) -> Self;
    /// The same value as an `f64`.
    fn wide(self) -> f64;
    /// The value whose bits are the low ones of `bits`.
    fn with_bits(bits: u64) -> Self;
}

macro_rules! real {
    ($type:ty, $storage:ident, $scale_bits:literal) => {
        impl Real for $type {
            const STORAGE: Storage = Storage::$storage;
            const FRACTION_BITS: u32 = <$type>::MANTISSA_DIGITS - 1;
            const BIAS: u32 = <$type>::MAX_EXP as u32 - 1;
            const SUM_SCALE: f64 = (1u64 << $scale_bits) as f64;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as _
            }
            #[inline(always)]
            fn wide(self) -> f64 {
                self.into()
            }
            #[inline(always)]
            fn with_bits(bits: u64) -> Self {
                Self::from_bits(bits as _)
            }
        }
    };
}

real!(f32, F32, 13);
real!(f64, F64, 40);
