package io.fuselage.systemds;

import java.util.ArrayList;
import java.util.List;
import java.util.function.BiFunction;
import org.apache.sysds.hops.codegen.cplan.CNodeCell;
import org.apache.sysds.hops.codegen.cplan.CNodeMultiAgg;
import org.apache.sysds.hops.codegen.cplan.CNodeOuterProduct;
import org.apache.sysds.hops.codegen.cplan.CNodeRow;
import org.apache.sysds.hops.codegen.cplan.CNodeTpl;
import org.apache.sysds.runtime.codegen.SpoofCellwise;
import org.apache.sysds.runtime.codegen.SpoofMultiAggregate;
import org.apache.sysds.runtime.codegen.SpoofOperator;
import org.apache.sysds.runtime.codegen.SpoofRowwise;
import org.apache.sysds.runtime.compress.CompressedMatrixBlock;
import org.apache.sysds.runtime.controlprogram.context.ExecutionContext;
import org.apache.sysds.runtime.instructions.cp.CPInstruction;
import org.apache.sysds.runtime.instructions.cp.CPOperand;
import org.apache.sysds.runtime.instructions.cp.DoubleObject;
import org.apache.sysds.runtime.instructions.cp.ScalarObject;
import org.apache.sysds.runtime.instructions.cp.SpoofCPInstruction;
import org.apache.sysds.runtime.matrix.data.MatrixBlock;

/**
 * An instruction of a kind that Fuselage can take.
 *
 * @param translation gives the result from the inputs' values, or throws {@link Left}
 */
record Job(CPInstruction instruction, List<CPOperand> inputs, CPOperand output,
        BiFunction<Graph, List<Operand>, Term> translation) {

    /** Null for any other instruction. */
    static Job of(CPInstruction instruction) {
        if (instruction instanceof SpoofCPInstruction fused) {
            return new Job(fused, List.of(fused.getInputs()), fused.output, (graph, in) -> translate(fused, graph, in));
        }
        return Plain.jobOf(instruction);
    }

    boolean isFused() {
        return instruction instanceof SpoofCPInstruction;
    }

    /** The result of a fused operator's own class, with a number as one cell. */
    MatrixBlock runOnOneThread(ExecutionContext context) {
        ArrayList<MatrixBlock> matrices = new ArrayList<>();
        ArrayList<ScalarObject> scalars = new ArrayList<>();
        for (CPOperand input : inputs) {
            if (input.isMatrix()) {
                MatrixBlock block = context.getMatrixObject(input).acquireReadAndRelease();
                matrices.add(CompressedMatrixBlock.getUncompressed(block));
            } else {
                scalars.add(context.getScalarInput(input));
            }
        }
        SpoofOperator operator = ((SpoofCPInstruction) instruction).getSpoofOperator();
        return output.isScalar() ? new MatrixBlock(operator.execute(matrices, scalars, 1).getDoubleValue())
                : operator.execute(matrices, scalars, new MatrixBlock(), 1);
    }

    /** Runs it in SystemDS. */
    void runOnHost(ExecutionContext context) {
        if (!(instruction instanceof SpoofCPInstruction fused && Faults.needsOneThread(fused))) {
            instruction.processInstruction(context);
        } else if (output.isScalar()) {
            context.setScalarOutput(output.getName(), new DoubleObject(runOnOneThread(context).get(0, 0)));
        } else {
            context.setMatrixOutput(output.getName(), runOnOneThread(context));
        }
    }

    /** A number as SystemDS prints it into instructions and generated code. */
    static double parse(String text) {
        try {
            return Double.parseDouble(text);
        } catch (NumberFormatException other) {
            throw new Left("an operand that is not a number");
        }
    }

    private static Term translate(SpoofCPInstruction fused, Graph graph, List<Operand> in) {
        CNodeTpl template = Generation.templateOf(fused.getOperatorClass());
        if (template instanceof CNodeCell cell) {
            return new CellTemplate(graph, in).translate(cell, (SpoofCellwise) fused.getSpoofOperator());
        } else if (template instanceof CNodeMultiAgg multi) {
            return new CellTemplate(graph, in).translate(multi, (SpoofMultiAggregate) fused.getSpoofOperator());
        } else if (template instanceof CNodeRow row) {
            return new RowTemplate(graph, in, row).translate((SpoofRowwise) fused.getSpoofOperator());
        }
        return new OuterTemplate(graph, in).translate((CNodeOuterProduct) template);
    }
}
