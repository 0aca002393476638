package io.fuselage;

import java.util.Objects;

/**
 * Where the entries of a sparse matrix are, for {@link Engine#matrix(SparsePattern, double[])}.
 *
 * <pre>{@code
 * SparsePattern pattern = SparsePattern.csr(2, 3, new int[] {0, 2, 3}, new int[] {0, 2, 1});
 * Matrix a = engine.matrix(pattern, new double[] {1, 2, 3});
 * }</pre>
 *
 * <p>It only refers to its arrays, which the engine copies and checks as it makes a matrix. Indices count from 0, and
 * keep their width on the device. Columns may be in any order, duplicates are summed, and stored zeros are kept.
 */
public final class SparsePattern {
    private static final int CSR = 0;
    private static final int TRIPLETS = 1;
    private static final int BCSR = 2;
    private static final int BANDED = 3;

    final Format format;
    // The native library reads these by name.
    private final int kind;
    private final long rows;
    private final long cols;
    private final Object first;
    private final Object second;
    private final boolean wide;

    private SparsePattern(int kind, long rows, long cols, Object first, Object second, Format format) {
        this.kind = kind;
        this.rows = rows;
        this.cols = cols;
        this.first = Objects.requireNonNull(first, "indices");
        this.second = Objects.requireNonNull(second, "indices");
        this.format = Objects.requireNonNull(format, "format");
        wide = first instanceof long[];
    }

    /**
     * {@return compressed rows}
     *
     * @param rows the number of rows
     * @param cols the number of columns
     * @param starts the position of each row's first entry, and then the number of entries
     * @param columns the column of each entry
     */
    public static SparsePattern csr(long rows, long cols, int[] starts, int[] columns) {
        return new SparsePattern(CSR, rows, cols, starts, columns, Format.AUTO);
    }

    /**
     * {@return the same with 64-bit indices}
     *
     * @param rows the number of rows
     * @param cols the number of columns
     * @param starts the position of each row's first entry, and then the number of entries
     * @param columns the column of each entry
     */
    public static SparsePattern csr(long rows, long cols, long[] starts, long[] columns) {
        return new SparsePattern(CSR, rows, cols, starts, columns, Format.AUTO);
    }

    /**
     * {@return entries in any order}
     *
     * @param rows the number of rows
     * @param cols the number of columns
     * @param rowIndices the row of each entry
     * @param columnIndices the column of each entry
     */
    public static SparsePattern triplets(long rows, long cols, int[] rowIndices, int[] columnIndices) {
        return new SparsePattern(TRIPLETS, rows, cols, rowIndices, columnIndices, Format.AUTO);
    }

    /**
     * {@return the same with 64-bit indices}
     *
     * @param rows the number of rows
     * @param cols the number of columns
     * @param rowIndices the row of each entry
     * @param columnIndices the column of each entry
     */
    public static SparsePattern triplets(long rows, long cols, long[] rowIndices, long[] columnIndices) {
        return new SparsePattern(TRIPLETS, rows, cols, rowIndices, columnIndices, Format.AUTO);
    }

    /**
     * {@return compressed rows of dense blocks} The values come block after block, each by rows.
     *
     * @param blockRows the number of rows of blocks
     * @param blockCols the number of columns of blocks
     * @param height the rows of a block
     * @param width the columns of a block
     * @param starts the position of the first block in each row of blocks, and then the number of blocks
     * @param columns the column of each block, counted in blocks
     */
    public static SparsePattern bcsr(long blockRows, long blockCols, int height, int width, int[] starts,
            int[] columns) {
        return new SparsePattern(BCSR, blockRows, blockCols, starts, columns, Format.bcsr(height, width));
    }

    /**
     * {@return the same with 64-bit indices}
     *
     * @param blockRows the number of rows of blocks
     * @param blockCols the number of columns of blocks
     * @param height the rows of a block
     * @param width the columns of a block
     * @param starts the position of the first block in each row of blocks, and then the number of blocks
     * @param columns the column of each block, counted in blocks
     */
    public static SparsePattern bcsr(long blockRows, long blockCols, int height, int width, long[] starts,
            long[] columns) {
        return new SparsePattern(BCSR, blockRows, blockCols, starts, columns, Format.bcsr(height, width));
    }

    /**
     * {@return whole diagonals} Diagonal {@code d} has the value {@code values[d * rows + row]} in a row. Slots outside
     * the matrix are skipped.
     *
     * @param rows the number of rows
     * @param cols the number of columns
     * @param offsets {@code col - row + rows - 1} of each diagonal, ascending
     */
    public static SparsePattern banded(long rows, long cols, int[] offsets) {
        return new SparsePattern(BANDED, rows, cols, offsets, new int[0], Format.BANDED);
    }

    /**
     * {@return the same with 64-bit indices}
     *
     * @param rows the number of rows
     * @param cols the number of columns
     * @param offsets {@code col - row + rows - 1} of each diagonal, ascending
     */
    public static SparsePattern banded(long rows, long cols, long[] offsets) {
        return new SparsePattern(BANDED, rows, cols, offsets, new long[0], Format.BANDED);
    }

    /**
     * {@return the same compressed rows or triplets, to be stored in this format}
     *
     * @param format by default {@link Format#AUTO}
     * @throws IllegalArgumentException if these are blocks or diagonals, which keep the format that they come in
     */
    public SparsePattern format(Format format) {
        if ((kind == BCSR || kind == BANDED) && !this.format.equals(format)) {
            throw new IllegalArgumentException("arrays of " + this.format + " cannot be stored as " + format);
        }
        return new SparsePattern(kind, rows, cols, first, second, format);
    }
}
