// Running totals down the columns of a matrix, in one pass and with the same bits in every run.
//
// A block takes a tile of a strip of columns. It publishes the tile's totals, and reads those of the tiles above it.
// These form a tree: the last of each `radix` tiles also publishes the total of them all, and so on upwards. What a
// block adds, and in which order, thus follows from its place alone, and not from which blocks have finished.
#pragma once
#include "grid.cuh"
#include "numbers.cuh"

namespace fl {

// A rule has a `State` of whole 8-byte words: that of no cells, that of one, and that of two runs in a row.
template <class T, class Total> struct RunningSum {
    using Cell = T;
    using State = Total;
    static FL_INLINE State start() { return 0; }
    static FL_INLINE State of(Cell cell) { return cell; }
    static FL_INLINE State join(State a, State b) { return a + b; }
    static FL_INLINE Cell finish(State state) { return Cell(state); }
};

template <class T, bool GREATEST> struct RunningExtreme : RunningSum<T, double> {
    static FL_INLINE double start() { return GREATEST ? -infinity<double>() : infinity<double>(); }
    static FL_INLINE double join(double a, double b) { return GREATEST ? greatest(a, b) : least(a, b); }
};

// The exponent is kept apart, since the product of a tile could overflow where no running product does.
template <class T> struct RunningProduct {
    using Cell = T;
    struct State { double fraction, exponent; };
    static FL_INLINE State start() { return {0.5, 1}; }
    static FL_INLINE State of(Cell cell) {
        int exponent = 0;
        const double fraction = frexp(double(cell), &exponent);
        return {fraction, double(exponent)};
    }
    static FL_INLINE State join(State a, State b) {
        const double fraction = a.fraction * b.fraction, exponent = a.exponent + b.exponent;
        return fabs(fraction) < 0.5 ? State{2 * fraction, exponent - 1} : State{fraction, exponent};
    }
    static FL_INLINE Cell finish(State state) { return Cell(ldexp(state.fraction, int(fmin(fmax(state.exponent, -4096.0), 4096.0)))); }
};

template <class T> struct ScanArray {
    T* first;
    u64 down, across;
    FL_INLINE T* at(u64 row, u64 col) const { return first + row * down + col * across; }
};

template <class Rule> struct Scan {
    using Cell = typename Rule::Cell;
    using State = typename Rule::State;
    // The rows that a thread adds up. With this length, the threads of a warp meet in no bank at any width.
    static constexpr int THREADS = 256, RUN = 128 / sizeof(Cell) + 1;
    using Words = Pack<u64, sizeof(State) / sizeof(u64)>;

    // The thread has the `part`-th of `parts` runs in one of the strip's `width` columns, unless it is left over.
    int width, parts, part;
    bool live;
    State* states;

    static FL_INLINE void publish(Words* at, State state) {
        const Words words = same_bits<Words>(state);
        // Only a NaN has all bits set, and it stays one without its sign.
        FL_FOR(i, sizeof(State) / 8) publish_word(at->at + i, words.at[i] == UNPUBLISHED ? UNPUBLISHED / 2 : words.at[i]);
    }

    static FL_INLINE State await(const Words* at) {
        Words words;
        FL_FOR(i, sizeof(State) / 8) words.at[i] = await_word(at->at + i);
        return same_bits<State>(words);
    }

    // The total of what the first `count` threads of this column give.
    FL_INLINE State column_total(State own, int count) const {
        sync_block();
        states[threadIdx.x] = own;
        sync_block();
        State total = Rule::start();
        for (int i = 0; i < count; ++i) total = Rule::join(total, states[i * width + threadIdx.x % width]);
        return total;
    }

    // Publishes the total of tile `index` of `count`, and gives that of all tiles before it. `level` is this column's
    // first place in the tree, whose levels lie one after the other as matrices of `cols` columns.
    FL_INLINE State look_back(State own, unsigned index, unsigned count, Words* level, u64 cols) const {
        const int bits = parts >= 32 ? 5 : parts >= 16 ? 4 : 3, last = (1 << bits) - 1;
        State near = Rule::start(), far = Rule::start();
        for (;; level += count * cols, count >>= bits, index >>= bits) {
            if (live && part == 0) publish(level + index * cols, own);
            if ((index & last) != last) break;
            const State group = column_total(live && part < last ? await(level + (index - last + part) * cols) : far, last);
            near = Rule::join(group, near);
            own = Rule::join(group, own);
        }
        for (; index > 0; level += count * cols, count >>= bits, index >>= bits) {
            if (live && part < int(index & last)) far = Rule::join(await(level + ((index & ~last) + part) * cols), far);
        }
        return Rule::join(column_total(far, last), near);
    }

    // `to` may be `from`. An exclusive scan leaves each cell out of its own total. `tree` is null if a strip is one tile,
    // and else starts with all bits set. A strip of several tiles is at most 32 wide.
    static FL_INLINE void run(ScanArray<const Cell> from, ScanArray<Cell> to, u64 rows, u64 cols, int width, bool exclusive, u64* tree) {
        State* const states = (State*)shared_memory();
        Cell* const cells = (Cell*)(states + THREADS);
        const int thread = threadIdx.x, parts = THREADS / width, part = thread / width, height = parts * RUN;

        // Tiles are handed out in the order in which blocks start, so none waits for a block that is not running.
        unsigned item = blockIdx.x;
        if (tree) {
            if (thread == 0) *(unsigned*)states = unsigned(count_atomically(tree, 1ull) + 1);
            sync_block();
            item = *(unsigned*)states;
        }
        const unsigned strips = unsigned((cols + width - 1) / width), tile = item / strips;
        const u64 first = u64(tile) * height, col = u64(item % strips) * width + thread % width;
        const Scan scan{width, parts, part, part < parts && col < cols, states};
        const int here = scan.live ? int(lesser(rows - first, u64(height))) : 0;

        const Cell* const source = from.at(first + part, col);
        FL_FOR(i, RUN) {
            if (part + i * parts < here) copy_async<sizeof(Cell)>(cells + thread + i * parts * width, source + i * parts * from.down);
        }
        commit_copies();
        await_copies<0>();
        sync_block();

        Cell* const run = cells + part * RUN * width + thread % width;
        const int length = lesser(here - part * RUN, RUN);
        State total = Rule::start();
#pragma unroll 4
        for (int i = 0; i < length; ++i) total = Rule::join(total, Rule::of(run[i * width]));
        for (int reach = 1;; reach *= 2) {
            states[thread] = total;
            sync_block();
            if (reach >= parts) break;
            if (part >= reach) total = Rule::join(states[thread - reach * width], total);
            sync_block();
        }
        total = part > 0 ? states[thread - width] : Rule::start();
        if (tree) {
            const State own = states[(parts - 1) * width + thread % width];
            total = Rule::join(scan.look_back(own, tile, gridDim.x / strips, (Words*)(tree + 2) + col, cols), total);
        }
#pragma unroll 4
        for (int i = 0; i < length; ++i) {
            const State next = Rule::join(total, Rule::of(run[i * width]));
            run[i * width] = Rule::finish(exclusive ? total : next);
            total = next;
        }
        sync_block();

        Cell* const target = to.at(first + part, col);
        FL_FOR(i, RUN) if (part + i * parts < here) target[i * parts * to.down] = cells[thread + i * parts * width];
    }
};

}  // namespace fl
