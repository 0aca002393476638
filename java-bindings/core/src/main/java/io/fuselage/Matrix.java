package io.fuselage;

import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.util.Optional;
import java.util.OptionalLong;

/**
 * A matrix on an engine's device. Its memory is freed when the last object that uses it is closed.
 *
 * <p>Reading waits for the calls that write the cells. Writing is done with the caller's memory when it returns; if it
 * is interrupted, some rows may have been written. A sparse matrix cannot be written.
 */
public final class Matrix extends Resource implements AutoCloseable {
    /** The longest array that JVMs can make. */
    private static final int MAX_ARRAY_LENGTH = Integer.MAX_VALUE - 8;

    private enum Fact { ROWS, COLS, STORAGE, ORDER, PITCH, ADDRESS, ENTRIES }

    Matrix(Engine engine, long id) {
        super(engine, id);
    }

    /** {@return the number of rows} */
    public long rows() {
        return fact(Fact.ROWS);
    }

    /** {@return the number of columns} */
    public long cols() {
        return fact(Fact.COLS);
    }

    /** {@return the type of the cells in memory} */
    public Storage storage() {
        return Storage.values()[(int) fact(Fact.STORAGE)];
    }

    /** {@return the order of the cells in memory} */
    public Order order() {
        return Order.values()[(int) fact(Fact.ORDER)];
    }

    /** {@return the distance in cells between the starts of two rows, or of two columns in column-major order} */
    public long pitch() {
        return fact(Fact.PITCH);
    }

    /** {@return the address of the first cell on the device, valid until this matrix is closed} */
    public long address() {
        return fact(Fact.ADDRESS);
    }

    /** {@return whether only some entries are stored} */
    public boolean isSparse() {
        return entries().isPresent();
    }

    /** {@return the number of stored entries, if it is sparse} */
    public OptionalLong entries() {
        long entries = fact(Fact.ENTRIES);
        return entries < 0 ? OptionalLong.empty() : OptionalLong.of(entries);
    }

    /** {@return its format, if it is sparse} It is never {@link Format#AUTO}. */
    public Optional<Format> format() {
        return Optional.of(nativeFormat(id)).filter(text -> !text.isEmpty()).map(Format::new);
    }

    /** {@return another matrix over the same cells} The caller closes it, before or after this one. */
    public Matrix share() {
        return new Matrix(engine, nativeShare(id, false));
    }

    /** {@return the transpose, over the same cells} The caller closes it, before or after this one. */
    public Matrix transposed() {
        return new Matrix(engine, nativeShare(id, true));
    }

    /**
     * Overwrites the cells, on the device.
     *
     * @param source a matrix of the same engine, shape, storage and order
     */
    public void copyFrom(Matrix source) {
        nativeCopyFrom(id, source.id);
        Reference.reachabilityFence(source);
    }

    /** {@return the only cell of a 1 x 1 matrix} */
    public double scalar() {
        return nativeScalar(idForWait());
    }

    /**
     * {@return all cells, row after row}
     *
     * @throws LimitException if no array can hold them
     */
    public double[] toDoubleArray() {
        double[] cells = new double[arrayLength()];
        readRows(0, cells);
        return cells;
    }

    /**
     * {@return all cells, row after row, rounded to {@code float}}
     *
     * @throws LimitException if no array can hold them
     */
    public float[] toFloatArray() {
        float[] cells = new float[arrayLength()];
        readRows(0, cells);
        return cells;
    }

    /**
     * {@return the stored entries of a sparse matrix}
     *
     * @throws LimitException if no array can hold them, or a column may need more than an {@code int}
     */
    public Csr toCsr() {
        long entries = storedEntries();
        if (Math.max(rows() + 1, entries) > MAX_ARRAY_LENGTH) {
            throw new LimitException(rows() + " rows with " + entries + " entries do not fit arrays");
        }
        if (cols() - 1 > Integer.MAX_VALUE) {
            throw new LimitException(cols() + " columns cannot be counted by an int: use readCsr");
        }
        Csr csr = new Csr(new int[(int) rows() + 1], new int[(int) entries], new double[(int) entries]);
        nativeReadCsr(idForWait(), csr.starts(), csr.columns(), csr.values(), false);
        return csr;
    }

    /**
     * Fills arrays as {@link #toCsr} does, with 64-bit indices.
     *
     * @param starts one longer than the number of rows
     * @param columns as long as the number of {@link #entries}
     * @param values as long too
     */
    public void readCsr(long[] starts, long[] columns, double[] values) {
        long entries = storedEntries();
        if (starts.length != rows() + 1 || columns.length != entries || values.length != entries) {
            throw new ShapeException(rows() + " rows with " + entries + " entries do not fit " + starts.length
                    + " starts, " + columns.length + " columns and " + values.length + " values");
        }
        nativeReadCsr(idForWait(), starts, columns, values, true);
    }

