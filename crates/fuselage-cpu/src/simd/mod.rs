//! Vectors of cells, one type for each instruction set, so that every kernel is written once.
//!
//! The x86 types are named nowhere outside this module, and [`Level::kernels`] checks the processor before it
//! hands out code that uses them. That is what makes their methods safe.

#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::ops::{Add, Div, Mul, Sub};

use crate::kernels::Kernels;
use crate::real::Real;

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    /// Every AArch64 processor has it.
    #[cfg(target_arch = "aarch64")]
    Neon,
    /// Whatever the compiler makes of plain loops.
    Portable,
}

impl Level {
    /// The levels that this processor has, best first.
    pub fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let special = [(Self::Avx512, x86::has_avx512()), (Self::Avx2, x86::has_avx2())];
        #[cfg(target_arch = "aarch64")]
        let special = [(Self::Neon, true)];
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let special: [(Self, bool); 0] = [];
        special.into_iter().filter_map(|(level, present)| present.then_some(level)).chain([Self::Portable])
    }

    pub fn best() -> Self {
        Self::available().next().unwrap_or(Self::Portable)
    }

    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => "AVX-512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => "AVX2",
            #[cfg(target_arch = "aarch64")]
            Self::Neon => "NEON",
            Self::Portable => "portable",
        }
    }

    /// The kernels of this level, or the portable ones if the processor lacks it.
    pub fn kernels(self) -> (Kernels<f64>, Kernels<f32>) {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 if x86::has_avx512() => (Kernels::of::<x86::F64x8>(), Kernels::of::<x86::F32x16>()),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 if x86::has_avx2() => (Kernels::of::<x86::F64x4>(), Kernels::of::<x86::F32x8>()),
            #[cfg(target_arch = "aarch64")]
            Self::Neon => (Kernels::of::<neon::F64x4>(), Kernels::of::<neon::F32x8>()),
            _ => (Kernels::of::<portable::Four<f64>>(), Kernels::of::<portable::Four<f32>>()),
        }
    }
}

/// A loop that is compiled once for each vector type.
pub(crate) trait Kernel<T> {
    type Job;

    /// Implementations, and all that they call, are `#[inline(always)]` and use no closures: only so do they
    /// get the instruction set of [`Vector::enter`].
    ///
    /// # Safety
    ///
    /// The job's blocks must be valid for the job's counts.
    unsafe fn run<V: Vector<Cell = T>>(job: &Self::Job);
}

/// A register's worth of cells: a power of two, and at least four.
pub(crate) trait Vector:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    type Cell: Real;
    /// A truth value for each lane.
    type Mask: Copy;
    const LANES: usize;
    /// Whether sixteen sums and their operands fit in registers.
    const ROOMY: bool;
    /// Whether [`Self::mul_add`] rounds once.
    const HAS_FMA: bool = true;

    /// Runs a kernel with this type's instructions enabled.
    unsafe fn enter<K: Kernel<Self::Cell>>(job: &K::Job);

    fn splat(cell: Self::Cell) -> Self;
    unsafe fn load(from: *const Self::Cell) -> Self;
    unsafe fn store(self, to: *mut Self::Cell);
    /// True in the first `count` lanes, where `count <= LANES`.
    fn first(count: usize) -> Self::Mask;
    /// Reads only the lanes that are true in a mask from [`Self::first`], and gives 0 in the others.
    unsafe fn load_where(mask: Self::Mask, from: *const Self::Cell) -> Self;
    /// Writes only the lanes that are true in a mask from [`Self::first`].
    unsafe fn store_where(self, mask: Self::Mask, to: *mut Self::Cell);

    fn lt(self, other: Self) -> Self::Mask;
    fn le(self, other: Self) -> Self::Mask;
    fn eq(self, other: Self) -> Self::Mask;
    /// True for NaN, too.
    fn ne(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;
    /// `self` where it is less, and otherwise `other`, also where either is NaN.
    fn lesser(self, other: Self) -> Self;
    /// `self` where it is greater, and otherwise `other`, also where either is NaN.
    fn greater(self, other: Self) -> Self;

    fn and(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    /// Shifts each lane's bits left by the length of the fraction.
    fn shift_up(self) -> Self;
    /// Shifts each lane's bits right by the length of the fraction.
    fn shift_down(self) -> Self;

    /// `self * factor + term`, rounded once or twice.
    fn mul_add(self, factor: Self, term: Self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    fn ceil(self) -> Self;
    fn trunc(self) -> Self;
    /// Ties go to even.
    fn round(self) -> Self;
    /// The even lanes and the odd lanes of `self` followed by `other`.
    fn unzip(self, other: Self) -> (Self, Self);

    /// `self * factor + term`, rounded once even where that is slow.
    #[inline(always)]
    fn fused_mul_add(self, factor: Self, term: Self) -> Self {
        self.mul_add(factor, term)
    }

    #[inline(always)]
    fn of(value: f64) -> Self {
        Self::splat(Self::Cell::of(value))
    }

    /// `self * 2^power`, rounded once. `self` is near 1, and `power` is whole and under twice the bias.
    #[inline(always)]
    fn scale(self, power: Self) -> Self {
        // Adding this rounds to a whole number, and leaves that number, biased, in the lowest bits.
        let whole =
            Self::of(((3u64 << (Self::Cell::FRACTION_BITS - 1)) + u64::from(Self::Cell::BIAS)) as f64);
        let half = power.mul_add(Self::of(0.5), whole);
        let rest = power - (half - whole) + whole;
        self * half.shift_up() * rest.shift_up()
    }

    #[inline(always)]
    fn lane(&self, index: usize) -> Self::Cell {
        assert!(index < Self::LANES);
        // SAFETY: every vector is laid out as an array of `LANES` cells.
        unsafe { *std::ptr::from_ref(self).cast::<Self::Cell>().add(index) }
    }
}
