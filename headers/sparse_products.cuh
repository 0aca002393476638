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

// The sum of `own` over the earlier lanes of a group of LANES, and in `total` over all. The whole warp must call.
template <int LANES> FL_INLINE int sum_before(int own, int& total) {
    int before = 0;
    total = own;
#pragma unroll
    for (int mask = 1; mask < LANES; mask *= 2) {
        const int other = exchange(total, mask);
        if (threadIdx.x & mask) before += other;
        total += other;
    }
    return before;
}

// The same over a block. `totals` is shared memory for each warp, which may be written again after the next barrier.
template <int THREADS> FL_INLINE int sum_before_in_block(int own, int* totals, int& total) {
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, in_warp = sum_before<32>(own, total);
    if (lane == 0) totals[warp] = total;
    sync_block();
    return in_warp + read_lane(sum_before<32>(lane < THREADS / 32 ? totals[lane] : 0, total), warp);
}

// Shared memory through which a block deals out ranges of any lengths evenly among its threads.
template <int THREADS> struct Ranges {
    u64 offsets[THREADS];
    int ends[THREADS], totals[THREADS / 32];

    // Each thread brings a range, and their positions are taken in order, one for each thread at a time. The whole
    // block calls `work` with whether the thread has a position, the thread that brought it, and the position.
    template <class F> FL_INLINE void deal(u64 start, int length, F work) {
        int total;
        const int before = sum_before_in_block<THREADS>(length, totals, total);
        offsets[threadIdx.x] = start - before, ends[threadIdx.x] = before + length;
        sync_block();
#pragma unroll 1
        for (int first = 0; first < total; first += THREADS) {
            const int item = first + threadIdx.x;
            int owner = 0;
#pragma unroll
            for (int step = THREADS / 2; step > 0; step /= 2) owner += ends[owner + step - 1] <= item ? step : 0;
            work(item < total, owner, offsets[owner] + item);
        }
    }
};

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

    // Neighbouring entries of a row of the result, and their sums.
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

    // A block computes a run of a long row, from the entry numbered `skipped`, unless an earlier run has that entry.
    // Each run searches all the row's parts, so a row with many gets runs of over SUMS entries, which are summed in place.
    template <int THREADS, int SUMS> FL_INLINE void add_up_long_row(u64 row, u64 skipped) const {
        constexpr u64 MAX_PARTS_PER_ENTRY = 4, MAX_RUN = 1 << 20;
        if (skipped % SUMS != 0) return;
        const u64 most = lesser((left.length(row) / (MAX_PARTS_PER_ENTRY * SUMS) + 1) * SUMS, MAX_RUN);
        if (skipped % most != 0) return;
        struct Shared {
            Ranges<THREADS> parts;
            unsigned claims[SUMS];
            T sums[SUMS];
        };
        Shared& shared = *(Shared*)shared_memory();
        const u64 first = result.starts[row] + skipped, length = result.length(row), end = left.starts[row + 1];
        const int count = int(lesser(length - skipped, most));
        const Run run{result.columns + first, count > SUMS ? values + first : shared.sums, count};
        const bool is_full = run.columns[count - 1] - run.columns[0] == count - 1;
        for (int at = threadIdx.x; at < count; at += THREADS) run.sums[at] = 0;
        for (int at = threadIdx.x; at < lesser(count, SUMS); at += THREADS) shared.claims[at] = 0;
#pragma unroll 1
        for (u64 entry = left.starts[row]; entry < end; entry += THREADS) {
            const Part whole = part_for(entry + threadIdx.x, end), own = count < length ? within(whole, run) : whole;
            shared.parts.deal(own.start, int(own.stop - own.start), [&](bool waits, int owner, u64 at) {
                const T factor = waits ? convert<T>(left_values[entry + owner]) : T(0);
                const T cell = waits ? convert<T>(right_values[at]) : T(0);
                const int place = !waits ? 0 : is_full ? int(right.columns[at] - run.columns[0]) : run.place(right.columns[at]);
                // Threads that meet at a sum take turns, so that its terms are added in their order.
                unsigned& claim = shared.claims[unsigned(place) % SUMS];
#pragma unroll 1
                for (bool goes_on = true; goes_on; sync_block()) {
                    if (waits) maximize_atomically(&claim, THREADS - threadIdx.x);
                    sync_block();
                    const bool has_turn = waits && claim == THREADS - threadIdx.x;
                    if (has_turn) add_term(run.sums[place], factor, cell), waits = false;
                    goes_on = any_thread(waits);
                    if (has_turn) claim = 0;
                }
            });
        }
        for (int at = threadIdx.x; at < count && count <= SUMS; at += THREADS) values[first + at] = run.sums[at];
    }
};

}  // namespace fl
