// Sums of `exp(cell - maximum)` over a row, in the same pass that finds the maximum.
#pragma once
#include "doubles.cuh"
#include "lanes.cuh"
#include "reduce.cuh"

namespace fl {

// The state of a sum over some columns whose terms have the factor `exp(cell - peak)`, where `peak` is their greatest
// cell. A row of nothing but -Inf sums to NaN, as `exp(-Inf + Inf)` does.
struct ShiftedSum {
    using Wide = ShiftedSum;
    double peak = -infinity<double>(), value = 0;

    FL_INLINE double at(double higher) const { return peak == higher ? value : value * exp(peak - higher); }
    FL_INLINE void merge(ShiftedSum other) {
        const double higher = greatest(peak, other.peak);
        *this = {higher, at(higher) + other.at(higher)};
    }
    FL_INLINE double finish(u64) const { return peak == -infinity<double>() ? not_a_number<double>() : value; }
};

// The softmax in one pass (Milakov and Gimelshein, 2018). Sums take `exp(cell - shift)` for `exp(cell - maximum)`, and
// are rescaled when `shift` moves. It moves only when the row's maximum has left it more than 1 behind, so each move
// shrinks the rounding errors of the moves before it. So many neighbouring LANES have the same shift.
template <class T, int LANES> struct RunningShift {
    // Finite, so that cells of -Inf add 0 until a greater one comes.
    T shift = sizeof(T) == 4 ? T(-0x1.fffffep127) : T(-0x1.fffffffffffffp1023);
    // The greatest of the lane's cells.
    Max<T> peak;

    FL_INLINE bool lags() const { return peak.value - shift > 1; }
    FL_INLINE Max<double> widen(u64) const { return peak.widen(0); }

    // A function that turns a sum into its final state. The whole warp must call.
    FL_INLINE auto states() const {
        Max<T> row = peak;
        merge_in_warp<1, LANES>(row);
        const double highest = row.value, factor = row.value > shift ? exp(shift - row.value) : T(1);
        return [=](double sum) { return ShiftedSum{highest, sum * factor}; };
    }
};

// A lane's share of such a sum in a sweep along a row.
template <class T> struct RunningExpSum : RunningShift<T, 1> {
    double sum = 0;

    // The whole warp must call.
    template <int COUNT, class Layout> FL_INLINE void add(const T (&cells)[COUNT], Layout layout) {
        this->peak.merge(fold<Max<T>>(cells, layout));
        if (this->lags()) {
            sum *= exp(this->shift - this->peak.value);
            this->shift = this->peak.value;
        }
        T gaps[1][COUNT], terms[1][COUNT], total = 0;
        FL_FOR(i, COUNT) gaps[0][i] = cells[i] - this->shift;
        if constexpr (sizeof(T) == 8) Exponential().apply<false>(terms, gaps);
        else FL_FOR(i, COUNT) terms[0][i] = exp(gaps[0][i]);
        FL_FOR(i, COUNT) if (layout.holds(i)) total += terms[0][i];
        sum += total;
    }

    // Puts the sum of all THREADS of the block. Their maximum comes first, so that each rescales only once.
    template <int THREADS, class G> FL_INLINE void put(const G& gather, u64 part, u64 row) const {
        const T highest = merged<THREADS>(this->peak).value;
        const T factor = highest > this->shift ? exp(this->shift - highest) : T(1);
        const double total = merged<THREADS>(Sum<double>{sum * factor}).value;
        if (threadIdx.x == 0) gather.put(part, row, {highest, total});
    }
};

}  // namespace fl
