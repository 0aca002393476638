// Sparse patterns in each storage format. A pattern gives a `Line` for a row: its `length`, where entry `k` lies
// among the values, and its column. A column outside the matrix marks a slot to skip.
#pragma once
#include "numbers.cuh"

namespace fl {

// Longer rows are worked on in pieces of this many entries, in a pass of their own.
constexpr int PIECE = 256;

// Entries that lie STRIDE apart, with their columns beside them.
template <class I, int STRIDE> struct IndexedLine {
    using Index = I;
    const I* columns;
    u64 first;
    int length;

    FL_INLINE u64 place(int k) const { return first + u64(k) * STRIDE; }
    FL_INLINE I column(int k) const { return load_once(columns + place(k)); }
    FL_INLINE bool inside(I) const { return true; }
};

template <class I> struct Csr {
    const I* starts;
    const I* columns;

    FL_INLINE u64 length(u64 row) const { return starts[row + 1] - starts[row]; }
    FL_INLINE u64 row_in(u64 slot) const { return slot; }

    // The entries of a row from the one numbered `skipped`, up to a piece of them.
    FL_INLINE IndexedLine<I, 1> line(u64 row, u64 skipped = 0) const {
        return {columns, starts[row] + skipped, int(lesser(length(row) - skipped, u64(PIECE)))};
    }
};

template <class I, int CHUNK> struct Sell {
    const I *starts, *columns, *order, *lengths;

    FL_INLINE u64 row_in(u64 slot) const { return order[slot]; }
    FL_INLINE IndexedLine<I, CHUNK> line(u64 slot) const {
        return {columns, starts[slot / CHUNK] + slot % CHUNK, int(lengths[slot])};
    }
};

template <class I, int HEIGHT, int WIDTH> struct Bcsr {
    const I *starts, *columns;
    u64 cols;

    struct Line {
        using Index = u64;
        const I* columns;
        u64 first, cols;
        int length;

        FL_INLINE u64 place(int k) const { return first + u64(k / WIDTH) * HEIGHT * WIDTH + k % WIDTH; }
        FL_INLINE u64 column(int k) const { return u64(columns[k / WIDTH]) * WIDTH + k % WIDTH; }
        FL_INLINE bool inside(u64 column) const { return column < cols; }
    };

    FL_INLINE u64 row_in(u64 slot) const { return slot; }
    FL_INLINE Line line(u64 row) const {
        const u64 block = starts[row / HEIGHT], blocks = starts[row / HEIGHT + 1] - block;
        return {columns + block, (block * HEIGHT + row % HEIGHT) * WIDTH, cols, int(blocks * WIDTH)};
    }
};

struct Banded {
    const u64* offsets;
    u64 diagonals, rows, cols;

    struct Line {
        using Index = u64;
        const u64* offsets;
        u64 row, rows, cols;
        int length;

        FL_INLINE u64 place(int k) const { return k * rows + row; }
        FL_INLINE u64 column(int k) const { return offsets[k] + (row + 1 - rows); }  // wraps left of the matrix
        FL_INLINE bool inside(u64 column) const { return column < cols; }
    };

    FL_INLINE u64 row_in(u64 slot) const { return slot; }
    FL_INLINE Line line(u64 row) const { return {offsets, row, rows, cols, int(diagonals)}; }
};

// A sparse matrix that is read cell by cell.
template <class I, class S> struct Searched {
    Csr<I> pattern;
    const S* values;
    u64 rows, cols;

    // A place left of or above the matrix has wrapped round, and is outside it too.
    template <class T> FL_INLINE T cell(u64 row, u64 column) const {
        if (row >= rows || column >= cols) return 0;
        I low = pattern.starts[row];
        const I end = pattern.starts[row + 1];
#pragma unroll 1
        for (I high = end; low < high;) {
            const I middle = low + (high - low) / 2;
            if (pattern.columns[middle] < column) low = middle + 1;
            else high = middle;
        }
        return low < end && pattern.columns[low] == column ? convert<T>(values[low]) : T(0);
    }
};

}  // namespace fl
