package io.fuselage.systemds.translate;

import static io.fuselage.systemds.translate.FallbackException.SHAPES;
import static io.fuselage.systemds.translate.FallbackException.require;

import io.fuselage.Builder;
import io.fuselage.Expr;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.ToDoubleFunction;

/**
 * The translation of one execution of some instructions: steps in Fuselage's language, and their inputs.
 *
 * <p>Terms have shapes, so that a translation can check them. Steps have none, and the script's numbers are inputs, so
 * one compiled program serves every row count and every iteration of a loop.
 */
public final class Graph {
    public static final String INPUT = "input";
    public static final String LITERAL = "literal";

    /** A product of sparse matrices is sparse if at most this share of its cells is expected to be nonzero. */
    private static final double SPARSE_PRODUCT_DENSITY = 0.1;

    /**
     * {@code number} is the value of a literal, or the position of an input. A record's own comparisons go through
     * method handles, which are slow until the JVM has compiled them.
     */
    public record Step(String name, List<Integer> arguments, double number) {
        @Override
        public boolean equals(Object other) {
            return other instanceof Step step && name.equals(step.name) && arguments.equals(step.arguments)
                    && Double.compare(number, step.number) == 0;
        }

        @Override
        public int hashCode() {
            return 31 * (31 * name.hashCode() + arguments.hashCode()) + Double.hashCode(number);
        }
    }

    /** Identifies a program: its steps, and the indices of those that it outputs. */
    public record Key(List<Step> steps, List<Integer> results, int hash) {
        @Override
        public boolean equals(Object other) {
            return other instanceof Key key && steps.equals(key.steps) && results.equals(key.results);
        }

        @Override
        public int hashCode() {
            return hash;
        }

        public Builder build() {
            Builder builder = new Builder();
            List<Expr> values = Graph.build(builder, steps);
            results.forEach(step -> builder.output(outputName(step), values.get(step)));
            return builder;
        }

        public static String outputName(int step) {
            return "result".concat(Integer.toString(step));
        }
    }

    private final List<Step> steps = new ArrayList<>();
    private final Map<Step, Integer> positions = new HashMap<>();
    /** A {@link Double} for each number, and the caller's own object for each matrix. */
    private final List<Object> inputs = new ArrayList<>();
    private final Set<Integer> sparseInSystemDs = new HashSet<>();
    private final List<Term> guards = new ArrayList<>();
    private final ToDoubleFunction<Term> measure;
    private double work;

    /** {@code measure} computes a 1 x 1 term at once, or throws {@link FallbackException}. */
    public Graph(ToDoubleFunction<Term> measure) {
        this.measure = measure;
    }

    /** A graph that cannot measure. */
    public Graph() {
        this(term -> {
            throw new FallbackException("a size that depends on cells");
        });
    }

    /** Declares an input matrix. The same source gives the same term. */
    public Term input(Object source, long rows, long cols, long entries) {
        if (!inputs.contains(source)) {
            inputs.add(source);
        }
        return add(new Step(INPUT, List.of(), inputs.indexOf(source)), rows, cols, entries);
    }

    Term of(Operand operand) {
        return operand.isMatrix() ? operand.term() : number(operand.number());
    }

    /** A number that may differ from run to run. */
    Term number(double value) {
        inputs.add(value);
        return add(new Step(INPUT, List.of(), inputs.size() - 1), 1, 1, Term.DENSE);
    }

    /** Sends the instruction to SystemDS if any cell of {@code objections} is not 0, or cannot be computed. */
    void guard(Term objections) {
        guards.add(aggregate("max", objections));
    }

    /** Removes and returns the guards that were added since the last call. Each is 1 x 1, and must be 0. */
    public List<Term> takeGuards() {
        List<Term> taken = List.copyOf(guards);
        guards.clear();
        return taken;
    }

    /** The value of a 1 x 1 term that a size depends on. */
    double measure(Term term) {
        return measure.applyAsDouble(term);
    }

