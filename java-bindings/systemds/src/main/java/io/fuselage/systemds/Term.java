package io.fuselage.systemds;

/**
 * A value in a {@link Graph}.
 *
 * @param step its position there
 * @param entries about how many it stores if it is sparse on the device, and else {@link #DENSE}
 */
record Term(int step, long rows, long cols, long entries) {
    static final long DENSE = -1;

    boolean isSparse() {
        return entries != DENSE;
    }

    boolean isScalar() {
        return hasShape(1, 1);
    }

    boolean hasShape(long wantedRows, long wantedCols) {
        return rows == wantedRows && cols == wantedCols;
    }

    long cells() {
        return rows * cols;
    }

    long stored() {
        return isSparse() ? entries : cells();
    }
}
