package io.fuselage.systemds.translate;

import static io.fuselage.systemds.translate.FallbackException.SHAPES;
import static io.fuselage.systemds.translate.FallbackException.require;

import io.fuselage.systemds.translate.Operation.Translation;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Function;
import org.apache.sysds.common.Types.DataType;
import org.apache.sysds.common.Types.ValueType;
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
import org.apache.sysds.runtime.instructions.cp.DataGenCPInstruction;
import org.apache.sysds.runtime.instructions.cp.MMChainCPInstruction;
import org.apache.sysds.runtime.instructions.cp.MMTSJCPInstruction;
import org.apache.sysds.runtime.instructions.cp.MatrixAppendCPInstruction;
import org.apache.sysds.runtime.instructions.cp.MatrixBuiltinNaryCPInstruction;
import org.apache.sysds.runtime.instructions.cp.MatrixIndexingCPInstruction;
import org.apache.sysds.runtime.instructions.cp.ParameterizedBuiltinCPInstruction;
import org.apache.sysds.runtime.instructions.cp.QuaternaryCPInstruction;
import org.apache.sysds.runtime.instructions.cp.ReorgCPInstruction;
import org.apache.sysds.runtime.instructions.cp.TernaryCPInstruction;
import org.apache.sysds.runtime.instructions.cp.UnaryMatrixCPInstruction;

/** The translations of SystemDS's ordinary instructions, which do not come from its code generator. */
final class UnfusedInstructions {
    private static final Map<String, String> AGGREGATES = Map.of("k+", "SUM", "+", "SUM", "sqk+", "SUM_SQ",
            "mean", "MEAN", "var", "VAR", "min", "MIN", "max", "MAX", "*", "PROD", "imin", "MIN", "imax", "MAX");

