// Sums of rows by group, without atomics. The rows are first sorted by group, and the sorted list is cut into chunks of
// equal length, however the groups are spread. A few lanes add up each chunk. Its first and last groups may go on in
// other chunks, so their sums go to a shorter list, which is sorted too and is added up in the same way.
#pragma once
#include "faults.cuh"
#include "lanes.cuh"

namespace fl {

// A group's number from 0. In f32, 2^24 may stand for the next group too.
template <class T> FL_INLINE unsigned checked_group(T group, u64 groups, FaultRecord* faults, u64 fault) {
    const u64 last = sizeof(T) == 4 && groups > 1 << 24 ? (1 << 24) - 1 : groups;
    if (group >= 1 && double(group) <= double(last) && group == floor(group)) return unsigned(group) - 1;
    raise(faults, fault, group);
    return 0;
}

// The row that holds an entry of a sparse matrix.
template <class Index> FL_INLINE u64 row_of_entry(const Index* starts, u64 rows, u64 entry) {
    u64 low = 0;
    for (u64 high = rows; high - low > 1;) {
        const u64 middle = (low + high) / 2;
        (starts[middle] <= entry ? low : high) = middle;
    }
    return low;
}

template <class T> struct GroupLevel {
    const unsigned* keys;  // the group of each item, ascending
    u64 count, chunk, cols;
    // The next list, with two items for each chunk. Null if there is one chunk.
    unsigned* next_keys;
    double* next_sums;
    T* target;
    u64 down, across;
    unsigned cells_per_row;  // if not 0, a key stands for one cell of the target, counted by rows

    // Adds up this thread's part of a chunk. `fetch(item, span, first, cells)` gives an item's cells from column `first` on.
    template <class Total, class Span, int THREADS, int BATCH, class Fetch> FL_INLINE void add_up(Fetch fetch) const {
        const u64 place = u64(blockIdx.x) * (THREADS / Span::LANES) + threadIdx.x / Span::LANES;
        const u64 strips = (cols + Span::CAPACITY - 1) / Span::CAPACITY, own = place / strips;
        const u64 first = place % strips * Span::CAPACITY;
        if (own * chunk >= count) return;
        const Span span{int(threadIdx.x % Span::LANES), int(lesser(cols - first, u64(Span::CAPACITY)))};
        const unsigned begin = unsigned(own * chunk), end = unsigned(lesser(count, begin + chunk));

        const unsigned opening = keys[begin];
        unsigned key = opening;
        Total sums[Span::COUNT] = {};
        const auto hand_on = [&](u64 item) {
            if (first == 0 && span.lane == 0) next_keys[item] = key;
            FL_FOR(i, Span::COUNT) if (span.holds(i)) next_sums[item * cols + first + span.column(i)] = sums[i];
        };
        const auto close = [&] {
            if (next_keys && key == opening) {
                hand_on(2 * own);
            } else {
                T* const row = cells_per_row ? target + key / cells_per_row * down + key % cells_per_row * across : target + key * down;
                FL_FOR(i, Span::COUNT) if (span.holds(i)) row[(first + span.column(i)) * across] = T(sums[i]);
            }
            FL_FOR(i, Span::COUNT) sums[i] = 0;
        };
        for (unsigned at = begin; at < end; at += BATCH) {
            unsigned groups[BATCH];
            Total cells[BATCH][Span::COUNT];
            FL_FOR(j, BATCH) groups[j] = keys[lesser(at + j, end - 1)];
            FL_FOR(j, BATCH) fetch(lesser(at + j, end - 1), span, first, cells[j]);
            FL_FOR(j, BATCH) {
                if (groups[j] != key) close();
                key = groups[j];
                FL_FOR(i, Span::COUNT) sums[i] += at + j < end ? cells[j][i] : Total(0);
            }
        }
        if (!next_keys || key == opening) close();
        if (next_keys) hand_on(2 * own + 1);
    }
};

}  // namespace fl
