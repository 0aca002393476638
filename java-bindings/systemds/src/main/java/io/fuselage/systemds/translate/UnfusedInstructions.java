package io.fuselage.systemds.translate;

import static io.fuselage.systemds.translate.FallbackException.SHAPES;
import static io.fuselage.systemds.translate.FallbackException.require;

import io.fuselage.systemds.translate.Operation.Kind;
import io.fuselage.systemds.translate.Operation.Translation;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Function;
import org.apache.sysds.runtime.instructions.Instruction;
import org.apache.sysds.runtime.instructions.InstructionUtils;
import org.apache.sysds.runtime.instructions.cp.AggregateBinaryCPInstruction;
import org.apache.sysds.runtime.instructions.cp.AggregateTernaryCPInstruction;
import org.apache.sysds.runtime.instructions.cp.AggregateUnaryCPInstruction;
import org.apache.sysds.runtime.instructions.cp.AppendCPInstruction;
import org.apache.sysds.runtime.instructions.cp.BinaryMatrixMatrixCPInstruction;
import org.apache.sysds.runtime.instructions.cp.BinaryMatrixScalarCPInstruction;
import org.apache.sysds.runtime.instructions.cp.CPOperand;
import org.apache.sysds.runtime.instructions.cp.ComputationCPInstruction;
import org.apache.sysds.runtime.instructions.cp.CtableCPInstruction;
import org.apache.sysds.runtime.instructions.cp.DataGenCPInstruction;
import org.apache.sysds.runtime.instructions.cp.DnnCPInstruction;
import org.apache.sysds.runtime.instructions.cp.MMChainCPInstruction;
import org.apache.sysds.runtime.instructions.cp.MMTSJCPInstruction;
import org.apache.sysds.runtime.instructions.cp.MatrixAppendCPInstruction;
import org.apache.sysds.runtime.instructions.cp.MatrixBuiltinNaryCPInstruction;
import org.apache.sysds.runtime.instructions.cp.MatrixIndexingCPInstruction;
import org.apache.sysds.runtime.instructions.cp.ParameterizedBuiltinCPInstruction;
import org.apache.sysds.runtime.instructions.cp.QuaternaryCPInstruction;
import org.apache.sysds.runtime.instructions.cp.ReorgCPInstruction;
import org.apache.sysds.runtime.instructions.cp.ReshapeCPInstruction;
import org.apache.sysds.runtime.instructions.cp.TernaryCPInstruction;
import org.apache.sysds.runtime.instructions.cp.UnaryMatrixCPInstruction;
import org.apache.sysds.runtime.instructions.cp.VariableCPInstruction;

/** The translations of SystemDS's ordinary instructions, which do not come from its code generator. */
final class UnfusedInstructions {
    private static final Map<String, String> AGGREGATES = Map.of("k+", "SUM", "+", "SUM", "sqk+", "SUM_SQ",
            "mean", "MEAN", "var", "VAR", "min", "MIN", "max", "MAX", "*", "PROD", "imin", "MIN", "imax", "MAX");

    /** By exact class. A subclass, or another class of the same {@code CPType}, computes something else. */
    private static final Map<Class<?>, Function<Instruction, Operation>> BY_CLASS = Map.ofEntries(
            rule(UnaryMatrixCPInstruction.class, UnfusedInstructions::unary),
            rule(BinaryMatrixScalarCPInstruction.class, UnfusedInstructions::binary),
            rule(BinaryMatrixMatrixCPInstruction.class, it -> it.isInPlace() ? null : binary(it)),
            rule(TernaryCPInstruction.class,
                    it -> it.output.isMatrix() ? operation(it, Cellwise.ternary(it.getOpcode())) : null),
            rule(DnnCPInstruction.class, it -> !it.getOpcode().equals("relu_backward") ? null
                    : new Operation(it, operandsInText(it, 1, 2), it.output, Cellwise::reluBackward)),
            rule(MatrixBuiltinNaryCPInstruction.class, UnfusedInstructions::nary),
            rule(AggregateUnaryCPInstruction.class,
                    it -> it.getOpcode().startsWith("ua") ? operation(it, aggregate(it.getOpcode())) : null),
            rule(AggregateTernaryCPInstruction.class, it -> operation(it, (g, in) ->
                    g.aggregate(it.output.isScalar() ? "sum" : "colSums", Cellwise.fold("MULT", g, in)))),
            rule(AggregateBinaryCPInstruction.class, it -> operation(it,
                    (g, in) -> product(g, in.get(0), it.transposeLeft, in.get(1), it.transposeRight))),
            rule(MMTSJCPInstruction.class, it -> operation(it, (g, in) -> {
                boolean left = it.getMMTSJType().isLeft();
                return product(g, in.get(0), left, in.get(0), !left);
            })),
            rule(MMChainCPInstruction.class, it -> operation(it, (g, in) -> chain(it, g, in))),
            rule(ReorgCPInstruction.class, UnfusedInstructions::reorganisation),
            rule(ReshapeCPInstruction.class, it -> !it.input1.isMatrix() || !it.output.isMatrix() ? null
                    : new Operation(it, List.of(it.input1, it.getOpRows(), it.getOpCols(), it.getOpByRow()), it.output,
                            Structure::reshape)),
            rule(MatrixAppendCPInstruction.class, it -> operation(it, Kind.BIND,
                    (g, in) -> Structure.bind(it.getAppendType() == AppendCPInstruction.AppendType.CBIND, g, in))),
            rule(MatrixIndexingCPInstruction.class, UnfusedInstructions::indexing),
            rule(CtableCPInstruction.class, UnfusedInstructions::table),
            rule(ParameterizedBuiltinCPInstruction.class, NamedArguments::operationOf),
            rule(QuaternaryCPInstruction.class, WeightedOperators::operationOf),
            rule(DataGenCPInstruction.class, UnfusedInstructions::generation),
            rule(VariableCPInstruction.class, UnfusedInstructions::cast));

