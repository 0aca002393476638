// The aggregates. Each has an empty state, `step` for one more cell, `merge` for another state and `finish`.
// A thread steps through a short run in the program's type; runs are merged in double, as `Wide` states.
#pragma once
#include "numbers.cuh"

namespace fl {

struct Adding {
    static constexpr bool COMMUTES = true;
    template <class T> static FL_INLINE T start() { return 0; }
    template <class T> static FL_INLINE T join(T a, T b) { return a + b; }
    template <class T> static FL_INLINE T finish(T value, u64) { return value; }
};

struct Averaging : Adding {
    static FL_INLINE double finish(double value, u64 cells) { return value * (1 / double(cells)); }
};

struct Multiplying : Adding {
    template <class T> static FL_INLINE T start() { return 1; }
    template <class T> static FL_INLINE T join(T a, T b) { return a * b; }
};

// The order of the operands decides between -0 and 0.
template <bool GREATEST> struct Choosing : Adding {
    static constexpr bool COMMUTES = false;
    template <class T> static FL_INLINE T start() { return GREATEST ? -infinity<T>() : infinity<T>(); }
    template <class T> static FL_INLINE T join(T a, T b) { return GREATEST ? greatest(a, b) : least(a, b); }
};

// An aggregate whose state is one number.
template <class T, class Rule> struct Fold {
    using Wide = Fold<double, Rule>;
    static constexpr bool COMMUTES = Rule::COMMUTES;
    T value = Rule::template start<T>();

    FL_INLINE void step(T cell, int) { value = Rule::join(value, cell); }
    FL_INLINE void merge(Fold other) { value = Rule::join(value, other.value); }
    FL_INLINE T finish(u64 cells) const { return Rule::finish(value, cells); }
    FL_INLINE Wide widen(u64) const { return {value}; }
    template <class F> FL_INLINE Fold map(F f) const { return {f(value)}; }
};

template <class T> using Sum = Fold<T, Adding>;
template <class T> using Mean = Fold<T, Averaging>;
template <class T> using Prod = Fold<T, Multiplying>;
template <class T> using Min = Fold<T, Choosing<false>>;
template <class T> using Max = Fold<T, Choosing<true>>;

// Sums of the cells' distances from a centre near them, so that a large mean cancels nothing. The centre starts
// as the first cell and moves to the mean at each merge. `squares` can overflow although the variance does not, so
// `scaled` is the same sum over distances times DOWN.
template <class T> struct Var {
    using Wide = Var<double>;
    static constexpr bool COMMUTES = false;
    static constexpr T UP = 0x1p32, DOWN = 0x1p-32;
    T count = 0, centre = 0, sum = 0, squares = 0, scaled = 0;

    FL_INLINE void step(T cell, int) {
        centre = count == 0 ? cell : centre;
        const T distance = cell - centre;
        count += 1;
        sum += distance;
        squares = fma(distance, distance, squares);
        scaled = fma(distance * (DOWN * DOWN), distance, scaled);
    }
    FL_INLINE void merge(Var other) {
        if (count == 0 || other.count == 0) {
            *this = count == 0 ? other : *this;
            return;
        }
        const T total = count + other.count, inverse = 1 / total;
        const T mean = centre + ((sum + other.sum) * inverse + (other.centre - centre) * (other.count * inverse));
        move_to(mean);
        other.move_to(mean);
        *this = {total, mean, sum + other.sum, squares + other.squares, scaled + other.scaled};
    }
    FL_INLINE T finish(u64) const {
        if (count < 2 || !(fabs(sum) < infinity<T>())) return not_a_number<T>();
        const bool fits = fabs(squares) < infinity<T>();
        if (!fits && !(fabs(scaled) < infinity<T>())) return infinity<T>();
        const T drift = fits ? sum : sum * DOWN;
        const T variance = greatest((fits ? squares : scaled) - drift * (drift / count), T(0)) / (count - 1);
        return fits ? variance : variance * (UP * UP);
    }
    FL_INLINE Wide widen(u64) const { return {count, centre, sum, squares, scaled}; }
    template <class F> FL_INLINE Var map(F f) const { return {f(count), f(centre), f(sum), f(squares), f(scaled)}; }

    FL_INLINE void move_to(T target) {
        const T shift = centre - target, factor = 2 * sum + count * shift;
        squares += shift * factor;
        scaled += shift * (DOWN * DOWN) * factor;
        sum += count * shift;
    }
};

// The position of the first NaN, else of the extreme cell. Position 0 is the empty state. Steps come in
// ascending order and count columns within a run; `widen` adds the column at which the run starts.
template <class T, bool GREATEST, bool LAST> struct Index {
    using Wide = Index<double, GREATEST, LAST>;
    static constexpr bool COMMUTES = true;
    T value = 0, position = 0;

    FL_INLINE bool yields_to(T later) const {
        const bool beaten = GREATEST ? later > value : later < value;
        return position == 0 || (value == value && (later != later || beaten || (LAST && later == value)));
    }
    FL_INLINE void step(T cell, int column) {
        if (yields_to(cell)) *this = {cell, T(column + 1)};
    }
    FL_INLINE void merge(Index other) {
        const Index early = other.position < position ? other : *this;
        const Index late = other.position < position ? *this : other;
        *this = early.yields_to(late.value) ? late : early;
    }
    FL_INLINE T finish(u64) const { return position; }
    FL_INLINE Wide widen(u64 first) const { return {value, position == 0 ? 0.0 : double(position) + double(first)}; }
    template <class F> FL_INLINE Index map(F f) const { return {f(value), f(position)}; }
};

template <class T> using IndexMin = Index<T, false, false>;
template <class T> using IndexMax = Index<T, true, false>;
template <class T> using LastIndexMin = Index<T, false, true>;
template <class T> using LastIndexMax = Index<T, true, true>;

}  // namespace fl
