package io.fuselage.systemds.translate;

import static io.fuselage.systemds.translate.FallbackException.SHAPES;
import static io.fuselage.systemds.translate.FallbackException.require;

import java.util.List;

/** The translations of the instructions whose cells say where other cells go: sorts, filters, tables and groups. */
final class Selections {
    /** SystemDS's cost, in the unit of {@link Graph#work}, of a comparison in a sort and of a row of a table. */
    private static final double COMPARISON_WORK = 100;
    private static final double ROW_WORK = 500;

    private final Graph g;
    private final Functions functions;

    Selections(Graph graph) {
        g = graph;
        functions = new Functions(graph);
    }

    /** The operands are the matrix, the column, whether it is decreasing, and whether positions are wanted. */
    Term order(List<Operand> in) {
        require(!in.get(1).isMatrix(), "a sort by several columns");
        Term x = g.of(in.get(0));
        Term keys = g.dense(Structure.columns(g, x, in.get(1), in.get(1)));
        // SystemDS's sort leaves NaN where its partitions happen to put it.
        g.guard(g.map("is.nan", keys));
        g.addWork(COMPARISON_WORK * x.rows() * Math.log(x.rows()) / Math.log(2));
        Term positions =
                g.call("order.index", x.rows(), 1, Term.DENSE, in.get(2).number() != 0 ? g.map("-", keys) : keys);
        return in.get(3).number() != 0 ? positions : g.inFormatOf(in.get(0), gather(x, positions));
    }

    /** The operands are the matrix and, optionally, {@code select}. */
    Term removeEmpty(boolean columns, boolean keepsOne, List<Operand> in) {
        Term x = columns ? g.t(g.of(in.get(0))) : g.of(in.get(0));
        Term select = in.size() > 1 ? column(g.of(in.get(1))) : g.aggregate("rowMaxs", g.nonzero(x));
        require(select.rows() == x.rows(), SHAPES);
        Term keeps = g.map("!=", select, 0);
        long count = (long) g.measure(g.aggregate("sum", keeps));
        require(count > 0 || keepsOne, FallbackException.NO_CELLS);
        Term kept = count == x.rows() ? x : count == 0 ? g.filled(0, 1, x.cols()) : gather(x,
                g.call("removeEmpty.index", count, 1, Term.DENSE, keeps, g.rowCount(keeps), g.number(count)));
        return g.inFormatOf(in.get(0), columns ? g.t(kept) : kept);
    }

    /**
     * The operands are the rows, the columns, the weights and the two counts, which are -1 unless the script gives
     * them. SystemDS skips NaN and the positions past the counts, and stops at one under 1.
     */
    Term table(List<Operand> in) {
        Term shape = g.of(in.get(0));
        require(in.subList(1, 3).stream().allMatch(other -> !other.isMatrix()
                || other.term().hasShape(shape.rows(), shape.cols())), SHAPES);
        List<Term> cells = in.subList(0, 3).stream().map(g::of).map(x -> Structure.byRows(g, x, x.cells(), 1)).toList();
        Term rows = functions.toLong(cells.get(0));
        Term cols = g.broadcastTo(functions.toLong(cells.get(1)), rows, 1);
        Term weights = cells.get(2);
        Term counted = g.map("!", cells.stream().map(x -> g.map("is.nan", x)).reduce((a, b) -> g.map("|", a, b))
                .orElseThrow());
        g.guard(g.map("&", counted, g.map("<", g.map("min", rows, cols), 1)));
        boolean sized = in.get(3).whole() != -1 && in.get(4).whole() != -1;
        return scatter(rows, cols, g.where(counted, weights), sized ? in.get(3).whole() : largest(counted, rows),
                sized ? in.get(4).whole() : largest(counted, cols));
    }

    /** {@code table(seq(1, nrow(j)), j, weight, rows, cols)}, whose operands start with {@code j}. */
    Term expandedTable(List<Operand> in) {
        Term j = g.of(in.get(0));
        require(j.cols() == 1 && !in.get(1).isMatrix(), SHAPES);
        double weight = in.get(1).number();
        require(weight != 0 && !Double.isNaN(weight), "a table without weight");
        Term positions = functions.toLong(j);
        // SystemDS's count of columns depends on where NaN stands.
        g.guard(g.map("<", positions, 1));
        boolean sized = in.get(2).whole() != -1 && in.get(3).whole() != -1;
        return oneHot(positions, g.number(weight), sized ? in.get(3).whole() : largest(g.literal(1), positions));
    }

