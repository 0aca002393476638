package io.fuselage.systemds.translate;

import static io.fuselage.systemds.translate.FallbackException.SHAPES;
import static io.fuselage.systemds.translate.FallbackException.require;

import java.util.List;

/** The translations of the instructions that move cells: ranges, replaced blocks, stacks, reshapes and so on. */
final class Structure {
    /** Ranges of the columns of a matrix this narrow are compiled into the kernel, so that they fuse better. */
    private static final int FEW_COLUMNS = 4;
    /** A sparse matrix becomes dense when a block of it is replaced, up to this size, or that size if it is empty. */
    private static final long SMALL_CELLS = 1 << 20;
    private static final long SMALL_EMPTY_CELLS = 1 << 26;
    /** Sums of whole numbers are exact below this. */
    private static final double MAX_EXACT = 0x1p53;

    private Structure() {}

    /** {@code X[a:b, c:d]}. The ends are inputs of the program, so all ranges of one size share a plan. */
    static Term range(Graph g, List<Operand> in) {
        Term x = g.of(in.get(0));
        long rows = length(in.get(1), in.get(2), x.rows());
        if (rows < x.rows()) {
            x = g.call("[rows]", rows, x.cols(), x.entriesOf(rows, x.cols()), x, position(g, in.get(1)),
                    position(g, in.get(2)));
        }
        return g.inFormatOf(in.get(0), columns(g, x, in.get(3), in.get(4)));
    }

    static Term columns(Graph g, Term x, Operand first, Operand last) {
        long cols = length(first, last, x.cols());
        return cols == x.cols() || x.cols() <= FEW_COLUMNS ? g.columns(x, first.whole(), last.whole())
                : g.call("[", x.rows(), cols, x.entriesOf(x.rows(), cols), x,
                        first.whole() == 1 ? g.literal(1) : position(g, first), position(g, last));
    }

    /** {@code X[a:b, c:d] = V}. */
    static Term update(Graph g, List<Operand> in) {
        Term x = g.of(in.get(0));
        Term value = g.of(in.get(1));
        require(value.hasShape(length(in.get(2), in.get(3), x.rows()), length(in.get(4), in.get(5), x.cols())), SHAPES);
        if (value.cells() == x.cells()) {
            return value;
        }
        boolean staysSparse = x.isSparse() && x.cells() > (x.entries() == 0 ? SMALL_EMPTY_CELLS : SMALL_CELLS);
        boolean allRows = value.rows() == x.rows();
        boolean allColumns = value.cols() == x.cols();
        Term old = staysSparse ? x : g.dense(x);
        return g.call("[<-", x.rows(), x.cols(), staysSparse ? x.entries() + value.stored() : Term.DENSE,
                old, staysSparse ? g.sparse(value, value.stored()) : g.dense(value),
                allRows ? g.literal(1) : position(g, in.get(2)), allRows ? g.rowCount(old) : position(g, in.get(3)),
                allColumns ? g.literal(1) : position(g, in.get(4)),
                allColumns ? g.literal(x.cols()) : position(g, in.get(5)));
    }

    /** {@code cbind} or {@code rbind}. Scripts often start a stack with a matrix that has no cells. */
    static Term bind(boolean columns, Graph g, List<Operand> in) {
        require(in.stream().allMatch(Operand::isMatrix)
                && in.stream().map(part -> columns ? part.rows() : part.cols()).distinct().count() == 1, SHAPES);
        List<Term> parts = in.stream().map(g::of).filter(part -> part.cells() > 0).toList();
        require(!parts.isEmpty(), FallbackException.NO_CELLS);
        return columns ? g.cbind(parts) : g.rbind(parts);
    }

    /** The operands are the matrix, the two counts and whether the cells go by rows. */
    static Term reshape(Graph g, List<Operand> in) {
        Term x = g.of(in.get(0));
        long rows = in.get(1).whole();
        long cols = in.get(2).whole();
        require(rows > 0 && x.cells() % rows == 0 && x.cells() / rows == cols, SHAPES);
        Term result = in.get(3).number() != 0 ? byRows(g, x, rows, cols) : g.t(byRows(g, g.t(x), cols, rows));
        return g.inFormatOf(in.get(0), result);
    }

    static Term reverse(Graph g, List<Operand> in) {
        Term x = g.of(in.get(0));
        return g.inFormatOf(in.get(0), g.call("rev", x.rows(), x.cols(), x.entries(), x));
    }

    static Term diagonal(Graph g, Term x) {
        if (x.isScalar()) {
            return x;
        }
        require(x.cols() == 1 || x.cols() == x.rows(), SHAPES);
        return x.cols() == 1 ? g.call("diag", x.rows(), x.rows(), x.rows(), g.dense(x))
                : g.call("diag", x.rows(), 1, Term.DENSE, x);
    }

    /** {@code name} is {@code lower.tri} or {@code upper.tri}. SystemDS gives no ones for a matrix of zeros. */
    static Term triangle(String name, boolean diagonal, boolean values, Graph g, Operand matrix) {
        Term x = g.of(matrix);
        require(values || !matrix.isSparse(), "ones in the shape of a sparse matrix");
        Term cells = g.call(name, x.rows(), x.cols(), x.entries(), x, g.literal(diagonal ? 1 : 0),
                g.literal(values ? 1 : 0));
        return values ? cells : g.where(g.aggregate("max", g.map("!=", x, 0)), cells);
    }

    /** {@code seq(from, to, by)}. SystemDS adds the step again and again, so fractions would round differently. */
    static Term sequence(Graph g, List<Operand> in) {
        double from = in.get(0).number();
        double to = in.get(1).number();
        double step = from > to && in.get(2).number() == 1 ? -1 : in.get(2).number();
        require(from % 1 == 0 && to % 1 == 0 && step % 1 == 0 && Math.abs(from) + Math.abs(to) < MAX_EXACT,
                "a sequence of fractions");
        double steps = (to - from) / step;
        require(steps >= 0 && steps < Integer.MAX_VALUE, SHAPES);
        Term offsets = g.map("-", g.positions((long) steps + 1), 1);
        return g.map("+", g.number(from), g.map("*", offsets, g.number(step)));
    }

    static Term byRows(Graph g, Term x, long rows, long cols) {
        return x.hasShape(rows, cols) ? x : x.hasShape(cols, rows) && Math.min(rows, cols) == 1 ? g.t(x)
                : g.call("matrix", rows, cols, x.entries(), x, g.number(rows), g.number(cols));
    }

    private static long length(Operand first, Operand last, long within) {
        require(1 <= first.whole() && first.whole() <= last.whole() && last.whole() <= within, SHAPES);
        return last.whole() - first.whole() + 1;
    }

    private static Term position(Graph g, Operand end) {
        return g.number(end.whole());
    }
}
