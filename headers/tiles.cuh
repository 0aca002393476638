// Tiles in shared memory. A block copies a tile in the order that suits global memory, whatever the width,
// and its lanes then read it in the order that suits the arithmetic.
#pragma once
#include "numbers.cuh"

namespace fl {

// Room for ROWS x WIDTH cells, with rows PITCH cells apart.
template <class S, int THREADS, int ROWS, int WIDTH, int PITCH> struct Tile {
    S* cells;

    FL_INLINE explicit Tile(int offset) : cells((S*)(shared_memory() + offset)) {}
    FL_INLINE S* row(int index) const { return cells + index * PITCH; }

    // The tile that lies so many tiles further on.
    FL_INLINE Tile next(int tiles) const {
        Tile tile = *this;
        tile.cells = row(tiles * ROWS);
        return tile;
    }

    // Calls `visit(index in the tile, index in the matrix)` for this thread's pieces of PACK cells. Neighbouring
    // threads take neighbours in a row, or in a column if DOWN.
    template <int PACK, bool DOWN, class F>
    static FL_INLINE void each_piece(int rows, int width, u64 row_stride, u64 col_stride, F visit) {
        constexpr int ACROSS = WIDTH / PACK;
#pragma unroll 8
        for (int round = 0; round < (ROWS * ACROSS + THREADS - 1) / THREADS; ++round) {
            const unsigned piece = round * THREADS + threadIdx.x;
            const int row = DOWN ? piece % ROWS : piece / ACROSS, col = (DOWN ? piece / ROWS : piece % ACROSS) * PACK;
            if (row < rows && col < width) visit(row * PITCH + col, row * row_stride + col * col_stride);
        }
    }

    // Starts to fetch any matrix. If PACK is over 1, `col_stride` is 1 and pieces are aligned.
    template <int PACK, bool DOWN>
    FL_INLINE void fetch(const S* from, int rows, int width, u64 row_stride, u64 col_stride) const {
        each_piece<PACK, DOWN>(rows, width, row_stride, col_stride, [&](int here, u64 there) {
            if constexpr (PACK * sizeof(S) >= 4) copy_async<PACK * sizeof(S)>(cells + here, from + there);
            else cells[here] = from[there];
        });
    }

    template <int PACK, bool DOWN>
    FL_INLINE void flush(S* to, int rows, int width, u64 row_stride, u64 col_stride) const {
        each_piece<PACK, DOWN>(rows, width, row_stride, col_stride, [&](int here, u64 there) {
            *(Pack<S, PACK>*)(to + there) = *(const Pack<S, PACK>*)(cells + here);
        });
    }

    // Aligned rows without gaps are one long run, which moves 16 bytes at a time whatever the width.
    static constexpr int PER_PIECE = 16 / sizeof(S);

    template <class F> static FL_INLINE void each_packed_piece(int count, F visit) {
        FL_FOR(round, (ROWS * WIDTH / PER_PIECE + THREADS - 1) / THREADS) {
            const int at = (round * THREADS + int(threadIdx.x)) * PER_PIECE;
            if (at + PER_PIECE <= count) visit(at);
        }
    }

    FL_INLINE void fetch_packed(const S* from, int rows) const {
        const int count = rows * WIDTH, rest = count / PER_PIECE * PER_PIECE + threadIdx.x;
        each_packed_piece(count, [&](int at) { copy_async<16>(cells + at, from + at); });
        if (rest < count) cells[rest] = from[rest];
    }

    FL_INLINE void flush_packed(S* to, int rows) const {
        using Piece = Pack<S, PER_PIECE>;
        const int count = rows * WIDTH, rest = count / PER_PIECE * PER_PIECE + threadIdx.x;
        each_packed_piece(count, [&](int at) { *(Piece*)(to + at) = *(const Piece*)(cells + at); });
        if (rest < count) to[rest] = cells[rest];
    }
};

}  // namespace fl
