// Stands in for headers/grid.cuh. A thread runs alone until it waits, so plain arithmetic is atomic.
#pragma once
#include "intrinsics.cuh"

extern "C" double frexp(double, int*);
extern "C" double ldexp(double, int);

namespace fl {

inline unsigned count_atomically(unsigned* at, unsigned more) { return (*at += more) - more; }
inline host::Word count_atomically(host::Word* at, host::Word more) { return (*at += more) - more; }

inline void maximize_atomically(unsigned* at, unsigned value) { *at = value > *at ? value : *at; }
inline void maximize_atomically(host::Word* at, host::Word value) { *at = value > *at ? value : *at; }

inline void set_bits_atomically(unsigned* at, unsigned bits) { *at |= bits; }

inline host::Word claim_atomically(host::Word* at, host::Word value) {
    const host::Word old = *at;
    if (old == 0) *at = value;
    return old;
}

constexpr host::Word UNPUBLISHED = ~0ull;

inline void publish_word(host::Word* at, host::Word word) { *at = word; }

// Blocks run one after the other, so a word that is not there will never come.
inline host::Word await_word(const host::Word* at) {
    if (*at == UNPUBLISHED) host::fail("a block waits for one that has not started");
    return *at;
}

template <int BITS> HOST_UNCHECKED unsigned matching_lanes(unsigned digit) {
    const auto lanes = host::share_in_warp({digit}, __builtin_return_address(0));
    unsigned alike = 0;
    for (int lane = 0; lane < 32; ++lane) alike |= unsigned((lanes.at[lane][0] ^ digit) % (1u << BITS) == 0) << lane;
    return alike;
}

HOST_UNCHECKED inline bool any_thread(bool test) {
    static unsigned passed = 0;
    passed += test;
    host::sync_block(__builtin_return_address(0));
    const bool any = passed > 0;
    host::sync_block(__builtin_return_address(0));
    passed -= test;
    host::sync_block(__builtin_return_address(0));
    return any;
}

inline int count_bits(unsigned bits) { return __builtin_popcount(bits); }

template <class To, class From> To same_bits(From from) { return __builtin_bit_cast(To, from); }

}  // namespace fl
