// How a vector is spread over the registers of several lanes, and how it gets there and back.
#pragma once
#include "numbers.cuh"

namespace fl {

// Lanes take turns at runs of RUN columns, for ROUNDS rounds. A lane whose turn falls past the end repeats the
// last run, so it computes on ordinary values; `holds` tells which of its cells count.
template <int LANES_, int RUN_, int ROUNDS_, int CERTAIN_ROUNDS> struct Spread {
    static constexpr int LANES = LANES_, RUN = RUN_, COUNT = RUN_ * ROUNDS_, CAPACITY = LANES_ * COUNT;
    int lane;
    int width;  // a multiple of RUN

    FL_INLINE int start(int i) const { return (i / RUN * LANES + lane) * RUN; }
    FL_INLINE bool holds(int i) const { return i / RUN < CERTAIN_ROUNDS || start(i) < width; }
    FL_INLINE int column(int i) const { return (holds(i) ? start(i) : width - RUN) + i % RUN; }
};

// A row whose width is known when the kernel is compiled. With one lane, the thread has all of it.
template <int WIDTH, int LANES, int RUN>
struct Row : Spread<LANES, RUN, (WIDTH / RUN + LANES - 1) / LANES, WIDTH / RUN / LANES> {
    FL_INLINE explicit Row(int lane) {
        this->lane = lane;
        this->width = WIDTH;
    }
};

// A piece of a row, at most CAPACITY wide.
template <int LANES, int RUN, int ROUNDS> using Span = Spread<LANES, RUN, ROUNDS, 0>;

template <int PACK, class S> FL_INLINE Pack<S, PACK> pack_at(const S* from) { return *(const Pack<S, PACK>*)from; }

// Loads a lane's cells, PACK to an instruction. If PACK is over 1, `stride` is 1 and each run is aligned.
template <int PACK, class T, int COUNT, class Layout, class Pointer>
FL_INLINE void load(T (&cells)[COUNT], Layout layout, Pointer from, u64 stride) {
    FL_FOR(p, COUNT / PACK) {
        const auto pack = pack_at<PACK>(from + layout.column(p * PACK) * stride);
        FL_FOR(i, PACK) cells[p * PACK + i] = convert<T>(pack.at[i]);
    }
}

// Stores a lane's cells, on the same terms as `load`.
template <int PACK, class T, int COUNT, class Layout, class Pointer>
FL_INLINE void store(const T (&cells)[COUNT], Layout layout, Pointer to, u64 stride) {
    FL_FOR(p, COUNT / PACK) {
        Pack<T, PACK> pack;
        FL_FOR(i, PACK) pack.at[i] = cells[p * PACK + i];
        if (layout.holds(p * PACK)) *(Pack<T, PACK>*)(to + layout.column(p * PACK) * stride) = pack;
    }
}

// A lane's share of a vector that it holds whole.
template <class T, int COUNT, class Layout, int WIDTH>
FL_INLINE void share(T (&cells)[COUNT], Layout layout, const T (&whole)[WIDTH]) {
    FL_FOR(i, COUNT) {
        cells[i] = whole[0];
        FL_FOR(column, WIDTH) cells[i] = layout.column(i) == column ? whole[column] : cells[i];
    }
}

// The aggregate of a lane's cells.
template <class A, class T, int COUNT, class Layout> FL_INLINE A fold(const T (&cells)[COUNT], Layout layout) {
    A state;
    FL_FOR(i, COUNT) if (layout.holds(i)) state.step(cells[i], layout.column(i));
    return state;
}

}  // namespace fl
