// What the kernels that analyse sparse patterns share. They run once for a matrix, so the types of their arrays are
// arguments, and one compiled module serves them all.
#pragma once
#include "grid.cuh"
#include "sparse_products.cuh"

namespace fl {

constexpr int ANALYSIS_THREADS = 256;

// Shares the numbers below `count` out among the threads of the grid.
#define FL_EACH(index, count)                                                               \
    for (fl::u64 index = fl::u64(blockIdx.x) * fl::ANALYSIS_THREADS + threadIdx.x; index < (count); \
         index += fl::u64(gridDim.x) * fl::ANALYSIS_THREADS)

// An array of 32-bit indices, or of 64-bit ones if the lowest bit of its address is set. An absent array is 0.
struct Indices {
    u64 address;

    FL_INLINE explicit operator bool() const { return address != 0; }
    FL_INLINE u64 operator[](u64 at) const { return address & 1 ? ((const u64*)(address - 1))[at] : ((const unsigned*)address)[at]; }
    FL_INLINE void set(u64 at, u64 index) const {
        if (address & 1) ((u64*)(address - 1))[at] = index;
        else ((unsigned*)address)[at] = unsigned(index);
    }
};

// Cells of f64, f32, f16 or bf16, for a `type` of 0 to 3.
struct Cells {
    u64 address, type;

    FL_INLINE double operator[](u64 at) const {
        return type == 0   ? ((const double*)address)[at]
               : type == 1 ? ((const float*)address)[at]
               : type == 2 ? convert<double>(((const Half*)address)[at])
                           : convert<double>(((const BFloat*)address)[at]);
    }
};

// Calls `work` with pointers to items of 2, 4 or 8 bytes.
template <class F> FL_INLINE void with_items(u64 bytes, u64 from, u64 to, F work) {
    if (bytes == 8) work((const u64*)from, (u64*)to);
    else if (bytes == 4) work((const unsigned*)from, (unsigned*)to);
    else work((const unsigned short*)from, (unsigned short*)to);
}

// Calls `work` with the row and the position of each entry. A warp takes a run of entries, whatever their rows.
template <class F> FL_INLINE void each_entry(Indices starts, u64 rows, u64 entries, F work) {
    const u64 warps = u64(gridDim.x) * (ANALYSIS_THREADS / 32), run = (entries + 32 * warps - 1) / (32 * warps) * 32;
    const u64 first = (u64(blockIdx.x) * ANALYSIS_THREADS + threadIdx.x) / 32 * run;
    u64 row = 0;
    for (u64 entry = first + threadIdx.x % 32; entry < lesser(first + run, entries); entry += 32) {
        u64 step = 1;
        while (row + step < rows && starts[row + step] <= entry) row += step, step *= 4;
        row = first_at_least(starts, row + 1, lesser(row + step, rows), entry + 1) - 1;
        work(row, entry);
    }
}

// These add a thread's share to a word that starts as 0. The whole warp must call.
FL_INLINE void add_to(u64* total, u64 own) {
    for (int mask = 1; mask < 32; mask *= 2) own += exchange(own, mask);
    if (threadIdx.x % 32 == 0 && own > 0) count_atomically(total, own);
}
FL_INLINE void raise_to(u64* greatest, u64 own) {
    for (int mask = 1; mask < 32; mask *= 2) own = greater(own, exchange(own, mask));
    if (threadIdx.x % 32 == 0 && own > 0) maximize_atomically(greatest, own);
}

}  // namespace fl
