// Products of two sparse matrices: single cells, and the values of a whole product whose pattern is known.
// A term with a factor of 0 is left out, even if the other is Inf or NaN.
#pragma once
#include "grid.cuh"
#include "patterns.cuh"

namespace fl {

template <class T> FL_INLINE T greater(T a, T b) { return a < b ? b : a; }

// The first position from `low` to `high` whose item is at least `least`, or `high`. The items ascend.
template <class Array, class P, class T> FL_INLINE P first_at_least(Array items, P low, P high, T least) {
#pragma unroll 1
    while (low < high) {
        const P middle = low + (high - low) / 2;
        if (items[middle] < least) low = middle + 1;
        else high = middle;
    }
    return low;
}

// Calls `work` in the whole warp, once for each lane that passes `test`. The whole warp must call.
template <class F> FL_INLINE void each_lane_where(bool test, F work) {
    if (!any_lane(test)) return;
#pragma unroll 1
    for (int lane = 0; lane < 32; ++lane) {
        if (read_lane(int(test), lane)) work(lane);
    }
}

template <class T, class L, class R> FL_INLINE void add_term(T& sum, L left, R right) {
    const T a = convert<T>(left), b = convert<T>(right);
    if (a != 0 && b != 0) sum = fma(a, b, sum);
}

// The entries of one row.
template <class I, class S> struct SparseRow {
    const I* columns;
    const S* values;
    I start, end;

    FL_INLINE u64 length() const { return end - start; }
    FL_INLINE SparseRow of_lane(int lane) const { return {columns, values, read_lane(start, lane), read_lane(end, lane)}; }

    // Adds the terms of every `step`-th entry from the one numbered `first`, by searches in the other row.
    template <class T, class Other> FL_INLINE void search_in(Other other, int first, int step, T& sum) const {
#pragma unroll 1
        for (u64 at = u64(start) + first; at < end; at += step) {
            other.start = first_at_least(other.columns, other.start, other.end, columns[at]);
            if (other.start < other.end && other.columns[other.start] == columns[at]) add_term(sum, values[at], other.values[other.start]);
        }
    }
};

// A row of a `Searched` matrix, or no entries.
template <class I, class S> FL_INLINE SparseRow<I, S> row_of(Searched<I, S> matrix, u64 row, bool live) {
    const Csr<I> csr = matrix.pattern;
    return {csr.columns, matrix.values, live ? csr.starts[row] : 0, live ? csr.starts[row + 1] : 0};
}

// The dot product of two rows. Rows of like length are merged, a short row is searched for in a long one, and the
// warp shares the work if both are long. The whole warp must call.
template <class T, class Left, class Right> FL_INLINE T sparse_dot(Left left, Right right) {
    constexpr u64 MAX_ALONE = 128, MAX_MERGED_RATIO = 8;
    const u64 shorter = lesser(left.length(), right.length()), longer = greater(left.length(), right.length());
    const auto search = [](Left left, Right right, int first, int step, T& sum) {
        if (left.length() < right.length()) left.search_in(right, first, step, sum);
        else right.search_in(left, first, step, sum);
    };
    T sum = 0;
    if (shorter > 0 && shorter <= MAX_ALONE && longer > MAX_MERGED_RATIO * shorter) {
        search(left, right, 0, 1, sum);
    } else if (shorter > 0 && shorter <= MAX_ALONE) {
        auto i = left.start, a = left.columns[i];
        auto j = right.start, b = right.columns[j];
#pragma unroll 1
        for (;;) {
            if (a == b) add_term(sum, left.values[i], right.values[j]);
            const bool moves_left = a <= b, moves_right = b <= a;
            i += moves_left, j += moves_right;
            if (i == left.end || j == right.end) break;
            if (moves_left) a = left.columns[i];
            if (moves_right) b = right.columns[j];
        }
    }
    each_lane_where(shorter > MAX_ALONE, [&](int owner) {
        T part = 0;
        search(left.of_lane(owner), right.of_lane(owner), threadIdx.x % 32, 32, part);
        for (int mask = 1; mask < 32; mask *= 2) part += exchange(part, mask);
        if (threadIdx.x % 32 == owner) sum = part;
    });
    return sum;
}

template <class T, class LeftIndex, class LeftCell, class RightIndex, class RightCell, class Index> struct SparseProduct {
    Csr<LeftIndex> left;
    const LeftCell* left_values;
    Csr<RightIndex> right;
    const RightCell* right_values;
    Csr<Index> result;
    T* values;

    // Some entries of a row of the right operand, and the entry of the left one that multiplies them.
    struct Part {
        T factor;
        RightIndex start, stop;
    };

    // Neighbouring entries of a row of the result, whose sums are in shared memory.
    struct Run {
        const Index* columns;
        T* sums;
        int count;

        FL_INLINE int place(u64 column) const { return first_at_least(columns, 0, count - 1, column); }
    };

    FL_INLINE Part part_for(u64 entry, u64 end) const {
        const T factor = entry < end ? convert<T>(left_values[entry]) : T(0);
        if (factor == 0) return {0, 0, 0};
        const u64 row = left.columns[entry];
        return {factor, right.starts[row], right.starts[row + 1]};
    }

    // The entries of a part that fall into a run.
    FL_INLINE Part within(Part part, Run run) const {
        if (part.start == part.stop) return part;
        part.start = first_at_least(right.columns, part.start, part.stop, run.columns[0]);
        part.stop = first_at_least(right.columns, part.start, part.stop, u64(run.columns[run.count - 1]) + 1);
        return part;
    }

    // The LANES of a group add the part that the lane `owner` has. The whole warp must call.
    template <int LANES> FL_INLINE void add_together(Part own, int owner, Run run) const {
        const T factor = read_lane(own.factor, owner);
        const RightIndex stop = read_lane(own.stop, owner);
        for (u64 at = u64(read_lane(own.start, owner)) + threadIdx.x % LANES; at < stop; at += LANES) {
            const RightCell cell = right_values[at];
            add_term(run.sums[run.place(right.columns[at])], factor, cell);
        }
        sync_warp();
    }

    // Each lane adds its own part. Lanes that meet at a sum take turns. The whole warp must call.
    FL_INLINE void add_apart(Part own, Run run) const {
        constexpr unsigned IDLE = ~0u;
#pragma unroll 1
        for (; any_lane(own.start < own.stop); own.start += own.start < own.stop) {
            const bool live = own.start < own.stop;
            const unsigned place = live ? run.place(right.columns[own.start]) : IDLE;
            const int before = count_bits(equal_lanes(place) & ((1u << threadIdx.x % 32) - 1));
#pragma unroll 1
            for (int turn = 0; any_lane(live && before >= turn); ++turn) {
                if (live && before == turn) add_term(run.sums[place], own.factor, right_values[own.start]);
                sync_warp();
            }
        }
    }

    // A group of LANES computes a row of `length` entries, SUMS at a time. The whole warp must call.
    template <int LANES, int SUMS> FL_INLINE void add_up_row(u64 row, int length) const {
        const int lane = threadIdx.x % LANES, leader = threadIdx.x % 32 - lane;
#pragma unroll 1
        for (int done = 0; any_lane(done < length); done += SUMS) {
            const int count = greater(lesser(length - done, SUMS), 0);
            const u64 first = count > 0 ? result.starts[row] + done : 0, end = count > 0 ? left.starts[row + 1] : 0;
            const Run run{result.columns + first, (T*)shared_memory() + threadIdx.x / LANES * SUMS, count};
            for (int at = lane; at < count; at += LANES) run.sums[at] = 0;
            sync_warp();
#pragma unroll 1
            for (u64 entry = (count > 0 ? left.starts[row] : 0) + lane; any_lane(entry < end); entry += LANES) {
                const Part own = count < length ? within(part_for(entry, end), run) : part_for(entry, end);
#pragma unroll 1
                for (int turn = 0; any_lane(lane >= turn && own.start < own.stop); ++turn) add_together<LANES>(own, leader + turn, run);
            }
            for (int at = lane; at < count; at += LANES) values[first + at] = run.sums[at];
        }
    }

    // A block computes up to SUMS entries of a long row, from the one numbered `skipped`, and each warp its share of
    // those. The threads first find the parts that concern the block at all, which in a very long row are few.
    template <int THREADS, int SUMS> FL_INLINE void add_up_long_row(u64 row, u64 skipped) const {
        constexpr int WARPS = THREADS / 32, SHORT_PART = 12;
        const u64 first = result.starts[row] + skipped, end = left.starts[row + 1];
        const Run all{result.columns + first, (T*)shared_memory(), int(lesser(result.length(row) - skipped, u64(SUMS)))};
        const int share = (all.count + WARPS - 1) / WARPS, before = threadIdx.x / 32 * share;
        const Run run{all.columns + before, all.sums + before, lesser(share, all.count - before)};
        Part* const parts = (Part*)(all.sums + SUMS);
        for (int at = threadIdx.x; at < all.count; at += THREADS) all.sums[at] = 0;
#pragma unroll 1
        for (u64 entry = left.starts[row]; entry < end; entry += THREADS) {
            parts[threadIdx.x] = within(part_for(entry + threadIdx.x, end), all);
            sync_block();
#pragma unroll 1
            for (int at = 0; at < THREADS && entry + at < end && run.count > 0; at += 32) {
                const Part own = within(parts[at + threadIdx.x % 32], run);
                const bool is_long = own.stop - own.start > SHORT_PART;
                add_apart({own.factor, own.start, is_long ? own.start : own.stop}, run);
                each_lane_where(is_long, [&](int owner) { add_together<32>(own, owner, run); });
            }
            sync_block();
        }
        for (int at = threadIdx.x; at < all.count; at += THREADS) values[first + at] = all.sums[at];
    }
};

}  // namespace fl
