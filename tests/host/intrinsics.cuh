// Stands in for headers/intrinsics.cuh.
#pragma once
#include "machine.cuh"

namespace fl {

inline HOST_UNCHECKED bool any_lane(bool test) {
    const auto lanes = host::share_in_warp({test}, __builtin_return_address(0));
    for (const auto& lane : lanes.at) test |= lane[0];
    return test;
}

inline void prefetch(const void* address) { *static_cast<const volatile char*>(address); }

inline unsigned bits_of(float value) { return __builtin_bit_cast(unsigned, value); }

inline double rough_reciprocal(double value) {
    const auto high_word = [](double x) {
        return __builtin_bit_cast(double, __builtin_bit_cast(unsigned long long, x) >> 32 << 32);
    };
    return high_word(1 / high_word(value));
}

}  // namespace fl
