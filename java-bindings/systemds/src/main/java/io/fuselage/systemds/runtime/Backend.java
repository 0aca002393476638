package io.fuselage.systemds.runtime;

import io.fuselage.systemds.translate.FallbackException;
import io.fuselage.systemds.translate.Operation;
import io.fuselage.systemds.translate.Term;
import org.apache.sysds.runtime.controlprogram.caching.MatrixObject;
import org.apache.sysds.runtime.controlprogram.context.ExecutionContext;
import org.apache.sysds.runtime.instructions.Instruction;

/** What a {@link Dispatcher} hands its work to: the {@link GroupRunner}, or a {@link Rehearsal} with only shapes. */
interface Backend {
    /** Why no work can go to the device now, or null. */
    String refusal();

    Form.Place placeOf(MatrixObject variable);

    /** Whether so many ranges of a variable have been uploaded that the device should have all of it. */
    boolean takesRangesOf(MatrixObject variable);

    /** The variable as an input, which the caller closes. */
    Input open(MatrixObject variable);

    /** Computes a 1 x 1 term of a group that is still growing, or throws {@link FallbackException}. */
    double measure(InstructionGroup group, Term term);

    /** Sets all outputs of a group, or throws {@link FallbackException} before it has set any. */
    void run(InstructionGroup group);

    /** The operation is null for an instruction that has no translation. */
    void runOnHost(Instruction instruction, Operation operation, ExecutionContext context);

    /** Notes an unexpected failure, and returns one line for the statistics. */
    String failed(Throwable failure);
}
