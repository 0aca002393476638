package io.fuselage;

import java.util.ArrayList;
import java.util.List;
import java.util.Objects;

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
    private enum Kind { INPUT, LITERAL, CALL, OUTPUT, NAMED, WORD }

    /** The operands are the numbers of earlier steps, or the bits of a literal. */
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
     * Adds an output.
     *
     * @param name as for an input; no two outputs have the same
     * @param value what it is
     */
    public void output(String name, Expr value) {
        note(Kind.OUTPUT, name, stepOf(value));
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
