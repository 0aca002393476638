// Work on the stored entries of a row. Each lane of the row's group takes entries of its own. Where an entry
// brings a dense row with it, the lanes go through their entries together, so that each such row is one load.
#pragma once
#include "patterns.cuh"
#include "rows.cuh"

namespace fl {

template <class T, class S> FL_INLINE T value_once(const S* from) {
    if constexpr (sizeof(S) == 2) return convert<T>(S{load_once(&from->bits)});
    else return convert<T>(load_once(from));
}

// A lane's next entries. One that is past the end has column 0 and the value 1, which are safe to work on.
template <int LANES, int COUNT_, class Line> struct Batch {
    static constexpr int COUNT = COUNT_;
    using Index = typename Line::Index;
    Line line;
    int first;
    bool live[COUNT];
    Index column[COUNT];

    FL_INLINE Batch(Line line, int first) : line(line), first(first) {
        FL_FOR(i, COUNT) column[i] = position(i) < line.length ? line.column(position(i)) : 0;
        FL_FOR(i, COUNT) {
            live[i] = position(i) < line.length && line.inside(column[i]);
            if (!line.inside(column[i])) column[i] = 0;
        }
    }
    FL_INLINE int position(int i) const { return first + i * LANES; }
    FL_INLINE u64 place(int i) const { return line.place(position(i)); }
    template <class T, class S> FL_INLINE T value(const S* values, int i) const {
        return position(i) < line.length ? value_once<T>(values + place(i)) : T(1);
    }
};

template <int LANES, int COUNT, class Line> FL_INLINE Batch<LANES, COUNT, Line> batch(Line line, int first) {
    return {line, first};
}

// The longest line of the warp. A loop that shuffles must run that far in every lane.
template <int LANES> FL_INLINE int longest_in_warp(int length) {
#pragma unroll
    for (int mask = LANES; mask < WARP; mask *= 2) {
        const int other = exchange(length, mask);
        length = other > length ? other : length;
    }
    return length;
}

// What each of the first TAKERS of a group's LANES holds.
template <class T, int LANES, int TAKERS> struct Shared {
    T of[TAKERS];

    FL_INLINE explicit Shared(T own) {
        if constexpr (LANES == 1) of[0] = own;
        else FL_FOR(lane, TAKERS) of[lane] = read_lane(own, threadIdx.x % WARP / LANES * LANES + lane);
    }
};

// Leaves each lane with the sum of all lanes' `sums[lane]` in `sums[0]`, in LANES - 1 exchanges.
template <int HALF, class T, int LANES> FL_INLINE void sum_for_owners(T (&sums)[LANES]) {
    if constexpr (HALF > 0) {
        const bool upper = threadIdx.x & HALF;
        FL_FOR(j, HALF) sums[j] = (upper ? sums[j + HALF] : sums[j]) + exchange(upper ? sums[j] : sums[j + HALF], HALF);
        sum_for_owners<HALF / 2>(sums);
    }
}

// The dot product of `left` and the row of `right` for this lane's entry.
template <int PACK, class T, int COUNT, class Layout, class S, class I, int LANES, int TAKERS>
FL_INLINE T dot(const T (&left)[COUNT], Layout layout, const S* right, u64 row_stride, u64 col_stride,
                const Shared<I, LANES, TAKERS>& columns) {
    T sums[TAKERS];
    FL_FOR(j, TAKERS) {
        T cells[COUNT];
        load<PACK>(cells, layout, right + columns.of[j] * row_stride, col_stride);
        sums[j] = 0;
        FL_FOR(i, COUNT) if (layout.holds(i)) sums[j] = fma(left[i], cells[i], sums[j]);
    }
    sum_for_owners<TAKERS / 2>(sums);
    Sum<T> total{sums[0]};
    merge_in_warp<TAKERS, LANES>(total);
    return total.value;
}

// Adds each lane's `factor` times the row of `side` for its entry. A factor of 0 adds nothing.
template <int PACK, class T, int COUNT, class Layout, class S, class I, int LANES, int TAKERS>
FL_INLINE void add_rows(Sum<T> (&sums)[COUNT], T factor, Layout layout, const S* side, u64 row_stride, u64 col_stride,
                        const Shared<I, LANES, TAKERS>& columns) {
    const Shared<T, LANES, TAKERS> factors(factor);
    FL_FOR(j, TAKERS) {
        T cells[COUNT];
        load<PACK>(cells, layout, side + columns.of[j] * row_stride, col_stride);
        FL_FOR(i, COUNT) sums[i].value = factors.of[j] != 0 ? fma(factors.of[j], cells[i], sums[i].value) : sums[i].value;
    }
}

// The same for a sparse side, whose zeros add nothing either.
template <class T, int COUNT, class Layout, class I, class F>
FL_INLINE void add_sparse_rows(Sum<T> (&sums)[COUNT], T own_factor, Layout layout, I own_column, F cell) {
#pragma unroll 1
    for (int j = 0; j < Layout::LANES; ++j) {
        const int lane = threadIdx.x % WARP / Layout::LANES * Layout::LANES + j;
        T factor = own_factor;
        I column = own_column;
        if constexpr (Layout::LANES > 1) factor = read_lane(factor, lane), column = read_lane(column, lane);
        FL_FOR(i, COUNT) {
            const T other = factor != 0 ? cell(column, layout.column(i)) : T(0);
            if (other != 0) sums[i].value = fma(factor, other, sums[i].value);
        }
    }
}

// The states that the pieces of long rows leave in scratch memory, WIDTH to a piece. At most two pieces start
// among PIECE neighbouring entries, and only one of them is the first of its row, so a piece's place gives its slot.
template <class Wide, int WIDTH> struct Pieces {
    Wide* states;

    FL_INLINE Pieces(unsigned char*& scratch, u64 slots) : states((Wide*)scratch) { scratch += slots * WIDTH * sizeof(Wide); }
    FL_INLINE Wide* of(u64 start, u64 piece) const { return states + (2 * (start / PIECE + piece) + (piece == 0)) * WIDTH; }

    template <class A, int COUNT, class Layout>
    FL_INLINE void put(u64 start, u64 piece, const A (&own)[COUNT], Layout layout) const {
        FL_FOR(i, COUNT) if (layout.holds(i)) of(start, piece)[layout.column(i)] = own[i].widen(0);
    }

    // Merges the pieces of a long row: every SHARERS-th of them, from `first`.
    template <int SHARERS, class A, int COUNT, class Layout>
    FL_INLINE void take(u64 start, u64 length, int first, A (&own)[COUNT], Layout layout) const {
        Wide totals[COUNT];
#pragma unroll 4
        for (u64 piece = first; piece * PIECE < length; piece += SHARERS) {
            FL_FOR(i, COUNT) totals[i].merge(of(start, piece)[layout.column(i)]);
        }
        FL_FOR(i, COUNT) own[i].value = totals[i].value;
    }
};

}  // namespace fl
