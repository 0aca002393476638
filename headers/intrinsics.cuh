// More of the GPU's own instructions. They stand apart from machine.cuh, of which a user's folder may hold an older copy.
#pragma once
#include "machine.cuh"

namespace fl {

// Whether `test` holds in any lane of this warp. The whole warp must call.
FL_INLINE bool any_lane(bool test) { return __any_sync(~0u, test); }

// Starts to bring an address into the L2 cache.
FL_INLINE void prefetch(const void* address) { asm volatile("prefetch.L2 [%0];" ::"l"(address)); }

FL_INLINE unsigned bits_of(float value) { return __float_as_uint(value); }

// The first 20 bits or so of the reciprocal of a normal number. The low word is 0.
FL_INLINE double rough_reciprocal(double value) {
    asm("rcp.approx.ftz.f64 %0, %0;" : "+d"(value));
    return value;
}

}  // namespace fl
