package io.fuselage;

import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Makes a program call by call, for an engine that has an operator graph of its own.
 *
 * <pre>{@code
 * Builder b = new Builder();
 * Expr scores = b.call("exp", b.matmul(b.input("X"), b.input("v")));
 * b.output("P", b.div(scores, b.call("sum", scores)));
 * Program program = engine.compile(b);
 * }</pre>
 *
 * <p>A builder is plain Java data: there is nothing to close, and the whole graph crosses to the native library once.
 * {@link Engine#compile(Builder)} reports the first mistake. Equal expressions are computed once, and those that no
 * output needs are dropped. One thread uses a builder at a time.
 */
public final class Builder {
    /** In the order that the native side knows. */
    private enum Kind { INPUT, LITERAL, CALL, OUTPUT, NAMED, WORD, CONTROL, ITEM }

    /** The operands are the numbers of earlier steps, the bits of a literal, or the position of an item. */
    private record Step(Kind kind, String name, long[] operands) {}

    private final List<Step> steps = new ArrayList<>();

    /** Makes an empty builder. */
    public Builder() {}

    /**
     * {@return an input} The same name gives the same input.
     *
     * @param name any text that is not empty and has no control characters
     */
    public Expr input(String name) {
        return note(Kind.INPUT, name);
    }

    /**
     * {@return a constant} A number that changes between calls should be an input, which compiles nothing new.
     *
     * @param value any number, NaN and the infinities included
     */
    public Expr literal(double value) {
        return note(Kind.LITERAL, "", Double.doubleToRawLongBits(value));
    }

    /**
     * {@return the value of any function or operator of the language}
     *
     * @param name its spelling in a script, such as {@code rowSums}, {@code <=} or {@code %*%}. {@code -} takes one
     *     argument or two. {@code [} takes a matrix and then a column, or the first and last columns.
     * @param arguments by position, unless they are {@link #named}
     */
    public Expr call(String name, Expr... arguments) {
        return note(Kind.CALL, name, List.of(arguments).stream().mapToLong(this::stepOf).toArray());
    }

    /**
     * {@return {@code name = value}, for the arguments of a {@link #call}}
     *
     * @param name a parameter's name, such as {@code na.rm}
     * @param value its value; {@code TRUE} and {@code FALSE} are the literals 1 and 0
     */
    public Expr named(String name, Expr value) {
        return note(Kind.NAMED, name, stepOf(value));
    }

    /**
     * {@return a quoted word, for the arguments of a {@link #call}}
     *
     * @param word an option, such as {@code normal} for {@code pdf}
     */
    public Expr word(String word) {
        return note(Kind.WORD, word);
    }

    /**
     * {@return {@code a + b}}
     *
     * @param a the left operand
     * @param b the right operand
     */
    public Expr add(Expr a, Expr b) {
        return call("+", a, b);
    }

    /**
     * {@return {@code a - b}}
     *
     * @param a the left operand
     * @param b the right operand
     */
    public Expr sub(Expr a, Expr b) {
        return call("-", a, b);
    }

    /**
     * {@return {@code a * b}, cell by cell}
     *
     * @param a the left operand
     * @param b the right operand
     */
    public Expr mul(Expr a, Expr b) {
        return call("*", a, b);
    }

    /**
     * {@return {@code a / b}}
     *
     * @param a the left operand
     * @param b the right operand
     */
    public Expr div(Expr a, Expr b) {
        return call("/", a, b);
    }

    /**
     * {@return the matrix product}
     *
     * @param a the left operand
     * @param b the right operand
     */
    public Expr matmul(Expr a, Expr b) {
        return call("%*%", a, b);
    }

    /**
     * {@return the transpose}
     *
     * @param x a matrix
     */
    public Expr t(Expr x) {
        return call("t", x);
    }

    /**
     * {@return a new variable} {@link #grad} tells it from all other values, even equal ones.
     *
     * @param value its value
     */
    public Expr variable(Expr value) {
        return call("variable", value);
    }

    /**
     * {@return the derivative of {@code y} by {@code x}, in the shape of {@code x}}
     *
     * @param y a 1 x 1 value
     * @param x an {@link #input}, a {@link #variable}, or a value that a loop carries
     */
    public Expr grad(Expr y, Expr x) {
        return call("grad", y, x);
    }

    /**
     * {@return the values of the arm that the test chooses} Both functions are called now, and only one arm runs.
     *
     * @param test a 1 x 1 value, which holds unless it is 0
     * @param yes gives the values if it holds
     * @param no gives as many if it does not
     */
    public List<Expr> branch(Expr test, Supplier<List<Expr>> yes, Supplier<List<Expr>> no) {
        control("if", List.of(test));
        List<Expr> values = yes.get();
        control("else", values);
        return control("end_if", matching(values, no.get(), "the two arms of a branch must give as many values"));
    }

    /**
     * {@return the carried values after a turn for each number of a sequence}
     *
     * @param sequence a call of {@code seq}
     * @param first the carried values before the first turn
     * @param body gives the next ones from the number and the current ones. It is called once, now
     */
    public List<Expr> forEach(Expr sequence, List<Expr> first, BiFunction<Expr, List<Expr>, List<Expr>> body) {
        List<Expr> values = control("for", prepended(sequence, first));
        List<Expr> next = carried(first, body.apply(values.get(0), values.subList(1, values.size())));
        control("end_for", next);
        return next;
    }

    /**
     * {@return the carried values, once their test no longer holds}
     *
     * @param first the carried values before the first turn
     * @param test gives a 1 x 1 value from the current ones. It is called twice, now
     * @param body gives the next ones from the current ones. It is called once, now
     */
    public List<Expr> repeatWhile(List<Expr> first, Function<List<Expr>, Expr> test, UnaryOperator<List<Expr>> body) {
        return branch(test.apply(first), () -> {
            List<Expr> next = carried(first, body.apply(control("loop", first)));
            control("while", prepended(test.apply(next), next));
            return next;
        }, () -> first);
    }

    /**
     * Sends values to the log, as a script's {@code print} does, each time that the run comes here.
     *
     * @param values 1 x 1 values, each {@link #named} as it is to be shown
     */
    public void print(Expr... values) {
        if (Stream.of(values).anyMatch(value -> steps.get((int) stepOf(value)).kind != Kind.NAMED)) {
            throw new IllegalArgumentException("each value of `print` needs a name: give it as named(name, value)");
        }
        control("print", List.of(values));
    }

    /**
     * Adds an output.
     *
     * @param name as for an input; no two outputs have the same
     * @param value what it is
     */
    public void output(String name, Expr value) {
        note(Kind.OUTPUT, name, stepOf(value));
    }

    /** Opens or closes a block, and gives a value for each operand. */
    private List<Expr> control(String name, List<Expr> operands) {
        note(Kind.CONTROL, name, operands.stream().mapToLong(this::stepOf).toArray());
        return IntStream.range(0, operands.size()).mapToObj(position -> note(Kind.ITEM, "", position)).toList();
    }

    private static List<Expr> prepended(Expr head, List<Expr> rest) {
        return Stream.concat(Stream.of(head), rest.stream()).toList();
    }

    private static List<Expr> carried(List<Expr> first, List<Expr> next) {
        return matching(first, next, "the body of a loop must give as many values as it gets");
    }

    private static List<Expr> matching(List<Expr> wanted, List<Expr> given, String rule) {
        if (given.size() != wanted.size()) {
            throw new IllegalArgumentException(rule + ": " + wanted.size() + ", not " + given.size());
        }
        return List.copyOf(given);
    }

    private long stepOf(Expr value) {
        if (value.builder != this) {
            throw new IllegalArgumentException("the expression comes from another builder");
        }
        return value.step;
    }

    private Expr note(Kind kind, String name, long... operands) {
        steps.add(new Step(kind, Objects.requireNonNull(name, "name"), operands));
        return new Expr(this, steps.size() - 1);
    }

    String[] names() {
        return steps.stream().map(Step::name).toArray(String[]::new);
    }

    /** For each step its kind, its number of operands and the operands. */
    long[] code() {
        return steps.stream().mapMultiToLong((step, code) -> {
            code.accept(step.kind.ordinal());
            code.accept(step.operands.length);
            for (long operand : step.operands) {
                code.accept(operand);
            }
        }).toArray();
    }
}
