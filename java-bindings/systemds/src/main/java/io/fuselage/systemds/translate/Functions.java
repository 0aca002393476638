package io.fuselage.systemds.translate;

import static io.fuselage.systemds.translate.FallbackException.SHAPES;
import static io.fuselage.systemds.translate.FallbackException.require;

import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;

/** SystemDS's functions, built from Fuselage's. They go by the names that SystemDS's code generator gives them. */
final class Functions {
    private static final Set<String> SAME_UNARY = Set.of("ABS", "SIGN", "SQRT", "EXP", "LOG", "SIN", "COS", "TAN",
            "ASIN", "ACOS", "ATAN", "SINH", "COSH", "TANH", "SIGMOID", "FLOOR", "CEIL");
    private static final Set<String> ZERO_PRESERVING = Set.of("ABS", "SIGN", "SQRT", "SIN", "TAN", "ASIN", "ATAN",
            "SINH", "TANH", "FLOOR", "CEIL", "ROUND", "POW2", "MULT2", "SPROP", "LOG_NZ", "ISNAN", "ISINF");
    private static final Map<String, String> SAME_BINARY = Map.ofEntries(Map.entry("PLUS", "+"),
            Map.entry("MINUS", "-"), Map.entry("MULT", "*"), Map.entry("DIV", "/"), Map.entry("LESS", "<"),
            Map.entry("LESSEQUAL", "<="), Map.entry("GREATER", ">"), Map.entry("GREATEREQUAL", ">="),
            Map.entry("EQUAL", "=="), Map.entry("NOTEQUAL", "!="), Map.entry("MIN", "min"), Map.entry("MAX", "max"),
            Map.entry("AND", "&"), Map.entry("OR", "|"), Map.entry("XOR", "xor"), Map.entry("LOG", "log"));
    private static final Set<String> COMPARISONS = Set.of("<", "<=", ">", ">=", "==", "!=");
    /** SystemDS's cost for a cell of a running total, in the unit of {@link Graph#work}. */
    private static final double SCAN_WORK = 50;
    /** Exponents that are compiled into the kernel, since they have a faster form than a general power. */
    private static final Set<Double> LITERAL_EXPONENTS = Set.of(-2.0, -1.0, -0.5, 0.5, 2.0, 3.0);
    /** SystemDS adds this to a magnitude before it drops the fraction. */
    private static final double EPSILON = 0x1p-53;
    private static final double INFINITY = Double.POSITIVE_INFINITY;

    private final Graph g;

    Functions(Graph graph) {
        g = graph;
    }

    Term unary(String name, Term x) {
        Term value = switch (name) {
            case "POW2" -> g.map("*", x, x);
            case "MULT2" -> g.map("+", x, x);
            case "SPROP" -> g.map("*", x, g.map("-", g.literal(1), x));
            case "LOG_NZ" -> g.where(x, g.map("log", x));
            case "ROUND" -> {
                Term floor = g.map("floor", x);
                yield cast(g.map("+", floor, g.map(">=", g.map("-", x, floor), 0.5)), Long.MAX_VALUE);
            }
            case "NOT" -> g.map("!", x);
            case "ISNAN" -> g.map("is.nan", x);
            case "ISINF" -> g.map("==", g.map("abs", x), INFINITY);
            default -> {
                requireKnown(SAME_UNARY.contains(name), name);
                yield g.map(name.toLowerCase(Locale.ROOT), x);
            }
        };
        return x.isSparse() && ZERO_PRESERVING.contains(name) ? g.where(x, value) : value;
    }

    Term binary(String name, Term a, Term b) {
        return switch (name) {
            case "POW" -> {
                // Java, unlike C, has no value for 1 to an exponent that is not finite.
                Term undefined = g.map("&", g.map("==", g.map("abs", a), 1), g.map("!", isFinite(b)));
                yield g.map("ifelse", undefined, g.literal(Double.NaN), g.map("^", a, b));
            }
            case "INTDIV" -> {
                Term quotient = g.map("/", a, b);
                yield g.map("ifelse", isFinite(quotient), truncate(quotient, Long.MAX_VALUE), quotient);
            }
            case "MODULUS" -> g.map("-", a, g.map("*", binary("INTDIV", a, b), b));
            case "BITWAND" -> g.map("bitwAnd", truncate(a, Integer.MAX_VALUE), truncate(b, Integer.MAX_VALUE));
            case "LOG_NZ" -> g.where(a, g.map("log", a, b));
            case "MINUS_NZ" -> g.where(a, g.map("-", a, b));
            case "MINUS1_MULT" -> g.map("-", g.literal(1), g.map("*", a, b));
            default -> {
                requireKnown(SAME_BINARY.containsKey(name), name);
                yield g.map(SAME_BINARY.get(name), a, b);
            }
        };
    }

