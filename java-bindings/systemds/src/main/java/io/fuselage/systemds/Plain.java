package io.fuselage.systemds;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.BiFunction;
import org.apache.sysds.common.Types.DataType;
import org.apache.sysds.common.Types.ValueType;
import org.apache.sysds.runtime.instructions.InstructionUtils;
import org.apache.sysds.runtime.instructions.cp.AggregateBinaryCPInstruction;
import org.apache.sysds.runtime.instructions.cp.AppendCPInstruction;
import org.apache.sysds.runtime.instructions.cp.BinaryMatrixMatrixCPInstruction;
import org.apache.sysds.runtime.instructions.cp.BinaryMatrixScalarCPInstruction;
import org.apache.sysds.runtime.instructions.cp.CPInstruction;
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
import org.apache.sysds.runtime.instructions.cp.UnaryMatrixCPInstruction;

/** The instructions around the fused operators that Fuselage takes too, so that values stay on the device. */
final class Plain {
    private static final Map<String, String> AGGREGATES = Map.of("k+", "SUM", "+", "SUM", "sqk+", "SUM_SQ",
            "mean", "MEAN", "var", "VAR", "min", "MIN", "max", "MAX", "*", "PROD", "imin", "MIN", "imax", "MAX");

    private Plain() {}

    /** Null for any other instruction. */
    static Job jobOf(CPInstruction any) {
        if (any instanceof MatrixBuiltinNaryCPInstruction nary) {
            return nary(nary);
        }
        if (!(any instanceof ComputationCPInstruction it)) {
            return null;
        }
        String opcode = it.getOpcode();
        return switch (it.getCPInstructionType()) {
            case Unary -> it instanceof UnaryMatrixCPInstruction ? job(it, Cellwise.unary(opcode)) : null;
            case Binary -> it instanceof BinaryMatrixScalarCPInstruction
                    || it instanceof BinaryMatrixMatrixCPInstruction matrices && !matrices.isInPlace()
                    ? job(it, Cellwise.binary(opcode, it.getOperator())) : null;
            case Ternary -> it.output.isMatrix() ? job(it, Cellwise.ternary(opcode)) : null;
            case AggregateUnary -> opcode.startsWith("ua") ? job(it, aggregate(opcode)) : null;
            case AggregateTernary -> job(it, (g, in) ->
                    g.aggregate(it.output.isScalar() ? "sum" : "colSums", Cellwise.fold("MULT", g, in)));
            case AggregateBinary -> job(it, (g, in) -> product((AggregateBinaryCPInstruction) it, g, in));
            case MMTSJ -> job(it, (g, in) -> {
                Term x = g.of(in.get(0));
                return ((MMTSJCPInstruction) it).getMMTSJType().isLeft() ? g.product(g.t(x), x) : g.product(x, g.t(x));
            });
            case MMChain -> job(it, (g, in) -> chain((MMChainCPInstruction) it, g, in));
            case Reorg -> opcode.equals("r'") ? job(it, (g, in) -> g.t(g.of(in.get(0)))) : null;
            case Append -> it instanceof MatrixAppendCPInstruction append
                    && append.getAppendType() == AppendCPInstruction.AppendType.CBIND ? job(it, Plain::cbind) : null;
            case MatrixIndexing -> it instanceof MatrixIndexingCPInstruction index ? columns(index) : null;
            case ParameterizedBuiltin -> it instanceof ParameterizedBuiltinCPInstruction named ? search(named) : null;
            case Quaternary -> Weighted.jobOf((QuaternaryCPInstruction) it);
            case Rand -> it instanceof DataGenCPInstruction generator ? fill(generator) : null;
            default -> null;
        };
    }

    private static Job job(ComputationCPInstruction it, BiFunction<Graph, List<Operand>, Term> translation) {
        return translation == null ? null
                : new Job(it, Arrays.stream(it.getInputs()).filter(Objects::nonNull).toList(), it.output, translation);
    }