    /**
     * Fills an array with whole rows.
     *
     * @param firstRow counted from 0
     * @param cells row after row, converted from the matrix's storage
     */
    public void readRows(long firstRow, double[] cells) {
        readRows(firstRow, DoubleBuffer.wrap(cells));
    }

    /**
     * Fills an array with whole rows.
     *
     * @param firstRow counted from 0
     * @param cells row after row, converted from the matrix's storage
     */
    public void readRows(long firstRow, float[] cells) {
        readRows(firstRow, FloatBuffer.wrap(cells));
    }

    /**
     * Fills a buffer's remaining cells with whole rows.
     *
     * @param firstRow counted from 0
     * @param cells row after row, converted from the matrix's storage; the position does not move
     */
    public void readRows(long firstRow, DoubleBuffer cells) {
        nativeRead(idForWait(), firstRow, Cells.of(cells).writable());
    }

    /**
     * Fills a buffer's remaining cells with whole rows.
     *
     * @param firstRow counted from 0
     * @param cells row after row, converted from the matrix's storage; the position does not move
     */
    public void readRows(long firstRow, FloatBuffer cells) {
        nativeRead(idForWait(), firstRow, Cells.of(cells).writable());
    }

    /**
     * Fills a buffer's remaining bytes with whole rows.
     *
     * @param firstRow counted from 0
     * @param cells row after row, in the matrix's storage and the buffer's byte order; the position does not move
     */
    public void readRows(long firstRow, ByteBuffer cells) {
        nativeRead(idForWait(), firstRow, Cells.of(cells, storage()).writable());
    }

    /**
     * Overwrites whole rows with an array.
     *
     * @param firstRow counted from 0
     * @param cells row after row, converted to the matrix's storage
     */
    public void writeRows(long firstRow, double[] cells) {
        writeRows(firstRow, DoubleBuffer.wrap(cells));
    }

    /**
     * Overwrites whole rows with an array.
     *
     * @param firstRow counted from 0
     * @param cells row after row, converted to the matrix's storage
     */
    public void writeRows(long firstRow, float[] cells) {
        writeRows(firstRow, FloatBuffer.wrap(cells));
    }

    /**
     * Overwrites whole rows with a buffer's remaining cells.
     *
     * @param firstRow counted from 0
     * @param cells row after row, converted to the matrix's storage; the position does not move
     */
    public void writeRows(long firstRow, DoubleBuffer cells) {
        nativeWrite(idForWait(), firstRow, Cells.of(cells));
    }

    /**
     * Overwrites whole rows with a buffer's remaining cells.
     *
     * @param firstRow counted from 0
     * @param cells row after row, converted to the matrix's storage; the position does not move
     */
    public void writeRows(long firstRow, FloatBuffer cells) {
        nativeWrite(idForWait(), firstRow, Cells.of(cells));
    }

    /**
     * Overwrites whole rows with a buffer's remaining bytes.
     *
     * @param firstRow counted from 0
     * @param cells row after row, in the matrix's storage and the buffer's byte order; the position does not move
     */
    public void writeRows(long firstRow, ByteBuffer cells) {
        nativeWrite(idForWait(), firstRow, Cells.of(cells, storage()));
    }

    /** Closes this matrix. Calls that are queued on it still run. */
    @Override
    public void close() {
        release();
    }

    private long fact(Fact fact) {
        return nativeFact(id, fact.ordinal());
    }

    private long storedEntries() {
        return entries().orElseThrow(() ->
                new IllegalArgumentException("a dense matrix has no compressed rows: read it with toDoubleArray"));
    }

    private int arrayLength() {
        if (rows() > 0 && cols() > MAX_ARRAY_LENGTH / rows()) {
            throw new LimitException(rows() + " x " + cols() + " cells do not fit an array: use readRows for blocks");
        }
        return (int) (rows() * cols());
    }

    private native long nativeFact(long id, int fact);

    private native String nativeFormat(long id);

    private native void nativeReadCsr(long id, Object starts, Object columns, double[] values, boolean wide);

    private native long nativeShare(long id, boolean transposed);

    private native void nativeCopyFrom(long id, long source);

    private native double nativeScalar(long id);

    private native void nativeRead(long id, long firstRow, Cells cells);

    private native void nativeWrite(long id, long firstRow, Cells cells);
}
