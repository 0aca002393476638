package io.fuselage.systemds.runtime;

import static io.fuselage.systemds.translate.FallbackException.TOO_SMALL;
import static io.fuselage.systemds.translate.FallbackException.require;

import io.fuselage.systemds.agent.Notes;
import io.fuselage.systemds.agent.Settings;
import io.fuselage.systemds.check.Check;
import io.fuselage.systemds.runtime.InstructionGroup.Member;
import io.fuselage.systemds.translate.FallbackException;
import io.fuselage.systemds.translate.Graph;
import io.fuselage.systemds.translate.Term;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Supplier;
import org.apache.sysds.runtime.controlprogram.caching.MatrixObject;
import org.apache.sysds.runtime.instructions.cp.BooleanObject;
import org.apache.sysds.runtime.instructions.cp.DoubleObject;
import org.apache.sysds.runtime.instructions.cp.ScalarObject;
import org.apache.sysds.runtime.matrix.data.MatrixBlock;

/** Runs a group's program on the device, if that pays, and gives its results to SystemDS's variables. */
final class GroupRunner {
    private final Settings settings;
    private final Device device;
    private final Residency residency;
    private final Report report;
    private final CostModel costs;

    GroupRunner(Settings settings, Device device, Residency residency, Report report) {
        this.settings = settings;
        this.device = device;
        this.residency = residency;
        this.report = report;
        costs = new CostModel(device, residency);
    }

    /** Sets all outputs, or throws {@link FallbackException} before it has set any. */
    void run(InstructionGroup group) {
        List<Member> outputs = group.outputs();
        List<Term> terms = outputs.stream().map(Member::result).toList();
        require(settings.force() || guarded(() -> costs.pays(group, terms)), TOO_SMALL);
        device.open();
        List<DeviceCopy> results = guarded(() -> device.run(group.graph, terms, group.inputs()));
        try {
            List<ScalarObject> numbers = guarded(() -> readNumbers(outputs, results));
            if (settings.check()) {
                check(group, outputs, results);
            }
            for (int at = 0; at < outputs.size(); at++) {
                Member output = outputs.get(at);
                if (output.target() == null) {
                    group.context.setScalarOutput(output.name(), numbers.get(at));
                } else {
                    residency.assign(output.target(), results.get(at).share(), output.result());
                }
            }
        } finally {
            results.forEach(DeviceCopy::close);
        }
        outputs.stream().filter(output -> output.target() != null && mayBeSparse(output.result(), group))
                .forEach(output -> downloadIfSparse(output.target()));
    }

    /** Turns any failure of a step that changes no variable into a fallback. */
    private <T> T guarded(Supplier<T> step) {
        try {
            return step.get();
        } catch (FallbackException refusal) {
            throw refusal;
        } catch (RuntimeException | LinkageError | VirtualMachineError failure) {
            String reason = Notes.failure(failure);
            device.failed(failure);
            throw new FallbackException(reason);
        }
    }

    /** The list has null in the place of each matrix. */
    private static List<ScalarObject> readNumbers(List<Member> outputs, List<DeviceCopy> results) {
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

    private void check(InstructionGroup group, List<Member> outputs, List<DeviceCopy> results) {
        List<Member> members = group.members();
        try (Check check = new Check(members.stream().map(Member::operation).toList(), group.context, group.graph,
                bounds -> device.evaluate(bounds, group.graph))) {
            for (int at = 0; at < outputs.size(); at++) {
                check.compare(outputs.get(at).operation(), outputs.get(at).result(), results.get(at).download());
            }
        }
        report.checked(members.size());
    }

    /** Whether a dense result has the shape of a sparse operand, as {@code A / rowSums(A)} has. */
    private static boolean mayBeSparse(Term result, InstructionGroup group) {
        return !result.isSparse() && group.members().stream().flatMap(member -> member.operands().stream())
                .anyMatch(in -> in.isMatrix() && in.term().isSparse()
                        && result.hasShape(in.term().rows(), in.term().cols()));
    }

    /** If SystemDS would store the value sparse, it gets it now, so that later work visits only the nonzero cells. */
    private void downloadIfSparse(MatrixObject variable) {
        try (Input input = residency.open(variable)) {
            Graph graph = new Graph();
            Term cells = input.addTo(graph).term();
            long nonzeros = guarded(() -> {
                try (DeviceCopy count = device.run(graph, List.of(graph.countNonzeros(cells)), List.of(input)).get(0)) {
                    return (long) count.matrix().scalar();
                }
            });
            if (MatrixBlock.evalSparseFormatInMemory(cells.rows(), cells.cols(), nonzeros)) {
                residency.download(variable);
            }
        } catch (FallbackException uncounted) {
            residency.download(variable);
        }
    }
}
