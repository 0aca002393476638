package io.fuselage;

import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.Objects;
import java.util.function.LongUnaryOperator;

/**
 * A matrix outside the engine, as an input of {@link Program#stream}. It holds nothing that must be closed.
 *
 * <p>Arrays are not copied, and must not change during a run.
 */
public final class RowSource {
    /** The size to which a reader's blocks are limited by default, since they usually pass through the heap. */
    private static final double MAX_BLOCK_BYTES = 64 << 20;

    /** Reads any rows, in any order and any number of times, on the thread that calls {@link Streaming#run}. */
    @FunctionalInterface
    public interface Reader {
        /**
         * {@return a new matrix of those rows} The stream closes it.
         *
         * @param engine the engine to make it on
         * @param firstRow counted from 0
         * @param rows the number of rows
         */
        Matrix read(Engine engine, long firstRow, long rows);
    }

    /** A {@link Shape} or a {@link SparseShape}. */
    final Object shape;
    final Reader reader;
    private final LongUnaryOperator rowStarts;

    private RowSource(Object shape, LongUnaryOperator rowStarts, Reader reader) {
        this.shape = Objects.requireNonNull(shape, "shape");
        this.rowStarts = rowStarts;
        this.reader = Objects.requireNonNull(reader, "reader");
    }

    /**
     * {@return a dense matrix whose rows come from anywhere, such as a file}
     *
     * @param shape that of the whole matrix
     * @param reader makes its blocks
     */
    public static RowSource dense(Shape shape, Reader reader) {
        return new RowSource(shape, null, reader);
    }

    /**
     * {@return a dense matrix over an array}
     *
     * @param rows the number of rows
     * @param cols the number of columns
     * @param cells all of them, row after row
     */
    public static RowSource dense(long rows, long cols, double[] cells) {
        return dense(shapeOf(rows, cols, Storage.F64, cells.length), (engine, first, count) ->
                engine.matrix(count, cols, DoubleBuffer.wrap(cells, (int) (first * cols), (int) (count * cols))));
    }

    /**
     * {@return a dense matrix over an array, stored as {@link Storage#F32}}
     *
     * @param rows the number of rows
     * @param cols the number of columns
     * @param cells all of them, row after row
     */
    public static RowSource dense(long rows, long cols, float[] cells) {
        return dense(shapeOf(rows, cols, Storage.F32, cells.length), (engine, first, count) ->
                engine.matrix(count, cols, FloatBuffer.wrap(cells, (int) (first * cols), (int) (count * cols))));
    }

    /**
     * {@return a sparse matrix whose rows come from anywhere}
     *
     * @param shape that of the whole matrix
     * @param rowStarts gives the number of entries before a row, or before the end, so that blocks with many entries
     *     can be made shorter. With null, all rows are taken to be about equally long
     * @param reader makes its blocks, best in {@link Format#CSR}, since each is used once
     */
    public static RowSource sparse(SparseShape shape, LongUnaryOperator rowStarts, Reader reader) {
        return new RowSource(shape, rowStarts, reader);
    }

    /**
     * {@return a sparse matrix over compressed rows} They follow the rules of {@link SparsePattern}.
     *
     * @param rows the number of rows
     * @param cols the number of columns
     * @param starts the position of each row's first entry, and then the number of entries
     * @param columns the column of each entry
     * @param values the value of each entry
     */
    public static RowSource sparse(long rows, long cols, int[] starts, int[] columns, double[] values) {
        boolean fit = rows >= 0 && starts.length - 1 == rows && starts[0] == 0 && starts[(int) rows] == columns.length;
        for (int row = 0; fit && row < rows; row++) {
            fit = starts[row] <= starts[row + 1];
        }
        if (!fit || values.length != columns.length) {
            throw new IllegalArgumentException(rows + " compressed rows need one more start than that, rising from 0 to"
                    + " the " + columns.length + " columns, and a value for each column");
        }
        // With duplicates there may be more entries than cells.
        long entries = (long) Math.min(values.length, (double) rows * cols);
        SparseShape shape = new SparseShape(new Shape(rows, cols, Storage.F64), entries);
        return sparse(shape, row -> starts[(int) row], (engine, first, count) -> {
            int from = starts[(int) first];
            int to = starts[(int) (first + count)];
            int[] shifted = new int[(int) count + 1];
            Arrays.setAll(shifted, row -> starts[(int) first + row] - from);
            SparsePattern pattern = SparsePattern.csr(count, cols, shifted, Arrays.copyOfRange(columns, from, to));
            return engine.matrix(pattern.format(Format.CSR), Arrays.copyOfRange(values, from, to));
        });
    }

    private static Shape shapeOf(long rows, long cols, Storage storage, int cells) {
        if (rows < 0 || cols < 0 || (double) rows * cols != cells) {
            throw new ShapeException(cells + " cells do not make a " + rows + " x " + cols + " matrix");
        }
        return new Shape(rows, cols, storage);
    }

    /** The stored entries in some rows, or 0 if that is unknown. */
    long entries(long firstRow, long rows) {
        return rowStarts == null ? 0 : rowStarts.applyAsLong(firstRow + rows) - rowStarts.applyAsLong(firstRow);
    }

    /** The rows that fill {@link #MAX_BLOCK_BYTES}, or 0 if the whole matrix does not. */
    long maxBlockRows() {
        SparseShape sparse = shape instanceof SparseShape given ? given : null;
        Shape whole = sparse == null ? (Shape) shape : sparse.shape();
        double bytes = sparse == null ? (double) whole.rows() * whole.cols() * whole.storage().bytes()
                : ((double) sparse.entries() + whole.rows()) * (whole.storage().bytes() + Integer.BYTES);
        return bytes <= MAX_BLOCK_BYTES ? 0 : Math.max(1, (long) (whole.rows() * MAX_BLOCK_BYTES / bytes));
    }
}
