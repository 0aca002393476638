// The K best cells of a row for a large K, by a block that sweeps along the row.
//
// Cells that beat the bar go into a list in any order. When it is nearly full it is sorted and cut down to K, and the
// last of those sets the bar. NaN beats every number, and of equal cells the earlier one wins.
#pragma once
#include "grid.cuh"
#include "numbers.cuh"

namespace fl {

// The list is cut down when it has more than LIMIT entries.
template <class T, unsigned K, unsigned LIMIT, bool GREATEST, int THREADS> struct Shortlist {
    struct alignas(16) Entry {
        T value;
        u64 position;
    };
    Entry* entries;
    unsigned* count = (unsigned*)shared_memory();
    // NaN lets every cell in.
    T bar = not_a_number<T>();

    // The whole block must make each call.
    FL_INLINE explicit Shortlist(unsigned char* memory) : entries((Entry*)memory) {
        sync_block();
        if (threadIdx.x == 0) *count = 0;
        sync_block();
    }

    static FL_INLINE bool precedes(Entry a, Entry b) {
        const bool tied = a.value == b.value || (a.value != a.value && b.value != b.value);
        return tied ? a.position < b.position : a.value != a.value || (GREATEST ? a.value > b.value : a.value < b.value);
    }

    // Takes in the cells of a span that starts at column `first`.
    template <int COUNT, class Layout> FL_INLINE void add(const T (&cells)[COUNT], Layout layout, u64 first) {
        FL_FOR(i, COUNT) {
            if (layout.holds(i) && (GREATEST ? !(cells[i] <= bar) : !(cells[i] >= bar))) {
                entries[count_atomically(count, 1u)] = {cells[i], first + layout.column(i) + 1};
            }
        }
        sync_block();
        const unsigned listed = *count;
        sync_block();
        if (listed <= LIMIT) return;
        sort(listed);
        bar = entries[K - 1].value;
        if (threadIdx.x == 0) *count = K;
        sync_block();
    }

    // A bitonic network in which every pair is put in ascending order, so entries past the end need not exist.
    FL_INLINE void sort(unsigned listed) const {
        for (unsigned sorted = 1; sorted < listed; sorted *= 2) {
            for (unsigned gap = sorted; gap > 0; gap /= 2) {
                for (unsigned pair = threadIdx.x;; pair += THREADS) {
                    const unsigned low = 2 * pair - (pair & (gap - 1)), high = low ^ (gap == sorted ? 2 * gap - 1 : gap);
                    if (low >= listed) break;
                    if (high >= listed) continue;
                    const Entry a = entries[low], b = entries[high];
                    if (precedes(b, a)) entries[low] = b, entries[high] = a;
                }
                sync_block();
            }
        }
    }

    FL_INLINE void finish() const { sort(*count); }

    template <bool POSITIONS> FL_INLINE void put(T* row, u64 stride) const {
        for (unsigned rank = threadIdx.x; rank < K; rank += THREADS) {
            row[rank * stride] = POSITIONS ? T(entries[rank].position) : entries[rank].value;
        }
    }
};

}  // namespace fl
