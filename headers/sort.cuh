// A stable radix sort of keys with a payload, from the least digit up. For each digit, `count` leaves the counts of
// each tile in a row of a matrix, the scan adds up its columns, and `scatter` moves each tile's keys to their places.
#pragma once
#include "keys.cuh"

namespace fl {

// The keys that a pass reads, and the bits that it sorts them by.
template <class Key> struct SortInput {
    const Key* keys;
    u64 stride;
    bool numbers;             // whether they are floating-point numbers, which stand for their keys
    const unsigned* payload;  // null for each key's position, from 0
    unsigned count;
    int shift;
    Key mask;

    FL_INLINE Key decode(Key raw) const { return numbers ? key_of(same_bits<RealOf<Key>>(raw)) : raw; }
    FL_INLINE Key digit(Key key) const { return key >> shift & mask; }

    // The keys at `first`, `first + STEP` and so on. Those past the end are the greatest.
    template <int STEP, int ITEMS> FL_INLINE void load(Key (&own)[ITEMS], u64 first) const {
        const Key* const from = keys + first * stride;
        if (stride == 1 && first + (ITEMS - 1) * STEP < count) {
            FL_FOR(i, ITEMS) own[i] = from[i * STEP];
        } else {
            FL_FOR(i, ITEMS) own[i] = first + i * STEP < count ? from[i * STEP * stride] : ~Key(0);
        }
        // All bits set are a NaN, whose key is the same.
        if (numbers) FL_FOR(i, ITEMS) own[i] = decode(own[i]);
    }
};

// Where a pass puts its results. Either array may be null.
template <class Key> struct SortOutput {
    Key* keys;
    void* payload;
    int position_bytes;  // 4 or 8 if the payloads are written as floats or doubles, counted from 1; else 0
    u64 position_stride;

    FL_INLINE void put_payload(unsigned at, unsigned value) const {
        if (position_bytes == 0) ((unsigned*)payload)[at] = value;
        else if (position_bytes == 4) ((float*)payload)[at * position_stride] = float(value + 1);
        else ((double*)payload)[at * position_stride] = double(value + 1);
    }
};

// Sorts a few keys in one launch, by all of their bits at once. A warp counts the keys that go before its own.
template <class Key, int THREADS> FL_INLINE void sort_by_counting(SortInput<Key> in, SortOutput<Key> out) {
    const unsigned own = blockIdx.x * (THREADS / 32) + threadIdx.x / 32, lane = threadIdx.x % 32;
    if (own < in.count) {
        const Key key = in.decode(in.keys[own * in.stride]), mine = in.digit(key);
        unsigned before = 0;
#pragma unroll 4
        for (unsigned other = lane; other < in.count; other += 32) {
            const Key theirs = in.digit(in.decode(in.keys[other * in.stride]));
            before += theirs < mine || (theirs == mine && other < own);
        }
        FL_FOR(step, 5) before += exchange(before, 1 << step);
        if (lane == 0 && out.keys) out.keys[before] = key;
        if (lane == 0 && out.payload) out.put_payload(before, in.payload ? in.payload[own] : own);
    }
    sync_block();
}

template <class Key, int THREADS, int ITEMS> struct RadixPass {
    static constexpr int WARPS = THREADS / 32, TILE = THREADS * ITEMS;
    static_assert(THREADS >= DIGITS, "a thread looks after each digit");

    static FL_INLINE void count(SortInput<Key> in, unsigned* counts) {
        unsigned* const own = (unsigned*)shared_memory();
        const unsigned thread = threadIdx.x, digits = unsigned(in.mask) + 1;
        Key keys[ITEMS];
        in.template load<THREADS>(keys, u64(blockIdx.x) * TILE + thread);
        if (thread < DIGITS) own[thread] = 0;
        sync_block();
        FL_FOR(i, ITEMS) count_atomically(own + in.digit(keys[i]), 1u);
        sync_block();
        // The keys past the end count towards the last digit, which no other digit's place depends on.
        if (thread < digits) counts[u64(blockIdx.x) * digits + thread] = own[thread];
    }

    // The sum of what the threads before this one give.
    static FL_INLINE u64 sum_before(u64 own, u64* totals) {
        const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
        u64 sum = own;
        FL_FOR(step, 5) {
            const u64 other = read_lane(sum, (lane - (1 << step)) & 31);
            if (lane >= 1 << step) sum += other;
        }
        if (lane == 31) totals[warp] = sum;
        sync_block();
        FL_FOR(other, DIGITS / 32) if (other < warp) sum += totals[other];
        return sum - own;
    }

    // `counts` has the running totals of `count`, down to and including each tile.
    static FL_INLINE void scatter(SortInput<Key> in, SortOutput<Key> out, const unsigned* counts) {
        u64* const totals = (u64*)shared_memory();
        unsigned* const shifts = (unsigned*)(totals + WARPS);
        Key* const sorted = (Key*)(shifts + DIGITS);
        unsigned* const payloads = (unsigned*)(sorted + TILE);
        // Each warp's count of each digit, and then its first place for that digit. It is done with before any payload comes.
        unsigned* const places = payloads;

        const unsigned thread = threadIdx.x, lane = thread % 32, digits = unsigned(in.mask) + 1;
        const u64 tile = u64(blockIdx.x) * TILE, first = tile + thread / 32 * 32 * ITEMS + lane;
        unsigned* const mine = places + thread / 32 * DIGITS;
        Key keys[ITEMS];
        in.template load<32>(keys, first);
        const unsigned in_all = thread < digits ? counts[u64(gridDim.x - 1) * digits + thread] : 0;
        const unsigned above = thread < digits && blockIdx.x > 0 ? counts[u64(blockIdx.x - 1) * digits + thread] : 0;

        FL_FOR(i, DIGITS / 32) mine[32 * i + lane] = 0;
        sync_warp();
        FL_FOR(i, ITEMS) count_atomically(mine + in.digit(keys[i]), 1u);
        sync_block();
        unsigned here = 0;
        if (thread < DIGITS) FL_FOR(warp, WARPS) here += places[warp * DIGITS + thread];
        const u64 before = sum_before(u64(in_all) << 32 | here, totals);
        if (thread < DIGITS) {
            unsigned place = unsigned(before);
            shifts[thread] = unsigned(before >> 32) + above - place;
            FL_FOR(warp, WARPS) {
                const unsigned count = places[warp * DIGITS + thread];
                places[warp * DIGITS + thread] = place;
                place += count;
            }
        }
        sync_block();

        // Of the lanes that have one digit, the last takes places for all.
        unsigned ranks[ITEMS];
        FL_FOR(i, ITEMS) {
            const unsigned digit = unsigned(in.digit(keys[i])), alike = matching_lanes<DIGIT_BITS>(digit);
            ranks[i] = mine[digit] + count_bits(alike & ((1u << lane) - 1));
            sync_warp();
            if (alike >> lane == 1) mine[digit] = ranks[i] + 1;
            sync_warp();
            sorted[ranks[i]] = keys[i];
        }
        const int count = int(lesser(in.count - tile, u64(TILE)));
        if (out.payload) {
            unsigned values[ITEMS];
            const int left = count - int(first - tile);
            FL_FOR(i, ITEMS) values[i] = in.payload && 32 * i < left ? in.payload[first + 32 * i] : unsigned(first) + 32 * i;
            sync_block();
            FL_FOR(i, ITEMS) payloads[ranks[i]] = values[i];
        }
        sync_block();
#pragma unroll 4
        for (int at = thread; at < count; at += THREADS) {
            const Key key = sorted[at];
            const unsigned to = shifts[in.digit(key)] + at;
            if (out.keys) out.keys[to] = key;
            if (out.payload) out.put_payload(to, payloads[at]);
        }
    }
};

}  // namespace fl
