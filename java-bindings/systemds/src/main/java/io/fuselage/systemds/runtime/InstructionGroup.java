package io.fuselage.systemds.runtime;

import static io.fuselage.systemds.translate.FallbackException.NO_CELLS;
import static io.fuselage.systemds.translate.FallbackException.SHAPES;
import static io.fuselage.systemds.translate.FallbackException.require;

import io.fuselage.systemds.translate.Graph;
import io.fuselage.systemds.translate.Operand;
import io.fuselage.systemds.translate.Operation;
import io.fuselage.systemds.translate.Term;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.sysds.lops.Lop;
import org.apache.sysds.runtime.controlprogram.caching.CacheableData.CacheStatus;
import org.apache.sysds.runtime.controlprogram.caching.MatrixObject;
import org.apache.sysds.runtime.controlprogram.context.ExecutionContext;
import org.apache.sysds.runtime.instructions.Instruction;
import org.apache.sysds.runtime.instructions.cp.AggregateUnaryCPInstruction;
import org.apache.sysds.runtime.instructions.cp.BinaryScalarScalarCPInstruction;
import org.apache.sysds.runtime.instructions.cp.CPOperand;
import org.apache.sysds.runtime.instructions.cp.ComputationCPInstruction;
import org.apache.sysds.runtime.instructions.cp.IntObject;
import org.apache.sysds.runtime.instructions.cp.MatrixBuiltinNaryCPInstruction;
import org.apache.sysds.runtime.instructions.cp.ScalarObject;
import org.apache.sysds.runtime.instructions.cp.VariableCPInstruction;

/**
 * Instructions of one block that are deferred, so that Fuselage can fuse them into one program.
 *
 * <p>SystemDS gives each intermediate a new temporary variable, and removes it with {@code rmvar} after its last use.
 * Those removals are deferred too, and a matrix that is removed within the group is never stored. Until the group has
 * run, no variable has changed, so SystemDS can still run the same instructions in the same order.
 *
 * <p>What runs for every instruction is written with loops. A training often ends before the JVM has compiled it, and
 * until then streams take longer than the kernels do.
 */
final class InstructionGroup {
    /** The instructions that need only the shape of a matrix. */
    static final Set<String> COUNTS = Set.of("nrow", "ncol", "length");

    /** Bounds the time that one program takes to compile. */
    private static final int MAX_MEMBERS = 48;
    /** A dense result of sparse inputs may be sparse in SystemDS. It is allowed up to this size, or this growth. */
    private static final long MAX_DENSIFIED_CELLS = 1 << 26;
    private static final int MAX_DENSIFIED_GROWTH = 64;
    private static final Set<String> CASTS = Set.of("castdts", "castdtm", "castvti", "castvtd", "castvtb");

    /**
     * A translated instruction.
     *
     * @param work as {@link Graph#work}
     * @param guards as {@link Graph#takeGuards}
     * @param target the variable for its result, or null if that is a number
     */
    record Member(Operation operation, List<Operand> operands, Term result, double work, List<Term> guards,
            MatrixObject target) {
        String name() {
            return operation.output().getName();
        }
    }

    /** One deferred instruction. The operation is null for a removal or for arithmetic on numbers. */
    record Entry(Instruction instruction, Operation operation) {}

    final ExecutionContext context;
    final Graph graph;

    private final Backend backend;
    private final List<Entry> entries = new ArrayList<>();
    private final Map<String, Member> members = new LinkedHashMap<>();
    private final Map<MatrixObject, Input> inputs = new LinkedHashMap<>();
    /** The variables that deferred instructions will set or remove. */
    private final Set<String> pending = new HashSet<>();
    private final Set<String> numbers = new HashSet<>();
    private final Set<String> removed = new HashSet<>();
    private final Set<String> read = new HashSet<>();

    InstructionGroup(ExecutionContext context, Backend backend) {
        this.context = context;
        this.backend = backend;
        graph = new Graph(term -> backend.measure(this, term));
    }

    List<Entry> entries() {
        return entries;
    }

    List<Member> members() {
        return List.copyOf(members.values());
    }

    List<Operation> operations() {
        List<Operation> operations = new ArrayList<>();
        for (Member member : members.values()) {
            operations.add(member.operation);
        }
        return operations;
    }

