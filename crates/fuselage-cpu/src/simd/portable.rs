//! Vectors as plain arrays, which the compiler maps to the instructions that the target always has.

use std::ops::{Add, Div, Mul, Sub};

use super::{Kernel, Vector};
use crate::real::Real;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Four<T>([T; 4]);

/// An array of `$value` for each `$lane`.
macro_rules! lanes {
    ($lane:ident => $value:expr) => {
        lanes!($lane => $value; 0 1 2 3)
    };
    ($lane:ident => $value:expr; $($index:literal)+) => {
        [$({ let $lane: usize = $index; $value }),+]
    };
}

macro_rules! operators {
    ($($trait:ident $method:ident),+) => {$(
        impl<T: Real> $trait for Four<T> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(lanes!(i => $trait::$method(self.0[i], other.0[i])))
            }
        }
    )+};
}

operators!(Add add, Sub sub, Mul mul, Div div);

macro_rules! comparisons {
    ($($method:ident $operator:tt),+) => {$(
        #[inline(always)]
        fn $method(self, other: Self) -> [bool; 4] {
            lanes!(i => self.0[i] $operator other.0[i])
        }
    )+};
}

macro_rules! functions {
    ($($method:ident $scalar:ident),+) => {$(
        #[inline(always)]
        fn $method(self) -> Self {
            Self(lanes!(i => self.0[i].$scalar()))
        }
    )+};
}

macro_rules! vector {
    ($cell:ty) => {
        impl Vector for Four<$cell> {
            type Cell = $cell;
            type Mask = [bool; 4];
            const LANES: usize = 4;
            const ROOMY: bool = false;
            const HAS_FMA: bool = false;

            comparisons!(lt <, le <=, eq ==, ne !=);
            functions!(sqrt sqrt, floor floor, ceil ceil, trunc trunc, round round_ties_even);

            unsafe fn enter<K: Kernel<$cell>>(job: &K::Job) {
                // SAFETY: the caller vouches for the job.
                unsafe { K::run::<Self>(job) }
            }
            #[inline(always)]
            fn splat(cell: $cell) -> Self {
                Self([cell; 4])
            }
            #[inline(always)]
            unsafe fn load(from: *const $cell) -> Self {
                // SAFETY: the caller vouches for four cells, and an array is aligned as its cells are.
                unsafe { *from.cast() }
            }
            #[inline(always)]
            unsafe fn store(self, to: *mut $cell) {
                // SAFETY: as for `load`.
                unsafe { *to.cast() = self }
            }
            #[inline(always)]
            fn first(count: usize) -> [bool; 4] {
                lanes!(i => i < count)
            }
            #[inline(always)]
            unsafe fn load_where(mask: [bool; 4], from: *const $cell) -> Self {
                // SAFETY: the caller vouches for the lanes that are true.
                unsafe { Self(lanes!(i => if mask[i] { *from.add(i) } else { 0.0 })) }
            }
            #[inline(always)]
            unsafe fn store_where(self, mask: [bool; 4], to: *mut $cell) {
                // SAFETY: the caller vouches for the lanes that are true.
                unsafe { lanes!(i => if mask[i] { *to.add(i) = self.0[i] }) };
            }
            #[inline(always)]
            fn select(mask: [bool; 4], yes: Self, no: Self) -> Self {
                Self(lanes!(i => if mask[i] { yes.0[i] } else { no.0[i] }))
            }
            #[inline(always)]
            fn lesser(self, other: Self) -> Self {
                Self::select(self.lt(other), self, other)
            }
            #[inline(always)]
            fn greater(self, other: Self) -> Self {
                Self::select(other.lt(self), self, other)
            }
            #[inline(always)]
            fn and(self, other: Self) -> Self {
                Self(lanes!(i => <$cell>::from_bits(self.0[i].to_bits() & other.0[i].to_bits())))
            }
            #[inline(always)]
            fn xor(self, other: Self) -> Self {
                Self(lanes!(i => <$cell>::from_bits(self.0[i].to_bits() ^ other.0[i].to_bits())))
            }
            #[inline(always)]
            fn shift_up(self) -> Self {
                Self(lanes!(i => <$cell>::from_bits(self.0[i].to_bits() << <$cell>::FRACTION_BITS)))
            }
            #[inline(always)]
            fn shift_down(self) -> Self {
                Self(lanes!(i => <$cell>::from_bits(self.0[i].to_bits() >> <$cell>::FRACTION_BITS)))
            }
            #[inline(always)]
            fn mul_add(self, factor: Self, term: Self) -> Self {
                self * factor + term
            }
            #[inline(always)]
            fn fused_mul_add(self, factor: Self, term: Self) -> Self {
                Self(lanes!(i => self.0[i].mul_add(factor.0[i], term.0[i])))
            }
            #[inline(always)]
            fn unzip(self, other: Self) -> (Self, Self) {
                let (Self(a), Self(b)) = (self, other);
                (Self([a[0], a[2], b[0], b[2]]), Self([a[1], a[3], b[1], b[3]]))
            }
        }
    };
}

vector!(f32);
vector!(f64);
