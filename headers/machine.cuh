// Everything that needs the GPU's own instructions. The other headers are plain C++ over these functions,
// `threadIdx.x`, `blockIdx.x`, `gridDim.x` and the C math library.
#pragma once

#define FL_INLINE __device__ __forceinline__

// Declares an entry point that has `threads` in a block and leaves registers for `blocks` blocks on a multiprocessor.
#define FL_KERNEL(threads, blocks) extern "C" __global__ void __launch_bounds__(threads, blocks)

// Follows FL_KERNEL if so many neighbouring blocks run together as a cluster. From sm_90 on.
#define FL_CLUSTER(blocks) __cluster_dims__(blocks, 1, 1)

namespace fl {

// The block's dynamic shared memory, aligned to 128.
FL_INLINE unsigned char* shared_memory() {
    extern __shared__ __align__(128) unsigned char fl_shared[];
    return fl_shared;
}

FL_INLINE void sync_block() { __syncthreads(); }
FL_INLINE void sync_warp() { __syncwarp(); }

#if __CUDA_ARCH__ >= 900
// Waits for all threads of the cluster, and makes their writes visible.
FL_INLINE void sync_cluster() {
    asm volatile("barrier.cluster.arrive;\n\tbarrier.cluster.wait;" ::: "memory");
}

// Waits for all threads of the cluster, but not for their loads and stores.
FL_INLINE void meet_cluster() {
    asm volatile("barrier.cluster.arrive.relaxed;\n\tbarrier.cluster.wait;" ::: "memory");
}

// The same place in the shared memory of another block of the cluster, which must be running.
template <class T> FL_INLINE T* in_block(T* here, int rank) {
    T* there;
    asm("mapa.u64 %0, %1, %2;" : "=l"(there) : "l"(here), "r"(rank));
    return there;
}
#endif

// The value held by the lane whose number differs in the bits of `mask`. The whole warp must call.
template <class T> FL_INLINE T exchange(T value, int mask) { return __shfl_xor_sync(~0u, value, mask); }

// The value held by `lane` of this warp. The whole warp must call.
template <class T> FL_INLINE T read_lane(T value, int lane) { return __shfl_sync(~0u, value, lane); }

#if __CUDA_ARCH__ >= 800
// Adds the product of an 8 x 4 and a 4 x 8 matrix to `sums`. Lane 4 g + t gives the cell (g, t) of the first and
// (t, g) of the second, and has the cells (g, 2 t) and (g, 2 t + 1) of the sum. The whole warp must call.
FL_INLINE void multiply_tiles(double (&sums)[2], double left, double right) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(sums[0]), "+d"(sums[1])
                 : "d"(left), "d"(right));
}
#endif

// Loads a value that will not be needed again, so that the caches give it up first.
template <class T> FL_INLINE T load_once(const T* from) { return __ldcs(from); }

FL_INLINE float swap_atomically(float* at, float value) { return atomicExch(at, value); }
FL_INLINE double swap_atomically(double* at, double value) {
    return __longlong_as_double(atomicExch((unsigned long long*)at, __double_as_longlong(value)));
}

// Adds to a number in shared memory, where only exchanges are native. A thread takes the number out, puts the sum
// back, and goes on with whatever another thread has left there meanwhile.
template <class T> FL_INLINE void add_atomically(T* to, T value) {
    do value = swap_atomically(to, swap_atomically(to, T(0)) + value);
    while (value != 0);
}

FL_INLINE float float_from_bits(unsigned bits) { return __uint_as_float(bits); }

FL_INLINE float float_from_half(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

// The lesser and the greater operand, or NaN if either is NaN.
FL_INLINE double least(double a, double b) { return a < b || a != a ? a : b; }
FL_INLINE double greatest(double a, double b) { return a > b || a != a ? a : b; }
#if __CUDA_ARCH__ >= 800
FL_INLINE float least(float a, float b) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
FL_INLINE float greatest(float a, float b) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
#else
FL_INLINE float least(float a, float b) { return a < b || a != a ? a : b; }
FL_INLINE float greatest(float a, float b) { return a > b || a != a ? a : b; }
#endif

// Starts to copy BYTES (4, 8 or 16) from global to shared memory. Both addresses are multiples of BYTES.
template <int BYTES> FL_INLINE void copy_async(void* to, const void* from) {
#if __CUDA_ARCH__ >= 800
    const unsigned place = (unsigned)__cvta_generic_to_shared(to);
    if constexpr (BYTES == 16) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(place), "l"(from) : "memory");
    } else {
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(place), "l"(from), "n"(BYTES) : "memory");
    }
#else
    struct alignas(BYTES) Bytes { unsigned char at[BYTES]; };
    *(Bytes*)to = *(const Bytes*)from;
#endif
}

// Closes the group of copies that this thread has started since the last call. A group may be empty.
FL_INLINE void commit_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits until all but this thread's newest PENDING groups of copies have arrived.
template <int PENDING> FL_INLINE void await_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
}

}  // namespace fl
