package io.fuselage.systemds;

import java.util.List;
import java.util.function.BiFunction;
import org.apache.sysds.hops.codegen.cplan.CNodeCell;
import org.apache.sysds.hops.codegen.cplan.CNodeMultiAgg;
import org.apache.sysds.hops.codegen.cplan.CNodeOuterProduct;
import org.apache.sysds.hops.codegen.cplan.CNodeRow;
import org.apache.sysds.hops.codegen.cplan.CNodeTpl;
import org.apache.sysds.runtime.codegen.SpoofCellwise;
import org.apache.sysds.runtime.codegen.SpoofMultiAggregate;
import org.apache.sysds.runtime.codegen.SpoofRowwise;
import org.apache.sysds.runtime.instructions.cp.CPInstruction;
import org.apache.sysds.runtime.instructions.cp.CPOperand;
import org.apache.sysds.runtime.instructions.cp.SpoofCPInstruction;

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
