// The pattern of a product of two sparse matrices. Each of its rows is the union of some rows of the right operand.
// Each kernel runs twice: without `columns` it writes the lengths of its rows to `starts`, and with them it lists them.
using fl::Indices;
#define ANALYSIS FL_KERNEL(fl::ANALYSIS_THREADS, 4)
#define OPERANDS Indices left_starts, Indices left, Indices right_starts, Indices right, u64 rows, u64 cols

// Rows of up to 64, 256 and 1024 terms have the classes 0 to 2, and are sorted. The others are marked in a bitmap.
constexpr int MARKED = 3, MOST_SORTED = 1024;

// Gives each row its class, and sets a word of `counts` for each class that occurs.
ANALYSIS fuselage_classify_rows(OPERANDS, unsigned char* classes, u64* counts) {
    unsigned seen = 0;
    FL_EACH(row, rows) {
        const u64 start = left_starts[row], end = left_starts[row + 1];
        u64 terms = end - start > MOST_SORTED || cols > ~0u ? MOST_SORTED + 1 : 0;
        for (u64 entry = start; entry < end && terms <= MOST_SORTED; ++entry) {
            terms += right_starts[left[entry] + 1] - right_starts[left[entry]];
        }
        classes[row] = (terms > 64) + (terms > 256) + (terms > MOST_SORTED);
        seen |= 1 << classes[row];
    }
    for (int kind = 0; kind <= MARKED; ++kind) fl::raise_to(counts + kind, seen >> kind & 1);
}

// A place in shared memory, such that neither neighbouring items nor neighbouring runs of them share a bank.
FL_INLINE int skewed(int at) { return at + at / 32; }

// Orders each of a lane's items with the one that is `MASK` away, for MASK and each of its halves.
template <int MASK, int EACH> FL_INLINE void merge_in_lane(unsigned (&items)[EACH], int flip = MASK) {
    if constexpr (MASK > 0) {
        FL_FOR(i, EACH) if (!(i & MASK)) {
            const unsigned a = items[i], b = items[i ^ flip];
            items[i] = fl::lesser(a, b), items[i ^ flip] = fl::greater(a, b);
        }
        merge_in_lane<MASK / 2>(items);
    }
}

template <int SIZE, int EACH> FL_INLINE void sort_in_lane(unsigned (&items)[EACH]) {
    if constexpr (SIZE > 1) {
        sort_in_lane<SIZE / 2>(items);
        merge_in_lane<SIZE / 2>(items, SIZE - 1);
    }
}

// A bitonic sort of the items of a group of LANES. The first lane gets the least.
template <int LANES, int EACH> FL_INLINE void sort_in_group(unsigned (&items)[EACH]) {
    const auto keep = [](bool upper, unsigned a, unsigned b) { return upper ? fl::greater(a, b) : fl::lesser(a, b); };
    sort_in_lane<EACH>(items);
#pragma unroll 1
    for (int span = 2; span <= LANES; span *= 2) {
        FL_FOR(i, EACH / 2) {
            const unsigned a = fl::exchange(items[EACH - 1 - i], span - 1), b = fl::exchange(items[i], span - 1);
            items[i] = keep(threadIdx.x & span / 2, items[i], a);
            items[EACH - 1 - i] = keep(threadIdx.x & span / 2, items[EACH - 1 - i], b);
        }
#pragma unroll 1
        for (int mask = span / 4; mask > 0; mask /= 2) {
            FL_FOR(i, EACH) items[i] = keep(threadIdx.x & mask, items[i], fl::exchange(items[i], mask));
        }
        merge_in_lane<EACH / 2>(items);
    }
}

// A group of LANES takes a row of up to LANES * EACH terms, sorts their columns in registers, and drops the repeats.
template <int KIND, int LANES, int EACH>
FL_INLINE void sort_rows(OPERANDS, const unsigned char* classes, Indices starts, Indices columns) {
    constexpr int GROUPS = fl::ANALYSIS_THREADS / LANES;
    constexpr unsigned NONE = ~0u;
    const int lane = threadIdx.x % LANES, group = threadIdx.x / LANES;
    unsigned* const shared = (unsigned*)fl::shared_memory() + skewed(group * LANES * EACH);
    for (u64 first = u64(blockIdx.x) * GROUPS; first < rows; first += u64(gridDim.x) * GROUPS) {
        const u64 row = first + group;
        const bool live = row < rows && classes[row] == KIND;
        if (!fl::any_lane(live)) continue;
        const u64 end = live ? left_starts[row + 1] : 0;
        int terms = 0, more;
        for (u64 entry = (live ? left_starts[row] : 0) + lane; fl::any_lane(entry < end); entry += LANES) {
            const u64 start = entry < end ? right_starts[left[entry]] : 0;
            const int length = entry < end ? int(right_starts[left[entry] + 1] - start) : 0;
            const int place = terms + fl::sum_before<LANES>(length, more);
#pragma unroll 4
            for (int k = 0; k < length; ++k) shared[skewed(place + k)] = unsigned(right[start + k]);
            terms += more;
        }
        fl::sync_warp();
        unsigned items[EACH];
        FL_FOR(i, EACH) items[i] = i * LANES + lane < terms ? shared[skewed(i * LANES + lane)] : NONE;
        sort_in_group<LANES>(items);

        const unsigned before = fl::read_lane(items[EACH - 1], (threadIdx.x + 31) % 32);
        const auto is_new = [&](int i) { return items[i] != NONE && (i > 0 ? items[i] != items[i - 1] : lane == 0 || items[0] != before); };
        int own = 0, length;
        FL_FOR(i, EACH) own += is_new(i);
        int place = fl::sum_before<LANES>(own, length);
        fl::sync_warp();
        if (!columns) {
            if (live && lane == 0) starts.set(row, length);
            continue;
        }
        FL_FOR(i, EACH) if (is_new(i)) shared[skewed(place++)] = items[i];
        fl::sync_warp();
        const u64 start = live ? starts[row] : 0;
        for (int k = lane; k < length; k += LANES) columns.set(start + k, shared[skewed(k)]);
        fl::sync_warp();
    }
}

