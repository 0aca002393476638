package io.fuselage.systemds.check;

import io.fuselage.Builder;
import io.fuselage.Expr;
import io.fuselage.systemds.translate.Graph;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.stream.IntStream;

/**
 * A running error analysis: builds a program that bounds, for each cell, how far two correct evaluations may differ.
 *
 * <p>A step that rounds may be off by the tolerance times its value, and a sum by its tolerance times the sum of its
 * terms' magnitudes. Later steps propagate these bounds. Inputs are exact, so comparisons of them must agree. The bound
 * of an exact value is null. A NaN that may be a number in another evaluation, as the square root of rounding noise
 * may, has that number's largest magnitude as its bound.
 */
final class ErrorBounds {
    private static final double TOLERANCE = 1e-10;
    /** For a sum or mean that both sides compensate: 16 times the unit roundoff. */
    private static final double COMPENSATED_TOLERANCE = 0x1p-49;

    private static final Set<String> EXACT = Set.of("<", "<=", ">", ">=", "==", "!=", "&", "|", "!", "xor",
            "min", "max", "abs", "sign", "floor", "ceil", "ifelse", "replace", "is.nan", "is.finite", "trunc",
            "bitwAnd");

    private final Builder b = new Builder();
    private final List<Graph.Step> steps;
    private final double sumTolerance;
    private final double relativeTolerance;

    /** The bounds are for the last step. {@code compensated} says whether SystemDS compensates the sums. */
    ErrorBounds(List<Graph.Step> steps, boolean compensated) {
        this.steps = steps;
        sumTolerance = compensated ? COMPENSATED_TOLERANCE : TOLERANCE;
        String last = aggregateOf(steps.get(steps.size() - 1).name());
        relativeTolerance = last.equals("sum") || last.equals("mean") ? sumTolerance : TOLERANCE;
    }

    /** A relative error that is accepted without running the program. */
    double relativeTolerance() {
        return relativeTolerance;
    }

    Builder program() {
        List<Expr> values = Graph.build(b, steps);
        List<Expr> errors = new ArrayList<>();
        for (Graph.Step step : steps) {
            Expr value = values.get(errors.size());
            Expr error = bound(step.name(), value, step.arguments().stream().map(values::get).toList(),
                    step.arguments().stream().map(errors::get).toList());
            errors.add(error == null ? null : nanToZero(error));
        }
        int last = steps.size() - 1;
        b.output("bounds", orZeros(errors.get(last), values.get(last)));
        return b;
    }

    private Expr bound(String name, Expr value, List<Expr> in, List<Expr> errors) {
        String aggregate = in.size() != 1 ? "" : aggregateOf(name);
        boolean exactInputs = errors.stream().allMatch(error -> error == null);
        switch (aggregate) {
            case "sum", "mean":
                return b.call(name, rounded(in.get(0), errors.get(0), sumTolerance));
            case "min", "max":
                return exactInputs ? null : b.call(name.replace("in", "ax"), errors.get(0));
            case "var":
                // SystemDS subtracts the square of the mean from the mean of the squares.
                Expr squares = b.mul(largest(in.get(0), errors.get(0)), rounded(in.get(0), errors.get(0)));
                return b.mul(b.literal(4), b.call(name.replace("Var", "Mean").replace("var", "mean"), squares));
            case "prod":
                Expr shares = b.div(rounded(in.get(0), errors.get(0)), abs(in.get(0)));
                return b.mul(abs(value), b.call(name.replace("Prod", "Sum").replace("prod", "sum"), shares));
            default:
                break;
        }
        return switch (name) {
            case Graph.INPUT, Graph.LITERAL, "nrow", "seq", "rowIndexMax", "rowLastIndexMax", "order.index",
                    "removeEmpty.index" -> null;
            case "t", "dense", "sparse", "[", "[rows]", "matrix", "rev", "diag", "lower.tri", "upper.tri" ->
                moved(name, 1, in, errors);
            case "[<-" -> moved(name, 2, in, errors);
            case "cbind", "rbind" -> moved(name, in.size(), in, errors);
            case "cummin", "cummax" -> exactInputs ? null : b.call("cummax", errors.get(0));
            case "cumsum", "groupSums" -> with(name, in, 0, rounded(in.get(0), errors.get(0)));
            case "table" -> with(name, in, 2, rounded(in.get(2), errors.get(2)));
            case "cumprod" -> b.mul(abs(value),
                    b.call("cumsum", nanToZero(b.div(rounded(in.get(0), errors.get(0)), abs(in.get(0))))));
            // A factorisation's operand is exact. The error is relative to the result's norm, times the condition.
            case "solve", "inv", "cholesky" -> b.add(orZeros(null, value), rounded(b.mul(norm(value),
                    b.mul(norm(in.get(0)), norm(b.call("inv", in.get(0))))), null, COMPENSATED_TOLERANCE));
            case "eigen.values" -> b.add(orZeros(null, value), rounded(norm(value), null));
            case "%*%" -> {
                Expr left = b.matmul(rounded(in.get(0), errors.get(0)), abs(in.get(1)));
                yield errors.get(1) == null ? left
                        : b.add(left, b.matmul(largest(in.get(0), errors.get(0)), errors.get(1)));
            }
            default -> cellwise(name, value, in, errors);
        };
    }