    /** Notes that SystemDS would store a value sparse, and so skip its zeros, although the device may not. */
    Term markSparse(Term x) {
        sparseInSystemDs.add(untransposed(x).step());
        return x;
    }

    /** For a result that has the format of the operand whose cells it takes. */
    Term inFormatOf(Operand operand, Term result) {
        return operand.isSparse() ? markSparse(result) : result;
    }

    public boolean isSparseInSystemDs(Term x) {
        return x.isSparse() || sparseInSystemDs.contains(untransposed(x).step());
    }

    Term literal(double value) {
        return add(new Step(LITERAL, List.of(), value), 1, 1, Term.DENSE);
    }

    /** A cellwise function with IEEE semantics, which does not skip the zeros of a sparse operand. */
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

    /** {@code value} where {@code mask} is not 0, and else 0. A sparse mask restricts work to its entries. */
    Term where(Term mask, Term value) {
        if (mask.isSparse() && mask.hasShape(broadcast(mask.rows(), value.rows()),
                broadcast(mask.cols(), value.cols()))) {
            return call("*", mask.rows(), mask.cols(), mask.entries(), nonzero(mask), dense(value));
        }
        return map("ifelse", mask, value, literal(0));
    }

    /** {@code x != 0}, which is sparse if {@code x} is. */
    Term nonzero(Term x) {
        return call("!=", x.rows(), x.cols(), x.entries(), x, literal(0));
    }

    /** A mask of the cells in which either of two sparse values of one shape is not 0. */
    Term union(Term a, Term b) {
        return call("+", a.rows(), a.cols(), a.entries() + b.entries(), where(a, literal(1)), where(b, literal(1)));
    }

    /** A full, row or column aggregate, such as {@code sum} or {@code rowMaxs}. */
    Term aggregate(String name, Term x) {
        return call(name, name.startsWith("row") ? x.rows() : 1, name.startsWith("col") ? x.cols() : 1, Term.DENSE, x);
    }

    /** A product that is sparse if both factors are, and it has few entries. */
    Term sparseOrDenseProduct(Term a, Term b) {
        double terms = (double) a.stored() * b.stored() / a.cols();
        if (a.isSparse() && b.isSparse() && terms <= SPARSE_PRODUCT_DENSITY * a.rows() * b.cols()) {
            return sparse(product(a, b, terms), (long) terms);
        }
        return product(a, b);
    }

    Term product(Term a, Term b) {
        return product(a, b, Math.min((double) a.stored() * b.cols(), (double) a.rows() * b.stored()));
    }

    /** A product of which only the cells under a mask will be asked for. */
    Term sampledProduct(Term mask, Term a, Term b) {
        return product(a, b, (double) mask.stored() * a.cols());
    }

    private Term product(Term a, Term b, double multiplications) {
        require(a.cols() == b.rows(), SHAPES);
        addWork(multiplications);
        return call("%*%", a.rows(), b.cols(), Term.DENSE, a, b);
    }

    public Term t(Term x) {
        Step step = steps.get(x.step());
        return step.name.equals("t") ? new Term(step.arguments.get(0), x.cols(), x.rows(), x.entries())
                : call("t", x.cols(), x.rows(), x.entries(), x);
    }

    /** Columns are counted from 1. */
    Term columns(Term x, long first, long last) {
        require(1 <= first && first <= last && last <= x.cols(), SHAPES);
        long cols = last - first + 1;
        return cols == x.cols() ? x : call("[", x.rows(), cols, x.entriesOf(x.rows(), cols), x, literal(first),
                literal(last));
    }

    Term cbind(List<Term> parts) {
        long rows = parts.get(0).rows();
        require(parts.stream().allMatch(part -> part.rows() == rows), SHAPES);
        return bind("cbind", rows, parts.stream().mapToLong(Term::cols).sum(), parts);
    }

    Term rbind(List<Term> parts) {
        return bind("rbind", parts.stream().mapToLong(Term::rows).sum(), parts.get(0).cols(), parts);
    }

