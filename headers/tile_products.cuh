// The products of the Tile template: `left %*% t(right)`, which makes a tile, and `tile %*% side`, which consumes one.
// Each comes on the tensor cores, by one of the methods M of fragments.cuh, and in plain arithmetic for narrow operands.
#pragma once
#include "fragments.cuh"
#include "tiling.cuh"

namespace fl {

// An operand in global memory. If PACK is over 1, so many neighbours in a row are aligned, and divide its width.
template <class S, int PACK_> struct Strided {
    using Cell = S;
    static constexpr int PACK = PACK_;
    const S* cells;
    u64 row_stride, col_stride;

    FL_INLINE const S* address(u64 row, int col) const { return cells + row * row_stride + col * col_stride; }
    FL_INLINE Strided from(u64 row) const { return {address(row, 0), row_stride, col_stride}; }
    FL_INLINE S at(int row, int col) const { return *address(row, col); }
    static constexpr bool CENTRED = false;
};

// An operand O from whose rows the one row of C is subtracted on the way in.
template <class O, class C> struct Centred : O {
    static constexpr bool CENTRED = true;
    C centre;
};

// The right-hand fragments that all warps of a band B need: ACROSS of them for each 8 columns of a tile. While one turn's
// fragments are in use, each warp converts its share of the next turn's into a second buffer, and loads its share of
// the turn after that into registers. So one barrier before each turn is enough. An operand that STAYS the same in all
// turns has one buffer, and is filled once.
template <class B, class M, class S, int ACROSS, bool STAYS> struct Staged {
    static constexpr int GROUPS = B::COUNT / 2, TEAMS = (B::WARPS | GROUPS) & -(B::WARPS | GROUPS), TEAM = B::WARPS / TEAMS;
    static constexpr int OWN_GROUPS = GROUPS / TEAMS, OWN_ACROSS = (ACROSS + TEAM - 1) / TEAM;
    // The first words of the buffer that was filled last, and of the other.
    int filled, other;
    Pack<S, M::RUN> ahead[OWN_GROUPS * OWN_ACROSS];

    FL_INLINE explicit Staged(int offset)
        : filled(offset / 4 + (STAYS ? 0 : GROUPS * ACROSS * M::WORDS)), other(offset / 4) {}

    // The warp's j-th group, and the first of its fragments in each group.
    static FL_INLINE int group(int j) { return threadIdx.x / WARP % TEAMS * OWN_GROUPS + j; }
    static FL_INLINE int start() { return TEAM == 1 ? 0 : threadIdx.x / WARP / TEAMS * OWN_ACROSS; }

    template <class Runs> FL_INLINE void fill(const Runs& runs) {
        const int buffer = other, own = buffer + (group(0) * ACROSS + start()) * M::WORDS;
        M::prepare(runs, [&](int n, typename M::Run run) {
            const int j = n / OWN_ACROSS, i = n % OWN_ACROSS;
            if (ACROSS % TEAM == 0 || start() + i < ACROSS) M::store(own, j * ACROSS + i, threadIdx.x % WARP, run);
        });
        M::release();
        other = filled;
        filled = buffer;
    }
};

// Turns STEPS runs of each of a lane's rows into left-hand fragments.
template <class M, class S, int TILES, int STEPS>
FL_INLINE void prepare_left(typename M::Left (&left)[TILES][STEPS], const Pack<S, M::RUN> (&cells)[2 * TILES * STEPS]) {
    M::prepare(cells, [&](int n, typename M::Run run) { M::set(left[n / STEPS / 2][n % STEPS], n / STEPS % 2, run); });
}

// The tiles of `left %*% t(right)` along a band B, for rows of INNER cells. They are taken in chunks of STEPS steps.
// If one chunk holds all, the band's rows stay in registers.
template <class B, class M, int INNER, int STEPS, bool EXCHANGED, class L, class R> struct TensorProduct {
    using T = typename B::Real;
    static constexpr int STEP = ROW_LANES * M::RUN, DEPTH = STEPS * STEP, CHUNKS = (INNER + DEPTH - 1) / DEPTH;
    static constexpr bool STAYS = B::WHOLE_ROWS && CHUNKS == 1;
    using Stage = Staged<B, M, typename R::Cell, STEPS, STAYS>;
    static_assert(CHUNKS == 1 || STEPS % M::CHAIN == 0, "chunks must not change the order of a sum");
    const B& band;
    L left;
    R right;
    Stage stage;
    Pack<typename L::Cell, M::RUN> ahead[B::ROWS * STEPS];
    typename M::Left held[B::ROWS / 2][STEPS];

    FL_INLINE TensorProduct(const B& band, L left, R right, int offset)
        : band(band), left(left), right(right), stage(offset) {
        if (!STAYS || band.is_first) {
            fetch_right(band.begin, 0);
            if constexpr (!STAYS) fetch_left(0);
            fill_right(0);
        }
        if constexpr (STAYS) fetch_left(0);
        else fetch_right(band.begin, 1);
        if (STAYS && left.col_stride == 1) band.prefetch_rows(left.cells, left.row_stride, INNER);
        if constexpr (CHUNKS == 1) hold_left(0);
    }

    // The lane's runs of a row for COUNT steps from `step`, with zeros past the row's end.
    template <int COUNT, class O>
    static FL_INLINE void fetch(Pack<typename O::Cell, M::RUN>* runs, O operand, u64 row, int step) {
        const int start = step * STEP + lane_in_row() * M::RUN;
        const auto* const cells = operand.address(row, start);
        FL_FOR(s, COUNT) FL_FOR(p, M::RUN / O::PACK) {
            const int offset = s * STEP + p * O::PACK;
            Pack<typename O::Cell, O::PACK> pack = {};
            if ((INNER % DEPTH == 0 && STEPS % Stage::TEAM == 0) || start < INNER - offset) {
                pack = pack_at<O::PACK>(cells + offset * operand.col_stride);
            }
            FL_FOR(i, O::PACK) runs[s].at[p * O::PACK + i] = pack.at[i];
        }
    }
    // Calls `use` with the runs that were fetched for COUNT steps from `step` of some rows, less the operand's centre.
    template <int COUNT, class O, class S, int N, class F>
    static FL_INLINE void centre(const Pack<S, M::RUN> (&runs)[N], O operand, int step, F use) {
        if constexpr (O::CENTRED) {
            Pack<typename decltype(operand.centre)::Cell, M::RUN> centre[COUNT];
            fetch<COUNT>(centre, operand.centre, 0, step);
            Pack<T, M::RUN> moved[N];
            FL_FOR(n, N) FL_FOR(i, M::RUN) moved[n].at[i] = convert<T>(runs[n].at[i]) - convert<T>(centre[n % COUNT].at[i]);
            use(moved);
        } else {
            use(runs);
        }
    }
    FL_INLINE void fill_right(int chunk) {
        const int step = chunk * STEPS + Stage::start();
        centre<Stage::OWN_ACROSS>(stage.ahead, right, step, [&](const auto& runs) { stage.fill(runs); });
    }
    FL_INLINE void hold_left(int chunk) {
        centre<STEPS>(ahead, left, chunk * STEPS, [&](const auto& runs) { prepare_left<M>(held, runs); });
        if constexpr (CHUNKS > 1 || B::WHOLE_ROWS) return;
        FL_FOR(m, B::ROWS / 2) FL_FOR(s, STEPS) M::hold(held[m][s]);
    }
    FL_INLINE void fetch_left(int chunk) {
        FL_FOR(r, B::ROWS) fetch<STEPS>(ahead + r * STEPS, left, band.row(r), chunk * STEPS);
    }

    // Loads a chunk, counted on from the tile at column `first`. Column g of a fragment ends up with lane g / 2 of each row.
    FL_INLINE void fetch_right(u64 first, int chunk) {
        first = band.after(first, chunk / CHUNKS);
        const int last = band.width_from(first) - 1, step = chunk % CHUNKS * STEPS + Stage::start();
        FL_FOR(j, Stage::OWN_GROUPS) {
            const int column = lesser(B::Whole::place(row_in_warp() / 2, 2 * Stage::group(j) + row_in_warp() % 2), last);
            fetch<Stage::OWN_ACROSS>(stage.ahead + j * Stage::OWN_ACROSS, right, first + column, step);
        }
    }

    // The band's next tile, which starts at column `first`. The whole block must call, after a barrier.
    template <class Layout> FL_INLINE void compute(T (&cells)[B::ROWS][B::COUNT], Layout, u64 first) {
        // Adding to -0 takes no instruction, and the chains of floats start from +0.
        FL_FOR(r, B::ROWS) FL_FOR(i, B::COUNT) cells[r][i] = sizeof(T) == 4 ? -T(0) : T(0);
#pragma unroll 1
        for (int chunk = 0; chunk < CHUNKS; ++chunk) {
            if constexpr (CHUNKS > 1) {
                hold_left(chunk);
                fetch_left((chunk + 1) % CHUNKS);
                if (chunk > 0) sync_block();
            }
            M::template multiply<1, STEPS, EXCHANGED>(cells, held, stage.filled, [&] {
                if constexpr (STAYS) return;
                fill_right((chunk + 1) % CHUNKS);
                fetch_right(first, chunk + 2);
            });
        }
    }
};

// The same tiles in plain arithmetic.
template <class B, int INNER, class L, class R> struct PlainProduct {
    using T = typename B::Real;
    R right;
    T held[B::ROWS][INNER];

    FL_INLINE PlainProduct(const B& band, L left, R right) : right(right) {
        FL_FOR(r, B::ROWS) FL_FOR(k, INNER) held[r][k] = centred(left, convert<T>(*left.address(band.row(r), k)), k);
    }

    template <class O> static FL_INLINE T centred(O operand, T cell, int k) {
        if constexpr (O::CENTRED) cell -= convert<T>(operand.centre.at(0, k));
        return cell;
    }

    template <class Layout> FL_INLINE void compute(T (&cells)[B::ROWS][B::COUNT], Layout layout, u64 first) const {
        FL_FOR(i, B::COUNT) {
            T column[INNER];
            const auto* const from = right.address(first, 0) + layout.column(i) * right.row_stride;
            load<R::PACK>(column, Row<INNER, 1, R::PACK>(0), from, right.col_stride);
            FL_FOR(k, INNER) column[k] = centred(right, column[k], k);
            FL_FOR(r, B::ROWS) cells[r][i] = 0;
            FL_FOR(k, INNER) FL_FOR(r, B::ROWS) cells[r][i] = fma(held[r][k], column[k], cells[r][i]);
        }
    }
};

// The sum of `tile %*% side` along a band, for a side of N columns.
template <class B, class M, int N, class V> struct TensorSums {
    using T = typename B::Real;
    static constexpr int GROUPS = (N + 7) / 8, STEPS = B::COUNT / 2;
    using Stage = Staged<B, M, typename V::Cell, GROUPS, B::WHOLE_ROWS>;
    const B& band;
    V side;
    Stage stage;
    T sums[B::ROWS][2 * GROUPS] = {};

    FL_INLINE TensorSums(const B& band, V side, int offset) : band(band), side(side), stage(offset) {
        if (B::WHOLE_ROWS && !band.is_first) return;
        fetch(band.begin);
        stage.fill(stage.ahead);
        if constexpr (!B::WHOLE_ROWS) fetch(band.after(band.begin, 1));
    }

    // A step's inner positions are whichever columns the lanes hold, so the tile need not move between lanes.
    FL_INLINE void fetch(u64 first) {
        const int width = band.width_from(first), start = 8 * Stage::start() + row_in_warp();
        FL_FOR(j, Stage::OWN_GROUPS) {
            const int row = B::Whole::place(lane_in_row(), 2 * Stage::group(j));
            const auto* const cells = side.address(first + row, start);
            FL_FOR(i, 2) FL_FOR(n, Stage::OWN_ACROSS) {
                const bool inside = row + i < width && (N % (8 * Stage::TEAM) == 0 || start < N - 8 * n);
                stage.ahead[j * Stage::OWN_ACROSS + n].at[i] =
                    inside ? cells[i * side.row_stride + 8 * n * side.col_stride] : typename V::Cell{};
            }
        }
    }

    // Adds the band's next tile, which starts at column `first`. The whole block must call, after a barrier.
    template <class Layout> FL_INLINE void add(const T (&cells)[B::ROWS][B::COUNT], Layout layout, u64 first) {
        Pack<T, 2> pairs[B::ROWS * STEPS];
        FL_FOR(r, B::ROWS) FL_FOR(i, B::COUNT) pairs[r * STEPS + i / 2].at[i % 2] = layout.holds(i) ? cells[r][i] : 0;
        typename M::Left left[B::ROWS / 2][STEPS];
        prepare_left<M>(left, pairs);
        M::template multiply<GROUPS, 1, false>(sums, left, stage.filled, [&] {
            if constexpr (B::WHOLE_ROWS) return;
            stage.fill(stage.ahead);
            fetch(band.after(first, 2));
        });
    }

    FL_INLINE void rescale(int r, T factor) { FL_FOR(i, 2 * GROUPS) sums[r][i] *= factor; }

    template <class G, class Shift> FL_INLINE void put(const G& gather, int r, const Shift& shift) const {
        const auto state = shift.states();
        FL_FOR(i, 2 * GROUPS) {
            const int col = i / 2 * 8 + 2 * lane_in_row() + i % 2;
            if (band.has(r) && col < N) gather.put(band.part, band.row(r) * N + col, state(sums[r][i]));
        }
    }
};

// The sum of `t(side) %*% tile` over a block's bands of whole rows, for a side of N columns. The tile goes through shared
// memory to be the right operand, and the warps share out the side's columns, 16 at a time.
template <class B, class M, int N, class V> struct TensorCross {
    using T = typename B::Real;
    static_assert(B::WHOLE_ROWS && B::ROWS == 2, "a lane's two rows make a run");
    static constexpr int TILES = (N + B::HEIGHT - 1) / B::HEIGHT, STEPS = B::HEIGHT / 8, GROUPS = B::COUNT / 2;
    V side;
    int offset;
    T sums[TILES][2][B::COUNT] = {};

    // The first of the lane's two columns of the side.
    static FL_INLINE int side_column(int m) { return 16 * (m * B::WARPS + threadIdx.x / WARP) + 2 * row_in_warp(); }

    // Adds a band's tile. The whole block must call, after a barrier.
    FL_INLINE void add(const B& band, const T (&cells)[2][B::COUNT]) {
        // The two rows of a lane go to one step, and its cells to the columns that bring their sums back to its place.
        Pack<T, 2> runs[B::COUNT];
        FL_FOR(i, B::COUNT) FL_FOR(r, 2) runs[i].at[r] = band.has(r) ? cells[r][i] : 0;
        const int step = threadIdx.x / (WARP / 2), slot = 8 * lane_in_row() + row_in_warp() % 4;
        M::prepare(runs, [&](int i, typename M::Run run) {
            M::store(offset / 4 + step * GROUPS * M::WORDS, i / 2, slot + i % 2 * 4, run);
        });
        M::release();

        FL_FOR(m, TILES) {
            Pack<typename V::Cell, 2> factors[2 * STEPS];
            FL_FOR(s, STEPS) FL_FOR(r, 2) FL_FOR(p, 2 / V::PACK) {
                const int row = s / 2 * 16 + r * 8 + s % 2 * 4 + lane_in_row(), column = side_column(m) + p;
                Pack<typename V::Cell, V::PACK> pack = {};
                if (row < band.height && (N % B::HEIGHT == 0 || column < N)) {
                    pack = pack_at<V::PACK>(side.address(band.top + row, column));
                }
                FL_FOR(i, V::PACK) factors[(p + i) * STEPS + s].at[r] = pack.at[i];
            }
            if (m == 0) sync_block();
            typename M::Left left[1][STEPS];
            prepare_left<M>(left, factors);
            M::template multiply<GROUPS, 1, false>(sums[m], left, offset / 4, [] {});
        }
    }

    template <class G> FL_INLINE void put(const G& gather, int cols) const {
        FL_FOR(m, TILES) FL_FOR(r, 2) FL_FOR(i, B::COUNT) {
            const int row = side_column(m) + r, col = B::Whole::place(lane_in_row(), i);
            if (row < N && col < cols) gather.put(blockIdx.x, row * cols + col, PlainSum<double>{sums[m][r][i]});
        }
    }
};

// A side whose one column is all ones, for sums of rows.
struct Ones {
    FL_INLINE Ones from(u64) const { return *this; }
    FL_INLINE float at(int, int) const { return 1; }
};

// The same sums in plain arithmetic. Each tile is summed in the program's type, and the tiles in double.
template <class B, int N, class V> struct PlainSums {
    using T = typename B::Real;
    const B& band;
    V side;
    double sums[B::ROWS][N] = {};

    FL_INLINE PlainSums(const B& band, V side) : band(band), side(side) {}

    template <class Layout> FL_INLINE void add(const T (&cells)[B::ROWS][B::COUNT], Layout layout, u64 first) {
        FL_FOR(n, N) {
            T tile[B::ROWS] = {};
            FL_FOR(i, B::COUNT) {
                const T factor = convert<T>(side.from(first).at(layout.column(i), n));
                FL_FOR(r, B::ROWS) if (layout.holds(i)) tile[r] = fma(cells[r][i], factor, tile[r]);
            }
            FL_FOR(r, B::ROWS) sums[r][n] += tile[r];
        }
    }

    FL_INLINE void rescale(int r, T factor) { FL_FOR(n, N) sums[r][n] *= factor; }

    // The whole warp must call.
    template <class G, class Shift> FL_INLINE void put(const G& gather, int r, const Shift& shift) const {
        const auto state = shift.states();
        FL_FOR(n, N) {
            PlainSum<double> total{sums[r][n]};
            merge_in_warp<1, ROW_LANES>(total);
            if (band.has(r) && lane_in_row() == 0) gather.put(band.part, band.row(r) * N + n, state(total.value));
        }
    }
};

}  // namespace fl
