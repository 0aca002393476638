//! NEON vectors. Each is a pair of registers, which gives f64 the four lanes that the kernels need.

use std::arch::aarch64::*;
use std::ops::{Add, Div, Mul, Sub};

use super::{Kernel, Vector};

/// Both registers of a result: `$value` for each `$half`.
macro_rules! halves {
    ($half:ident => $value:expr) => {
        halves!($half => $value; 0 1)
    };
    ($half:ident => $value:expr; $($index:literal)+) => {
        // SAFETY: every AArch64 processor has NEON, and callers vouch for the lanes behind pointers.
        unsafe { [$({ let $half: usize = $index; $value }),+] }
    };
}

/// Methods that do the same to both registers.
macro_rules! methods {
    ($half:ident: $(fn $name:ident($($parameter:tt)*) -> $result:ty { $value:expr })+) => {$(
        #[inline(always)]
        fn $name($($parameter)*) -> $result {
            halves!($half => $value).into()
        }
    )+};
}

macro_rules! vector {
    ($name:ident([$register:ty; 2]) = [$cell:ty; $lanes:literal], $mask:ty = [$word:ty], $fraction:literal,
     $add:ident $sub:ident $mul:ident $div:ident $fma:ident $sqrt:ident $splat:ident $load:ident $store:ident
     $lt:ident $le:ident $eq:ident $select:ident $even:ident $odd:ident
     $floor:ident $ceil:ident $trunc:ident $round:ident
     $bits:ident $cells:ident $and:ident $xor:ident $left:ident $right:ident $words:ident $below:ident
     $splat_word:ident) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub(super) struct $name([$register; 2]);

        impl From<[$register; 2]> for $name {
            #[inline(always)]
            fn from(halves: [$register; 2]) -> Self {
                Self(halves)
            }
        }

        vector!(@operators $name: Add add $add, Sub sub $sub, Mul mul $mul, Div div $div);

        impl Vector for $name {
            type Cell = $cell;
            type Mask = [$mask; 2];
            const LANES: usize = $lanes;
            const ROOMY: bool = false;

            methods! { i:
                fn splat(cell: $cell) -> Self { [$splat(cell); 2][i] }
                fn first(count: usize) -> Self::Mask {{
                    const NUMBERS: [$word; 8] = [0, 1, 2, 3, 4, 5, 6, 7];
                    $below($words(NUMBERS[i * $lanes / 2..].as_ptr()), $splat_word(count as $word))
                }}
                fn lt(self, other: Self) -> Self::Mask { $lt(self.0[i], other.0[i]) }
                fn le(self, other: Self) -> Self::Mask { $le(self.0[i], other.0[i]) }
                fn eq(self, other: Self) -> Self::Mask { $eq(self.0[i], other.0[i]) }
                fn ne(self, other: Self) -> Self::Mask { $xor($eq(self.0[i], other.0[i]), $splat_word(!0)) }
                fn select(mask: Self::Mask, yes: Self, no: Self) -> Self { $select(mask[i], yes.0[i], no.0[i]) }
                fn lesser(self, other: Self) -> Self { $select($lt(self.0[i], other.0[i]), self.0[i], other.0[i]) }
                fn greater(self, other: Self) -> Self { $select($lt(other.0[i], self.0[i]), self.0[i], other.0[i]) }
                fn and(self, other: Self) -> Self { $cells($and($bits(self.0[i]), $bits(other.0[i]))) }
                fn xor(self, other: Self) -> Self { $cells($xor($bits(self.0[i]), $bits(other.0[i]))) }
                fn shift_up(self) -> Self { $cells($left::<$fraction>($bits(self.0[i]))) }
                fn shift_down(self) -> Self { $cells($right::<$fraction>($bits(self.0[i]))) }
                fn mul_add(self, factor: Self, term: Self) -> Self { $fma(term.0[i], self.0[i], factor.0[i]) }
                fn sqrt(self) -> Self { $sqrt(self.0[i]) }
                fn floor(self) -> Self { $floor(self.0[i]) }
                fn ceil(self) -> Self { $ceil(self.0[i]) }
                fn trunc(self) -> Self { $trunc(self.0[i]) }
                fn round(self) -> Self { $round(self.0[i]) }
            }

            unsafe fn enter<K: Kernel<$cell>>(job: &K::Job) {
                // SAFETY: the caller vouches for the job.
                unsafe { K::run::<Self>(job) }
            }
            #[inline(always)]
            unsafe fn load(from: *const $cell) -> Self {
                Self(halves!(i => $load(from.add(i * $lanes / 2))))
            }
            #[inline(always)]
            unsafe fn store(self, to: *mut $cell) {
                halves!(i => $store(to.add(i * $lanes / 2), self.0[i]));
            }
            #[inline(always)]
            unsafe fn load_where(mask: Self::Mask, from: *const $cell) -> Self {
                // SAFETY: a mask is laid out as a word for each lane. The caller vouches for those that are true,
                // which are the first.
                unsafe {
                    let (words, mut cells) = (std::mem::transmute::<Self::Mask, [$word; $lanes]>(mask), [0.0; $lanes]);
                    if words[$lanes - 1] != 0 {
                        return Self::load(from);
                    }
                    for lane in 0..$lanes - 1 {
                        cells[lane] = if words[lane] != 0 { *from.add(lane) } else { 0.0 };
                    }
                    Self::load(cells.as_ptr())
                }
            }
            #[inline(always)]
            unsafe fn store_where(self, mask: Self::Mask, to: *mut $cell) {
                // SAFETY: as for `load_where`.
                unsafe {
                    let words = std::mem::transmute::<Self::Mask, [$word; $lanes]>(mask);
                    if words[$lanes - 1] != 0 {
                        return self.store(to);
                    }
                    (0..$lanes - 1).filter(|&lane| words[lane] != 0).for_each(|lane| *to.add(lane) = self.lane(lane));
                }
            }
            #[inline(always)]
            fn unzip(self, other: Self) -> (Self, Self) {
                let pairs = [self.0, other.0];
                let even = halves!(i => $even(pairs[i][0], pairs[i][1]));
                (Self(even), Self(halves!(i => $odd(pairs[i][0], pairs[i][1]))))
            }
        }
    };
    (@operators $name:ident: $($trait:ident $method:ident $instruction:ident),+) => {$(
        impl $trait for $name {
            type Output = Self;
            methods!(i: fn $method(self, other: Self) -> Self { $instruction(self.0[i], other.0[i]) });
        }
    )+};
}

