package io.fuselage.systemds.runtime;

import static io.fuselage.systemds.translate.FallbackException.TOO_SMALL;

import io.fuselage.systemds.agent.Settings;
import io.fuselage.systemds.translate.FallbackException;
import io.fuselage.systemds.translate.Operation;
import java.util.List;
import org.apache.sysds.api.DMLScript;
import org.apache.sysds.runtime.DMLRuntimeException;
import org.apache.sysds.runtime.controlprogram.ProgramBlock;
import org.apache.sysds.runtime.controlprogram.context.ExecutionContext;
import org.apache.sysds.runtime.instructions.Instruction;

/**
 * Receives every instruction that SystemDS runs. It collects those that Fuselage can run into an
 * {@link InstructionGroup}, and runs the group when another instruction needs it, or at the end of the block.
 * Whatever Fuselage refuses, or fails at, runs as SystemDS's own instructions.
 */
public final class Dispatcher {
    private final Settings settings;
    private final Backend backend;
    private final Report report;
    /** Null unless this thread has deferred instructions. */
    private final ThreadLocal<InstructionGroup> deferred = new ThreadLocal<>();

    public Dispatcher(Settings settings, Device device, Residency residency, Report report) {
        this(settings, new GroupRunner(settings, device, residency, report), report);
    }

    Dispatcher(Settings settings, Backend backend, Report report) {
        this.settings = settings;
        this.backend = backend;
        this.report = report;
    }

    /** SystemDS's first step with an instruction, which may read its numbers and write them into its text. */
    public Instruction preprocess(Instruction instruction, ExecutionContext context) {
        InstructionGroup group = deferred.get();
        if (group != null && (group.context != context || group.hasNumberFor(instruction))) {
            flush();
        }
        try {
            Instruction prepared = instruction.preprocessInstruction(context);
            if (prepared != instruction) {
                prepared.setLocation(instruction);
            }
            return prepared;
        } catch (RuntimeException | Error failure) {
            discard();
            throw failure;
        }
    }

    public void process(Instruction instruction, ExecutionContext context, ProgramBlock block) {
        try {
            Operation operation = operationOf(instruction, block);
            if (operation == null || !tryToDefer(operation, context)) {
                processOnHost(instruction, operation, context);
            }
        } catch (RuntimeException | Error failure) {
            discard();
            throw failure;
        }
    }

    /** Runs this thread's deferred instructions. */
    public void flush() {
        InstructionGroup group = deferred.get();
        if (group != null) {
            deferred.set(null);
            run(group);
        }
    }

    /** The script has failed, and its thread may run another. */
    private void discard() {
        InstructionGroup group = deferred.get();
        if (group != null) {
            deferred.set(null);
            group.release();
        }
    }

    private Operation operationOf(Instruction instruction, ProgramBlock block) {
        try {
            return Operation.of(instruction, block);
        } catch (RuntimeException | LinkageError failure) {
            backend.failed(failure);
            return null;
        }
    }

    private boolean tryToDefer(Operation operation, ExecutionContext context) {
        String refusal = backend.refusal();
        if (refusal != null
                || !settings.force() && !new Admission(backend, deferred.get(), context).admits(operation)) {
            report.fellBack(List.of(operation), refusal == null ? TOO_SMALL : refusal);
            return false;
        }
        // A measurement would compute the group's work twice, and a check cannot bound errors through a sort.
        boolean leads = operation.kind() == Operation.Kind.MEASURED
                || operation.kind() == Operation.Kind.SENSITIVE && settings.check();
        if (deferred.get() != null && (leads || !deferred.get().accepts(operation))) {
            flush();
        }
        InstructionGroup group = deferred.get() != null ? deferred.get() : new InstructionGroup(context, backend);
        if (!tryToAdd(group, operation)) {
            flush();
            return false;
        }
        deferred.set(group);
        // Lineage caching reads each result at once, and a named variable may be read by other means than instructions.
        if (DMLScript.LINEAGE || !InstructionGroup.isTemporary(operation.output())) {
            flush();
        }
        return true;
    }

    private boolean tryToAdd(InstructionGroup group, Operation operation) {
        String reason;
        try {
            group.add(operation);
            return true;
        } catch (FallbackException refusal) {
            reason = refusal.getMessage();
        } catch (DMLRuntimeException unreadable) {
            // SystemDS reports that itself when it runs the instruction.
            reason = "an input that cannot be read";
        } catch (RuntimeException | LinkageError | VirtualMachineError failure) {
            reason = backend.failed(failure);
        }
        report.fellBack(List.of(operation), reason);
        return false;
    }

    private void processOnHost(Instruction instruction, Operation operation, ExecutionContext context) {
        InstructionGroup group = deferred.get();
        if (group != null && group.defer(instruction)) {
            return;
        } else if (group != null && !group.isIndependentOf(instruction)) {
            flush();
        }
        backend.runOnHost(instruction, operation, context);
    }

    private void run(InstructionGroup group) {
        List<Operation> operations = group.operations();
        String refusal = null;
        try {
            backend.run(group);
            report.ran(operations);
        } catch (FallbackException fallback) {
            refusal = fallback.getMessage();
        } finally {
            group.release();
        }
        // A group may exceed the device's memory, or a limit of the compiler, although each of its members fits.
        boolean oneByOne = refusal != null && operations.size() > 1 && !refusal.equals(TOO_SMALL)
                && backend.refusal() == null;
        if (refusal != null) {
            report.fellBack(operations, refusal);
        }
        for (InstructionGroup.Entry entry : group.entries()) {
            if (entry.operation() == null || refusal != null) {
                InstructionGroup single =
                        oneByOne && entry.operation() != null ? new InstructionGroup(group.context, backend) : null;
                if (single != null && tryToAdd(single, entry.operation())) {
                    run(single);
                } else {
                    runLate(entry, group.context);
                }
            }
        }
    }

    /** SystemDS would blame the instruction that it has got to by now. */
    private void runLate(InstructionGroup.Entry entry, ExecutionContext context) {
        try {
            backend.runOnHost(entry.instruction(), entry.operation(), context);
        } catch (RuntimeException failure) {
            throw new DMLRuntimeException(
                    "Error evaluating " + Report.describe(entry.instruction()) + ": " + entry.instruction(), failure);
        }
    }
}