    private static Job nary(MatrixBuiltinNaryCPInstruction it) {
        var translation = it.getOpcode().equals("cbind") ? (BiFunction<Graph, List<Operand>, Term>) Plain::cbind
                : Cellwise.nary(it.getOpcode());
        return translation == null || !it.getOutput().isMatrix() ? null
                : new Job(it, List.of(it.getInputs()), it.getOutput(), translation);
    }

    /** Opcodes are {@code ua}, then {@code r}, {@code c} or nothing, and then the function. */
    private static BiFunction<Graph, List<Operand>, Term> aggregate(String opcode) {
        String over = opcode.startsWith("uar") ? "row" : opcode.startsWith("uac") ? "col" : "";
        String function = opcode.substring(over.isEmpty() ? 2 : 3);
        String name = AGGREGATES.get(function);
        return name == null ? null : (g, in) -> {
            Term x = g.of(in.get(0));
            Functions functions = new Functions(g);
            Term result = function.startsWith("i") ? functions.rowIndex(name, x) : functions.aggregate(name, over, x);
            Left.unless(!name.equals("VAR") || result.cells() < x.cells(), "the variance of one cell");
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
            default -> throw Functions.lacking(it.getMMChainType().name());
        });
    }

    private static Term cbind(Graph g, List<Operand> in) {
        Left.unless(in.stream().allMatch(Operand::isMatrix), Left.SHAPES);
        return g.cbind(in.stream().map(g::of).toList());
    }

    private static Job columns(MatrixIndexingCPInstruction it) {
        if (!it.getOpcode().equals("rightIndex") || !it.output.isMatrix()) {
            return null;
        }
        List<CPOperand> inputs =
                List.of(it.input1, it.getRowLower(), it.getRowUpper(), it.getColLower(), it.getColUpper());
        return new Job(it, inputs, it.output, (g, in) -> {
            Left.unless(in.get(1).number() == 1 && in.get(2).number() == in.get(0).rows(), "a range of rows");
            return g.columns(g.of(in.get(0)), (long) in.get(3).number(), (long) in.get(4).number());
        });
    }

    /** {@code replace} and {@code contains}, whose numbers are written into the instruction. */
    private static Job search(ParameterizedBuiltinCPInstruction it) {
        boolean replaces = it.getOpcode().equals("replace") && it.output.isMatrix();
        if (!replaces && !it.getOpcode().equals("contains")) {
            return null;
        }
        CPOperand target = new CPOperand(it.getParam("target"), ValueType.FP64, DataType.MATRIX);
        return new Job(it, List.of(target), it.output, (g, in) -> {
            Term x = g.of(in.get(0));
            double pattern = Job.parse(it.getParam("pattern"));
            Term cells = replaces
                    ? g.map("replace", x, g.number(pattern), g.number(Job.parse(it.getParam("replacement"))))
                    : Double.isNaN(pattern) ? g.map("is.nan", x) : g.map("==", x, g.number(pattern));
            Term result = x.isSparse() && pattern != 0 ? g.where(x, cells) : cells;
            return replaces ? result : g.aggregate("max", result);
        });
    }

    /** {@code matrix(value, rows, cols)}. Zeros cost SystemDS nothing, and tell its compiler much. */
    private static Job fill(DataGenCPInstruction it) {
        if (!it.getOpcode().equals("rand") || !it.output.isMatrix() || !it.isMatrixCall() || it.getMinValue() == 0
                || !it.getPdf().equals("uniform")) {
            return null;
        }
        String[] parts = InstructionUtils.getInstructionPartsWithValueType(it.getInstructionString());
        return new Job(it, List.of(new CPOperand(parts[1]), new CPOperand(parts[2])), it.output, (g, in) -> {
            long rows = (long) in.get(0).number();
            long cols = (long) in.get(1).number();
            Left.unless(Math.min(rows, cols) > 0 && Math.max(rows, cols) <= Integer.MAX_VALUE, Left.SHAPES);
            return g.filled(it.getMinValue(), rows, cols);
        });
    }
}
