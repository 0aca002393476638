// Functions of doubles for many of a lane's cells at once. The tensor cores share their pipeline with all other
// work on doubles, so these save operations there. One test of the cells' high words, which does not use that pipeline,
// sends extreme cells down a slower path.
#pragma once
#include "intrinsics.cuh"
#include "reduce.cuh"

namespace fl {

union DoubleWords {
    double value;
    struct { unsigned low, high; } words;
};

// The high word of `abs(x)`, read as a float. It grows with `x`, and is NaN from 2^1017 on and for NaN.
FL_INLINE float rough_size(double x) { return fabs(float_from_bits(DoubleWords{x}.words.high)); }

// `exp` in 11 operations, where the library takes 16, with an error of about one unit in the last place. For
// x = (32 n + j) ln 2 / 32 + r it is 2^n 2^(j / 32) e^r (Tang, 1989). Lane j of each warp holds 2^(j / 32).
struct Exponential {
    // With j taken off its high word in the place where `shifted` adds 32 n + j.
    DoubleWords power;

    FL_INLINE Exponential() {
        static constexpr double POWERS[WARP] = {
            0x1.0000000000000p0, 0x1.059b0d3158574p0, 0x1.0b5586cf9890fp0, 0x1.11301d0125b51p0,
            0x1.172b83c7d517bp0, 0x1.1d4873168b9aap0, 0x1.2387a6e756238p0, 0x1.29e9df51fdee1p0,
            0x1.306fe0a31b715p0, 0x1.371a7373aa9cbp0, 0x1.3dea64c123422p0, 0x1.44e086061892dp0,
            0x1.4bfdad5362a27p0, 0x1.5342b569d4f82p0, 0x1.5ab07dd485429p0, 0x1.6247eb03a5585p0,
            0x1.6a09e667f3bcdp0, 0x1.71f75e8ec5f74p0, 0x1.7a11473eb0187p0, 0x1.82589994cce13p0,
            0x1.8ace5422aa0dbp0, 0x1.93737b0cdc5e5p0, 0x1.9c49182a3f090p0, 0x1.a5503b23e255dp0,
            0x1.ae89f995ad3adp0, 0x1.b7f76f2fb5e47p0, 0x1.c199bdd85529cp0, 0x1.cb720dcef9069p0,
            0x1.d5818dcfba487p0, 0x1.dfc97337b9b5fp0, 0x1.ea4afa2a490dap0, 0x1.f50765b6e4540p0};
        power.value = POWERS[threadIdx.x % WARP];
        power.words.high -= threadIdx.x % WARP << 15;
    }

    // `exp(x)` times 2^-shift, which must be a normal number.
    FL_INLINE double shifted(double x, int shift) const {
        // This addition rounds to a whole number, and leaves it in the low word.
        const double rounded = fma(x, 0x1.71547652b82fep5, 0x1.8p52);
        const unsigned steps = DoubleWords{rounded}.words.low;
        const double whole = rounded - 0x1.8p52;
        const double r = fma(whole, -0x1.abc9e3b39803fp-61, fma(whole, -0x1.62e42fefa39efp-6, x));
        const double series = fma(fma(fma(fma(fma(1.0 / 720, r, 1.0 / 120), r, 1.0 / 24), r, 1.0 / 6), r, 0.5), r, 1.0);
        DoubleWords base{read_lane(power.value, steps % WARP)};
        base.words.high += (steps << 15) - (unsigned(shift) << 20);
        return fma(base.value * r, series, base.value);
    }

    // The last product rounds to 0, Inf or a subnormal number. Other results have the bits of `shifted(x, 0)`.
    FL_INLINE double of_any(double x) const {
        const bool negative = int(DoubleWords{x}.words.high) < 0;
        const double near = rough_size(x) < rough_size(1024) ? x : negative ? -1024 : 1024;
        const double result = shifted(near, negative ? -600 : 600) * (negative ? 0x1p-600 : 0x1p600);
        return x == x ? result : x;
    }

    // The exponentials of a lane's cells of a tile, or of their NEGATED values. The whole warp must call.
    template <bool NEGATED, int ROWS, int COUNT>
    FL_INLINE void apply(double (&results)[ROWS][COUNT], const double (&cells)[ROWS][COUNT]) const {
        bool extreme = false;
        FL_FOR(r, ROWS) FL_FOR(i, COUNT) extreme |= !(rough_size(cells[r][i]) < rough_size(640));
        if (any_lane(extreme)) {
            FL_FOR(r, ROWS) FL_FOR(i, COUNT) results[r][i] = of_any(NEGATED ? -cells[r][i] : cells[r][i]);
        } else {
            FL_FOR(r, ROWS) FL_FOR(i, COUNT) results[r][i] = shifted(NEGATED ? -cells[r][i] : cells[r][i], 0);
        }
    }
};

// Whether a quotient of such numbers, and each step towards it, stays in the normal range.
FL_INLINE bool is_moderate(double x) { return (rough_size(x) > rough_size(0x1p-500)) & (rough_size(x) < rough_size(0x1p500)); }

// The same for a dividend, which may also be 0, as most of a mask is. The quotient of -0 would lose its sign.
FL_INLINE bool is_moderate_or_zero(double x) { return is_moderate(x) | ((DoubleWords{x}.words.high | DoubleWords{x}.words.low) == 0); }

// The correctly rounded quotient of moderate numbers. With the correctly rounded reciprocal, one step of correction is
// enough (Brisebarre, Muller and Raina, 2004).
FL_INLINE double quotient(double cell, double divisor, double reciprocal) {
    const double guess = cell * reciprocal;
    return fma(fma(-divisor, guess, cell), reciprocal, guess);
}

// The quotients of cells by one divisor, in three operations each.
template <int COUNT> FL_INLINE void divide(double (&results)[COUNT], const double (&cells)[COUNT], double divisor) {
    bool moderate = is_moderate(divisor);
    FL_FOR(i, COUNT) moderate &= is_moderate_or_zero(cells[i]);
    if (!moderate) {
        FL_FOR(i, COUNT) results[i] = cells[i] / divisor;
        return;
    }
    const double reciprocal = 1 / divisor;
    FL_FOR(i, COUNT) results[i] = quotient(cells[i], divisor, reciprocal);
}

// The quotients of a lane's cells of two tiles. The compiler's division has a branch for each, so they cannot overlap.
template <int ROWS, int COUNT>
FL_INLINE void divide(double (&results)[ROWS][COUNT], const double (&cells)[ROWS][COUNT], const double (&divisors)[ROWS][COUNT]) {
    bool moderate = true;
    FL_FOR(r, ROWS) FL_FOR(i, COUNT) moderate &= is_moderate(divisors[r][i]) & is_moderate_or_zero(cells[r][i]);
    if (!moderate) {
        FL_FOR(r, ROWS) FL_FOR(i, COUNT) results[r][i] = cells[r][i] / divisors[r][i];
        return;
    }
    FL_FOR(r, ROWS) FL_FOR(i, COUNT) {
        const double divisor = divisors[r][i];
        // Newton's steps cannot leave a power of two, which is the wrong answer for a divisor whose bits are all ones.
        DoubleWords start{rough_reciprocal(divisor)};
        start.words.low = 1;
        const double error = fma(-divisor, start.value, 1.0), close = fma(start.value, fma(error, error, error), start.value);
        results[r][i] = quotient(cells[r][i], divisor, fma(close, fma(-divisor, close, 1.0), close));
    }
}

}  // namespace fl
