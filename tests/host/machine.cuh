// Stands in for headers/machine.cuh and for what NVRTC has built in, so that g++ can build generated kernels.
// It includes no system header: those would take longer to compile than the kernels.
#pragma once

#include "runtime.h"

#define FL_INLINE inline
#define FL_KERNEL(threads, blocks) static void
#define FL_CLUSTER(blocks)

#define HOST_UNARY(name)            \
    extern "C" double name(double); \
    extern "C" float name##f(float); \
    inline float name(float a) { return name##f(a); }
#define HOST_BINARY(name)                   \
    extern "C" double name(double, double); \
    extern "C" float name##f(float, float); \
    inline float name(float a, float b) { return name##f(a, b); }

HOST_UNARY(fabs) HOST_UNARY(sqrt) HOST_UNARY(exp) HOST_UNARY(exp2) HOST_UNARY(expm1)
HOST_UNARY(log) HOST_UNARY(log2) HOST_UNARY(log10) HOST_UNARY(log1p) HOST_UNARY(erf) HOST_UNARY(lgamma)
HOST_UNARY(sin) HOST_UNARY(cos) HOST_UNARY(tan) HOST_UNARY(asin) HOST_UNARY(acos) HOST_UNARY(atan)
HOST_UNARY(sinh) HOST_UNARY(cosh) HOST_UNARY(tanh)
HOST_UNARY(floor) HOST_UNARY(ceil) HOST_UNARY(trunc) HOST_UNARY(rint)
HOST_BINARY(pow) HOST_BINARY(atan2) HOST_BINARY(fmod) HOST_BINARY(copysign) HOST_BINARY(fmin) HOST_BINARY(fmax)

extern "C" double fma(double, double, double);
extern "C" float fmaf(float, float, float);
inline float fma(float a, float b, float c) { return fmaf(a, b, c); }

template <class T> bool isnan(T a) { return __builtin_isnan(a); }
template <class T> bool isinf(T a) { return __builtin_isinf(a); }
template <class T> bool isfinite(T a) { return __builtin_isfinite(a); }
template <class T> bool signbit(T a) { return __builtin_signbit(a); }

// The stand-in itself needs no checks, and it runs for every shuffle.
#define HOST_UNCHECKED __attribute__((no_sanitize("address", "undefined")))

namespace host {

template <class T> union Bits {
    Word word;
    T value;
};

// The types that CUDA's shuffles take.
template <class T> constexpr bool can_shuffle = !__is_class(T) && !__is_union(T) && sizeof(T) <= sizeof(Word);

template <class T> HOST_UNCHECKED T shuffle_as(T value, int lane, const void* site) {
    static_assert(can_shuffle<T>);
    Bits<T> bits{};
    bits.value = value;
    bits.word = shuffle(bits.word, lane, site);
    return bits.value;
}

template <class T, int COUNT> struct Lanes {
    T at[32][COUNT];
};

// A copy of every lane's `own`.
template <class T, int COUNT> HOST_UNCHECKED Lanes<T, COUNT> share_in_warp(const T (&own)[COUNT], const void* site) {
    // A warp runs alone until it waits for its block, so one table serves all.
    static Lanes<T, COUNT> table;
    __builtin_memcpy(table.at[threadIdx.x % 32], own, sizeof own);
    sync_warp(site);
    const Lanes<T, COUNT> copy = table;
    sync_warp(site);
    return copy;
}

template <unsigned... I> struct Positions {};

template <class... P, unsigned... I> HOST_UNCHECKED void call(void (*kernel)(P...), const Word* words, Positions<I...>) {
    static_assert(((sizeof(P) == sizeof(Word)) && ...), "every parameter has 8 bytes");
    kernel(Bits<P>{words[I]}.value...);
}

// Calls a kernel with the words of its launch recipe.
template <class... P> void call(void (*kernel)(P...), const Word* words, Word count) {
    if (count != sizeof...(P)) fail("the recipe and the entry point differ in their number of parameters");
    call(kernel, words, Positions<__integer_pack(sizeof...(P))...>{});
}

}  // namespace host

namespace fl {

using host::commit_copies;
using host::shared_memory;

inline void sync_block() { host::sync_block(__builtin_return_address(0)); }
inline void sync_warp() { host::sync_warp(__builtin_return_address(0)); }
inline void meet_cluster() { host::sync_cluster(__builtin_return_address(0)); }
inline void sync_cluster() { host::sync_cluster(__builtin_return_address(0)); }

template <class T> T* in_block(T* here, int rank) { return static_cast<T*>(host::in_block(here, sizeof(T), rank)); }

template <class T> HOST_UNCHECKED T exchange(T value, int mask) {
    return host::shuffle_as(value, int(threadIdx.x % 32) ^ mask, __builtin_return_address(0));
}

template <class T> HOST_UNCHECKED T read_lane(T value, int lane) {
    return host::shuffle_as(value, lane, __builtin_return_address(0));
}

inline HOST_UNCHECKED void multiply_tiles(double (&sums)[2], double left, double right) {
    const void* const site = __builtin_return_address(0);
    const int group = threadIdx.x % 32 / 4, place = threadIdx.x % 4;
    for (int k = 0; k < 4; ++k) {
        const double factor = host::shuffle_as(left, 4 * group + k, site);
        for (int i = 0; i < 2; ++i) sums[i] = fma(factor, host::shuffle_as(right, 4 * (2 * place + i) + k, site), sums[i]);
    }
}

inline float float_from_bits(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline double double_from_bits(unsigned long long bits) { return __builtin_bit_cast(double, bits); }

inline float float_from_half(unsigned short bits) {
    const unsigned rest = bits & 0x7fff;
    const float size = rest >= 0x7c00 ? float_from_bits(rest << 13 | 0x7f800000) : float_from_bits(rest << 13) * 0x1p112f;
    return bits & 0x8000 ? -size : size;
}

inline double least(double a, double b) { return a < b || a != a ? a : b; }
inline double greatest(double a, double b) { return a > b || a != a ? a : b; }
inline float least(float a, float b) { return a < b || a != a ? a : b; }
inline float greatest(float a, float b) { return a > b || a != a ? a : b; }

template <class T> T load_once(const T* from) {
    static_assert(sizeof(T) == 2 || sizeof(T) == 4 || sizeof(T) == 8);
    return *from;
}

// A thread runs alone until it waits, so a plain sum is atomic.
template <class T> void add_atomically(T* to, T value) {
    static_assert(__is_same(T, float) || __is_same(T, double));
    host::require_shared(to, sizeof(T));
    *to += value;
}

template <int BYTES> void copy_async(void* to, const void* from) {
    static_assert(BYTES == 4 || BYTES == 8 || BYTES == 16);
    host::copy_async(to, from, BYTES);
}

template <int PENDING> void await_copies() { host::await_copies(PENDING); }

}  // namespace fl