    private UnfusedInstructions() {}

    /** Returns null for an instruction that has no translation. */
    static Operation operationOf(Instruction instruction) {
        Function<Instruction, Operation> rule = BY_CLASS.get(instruction.getClass());
        return rule == null ? null : rule.apply(instruction);
    }

    private static <T extends Instruction> Map.Entry<Class<?>, Function<Instruction, Operation>> rule(Class<T> type,
            Function<T, Operation> rule) {
        return Map.entry(type, rule.compose(type::cast));
    }

    private static Operation operation(ComputationCPInstruction it, Translation translation) {
        return operation(it, Kind.ORDINARY, translation);
    }

    private static Operation operation(ComputationCPInstruction it, Kind kind, Translation translation) {
        List<CPOperand> inputs = new ArrayList<>(Arrays.asList(it.getInputs()));
        inputs.removeIf(Objects::isNull);
        return translation == null ? null : new Operation(it, kind, inputs, it.output, translation);
    }

    private static Operation unary(UnaryMatrixCPInstruction it) {
        return switch (it.getOpcode()) {
            case "inverse" -> operation(it, Kind.SENSITIVE, Factorisations::inverse);
            case "cholesky" -> operation(it, Kind.SENSITIVE, Factorisations::cholesky);
            default -> operation(it, Cellwise.unary(it.getOpcode()));
        };
    }

    private static Operation binary(ComputationCPInstruction it) {
        return it.getOpcode().equals("solve") ? operation(it, Kind.SENSITIVE, Factorisations::solve)
                : operation(it, Cellwise.binary(it.getOpcode(), it.getOperator()));
    }

    private static Operation nary(MatrixBuiltinNaryCPInstruction it) {
        boolean columns = it.getOpcode().equals("cbind");
        boolean binds = columns || it.getOpcode().equals("rbind");
        Translation translation = binds ? (g, in) -> Structure.bind(columns, g, in) : Cellwise.nary(it.getOpcode());
        return translation == null || !it.getOutput().isMatrix() ? null : new Operation(it,
                binds ? Kind.BIND : Kind.ORDINARY, List.of(it.getInputs()), it.getOutput(), translation);
    }

    /** Opcodes are {@code ua}, then {@code r}, {@code c} or nothing, and then the function. */
    private static Translation aggregate(String opcode) {
        if (opcode.equals("uark+")) {
            return (g, in) -> new Functions(g).rowSums(g.of(in.get(0)));
        } else if (opcode.equals("uaktrace")) {
            return (g, in) -> {
                require(in.get(0).rows() == in.get(0).cols(), SHAPES);
                return g.aggregate("sum", Structure.diagonal(g, g.of(in.get(0))));
            };
        }
        String over = opcode.startsWith("uar") ? "row" : opcode.startsWith("uac") ? "col" : "";
        String function = opcode.substring(over.isEmpty() ? 2 : 3);
        String name = AGGREGATES.get(function);
        return name == null ? null : (g, in) -> {
            Term x = g.of(in.get(0));
            Functions functions = new Functions(g);
            Term result = function.startsWith("i") ? functions.rowIndex(name, x) : functions.aggregate(name, over, x);
            require(!name.equals("VAR") || result.cells() < x.cells(), "the variance of one cell");
            return result;
        };
    }

