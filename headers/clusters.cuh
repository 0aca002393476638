// Rows that are too wide for one block, and are spread over a cluster of blocks that share their memory.
#pragma once
#include "intrinsics.cuh"
#include "lanes.cuh"
#include "reduce.cuh"

namespace fl {

// The slots in shared memory through which the warps of BLOCKS blocks merge their states. Two sets take turns: a
// block that writes to one has passed a barrier since every block last read it.
template <int BLOCKS> struct Cluster {
    static constexpr int SLOT_BYTES = sizeof(Var<double>);
    bool met = false, odd = false;

    // Asks the cache for a row some way ahead of `row`, which keeps memory busy while this cluster computes.
    template <class Layout, class S>
    static FL_INLINE void prefetch(Layout layout, const S* cells, u64 row_stride, u64 row, u64 rows) {
        constexpr int AHEAD_BYTES = 4 << 20, LINE = 128 / sizeof(S);
        const u64 later = row + AHEAD_BYTES / sizeof(S) / layout.width + 1;
        if (later >= rows) return;
        for (int at = layout.lane * LINE; at < layout.width; at += Layout::LANES * LINE) fl::prefetch(cells + later * row_stride + at);
    }

    // The aggregate of a row, in every lane. Each warp sends its state to all blocks, and each block then merges
    // the same states in the same order.
    template <class A, class T, int COUNT, class Layout> FL_INLINE T reduce(const T (&row)[COUNT], Layout layout) {
        constexpr int WARPS = Layout::LANES / WARP;
        const int lane = threadIdx.x % WARP;
        A* const slots = (A*)(shared_memory() + (odd ? WARPS * SLOT_BYTES : 0));
        // The other blocks must have started. The row is still on its way meanwhile.
        if (!met) meet_cluster();
        met = true, odd = !odd;

        const A sent = merged<WARP>(fold<A>(row, layout));
        if (lane < BLOCKS) *in_block(slots + layout.lane / WARP, lane) = sent;
        sync_cluster();

        A state;
        FL_FOR(round, (WARPS + WARP - 1) / WARP) {
            if (round * WARP + lane < WARPS) state.merge(slots[round * WARP + lane]);
        }
        return merged<WARP>(state).finish(layout.width);
    }
};

}  // namespace fl
