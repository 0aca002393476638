// Work on whole rows: products with a narrow side input, and aggregates down the columns.
#pragma once
#include "lanes.cuh"
#include "reduce.cuh"

namespace fl {

// The rows of a side input of K columns that meet a lane's cells, in that lane's registers.
template <class T, class Layout, int K> struct SideInRegisters {
    static constexpr int PACK = 1;
    T cells[Layout::COUNT * K];

    template <class S> FL_INLINE SideInRegisters(Layout layout, const S* from, u64 row_stride, u64 col_stride) {
        FL_FOR(j, Layout::COUNT * K) cells[j] = convert<T>(from[layout.column(j / K) * row_stride + j % K * col_stride]);
    }
    FL_INLINE Pack<T, 1> pack(int p) const { return {{cells[p]}}; }
};

// The same in shared memory, interleaved so that lanes read without bank conflicts. A barrier must follow.
template <class T, class Layout, int K> struct SideInShared {
    static constexpr int PACK = 16 / sizeof(T), PACKS = (Layout::COUNT * K + PACK - 1) / PACK;
    const Pack<T, PACK>* packs;

    template <class S>
    FL_INLINE SideInShared(Layout layout, const S* from, u64 row_stride, u64 col_stride, int offset, int threads)
        : packs((const Pack<T, PACK>*)(shared_memory() + offset) + layout.lane) {
        T* const cells = (T*)(shared_memory() + offset);
        for (int at = threadIdx.x; at < PACKS * Layout::LANES * PACK; at += threads) {
            const int j = lesser(at / PACK / Layout::LANES * PACK + at % PACK, Layout::COUNT * K - 1);
            layout.lane = at / PACK % Layout::LANES;
            cells[at] = convert<T>(from[layout.column(j / K) * row_stride + j % K * col_stride]);
        }
    }
    FL_INLINE Pack<T, PACK> pack(int p) const { return packs[p * Layout::LANES]; }
};

// Stops the compiler from keeping what was loaded so far in registers, for use further on.
FL_INLINE void read_again() { asm volatile("" ::: "memory"); }

// `product = row %*% side`, in every lane.
template <class T, int K, int COUNT, class Layout, class Side>
FL_INLINE void project(T (&product)[K], const T (&row)[COUNT], Layout layout, const Side& side) {
    Sum<T> sums[K];
    FL_FOR(p, (COUNT * K + Side::PACK - 1) / Side::PACK) {
        const auto pack = side.pack(p);
        FL_FOR(cell, Side::PACK) {
            const int j = p * Side::PACK + cell;
            if (j < COUNT * K && layout.holds(j / K)) sums[j % K].value = fma(row[j / K], pack.at[cell], sums[j % K].value);
        }
    }
    merge_lanes<Layout::LANES>(sums);
    FL_FOR(k, K) product[k] = sums[k].value;
}

// The aggregate of a row, in every lane.
template <class A, class T, int COUNT, class Layout> FL_INLINE T reduce(const T (&row)[COUNT], Layout layout) {
    return merged<Layout::LANES>(fold<A>(row, layout)).finish(layout.width);
}

// Adds the outer product of a row and a narrow vector.
template <class T, int COUNT, int K>
FL_INLINE void cross(Sum<T> (&sums)[COUNT * K], const T (&row)[COUNT], const T (&narrow)[K]) {
    FL_FOR(j, COUNT * K) sums[j].value = fma(row[j / K], narrow[j % K], sums[j].value);
}

// Merges the column states of the block's groups, K to a column, and puts them as this block's part. The warps
// take turns at a table in shared memory, which may lie over anything that the loop used.
template <int THREADS, int GROUP, class Wide, class T, int K, class A, int COUNT, class Layout>
FL_INLINE void put_columns(const Gather<Wide, T, K>& gather, A (&states)[COUNT], Layout layout) {
    const bool owner = Layout::LANES > 1 || threadIdx.x % GROUP == 0;
    if constexpr (GROUP == THREADS) {
        FL_FOR(j, COUNT) {
            if (owner && layout.holds(j / K)) gather.put(blockIdx.x, layout.column(j / K) * K + j % K, states[j].widen(0));
        }
    } else {
        A* const table = (A*)shared_memory();
        FL_FOR(j, COUNT) merge_in_warp<GROUP, WARP>(states[j]);
#pragma unroll 1
        for (int warp = 0; warp < THREADS / WARP; ++warp) {
            sync_block();
            if (owner && threadIdx.x / GROUP == warp * (WARP / GROUP)) {
                FL_FOR(j, COUNT) {
                    A state = states[j];
                    if (warp > 0) state.merge(table[j * Layout::LANES + layout.lane]);
                    table[j * Layout::LANES + layout.lane] = state;
                }
            }
        }
        sync_block();
#pragma unroll 1
        for (int at = threadIdx.x; at < COUNT * Layout::LANES; at += THREADS) {
            const int j = at / Layout::LANES;
            layout.lane = at % Layout::LANES;
            if (layout.holds(j / K)) gather.put(blockIdx.x, layout.column(j / K) * K + j % K, table[at].widen(0));
        }
        sync_block();
    }
}

}  // namespace fl
