package io.fuselage.systemds.translate;

import java.util.List;
import org.apache.sysds.runtime.controlprogram.context.ExecutionContext;
import org.apache.sysds.runtime.instructions.Instruction;
import org.apache.sysds.runtime.instructions.cp.CPInstruction;
import org.apache.sysds.runtime.instructions.cp.CPOperand;
import org.apache.sysds.runtime.instructions.cp.SpoofCPInstruction;

/** An instruction of a kind that Fuselage can run, with its translation. */
public record Operation(CPInstruction instruction, List<CPOperand> inputs, CPOperand output, Translation translation) {
    /** Adds an instruction's steps to a graph and returns its result, or throws {@link FallbackException}. */
    public interface Translation {
        Term apply(Graph graph, List<Operand> operands);
    }

    /** Returns null for any other instruction. */
    public static Operation of(Instruction instruction) {
        if (instruction instanceof SpoofCPInstruction fused) {
            return new Operation(fused, List.of(fused.getInputs()), fused.output,
                    (graph, in) -> GeneratedOperators.translate(fused, graph, in));
        }
        return UnfusedInstructions.operationOf(instruction);
    }

    /** Whether it is an operator from SystemDS's code generator. */
    public boolean isGenerated() {
        return instruction instanceof SpoofCPInstruction;
    }

    /** Runs it in SystemDS. As the reference for a check, a generated class runs on one thread. */
    public void runOnHost(ExecutionContext context, boolean asReference) {
        if (instruction instanceof SpoofCPInstruction fused && (asReference || UpstreamBugs.needsOneThread(fused))) {
            GeneratedOperators.runOnOneThread(fused, context);
        } else {
            instruction.processInstruction(context);
        }
    }

    /** Parses a number as SystemDS prints it into instructions and generated code. */
    static double parse(String text) {
        try {
            return Double.parseDouble(text);
        } catch (NumberFormatException other) {
            throw new FallbackException("an operand that is not a number");
        }
    }
}
