package io.fuselage.systemds.translate;

import static io.fuselage.systemds.translate.FallbackException.SHAPES;
import static io.fuselage.systemds.translate.FallbackException.require;

import io.fuselage.systemds.translate.Operation.Translation;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import org.apache.sysds.runtime.matrix.operators.BinaryOperator;
import org.apache.sysds.runtime.matrix.operators.LeftScalarOperator;
import org.apache.sysds.runtime.matrix.operators.Operator;
import org.apache.sysds.runtime.matrix.operators.ScalarOperator;

/** The translations of cellwise instructions, by opcode. Each method returns null for an opcode that has none. */
final class Cellwise {
    private static final Set<String> SAME_UNARY = Set.of("abs", "sign", "sqrt", "exp", "log", "log_nz", "sin", "cos",
            "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "sigmoid", "sprop", "floor", "ceil", "round",
            "isnan", "isinf");
    private static final Map<String, String> OTHER_UNARY = Map.of("!", "NOT", "isna", "ISNAN");
    private static final Map<String, String> SCANS =
            Map.of("ucumk+", "cumsum", "ucum*", "cumprod", "ucummin", "cummin", "ucummax", "cummax");
    private static final Map<String, String> BINARY = Map.ofEntries(Map.entry("+", "PLUS"), Map.entry("-", "MINUS"),
            Map.entry("*", "MULT"), Map.entry("*2", "MULT"), Map.entry("/", "DIV"), Map.entry("^", "POW"),
            Map.entry("^2", "POW"), Map.entry("%%", "MODULUS"), Map.entry("%/%", "INTDIV"), Map.entry("<", "LESS"),
            Map.entry("<=", "LESSEQUAL"), Map.entry(">", "GREATER"), Map.entry(">=", "GREATEREQUAL"),
            Map.entry("==", "EQUAL"), Map.entry("!=", "NOTEQUAL"), Map.entry("&&", "AND"), Map.entry("||", "OR"),
            Map.entry("xor", "XOR"), Map.entry("min", "MIN"), Map.entry("max", "MAX"), Map.entry("-nz", "MINUS_NZ"),
            Map.entry("1-*", "MINUS1_MULT"), Map.entry("bitwAnd", "BITWAND"), Map.entry("log", "LOG"));
    private static final Map<String, String> TERNARY =
            Map.of("+*", "PLUS_MULT", "-*", "MINUS_MULT", "ifelse", "IFELSE");
    private static final Map<String, String> NARY = Map.of("n+", "PLUS", "n*", "MULT", "nmin", "MIN", "nmax", "MAX");

    private Cellwise() {}

    static Translation unary(String opcode) {
        if (opcode.equals("urowcumk+")) {
            return (g, in) -> g.t(new Functions(g).scan("cumsum", g.t(g.dense(g.of(in.get(0))))));
        } else if (SCANS.containsKey(opcode)) {
            return (g, in) -> new Functions(g).scan(SCANS.get(opcode), g.of(in.get(0)));
        }
        String name = SAME_UNARY.contains(opcode) ? opcode.toUpperCase(Locale.ROOT) : OTHER_UNARY.get(opcode);
        return name == null ? null : (g, in) -> new Functions(g).unary(name, g.of(in.get(0)));
    }

    static Translation binary(String opcode, Operator operator) {
        String name = BINARY.get(opcode);
        if (name == null) {
            return null;
        }
        return operator instanceof ScalarOperator scalar ? (g, in) -> withScalar(name, scalar, g, in)
                : operator instanceof BinaryOperator matrices ? (g, in) -> ofMatrices(name, matrices, g, in) : null;
    }

    static Translation ternary(String opcode) {
        String name = TERNARY.get(opcode);
        return name == null ? null : (g, in) -> {
            requireOneShape(in);
            Term value = new Functions(g).ternary(name, g.of(in.get(0)), g.of(in.get(1)), g.of(in.get(2)));
            boolean keepsZero = !name.equals("IFELSE") && in.get(0).isMatrix() && in.get(2).isMatrix();
            return keepsZero ? overEntries(g, in, value) : value;
        };
    }

