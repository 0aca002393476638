// The GPU's own instructions with which threads count together, and blocks hand each other values while they run.
#pragma once
#include "intrinsics.cuh"

namespace fl {

// Adds to a count in shared or global memory, and gives the old one.
FL_INLINE unsigned count_atomically(unsigned* at, unsigned more) { return atomicAdd(at, more); }
FL_INLINE unsigned long long count_atomically(unsigned long long* at, unsigned long long more) { return atomicAdd(at, more); }

FL_INLINE void maximize_atomically(unsigned* at, unsigned value) { atomicMax(at, value); }
FL_INLINE void maximize_atomically(unsigned long long* at, unsigned long long value) { atomicMax(at, value); }

FL_INLINE void set_bits_atomically(unsigned* at, unsigned bits) { atomicOr(at, bits); }

// Writes to a word that is 0, and gives what was there.
FL_INLINE unsigned long long claim_atomically(unsigned long long* at, unsigned long long value) { return atomicCAS(at, 0ull, value); }

// A word that no block has published yet.
constexpr unsigned long long UNPUBLISHED = ~0ull;

FL_INLINE void publish_word(unsigned long long* at, unsigned long long word) { *(volatile unsigned long long*)at = word; }

// Waits for a word. The block that publishes it must have started.
FL_INLINE unsigned long long await_word(const unsigned long long* at) {
    unsigned long long word;
    do word = *(const volatile unsigned long long*)at;
    while (word == UNPUBLISHED);
    return word;
}

// A bit for each lane whose `digit` has the same low BITS bits as this one's. The whole warp must call.
template <int BITS> FL_INLINE unsigned matching_lanes(unsigned digit) {
    unsigned lanes = ~0u;
#pragma unroll
    for (int bit = 0; bit < BITS; ++bit) {
        unsigned alike;
        asm volatile("{\n\t.reg .pred set;\n\tand.b32 %0, %1, %2;\n\tsetp.ne.u32 set, %0, 0;\n\t"
                     "vote.sync.ballot.b32 %0, set, 0xffffffff;\n\t@!set not.b32 %0, %0;\n\t}"
                     : "=r"(alike)
                     : "r"(digit), "r"(1u << bit));
        lanes &= alike;
    }
    return lanes;
}

// A barrier for the block, which tells whether any of its threads passes the test.
FL_INLINE bool any_thread(bool test) { return __syncthreads_or(test); }

FL_INLINE int count_bits(unsigned bits) { return __popc(bits); }

// The value of another type that has the same bits.
template <class To, class From> FL_INLINE To same_bits(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

}  // namespace fl
