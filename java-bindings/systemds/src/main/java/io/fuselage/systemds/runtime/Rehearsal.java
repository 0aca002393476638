package io.fuselage.systemds.runtime;

import static io.fuselage.systemds.translate.FallbackException.TOO_SMALL;
import static io.fuselage.systemds.translate.FallbackException.require;

import io.fuselage.Shape;
import io.fuselage.SparseShape;
import io.fuselage.Storage;
import io.fuselage.systemds.agent.Settings;
import io.fuselage.systemds.runtime.Form.Place;
import io.fuselage.systemds.runtime.InstructionGroup.Member;
import io.fuselage.systemds.translate.FallbackException;
import io.fuselage.systemds.translate.Graph;
import io.fuselage.systemds.translate.Operation;
import io.fuselage.systemds.translate.Term;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Executor;
import org.apache.sysds.runtime.controlprogram.LocalVariableMap;
import org.apache.sysds.runtime.controlprogram.caching.MatrixObject;
import org.apache.sysds.runtime.controlprogram.context.ExecutionContext;
import org.apache.sysds.runtime.instructions.Instruction;
import org.apache.sysds.runtime.instructions.cp.BinaryScalarScalarCPInstruction;
import org.apache.sysds.runtime.instructions.cp.CPOperand;
import org.apache.sysds.runtime.instructions.cp.ComputationCPInstruction;
import org.apache.sysds.runtime.instructions.cp.Data;
import org.apache.sysds.runtime.instructions.cp.DoubleObject;
import org.apache.sysds.runtime.instructions.cp.ScalarObject;
import org.apache.sysds.runtime.instructions.cp.VariableCPInstruction;

/**
 * The back end of a {@link Scout}. Its variables have shapes and no cells. It compiles each group that is likely to run
 * on the device, and of SystemDS's instructions it runs only arithmetic on known numbers.
 */
final class Rehearsal implements Backend {
    /** A number that depends on cells. Its value has no special translation, and is true as a test. */
    static final ScalarObject UNKNOWN = new DoubleObject(0.618);

    private static final int MAX_PROGRAMS = 128;
    /** The instructions that do nothing but give a number, beside binary arithmetic. */
    private static final Set<String> PURE = Set.of("!", "abs", "sqrt", "log", "exp", "round", "floor", "ceil", "ifelse",
            "castvti", "castvtd", "castvtb", "nrow", "ncol", "length");

    /** Variables without cells. */
    static final class Shapes extends ExecutionContext {
        Shapes(LocalVariableMap variables) {
            super(variables);
        }
    }

    private final Settings settings;
    private final Device device;
    private final Executor compilers;
    /** Of the variables that the device has. */
    private final Map<MatrixObject, Form> forms = new IdentityHashMap<>();
    private final Set<List<Object>> prepared = new HashSet<>();
    private boolean opened;

    Rehearsal(Settings settings, Device device, Executor compilers) {
        this.settings = settings;
        this.device = device;
        this.compilers = compilers;
        opened = device.isInUse();
    }

    /** The numbers and the shapes of a running script. It must be called on that script's thread. */
    ExecutionContext shapesOf(ExecutionContext context, Residency residency) {
        ExecutionContext shapes = new Shapes(new LocalVariableMap());
        for (Map.Entry<String, Data> variable : context.getVariables().entrySet()) {
            if (variable.getValue() instanceof ScalarObject number) {
                shapes.setVariable(variable.getKey(), number);
            } else if (variable.getValue() instanceof MatrixObject matrix && matrix.getMetaData() != null
                    && !matrix.isFederated() && !matrix.isCompressed()) {
                MatrixObject shape = Loops.newVariable(matrix.getNumRows(), matrix.getNumColumns(), matrix.getNnz());
                shape.setUpdateType(matrix.getUpdateType());
                residency.formOnDevice(matrix).ifPresent(form -> forms.put(shape, form));
                shapes.setVariable(variable.getKey(), shape);
            }
        }
        return shapes;
    }

    /** Sets a variable, or removes it if the value is null. Unlike SystemDS's instructions, it frees nothing. */
    static void set(ExecutionContext shapes, String name, Data value) {
        if (value == null) {
            shapes.removeVariable(name);
        } else {
            shapes.setVariable(name, value);
        }
    }

    @Override
    public String refusal() {
        return null;
    }

    @Override
    public Place placeOf(MatrixObject variable) {
        return forms.containsKey(variable) ? forms.get(variable).place() : Place.HOST;
    }

    @Override
    public boolean takesRangesOf(MatrixObject variable) {
        return false;
    }

    @Override
    public Input open(MatrixObject variable) {
        require(variable.getDataCharacteristics().dimsKnown(), FallbackException.SHAPES);
        return new Input(variable, forms.getOrDefault(variable, Blocks.expectedForm(variable)), null);
    }

