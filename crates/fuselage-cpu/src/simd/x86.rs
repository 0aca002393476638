//! AVX2 and AVX-512 vectors: a table from each method to its instruction.

use std::arch::x86_64::*;
use std::ops::{Add, Div, Mul, Sub};

use super::{Kernel, Vector};

pub(super) fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")
}

pub(super) fn has_avx512() -> bool {
    has_avx2() && is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512dq")
}

const DOWN: i32 = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC;
const UP: i32 = _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC;
const TO_ZERO: i32 = _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC;
const TO_EVEN: i32 = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;
/// The permutation that exchanges the middle two of four quarters.
const SWAP_MIDDLE: i32 = 0b11_01_10_00;

/// Methods whose bodies are instructions.
macro_rules! methods {
    ($($($word:ident)+ ($($parameter:tt)*) $(-> $result:ty)? { $body:expr })+) => {$(
        #[inline(always)]
        $($word)+ ($($parameter)*) $(-> $result)? {
            // SAFETY: `Level::kernels` found the instruction set, and callers vouch for the lanes behind pointers.
            unsafe { $body }
        }
    )+};
}

/// A vector type, with the methods that differ only in an instruction's name.
macro_rules! vector {
    ($name:ident($register:ty) = [$cell:ty; $lanes:literal], $mask:ty, $features:literal,
     $add:ident $sub:ident $mul:ident $div:ident $fma:ident $sqrt:ident $min:ident $max:ident
     $and:ident $xor:ident $splat:ident $load:ident $store:ident $compare:ident $round:ident;
     $($others:tt)+) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub(super) struct $name($register);

        vector!(@operators $name: Add add $add, Sub sub $sub, Mul mul $mul, Div div $div);

        impl Vector for $name {
            type Cell = $cell;
            type Mask = $mask;
            const LANES: usize = $lanes;
            const ROOMY: bool = size_of::<$register>() == size_of::<__m512>();

            #[target_feature(enable = $features)]
            unsafe fn enter<K: Kernel<$cell>>(job: &K::Job) {
                // SAFETY: the caller vouches for the job.
                unsafe { K::run::<Self>(job) }
            }

            methods! {
                fn splat(cell: $cell) -> Self { Self($splat(cell)) }
                unsafe fn load(from: *const $cell) -> Self { Self($load(from)) }
                unsafe fn store(self, to: *mut $cell) { $store(to, self.0) }
                fn lt(self, other: Self) -> $mask { $compare::<_CMP_LT_OQ>(self.0, other.0) }
                fn le(self, other: Self) -> $mask { $compare::<_CMP_LE_OQ>(self.0, other.0) }
                fn eq(self, other: Self) -> $mask { $compare::<_CMP_EQ_OQ>(self.0, other.0) }
                fn ne(self, other: Self) -> $mask { $compare::<_CMP_NEQ_UQ>(self.0, other.0) }
                fn lesser(self, other: Self) -> Self { Self($min(self.0, other.0)) }
                fn greater(self, other: Self) -> Self { Self($max(self.0, other.0)) }
                fn and(self, other: Self) -> Self { Self($and(self.0, other.0)) }
                fn xor(self, other: Self) -> Self { Self($xor(self.0, other.0)) }
                fn mul_add(self, factor: Self, term: Self) -> Self { Self($fma(self.0, factor.0, term.0)) }
                fn sqrt(self) -> Self { Self($sqrt(self.0)) }
                fn floor(self) -> Self { Self($round::<DOWN>(self.0)) }
                fn ceil(self) -> Self { Self($round::<UP>(self.0)) }
                fn trunc(self) -> Self { Self($round::<TO_ZERO>(self.0)) }
                fn round(self) -> Self { Self($round::<TO_EVEN>(self.0)) }
                $($others)+
            }
        }
    };
    (@operators $name:ident: $($trait:ident $method:ident $instruction:ident),+) => {$(
        impl $trait for $name {
            type Output = Self;
            methods!(fn $method(self, other: Self) -> Self { Self($instruction(self.0, other.0)) });
        }
    )+};
}

vector! {
    F64x8(__m512d) = [f64; 8], __mmask8, "avx512f,avx512dq",
    _mm512_add_pd _mm512_sub_pd _mm512_mul_pd _mm512_div_pd _mm512_fmadd_pd
    _mm512_sqrt_pd _mm512_min_pd _mm512_max_pd _mm512_and_pd _mm512_xor_pd
    _mm512_set1_pd _mm512_loadu_pd _mm512_storeu_pd _mm512_cmp_pd_mask _mm512_roundscale_pd;
    fn shift_up(self) -> Self { Self(_mm512_castsi512_pd(_mm512_slli_epi64::<52>(_mm512_castpd_si512(self.0)))) }
    fn shift_down(self) -> Self { Self(_mm512_castsi512_pd(_mm512_srli_epi64::<52>(_mm512_castpd_si512(self.0)))) }
    fn select(mask: __mmask8, yes: Self, no: Self) -> Self { Self(_mm512_mask_blend_pd(mask, no.0, yes.0)) }
    fn first(count: usize) -> __mmask8 { _cvtu32_mask16((1 << count) - 1) as __mmask8 }
    unsafe fn load_where(mask: __mmask8, from: *const f64) -> Self { Self(_mm512_maskz_loadu_pd(mask, from)) }
    unsafe fn store_where(self, mask: __mmask8, to: *mut f64) { _mm512_mask_storeu_pd(to, mask, self.0) }
    fn scale(self, power: Self) -> Self { Self(_mm512_scalef_pd(self.0, power.0)) }
    fn unzip(self, other: Self) -> (Self, Self) {{
        let even = _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14);
        let odd = _mm512_add_epi64(even, _mm512_set1_epi64(1));
        let pick = _mm512_permutex2var_pd;
        (Self(pick(self.0, even, other.0)), Self(pick(self.0, odd, other.0)))
    }}
}

