// Factorisations by one block, and the work around those that cuSOLVER does.
//
// The matrix that is worked on lies column after column, in shared memory if it fits. A warp takes a column, and its
// lanes take turns at the rows.
#pragma once
#include "faults.cuh"
#include "grid.cuh"

namespace fl {

template <class T> struct Matrix {
    T* start;
    u64 down, across;

    FL_INLINE T& operator()(u64 row, u64 col) const { return start[row * down + col * across]; }
};

// A routine's faults are numbered in a row.
struct Faults {
    FaultRecord* record;
    u64 first;

    FL_INLINE void not_finite(double cell) const { raise(record, first, cell); }
    FL_INLINE void singular(u64 col) const { raise(record, first + 1, double(col + 1)); }
    FL_INLINE void not_symmetric(u64 row) const { raise(record, first + 1, double(row + 1)); }
    FL_INLINE void not_definite(u64 col) const { raise(record, first + 2, double(col + 1)); }
};

template <class T> constexpr T EPSILON = sizeof(T) == 4 ? T(0x1p-23) : T(0x1p-52);

template <class T> FL_INLINE bool is_finite(T x) { return x - x == 0; }

template <class T> FL_INLINE T warp_maximum(T value) {
    FL_FOR(level, 5) value = fmax(value, exchange(value, 1 << level));
    return value;
}

template <class T> FL_INLINE T warp_minimum(T value) {
    FL_FOR(level, 5) value = lesser(value, exchange(value, 1 << level));
    return value;
}

// A warp checks that a pivot is more than the rounding error of the terms that were subtracted from it.
template <class T> FL_INLINE void check_pivot(Matrix<T> lu, u64 col, int lane, Faults faults) {
    double terms = 0;
    for (u64 k = lane; k < col; k += 32) terms += fabs(double(lu(col, k)) * double(lu(k, col)));
    FL_FOR(level, 5) terms += exchange(terms, 1 << level);
    const T pivot = lu(col, col);
    if (lane == 0 && !(is_finite(pivot) && fabs(pivot) > 4 * EPSILON<T> * terms)) faults.singular(col);
}

// The largest finite magnitude among the cells that a warp's threads take.
template <class T> FL_INLINE double largest_cell(Matrix<const T> a, u64 side, u64 thread, u64 threads, Faults faults) {
    double largest = 0;
    for (u64 at = thread; at < side * side; at += threads) {
        const T cell = a(at / side, at % side);
        if (is_finite(cell)) largest = fmax(largest, fabs(double(cell)));
        else faults.not_finite(cell);
    }
    return warp_maximum(largest);
}

// The mean of a cell and its mirror image, which may differ by rounding only.
template <class T> FL_INLINE double symmetric_cell(Matrix<const T> a, u64 row, u64 col, double largest, Faults faults) {
    const double cell = a(row, col), mirror = a(col, row);
    if (!is_finite(cell) || !is_finite(mirror)) return 0;
    if (cell == mirror) return cell;
    const double diagonal = sqrt(fabs(double(a(row, row)))) * sqrt(fabs(double(a(col, col))));
    const double near = fmax(diagonal, fmax(fabs(cell), fabs(mirror)));
    if (fabs(cell - mirror) > sqrt(double(EPSILON<T>)) * near + 64 * EPSILON<T> * largest) faults.not_symmetric(lesser(row, col));
    return cell / 2 + mirror / 2;
}

// A warp writes an eigenvector, with the sign that makes the first of its largest cells positive.
template <class W, class T> FL_INLINE void write_vector(const W* vector, u64 side, Matrix<T> to, u64 col, int lane) {
    W largest = 0;
    for (u64 row = lane; row < side; row += 32) largest = fmax(largest, fabs(vector[row]));
    largest = warp_maximum(largest) * W(0.999);
    u64 first = side - 1;
    for (u64 row = lane; row < side; row += 32) first = fabs(vector[row]) >= largest ? lesser(first, row) : first;
    const W sign = vector[warp_minimum(first)] < 0 ? -1 : 1;
    for (u64 row = lane; row < side; row += 32) to(row, col) = T(sign * vector[row] + 0);
}

// The work of one block on a matrix of side SIDE. The first HEAD bytes of shared memory hold its bookkeeping.
template <class T, int SIDE, int THREADS, int HEAD, bool ON_CHIP> struct Factors {
    static constexpr int WARPS = THREADS / 32, ROUNDS = (SIDE + 31) / 32, EVEN = (SIDE + 1) / 2 * 2, PITCH = EVEN + 1;

    template <class W> static FL_INLINE Matrix<W> work(void* scratch) {
        return {(W*)(ON_CHIP ? (void*)(shared_memory() + HEAD) : scratch), 1, PITCH};
    }

    // Gives the largest magnitude.
    template <class W> static FL_INLINE double load_symmetric(Matrix<const T> a, Matrix<W> w, Faults faults) {
        double* of_warps = (double*)shared_memory();
        double largest = largest_cell(a, SIDE, threadIdx.x, THREADS, faults);
        if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = largest;
        sync_block();
        largest = warp_maximum(of_warps[threadIdx.x % WARPS]);
        for (int at = threadIdx.x; at < EVEN * EVEN; at += THREADS) {
            const int row = at % EVEN, col = at / EVEN;
            w(row, col) = row < SIDE && col < SIDE ? W(symmetric_cell(a, row, col, largest, faults)) : W(0);
        }
        sync_block();
        return largest;
    }

    // A warp moves the largest cell on or below the diagonal to it, and divides those below by it. Gives its row.
    static FL_INLINE int choose_pivot(Matrix<T> w, int step, int lane) {
        T cells[ROUNDS], size = -1;
        int best = step;
        sync_warp();
        FL_FOR(r, ROUNDS) {
            const int row = lane + 32 * r;
            const bool counts = row >= step && row < SIDE;
            cells[r] = counts ? w(row, step) : T(1);
            if (counts && fabs(cells[r]) > size) size = fabs(cells[r]), best = row;
        }
        FL_FOR(level, 5) {
            const T other_size = exchange(size, 1 << level);
            const int other = exchange(best, 1 << level);
            if (other_size > size || (other_size == size && other < best)) size = other_size, best = other;
        }
        const T pivot = w(best, step), top = w(step, step);
        sync_warp();
        FL_FOR(r, ROUNDS) {
            const int row = lane + 32 * r;
            if (row >= step && row < SIDE) w(row, step) = row == step ? pivot : (row == best ? top : cells[r]) / pivot;
        }
        return best;
    }

    // A warp applies a step, with its exchange of rows, to every `stride`-th column from `first` on.
    static FL_INLINE void eliminate(Matrix<T> w, int step, int best, int first, int stride, int lane) {
        T factors[ROUNDS];
        FL_FOR(r, ROUNDS) factors[r] = w(lesser(lane + 32 * r, SIDE - 1), step);
        for (int col = first; col < SIDE; col += stride) {
            const T upper = w(best, col);
            T cells[ROUNDS];
            FL_FOR(r, ROUNDS) {
                const int row = lane + 32 * r;
                if (row >= step && row < SIDE) cells[r] = w(row == best ? step : row, col);
            }
            sync_warp();
            FL_FOR(r, ROUNDS) {
                const int row = lane + 32 * r;
                if (row >= step && row < SIDE) w(row, col) = row == step ? upper : fma(-factors[r], upper, cells[r]);
            }
        }
    }

    // LU with exchanges of rows, by two warps or more. One more column takes part in the exchanges, and so says where each row came from.
    static FL_INLINE void lu(Matrix<const T> a, Matrix<T> to, void* scratch, Faults faults) {
        const Matrix<T> w = work<T>(scratch);
        const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
        for (int at = threadIdx.x; at < SIDE * SIDE; at += THREADS) {
            const T cell = w(at / SIDE, at % SIDE) = a(at / SIDE, at % SIDE);
            if (!is_finite(cell)) faults.not_finite(cell);
        }
        for (int row = threadIdx.x; row < SIDE; row += THREADS) w(row, SIDE) = T(row);
        sync_block();
        int* const exchanges = (int*)shared_memory();
        // The first warp takes only the next column, and finds its pivot while the others update the rest.
        for (int step = -1; step < SIDE; ++step) {
            const int best = step < 0 ? 0 : exchanges[step % 2];
            if (warp == 0 && step + 1 < SIDE) {
                if (step >= 0) eliminate(w, step, best, step + 1, SIDE, lane);
                const int found = choose_pivot(w, step + 1, lane);
                if (lane == 0) exchanges[(step + 1) % 2] = found;
            } else if (warp > 0 && step >= 0) {
                eliminate(w, step, best, step + 1 + warp, WARPS - 1, lane);
                for (int at = threadIdx.x - 32; at <= step; at += THREADS - 32) {
                    const int col = at < step ? at : SIDE;
                    const T displaced = w(step, col);
                    w(step, col) = w(best, col);
                    w(best, col) = displaced;
                }
            }
            sync_block();
        }
        for (int at = threadIdx.x; at < SIDE * (SIDE + 1); at += THREADS) to(at % SIDE, at / SIDE) = w(at % SIDE, at / SIDE);
        // All pivots after one of 0 are NaN, and only the first is to be reported.
        for (int col = warp; col < SIDE; col += WARPS) {
            if (col == 0 || (is_finite(w(col - 1, col - 1)) && w(col - 1, col - 1) != 0)) check_pivot(w, col, lane, faults);
        }
    }

    // A warp divides a column, of which each lane has ROUNDS cells, by a triangle.
    template <bool LOWER> static FL_INLINE void substitute(T (&x)[ROUNDS], Matrix<const T> triangle, bool is_unit, int lane) {
        FL_FOR(turn, ROUNDS) {
            const int own = LOWER ? turn : ROUNDS - 1 - turn, count = lesser(32, SIDE - 32 * own);
#pragma unroll 4
            for (int index = 0; index < count; ++index) {
                const int owner = LOWER ? index : count - 1 - index, step = 32 * own + owner;
                T column[ROUNDS];
                FL_FOR(r, ROUNDS) if (LOWER ? r >= own : r <= own) column[r] = triangle(lesser(lane + 32 * r, SIDE - 1), step);
                const T known = read_lane(is_unit ? x[own] : x[own] / column[own], owner);
                FL_FOR(r, ROUNDS) if (LOWER ? r >= own : r <= own) {
                    const int row = lane + 32 * r;
                    if (row == step) x[r] = known;
                    else if (LOWER ? row > step : row < step) x[r] = fma(-column[r], known, x[r]);
                }
            }
        }
    }

    // A warp solves for one column. That of the transposed matrix is permuted last instead of first.
    static FL_INLINE void solve(Matrix<const T> lu, bool transposed, Matrix<const T> b, Matrix<T> to, u64 col) {
        const int lane = threadIdx.x % 32;
        T x[ROUNDS];
        int origins[ROUNDS];
        FL_FOR(r, ROUNDS) {
            const int row = lesser(lane + 32 * r, SIDE - 1);
            origins[r] = int(lu(row, SIDE));
            x[r] = b(transposed ? row : origins[r], col);
        }
        const Matrix<const T> factors = transposed ? Matrix<const T>{lu.start, lu.across, lu.down} : lu;
        substitute<true>(x, factors, !transposed, lane);
        substitute<false>(x, factors, transposed, lane);
        FL_FOR(r, ROUNDS) if (lane + 32 * r < SIDE) to(transposed ? origins[r] : lane + 32 * r, col) = x[r];
    }

    static FL_INLINE void cholesky(Matrix<const T> a, Matrix<T> to, void* scratch, Faults faults) {
        const Matrix<T> w = work<T>(scratch);
        const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
        static_assert(SIDE <= THREADS);
        load_symmetric(a, w, faults);
        // A column is left unscaled until the end, so that no warp writes what another reads.
        for (int step = 0; step < SIDE; ++step) {
            const T pivot = w(step, step);
            if (threadIdx.x == 0 && !(pivot > 0)) faults.not_definite(step);
            T factors[ROUNDS];
            FL_FOR(r, ROUNDS) factors[r] = w(lesser(lane + 32 * r, SIDE - 1), step);
            // The lanes share the divisions for the warp's columns.
            const T ratios = w(lesser(step + 1 + warp + lane * WARPS, SIDE - 1), step) / pivot;
            for (int col = step + 1 + warp, turn = 0; col < SIDE; col += WARPS, ++turn) {
                const T upper = read_lane(ratios, turn);
                FL_FOR(r, ROUNDS) {
                    const int row = lane + 32 * r;
                    if (row >= col && row < SIDE) w(row, col) = fma(-factors[r], upper, w(row, col));
                }
            }
            sync_block();
        }
        for (int at = threadIdx.x; at < SIDE * SIDE; at += THREADS) {
            const int row = at / SIDE, col = at % SIDE;
            const T root = sqrt(w(col, col));
            to(row, col) = row > col ? w(row, col) / root : row == col ? root : T(0);
        }
    }

    struct Rotation {
        double cosine, sine;
        int p, q;

        FL_INLINE void turn(double& x, double& y) const {
            const double first = fma(cosine, x, -sine * y);
            y = fma(sine, x, cosine * y);
            x = first;
        }
    };

    // Jacobi's method, in f64. In each round all rows are paired off as in a tournament, and each pair is rotated to make
    // the cell between them 0. The eigenvalues go to the first column, and their vectors to the others.
    static FL_INLINE void eigen(Matrix<const T> a, Matrix<T> to, void* scratch, Faults faults) {
        constexpr int PAIRS = EVEN / 2, MAX_SWEEPS = 60;
        const Matrix<double> w = work<double>(scratch), v = {w.start + EVEN * PITCH, 1, PITCH};
        for (int at = threadIdx.x; at < EVEN * EVEN; at += THREADS) v(at % EVEN, at / EVEN) = at % EVEN == at / EVEN;
        const double negligible = load_symmetric(a, w, faults) * 0x1p-100;
        Rotation* rotations = (Rotation*)shared_memory();
        int* has_turned = (int*)(rotations + PAIRS);
        for (int sweep = 0; sweep < MAX_SWEEPS; ++sweep) {
            bool turns = false;
            for (int round = 0; round < EVEN - 1; ++round) {
                if (const int pair = threadIdx.x; pair < PAIRS) {
                    const int p = (round + pair) % (EVEN - 1), q = pair == 0 ? EVEN - 1 : (round + EVEN - 1 - pair) % (EVEN - 1);
                    const double first = w(p, p), second = w(q, q), between = w(p, q);
                    double cosine = 1, sine = 0;
                    if (fabs(between) > fmax(negligible, EPSILON<double> / 2 * fmin(fabs(first), fabs(second)))) {
                        const double ratio = (second / 2 - first / 2) / between;
                        const double tangent = copysign(1 / (fabs(ratio) + sqrt(fma(ratio, ratio, 1.0))), ratio);
                        cosine = 1 / sqrt(fma(tangent, tangent, 1.0));
                        sine = tangent * cosine;
                        w(p, p) = fma(-tangent, between, first);
                        w(q, q) = fma(tangent, between, second);
                        turns = true;
                    }
                    w(p, q) = w(q, p) = 0;
                    rotations[pair] = {cosine, sine, p, q};
                    has_turned[pair] = turns;
                }
                sync_block();
                // Each two pairs meet once, in four cells and their mirror images.
                for (int at = threadIdx.x; at < PAIRS * (PAIRS / 2); at += THREADS) {
                    const int one = at % PAIRS, distance = at / PAIRS + 1;
                    if (2 * distance == PAIRS && one >= distance) continue;
                    const Rotation rows = rotations[one], cols = rotations[(one + distance) % PAIRS];
                    double pp = w(rows.p, cols.p), pq = w(rows.p, cols.q), qp = w(rows.q, cols.p), qq = w(rows.q, cols.q);
                    rows.turn(pp, qp), rows.turn(pq, qq), cols.turn(pp, pq), cols.turn(qp, qq);
                    w(rows.p, cols.p) = w(cols.p, rows.p) = pp;
                    w(rows.p, cols.q) = w(cols.q, rows.p) = pq;
                    w(rows.q, cols.p) = w(cols.p, rows.q) = qp;
                    w(rows.q, cols.q) = w(cols.q, rows.q) = qq;
                }
                for (int at = threadIdx.x; at < PAIRS * SIDE; at += THREADS) {
                    const Rotation cols = rotations[at / SIDE];
                    cols.turn(v(at % SIDE, cols.p), v(at % SIDE, cols.q));
                }
                sync_block();
            }
            turns = false;
            for (int pair = 0; pair < PAIRS; ++pair) turns |= has_turned[pair];
            sync_block();
            if (!turns) break;
        }
        for (int col = threadIdx.x / 32; col < SIDE; col += WARPS) {
            // Cells so large that they overflow can leave NaN, which must not share a place with another value.
            const auto key = [&](int at) { return w(at, at) == w(at, at) ? w(at, at) : infinity<double>(); };
            int rank = 0;
            for (int other = 0; other < SIDE; ++other) rank += key(other) < key(col) || (key(other) == key(col) && other < col);
            if (threadIdx.x % 32 == 0) to(rank, 0) = T(w(col, col));
            write_vector(&v(0, col), SIDE, to, 1 + rank, threadIdx.x % 32);
        }
    }
};

}  // namespace fl