    /** The result is sparse if all parts are. */
    private Term bind(String name, long rows, long cols, List<Term> parts) {
        require(Math.max(rows, cols) <= Integer.MAX_VALUE, SHAPES);
        long entries = parts.stream().allMatch(Term::isSparse) ? parts.stream().mapToLong(Term::entries).sum()
                : Term.DENSE;
        return parts.size() == 1 ? parts.get(0) : call(name, rows, cols, entries, parts.toArray(Term[]::new));
    }

    /** The column 1, 2, 3 and so on. Unlike {@link #offsets}, it is the same step for any count. */
    Term positions(long count) {
        return call("seq", count, 1, Term.DENSE, literal(1), number(count));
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

    /** {@code x}, broadcast to the rows of {@code like} and to {@code cols} columns. */
    Term broadcastTo(Term x, Term like, long cols) {
        if (x.hasShape(like.rows(), cols)) {
            return x;
        }
        Term ones = call("matrix", like.rows(), cols, Term.DENSE, literal(1), rowCount(like), literal(cols));
        Term all = map("*", x, ones);
        require(all.hasShape(like.rows(), cols), SHAPES);
        return all;
    }

    public Term countNonzeros(Term x) {
        return aggregate("sum", nonzero(x));
    }

    /** The steps up to and including a term's. */
    public List<Step> stepsTo(Term term) {
        return List.copyOf(steps.subList(0, term.step() + 1));
    }

    /** The program for some results. It outputs neither an input nor a transpose, which need no work. */
    public Key key(List<Term> results) {
        TreeSet<Integer> computed = new TreeSet<>();
        for (Term result : results) {
            Term stored = untransposed(result);
            if (sourceOf(stored) == null || sourceOf(stored) instanceof Double) {
                computed.add(stored.step());
            }
        }
        List<Step> needed = List.copyOf(steps.subList(0, computed.isEmpty() ? 0 : computed.last() + 1));
        return new Key(needed, List.copyOf(computed), 31 * needed.hashCode() + computed.hashCode());
    }

    /** The values behind the inputs. A built program names each input by its position here. */
    public List<Object> sources() {
        return Collections.unmodifiableList(inputs);
    }

    /** The value behind a term, or null if it is not an input. */
    public Object sourceOf(Term term) {
        Step step = steps.get(term.step());
        return step.name.equals(INPUT) ? inputs.get((int) step.number) : null;
    }

    /** The operand of a transpose, or else the term itself. */
    public Term untransposed(Term term) {
        return steps.get(term.step()).name.equals("t") ? t(term) : term;
    }

    /** An estimate of SystemDS's arithmetic so far, in the time of one multiplication in a matrix product. */
    public double work() {
        return work;
    }

    void addWork(double more) {
        work += more;
    }

    /** The operand of a step of this name, or else null. The caller must know that it is dense, and of that shape. */
    Term operandOf(String name, Term x, int position, long rows, long cols) {
        Step step = steps.get(x.step());
        return step.name.equals(name) ? new Term(step.arguments.get(position), rows, cols, Term.DENSE) : null;
    }

    String nameOf(Term x) {
        return steps.get(x.step()).name;
    }

    /** The expression of each step. */
    public static List<Expr> build(Builder builder, List<Step> steps) {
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

    /** An input without entries becomes a constant, so that it need not be uploaded. */
    public Term dense(Term x) {
        if (x.entries() == 0 && sourceOf(x) != null) {
            return filled(0, x.rows(), x.cols());
        }
        return x.isSparse() ? call("dense", x.rows(), x.cols(), Term.DENSE, x) : x;
    }

    public Term sparse(Term x, long entries) {
        return x.isSparse() ? x : call("sparse", x.rows(), x.cols(), entries, x);
    }

    Term rowCount(Term x) {
        return call("nrow", 1, 1, Term.DENSE, x);
    }

    private static long broadcast(long a, long b) {
        require(a == b || a == 1 || b == 1, SHAPES);
        return Math.max(a, b);
    }

    /** Any function of the language. The caller states the shape and the entries of its result. */
    Term call(String name, long rows, long cols, long entries, Term... operands) {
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
