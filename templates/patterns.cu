// Checks sparse patterns, and derives them from each other. `counts` are words that start as 0 and go back to the host.
using fl::Indices;
#define ANALYSIS FL_KERNEL(fl::ANALYSIS_THREADS, 4)

// Counts the entries, the longest row and the pieces. `sizes` has each row's start if `are_starts`, or else its length.
ANALYSIS fuselage_measure(Indices sizes, u64 rows, u64 are_starts, u64* counts) {
    u64 entries = 0, longest = 0, pieces = 0;
    FL_EACH(row, rows) {
        const u64 length = are_starts ? sizes[row + 1] - sizes[row] : sizes[row];
        entries += length;
        longest = fl::greater(longest, length);
        if (length > fl::PIECE) pieces += (length + fl::PIECE - 1) / fl::PIECE;
    }
    fl::add_to(counts, entries);
    fl::raise_to(counts + 1, longest);
    fl::add_to(counts + 2, pieces);
}

// Counts the faults of a caller's arrays, the entries whose column is not above the one before, and those of them
// that start a row. If all do, the rows are sorted.
ANALYSIS fuselage_check(Indices starts, Indices columns, u64 rows, u64 cols, u64 entries, u64* counts) {
    u64 faults = starts[0] != 0 || starts[rows] != entries, falls = 0, at_starts = 0;
    FL_EACH(row, rows) {
        const u64 start = starts[row], end = starts[row + 1];
        if (start > end || end > entries) ++faults;
        else if (start > 0 && start < end) at_starts += columns[start] <= columns[start - 1];
    }
    FL_EACH(entry, entries) {
        const u64 column = columns[entry];
        faults += column >= cols;
        falls += entry > 0 && column <= columns[entry - 1];
    }
    fl::add_to(counts, faults);
    fl::add_to(counts + 1, falls);
    fl::add_to(counts + 2, at_starts);
}

// Lists the pieces of long rows in any order, each with its first column as a key.
ANALYSIS fuselage_list_pieces(Indices starts, Indices columns, u64 rows, u64* pieces, Indices keys, u64* listed) {
    FL_EACH(row, rows) {
        const u64 start = starts[row], length = starts[row + 1] - start, count = (length + fl::PIECE - 1) / fl::PIECE;
        if (count < 2) continue;
        const u64 first = fl::count_atomically(listed, count);
        for (u64 piece = 0; piece < count; ++piece) {
            pieces[2 * (first + piece)] = row;
            pieces[2 * (first + piece) + 1] = piece;
            keys.set(first + piece, columns[start + piece * fl::PIECE]);
        }
    }
}

// Takes `width` items of so many `bytes` from each of `count` positions.
ANALYSIS fuselage_gather(Indices positions, u64 count, u64 width, u64 bytes, u64 source, u64 target) {
    fl::with_items(bytes, source, target, [&](auto from, auto to) {
        if (width == 1) FL_EACH(at, count) to[at] = from[positions[at]];
        else FL_EACH(at, count * width) to[at] = from[positions[at / width] * width + at % width];
    });
}

// Copies an array of indices to one of either width. Without a source, it counts from 0.
ANALYSIS fuselage_copy_indices(Indices from, u64 count, Indices to) {
    FL_EACH(at, count) to.set(at, from ? from[at] : at);
}

// A key for each entry: `row / height * pitch + column / width`. Without columns, that is its row.
ANALYSIS fuselage_entry_keys(Indices starts, Indices columns, u64 rows, u64 entries, u64 height, u64 width, u64 pitch, Indices keys) {
    fl::each_entry(starts, rows, entries, [&](u64 row, u64 entry) {
        if (!columns) keys.set(entry, row);
        else if (height == 1 && width == 1) keys.set(entry, row * pitch + columns[entry]);
        else keys.set(entry, row / height * pitch + columns[entry] / width);
    });
}

// The key `row * cols + column` of each triplet. It counts those that are out of range.
ANALYSIS fuselage_triplet_keys(Indices down, Indices across, u64 count, u64 rows, u64 cols, Indices keys, u64* counts) {
    u64 faults = 0;
    FL_EACH(at, count) {
        faults += down[at] >= rows || across[at] >= cols;
        keys.set(at, down[at] * cols + across[at]);
    }
    fl::add_to(counts, faults);
}

// Turns a column of positions from 1 into indices from 0. It leaves the complement of the first bad one's place.
ANALYSIS fuselage_positions(u64 address, u64 type, u64 stride, u64 count, u64 limit, Indices indices, u64* counts) {
    u64 bad = 0;
    FL_EACH(at, count) {
        const double cell = fl::Cells{address, type}[at * stride];
        const bool fits = cell >= 1 && cell <= double(limit) && cell == floor(cell) && u64(cell) <= limit;
        indices.set(at, fits ? u64(cell) - 1 : 0);
        if (!fits) bad = fl::greater(bad, ~at);
    }
    fl::raise_to(counts, bad);
}

