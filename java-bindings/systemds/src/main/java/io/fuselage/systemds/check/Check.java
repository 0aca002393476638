package io.fuselage.systemds.check;

import io.fuselage.Builder;
import io.fuselage.systemds.translate.Graph;
import io.fuselage.systemds.translate.Operation;
import io.fuselage.systemds.translate.Term;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import org.apache.sysds.runtime.DMLRuntimeException;
import org.apache.sysds.runtime.controlprogram.LocalVariableMap;
import org.apache.sysds.runtime.controlprogram.caching.MatrixObject;
import org.apache.sysds.runtime.controlprogram.context.ExecutionContext;
import org.apache.sysds.runtime.instructions.cp.CPOperand;
import org.apache.sysds.runtime.instructions.cp.MultiReturnBuiltinCPInstruction;
import org.apache.sysds.runtime.matrix.data.MatrixBlock;

/** Compares Fuselage's results with those that SystemDS's own code computes from the same inputs. */
public final class Check implements AutoCloseable {
    private final Graph graph;
    private final Function<Builder, MatrixBlock> evaluate;
    /** SystemDS's generated classes do not compensate all their sums. Its other instructions do. */
    private final boolean compensated;
    private final ExecutionContext reference;
    private final List<MatrixObject> scratch = new ArrayList<>();
    /** For the result that is being compared. Computed only if a cell is not within the relative tolerance. */
    private MatrixBlock bounds;

    /**
     * Runs the operations in SystemDS, with a copy of the symbol table.
     *
     * @param evaluate runs a program on the graph's inputs
     */
    public Check(List<Operation> operations, ExecutionContext context, Graph graph,
            Function<Builder, MatrixBlock> evaluate) {
        this.graph = graph;
        this.evaluate = evaluate;
        compensated = operations.stream().noneMatch(Operation::isGenerated);
        reference = new ExecutionContext(new LocalVariableMap(context.getVariables()));
        for (Operation operation : operations) {
            List<CPOperand> outputs = operation.instruction() instanceof MultiReturnBuiltinCPInstruction several
                    ? several.getOutputs() : List.of(operation.output());
            for (CPOperand output : outputs) {
                if (output.isMatrix()) {
                    scratch.add(new MatrixObject(context.getMatrixObject(output)));
                    reference.setVariable(output.getName(), scratch.get(scratch.size() - 1));
                }
            }
            operation.runOnHost(reference, true);
        }
    }

    /** Throws if the result of one of the operations differs from SystemDS's. */
    public void compare(Operation operation, Term term, MatrixBlock ours) {
        MatrixBlock theirs = operation.output().isScalar()
                ? new MatrixBlock(reference.getScalarInput(operation.output()).getDoubleValue())
                : reference.getMatrixObject(operation.output()).acquireReadAndRelease();
        // A generated Outer operator gives a 0 x 0 block for a result of zeros.
        if (operation.isGenerated() && theirs.getLength() == 0) {
            theirs = new MatrixBlock(ours.getNumRows(), ours.getNumColumns(), true);
        }
        if (ours.getNumRows() != theirs.getNumRows() || ours.getNumColumns() != theirs.getNumColumns()) {
            throw mismatch(operation, ours.getNumRows() + " x " + ours.getNumColumns() + " cells",
                    theirs.getNumRows() + " x " + theirs.getNumColumns());
        }
        bounds = null;
        ErrorBounds errors = new ErrorBounds(graph.stepsTo(term), compensated);
        if (isSparse(ours) && isSparse(theirs)) {
            for (MatrixBlock block : List.of(ours, theirs)) {
                MatrixBlock wanted = theirs;
                if (block.isAllocated()) {
                    block.getSparseBlockIterator().forEachRemaining(
                            entry -> compare(operation, errors, ours, wanted, entry.getI(), entry.getJ()));
                }
            }
            return;
        }
        for (int row = 0; row < ours.getNumRows(); row++) {
            for (int col = 0; col < ours.getNumColumns(); col++) {
                compare(operation, errors, ours, theirs, row, col);
            }
        }
    }

    @Override
    public void close() {
        scratch.forEach(MatrixObject::clearData);
    }

    private void compare(Operation operation, ErrorBounds errors, MatrixBlock ours, MatrixBlock theirs, int row,
            int col) {
        double got = ours.get(row, col);
        double wanted = theirs.get(row, col);
        double error = Math.abs(got - wanted);
        if (got == wanted || Double.isNaN(got) && Double.isNaN(wanted)
                || Double.isFinite(error) && error <= errors.relativeTolerance() * Math.abs(wanted)) {
            return;
        }
        if (bounds == null) {
            bounds = evaluate.apply(errors.program());
        }
        if (!(Double.isFinite(error) && error <= bounds.get(row, col))) {
            throw mismatch(operation, got + " in row " + (row + 1) + ", column " + (col + 1), Double.toString(wanted));
        }
    }

    private static boolean isSparse(MatrixBlock block) {
        return block.isInSparseFormat() || !block.isAllocated();
    }

    private static DMLRuntimeException mismatch(Operation operation, String ours, String theirs) {
        return new DMLRuntimeException("Fuselage's check of " + operation.instruction().getOpcode()
                + " failed: Fuselage has " + ours + ", and SystemDS has " + theirs);
    }
}