    private static Term product(Graph g, Operand left, boolean turnsLeft, Operand right, boolean turnsRight) {
        Term result = g.sparseOrDenseProduct(turnsLeft ? g.t(g.of(left)) : g.of(left),
                turnsRight ? g.t(g.of(right)) : g.of(right));
        if (isDensified(left) || isDensified(right)) {
            // Scripts select rows by such products, and rely on SystemDS to skip the zeros that meet NaN or Inf.
            g.guard(g.map("is.nan", result));
        }
        return result;
    }

    private static boolean isDensified(Operand matrix) {
        return matrix.isSparse() && !matrix.term().isSparse() && Math.min(matrix.rows(), matrix.cols()) > 1;
    }

    private static Term chain(MMChainCPInstruction it, Graph g, List<Operand> in) {
        Term x = g.of(in.get(0));
        Term inner = g.product(x, g.of(in.get(1)));
        return g.product(g.t(x), switch (it.getMMChainType()) {
            case XtXv -> inner;
            case XtwXv -> g.map("*", g.of(in.get(2)), inner);
            case XtXvy -> g.map("-", inner, g.of(in.get(2)));
            default -> throw Functions.unsupported(it.getMMChainType().name());
        });
    }

    private static Operation reorganisation(ReorgCPInstruction it) {
        return switch (it.getOpcode()) {
            case "r'" -> operation(it, (g, in) -> g.inFormatOf(in.get(0), g.t(g.of(in.get(0)))));
            case "rev" -> operation(it, Structure::reverse);
            case "rdiag" -> operation(it, (g, in) -> Structure.diagonal(g, g.of(in.get(0))));
            case "rsort" -> new Operation(it, Kind.SENSITIVE, operandsInText(it, 1, 4), it.output,
                    (g, in) -> new Selections(g).order(in));
            default -> null;
        };
    }

    private static Operation indexing(MatrixIndexingCPInstruction it) {
        if (it.getOpcode().equals("rightIndex")) {
            return new Operation(it, Kind.RANGE, List.of(it.input1, it.getRowLower(), it.getRowUpper(),
                    it.getColLower(), it.getColUpper()), it.output, Structure::range);
        }
        return new Operation(it, Kind.UPDATE, List.of(it.input1, it.input2, it.getRowLower(), it.getRowUpper(),
                it.getColLower(), it.getColUpper()), it.output, Structure::update);
    }

    private static Operation table(CtableCPInstruction it) {
        List<CPOperand> inputs = List.of(it.input1, it.input2, it.input3, it.getOutDim1(), it.getOutDim2());
        Kind kind = it.getOutDim1().getName().startsWith("-") || it.getOutDim2().getName().startsWith("-")
                ? Kind.MEASURED : Kind.SENSITIVE;
        if (it.getIsExpand()) {
            return new Operation(it, kind, inputs.subList(1, inputs.size()), it.output,
                    (g, in) -> new Selections(g).expandedTable(in));
        }
        return it.getIgnoreZeros() || !it.input1.isMatrix() ? null
                : new Operation(it, kind, inputs, it.output, (g, in) -> new Selections(g).table(in));
    }

    /** {@code as.scalar} of a matrix, and {@code as.matrix} of a number. */
    private static Operation cast(VariableCPInstruction it) {
        boolean taken = it.getOpcode().equals("castdts") ? it.getInput1().isMatrix()
                : it.getOpcode().equals("castdtm") && it.getInput1().isScalar();
        return taken ? new Operation(it, List.of(it.getInput1()), it.getOutput(), (g, in) -> g.of(in.get(0))) : null;
    }

    private static Operation generation(DataGenCPInstruction it) {
        return !it.getOpcode().equals("seq") ? fill(it)
                : new Operation(it, operandsInText(it, 4, 6), it.output, Structure::sequence);
    }

    /** {@code matrix(value, rows, cols)}. SystemDS keeps zeros: they are free, and enable its rewrites. */
    private static Operation fill(DataGenCPInstruction it) {
        if (!it.getOpcode().equals("rand") || !it.output.isMatrix() || !it.isMatrixCall() || it.getMinValue() == 0
                || !it.getPdf().equals("uniform")) {
            return null;
        }
        return new Operation(it, operandsInText(it, 1, 2), it.output, (g, in) -> {
            long rows = in.get(0).whole();
            long cols = in.get(1).whole();
            require(Math.min(rows, cols) > 0 && Math.max(rows, cols) <= Integer.MAX_VALUE, SHAPES);
            return g.filled(it.getMinValue(), rows, cols);
        });
    }

    /** For operands that an instruction keeps in private fields. The opcode has the position 0. */
    private static List<CPOperand> operandsInText(Instruction it, int first, int last) {
        String[] parts = InstructionUtils.getInstructionPartsWithValueType(it.getInstructionString());
        return Arrays.stream(parts, first, last + 1).map(CPOperand::new).toList();
    }
}
