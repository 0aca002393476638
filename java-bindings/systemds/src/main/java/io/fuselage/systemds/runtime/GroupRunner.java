package io.fuselage.systemds.runtime;

import static io.fuselage.systemds.translate.FallbackException.CELLS;
import static io.fuselage.systemds.translate.FallbackException.TOO_SMALL;
import static io.fuselage.systemds.translate.FallbackException.require;

import io.fuselage.ShapeException;
import io.fuselage.systemds.agent.Notes;
import io.fuselage.systemds.agent.Settings;
import io.fuselage.systemds.check.Check;
import io.fuselage.systemds.runtime.InstructionGroup.Member;
import io.fuselage.systemds.translate.FallbackException;
import io.fuselage.systemds.translate.Graph;
import io.fuselage.systemds.translate.Operation;
import io.fuselage.systemds.translate.Term;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;
import org.apache.sysds.runtime.controlprogram.caching.MatrixObject;
import org.apache.sysds.runtime.controlprogram.context.ExecutionContext;
import org.apache.sysds.runtime.instructions.Instruction;
import org.apache.sysds.runtime.instructions.cp.BooleanObject;
import org.apache.sysds.runtime.instructions.cp.DoubleObject;
import org.apache.sysds.runtime.instructions.cp.ScalarObject;
import org.apache.sysds.runtime.matrix.data.MatrixBlock;

/** Runs a group's program on the device, if that pays, and gives its results to SystemDS's variables. */
final class GroupRunner implements Backend {
    private final Settings settings;
    private final Device device;
    private final Residency residency;
    private final Report report;
    private final CostModel costs;
    /** A parameter server changes blocks in place without telling their variables. */
    private final AtomicInteger parameterServers = new AtomicInteger();

    GroupRunner(Settings settings, Device device, Residency residency, Report report) {
        this.settings = settings;
        this.device = device;
        this.residency = residency;
        this.report = report;
        costs = new CostModel(device, residency);
    }

    @Override
    public String refusal() {
        return parameterServers.get() > 0 ? "inside a parameter server" : device.unusable();
    }

    @Override
    public Form.Place placeOf(MatrixObject variable) {
        return residency.placeOf(variable);
    }

    @Override
    public boolean takesRangesOf(MatrixObject variable) {
        return costs.paysToTakeRangesOf(variable);
    }

    @Override
    public Input open(MatrixObject variable) {
        // A check needs the format that SystemDS gives each input, since that decides which zeros it skips.
        if (settings.check()) {
            residency.download(variable);
        }
        return residency.open(variable);
    }

    @Override
    public double measure(InstructionGroup group, Term term) {
        require(settings.force() || costs.paysToMeasure(group), TOO_SMALL);
        device.open();
        return guarded(() -> valueOf(group.graph, term, group.inputs()));
    }

    @Override
    public void run(InstructionGroup group) {
        require(settings.force() || guarded(() -> costs.pays(group)), TOO_SMALL);
        device.open();
        costs.creditRanges(group);
        List<Member> outputs = group.outputs();
        List<DeviceCopy> results = new ArrayList<>();
        try {
            List<ScalarObject> numbers = guarded(() -> compute(group, results));
            if (settings.check()) {
                check(group, outputs, results);
            }
            for (int at = 0; at < outputs.size(); at++) {
                Member output = outputs.get(at);
                if (output.target() == null) {
                    group.context.setScalarOutput(output.name(), numbers.get(at));
                } else {
                    residency.assign(output.target(), results.get(at).share(),
                            group.graph.isSparseInSystemDs(output.result()));
                }
            }
        } finally {
            results.forEach(DeviceCopy::close);
        }
        for (Member output : outputs) {
            if (output.target() != null && mayBeSparse(output.result(), group)) {
                compressIfSparse(output.target());
            }
        }
    }

