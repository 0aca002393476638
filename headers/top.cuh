// The K best cells of each row of a Tile operator. NaN beats every number, and of equal cells the earlier one wins.
#pragma once
#include "tiling.cuh"

namespace fl {

// One row's best cells so far, as a sorted list in the registers of its four lanes. Each lane has SLOTS neighbours.
// Most cells are turned away by one comparison with the K-th best: about K ln(n / K) of n cells in random order get in.
template <class T, int K, bool GREATEST> struct Best {
    static constexpr int SLOTS = (K + ROW_LANES - 1) / ROW_LANES, NONE = 1 << 20;
    T values[SLOTS];
    // Counted within the band's part. An empty slot has -1, and the value NaN.
    int columns[SLOTS];
    // The K-th value, and whether it is a cell's NaN, which no later cell can beat.
    T bar = not_a_number<T>();
    bool closed = false;

    FL_INLINE Best() { FL_FOR(j, SLOTS) values[j] = not_a_number<T>(), columns[j] = -1; }

    // True if either is NaN.
    static FL_INLINE bool may_beat(T later, T value) { return GREATEST ? !(later <= value) : !(later >= value); }
    static FL_INLINE bool beats(T later, T value, int column) {
        return (column < 0) | ((value == value) & may_beat(later, value));
    }

    template <int COUNT, class Layout> FL_INLINE bool wants(const T (&cells)[COUNT], Layout layout) const {
        bool found = false;
        FL_FOR(i, COUNT) found |= layout.holds(i) & may_beat(cells[i], bar);
        return found & !closed;
    }

    // Puts a cell in its place if it is `real`. It lies to the right of all cells so far. The whole warp must call.
    FL_INLINE void insert(bool real, T cell, int column) {
        const int neighbour = (threadIdx.x + WARP - 1) % WARP;
        T value_before = read_lane(values[SLOTS - 1], neighbour);
        int column_before = read_lane(columns[SLOTS - 1], neighbour);
        bool pushed = real & (lane_in_row() > 0) & beats(cell, value_before, column_before);
        FL_FOR(j, SLOTS) {
            const T value = values[j];
            const int own = columns[j];
            const bool moves = real & beats(cell, value, own);
            values[j] = pushed ? value_before : moves ? cell : value;
            columns[j] = pushed ? column_before : moves ? column : own;
            value_before = value, column_before = own, pushed = moves;
        }
    }

    // Inserts the cells that may beat the bar, from left to right. The whole warp must call.
    template <int COUNT, class Layout> FL_INLINE void take(const T (&cells)[COUNT], Layout layout, int offset) {
        const int first_lane = threadIdx.x % WARP - lane_in_row();
        unsigned waiting = 0;
        FL_FOR(i, COUNT) waiting |= unsigned(layout.holds(i) & may_beat(cells[i], bar)) << i;
#pragma unroll 1
        do {
            // Each lane offers its first such cell, under a key that holds the column and the lane.
            T cell = 0;
            int key = NONE;
            FL_FOR(back, COUNT) {
                const int i = COUNT - 1 - back;
                if (waiting >> i & 1) cell = cells[i], key = Layout::place(0, i) * ROW_LANES;
            }
            key += Layout::place(lane_in_row(), 0) * ROW_LANES + lane_in_row();
            int least = lesser(key, exchange(key, 1));
            least = lesser(least, exchange(least, 2));
            if (key == least) waiting &= waiting - 1;
            insert(least < NONE, read_lane(cell, first_lane + least % ROW_LANES), offset + least / ROW_LANES);
        } while (any_lane(waiting != 0));
        constexpr int LAST = (K - 1) % SLOTS;
        bar = read_lane(values[LAST], first_lane + (K - 1) / SLOTS);
        closed = (read_lane(columns[LAST], first_lane + (K - 1) / SLOTS) >= 0) & (bar != bar);
    }
};

// Takes in a tile that starts at `offset` within the band's part. The whole warp must call.
template <class B, class T, int ROWS, int COUNT, class Layout>
FL_INLINE void update_best(B (&rows)[ROWS], const T (&cells)[ROWS][COUNT], Layout layout, int offset) {
    bool wanted[ROWS], any = false;
    FL_FOR(r, ROWS) any |= wanted[r] = rows[r].wants(cells[r], layout);
    if (!any_lane(any)) return;
    FL_FOR(r, ROWS) if (any_lane(wanted[r])) rows[r].take(cells[r], layout, offset);
}

// A result with the K best cells of each of `rows` rows, or with their POSITIONS. If rows come in several parts, each
// part's list waits in scratch memory for the second pass. The entry after a list counts the cells taken from it.
template <class T, int K, bool GREATEST, bool POSITIONS> struct GatherBest {
    using Entry = Index<double, GREATEST, false>;
    Entry* lists;
    u64 parts, rows;
    T* result;
    u64 row_stride, col_stride;

    FL_INLINE GatherBest(unsigned char*& scratch, u64 parts, u64 rows, T* result, u64 row_stride, u64 col_stride)
        : lists((Entry*)scratch), parts(parts), rows(rows), result(result), row_stride(row_stride), col_stride(col_stride) {
        if (parts > 1) scratch += parts * rows * (K + 1) * sizeof(Entry);
    }

    FL_INLINE Entry* list(u64 row, u64 part) const { return lists + (row * parts + part) * (K + 1); }
    FL_INLINE void write(u64 row, int rank, Entry entry) const {
        result[row * row_stride + rank * col_stride] = T(POSITIONS ? entry.position : entry.value);
    }

    template <class B> FL_INLINE void put(const B& band, int r, const Best<T, K, GREATEST>& best) const {
        if (!band.has(r)) return;
        FL_FOR(j, best.SLOTS) {
            const int rank = lane_in_row() * best.SLOTS + j, column = best.columns[j];
            const Entry entry{best.values[j], column < 0 ? 0.0 : double(band.begin + column + 1)};
            if (rank < K && parts == 1) write(band.row(r), rank, entry);
            if (rank < K && parts > 1) list(band.row(r), band.part)[rank] = entry;
        }
        if (parts > 1 && lane_in_row() == 0) list(band.row(r), band.part)[K] = Entry();
    }

    // The second pass. A warp merges the lists of a row, and each list belongs to one of its lanes.
    FL_INLINE void finish() const {
        if (parts == 1) return;
        constexpr int WARPS = FINISH_THREADS / WARP;
        for (u64 row = u64(blockIdx.x) * WARPS + threadIdx.x / WARP; row < rows; row += u64(gridDim.x) * WARPS) {
#pragma unroll 1
            for (int rank = 0; rank < K; ++rank) {
                Entry own, *source = nullptr;
#pragma unroll 4
                for (u64 part = threadIdx.x % WARP; part < parts; part += WARP) {
                    Entry* const entries = list(row, part);
                    const Entry head = entries[int(entries[K].value)];
                    if (head.position != 0 && own.yields_to(head.value)) own = head, source = entries;
                }
                Entry best = own;
                merge_in_warp<1, WARP, false>(best);
                if (own.position == best.position) source[K].value += 1, write(row, rank, best);
            }
        }
    }
};

}  // namespace fl
