package io.fuselage.systemds.runtime;

import static io.fuselage.systemds.translate.FallbackException.TOO_SMALL;
import static io.fuselage.systemds.translate.FallbackException.require;

import io.fuselage.systemds.agent.Notes;
import io.fuselage.systemds.agent.Settings;
import io.fuselage.systemds.translate.FallbackException;
import io.fuselage.systemds.translate.Operation;
import io.fuselage.systemds.translate.Term;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.sysds.api.DMLScript;
import org.apache.sysds.runtime.DMLRuntimeException;
import org.apache.sysds.runtime.controlprogram.caching.MatrixObject;
import org.apache.sysds.runtime.controlprogram.context.ExecutionContext;
import org.apache.sysds.runtime.instructions.Instruction;
import org.apache.sysds.runtime.instructions.cp.CPOperand;

/**
 * Receives every instruction that SystemDS runs. It collects those that Fuselage can run into an
 * {@link InstructionGroup}, and runs the group when another instruction needs it, or at the end of the block.
 * Whatever Fuselage refuses, or fails at, runs as SystemDS's own instructions.
 */
public final class Dispatcher {
    private final Settings settings;
    private final Device device;
    private final Residency residency;
    private final Report report;
    private final GroupRunner runner;
    /** Null unless this thread has deferred instructions. */
    private final ThreadLocal<InstructionGroup> deferred = new ThreadLocal<>();
    /** A parameter server changes blocks in place without telling their variables. */
    private final AtomicInteger parameterServers = new AtomicInteger();

    public Dispatcher(Settings settings, Device device, Residency residency, Report report) {
        this.settings = settings;
        this.device = device;
        this.residency = residency;
        this.report = report;
        runner = new GroupRunner(settings, device, residency, report);
    }

    /** SystemDS's first step with an instruction, which may write the values of variables into its text. */
    public Instruction preprocess(Instruction instruction, ExecutionContext context) {
        InstructionGroup group = deferred.get();
        if (group != null
                && (group.context != context || instruction.requiresLabelUpdate() && group.isNeededBy(instruction))) {
            flush();
        }
        try {
            return instruction.preprocessInstruction(context);
        } catch (RuntimeException | Error failure) {
            discard();
            throw failure;
        }
    }

    public void process(Instruction instruction, ExecutionContext context) {
        try {
            Operation operation = operationOf(instruction);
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

    private static Operation operationOf(Instruction instruction) {
        try {
            return Operation.of(instruction);
        } catch (RuntimeException | LinkageError failure) {
            Notes.failure(failure);
            return null;
        }
    }

    private boolean tryToDefer(Operation operation, ExecutionContext context) {
        if (device.unusable() != null || !settings.force() && isSmall(operation, context)) {
            report.fellBack(List.of(operation), device.unusable() == null ? TOO_SMALL : device.unusable());
            return false;
        }
        if (deferred.get() != null && !deferred.get().accepts(operation)) {
            flush();
        }
        InstructionGroup group = deferred.get() != null ? deferred.get() : new InstructionGroup(context, residency);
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
            require(parameterServers.get() == 0, "inside a parameter server");
            // A check needs the format that SystemDS gives each input, since that decides which zeros it skips.
            group.add(operation, settings.check());
            return true;
        } catch (FallbackException refusal) {
            reason = refusal.getMessage();
        } catch (DMLRuntimeException unreadable) {
            // SystemDS reports that itself when it runs the instruction.
            reason = "an input that cannot be read";
        } catch (RuntimeException | LinkageError | VirtualMachineError failure) {
            reason = Notes.failure(failure);
        }
        report.fellBack(List.of(operation), reason);
        return false;
    }

    /** Most instructions of most scripts end here, so it looks only at sizes. */
    private boolean isSmall(Operation operation, ExecutionContext context) {
        double cells = 0;
        for (CPOperand input : operation.inputs()) {
            cells += input.isMatrix() ? cells(input, context, CostModel.MIN_CELLS) : 0;
        }
        return cells + cells(operation.output(), context, cells > 0 ? 0 : CostModel.MIN_CELLS) < CostModel.MIN_CELLS;
    }

    private double cells(CPOperand variable, ExecutionContext context, double ifUnknown) {
        Term result = deferred.get() == null ? null : deferred.get().resultFor(variable.getName());
        if (result != null) {
            return result.cells();
        }
        return context.getVariable(variable.getName()) instanceof MatrixObject matrix && matrix.getMetaData() != null
                && matrix.getDataCharacteristics().dimsKnown()
                ? (double) matrix.getNumRows() * matrix.getNumColumns() : ifUnknown;
    }

    private void processOnHost(Instruction instruction, Operation operation, ExecutionContext context) {
        InstructionGroup group = deferred.get();
        if (group != null && group.defer(instruction)) {
            return;
        } else if (group != null && !group.isIndependentOf(instruction)) {
            flush();
        }
        if (operation != null) {
            operation.runOnHost(context, false);
        } else if ("paramserv".equals(instruction.getOpcode())) {
            parameterServers.incrementAndGet();
            try {
                instruction.processInstruction(context);
            } finally {
                residency.dropUploads(context);
                parameterServers.decrementAndGet();
            }
        } else {
            instruction.processInstruction(context);
        }
    }

    private void run(InstructionGroup group) {
        List<Operation> operations = group.members().stream().map(InstructionGroup.Member::operation).toList();
        String refusal = null;
        try {
            runner.run(group);
            report.ran(operations);
        } catch (FallbackException fallback) {
            refusal = fallback.getMessage();
        } finally {
            group.release();
        }
        // A group may exceed the device's memory, or a limit of the compiler, although each of its members fits.
        boolean oneByOne = refusal != null && operations.size() > 1 && !refusal.equals(TOO_SMALL)
                && device.unusable() == null;
        if (refusal != null) {
            report.fellBack(operations, refusal);
        }
        for (InstructionGroup.Entry entry : group.entries()) {
            if (entry.operation() == null) {
                entry.instruction().processInstruction(group.context);
            } else if (refusal != null) {
                InstructionGroup single = oneByOne ? new InstructionGroup(group.context, residency) : null;
                if (single != null && tryToAdd(single, entry.operation())) {
                    run(single);
                } else {
                    entry.operation().runOnHost(group.context, false);
                }
            }
        }
    }
}
