package io.fuselage.systemds;

import io.fuselage.Builder;
import io.fuselage.Expr;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Set;

/**
 * Builds the program that says how far two right evaluations of some steps may differ, in each cell.
 *
 * <p>A step that rounds may be off by the tolerance times its value, and a sum by that times the sum of its terms'
 * magnitudes. Later steps carry this on. Inputs are exact, so a comparison of them gets no leeway. An exact
 * value's bound is null.
 */
final class ErrorBounds {
    static final double TOLERANCE = 1e-10;

    private static final Set<String> EXACT = Set.of("<", "<=", ">", ">=", "==", "!=", "&", "|", "!", "xor",
            "min", "max", "abs", "sign", "floor", "ceil", "ifelse", "replace", "is.nan", "bitwAnd");

    private final Builder b = new Builder();

    private ErrorBounds() {}

    static Builder of(List<Graph.Step> steps) {
        return new ErrorBounds().build(steps);
    }

    private Builder build(List<Graph.Step> steps) {
        List<Expr> values = Graph.build(b, steps);
        List<Expr> errors = new ArrayList<>();
        for (Graph.Step step : steps) {
            Expr value = values.get(errors.size());
            Expr error = bound(step.name(), value, step.arguments().stream().map(values::get).toList(),
                    step.arguments().stream().map(errors::get).toList());
            errors.add(error == null ? null : b.call("replace", error, b.literal(Double.NaN), b.literal(0)));
        }
        int last = steps.size() - 1;
        b.output(Graph.RESULT, orZeros(errors.get(last), values.get(last)));
        return b;
    }

    private Expr bound(String name, Expr value, List<Expr> in, List<Expr> errors) {
        String aggregate = in.size() != 1 ? "" : name.replaceFirst("^(?:row|col)(.*)s$", "$1").toLowerCase(Locale.ROOT);
        boolean exactInputs = errors.stream().allMatch(error -> error == null);
        switch (aggregate) {
            case "sum", "mean":
                return b.call(name, loose(in.get(0), errors.get(0)));
            case "min", "max":
                return exactInputs ? null : b.call(name.replace("in", "ax"), errors.get(0));
            case "var":
                // SystemDS subtracts the square of the mean from the mean of the squares.
                Expr squares = b.mul(abs(in.get(0)), loose(in.get(0), errors.get(0)));
                return b.mul(b.literal(4), b.call(name.replace("Var", "Mean").replace("var", "mean"), squares));
            case "prod":
                Expr shares = b.div(loose(in.get(0), errors.get(0)), abs(in.get(0)));
                return b.mul(abs(value), b.call(name.replace("Prod", "Sum").replace("prod", "sum"), shares));
            default:
                break;
        }
        return switch (name) {
            case Graph.INPUT, Graph.LITERAL, "nrow", "seq", "matrix", "rowLastIndexMax" -> null;
            case "t", "dense" -> exactInputs ? null : b.call(name, errors.get(0));
            case "[" -> exactInputs ? null : b.call(name, errors.get(0), in.get(1), in.get(2));
            case "cbind" -> {
                Expr[] parts = new Expr[in.size()];
                for (int at = 0; at < parts.length; at++) {
                    parts[at] = orZeros(errors.get(at), in.get(at));
                }
                yield exactInputs ? null : b.call(name, parts);
            }
            case "%*%" -> {
                Expr left = b.matmul(loose(in.get(0), errors.get(0)), abs(in.get(1)));
                yield errors.get(1) == null ? left : b.add(left, b.matmul(abs(in.get(0)), errors.get(1)));
            }
            default -> cellwise(name, value, in, errors);
        };
    }

    /** Moves each operand by its own bound, both ways, and sees how far the value goes. */
    private Expr cellwise(String name, Expr value, List<Expr> in, List<Expr> errors) {
        Expr total = EXACT.contains(name) ? null : loose(value, null);
        for (int at = 0; at < in.size(); at++) {
            if (errors.get(at) != null) {
                List<Expr> changes = new ArrayList<>();
                for (String direction : List.of("+", "-")) {
                    Expr[] moved = in.toArray(Expr[]::new);
                    moved[at] = b.call(direction, moved[at], errors.get(at));
                    Expr change = abs(b.sub(b.call(name, moved), value));
                    changes.add(b.call("replace", change, b.literal(Double.NaN), b.literal(0)));
                }
                Expr most = b.call("max", changes.get(0), changes.get(1));
                total = total == null ? most : b.add(total, most);
            }
        }
        return total;
    }

    /** A value's bound with one more rounding. */
    private Expr loose(Expr value, Expr error) {
        Expr rounding = b.mul(abs(value), b.literal(TOLERANCE));
        return error == null ? rounding : b.add(rounding, error);
    }

    private Expr orZeros(Expr error, Expr like) {
        return error != null ? error : b.call("<", abs(like), b.literal(0));
    }

    private Expr abs(Expr x) {
        return b.call("abs", x);
    }
}
