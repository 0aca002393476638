// Tiles in shared memory. A block copies a tile in the order that suits global memory, whatever the width,
// and its lanes then read it in the order that suits the arithmetic.
#pragma once
#include "numbers.cuh"

namespace fl {

// Asynchronous copies are fastest if each line of this many bytes stays a line in shared memory.
constexpr int LINE_BYTES = 128;

// A row whose pieces of 16 bytes have changed places within their line.
template <class S> struct Swizzled {
    S* cells;
    int key;

    FL_INLINE S* operator+(u64 column) const { return cells + (int(column) ^ key); }
};

// Room for ROWS x WIDTH cells, with rows PITCH cells apart. If SWIZZLE is not 0, so many neighbouring lanes read a
// piece each, and the pieces of each row are swizzled so that the groups of a warp meet in no bank. If SHIFTS, tiles
// start anywhere in a line of global memory, and lie as far into a line here.
template <class S, int THREADS, int ROWS, int WIDTH, int PITCH, int SWIZZLE = 0, bool SHIFTS = false> struct Tile {
    static constexpr int PER_PIECE = 16 / sizeof(S), PER_LINE = LINE_BYTES / sizeof(S);
    static constexpr int ROOM = (ROWS * PITCH + PER_LINE - 1) / PER_LINE * PER_LINE + (SHIFTS ? PER_LINE : 0);
    S* cells;
    int shift;

    FL_INLINE explicit Tile(int offset) : cells((S*)(shared_memory() + offset)), shift(0) {}

    // The tile that lies so many tiles further on, for the rows from `first`.
    FL_INLINE Tile at(int tiles, u64 first) const {
        Tile tile = *this;
        tile.shift = SHIFTS ? unsigned(first) * WIDTH % PER_LINE : 0;
        tile.cells += tiles * ROOM + tile.shift;
        return tile;
    }

    FL_INLINE auto row(unsigned index) const {
        if constexpr (SWIZZLE > 0) {
            // Rows that start in the same bank are PER_LINE / SPAN apart.
            constexpr int SPAN = (WIDTH | PER_LINE) & -(WIDTH | PER_LINE);
            return Swizzled<S>{cells + index * PITCH, int(index / (PER_LINE / SPAN) * SWIZZLE * PER_PIECE % SPAN)};
        } else {
            return cells + index * PITCH;
        }
    }

    // Calls `visit(address in the tile, index in the matrix)` for this thread's pieces of PACK cells. Neighbouring
    // threads take neighbours in a row, or in a column if DOWN.
    template <int PACK, bool DOWN, class F>
    FL_INLINE void each_piece(int rows, int width, u64 row_stride, u64 col_stride, F visit) const {
        constexpr int ACROSS = WIDTH / PACK;
#pragma unroll 8
        for (int round = 0; round < (ROWS * ACROSS + THREADS - 1) / THREADS; ++round) {
            const unsigned piece = round * THREADS + threadIdx.x;
            const int down = DOWN ? piece % ROWS : piece / ACROSS, col = (DOWN ? piece / ROWS : piece % ACROSS) * PACK;
            if (down < rows && col < width) visit(row(down) + col, down * row_stride + col * col_stride);
        }
    }

    template <int PACK> static FL_INLINE void start_copy(S* to, const S* from) {
        if constexpr (PACK * sizeof(S) >= 4) copy_async<PACK * sizeof(S)>(to, from);
        else *to = *from;
    }

    // Starts to fetch any matrix. If PACK is over 1, `col_stride` is 1 and pieces are aligned.
    template <int PACK, bool DOWN>
    FL_INLINE void fetch(const S* from, int rows, int width, u64 row_stride, u64 col_stride) const {
        each_piece<PACK, DOWN>(rows, width, row_stride, col_stride, [&](S* here, u64 there) {
            start_copy<PACK>(here, from + there);
        });
    }

    template <int PACK, bool DOWN>
    FL_INLINE void flush(S* to, int rows, int width, u64 row_stride, u64 col_stride) const {
        each_piece<PACK, DOWN>(rows, width, row_stride, col_stride, [&](S* here, u64 there) {
            *(Pack<S, PACK>*)(to + there) = *(const Pack<S, PACK>*)here;
        });
    }

    // The rows of an aligned matrix without gaps are one long run, which moves in whole pieces whatever the width.
    // The cells before the first piece and after the last move one by one.
    template <class F, class G> FL_INLINE void each_in_run(int count, F visit_piece, G visit_cell) const {
        FL_FOR(round, ((ROWS * WIDTH + (SHIFTS ? PER_LINE : 0)) / PER_PIECE + THREADS - 1) / THREADS) {
            const int at = (round * THREADS + int(threadIdx.x)) * PER_PIECE - shift;
            if (at >= 0 && at + PER_PIECE <= count) visit_piece(at);
        }
        const int head = lesser(-shift & (PER_PIECE - 1), count), tail = (count - head) % PER_PIECE;
        if (int(threadIdx.x) < head) visit_cell(threadIdx.x);
        if (int(threadIdx.x) < tail) visit_cell(count - tail + threadIdx.x);
    }

    FL_INLINE void fetch_packed(const S* from, int rows) const {
        each_in_run(
            rows * WIDTH, [&](int at) { start_copy<PER_PIECE>(cells + at, from + at); },
            [&](int at) { start_copy<1>(cells + at, from + at); });
    }

    FL_INLINE void flush_packed(S* to, int rows) const {
        using Piece = Pack<S, PER_PIECE>;
        each_in_run(
            rows * WIDTH, [&](int at) { *(Piece*)(to + at) = *(const Piece*)(cells + at); },
            [&](int at) { to[at] = cells[at]; });
    }
};

}  // namespace fl
