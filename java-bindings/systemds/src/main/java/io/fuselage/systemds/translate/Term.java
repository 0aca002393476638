package io.fuselage.systemds.translate;

/**
 * A value in a {@link Graph}.
 *
 * @param step the index of the step that computes it
 * @param entries an estimate of its stored entries if it is sparse on the device, and otherwise {@link #DENSE}
 */
public record Term(int step, long rows, long cols, long entries) {
    public static final long DENSE = -1;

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
}
