// Quantiles by radix select. From the greatest digit of the keys down, a pass counts the digits of the keys that
// start with those found so far, and the counts tell the next one. Nothing is moved, so a pass is one read.
#pragma once
#include "faults.cuh"
#include "keys.cuh"

namespace fl {

// The cells that quantiles are taken of: for each query a column of `count`, or for all queries the same cells.
template <class T> struct Sample {
    const T* first;
    u64 count, down, across;
    u64 run, run_step;  // unless `run` is 0, the cells lie in runs of this length, which start `run_step` apart

    FL_INLINE T at(u64 cell, u64 query) const {
        return first[query * across + (run ? cell / run * run_step + cell % run * down : cell * down)];
    }
};

// What is asked, and where the answers go.
template <class T> struct Queries {
    const T* probabilities;  // null for medians
    u64 count, stride;
    bool skips_nan;
    T* results;
    u64 result_stride;
    FaultRecord* faults;
    u64 fault;

    // The position, from 0, of a quantile among so many numbers. NaN if there is none.
    FL_INLINE double position(u64 query, u64 numbers, u64 cells) const {
        const double p = probabilities ? probabilities[query * stride] : 0.5;
        const bool fits = p >= 0 && p <= 1;
        if (!fits) raise(faults, fault, p);
        return fits && numbers > 0 && (skips_nan || numbers == cells) ? double(numbers - 1) * p : not_a_number<double>();
    }

    // R's type 7, from the keys on both sides of the position.
    FL_INLINE void answer(u64 query, double position, KeyOf<T> low, KeyOf<T> high) const {
        const double share = position - floor(position), below = number_of(low), above = number_of(high);
        const bool is_exact = share == 0 || (low == high && share == share);
        results[query * result_stride] = T(is_exact ? below : (1 - share) * below + share * above);
    }

    // Answers a query from all keys in order.
    FL_INLINE void look_up(u64 query, const KeyOf<T>* sorted, u64 cells) const {
        u64 numbers = 0;
        for (u64 end = cells; numbers < end;) {
            const u64 middle = (numbers + end) / 2;
            if (sorted[middle] == ~KeyOf<T>(0)) end = middle;
            else numbers = middle + 1;
        }
        const double at = position(query, numbers, cells);
        const u64 low = at == at ? u64(at) : 0;
        answer(query, at, sorted[low], sorted[lesser(low + 1, cells - 1)]);
    }
};

template <class T, int THREADS> struct Select {
    using Key = KeyOf<T>;
    // The first pass counts NaN in a bin of its own.
    static constexpr int PASSES = 8 * sizeof(T) / DIGIT_BITS, BINS = DIGITS + 1, BATCH = 64 / sizeof(T);

    struct Progress {
        double position;
        u64 prefix;  // the digits so far, in their places
        u64 rank;    // among the keys that start with them
    };

    // What the blocks that share a query leave for the next launch. It starts as zeros.
    struct Shared {
        Progress progress[PASSES];
        u64 beyond;  // the complement of the least key after all that start with the last pass's digits
        unsigned counts[PASSES][BINS];
    };

    // The digit of the key with this rank, or DIGITS if there is none. `rank` becomes that among the keys with this digit.
    static FL_INLINE int digit_at(const unsigned* counts, int width, u64& rank) {
        unsigned total = 0, below = 0;
        int digit = 0;
#pragma unroll 8
        for (int bin = 0; bin < DIGITS; ++bin) {
            total += counts[bin * width];
            if (total <= unsigned(rank)) below = total, digit = bin + 1;
        }
        rank -= below;
        return digit;
    }

    // Counts a thread's cells for one pass, and gives the least key after those that it counts.
    static FL_INLINE Key count(Sample<T> sample, u64 query, u64 cell, int step, u64 leap, int pass, Key prefix, unsigned* counts, int width) {
        const int shift = DIGIT_BITS * (PASSES - 1 - pass);
        const Key known = ~Key(0) << shift << DIGIT_BITS;
        const int nan_bin = pass == 0 ? DIGITS : DIGITS - 1;
        Key beyond = ~Key(0);
        const auto take = [&](T number) {
            const Key key = key_of(number);
            if ((key & known) == prefix) count_atomically(counts + (number != number ? nan_bin : int(key >> shift) & (DIGITS - 1)) * width, 1u);
            if ((key & known) > prefix) beyond = lesser(beyond, key);
        };
        for (; cell < sample.count; cell += leap) {
            if (sample.run == 0 && cell + (BATCH - 1) * step < sample.count) {
                const T* const from = sample.first + query * sample.across + cell * sample.down;
                T numbers[BATCH];
                FL_FOR(i, BATCH) numbers[i] = from[i * step * sample.down];
                FL_FOR(i, BATCH) take(numbers[i]);
            } else {
#pragma unroll 1
                for (int i = 0; i < BATCH && cell + i * step < sample.count; ++i) take(sample.at(cell + i * step, query));
            }
        }
        return beyond;
    }

    // A block works on `width` queries. If it has them to itself, `shared` is null and one launch does all. Otherwise
    // `sharers` blocks do one pass in each launch, and a last launch with `pass` = PASSES gives the answers.
    static FL_INLINE void run(Sample<T> sample, Queries<T> queries, int width, unsigned sharers, int pass, Shared* shared) {
        Key* const keys = (Key*)shared_memory();
        const int thread = threadIdx.x, parts = THREADS / width, part = thread / width, slot = thread % width;
        unsigned* const counts = (unsigned*)(keys + THREADS) + slot;
        const unsigned sharer = blockIdx.x % sharers;
        const u64 query = u64(blockIdx.x / sharers) * width + slot;
        const bool live = part < parts && query < queries.count, leads = live && part == 0;
        Shared* const own = shared && live ? shared + query : nullptr;

        Progress progress{};
        Key beyond = ~Key(0);
        if (own && pass > 0) {
            for (int bin = part; bin < BINS; bin += parts) counts[bin * width] = own->counts[pass - 1][bin];
            progress = own->progress[pass - 1];
            if (pass == PASSES) beyond = Key(~own->beyond);
        }
        for (;; ++pass) {
            sync_block();
            if (leads && pass == 1) {
                progress.position = queries.position(query, sample.count - counts[DIGITS * width], sample.count);
                progress.rank = progress.position == progress.position ? u64(progress.position) : 0;
            }
            if (leads && pass > 0) {
                const u64 prefix = progress.prefix;
                u64 next_rank = progress.rank + 1;
                progress.prefix |= u64(digit_at(counts, width, progress.rank) % DIGITS) << DIGIT_BITS * (PASSES - pass);
                if (pass == PASSES) {
                    const int next = digit_at(counts, width, next_rank);
                    queries.answer(query, progress.position, Key(progress.prefix), next < DIGITS ? Key(prefix | next) : beyond);
                }
            }
            if (pass == PASSES) break;
            if (leads && own && sharer == 0) own->progress[pass] = progress;
            if (leads) keys[slot] = Key(progress.prefix);
            sync_block();
            const Key prefix = live ? keys[slot] : 0;
            if (live) for (int bin = part; bin < BINS; bin += parts) counts[bin * width] = 0;
            sync_block();
            const u64 first = u64(sharer) * BATCH * parts + part, leap = u64(sharers) * BATCH * parts;
            if (live) keys[thread] = count(sample, query, first, parts, leap, pass, prefix, counts, width);
            sync_block();
            if (leads && pass == PASSES - 1) {
                for (int other = 0; other < parts; ++other) beyond = lesser(beyond, keys[other * width + slot]);
                if (own) maximize_atomically(&own->beyond, u64(Key(~beyond)));
            }
            for (int bin = part; own && bin < BINS; bin += parts) {
                if (counts[bin * width] > 0) count_atomically(&own->counts[pass][bin], counts[bin * width]);
            }
            if (shared) break;
        }
    }
};

}  // namespace fl
