// How the Tile template shares a matrix out among blocks and lanes, and how it aggregates rows.
//
// A block takes a band of rows and walks along it, one tile at a time. Four neighbouring lanes share a row, and a warp
// has eight such rows, ROWS times over. That is how the tensor cores leave a product in registers.
#pragma once
#include "softmax.cuh"

namespace fl {

constexpr int ROW_LANES = 4, WARP_ROWS = WARP / ROW_LANES;

FL_INLINE int lane_in_row() { return threadIdx.x % ROW_LANES; }
FL_INLINE int row_in_warp() { return threadIdx.x % WARP / ROW_LANES; }

// A lane's cells in one row of a tile, as a layout for `load`, `store` and `fold`. The four lanes take turns at runs of
// RUN columns. In a tile that is not WHOLE, cells past the edge repeat the last column and do not count.
template <int RUN, int COUNT_, bool WHOLE> struct TileColumns {
    static constexpr int COUNT = COUNT_;
    // How many cells one instruction may move, if alignment allows MOST.
    template <int MOST> static constexpr int PACK = WHOLE ? MOST : 1;
    int width;

    static FL_INLINE int place(int lane, int i) { return (i / RUN * ROW_LANES + lane) * RUN + i % RUN; }
    FL_INLINE bool holds(int i) const { return WHOLE || place(lane_in_row(), i) < width; }
    FL_INLINE int column(int i) const { return holds(i) ? place(lane_in_row(), i) : width - 1; }
};

// One item of a block's work: HEIGHT rows from `top`, and the columns from `begin` to `end`, which are one of the
// `parts` of each row. A part is less than 2^31 wide. A lane has COUNT cells in each of ROWS rows of a tile.
// If one tile holds WHOLE_ROWS, a block has the same columns in each of its bands.
template <class T, int ROWS_, int COUNT_, int WARPS_, bool WHOLE_ROWS_> struct Band {
    using Real = T;
    static constexpr int ROWS = ROWS_, COUNT = COUNT_, WARPS = WARPS_;
    static constexpr bool WHOLE_ROWS = WHOLE_ROWS_;
    static constexpr int HEIGHT = WARPS * WARP_ROWS * ROWS, WIDTH = ROW_LANES * COUNT;
    using Whole = TileColumns<16 / sizeof(T), COUNT, true>;
    using Edge = TileColumns<16 / sizeof(T), COUNT, false>;
    // The columns of any one lane in whole rows of some width, as a layout for `put_columns`.
    struct Lane {
        static constexpr int LANES = ROW_LANES;
        int width, lane = lane_in_row();
        FL_INLINE int column(int i) const { return Whole::place(lane, i); }
        FL_INLINE bool holds(int i) const { return column(i) < width; }
    };
    u64 part, top, begin, end;
    int height;
    // Whether it is the block's first. If it has whole rows, the rows down to the next one, or 0 near the end.
    bool is_first;
    u64 to_next;

    static FL_INLINE u64 count(u64 rows) { return (rows + HEIGHT - 1) / HEIGHT; }

    // Neighbouring items have the same columns, so blocks that run together find the right operand in the cache.
    FL_INLINE Band(u64 item, u64 rows, u64 cols, u64 parts) {
        const u64 tiles = (cols + WIDTH - 1) / WIDTH;
        part = WHOLE_ROWS ? 0 : item / count(rows);
        top = (item - part * count(rows)) * HEIGHT;
        height = int(lesser(rows - top, u64(HEIGHT)));
        begin = part * tiles / parts * WIDTH;
        end = lesser((part + 1) * tiles / parts * WIDTH, cols);
        is_first = item == blockIdx.x;
        to_next = WHOLE_ROWS && top + (gridDim.x + u64(1)) * HEIGHT <= rows ? gridDim.x * u64(HEIGHT) : 0;
    }

    FL_INLINE int width_from(u64 first) const { return int(end - first); }
    // The start of a later tile, to fetch it ahead. If the part ends before it, `first` again.
    FL_INLINE u64 after(u64 first, int tiles) const {
        return first + (width_from(first) > tiles * WIDTH ? tiles * WIDTH : 0);
    }

    static FL_INLINE int place(int r) { return (threadIdx.x / WARP * ROWS + r) * WARP_ROWS + row_in_warp(); }
    // Rows past the edge repeat the last one and do not count.
    FL_INLINE bool has(int r) const { return place(r) < height; }
    FL_INLINE u64 row(int r) const { return top + lesser(place(r), height - 1); }

    // Asks the cache for the lane's share of its rows in the next band, of a matrix of `cols` columns that lies by rows.
    template <class S> FL_INLINE void prefetch_rows(const S* cells, u64 row_stride, int cols) const {
        constexpr int LINE = 128 / sizeof(S);
        FL_FOR(r, ROWS) FL_FOR(i, (cols + ROW_LANES * LINE - 1) / (ROW_LANES * LINE)) {
            const int column = (i * ROW_LANES + lane_in_row()) * LINE;
            if (column < cols) fl::prefetch(cells + (row(r) + to_next) * row_stride + column);
        }
    }

    // Asks the cache for the warp's cells of a later tile of a matrix, whose neighbours in memory lie DOWN its columns or
    // along its rows.
    template <bool DOWN, class S> FL_INLINE void prefetch(const S* cells, u64 row_stride, u64 col_stride, u64 first) const {
        if constexpr (WHOLE_ROWS) return DOWN ? void() : prefetch_rows(cells, row_stride, width_from(first));
        const u64 later = after(first, 2);
        const auto fetch = [&](u64 row, int column) {
            fl::prefetch(cells + row * row_stride + (later + lesser(column, width_from(later) - 1)) * col_stride);
        };
        if constexpr (DOWN) {
            const int own = lesser(int(threadIdx.x) / WARP * ROWS * WARP_ROWS, height - 1);
            FL_FOR(i, (WIDTH + WARP - 1) / WARP) fetch(top + own, (i * WARP + threadIdx.x % WARP) % WIDTH);
        } else {
            FL_FOR(r, ROWS) fetch(row(r), lane_in_row() * COUNT);
        }
    }
};

// A lane's share of the aggregate A of one row. Each tile is folded in the program's type and merged in double.
template <class A> struct Running {
    typename A::Wide total;

    template <class T, int COUNT, class Layout> FL_INLINE void add(const T (&cells)[COUNT], Layout layout, int) {
        total.merge(fold<A>(cells, layout).widen(0));
    }
    FL_INLINE typename A::Wide widen(u64) const { return total; }
};

// An extreme is exact in any type.
template <class T, bool GREATEST> struct Running<Fold<T, Choosing<GREATEST>>> : Fold<T, Choosing<GREATEST>> {
    template <int COUNT, class Layout> FL_INLINE void add(const T (&cells)[COUNT], Layout layout, int) {
        FL_FOR(i, COUNT) if (layout.holds(i)) this->step(cells[i], 0);
    }
};

// So is its position. Starting from the worst value in the first column saves a test for the empty state.
template <class T, bool GREATEST, bool LAST> struct Running<Index<T, GREATEST, LAST>> {
    T best = GREATEST ? -infinity<T>() : infinity<T>();
    int column = 0;

    template <int COUNT, class Layout> FL_INLINE void add(const T (&cells)[COUNT], Layout layout, int offset) {
        FL_FOR(i, COUNT) {
            const T low = GREATEST ? cells[i] : best, high = GREATEST ? best : cells[i];
            const bool wins = layout.holds(i) & (best == best) & !(LAST ? low < high : low <= high);
            best = wins ? cells[i] : best;
            column = wins ? offset + layout.column(i) : column;
        }
    }
    FL_INLINE Index<double, GREATEST, LAST> widen(u64 begin) const { return {best, double(begin + column + 1)}; }
    FL_INLINE Fold<double, Choosing<GREATEST>> extreme() const { return {best}; }
};

// Merges the four lanes' states of their r-th row, and hands the result to `gather`. The whole warp must call.
template <class B, class G, class A> FL_INLINE void put_row(const B& band, const G& gather, int r, A state) {
    merge_in_warp<1, ROW_LANES>(state);
    if (band.has(r) && lane_in_row() == 0) gather.put(band.part, band.row(r), state);
}

// Takes in a tile's cells, and calls `rescale` with a row and a factor if its sums need one. The whole warp must call.
template <class T, int ROWS, int COUNT, class Layout, class F>
FL_INLINE void update_shifts(RunningShift<T, ROW_LANES> (&rows)[ROWS], const T (&cells)[ROWS][COUNT], Layout layout,
                             F rescale) {
    bool lags = false;
    FL_FOR(r, ROWS) {
        FL_FOR(i, COUNT) if (layout.holds(i)) rows[r].peak.step(cells[r][i], 0);
        lags |= rows[r].lags();
    }
    if (!any_lane(lags)) return;
    FL_FOR(r, ROWS) {
        merge_in_warp<1, ROW_LANES>(rows[r].peak);
        if (rows[r].lags()) {
            rescale(r, exp(rows[r].shift - rows[r].peak.value));
            rows[r].shift = rows[r].peak.value;
        }
    }
}

// Stands in for a `RunningShift` where sums are not rescaled.
struct NoShift {
    FL_INLINE auto states() const {
        return [](double sum) { return PlainSum<double>{sum}; };
    }
};

}  // namespace fl
