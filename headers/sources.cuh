// Cells that are found by their position: those of gathers, and random draws.
#pragma once
#include "faults.cuh"

namespace fl {

// The offset, from 0, of a position that counts from 1. One that is not among the first `count` is a fault.
template <class T> FL_INLINE u64 offset_of(T position, u64 count, FaultRecord* faults, u64 fault) {
    if (position >= 1 && position < T(1ull << 63) && floor(position) == position && u64(position) <= count) return u64(position) - 1;
    raise(faults, fault, position);
    return 0;
}

struct RandomWords { unsigned at[4]; };

// Philox4x32-10, of Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).
FL_INLINE RandomWords philox(u64 key, u64 low, u64 high) {
    unsigned a = unsigned(low), b = unsigned(low >> 32), c = unsigned(high), d = unsigned(high >> 32);
    FL_FOR(round, 10) {
        const u64 left = u64(a) * 0xd2511f53u, right = u64(c) * 0xcd9e8d57u;
        a = unsigned(right >> 32) ^ b ^ (unsigned(key) + round * 0x9e3779b9u);
        c = unsigned(left >> 32) ^ d ^ (unsigned(key >> 32) + round * 0xbb67ae85u);
        b = unsigned(right), d = unsigned(left);
    }
    return {{a, b, c, d}};
}

// The middle of the word's share of the interval from 0 to 1. In f32 only its 23 highest bits count.
template <class T> FL_INLINE T unit(unsigned word) {
    if constexpr (sizeof(T) == 4) return float_from_bits(0x3f800000u | word >> 9) - (1 - 0x1p-24f);
    else return fma(double(word), 0x1p-32, 0x1p-33);
}

// The words for PACK cells from a column that is a multiple of PACK. Selections keep them in registers.
template <int PACK> FL_INLINE RandomWords words_at(u64 key, u64 row, u64 column) {
    RandomWords words = philox(key, row, column / 4);
    if (PACK <= 2 && (column & 2)) words.at[0] = words.at[2], words.at[1] = words.at[3];
    if (PACK == 1 && (column & 1)) words.at[0] = words.at[1];
    return words;
}

template <class T> FL_INLINE T uniform(u64 key, u64 row, u64 column) { return unit<T>(words_at<1>(key, row, column).at[0]); }

// Draws a lane's cells of a row, from the column `first` on. PACK is as for `load`, and at most 4.
template <int PACK, class T, int COUNT, class Layout>
FL_INLINE void draw(T (&cells)[COUNT], Layout layout, u64 key, u64 row, u64 first) {
    FL_FOR(p, COUNT / PACK) {
        const RandomWords words = words_at<PACK>(key, row, first + layout.column(p * PACK));
        FL_FOR(i, PACK) cells[p * PACK + i] = unit<T>(words.at[i]);
    }
}

}  // namespace fl