vector! {
    F64x4([float64x2_t; 2]) = [f64; 4], uint64x2_t = [u64], 52,
    vaddq_f64 vsubq_f64 vmulq_f64 vdivq_f64 vfmaq_f64 vsqrtq_f64 vdupq_n_f64 vld1q_f64 vst1q_f64
    vcltq_f64 vcleq_f64 vceqq_f64 vbslq_f64 vuzp1q_f64 vuzp2q_f64
    vrndmq_f64 vrndpq_f64 vrndq_f64 vrndnq_f64
    vreinterpretq_u64_f64 vreinterpretq_f64_u64 vandq_u64 veorq_u64 vshlq_n_u64 vshrq_n_u64 vld1q_u64 vcltq_u64
    vdupq_n_u64
}

vector! {
    F32x8([float32x4_t; 2]) = [f32; 8], uint32x4_t = [u32], 23,
    vaddq_f32 vsubq_f32 vmulq_f32 vdivq_f32 vfmaq_f32 vsqrtq_f32 vdupq_n_f32 vld1q_f32 vst1q_f32
    vcltq_f32 vcleq_f32 vceqq_f32 vbslq_f32 vuzp1q_f32 vuzp2q_f32
    vrndmq_f32 vrndpq_f32 vrndq_f32 vrndnq_f32
    vreinterpretq_u32_f32 vreinterpretq_f32_u32 vandq_u32 veorq_u32 vshlq_n_u32 vshrq_n_u32 vld1q_u32 vcltq_u32
    vdupq_n_u32
}