    static Translation nary(String opcode) {
        String name = NARY.get(opcode);
        return name == null ? null : (g, in) -> fold(name, g, in);
    }

    /** {@code (X > 0) * D}, for which SystemDS has an instruction of its own. */
    static Term reluBackward(Graph g, List<Operand> in) {
        requireOneShape(in);
        Term slope = g.of(in.get(1));
        return g.where(slope, g.where(g.map(">", g.of(in.get(0)), 0), slope));
    }

    /** A binary function over any number of operands. */
    static Term fold(String name, Graph g, List<Operand> in) {
        requireOneShape(in);
        Functions functions = new Functions(g);
        Term result = in.stream().map(g::of).reduce((a, b) -> functions.binary(name, a, b)).orElseThrow();
        if (name.equals("MULT")) {
            return skippingZeros(g, in, result);
        }
        return in.stream().allMatch(Operand::isMatrix) ? overEntries(g, in, result) : result;
    }

    private static Term withScalar(String name, ScalarOperator operator, Graph g, List<Operand> in) {
        boolean matrixFirst = in.get(0).isMatrix();
        Operand matrix = in.get(matrixFirst ? 0 : 1);
        double number = in.get(matrixFirst ? 1 : 0).number();
        Functions functions = new Functions(g);
        Term x = g.of(matrix);
        // The operator says which side the number is on. For log(4, X) SystemDS has it on the right.
        Term value = operator instanceof LeftScalarOperator ? functions.binary(name, g.number(number), x)
                : functions.binary(name, x, number);
        if (name.equals("MULT")) {
            // A factor of 0 gives zeros, even of NaN.
            value = g.where(g.number(number), value);
        }
        boolean keepsZero = name.equals("MULT") || operator.setConstant(number).executeScalar(0) == 0;
        return matrix.isSparse() && keepsZero ? g.where(x, value) : value;
    }

    private static Term ofMatrices(String name, BinaryOperator operator, Graph g, List<Operand> in) {
        Operand left = in.get(0);
        Operand right = in.get(1);
        Term a = g.of(left);
        Term b = g.of(right);
        boolean alike = b.hasShape(a.rows(), a.cols());
        // SystemDS broadcasts a vector on the right, or both in an outer operation. It reports other shapes itself.
        require(alike || b.hasShape(a.rows(), 1) || b.hasShape(1, a.cols()) || a.cols() == 1 && b.rows() == 1,
                SHAPES);
        Term value = new Functions(g).binary(name, a, b);
        if (name.equals("MULT")) {
            Term masked = skippingZeros(g, in, value);
            return !alike && b.cols() == 1 && !masked.isSparse() ? g.where(b, masked) : masked;
        }
        if (alike && operator.fn.execute(0.0, 0.0) == 0) {
            return overEntries(g, in, value);
        }
        return name.equals("DIV") && left.isSparse() && right.hasNoZero() ? g.where(a, value) : value;
    }

    /** Makes a value sparse if all its matrices are. It must be 0 wherever they are all 0. */
    private static Term overEntries(Graph g, List<Operand> in, Term value) {
        List<Term> matrices = in.stream().filter(Operand::isMatrix).map(g::of).toList();
        return matrices.stream().allMatch(Term::isSparse)
                ? g.where(matrices.stream().reduce(g::union).orElseThrow(), value) : value;
    }

    /** A product is 0 wherever a sparse factor is 0, even if another factor is NaN or Inf. */
    private static Term skippingZeros(Graph g, List<Operand> factors, Term product) {
        Term result = product;
        for (Operand factor : factors) {
            if (factor.isSparse()) {
                Term masked = g.where(g.of(factor), result);
                result = result.isSparse() && !masked.isSparse() ? g.where(result, masked) : masked;
            }
        }
        return result;
    }

    private static void requireOneShape(List<Operand> in) {
        require(in.stream().filter(Operand::isMatrix).map(matrix -> List.of(matrix.rows(), matrix.cols()))
                .distinct().count() == 1, SHAPES);
    }
}
