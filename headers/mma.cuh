// The tensor cores' instructions for 16 rows to a warp, from sm_80 on. Like machine.cuh, it is not plain C++.
//
// Lane 4 g + t gives the cells (g, t), (g + 8, t), (g, t + 4) and (g + 8, t + 4) of a left operand of 16 x 8. Of each 8
// columns of the sum it has the columns 2 t and 2 t + 1, for row g in `upper` and for row g + 8 in `lower`.
#pragma once
#include "intrinsics.cuh"

namespace fl {

// Adds the product of `left` and 8 columns, of which the lane gives the cells (t, g) and (t + 4, g). The whole warp
// must call.
FL_INLINE void multiply_doubles(double* upper, double* lower, const double (&left)[4], const double (&right)[2]) {
#if __CUDA_ARCH__ >= 900
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+d"(upper[0]), "+d"(upper[1]), "+d"(lower[0]), "+d"(lower[1])
                 : "d"(left[0]), "d"(left[1]), "d"(left[2]), "d"(left[3]), "d"(right[0]), "d"(right[1]));
#elif __CUDA_ARCH__ >= 800
    multiply_tiles(*(double(*)[2])upper, left[0], right[0]);
    multiply_tiles(*(double(*)[2])lower, left[1], right[0]);
    multiply_tiles(*(double(*)[2])upper, left[2], right[1]);
    multiply_tiles(*(double(*)[2])lower, left[3], right[1]);
#endif
}

// The same for two steps in turn, with the same bits. On sm_90 they are one instruction.
FL_INLINE void multiply_doubles(double* upper, double* lower, const double (&left)[4], const double (&right)[2],
                                const double (&next_left)[4], const double (&next_right)[2]) {
#if __CUDA_ARCH__ >= 900
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f64.f64.f64.f64 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7, %8, %9, %10, %11}, {%12, %13, %14, %15}, {%0, %1, %2, %3};"
                 : "+d"(upper[0]), "+d"(upper[1]), "+d"(lower[0]), "+d"(lower[1])
                 : "d"(left[0]), "d"(left[1]), "d"(left[2]), "d"(left[3]), "d"(next_left[0]), "d"(next_left[1]),
                   "d"(next_left[2]), "d"(next_left[3]), "d"(right[0]), "d"(right[1]), "d"(next_right[0]), "d"(next_right[1]));
#else
    multiply_doubles(upper, lower, left, right);
    multiply_doubles(upper, lower, next_left, next_right);
#endif
}

// What a 32-bit cell holds: a float whose last 13 bits are ignored, or a pair of 16-bit numbers. The product of two
// pairs is their dot product.
enum class Word { TF32, F16, BF16 };

// Products of words run in the background on sm_90a. They stand between `begin_products` and `commit_products`, and
// their sums may be read after `await_products` and `claim`. Four warps make all these calls together.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL

// Lets the tensor cores see what this thread has written to shared memory. A barrier must follow.
FL_INLINE void release_operands() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
FL_INLINE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
FL_INLINE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
FL_INLINE void await_products() { asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory"); }
FL_INLINE void claim(float& sum) { asm volatile("" : "+f"(sum)); }

#define FL_SUMS_8(at) "+f"(upper[at]), "+f"(upper[at + 1]), "+f"(lower[at]), "+f"(lower[at + 1])
#define FL_SUMS_16(at) FL_SUMS_8(at), FL_SUMS_8(at + 2)
#define FL_SUMS_32(at) FL_SUMS_16(at), FL_SUMS_16(at + 4)
#define FL_SUMS_64(at) FL_SUMS_32(at), FL_SUMS_32(at + 8)
#define FL_NAMES_8 "%0, %1, %2, %3"
#define FL_NAMES_16 FL_NAMES_8 ", %4, %5, %6, %7"
#define FL_NAMES_32 FL_NAMES_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define FL_NAMES_64 FL_NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define FL_WGMMA(n, types, operands, add, options)                                                             \
    asm volatile("{ .reg .pred add; setp.ne.b32 add, " add ", 0;\n\t"                                          \
                 "wgmma.mma_async.sync.aligned.m64n" #n types " {" FL_NAMES_##n "}, " operands ", add, " options "; }" \
                 : FL_SUMS_##n(0)                                                                              \
                 : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(descriptor), "r"(int(adds)))
#define FL_WGMMA_OF_WORDS(n, operands, add)                                                                    \
    if constexpr (WORD == Word::TF32) FL_WGMMA(n, "k8.f32.tf32.tf32", operands, add, "1, 1");                  \
    else if constexpr (WORD == Word::F16) FL_WGMMA(n, "k16.f32.f16.f16", operands, add, "1, 1, 0");            \
    else FL_WGMMA(n, "k16.f32.bf16.bf16", operands, add, "1, 1, 0")

// Sets the sums to the product of `left` and GROUPS times 8 columns in shared memory, or adds that product. Each group
// starts STRIDE words after the last, the first at word `right`, and has cell (k, g) in word 32 (k / 4) + 4 g + k % 4.
template <Word WORD, int GROUPS, int STRIDE>
FL_INLINE void multiply_words(float* upper, float* lower, const unsigned (&left)[4], int right, bool adds) {
    constexpr int NOW = GROUPS >= 8 ? 8 : GROUPS >= 4 ? 4 : GROUPS >= 2 ? 2 : 1;
    // The address and the distances between blocks of 32 words, across and down, all in units of 16 bytes.
    const unsigned address = (unsigned(__cvta_generic_to_shared(shared_memory())) >> 4 & 0x3fff) + unsigned(right) / 4;
    const unsigned long long descriptor = (address + (8 << 16)) | (unsigned long long)(STRIDE / 4) << 32;
    if constexpr (NOW == 8) { FL_WGMMA_OF_WORDS(64, "{%32, %33, %34, %35}, %36", "%37"); }
    if constexpr (NOW == 4) { FL_WGMMA_OF_WORDS(32, "{%16, %17, %18, %19}, %20", "%21"); }
    if constexpr (NOW == 2) { FL_WGMMA_OF_WORDS(16, "{%8, %9, %10, %11}, %12", "%13"); }
    if constexpr (NOW == 1) { FL_WGMMA_OF_WORDS(8, "{%4, %5, %6, %7}, %8", "%9"); }
    if constexpr (GROUPS > NOW) {
        multiply_words<WORD, GROUPS - NOW, STRIDE>(upper + 2 * NOW, lower + 2 * NOW, left, right + NOW * STRIDE, adds);
    }
}

#else

FL_INLINE void release_operands() {}
FL_INLINE void begin_products() {}
FL_INLINE void commit_products() {}
FL_INLINE void await_products() {}
FL_INLINE void claim(float&) {}

#define FL_MMA(types)                                                                                          \
    asm volatile("mma.sync.aligned.m16n8" types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                 : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])                              \
                 : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(own[0]), "r"(own[32]))

template <Word WORD, int GROUPS, int STRIDE>
FL_INLINE void multiply_words(float* upper, float* lower, const unsigned (&left)[4], int right, bool adds) {
    const unsigned* const own = (const unsigned*)shared_memory() + right + threadIdx.x % 32;
    if (!adds) upper[0] = upper[1] = lower[0] = lower[1] = 0;
    if constexpr (WORD == Word::TF32) FL_MMA("k8.row.col.f32.tf32.tf32.f32");
    else if constexpr (WORD == Word::F16) FL_MMA("k16.row.col.f32.f16.f16.f32");
    else FL_MMA("k16.row.col.f32.bf16.bf16.f32");
    if constexpr (GROUPS > 1) multiply_words<WORD, GROUPS - 1, STRIDE>(upper + 2, lower + 2, left, right + STRIDE, adds);
}

#endif

}  // namespace fl
