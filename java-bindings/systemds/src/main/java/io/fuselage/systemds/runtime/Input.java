package io.fuselage.systemds.runtime;

import io.fuselage.systemds.runtime.Form.Place;
import io.fuselage.systemds.translate.Graph;
import io.fuselage.systemds.translate.Operand;
import io.fuselage.systemds.translate.Term;
import org.apache.sysds.runtime.controlprogram.caching.MatrixObject;
import org.apache.sysds.runtime.instructions.Instruction;
import org.apache.sysds.runtime.matrix.data.MatrixBlock;

/** A matrix variable that a graph reads. It keeps the value alive, on the device or on the host, until it is closed. */
final class Input implements AutoCloseable {
    private final MatrixObject variable;
    private final Form form;
    /** Exactly one of the block and the copy is null, or in a {@link Rehearsal} both. */
    private MatrixBlock block;
    private DeviceCopy copy;
    private Instruction reader;

    Input(MatrixObject variable, MatrixBlock block) {
        this(variable, new Form(Place.HOST, Blocks.entriesOnDevice(block), false, Blocks.isSparse(block)), null);
        this.block = block;
    }

    /** Takes ownership of the copy. */
    Input(MatrixObject variable, Form form, DeviceCopy copy) {
        this.variable = variable;
        this.form = form;
        this.copy = copy;
    }

    /** Declares it in a graph, unless it is there. */
    Operand addTo(Graph graph) {
        long rows = variable.getNumRows();
        long cols = variable.getNumColumns();
        Term term = form.transposed() ? graph.t(graph.input(this, cols, rows, form.entries()))
                : graph.input(this, rows, cols, form.entries());
        return Operand.of(term, form.sparseOnHost() || term.isSparse(), variable.getNnz() == term.cells());
    }

    Input readBy(Instruction instruction) {
        reader = instruction;
        return this;
    }

    /** The first instruction that reads it, or null. */
    Instruction reader() {
        return reader;
    }

    MatrixObject variable() {
        return variable;
    }

    /** As it was when the input was opened. */
    Form form() {
        return form;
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
