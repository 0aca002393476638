// Storage types, and the language's functions that the C math library lacks.
#pragma once
#include "machine.cuh"

// A loop that is unrolled, so that the arrays it indexes stay in registers.
#define FL_FOR(index, count) _Pragma("unroll") for (int index = 0; index < (count); ++index)

namespace fl {

using u64 = unsigned long long;

struct Half { unsigned short bits; };
struct BFloat { unsigned short bits; };

template <class T> FL_INLINE T convert(double cell) { return T(cell); }
template <class T> FL_INLINE T convert(float cell) { return T(cell); }
template <class T> FL_INLINE T convert(Half cell) { return T(float_from_half(cell.bits)); }
template <class T> FL_INLINE T convert(BFloat cell) { return T(float_from_bits(unsigned(cell.bits) << 16)); }

// Cells that one instruction moves.
template <class S, int COUNT> struct alignas(COUNT * sizeof(S)) Pack { S at[COUNT]; };

template <class T> FL_INLINE T lesser(T a, T b) { return a < b ? a : b; }

template <class T> FL_INLINE T infinity() { return T(float_from_bits(0x7f800000u)); }
template <class T> FL_INLINE T not_a_number() { return T(float_from_bits(0x7fc00000u)); }

template <class T> FL_INLINE T sign(T x) { return x > 0 ? T(1) : x < 0 ? T(-1) : x; }

template <class T> FL_INLINE T sigmoid(T x) { return 1 / (1 + exp(-x)); }

template <class T> FL_INLINE T replace(T target, T pattern, T replacement) {
    return target == pattern || (target != target && pattern != pattern) ? replacement : target;
}

// The remainder that has the divisor's sign, also when it is zero.
template <class T> FL_INLINE T floor_mod(T a, T b) {
    const T rest = fmod(a, b);
    return rest == 0 ? copysign(T(0), b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

// The floor of the exact quotient. The rounded quotient can only mislead by landing on a whole number from
// below, and then the remainder has the wrong sign.
template <class T> FL_INLINE T floor_div(T a, T b) {
    const T quotient = floor(a / b);
    const T rest = quotient == 0 ? a : fma(-quotient, b, a);
    return (b < 0 ? rest > 0 : rest < 0) ? quotient - 1 : quotient;
}

template <class T> FL_INLINE T bit_and(T a, T b) {
    const T limit = T(9223372036854775808.0);
    return fabs(a) < limit && fabs(b) < limit ? T((long long)a & (long long)b) : not_a_number<T>();
}

}  // namespace fl
