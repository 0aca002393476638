// Joins the states of an aggregate in a fixed order: across lanes, across warps, and across blocks in a second pass.
#pragma once
#include "aggregates.cuh"

namespace fl {

constexpr int WARP = 32;

// Merges the states of lanes whose numbers differ only in the bits from LOW up to, but not including, HIGH.
// Unrolling pays only in a kernel's main loop. Elsewhere it just takes longer to compile.
template <int LOW, int HIGH, bool UNROLLED = true, class A> FL_INLINE void merge_in_warp(A& state) {
#pragma unroll(UNROLLED ? 5 : 1)
    for (int mask = LOW; mask < HIGH; mask *= 2) state.merge(state.map([=](auto x) { return exchange(x, mask); }));
}

// Gives each of LANES neighbouring lanes the merge of their states. More than a warp's lanes are the whole
// block, and use COUNT states of shared memory for each warp.
template <int LANES, bool UNROLLED = true, class A, int COUNT> FL_INLINE void merge_lanes(A (&states)[COUNT]) {
    constexpr int WARPS = LANES / WARP;
    const int lane = threadIdx.x % WARP;
    FL_FOR(i, COUNT) merge_in_warp<1, (LANES < WARP ? LANES : WARP), UNROLLED>(states[i]);
    if constexpr (WARPS > 1) {
        constexpr int SLOTS = WARPS > 16 ? 32 : WARPS > 8 ? 16 : WARPS > 4 ? 8 : WARPS > 2 ? 4 : 2;
        A* const slots = (A*)shared_memory();
        FL_FOR(i, COUNT) if (lane == 0) slots[i * WARPS + threadIdx.x / WARP] = states[i];
        sync_block();
        FL_FOR(i, COUNT) states[i] = lane % SLOTS < WARPS ? slots[i * WARPS + lane % SLOTS] : A();
        sync_block();
        FL_FOR(i, COUNT) merge_in_warp<1, SLOTS, UNROLLED>(states[i]);
    }
    if constexpr (!A::COMMUTES && LANES > 1) {
        const int leader = LANES < WARP ? lane / LANES * LANES : 0;
        FL_FOR(i, COUNT) states[i] = states[i].map([=](auto x) { return read_lane(x, leader); });
    }
}

template <int LANES, class A> FL_INLINE A merged(A state) {
    A states[1] = {state};
    merge_lanes<LANES>(states);
    return states[0];
}

constexpr int FINISH_THREADS = 256;

// An aggregated result of `count` values, each of which arrives in `parts` parts. A single part goes straight to
// the result; several wait in scratch memory for the second pass. Values come in runs of INNER.
template <class A, class T, int INNER = 1> struct Gather {
    A* partials;
    u64 parts, count, cells;
    T* result;
    u64 outer_stride, inner_stride;

    FL_INLINE Gather(unsigned char*& scratch, u64 parts, u64 count, u64 cells, T* result, u64 outer_stride,
                     u64 inner_stride = 0)
        : partials((A*)scratch), parts(parts), count(count), cells(cells), result(result),
          outer_stride(outer_stride), inner_stride(inner_stride) {
        if (parts > 1) scratch += parts * count * sizeof(A);
    }

    FL_INLINE void write(u64 index, A state) const {
        result[index / INNER * outer_stride + index % INNER * inner_stride] = T(state.finish(cells));
    }

    FL_INLINE void put(u64 part, u64 index, A state) const {
        if (parts == 1) write(index, state);
        else partials[part * count + index] = state;
    }

    // Puts the merge of the states of all THREADS of the block.
    template <int THREADS> FL_INLINE void put_block(u64 part, u64 index, A state) const {
        A states[1] = {state};
        merge_lanes<THREADS, false>(states);
        if (threadIdx.x == 0) put(part, index, states[0]);
    }

    // The second pass. A block takes a few neighbouring values, with several threads to each. `turn` moves the
    // first of them to another block, so that small results are finished side by side.
    FL_INLINE void finish(unsigned turn) const {
        if (parts == 1) return;
        int across = count < 4 ? 1 : 4;
        while (across < FINISH_THREADS && parts * across < 2 * FINISH_THREADS && u64(across) < count) across *= 2;
        const int sharers = FINISH_THREADS / across, sharer = threadIdx.x / across;
        A* const slots = (A*)shared_memory();
        for (u64 first = u64((blockIdx.x + turn) % gridDim.x) * across; first < count; first += u64(gridDim.x) * across) {
            const u64 index = lesser(first + threadIdx.x % across, count - 1);
            A state;
#pragma unroll(sizeof(A) > 8 ? 4 : 8)
            for (u64 part = sharer; part < parts; part += sharers) state.merge(partials[part * count + index]);
#pragma unroll 1
            for (int half = sharers / 2; half > 0; half /= 2) {
                if (sharer >= half && sharer < 2 * half) slots[threadIdx.x] = state;
                sync_block();
                if (sharer < half) state.merge(slots[threadIdx.x + half * across]);
            }
            if (sharer == 0 && first + threadIdx.x < count) write(index, state);
            sync_block();
        }
    }
};

}  // namespace fl
