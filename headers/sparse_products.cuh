// Products of two sparse matrices: single cells, and the values of a whole product whose pattern is known.
// A term with a factor of 0 is left out, even if the other is Inf or NaN.
#pragma once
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

    // A group of LANES computes `length` entries of a row, from the one numbered `skipped`. It keeps SUMS of them at a
    // time in shared memory, and adds the right operand's rows to them in order. The whole warp must call.
    template <int LANES, int SUMS> FL_INLINE void add_up(u64 row, u64 skipped, int length) const {
        const int lane = threadIdx.x % LANES, leader = threadIdx.x % 32 - lane;
        T* const sums = (T*)shared_memory() + threadIdx.x / LANES * SUMS;
#pragma unroll 1
        for (int done = 0; any_lane(done < length); done += SUMS) {
            const int count = greater(lesser(length - done, SUMS), 0);
            const u64 first = count > 0 ? result.starts[row] + skipped + done : 0, end = count > 0 ? left.starts[row + 1] : 0;
            const bool is_part = count > 0 && count < result.length(row);
            const Index* const columns = result.columns + first;
            for (int at = lane; at < count; at += LANES) sums[at] = 0;
            sync_warp();
#pragma unroll 1
            for (u64 entry = (count > 0 ? left.starts[row] : 0) + lane; any_lane(entry < end); entry += LANES) {
                // Each lane finds the part of one of the right operand's rows that falls among the sums.
                const T own_factor = entry < end ? convert<T>(left_values[entry]) : T(0);
                RightIndex own_start = 0, own_stop = 0;
                if (own_factor != 0) own_start = right.starts[left.columns[entry]], own_stop = right.starts[u64(left.columns[entry]) + 1];
                if (is_part) {
                    own_start = first_at_least(right.columns, own_start, own_stop, columns[0]);
                    own_stop = first_at_least(right.columns, own_start, own_stop, u64(columns[count - 1]) + 1);
                }
#pragma unroll 1
                for (int turn = 0; any_lane(lane >= turn && own_start < own_stop); ++turn) {
                    const T factor = read_lane(own_factor, leader + turn);
                    const RightIndex stop = read_lane(own_stop, leader + turn);
                    for (u64 at = u64(read_lane(own_start, leader + turn)) + lane; at < stop; at += LANES) {
                        const RightCell cell = right_values[at];
                        add_term(sums[first_at_least(columns, 0, count - 1, right.columns[at])], factor, cell);
                    }
                    sync_warp();
                }
            }
            for (int at = lane; at < count; at += LANES) values[first + at] = sums[at];
        }
    }
};

}  // namespace fl
