package io.fuselage.systemds;

import io.fuselage.Matrix;
import org.apache.sysds.runtime.controlprogram.caching.MatrixObject;
import org.apache.sysds.runtime.matrix.data.MatrixBlock;

/** An input of one run of an instruction: a number, or a matrix that it keeps alive on the device or on the host. */
final class Operand implements AutoCloseable {
    private final double number;
    private final MatrixObject variable;
    private final boolean sparse;
    private final long entries;
    /** Null if the device has the cells. */
    private MatrixBlock block;
    /** Null until it does. */
    private Copy copy;
    private final boolean onlyOnDevice;

    Operand(double number) {
        this(number, null, false, Term.DENSE, false);
    }

    Operand(MatrixObject variable, MatrixBlock block) {
        this(Double.NaN, variable, Blocks.isSparse(block), Blocks.entriesOnDevice(block), false);
        this.block = block;
    }

    /** It closes the copy. */
    Operand(MatrixObject variable, Copy copy, boolean sparseOnHost, boolean onlyOnDevice) {
        this(Double.NaN, variable, sparseOnHost || copy.matrix().isSparse(),
                copy.matrix().entries().orElse(Term.DENSE), onlyOnDevice);
        this.copy = copy;
    }

    private Operand(double number, MatrixObject variable, boolean sparse, long entries, boolean onlyOnDevice) {
        this.number = number;
        this.variable = variable;
        this.sparse = sparse;
        this.entries = entries;
        this.onlyOnDevice = onlyOnDevice;
    }

    boolean isMatrix() {
        return variable != null;
    }

    double number() {
        return number;
    }

    MatrixObject variable() {
        return variable;
    }

    long rows() {
        return variable.getNumRows();
    }

    long cols() {
        return variable.getNumColumns();
    }

    /** Whether SystemDS would skip its zeros. The device may store them all the same. */
    boolean isSparse() {
        return sparse;
    }

    boolean hasNoZero() {
        return variable.getNnz() == rows() * cols();
    }

    /** As {@link Term#entries}. */
    long entries() {
        return entries;
    }

    long stored() {
        return entries == Term.DENSE ? rows() * cols() : entries;
    }

    boolean isOnlyOnDevice() {
        return onlyOnDevice;
    }

    /** The cells that must be uploaded first, or null. */
    MatrixBlock block() {
        return block;
    }

    boolean isTransposed() {
        return copy != null && copy.transposed();
    }

    Matrix matrix() {
        return copy.matrix();
    }

    void uploaded(Copy uploaded) {
        copy = uploaded;
        block = null;
    }

    @Override
    public void close() {
        if (copy != null) {
            copy.matrix().close();
        }
    }
}