    /** For a step that only moves the cells of its first {@code count} operands. Their bounds move with them. */
    private Expr moved(String name, int count, List<Expr> in, List<Expr> errors) {
        Expr[] arguments = in.toArray(Expr[]::new);
        for (int at = 0; at < count; at++) {
            arguments[at] = orZeros(errors.get(at), in.get(at));
        }
        return errors.subList(0, count).stream().allMatch(error -> error == null) ? null : b.call(name, arguments);
    }

    private Expr with(String name, List<Expr> in, int position, Expr replacement) {
        Expr[] arguments = in.toArray(Expr[]::new);
        arguments[position] = replacement;
        return b.call(name, arguments);
    }

    private Expr norm(Expr x) {
        return b.call("sum", abs(x));
    }

    /**
     * Adds up the changes of the value as each operand is perturbed by its bound, and then all at once. The latter is
     * the second-order term, which is all that a product of two zeros has.
     */
    private Expr cellwise(String name, Expr value, List<Expr> in, List<Expr> errors) {
        List<Integer> inexact = IntStream.range(0, in.size()).filter(at -> errors.get(at) != null).boxed().toList();
        List<List<Integer>> trials = new ArrayList<>(inexact.stream().map(List::of).toList());
        if (inexact.size() > 1) {
            trials.add(inexact);
        }
        Expr total = EXACT.contains(name) ? null : rounded(nanToZero(value), null);
        for (List<Integer> perturbed : trials) {
            List<Expr> changes = new ArrayList<>();
            for (String direction : List.of("+", "-")) {
                Expr[] moved = in.toArray(Expr[]::new);
                for (int at : perturbed) {
                    Expr centre = b.call("ifelse", errors.get(at), nanToZero(moved[at]), moved[at]);
                    moved[at] = b.call(direction, centre, errors.get(at));
                }
                changes.add(nanToZero(abs(b.sub(b.call(name, moved), nanToZero(value)))));
            }
            Expr most = b.call("max", changes.get(0), changes.get(1));
            total = total == null ? most : b.add(total, most);
        }
        return total;
    }

    /** The largest magnitude that a value may have. */
    private Expr largest(Expr value, Expr error) {
        return error == null ? abs(value) : b.add(abs(value), error);
    }

    private Expr nanToZero(Expr x) {
        return b.call("replace", x, b.literal(Double.NaN), b.literal(0));
    }

    private Expr rounded(Expr value, Expr error) {
        return rounded(value, error, TOLERANCE);
    }

    /** A value's bound after one more rounding. */
    private Expr rounded(Expr value, Expr error, double tolerance) {
        Expr rounding = b.mul(abs(value), b.literal(tolerance));
        return error == null ? rounding : b.add(rounding, error);
    }

    /** For example {@code sum} for {@code rowSums}. */
    private static String aggregateOf(String name) {
        return name.replaceFirst("^(?:row|col)(.*)s$", "$1").toLowerCase(Locale.ROOT);
    }

    private Expr orZeros(Expr error, Expr like) {
        return error != null ? error : b.call("<", abs(like), b.literal(0));
    }

    private Expr abs(Expr x) {
        return b.call("abs", x);
    }
}
