package io.fuselage.systemds.translate;

/**
 * A value in a {@link Graph}.
 *
 * @param step the index of the step that computes it
 * @param entries an estimate of its stored entries if it is sparse on the device, and otherwise {@link #DENSE}
 */
public record Term(int step, long rows, long cols, long entries) {
    public static final long DENSE = -1;

    private static final int NARROW_SIDE = 16;
    private static final long MAX_TALL_CELLS = 1 << 26;
    private static final long MAX_FLAT_CELLS = 1 << 20;

    /** Whether a sparse matrix of this size is better kept dense, since its indices would save little. */
    public static boolean isNarrow(long rows, long cols) {
        return cols <= NARROW_SIDE && rows * cols <= MAX_TALL_CELLS
                || rows <= NARROW_SIDE && rows * cols <= MAX_FLAT_CELLS;
    }

    public boolean isSparse() {
        return entries != DENSE;
    }

    public boolean isScalar() {
        return hasShape(1, 1);
    }

    public boolean hasShape(long wantedRows, long wantedCols) {
        return rows == wantedRows && cols == wantedCols;
    }

    public long cells() {
        return rows * cols;
    }

    public long stored() {
        return isSparse() ? entries : cells();
    }

    /** The {@link #entries} of a part of this size. */
    long entriesOf(long partRows, long partCols) {
        return isSparse() ? (long) Math.ceil((double) entries * partRows / rows * partCols / cols) : DENSE;
    }
}