vector! {
    F32x16(__m512) = [f32; 16], __mmask16, "avx512f,avx512dq",
    _mm512_add_ps _mm512_sub_ps _mm512_mul_ps _mm512_div_ps _mm512_fmadd_ps
    _mm512_sqrt_ps _mm512_min_ps _mm512_max_ps _mm512_and_ps _mm512_xor_ps
    _mm512_set1_ps _mm512_loadu_ps _mm512_storeu_ps _mm512_cmp_ps_mask _mm512_roundscale_ps;
    fn shift_up(self) -> Self { Self(_mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(self.0)))) }
    fn shift_down(self) -> Self { Self(_mm512_castsi512_ps(_mm512_srli_epi32::<23>(_mm512_castps_si512(self.0)))) }
    fn select(mask: __mmask16, yes: Self, no: Self) -> Self { Self(_mm512_mask_blend_ps(mask, no.0, yes.0)) }
    fn first(count: usize) -> __mmask16 { _cvtu32_mask16((1 << count) - 1) }
    unsafe fn load_where(mask: __mmask16, from: *const f32) -> Self { Self(_mm512_maskz_loadu_ps(mask, from)) }
    unsafe fn store_where(self, mask: __mmask16, to: *mut f32) { _mm512_mask_storeu_ps(to, mask, self.0) }
    fn scale(self, power: Self) -> Self { Self(_mm512_scalef_ps(self.0, power.0)) }
    fn unzip(self, other: Self) -> (Self, Self) {{
        let even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
        let odd = _mm512_add_epi32(even, _mm512_set1_epi32(1));
        let pick = _mm512_permutex2var_ps;
        (Self(pick(self.0, even, other.0)), Self(pick(self.0, odd, other.0)))
    }}
}

vector! {
    F64x4(__m256d) = [f64; 4], __m256d, "avx2,fma",
    _mm256_add_pd _mm256_sub_pd _mm256_mul_pd _mm256_div_pd _mm256_fmadd_pd
    _mm256_sqrt_pd _mm256_min_pd _mm256_max_pd _mm256_and_pd _mm256_xor_pd
    _mm256_set1_pd _mm256_loadu_pd _mm256_storeu_pd _mm256_cmp_pd _mm256_round_pd;
    fn shift_up(self) -> Self { Self(_mm256_castsi256_pd(_mm256_slli_epi64::<52>(_mm256_castpd_si256(self.0)))) }
    fn shift_down(self) -> Self { Self(_mm256_castsi256_pd(_mm256_srli_epi64::<52>(_mm256_castpd_si256(self.0)))) }
    fn select(mask: __m256d, yes: Self, no: Self) -> Self { Self(_mm256_blendv_pd(no.0, yes.0, mask)) }
    fn first(count: usize) -> __m256d {{
        let lanes = _mm256_setr_epi64x(0, 1, 2, 3);
        _mm256_castsi256_pd(_mm256_cmpgt_epi64(_mm256_set1_epi64x(count as i64), lanes))
    }}
    unsafe fn load_where(mask: __m256d, from: *const f64) -> Self {
        Self(_mm256_maskload_pd(from, _mm256_castpd_si256(mask)))
    }
    unsafe fn store_where(self, mask: __m256d, to: *mut f64) {
        _mm256_maskstore_pd(to, _mm256_castpd_si256(mask), self.0)
    }
    fn unzip(self, other: Self) -> (Self, Self) {{
        let even = _mm256_permute4x64_pd::<SWAP_MIDDLE>(_mm256_unpacklo_pd(self.0, other.0));
        let odd = _mm256_permute4x64_pd::<SWAP_MIDDLE>(_mm256_unpackhi_pd(self.0, other.0));
        (Self(even), Self(odd))
    }}
}

vector! {
    F32x8(__m256) = [f32; 8], __m256, "avx2,fma",
    _mm256_add_ps _mm256_sub_ps _mm256_mul_ps _mm256_div_ps _mm256_fmadd_ps
    _mm256_sqrt_ps _mm256_min_ps _mm256_max_ps _mm256_and_ps _mm256_xor_ps
    _mm256_set1_ps _mm256_loadu_ps _mm256_storeu_ps _mm256_cmp_ps _mm256_round_ps;
    fn shift_up(self) -> Self { Self(_mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(self.0)))) }
    fn shift_down(self) -> Self { Self(_mm256_castsi256_ps(_mm256_srli_epi32::<23>(_mm256_castps_si256(self.0)))) }
    fn select(mask: __m256, yes: Self, no: Self) -> Self { Self(_mm256_blendv_ps(no.0, yes.0, mask)) }
    fn first(count: usize) -> __m256 {{
        let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
        _mm256_castsi256_ps(_mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), lanes))
    }}
    unsafe fn load_where(mask: __m256, from: *const f32) -> Self {
        Self(_mm256_maskload_ps(from, _mm256_castps_si256(mask)))
    }
    unsafe fn store_where(self, mask: __m256, to: *mut f32) {
        _mm256_maskstore_ps(to, _mm256_castps_si256(mask), self.0)
    }
    fn unzip(self, other: Self) -> (Self, Self) {{
        let even = _mm256_castps_pd(_mm256_shuffle_ps::<0b10_00_10_00>(self.0, other.0));
        let odd = _mm256_castps_pd(_mm256_shuffle_ps::<0b11_01_11_01>(self.0, other.0));
        let order = _mm256_permute4x64_pd::<SWAP_MIDDLE>;
        (Self(_mm256_castpd_ps(order(even))), Self(_mm256_castpd_ps(order(odd))))
    }}
}
