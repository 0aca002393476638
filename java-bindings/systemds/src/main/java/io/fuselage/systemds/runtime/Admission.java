package io.fuselage.systemds.runtime;

import io.fuselage.systemds.runtime.Form.Place;
import io.fuselage.systemds.translate.Operation;
import io.fuselage.systemds.translate.Term;
import org.apache.sysds.runtime.controlprogram.caching.MatrixObject;
import org.apache.sysds.runtime.controlprogram.context.ExecutionContext;
import org.apache.sysds.runtime.instructions.cp.CPOperand;

/**
 * Decides whether an instruction joins a group, which the {@link CostModel} then judges as a whole. Most instructions
 * of most scripts end here, so it looks only at sizes and places.
 *
 * @param group the instructions that are deferred, or null
 */
record Admission(Backend backend, InstructionGroup group, ExecutionContext context) {
    boolean admits(Operation operation) {
        double read = 0;
        boolean follows = false;
        for (CPOperand input : operation.inputs()) {
            if (input.isMatrix()) {
                read += cells(input, CostModel.MIN_CELLS);
                follows |= placeOf(input) == Place.DEVICE;
            }
        }
        double written = cells(operation.output(), read > 0 ? 0 : CostModel.MIN_CELLS);
        CPOperand first = operation.inputs().get(0);
        return switch (operation.kind()) {
            // A small part of a matrix does not justify an upload of the whole.
            case RANGE -> follows || written >= CostModel.MIN_CELLS && (placeOf(first) == Place.BOTH
                    || 2 * written >= read) || read >= CostModel.MIN_CELLS && variable(first) != null
                    && backend.takesRangesOf(variable(first));
            // The host writes only the block, where the device copies the whole matrix.
            case UPDATE -> variable(first) != null && variable(first).getUpdateType().isInPlace()
                    ? placeOf(first) == Place.DEVICE : follows || read >= CostModel.MIN_CELLS;
            // The result of a table may be vast and nearly empty. Each of these needs kernels and a wait of its own.
            case SENSITIVE, MEASURED -> read >= CostModel.MIN_CELLS;
            default -> follows || read + written >= CostModel.MIN_CELLS;
        };
    }

    /** A deferred result counts as on the device. */
    private Place placeOf(CPOperand matrix) {
        if (group != null && group.resultFor(matrix.getName()) != null) {
            return Place.DEVICE;
        }
        MatrixObject variable = variable(matrix);
        return variable == null ? Place.HOST : backend.placeOf(variable);
    }

    private double cells(CPOperand operand, double ifUnknown) {
        Term result = group == null ? null : group.resultFor(operand.getName());
        if (result != null) {
            return result.cells();
        }
        MatrixObject matrix = variable(operand);
        return matrix != null && matrix.getMetaData() != null && matrix.getDataCharacteristics().dimsKnown()
                ? (double) matrix.getNumRows() * matrix.getNumColumns() : ifUnknown;
    }

    private MatrixObject variable(CPOperand operand) {
        return context.getVariable(operand.getName()) instanceof MatrixObject matrix ? matrix : null;
    }
}
