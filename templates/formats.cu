// Converts sparse matrices to their second formats. `counts` are words that start as 0 and go back to the host.
using fl::Indices;
#define ANALYSIS FL_KERNEL(fl::ANALYSIS_THREADS, 4)

// Puts 1 plus the offset of each entry's diagonal into a hash table of `1 << bits` words, and counts the distinct ones.
// It gives up once there are more than `most`.
ANALYSIS fuselage_find_diagonals(Indices starts, Indices columns, u64 rows, u64 entries, u64 most, u64 bits, u64* table, u64* counts) {
    bool has_given_up = false;
    fl::each_entry(starts, rows, entries, [&](u64 row, u64 entry) {
        if (has_given_up) return;
        const u64 key = columns[entry] + (rows - row);
        for (u64 slot = key * 0x9e3779b97f4a7c15ull >> (64 - bits); table[slot] != key; slot = (slot + 1) % (1ull << bits)) {
            has_given_up = *(const volatile u64*)counts > most;
            if (has_given_up) return;
            const u64 old = fl::claim_atomically(table + slot, key);
            if (old == 0) fl::count_atomically(counts, 1ull);
            if (old == 0 || old == key) return;
        }
    });
}

ANALYSIS fuselage_fill_banded(Indices starts, Indices columns, u64 rows, const u64* offsets, u64 diagonals, u64 bytes, u64 source,
                              u64 target) {
    fl::with_items(bytes, source, target, [&](auto values, auto cells) {
        FL_EACH(row, rows) {
            u64 entry = starts[row];
            for (u64 diagonal = 0, end = starts[row + 1]; diagonal < diagonals; ++diagonal) {
                const bool is_stored = entry < end && columns[entry] + (rows - 1 - row) == offsets[diagonal];
                cells[diagonal * rows + row] = is_stored ? values[entry++] : 0;
            }
        }
    });
}

// The entries of a row that its slot holds.
FL_INLINE u64 slot_length(Indices starts, u64 row) {
    const u64 length = starts[row + 1] - starts[row];
    return length > fl::PIECE ? 0 : length;
}

// Keys that sort the rows of each window from the longest to the shortest.
ANALYSIS fuselage_slot_keys(Indices starts, u64 rows, u64 sigma, Indices keys) {
    FL_EACH(row, rows) keys.set(row, row / sigma * (fl::PIECE + 1) + (fl::PIECE - slot_length(starts, row)));
}

ANALYSIS fuselage_slot_lengths(Indices starts, Indices order, u64 rows, Indices lengths) {
    FL_EACH(slot, rows) lengths.set(slot, slot_length(starts, order[slot]));
}

// The cells of each chunk. It counts the longest rows of all chunks, and the entries of all slots.
ANALYSIS fuselage_size_chunks(Indices lengths, u64 rows, u64 chunk, Indices sizes, u64* counts) {
    u64 depths = 0, entries = 0;
    FL_EACH(index, (rows + chunk - 1) / chunk) {
        u64 longest = 0;
        for (u64 slot = index * chunk; slot < fl::lesser((index + 1) * chunk, rows); ++slot) {
            longest = fl::greater(longest, lengths[slot]);
            entries += lengths[slot];
        }
        sizes.set(index, longest * chunk);
        depths += longest;
    }
    fl::add_to(counts, depths);
    fl::add_to(counts + 1, entries);
}

// Puts an item for each entry into its cell, and 0 into the others.
ANALYSIS fuselage_fill_sell(Indices starts, Indices chunks, Indices order, Indices lengths, u64 rows, u64 chunk, u64 bytes,
                            u64 source, u64 target) {
    fl::with_items(bytes, source, target, [&](auto items, auto cells) {
        FL_EACH(slot, (rows + chunk - 1) / chunk * chunk) {
            const u64 first = slot < rows ? starts[order[slot]] : 0, length = slot < rows ? lengths[slot] : 0;
            u64 cell = chunks[slot / chunk] + slot % chunk;
            for (u64 k = 0, end = chunks[slot / chunk + 1]; cell < end; ++k, cell += chunk) cells[cell] = k < length ? items[first + k] : 0;
        }
    });
}

// Puts each entry's value into its cell. The others are 0 already.
ANALYSIS fuselage_fill_bcsr(Indices starts, Indices columns, u64 rows, u64 entries, Indices block_starts, Indices block_columns,
                            u64 height, u64 width, u64 bytes, u64 source, u64 target) {
    fl::with_items(bytes, source, target, [&](auto values, auto cells) {
        fl::each_entry(starts, rows, entries, [&](u64 row, u64 entry) {
            const u64 column = columns[entry], first = block_starts[row / height], end = block_starts[row / height + 1];
            const u64 block = fl::first_at_least(block_columns, first, end, column / width);
            cells[(block * height + row % height) * width + column % width] = values[entry];
        });
    });
}
