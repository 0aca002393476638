package io.fuselage.systemds;

import java.util.Iterator;
import java.util.List;
import org.apache.sysds.runtime.DMLRuntimeException;
import org.apache.sysds.runtime.controlprogram.caching.MatrixObject;
import org.apache.sysds.runtime.controlprogram.context.ExecutionContext;
import org.apache.sysds.runtime.instructions.cp.ScalarObject;
import org.apache.sysds.runtime.matrix.data.IJV;
import org.apache.sysds.runtime.matrix.data.MatrixBlock;

/** Compares one result of Fuselage with what SystemDS's own code makes of the same inputs. */
final class Check {
    private final Job job;
    private final ExecutionContext context;
    private final Device device;
    private final Graph graph;
    private final Term result;
    /** Worked out only if a cell is off by more than the tolerance of its own value. */
    private MatrixBlock bounds;

    Check(Job job, ExecutionContext context, Device device, Graph graph, Term result) {
        this.job = job;
        this.context = context;
        this.device = device;
        this.graph = graph;
        this.result = result;
    }

    /** Throws if they differ. The output variable is left without a value. */
    void compare(Copy copy) {
        MatrixBlock ours = copy.download();
        MatrixBlock theirs = job.isFused() ? job.runOnOneThread(context) : runPlain();
        // An Outer operator gives 0 x 0 cells for zeros.
        if (job.isFused() && theirs.getLength() == 0) {
            theirs = new MatrixBlock(ours.getNumRows(), ours.getNumColumns(), true);
        }
        if (ours.getNumRows() != theirs.getNumRows() || ours.getNumColumns() != theirs.getNumColumns()) {
            throw mismatch(ours.getNumRows() + " x " + ours.getNumColumns() + " cells",
                    theirs.getNumRows() + " x " + theirs.getNumColumns());
        }
        if (Blocks.isSparse(ours) && Blocks.isSparse(theirs)) {
            for (MatrixBlock block : List.of(ours, theirs)) {
                for (Iterator<IJV> entries = block.isAllocated() ? block.getSparseBlockIterator()
                        : List.<IJV>of().iterator(); entries.hasNext();) {
                    IJV entry = entries.next();
                    compare(ours, theirs, entry.getI(), entry.getJ());
                }
            }
            return;
        }
        for (int row = 0; row < ours.getNumRows(); row++) {
            for (int col = 0; col < ours.getNumColumns(); col++) {
                compare(ours, theirs, row, col);
            }
        }
    }

    private void compare(MatrixBlock ours, MatrixBlock theirs, int row, int col) {
        double got = ours.get(row, col);
        double wanted = theirs.get(row, col);
        double error = Math.abs(got - wanted);
        boolean agrees = got == wanted || Double.isNaN(got) && Double.isNaN(wanted) || Double.isFinite(error)
                && (error <= ErrorBounds.TOLERANCE * Math.abs(wanted) || error <= bounds().get(row, col));
        if (!agrees) {
            throw mismatch(got + " in row " + (row + 1) + ", column " + (col + 1), Double.toString(wanted));
        }
    }

    private MatrixBlock bounds() {
        if (bounds == null) {
            Copy copy = device.runOnce(ErrorBounds.of(graph.stepsTo(result)), graph);
            try {
                bounds = copy.download();
            } finally {
                copy.matrix().close();
            }
        }
        return bounds;
    }

    /** The instruction writes to a stand-in for its output variable. */
    private MatrixBlock runPlain() {
        String name = job.output().getName();
        if (job.output().isScalar()) {
            job.instruction().processInstruction(context);
            return new MatrixBlock(((ScalarObject) context.removeVariable(name)).getDoubleValue());
        }
        MatrixObject target = context.getMatrixObject(name);
        MatrixObject standIn = new MatrixObject(target);
        context.setVariable(name, standIn);
        job.instruction().processInstruction(context);
        MatrixBlock block = context.getMatrixObject(name).acquireReadAndRelease();
        context.setVariable(name, target);
        standIn.clearData();
        return block;
    }

    private DMLRuntimeException mismatch(String ours, String theirs) {
        return new DMLRuntimeException("Fuselage's check of " + job.instruction().getOpcode() + " failed: Fuselage has "
                + ours + ", and SystemDS has " + theirs);
    }
}
