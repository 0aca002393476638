// The sums and means that scripts ask for, which are more accurate than plain addition in the program's type.
#pragma once
#include "aggregates.cuh"

namespace fl {

enum class Finish { SUM, MEAN, REMAINDER };

// A compensated sum of doubles, whose value is `high * UP + low`. Knuth's TwoSum gives the exact rounding error of each
// addition to `high`, and `low` collects these errors. `high` is scaled down so that 2^40 cells cannot overflow it. The
// scaling costs nothing in a fused multiply-add, and the bits of a tiny cell that it drops are part of the error.
// Once a cell is not finite, `low` is NaN and `high` is the result.
template <Finish FINISH> struct Compensated {
    using Wide = Compensated;
    static constexpr bool COMMUTES = true;
    static constexpr double UP = 0x1p40, DOWN = 0x1p-40;
    struct { double high, low; } value = {0, 0};

    FL_INLINE void step(double cell, int) {
        const double sum = fma(cell, DOWN, value.high), added = sum - value.high;
        value.low += fma(value.high - (sum - added), UP, fma(added, -UP, cell));
        value.high = sum;
    }
    FL_INLINE void merge(Compensated other) {
        const double sum = value.high + other.value.high, added = sum - value.high;
        value.low = fma((value.high - (sum - added)) + (other.value.high - added), UP, value.low + other.value.low);
        value.high = sum;
    }
    FL_INLINE double finish(u64 cells) const {
        if constexpr (FINISH == Finish::SUM) return value.low == value.low ? fma(value.high, UP, value.low) : value.high;
        // After cancellation `low` can be the larger part, so it is added to `high` first.
        Compensated total{{value.high, 0}};
        total.step(value.low, 0);
        if constexpr (FINISH == Finish::MEAN) {
            const double count = double(cells), inverse = 1 / count, quotient = total.value.high * inverse;
            const double remainder = fma(fma(-quotient, count, total.value.high), UP, total.value.low);
            return value.low == value.low ? fma(quotient, UP, remainder * inverse) : value.high;
        }
        const double sum = fma(value.high, UP, value.low);
        return fabs(sum) < infinity<double>() ? fma(total.value.high, UP, -sum) + total.value.low : 0;
    }
    FL_INLINE Wide widen(u64) const { return *this; }
    template <class F> FL_INLINE Compensated map(F f) const { return {{f(value.high), f(value.low)}}; }
};

template <class T> struct Accurate;
template <> struct Accurate<double> {
    using Sum = Compensated<Finish::SUM>;
    using Mean = Compensated<Finish::MEAN>;
};
// The mean of floats is summed in double. Its error is far below a float's last digit, and it cannot overflow.
template <> struct Accurate<float> {
    using Sum = fl::Sum<float>;
    using Mean = fl::Mean<double>;
};

template <class T> using AccurateSum = typename Accurate<T>::Sum;
template <class T> using AccurateMean = typename Accurate<T>::Mean;
template <class T> using SumRemainder = Compensated<Finish::REMAINDER>;
// The sums of matrix products, which are not compensated.
template <class T> using PlainSum = Sum<T>;

}  // namespace fl