// The number of cells that are not 0 in each run of 16, by rows. With `keys`, it writes their places instead.
ANALYSIS fuselage_nonzeros(u64 address, u64 type, u64 down, u64 across, u64 rows, u64 cols, Indices starts, Indices keys) {
    FL_EACH(run, (rows * cols + 15) / 16) {
        u64 row = 16 * run / cols, column = 16 * run % cols, found = keys ? starts[run] : 0;
        for (u64 cell = 16 * run; cell < fl::lesser(16 * run + 16, rows * cols); ++cell) {
            if (fl::Cells{address, type}[row * down + column * across] != 0) {
                if (keys) keys.set(found, cell);
                ++found;
            }
            if (++column == cols) column = 0, ++row;
        }
        if (!keys) starts.set(run, found);
    }
}

// 1 for each sorted key that differs from the one before, and 0 for the others.
ANALYSIS fuselage_mark_distinct(Indices keys, u64 count, Indices marks) {
    FL_EACH(at, count) marks.set(at, at == 0 || keys[at] != keys[at - 1]);
}

// From the running total of those marks: the distinct keys, and where each starts. The other starts are `count`.
ANALYSIS fuselage_list_distinct(Indices keys, u64 count, Indices ranks, Indices distinct, Indices starts) {
    FL_EACH(at, count + 1) {
        if (at >= ranks[count]) starts.set(at, count);
        if (at == count || ranks[at] == ranks[at + 1]) continue;
        distinct.set(ranks[at], keys[at]);
        starts.set(ranks[at], at);
    }
}

// The compressed rows of sorted keys, each of which is `row * pitch + column`. `columns` may be absent.
ANALYSIS fuselage_compress(Indices keys, u64 count, u64 rows, u64 pitch, Indices starts, Indices columns) {
    FL_EACH(row, rows + 1) starts.set(row, fl::first_at_least(keys, u64(0), count, row * pitch));
    if (columns) FL_EACH(at, count) columns.set(at, keys[at] % pitch);
}

// Adds up the values of each entry's repeats, in f64 and in the order given. The type is f64 or f32.
ANALYSIS fuselage_sum_repeats(Indices starts, Indices positions, u64 entries, u64 address, u64 type, u64 sums) {
    FL_EACH(entry, entries) {
        double sum = 0;
        for (u64 at = starts[entry], end = starts[entry + 1]; at < end; ++at) sum += fl::Cells{address, type}[positions[at]];
        if (type == 0) ((double*)sums)[entry] = sum;
        else ((float*)sums)[entry] = float(sum);
    }
}

// How many entries each row of a selection takes, and the position of the first in the source. If the source has no
// `columns` to take, that is the first column instead.
ANALYSIS fuselage_select_rows(Indices starts, Indices columns, u64 height, Indices listed, u64 first_row, u64 row_step,
                              long long first_col, long long band_start, long long band_end, u64 rows, long long cols,
                              Indices lengths, u64* firsts) {
    FL_EACH(row, rows) {
        const u64 from = listed ? listed[row] : first_row + row_step * row;
        const long long low = fl::lesser(fl::greater((long long)row + band_start, 0ll), cols);
        const long long high = fl::greater(fl::lesser((long long)row + band_end, cols), low);
        u64 first = low, end = high;
        if (from >= height || (starts && starts[from] == starts[from + 1])) {
            end = first;
        } else if (columns) {
            first = fl::first_at_least(columns, starts[from], starts[from + 1], u64(fl::greater(low + first_col, 0ll)));
            end = fl::first_at_least(columns, first, starts[from + 1], u64(fl::greater(high + first_col, 0ll)));
        }
        lengths.set(row, end - first);
        firsts[row] = first;
    }
}

ANALYSIS fuselage_select_entries(Indices starts, u64 rows, u64 entries, const u64* firsts, Indices source_columns, u64 first_col,
                                 Indices columns, Indices sources) {
    fl::each_entry(starts, rows, entries, [&](u64 row, u64 entry) {
        const u64 at = firsts[row] + (entry - starts[row]);
        columns.set(entry, source_columns ? source_columns[at] - first_col : at);
        if (sources) sources.set(entry, at);
    });
}

// 1 for each entry of the right pattern that the left one lacks, and 0 for the others.
ANALYSIS fuselage_mark_extra(Indices left_starts, Indices left, Indices right_starts, Indices right, u64 rows, u64 right_entries,
                             Indices marks) {
    fl::each_entry(right_starts, rows, right_entries, [&](u64 row, u64 entry) {
        const u64 end = left_starts[row + 1], at = fl::first_at_least(left, left_starts[row], end, right[entry]);
        marks.set(entry, at == end || left[at] != right[entry]);
    });
}

// The union, from the running total of those marks. An entry comes after those of both patterns that are before it.
ANALYSIS fuselage_unite(Indices left_starts, Indices left, Indices right_starts, Indices right, u64 rows, Indices extra,
                        Indices starts, Indices columns) {
    FL_EACH(row, rows + 1) starts.set(row, left_starts[row] + extra[right_starts[row]]);
    fl::each_entry(left_starts, rows, left_starts[rows], [&](u64 row, u64 entry) {
        columns.set(entry + extra[fl::first_at_least(right, right_starts[row], right_starts[row + 1], left[entry])], left[entry]);
    });
    fl::each_entry(right_starts, rows, right_starts[rows], [&](u64 row, u64 entry) {
        if (extra[entry] == extra[entry + 1]) return;
        columns.set(extra[entry] + fl::first_at_least(left, left_starts[row], left_starts[row + 1], right[entry]), right[entry]);
    });
}