    @Override
    public void runOnHost(Instruction instruction, Operation operation, ExecutionContext context) {
        report.running(instruction);
        if (operation != null) {
            operation.runOnHost(context, false);
            if (operation.kind() == Operation.Kind.RANGE && device.isInUse() && operation.output().isMatrix()) {
                residency.noteRange(context.getMatrixObject(operation.output()),
                        context.getMatrixObject(operation.inputs().get(0)));
            }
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
        report.running(null);
    }

    @Override
    public String failed(Throwable failure) {
        device.failed(failure);
        return Notes.failure(failure);
    }

    /** Turns any failure of a step that changes no variable into a fallback. */
    private <T> T guarded(Supplier<T> step) {
        try {
            return step.get();
        } catch (FallbackException refusal) {
            throw refusal;
        } catch (RuntimeException | LinkageError | VirtualMachineError failure) {
            throw new FallbackException(failed(failure));
        }
    }

    /** Adds the outputs and then the guards to {@code results}. Returns the numbers, with null for each matrix. */
    private List<ScalarObject> compute(InstructionGroup group, List<DeviceCopy> results) {
        List<Member> outputs = group.outputs();
        List<Term> wanted = group.wanted();
        try {
            results.addAll(device.run(group.graph, wanted, group.inputs()));
            for (DeviceCopy guard : results.subList(outputs.size(), results.size())) {
                require(guard.matrix().scalar() == 0, CELLS);
            }
        } catch (ShapeException fault) {
            // That is how a singular matrix is reported, and each instruction that may meet one has a guard.
            require(wanted.size() == outputs.size(), CELLS);
            throw fault;
        }
        List<ScalarObject> numbers = new ArrayList<>();
        for (Member output : outputs) {
            if (output.target() != null) {
                numbers.add(null);
                continue;
            }
            double value = results.get(numbers.size()).matrix().scalar();
            boolean isBoolean = output.operation().instruction().getOpcode().equals("contains");
            numbers.add(isBoolean ? new BooleanObject(value != 0) : new DoubleObject(value));
        }
        return numbers;
    }

    private double valueOf(Graph graph, Term term, Collection<Input> inputs) {
        try (DeviceCopy value = device.run(graph, List.of(term), inputs).get(0)) {
            return value.matrix().scalar();
        }
    }

    private void check(InstructionGroup group, List<Member> outputs, List<DeviceCopy> results) {
        try (Check check = new Check(group.operations(), group.context, group.graph,
                bounds -> device.evaluate(bounds, group.graph))) {
            for (int at = 0; at < outputs.size(); at++) {
                check.compare(outputs.get(at).operation(), outputs.get(at).result(), results.get(at).download());
            }
        }
        report.checked(group.members().size());
    }

    /**
     * Whether a dense result has the shape of a sparse operand, as {@code A / rowSums(A)} has. A matrix that is filled
     * block by block is dense on purpose.
     */
    private static boolean mayBeSparse(Term result, InstructionGroup group) {
        return !result.isSparse() && !Term.isNarrow(result.rows(), result.cols()) && group.members().stream()
                .filter(member -> member.operation().kind() != Operation.Kind.UPDATE)
                .flatMap(member -> member.operands().stream()).anyMatch(in -> in.isMatrix() && in.term().isSparse()
                        && result.hasShape(in.term().rows(), in.term().cols()));
    }

    /** Makes a value sparse if an upload would, so that later work visits only the nonzero cells. */
    private void compressIfSparse(MatrixObject variable) {
        try (Input input = residency.open(variable)) {
            Graph graph = new Graph();
            Term cells = input.addTo(graph).term();
            long nonzeros = guarded(() -> (long) valueOf(graph, graph.countNonzeros(cells), List.of(input)));
            if (MatrixBlock.evalSparseFormatInMemory(cells.rows(), cells.cols(), nonzeros)) {
                boolean staysDense = Blocks.entriesOnDevice(cells.rows(), cells.cols(), nonzeros) == Term.DENSE;
                List<Term> wanted = List.of(staysDense ? cells : graph.sparse(cells, nonzeros));
                residency.assign(variable, guarded(() -> device.run(graph, wanted, List.of(input)).get(0)), true);
            }
        } catch (FallbackException uncounted) {
            residency.download(variable);
        }
    }
}