    /** SystemDS's {@code rexpand}: a row for each cell of {@code j}, with a one in that column if there is one. */
    Term expand(Term j, long cols, boolean truncates, boolean ignoresInvalid) {
        require(j.cols() == 1, SHAPES);
        Term positions = truncates ? functions.toLong(j) : g.dense(j);
        if (!ignoresInvalid) {
            g.guard(g.map("<=", positions, 0));
        }
        return oneHot(positions, g.literal(1), cols);
    }

    /**
     * {@code aggregate}, whose operands are the target, the groups and, optionally, weights.
     *
     * @param function {@code sum}, {@code count} or {@code mean}
     * @param count the number of groups, or -1 for the greatest
     */
    Term groups(String function, long count, List<Operand> in) {
        Term target = g.of(in.get(0));
        Term groups = g.map("trunc", g.of(in.get(1)));
        require(groups.cols() == 1 && target.rows() == groups.rows() && target.rows() > 1
                && (target.cols() == 1 || count > 0 && in.size() == 2), SHAPES);
        require(in.size() == 2 || function.equals("sum") && in.get(2).term().hasShape(groups.rows(), 1),
                "a weighted count or mean");
        g.guard(g.map("!", g.map(">=", groups, 1)));
        long rows = count > 0 ? count : largest(g.literal(1), groups);
        require(rows <= Integer.MAX_VALUE, SHAPES);
        g.addWork(ROW_WORK * target.rows());
        Term inside = g.map("&", g.map(">=", groups, 1), g.map("<=", groups, g.number(rows)));
        Term safe = g.map("ifelse", inside, groups, g.literal(1));
        Term sizes = g.call("groupSums", rows, 1, Term.DENSE, inside, safe, g.number(rows));
        if (function.equals("count")) {
            return g.broadcastTo(sizes, sizes, target.cols());
        }
        Term terms = in.size() == 2 ? target : g.where(target, g.map("*", target, g.of(in.get(2))));
        Term sums = g.call("groupSums", rows, target.cols(), Term.DENSE, g.where(inside, terms), safe, g.number(rows));
        return function.equals("sum") ? sums : g.where(sizes, g.map("/", sums, sizes));
    }

    /** A narrow one is cellwise work, which is not stored unless the script keeps it. */
    private Term oneHot(Term positions, Term weight, long cols) {
        require(cols > 0, FallbackException.NO_CELLS);
        if (Term.isNarrow(positions.rows(), cols)) {
            g.addWork(ROW_WORK * positions.rows());
            return g.markSparse(g.where(g.map("==", positions, g.map("+", g.t(g.offsets(cols)), 1)), weight));
        }
        Term whole = g.map("==", positions, g.map("floor", positions));
        return scatter(g.map("+", g.rowOffsets(positions), 1), positions, g.where(whole, weight), positions.rows(),
                cols);
    }

    /** Adds up the weights at their positions. Those outside the result add 0 to its first cell. */
    private Term scatter(Term i, Term j, Term weights, long rows, long cols) {
        require(Math.min(rows, cols) > 0 && Math.max(rows, cols) <= Integer.MAX_VALUE, SHAPES);
        g.addWork(ROW_WORK * i.rows());
        Term inside = g.map("&", g.map(">=", g.map("min", i, j), 1),
                g.map("&", g.map("<=", i, g.number(rows)), g.map("<=", j, g.number(cols))));
        Term one = g.literal(1);
        Term table = g.call("table", rows, cols, Math.min(i.rows(), rows * cols), g.map("ifelse", inside, i, one),
                g.map("ifelse", inside, g.map("floor", j), one), g.where(inside, weights), g.number(rows),
                g.number(cols));
        return Term.isNarrow(rows, cols) ? g.dense(table) : table;
    }

    private long largest(Term counted, Term positions) {
        long largest = (long) g.measure(g.aggregate("max", g.where(counted, positions)));
        require(largest > 0, FallbackException.NO_CELLS);
        return largest;
    }

    private Term gather(Term x, Term positions) {
        return g.call("[rows]", positions.rows(), x.cols(), x.entriesOf(positions.rows(), x.cols()), x, positions);
    }

    private Term column(Term vector) {
        require(Math.min(vector.rows(), vector.cols()) == 1, SHAPES);
        return vector.cols() == 1 ? vector : g.t(vector);
    }
}