    /** A binary function whose right operand is a known number. */
    Term binary(String name, Term a, double b) {
        if (name.equals("POW") && Double.isFinite(b)) {
            return g.map("^", a, LITERAL_EXPONENTS.contains(b) ? g.literal(b) : g.number(b));
        }
        return binary(name, a, g.number(b));
    }

    Term ternary(String name, Term a, Term b, Term c) {
        return switch (name) {
            case "PLUS_MULT" -> g.map("+", a, g.map("*", b, c));
            case "MINUS_MULT" -> g.map("-", a, g.map("*", b, c));
            case "IFELSE" -> g.map("ifelse", a, b, c);
            case "REPLACE", "REPLACE_NAN" -> g.map("replace", a, b, c);
            default -> throw unsupported(name);
        };
    }

    /** {@code over} is empty, {@code row} or {@code col}. */
    Term aggregate(String name, String over, Term x) {
        String ours = switch (name) {
            case "SUM", "SUM_SQ" -> "Sum";
            case "MIN" -> "Min";
            case "MAX" -> "Max";
            case "PROD" -> "Prod";
            case "MEAN" -> "Mean";
            case "VAR" -> "Var";
            default -> throw unsupported(name);
        };
        return g.aggregate(over.isEmpty() ? ours.toLowerCase(Locale.ROOT) : over + ours + "s",
                name.equals("SUM_SQ") ? unary("POW2", x) : x);
    }

    /** The last index of each row's minimum or maximum. NaN is ignored, and a row of only NaN gives 1. */
    Term rowIndex(String extreme, Term x) {
        Term worst = g.literal(extreme.equals("MAX") ? -INFINITY : INFINITY);
        Term hits = g.map("==", x, aggregate(extreme, "row", g.map("replace", x, g.literal(Double.NaN), worst)));
        return g.map("ifelse", g.aggregate("rowMaxs", hits), g.aggregate("rowLastIndexMax", hits), g.literal(1));
    }

    /** The running totals down each column. {@code name} is Fuselage's. */
    Term scan(String name, Term x) {
        g.addWork(SCAN_WORK * x.cells());
        return g.call(name, x.rows(), x.cols(), Term.DENSE, g.dense(x));
    }

    /**
     * {@code rowSums(x)}. DML has no function for the first hit of a test in each row, so scripts count the zeros of
     * the test's running sums. That needs no scan, and so no stored test.
     */
    Term rowSums(Term x) {
        Term sums = g.operandOf("==", x, 0, x.rows(), x.cols());
        if (sums != null && g.nameOf(sums).equals("t")
                && Double.valueOf(0).equals(g.sourceOf(g.operandOf("==", x, 1, 1, 1)))) {
            Term turned = g.operandOf("cumsum", g.t(sums), 0, x.cols(), x.rows());
            Term test = turned != null && g.nameOf(turned).equals("t") ? g.t(turned) : null;
            if (test != null && COMPARISONS.contains(g.nameOf(test))) {
                return g.map("ifelse", g.aggregate("rowMaxs", test), g.map("-", g.aggregate("rowIndexMax", test), 1),
                        g.number(x.cols()));
            }
        }
        return g.aggregate("rowSums", x);
    }

    /** A prefix scan along each row, in log2(columns) steps (Hillis and Steele). */
    Term rowScan(String name, Term x) {
        Term done = x;
        for (long distance = 1; distance < x.cols(); distance *= 2) {
            Term rest = binary(name, g.columns(done, 1, x.cols() - distance), g.columns(done, distance + 1, x.cols()));
            done = g.cbind(List.of(g.columns(done, 1, distance), rest));
        }
        return done;
    }

    /** Expands a column with one value for each channel to a row with one for each of {@code cols} columns. */
    Term channels(Term bias, long cols) {
        require(bias.cols() == 1 && cols % bias.rows() == 0, SHAPES);
        Term channel = g.map("floor", g.map("/", g.t(g.offsets(cols)), cols / bias.rows()));
        return g.aggregate("colSums", g.where(g.map("==", g.offsets(bias.rows()), channel), bias));
    }

    Term toLong(Term x) {
        return truncate(x, Long.MAX_VALUE);
    }

    /** SystemDS's {@code toLong} and {@code toInt}. */
    private Term truncate(Term x, long max) {
        return cast(g.map("*", g.map("sign", x), g.map("floor", g.map("+", g.map("abs", x), EPSILON))), max);
    }

    /** Java's cast of a whole number to an integer type, which has neither NaN nor -0. */
    private Term cast(Term x, long max) {
        Term number = g.map("replace", x, g.literal(Double.NaN), g.literal(0));
        return g.map("+", g.map("max", g.map("min", number, max), -max - 1), 0);
    }

    private Term isFinite(Term x) {
        return g.map("<", g.map("abs", x), INFINITY);
    }

    private static void requireKnown(boolean known, String name) {
        if (!known) {
            throw unsupported(name);
        }
    }

    static FallbackException unsupported(String name) {
        return new FallbackException("no translation of " + name);
    }
}