    /** By exact class. A subclass, or another class of the same {@code CPType}, computes something else. */
    private static final Map<Class<?>, Function<Instruction, Operation>> BY_CLASS = Map.ofEntries(
            rule(UnaryMatrixCPInstruction.class, it -> operation(it, Cellwise.unary(it.getOpcode()))),
            rule(BinaryMatrixScalarCPInstruction.class, UnfusedInstructions::binary),
            rule(BinaryMatrixMatrixCPInstruction.class, it -> it.isInPlace() ? null : binary(it)),
            rule(TernaryCPInstruction.class,
                    it -> it.output.isMatrix() ? operation(it, Cellwise.ternary(it.getOpcode())) : null),
            rule(MatrixBuiltinNaryCPInstruction.class, UnfusedInstructions::nary),
            rule(AggregateUnaryCPInstruction.class,
                    it -> it.getOpcode().startsWith("ua") ? operation(it, aggregate(it.getOpcode())) : null),
            rule(AggregateTernaryCPInstruction.class, it -> operation(it, (g, in) ->
                    g.aggregate(it.output.isScalar() ? "sum" : "colSums", Cellwise.fold("MULT", g, in)))),
            rule(AggregateBinaryCPInstruction.class, it -> operation(it, (g, in) -> product(it, g, in))),
            rule(MMTSJCPInstruction.class, it -> operation(it, (g, in) -> {
                Term x = g.of(in.get(0));
                return it.getMMTSJType().isLeft() ? g.product(g.t(x), x) : g.product(x, g.t(x));
            })),
            rule(MMChainCPInstruction.class, it -> operation(it, (g, in) -> chain(it, g, in))),
            rule(ReorgCPInstruction.class,
                    it -> it.getOpcode().equals("r'") ? operation(it, (g, in) -> g.t(g.of(in.get(0)))) : null),
            rule(MatrixAppendCPInstruction.class, it -> it.getAppendType() == AppendCPInstruction.AppendType.CBIND
                    ? operation(it, UnfusedInstructions::cbind) : null),
            rule(MatrixIndexingCPInstruction.class, UnfusedInstructions::columns),
            rule(ParameterizedBuiltinCPInstruction.class, UnfusedInstructions::search),
            rule(QuaternaryCPInstruction.class, WeightedOperators::operationOf),
            rule(DataGenCPInstruction.class, UnfusedInstructions::fill));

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
        return translation == null ? null : new Operation(it,
                Arrays.stream(it.getInputs()).filter(Objects::nonNull).toList(), it.output, translation);
    }

    private static Operation binary(ComputationCPInstruction it) {
        return operation(it, Cellwise.binary(it.getOpcode(), it.getOperator()));
    }

    private static Operation nary(MatrixBuiltinNaryCPInstruction it) {
        Translation translation =
                it.getOpcode().equals("cbind") ? UnfusedInstructions::cbind : Cellwise.nary(it.getOpcode());
        return translation == null || !it.getOutput().isMatrix() ? null
                : new Operation(it, List.of(it.getInputs()), it.getOutput(), translation);
    }

    /** Opcodes are {@code ua}, then {@code r}, {@code c} or nothing, and then the function. */
    private static Translation aggregate(String opcode) {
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

    private static Term product(AggregateBinaryCPInstruction it, Graph g, List<Operand> in) {
        Term left = g.of(in.get(0));
        Term right = g.of(in.get(1));
        return g.product(it.transposeLeft ? g.t(left) : left, it.transposeRight ? g.t(right) : right);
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

    private static Term cbind(Graph g, List<Operand> in) {
        require(in.stream().allMatch(Operand::isMatrix), SHAPES);
        return g.cbind(in.stream().map(g::of).toList());
    }

    private static Operation columns(MatrixIndexingCPInstruction it) {
        if (!it.getOpcode().equals("rightIndex") || !it.output.isMatrix()) {
            return null;
        }
        List<CPOperand> inputs =
                List.of(it.input1, it.getRowLower(), it.getRowUpper(), it.getColLower(), it.getColUpper());
        return new Operation(it, inputs, it.output, (g, in) -> {
            require(in.get(1).number() == 1 && in.get(2).number() == in.get(0).rows(), "a range of rows");
            return g.columns(g.of(in.get(0)), (long) in.get(3).number(), (long) in.get(4).number());
        });
    }

    /** {@code replace} and {@code contains}, whose numbers are written into the instruction. */
    private static Operation search(ParameterizedBuiltinCPInstruction it) {
        boolean replaces = it.getOpcode().equals("replace") && it.output.isMatrix();
        if (!replaces && !it.getOpcode().equals("contains")) {
            return null;
        }
        CPOperand target = new CPOperand(it.getParam("target"), ValueType.FP64, DataType.MATRIX);
        return new Operation(it, List.of(target), it.output, (g, in) -> {
            Term x = g.of(in.get(0));
            double pattern = Operation.parse(it.getParam("pattern"));
            Term cells = replaces
                    ? g.map("replace", x, g.number(pattern), g.number(Operation.parse(it.getParam("replacement"))))
                    : Double.isNaN(pattern) ? g.map("is.nan", x) : g.map("==", x, g.number(pattern));
            Term result = x.isSparse() && pattern != 0 ? g.where(x, cells) : cells;
            return replaces ? result : g.aggregate("max", result);
        });
    }

    /** {@code matrix(value, rows, cols)}. SystemDS keeps zeros: they are free, and enable its rewrites. */
    private static Operation fill(DataGenCPInstruction it) {
        if (!it.getOpcode().equals("rand") || !it.output.isMatrix() || !it.isMatrixCall() || it.getMinValue() == 0
                || !it.getPdf().equals("uniform")) {
            return null;
        }
        String[] parts = InstructionUtils.getInstructionPartsWithValueType(it.getInstructionString());
        return new Operation(it, List.of(new CPOperand(parts[1]), new CPOperand(parts[2])), it.output, (g, in) -> {
            long rows = (long) in.get(0).number();
            long cols = (long) in.get(1).number();
            require(Math.min(rows, cols) > 0 && Math.max(rows, cols) <= Integer.MAX_VALUE, SHAPES);
            return g.filled(it.getMinValue(), rows, cols);
        });
    }
}