    /** The members whose results outlive the group. Deferred arithmetic may read any number. */
    List<Member> outputs() {
        List<Member> outputs = new ArrayList<>();
        for (Member member : members.values()) {
            if (member.target == null || !removed.contains(member.name())) {
                outputs.add(member);
            }
        }
        return outputs;
    }

    /** What its program computes: the outputs, and then the guards. */
    List<Term> wanted() {
        List<Term> wanted = new ArrayList<>();
        for (Member output : outputs()) {
            wanted.add(output.result);
        }
        for (Member member : members.values()) {
            wanted.addAll(member.guards);
        }
        return wanted;
    }

    Graph.Key key() {
        return graph.key(wanted());
    }

    Collection<Input> inputs() {
        return inputs.values();
    }

    /** The deferred result that a variable will hold, or null. */
    Term resultFor(String name) {
        Member member = members.get(name);
        return member == null ? null : member.result;
    }

    /** Whether there is room, and the operation needs no number that is still to be computed. */
    boolean accepts(Operation operation) {
        for (CPOperand in : operation.inputs()) {
            if (!in.isLiteral() && pending.contains(in.getName())
                    && (!in.isMatrix() || removed.contains(in.getName()))) {
                return false;
            }
        }
        return members.size() < MAX_MEMBERS && !pending.contains(operation.output().getName());
    }

    /** Translates an operation. If that throws, the group must run before anything else is added. */
    void add(Operation operation) {
        MatrixObject target = operation.output().isScalar() ? null : localMatrix(operation.output());
        require(target == null || target.getStatus() == CacheStatus.EMPTY && !target.isDirty(),
                "an output that has a value");
        int kept = inputs.size();
        try {
            List<Operand> operands = new ArrayList<>();
            for (CPOperand input : operation.inputs()) {
                Operand opened = open(input, operation.instruction());
                require(operation.kind() == Operation.Kind.BIND || !opened.isMatrix() || opened.term().cells() > 0,
                        NO_CELLS);
                operands.add(opened);
            }
            double work = graph.work();
            Term result = operation.translation().apply(graph, operands);
            require(target != null || result.isScalar(), SHAPES);
            result = target == null ? graph.dense(result) : result;
            requireModestGrowth(result, operands);
            if (operation.kind() == Operation.Kind.UPDATE) {
                target.setUpdateType(localMatrix(operation.inputs().get(0)).getUpdateType());
            }
            Member member = new Member(operation, operands, result, graph.work() - work, graph.takeGuards(), target);
            members.put(member.name(), member);
            pending.add(member.name());
            if (target == null) {
                numbers.add(member.name());
            }
            for (CPOperand input : operation.inputs()) {
                read.add(input.getName());
            }
            entries.add(new Entry(operation.instruction(), operation));
        } catch (RuntimeException | Error failure) {
            inputs.keySet().stream().skip(kept).toList().forEach(variable -> inputs.remove(variable).close());
            throw failure;
        }
    }

    /**
     * Defers the removal of a variable that the group uses, or arithmetic on its numbers, or answers a question about
     * the shape of a result. Returns whether it did.
     */
    boolean defer(Instruction instruction) {
        if (instruction instanceof AggregateUnaryCPInstruction count && COUNTS.contains(count.getOpcode())
                && isTemporary(count.output) && resultFor(count.input1.getName()) != null) {
            Term x = resultFor(count.input1.getName());
            context.setScalarOutput(count.output.getName(), new IntObject(count.getOpcode().equals("nrow") ? x.rows()
                    : count.getOpcode().equals("ncol") ? x.cols() : x.cells()));
            return true;
        } else if (instruction instanceof VariableCPInstruction removal && removal.getOpcode().equals("rmvar")) {
            List<String> names = new ArrayList<>();
            for (CPOperand variable : removal.getInputs()) {
                names.add(variable.getName());
            }
            if (Collections.disjoint(read, names) && Collections.disjoint(pending, names)) {
                return false;
            }
            removed.addAll(names);
            pending.addAll(names);
        } else if (instruction instanceof BinaryScalarScalarCPInstruction arithmetic && isTemporary(arithmetic.output)
                && isNeededBy(instruction)) {
            read.addAll(List.of(arithmetic.input1.getName(), arithmetic.input2.getName()));
            pending.add(arithmetic.output.getName());
            numbers.add(arithmetic.output.getName());
        } else {
            return false;
        }
        entries.add(new Entry(instruction, null));
        return true;
    }

