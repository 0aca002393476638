// Stands in for headers/mma.cuh. Like the tensor cores, it ignores the last bits of a TF32 word and rounds sums of words
// towards zero.
#pragma once
#include "intrinsics.cuh"

namespace fl {

inline HOST_UNCHECKED void multiply_doubles(double* upper, double* lower, const double (&left)[4], const double (&right)[2]) {
    const void* const site = __builtin_return_address(0);
    const int group = threadIdx.x % 32 / 4, place = threadIdx.x % 4;
    const double own[6] = {left[0], left[1], left[2], left[3], right[0], right[1]};
    const auto lanes = host::share_in_warp(own, site);
    for (int k = 0; k < 8; ++k) {
        for (int i = 0; i < 4; ++i) {
            double& sum = (i < 2 ? upper : lower)[i % 2];
            sum = fma(lanes.at[4 * group + k % 4][k / 4 * 2 + i / 2], lanes.at[4 * (2 * place + i % 2) + k % 4][4 + k / 4], sum);
        }
    }
}

inline void multiply_doubles(double* upper, double* lower, const double (&left)[4], const double (&right)[2],
                             const double (&next_left)[4], const double (&next_right)[2]) {
    multiply_doubles(upper, lower, left, right);
    multiply_doubles(upper, lower, next_left, next_right);
}

enum class Word { TF32, F16, BF16 };

inline void release_operands() {}
inline void begin_products() {}
inline void commit_products() {}
inline void await_products() {}
inline void claim(float&) {}

inline HOST_UNCHECKED double multiply_word(Word word, unsigned a, unsigned b) {
    if (word == Word::TF32) return double(float_from_bits(a & 0xffffe000)) * float_from_bits(b & 0xffffe000);
    const auto half = [=](unsigned bits) -> double {
        return word == Word::F16 ? float_from_half(bits & 0xffff) : float_from_bits(bits << 16);
    };
    return half(a) * half(b) + half(a >> 16) * half(b >> 16);
}

template <Word WORD, int GROUPS, int STRIDE>
HOST_UNCHECKED void multiply_words(float* upper, float* lower, const unsigned (&left)[4], int right, bool adds) {
    const int group = threadIdx.x % 32 / 4, place = threadIdx.x % 4;
    const auto lanes = host::share_in_warp(left, __builtin_return_address(0));
    const unsigned* const words = (const unsigned*)shared_memory() + right;
    host::require_shared(words, 4 * ((GROUPS - 1) * STRIDE + 64));
    for (int cell = 0; cell < 4 * GROUPS; ++cell) {
        const int n = cell / 4, i = cell % 4;
        float& sum = (i < 2 ? upper : lower)[2 * n + i % 2];
        double exact = adds ? sum : 0;
        for (int k = 0; k < 8; ++k) {
            const unsigned factor = words[n * STRIDE + 32 * (k / 4) + 4 * (2 * place + i % 2) + k % 4];
            exact += multiply_word(WORD, lanes.at[4 * group + k % 4][k / 4 * 2 + i / 2], factor);
        }
        sum = float(exact);
        if (isfinite(sum) && fabs(double(sum)) > fabs(exact)) sum = float_from_bits(bits_of(sum) - 1);
    }
}

}  // namespace fl