#define SORTING(name, kind, lanes, each)                                                                  \
    ANALYSIS name(OPERANDS, const unsigned char* classes, Indices starts, Indices columns) {              \
        sort_rows<kind, lanes, each>(left_starts, left, right_starts, right, rows, cols, classes, starts, columns); \
    }
SORTING(fuselage_sort_short_rows, 0, 8, 8)
SORTING(fuselage_sort_middle_rows, 1, 32, 8)
SORTING(fuselage_sort_long_rows, 2, 32, 32)

FL_INLINE int lowest_bit(unsigned bits) { return fl::count_bits(~bits & (bits - 1)); }

constexpr int MARKING_THREADS = {{ mark_rows_threads }}, MOST_WORDS = {{ mark_words }};

struct Marks {
    fl::Ranges<MARKING_THREADS> parts;
    u64 nexts[MARKING_THREADS / 32];
    unsigned bitmap[MOST_WORDS * MARKING_THREADS / 32 * 33];
};

// A block marks a row's columns in a bitmap, one window of columns after the other, and gives their number. Each thread
// reads so many neighbouring `words`, and leaves them 0. With `columns`, it lists the row from the position `first`.
FL_INLINE u64 mark_row(OPERANDS, u64 row, int words, Indices columns, u64 first) {
    constexpr int THREADS = MARKING_THREADS;
    Marks& marks = *(Marks*)fl::shared_memory();
    const int lane = threadIdx.x % 32, own_words = threadIdx.x * words;
    const u64 row_start = left_starts[row], row_end = left_starts[row + 1], window = u64(words) * 32 * THREADS;
    if (!columns && row_end - row_start == 1) return right_starts[left[row_start] + 1] - right_starts[left[row_start]];
    u64 length = 0;
    for (u64 low = 0; low < cols;) {
        // The least column beyond the window.
        u64 next = cols;
        for (u64 entry = row_start + threadIdx.x; entry - threadIdx.x < row_end; entry += THREADS) {
            u64 start = 0, stop = 0;
            if (entry < row_end) {
                const u64 end = right_starts[left[entry] + 1];
                start = right_starts[left[entry]];
                if (low > 0) start = fl::first_at_least(right, start, end, low);
                stop = cols - low > window ? fl::first_at_least(right, start, end, low + window) : end;
                if (stop < end) next = fl::lesser(next, right[stop]);
            }
            marks.parts.deal(start, int(stop - start), [&](bool live, int, u64 at) {
                if (!live) return;
                const unsigned bit = unsigned(right[at] - low);
                fl::set_bits_atomically(marks.bitmap + skewed(bit / 32), 1u << bit % 32);
            });
        }
        for (int mask = 1; mask < 32; mask *= 2) next = fl::lesser(next, fl::exchange(next, mask));
        if (lane == 0) marks.nexts[threadIdx.x / 32] = next;
        fl::sync_block();

        int own = 0, total;
        unsigned marked_words = 0;
        for (int i = 0; i < words; ++i) {
            const unsigned word = marks.bitmap[skewed(own_words + i)];
            own += fl::count_bits(word), marked_words |= unsigned(word != 0) << i;
        }
        u64 place = first + length + fl::sum_before_in_block<THREADS>(own, marks.parts.totals, total);
        for (; marked_words; marked_words &= marked_words - 1) {
            const int at = own_words + lowest_bit(marked_words);
            for (unsigned word = marks.bitmap[skewed(at)]; columns && word; word &= word - 1) columns.set(place++, low + 32 * at + lowest_bit(word));
            marks.bitmap[skewed(at)] = 0;
        }
        length += total, low = marks.nexts[lane % (THREADS / 32)];
        for (int mask = 1; mask < 32; mask *= 2) low = fl::lesser(low, fl::exchange(low, mask));
        fl::sync_block();
    }
    return length;
}

FL_KERNEL(MARKING_THREADS, 1) fuselage_mark_rows(OPERANDS, const unsigned char* classes, Indices starts, Indices columns) {
    const int words = int(fl::lesser((cols + 32 * MARKING_THREADS - 1) / (32 * MARKING_THREADS), u64(MOST_WORDS)));
    for (int i = 0; i < words; ++i) ((Marks*)fl::shared_memory())->bitmap[skewed(threadIdx.x * words + i)] = 0;
    // Each warp looks at the classes of the same 32 rows.
    for (u64 first = blockIdx.x; first < rows; first += 32ull * gridDim.x) {
        const auto row_of = [&](u64 lane) { return first + lane * gridDim.x; };
        fl::each_lane_where(row_of(threadIdx.x % 32) < rows && classes[row_of(threadIdx.x % 32)] == MARKED, [&](int lane) {
            const u64 row = row_of(lane);
            const u64 length = mark_row(left_starts, left, right_starts, right, rows, cols, row, words, columns, columns ? starts[row] : 0);
            if (!columns && threadIdx.x == 0) starts.set(row, length);
        });
    }
}