    /** Whether an instruction that {@link #defer} declined may run first: neither changes what the other reads. */
    boolean isIndependentOf(Instruction instruction) {
        String opcode = instruction.getOpcode();
        if (instruction instanceof VariableCPInstruction variable && opcode.equals("createvar")) {
            return !pending.contains(variable.getInput1().getName()) && !read.contains(variable.getInput1().getName());
        }
        boolean harmless =
                instruction instanceof MatrixBuiltinNaryCPInstruction nary && isTemporary(nary.getOutput())
                || instruction instanceof VariableCPInstruction variable && (opcode.equals("rmvar")
                || CASTS.contains(opcode) && isTemporary(variable.getOutput()))
                || instruction instanceof ComputationCPInstruction computation && isTemporary(computation.output)
                && !opcode.equals("leftIndex") && !opcode.equals("paramserv");
        return harmless && !isNeededBy(instruction);
    }

    /** Whether an instruction that cannot be deferred reads a number that is still to be computed. */
    boolean hasNumberFor(Instruction instruction) {
        return !numbers.isEmpty() && !(instruction instanceof BinaryScalarScalarCPInstruction)
                && !"rmvar".equals(instruction.getOpcode()) && !Collections.disjoint(numbers, namesIn(instruction));
    }

    private boolean isNeededBy(Instruction instruction) {
        return !Collections.disjoint(pending, namesIn(instruction));
    }

    /** The words of an instruction's text, since each class keeps its operands in fields of its own. */
    static List<String> namesIn(Instruction instruction) {
        String text = instruction.toString();
        List<String> names = new ArrayList<>();
        for (int start = 0, end = 0; end <= text.length(); end++) {
            char next = end < text.length() ? text.charAt(end) : ' ';
            if (!Character.isLetterOrDigit(next) && next != '_' && next != '.') {
                names.add(text.substring(start, end));
                start = end + 1;
            }
        }
        return names;
    }

    /** Lets go of the inputs. */
    void release() {
        inputs.values().forEach(Input::close);
        inputs.clear();
    }

    static boolean isTemporary(CPOperand variable) {
        return variable != null && (variable.getName().startsWith(Lop.MATRIX_VAR_NAME_PREFIX)
                || variable.getName().startsWith(Lop.SCALAR_VAR_NAME_PREFIX));
    }

    private Operand open(CPOperand operand, Instruction reader) {
        if (operand.isScalar()) {
            Object value = operand.isLiteral() ? context.getScalarInput(operand)
                    : context.getVariable(operand.getName());
            require(value instanceof ScalarObject scalar && !scalar.getValueType().name().equals("STRING"),
                    "an operand that is not a number");
            return Operand.of(((ScalarObject) value).getDoubleValue());
        }
        Term earlier = resultFor(operand.getName());
        if (earlier != null) {
            return Operand.of(earlier, graph.isSparseInSystemDs(earlier), false);
        }
        MatrixObject matrix = localMatrix(operand);
        if (!inputs.containsKey(matrix)) {
            inputs.put(matrix, backend.open(matrix).readBy(reader));
        }
        return inputs.get(matrix).addTo(graph);
    }

    private MatrixObject localMatrix(CPOperand operand) {
        Object value = context.getVariable(operand.getName());
        require(value != null && value.getClass() == MatrixObject.class, "an operand that is not a local matrix");
        MatrixObject matrix = (MatrixObject) value;
        require(!matrix.isFederated() && !matrix.isPartitioned() && !matrix.isCompressed(),
                "a federated, partitioned or compressed matrix");
        return matrix;
    }

    private static void requireModestGrowth(Term result, List<Operand> operands) {
        if (result.stored() > MAX_DENSIFIED_CELLS && operands.stream().anyMatch(Operand::isSparse)) {
            long stored = operands.stream().filter(Operand::isMatrix).mapToLong(in -> in.term().stored()).sum();
            require(result.stored() / MAX_DENSIFIED_GROWTH <= stored, "a large dense result of sparse inputs");
        }
    }
}
