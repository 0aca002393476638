package io.fuselage.systemds.translate;

import java.util.List;
import org.apache.sysds.runtime.controlprogram.ProgramBlock;
import org.apache.sysds.runtime.controlprogram.context.ExecutionContext;
import org.apache.sysds.runtime.instructions.Instruction;
import org.apache.sysds.runtime.instructions.cp.CPInstruction;
import org.apache.sysds.runtime.instructions.cp.CPOperand;
import org.apache.sysds.runtime.instructions.cp.MultiReturnBuiltinCPInstruction;
import org.apache.sysds.runtime.instructions.cp.SpoofCPInstruction;

/** An instruction of a kind that Fuselage can run, with its translation. */
public record Operation(CPInstruction instruction, Kind kind, List<CPOperand> inputs, CPOperand output,
        Translation translation) {
    /** What grouping and the cost model must know of an instruction. */
    public enum Kind {
        ORDINARY,
        /** Reads only a range of its first operand. */
        RANGE,
        /** Replaces a block of its first operand, which SystemDS may do in place. */
        UPDATE,
        /** Concatenates, so an operand may have no cells. */
        BIND,
        /** Sorts, counts or factorises, so the rounding errors of its operands may change the whole result. */
        SENSITIVE,
        /** As {@link #SENSITIVE}, and the size of its result depends on cells. */
        MEASURED
    }

    /** Adds an instruction's steps to a graph and returns its result, or throws {@link FallbackException}. */
    public interface Translation {
        Term apply(Graph graph, List<Operand> operands);
    }

    Operation(CPInstruction instruction, List<CPOperand> inputs, CPOperand output, Translation translation) {
        this(instruction, Kind.ORDINARY, inputs, output, translation);
    }

    /** Returns null for any other instruction. */
    public static Operation of(Instruction instruction, ProgramBlock block) {
        if (instruction instanceof SpoofCPInstruction fused) {
            return new Operation(fused, List.of(fused.getInputs()), fused.output,
                    (graph, in) -> GeneratedOperators.translate(fused, graph, in));
        } else if (instruction instanceof MultiReturnBuiltinCPInstruction several) {
            return Factorisations.eigenvalues(several, block);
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