    @Override
    public double measure(InstructionGroup group, Term term) {
        throw new FallbackException(TOO_SMALL);
    }

    @Override
    public void run(InstructionGroup group) {
        double saving = CostModel.gain(group) + CostModel.downloads(group);
        require(settings.force() || saving >= (opened ? CostModel.MIN_SAVING_TO_COMPILE : CostModel.MIN_SAVING_TO_OPEN),
                TOO_SMALL);
        opened = true;
        Graph.Key key = group.key();
        List<Object> inputs = group.graph.sources().stream().map(it -> it instanceof Input in ? shapeOf(in) : it)
                .toList();
        List<Object> call = List.of(key, inputs.stream().filter(input -> !(input instanceof Double)).toList());
        if (prepared.size() < MAX_PROGRAMS && prepared.add(call)) {
            compilers.execute(() -> device.prepare(key, inputs));
            // Whether a matrix is sparse often depends on cells, so that cannot be foreseen in time.
            compilers.execute(device::prepareSparse);
        }
        group.inputs().forEach(input -> forms.putIfAbsent(input.variable(), input.form().at(Place.BOTH)));
        for (Member output : group.outputs()) {
            Term result = output.result();
            if (output.target() == null) {
                group.context.setVariable(output.name(), UNKNOWN);
            } else {
                output.target().getDataCharacteristics().setDimension(result.rows(), result.cols()).setNonZeros(-1);
                forms.put(output.target(), new Form(Place.DEVICE, result.entries(),
                        group.graph.untransposed(result).step() != result.step(),
                        group.graph.isSparseInSystemDs(result)));
            }
        }
    }

    @Override
    public void runOnHost(Instruction instruction, Operation operation, ExecutionContext shapes) {
        if (instruction instanceof VariableCPInstruction variable && moves(variable, shapes)) {
            return;
        }
        CPOperand output = instruction instanceof ComputationCPInstruction computation ? computation.output
                : instruction instanceof VariableCPInstruction variable ? variable.getOutput() : null;
        boolean counts = InstructionGroup.COUNTS.contains(instruction.getOpcode());
        boolean known = true;
        for (String name : InstructionGroup.namesIn(instruction)) {
            Data value = shapes.getVariable(name);
            known &= value != UNKNOWN;
            if (value instanceof MatrixObject matrix) {
                known &= counts && matrix.getDataCharacteristics().dimsKnown();
                forms.computeIfPresent(matrix, (same, form) -> counts ? form : form.at(Place.BOTH));
            }
        }
        if (output != null && output.isScalar()) {
            shapes.setVariable(output.getName(), UNKNOWN);
            if (known && (instruction instanceof BinaryScalarScalarCPInstruction
                    || PURE.contains(instruction.getOpcode()))) {
                instruction.processInstruction(shapes);
            }
        } else if (operation != null) {
            inferShape(operation, shapes);
        }
    }

    @Override
    public String failed(Throwable failure) {
        return failure.toString();
    }

    /** Follows an instruction that only names values, and returns whether it is one. */
    private static boolean moves(VariableCPInstruction it, ExecutionContext shapes) {
        switch (it.getOpcode()) {
            case "createvar" -> {
                shapes.removeVariable(it.getInput1().getName());
                if (it.getInput1().isMatrix()) {
                    it.processInstruction(shapes);
                }
            }
            case "rmvar" -> it.getInputs().forEach(variable -> shapes.removeVariable(variable.getName()));
            case "cpvar", "mvvar", "assignvar" -> set(shapes, it.getInput2().getName(), it.getInput1().isLiteral()
                    ? shapes.getScalarInput(it.getInput1()) : shapes.getVariable(it.getInput1().getName()));
            default -> {
                return false;
            }
        }
        return true;
    }

    private void inferShape(Operation operation, ExecutionContext shapes) {
        InstructionGroup alone = new InstructionGroup(shapes, this);
        try {
            alone.add(operation);
        } catch (FallbackException untranslated) {
            return;
        }
        Member member = alone.members().get(0);
        Term result = member.result();
        member.target().getDataCharacteristics().setDimension(result.rows(), result.cols());
        if (alone.graph.isSparseInSystemDs(result) && member.target().getNnz() < 0) {
            member.target().getDataCharacteristics().setNonZeros(result.isSparse() ? result.entries() : result.rows());
        }
    }

    private static Object shapeOf(Input input) {
        long rows = input.variable().getNumRows();
        long cols = input.variable().getNumColumns();
        Shape shape =
                input.form().transposed() ? new Shape(cols, rows, Storage.F64) : new Shape(rows, cols, Storage.F64);
        return input.form().entries() == Term.DENSE ? shape
                : new SparseShape(shape, Math.min(input.form().entries(), rows * cols));
    }
}
