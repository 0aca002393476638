package io.fuselage.systemds;

import io.fuselage.Builder;
import io.fuselage.Expr;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * The translation of one run of an instruction: steps in Fuselage's language, and their inputs.
 *
 * <p>Terms have shapes, so that a translation can check them. The steps have none, and the script's numbers are
 * inputs, so equal steps share a program whatever the row count or the loop counter.
 */
final class Graph {
    static final String INPUT = "input";
    static final String LITERAL = "literal";
    static final String RESULT = "result";

    /** {@code number} is the value of a literal, or the position of an input. */
    record Step(String name, List<Integer> arguments, double number) {}

    private final List<Step> steps = new ArrayList<>();
    private final Map<Step, Integer> positions = new HashMap<>();
    /** Each is an {@link Operand} or a {@link Double}. */
    private final List<Object> inputs = new ArrayList<>();
    private double multiplications;

    Term of(Operand operand) {
        if (!operand.isMatrix()) {
            return number(operand.number());
        }
        if (!inputs.contains(operand)) {
            inputs.add(operand);
        }
        Step input = new Step(INPUT, List.of(), inputs.indexOf(operand));
        return operand.isTransposed() ? t(add(input, operand.cols(), operand.rows(), operand.entries()))
                : add(input, operand.rows(), operand.cols(), operand.entries());
    }

    /** A number that may differ from run to run. */
    Term number(double value) {
        inputs.add(value);
        return add(new Step(INPUT, List.of(), inputs.size() - 1), 1, 1, Term.DENSE);
    }

    Term literal(double value) {
        return add(new Step(LITERAL, List.of(), value), 1, 1, Term.DENSE);
    }

    /** A cellwise function with its IEEE meaning: a sparse operand's zeros are ordinary ones. */
    Term map(String name, Term... operands) {
        long rows = 1;
        long cols = 1;
        Term[] dense = new Term[operands.length];
        for (int at = 0; at < operands.length; at++) {
            rows = broadcast(rows, operands[at].rows());
            cols = broadcast(cols, operands[at].cols());
            dense[at] = dense(operands[at]);
        }
        return call(name, rows, cols, Term.DENSE, dense);
    }

    Term map(String name, Term operand, double literal) {
        return map(name, operand, literal(literal));
    }

    /** {@code value} where {@code mask} is not 0, and else 0. With a sparse mask, work follows its entries. */
    Term where(Term mask, Term value) {
        if (mask.isSparse() && mask.hasShape(broadcast(mask.rows(), value.rows()),
                broadcast(mask.cols(), value.cols()))) {
            Term ones = call("!=", mask.rows(), mask.cols(), mask.entries(), mask, literal(0));
            return call("*", mask.rows(), mask.cols(), mask.entries(), ones, dense(value));
        }
        return map("ifelse", mask, value, literal(0));
    }

    /** A mask of the cells in which either of two sparse values of one shape is not 0. */
    Term union(Term a, Term b) {
        return call("+", a.rows(), a.cols(), a.entries() + b.entries(), where(a, literal(1)), where(b, literal(1)));
    }

    /** An aggregate, whose name says over what. */
    Term aggregate(String name, Term x) {
        return call(name, name.startsWith("row") ? x.rows() : 1, name.startsWith("col") ? x.cols() : 1, Term.DENSE, x);
    }

    Term product(Term a, Term b) {
        return product(a, b, Math.min((double) a.stored() * b.cols(), (double) a.rows() * b.stored()));
    }

    /** A product of which only the cells under a mask will be asked for. */
    Term sampledProduct(Term mask, Term a, Term b) {
        return product(a, b, (double) mask.stored() * a.cols());
    }

    private Term product(Term a, Term b, double work) {
        Left.unless(a.cols() == b.rows(), Left.SHAPES);
        multiplications += work;
        return call("%*%", a.rows(), b.cols(), Term.DENSE, a, b);
    }

    Term t(Term x) {
        Step step = steps.get(x.step());
        return step.name.equals("t") ? new Term(step.arguments.get(0), x.cols(), x.rows(), x.entries())
                : call("t", x.cols(), x.rows(), x.entries(), x);
    }

