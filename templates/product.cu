using Product = fl::SparseProduct<real, {{ left_index }}, {{ left_cell }}, {{ right_index }}, {{ right_cell }}, {{ index }}>;

#define OPERANDS                                                                                                 \
    const {{ left_index }}* left_starts, const {{ left_index }}* left_columns, const {{ left_cell }}* left_values,         \
    const {{ right_index }}* right_starts, const {{ right_index }}* right_columns, const {{ right_cell }}* right_values,   \
    const {{ index }}* starts, const {{ index }}* columns, real* values
#define PRODUCT Product{ {left_starts, left_columns}, left_values, {right_starts, right_columns}, right_values, {starts, columns}, values }

// A group of lanes takes each row of the result that is not long.
FL_KERNEL({{ product_rows_threads }}, {{ product_rows_blocks }}) fuselage_product_rows(OPERANDS, u64 rows) {
    constexpr int LANES = {{ lanes }};
    const u64 row = (u64(blockIdx.x) * {{ product_rows_threads }} + threadIdx.x) / LANES;
    const u64 length = row < rows ? starts[row + 1] - starts[row] : 0;
    PRODUCT.add_up_row<LANES, {{ row_sums }}>(row, length > fl::PIECE ? 0 : int(length));
}

// A block takes several neighbouring pieces of a long row.
FL_KERNEL({{ product_pieces_threads }}, {{ product_pieces_blocks }}) fuselage_product_pieces(OPERANDS, const u64* pieces) {
    const u64 row = pieces[2 * u64(blockIdx.x)], skipped = pieces[2 * u64(blockIdx.x) + 1] * fl::PIECE;
    PRODUCT.add_up_long_row<{{ product_pieces_threads }}, {{ piece_sums }}>(row, skipped);
}
