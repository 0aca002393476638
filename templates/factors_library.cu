// The work before and after a call of cuSOLVER, whose matrices lie column after column.

FL_INLINE u64 thread_of_grid() { return u64(blockIdx.x) * {{ threads }} + threadIdx.x; }

// Copies a matrix. A column of `origins` permutes its rows, or with `back` undoes that.
FL_KERNEL({{ threads }}, 1) fuselage_permute(const real* from, u64 from_down, u64 from_across, real* to, u64 to_down, u64 to_across,
        u64 rows, u64 cols, const real* origins, u64 back) {
    const u64 row = thread_of_grid() % rows, col = thread_of_grid() / rows;
    if (col >= cols) return;
    const u64 origin = origins ? u64(origins[row]) : row;
    to[(back ? origin : row) * to_down + col * to_across] = from[(back ? row : origin) * from_down + col * from_across];
}

// A warp checks a pivot. A thread undoes the exchanges of a row, to find where it came from.
FL_KERNEL({{ threads }}, 1) fuselage_pivots(real* lu, u64 pitch, u64 side, const u64* exchanges, fl::FaultRecord* record, u64 fault) {
    if (u64 row = thread_of_grid(); row < side) {
        for (u64 step = side; step-- > 0;) {
            const u64 other = fl::lesser(exchanges[step] - 1, side - 1);
            row = row == step ? other : row == other ? step : row;
        }
        lu[side * pitch + thread_of_grid()] = real(row);
    }
    const u64 col = thread_of_grid() / 32;
    if (col < side) fl::check_pivot<real>({lu, 1, pitch}, col, threadIdx.x % 32, {record, fault});
}

// The bits of a double that is not negative are ordered as it is.
FL_KERNEL({{ threads }}, 1) fuselage_largest(const real* a, u64 down, u64 across, u64 side, u64* largest, fl::FaultRecord* record, u64 fault) {
    const double own = fl::largest_cell<real>({a, down, across}, side, thread_of_grid(), u64(gridDim.x) * {{ threads }}, {record, fault});
    if (threadIdx.x % 32 == 0) fl::maximize_atomically(largest, fl::same_bits<u64>(own));
}

FL_KERNEL({{ threads }}, 1) fuselage_symmetric(const real* a, u64 down, u64 across, u64 side, const double* largest,
        fl::FaultRecord* record, u64 fault, real* to) {
    const u64 at = thread_of_grid();
    if (at < side * side) to[at] = real(fl::symmetric_cell<real>({a, down, across}, at % side, at / side, *largest, {record, fault}));
}

FL_KERNEL({{ threads }}, 1) fuselage_lower(const real* factor, const int* status, u64 side, real* to, u64 down, u64 across,
        fl::FaultRecord* record, u64 fault) {
    const u64 row = thread_of_grid() / side, col = thread_of_grid() % side;
    if (thread_of_grid() == 0 && *status > 0) fl::Faults{record, fault}.not_definite(*status - 1);
    if (row < side) to[row * down + col * across] = row >= col ? factor[col * side + row] : real(0);
}

// The eigenvalues follow their vectors. They are NaN if the library did not converge.
FL_KERNEL({{ threads }}, 1) fuselage_vectors(const real* vectors, const int* status, u64 side, real* to, u64 down, u64 across) {
    const u64 col = thread_of_grid() / 32;
    if (col >= side) return;
    if (threadIdx.x % 32 == 0) to[col * down] = *status == 0 ? vectors[side * side + col] : fl::not_a_number<real>();
    fl::write_vector<real, real>(vectors + col * side, side, {to, down, across}, 1 + col, threadIdx.x % 32);
}
