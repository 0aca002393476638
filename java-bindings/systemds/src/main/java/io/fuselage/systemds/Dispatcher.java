package io.fuselage.systemds;

import io.fuselage.Matrix;
import java.util.ArrayList;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.sysds.common.Types.ValueType;
import org.apache.sysds.runtime.controlprogram.caching.CacheableData.CacheStatus;
import org.apache.sysds.runtime.controlprogram.caching.MatrixObject;
import org.apache.sysds.runtime.controlprogram.context.ExecutionContext;
import org.apache.sysds.runtime.instructions.Instruction;
import org.apache.sysds.runtime.instructions.cp.BooleanObject;
import org.apache.sysds.runtime.instructions.cp.CPInstruction;
import org.apache.sysds.runtime.instructions.cp.CPOperand;
import org.apache.sysds.runtime.instructions.cp.DoubleObject;
import org.apache.sysds.runtime.instructions.cp.ScalarObject;
import org.apache.sysds.runtime.matrix.data.MatrixBlock;

/** Runs each instruction on Fuselage, or leaves it to SystemDS and counts why. */
final class Dispatcher {
    /** A dense result of sparse inputs may be sparse in SystemDS. It is made up to this size, or growth. */
    private static final long HARMLESS_CELLS = 1 << 26;
    private static final int HARMLESS_GROWTH = 64;

    private final Settings settings;
    private final Device device;
    private final Residence residence;
    private final Report report;
    private final Costs costs;
    /** A parameter server changes blocks in place, and tells their variables nothing. */
    private final AtomicInteger parameterServers = new AtomicInteger();

    Dispatcher(Settings settings, Device device, Residence residence, Report report) {
        this.settings = settings;
        this.device = device;
        this.residence = residence;
        this.report = report;
        costs = new Costs(device, residence);
    }

    void process(Instruction instruction, ExecutionContext context) {
        if ("paramserv".equals(instruction.getOpcode())) {
            parameterServers.incrementAndGet();
            try {
                instruction.processInstruction(context);
            } finally {
                parameterServers.decrementAndGet();
            }
            return;
        }
        Job job = instruction instanceof CPInstruction local ? Job.of(local) : null;
        if (job == null) {
            instruction.processInstruction(context);
        } else if (!take(job, context)) {
            job.runOnHost(context);
        }
    }

    private boolean take(Job job, ExecutionContext context) {
        if (!settings.force() && isPlainlySmall(job, context)) {
            report.left(job, Left.SMALL);
            return false;
        }
        List<Operand> operands = new ArrayList<>();
        try {
            device.requirePossible();
            Left.unless(parameterServers.get() == 0, "inside a parameter server");
            open(job, context, operands);
            run(job, context, operands);
            report.ran(job);
            return true;
        } catch (Left left) {
            report.left(job, left.getMessage());
            return false;
        } finally {
            operands.forEach(Operand::close);
        }
    }

    /** Most instructions of most scripts end here, so it looks at sizes alone. */
    private static boolean isPlainlySmall(Job job, ExecutionContext context) {
        double cells = 0;
        boolean readsMatrix = false;
        for (CPOperand input : job.inputs()) {
            if (input.isMatrix() && context.getVariable(input.getName()) instanceof MatrixObject matrix) {
                readsMatrix = true;
                cells += matrix.getDataCharacteristics().dimsKnown()
                        ? (double) matrix.getNumRows() * matrix.getNumColumns() : Costs.LEAST_CELLS;
            }
        }
        return readsMatrix && cells < Costs.LEAST_CELLS;
    }

    /** A matrix that is given twice is one operand, so that it is read once. */
    private void open(Job job, ExecutionContext context, List<Operand> operands) {
        Map<MatrixObject, Operand> opened = new IdentityHashMap<>();
        for (CPOperand input : job.inputs()) {
            if (input.isScalar()) {
                ScalarObject scalar = context.getScalarInput(input);
                Left.unless(scalar.getValueType() != ValueType.STRING, "an operand that is not a number");
                operands.add(new Operand(scalar.getDoubleValue()));
                continue;
            }
            MatrixObject matrix = localMatrix(context, input);
            if (settings.check()) {
                // The formats that SystemDS gives the inputs decide which zeros it skips.
                residence.fetch(matrix);
            }
            operands.add(opened.computeIfAbsent(matrix, residence::open));
            Left.unless(matrix.getNumRows() > 0 && matrix.getNumColumns() > 0, "a matrix without cells");
        }
    }

    private static MatrixObject localMatrix(ExecutionContext context, CPOperand operand) {
        Object value = context.getVariable(operand.getName());
        Left.unless(value != null && value.getClass() == MatrixObject.class, "an operand that is not a local matrix");
        MatrixObject matrix = (MatrixObject) value;
        Left.unless(!matrix.isFederated() && !matrix.isPartitioned() && !matrix.isCompressed(),
                "a federated, partitioned or compressed matrix");
        return matrix;
    }

    private void run(Job job, ExecutionContext context, List<Operand> operands) {
        MatrixObject target = job.output().isScalar() ? null : localMatrix(context, job.output());
        Left.unless(target == null || target.getStatus() == CacheStatus.EMPTY && !target.isDirty(),
                "an output that has a value");
        Graph graph = new Graph();
        Term result = job.translation().apply(graph, operands);
        Left.unless(target != null || result.isScalar(), Left.SHAPES);
        requireModest(result, operands);
        Left.unless(settings.force() || costs.pays(graph, result, operands), Left.SMALL);

        Copy copy = device.run(graph, result, operands);
        try {
            if (settings.check()) {
                new Check(job, context, device, graph, result).compare(copy);
                report.checked();
            }
            if (target != null) {
                residence.assign(target, copy.share(), result.rows(), result.cols());
                if (mayBeSparse(result, operands)) {
                    examine(target);
                }
            } else {
                double value = copy.matrix().scalar();
                boolean isTruth = job.instruction().getOpcode().equals("contains");
                context.setScalarOutput(job.output().getName(),
                        isTruth ? new BooleanObject(value != 0) : new DoubleObject(value));
            }
        } finally {
            copy.matrix().close();
        }
    }

    /** Whether it is a dense image of a sparse input, as {@code A / rowSums(A)} is. */
    private static boolean mayBeSparse(Term result, List<Operand> operands) {
        return !result.isSparse() && operands.stream().anyMatch(in ->
                in.isMatrix() && in.entries() != Term.DENSE && result.hasShape(in.rows(), in.cols()));
    }

    /** Counts the zeros. If SystemDS would compress them it gets the cells, so that later work follows the entries. */
    private void examine(MatrixObject variable) {
        try (Operand cells = residence.open(variable)) {
            Graph graph = new Graph();
            Term count = graph.aggregate("sum", graph.map("!=", graph.of(cells), 0));
            try (Matrix counted = device.run(graph, count, List.of(cells)).matrix()) {
                if (MatrixBlock.evalSparseFormatInMemory(cells.rows(), cells.cols(), (long) counted.scalar())) {
                    residence.fetch(variable);
                }
            }
        } catch (Left noRoom) {
            residence.fetch(variable);
        }
    }

    private static void requireModest(Term result, List<Operand> operands) {
        List<Operand> matrices = operands.stream().filter(Operand::isMatrix).toList();
        Left.unless(result.stored() <= HARMLESS_CELLS || matrices.stream().noneMatch(Operand::isSparse)
                || result.stored() / HARMLESS_GROWTH <= matrices.stream().mapToLong(Operand::stored).sum(),
                "a large dense result of sparse inputs");
    }
}