    /** Columns are counted from 1. */
    Term columns(Term x, long first, long last) {
        Left.unless(1 <= first && first <= last && last <= x.cols(), Left.SHAPES);
        long cols = last - first + 1;
        return cols == x.cols() ? x : call("[", x.rows(), cols, x.entries(), x, literal(first), literal(last));
    }

    /** The result is sparse if all parts are. */
    Term cbind(List<Term> parts) {
        long rows = parts.get(0).rows();
        Left.unless(parts.stream().allMatch(part -> part.rows() == rows), Left.SHAPES);
        long entries = parts.stream().allMatch(Term::isSparse) ? parts.stream().mapToLong(Term::entries).sum()
                : Term.DENSE;
        return parts.size() == 1 ? parts.get(0)
                : call("cbind", rows, parts.stream().mapToLong(Term::cols).sum(), entries, parts.toArray(Term[]::new));
    }

    /** The column 0, 1, 2 and so on, with as many rows as {@code like}. */
    Term rowOffsets(Term like) {
        return map("-", call("seq", like.rows(), 1, Term.DENSE, literal(1), rowCount(like)), 1);
    }

    /** The column 0, 1, 2 and so on. */
    Term offsets(long count) {
        return call("seq", count, 1, Term.DENSE, literal(0), literal(count - 1));
    }

    Term filled(double value, long rows, long cols) {
        return call("matrix", rows, cols, Term.DENSE, number(value), number(rows), number(cols));
    }

    /** {@code x}, repeated to the rows of {@code like} and to so many columns. */
    Term spread(Term x, Term like, long cols) {
        if (x.hasShape(like.rows(), cols)) {
            return x;
        }
        Term ones = call("matrix", like.rows(), cols, Term.DENSE, literal(1), rowCount(like), literal(cols));
        Term all = map("*", x, ones);
        Left.unless(all.hasShape(like.rows(), cols), Left.SHAPES);
        return all;
    }

    /** The steps up to a result, which identify a program. */
    List<Step> stepsTo(Term result) {
        return List.copyOf(steps.subList(0, result.step() + 1));
    }

    /** The input of that name in a program of {@link #build}. */
    Object input(String name) {
        return inputs.get(Integer.parseInt(name));
    }

    /** The operand that a term is, as it lies on the device or transposed; else null. */
    Operand operandBehind(Term term) {
        Step step = steps.get(isTranspose(term) ? t(term).step() : term.step());
        return step.name.equals(INPUT) && inputs.get((int) step.number) instanceof Operand operand ? operand : null;
    }

    boolean isTranspose(Term term) {
        return steps.get(term.step()).name.equals("t");
    }

    double multiplications() {
        return multiplications;
    }

    /** The expression of each step. */
    static List<Expr> build(Builder builder, List<Step> steps) {
        List<Expr> values = new ArrayList<>();
        for (Step step : steps) {
            values.add(switch (step.name) {
                case INPUT -> builder.input(Integer.toString((int) step.number));
                case LITERAL -> builder.literal(step.number);
                default -> builder.call(step.name, step.arguments.stream().map(values::get).toArray(Expr[]::new));
            });
        }
        return values;
    }

    Term dense(Term x) {
        return x.isSparse() ? call("dense", x.rows(), x.cols(), Term.DENSE, x) : x;
    }

    private Term rowCount(Term x) {
        return call("nrow", 1, 1, Term.DENSE, x);
    }

    private static long broadcast(long a, long b) {
        Left.unless(a == b || a == 1 || b == 1, Left.SHAPES);
        return Math.max(a, b);
    }

    private Term call(String name, long rows, long cols, long entries, Term... operands) {
        List<Integer> arguments = new ArrayList<>(operands.length);
        for (Term operand : operands) {
            arguments.add(operand.step());
        }
        return add(new Step(name, arguments, 0), rows, cols, entries);
    }

    private Term add(Step step, long rows, long cols, long entries) {
        Integer known = positions.putIfAbsent(step, steps.size());
        if (known == null) {
            steps.add(step);
        }
        return new Term(known == null ? steps.size() - 1 : known, rows, cols, entries);
    }
}
