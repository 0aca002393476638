package io.fuselage.systemds.runtime;

import io.fuselage.systemds.translate.Graph;
import io.fuselage.systemds.translate.Operand;
import io.fuselage.systemds.translate.Term;
import org.apache.sysds.runtime.controlprogram.caching.MatrixObject;
import org.apache.sysds.runtime.matrix.data.MatrixBlock;

/** A matrix variable that a graph reads. It keeps the value alive, on the device or on the host, until it is closed. */
final class Input implements AutoCloseable {
    private final MatrixObject variable;
    private final boolean sparseOnHost;
    private final long entries;
    private final boolean onlyOnDevice;
    /** Exactly one of the block and the copy is null. */
    private MatrixBlock block;
    private DeviceCopy copy;

    Input(MatrixObject variable, MatrixBlock block) {
        this(variable, Blocks.isSparse(block), Blocks.entriesOnDevice(block), false);
        this.block = block;
    }

    /** Takes ownership of the copy. */
    Input(MatrixObject variable, DeviceCopy copy, boolean sparseOnHost, boolean onlyOnDevice) {
        this(variable, sparseOnHost, copy.matrix().entries().orElse(Term.DENSE), onlyOnDevice);
        this.copy = copy;
    }

    private Input(MatrixObject variable, boolean sparseOnHost, long entries, boolean onlyOnDevice) {
        this.variable = variable;
        this.sparseOnHost = sparseOnHost;
        this.entries = entries;
        this.onlyOnDevice = onlyOnDevice;
    }

    /** Declares it in a graph, unless it is there. */
    Operand addTo(Graph graph) {
        long rows = variable.getNumRows();
        long cols = variable.getNumColumns();
        Term term = copy != null && copy.transposed() ? graph.t(graph.input(this, cols, rows, entries))
                : graph.input(this, rows, cols, entries);
        return Operand.of(term, sparseOnHost || term.isSparse(), variable.getNnz() == term.cells());
    }

    MatrixObject variable() {
        return variable;
    }

    /** As {@link Term#entries}. */
    long entries() {
        return entries;
    }

    boolean isOnlyOnDevice() {
        return onlyOnDevice;
    }

    /** The block that must still be uploaded, or null. */
    MatrixBlock block() {
        return block;
    }

    DeviceCopy copy() {
        return copy;
    }

    void uploaded(DeviceCopy uploaded) {
        copy = uploaded;
        block = null;
    }

    @Override
    public void close() {
        if (copy != null) {
            copy.close();
        }
    }
}
