package io.fuselage.systemds.translate;

import static io.fuselage.systemds.translate.FallbackException.SHAPES;
import static io.fuselage.systemds.translate.FallbackException.require;

import java.util.List;
import org.apache.sysds.hops.codegen.cplan.CNode;
import org.apache.sysds.hops.codegen.cplan.CNodeData;
import org.apache.sysds.hops.codegen.cplan.CNodeRow;
import org.apache.sysds.hops.codegen.template.TemplateUtils;
import org.apache.sysds.runtime.codegen.SpoofRowwise;

/** SystemDS's Row template. The term of a vector node has one row for each of the main input's, or one for all. */
final class RowTemplate extends Template {
    private static final String VECTOR = "VECT_";
    private static final String WITH_SCALAR = "_SCALAR";
    private static final String ADDING = "_ADD";

    private final CNode output;
    /** If the operator multiplies by a matrix, SystemDS hands it its first side input transposed. */
    private final boolean transposesFirstSide;

    RowTemplate(Graph graph, List<Operand> operands, CNodeRow template) {
        super(graph, operands, 1);
        output = template.getOutput();
        transposesFirstSide = nodes(output).stream().anyMatch(node -> typeOf(node).equals("VECT_MATRIXMULT"));
    }

    Term translate(SpoofRowwise operator) {
        long n = a.cols();
        long k = operator.getRowType().isConstDim2(operator.getConstDim2()) ? operator.getConstDim2()
                : matrices.stream().skip(1).mapToLong(Operand::cols).filter(cols -> cols > 1).min().orElse(1);
        return switch (operator.getRowType()) {
            case NO_AGG -> rows(n);
            case NO_AGG_B1, NO_AGG_CONST -> rows(k);
            case ROW_AGG -> rows(1);
            case FULL_AGG -> g.aggregate("sum", rows(1));
            case COL_AGG -> vector(total(), 1, n);
            case COL_AGG_T -> vector(total(), n, 1);
            case COL_AGG_B1 -> vector(total(), k, n);
            case COL_AGG_B1_T -> vector(total(), n, k);
            case COL_AGG_B1R, COL_AGG_CONST -> vector(total(), 1, k);
        };
    }

    private Term rows(long cols) {
        Term value = term(output);
        require(value.cols() == cols, SHAPES);
        return g.broadcastTo(value, a, cols);
    }

    /** The sum over all rows of what the last node adds to the output. */
    private Term total() {
        String type = typeOf(output);
        List<CNode> in = output.getInput();
        if (type.equals("VECT_OUTERMULT_ADD")) {
            return g.product(g.t(everyRow(row(in.get(0)))), everyRow(row(in.get(1))));
        }
        int vector = in.get(0).getDataType().isScalar() ? 1 : 0;
        require(in.get(1 - vector).getDataType().isScalar(), SHAPES);
        if (type.equals("VECT_MULT_ADD") && row(in.get(vector)).isSparse()) {
            return g.product(g.t(everyRow(row(in.get(vector)))), everyRow(g.dense(term(in.get(1 - vector)))));
        }
        return g.aggregate("colSums", everyRow(operation(type.replace(ADDING, WITH_SCALAR), in)));
    }

    @Override
    Term operation(String type, List<CNode> in) {
        return switch (type) {
            case "ROW_SUMS", "ROW_MINS", "ROW_MAXS", "ROW_MEANS", "ROW_VARS" ->
                functions.aggregate(type.substring("ROW_".length(), type.length() - 1), "row", row(in.get(0)));
            case "ROW_SUMSQS" -> functions.aggregate("SUM_SQ", "row", row(in.get(0)));
            case "ROW_COUNTNNZS" -> g.aggregate("rowSums", g.where(row(in.get(0)), g.literal(1)));
            case "ROWMAXS_VECTMULT" -> largestProduct(in);
            case "DOT_PRODUCT" -> dot(in);
            case "VECT_MATRIXMULT" -> {
                require(in.get(1) instanceof CNodeData && !isLeaf(in.get(1), "a"), SHAPES);
                yield g.product(row(in.get(0)), g.t(g.dense(term(in.get(1)))));
            }
            case "VECT_CBIND", "VECT_CBIND_SCALAR" -> g.cbind(in.stream().map(part -> everyRow(row(part))).toList());
            case "VECT_CUMSUM" -> functions.rowScan("PLUS", row(in.get(0)));
            case "VECT_BIASADD", "VECT_BIASMULT" -> bias(type, row(in.get(0)), term(in.get(1)), row(in.get(0)).cols());
            case "VECT_MULT", "VECT_MULT_SCALAR" -> times(in);
            default -> type.startsWith(VECTOR) ? cellwise(type, in) : super.operation(type, in);
        };
    }

    @Override
    Term matrix(String name) {
        return transposesFirstSide && name.equals("b[0]") ? g.t(super.matrix(name)) : super.matrix(name);
    }

    /** A node as a vector operand. Its sizes say whether a side input is read row by row, or whole. */
    private Term row(CNode node) {
        Term x = term(node);
        if (!(node instanceof CNodeData) || node.getDataType().isScalar() || isLeaf(node, "a")) {
            return x;
        }
        boolean byRows = TemplateUtils.isMatrix(node) || TemplateUtils.isColVector(node) && x.hasShape(a.rows(), 1);
        if (byRows) {
            require(x.rows() == a.rows(), SHAPES);
            return x;
        }
        return vector(x, 1, x.cells());
    }

    private Term everyRow(Term x) {
        return g.broadcastTo(x, a, x.cols());
    }

    private Term cellwise(String type, List<CNode> in) {
        String name = type.substring(VECTOR.length()).replace(WITH_SCALAR, "");
        if (in.size() == 1) {
            return functions.unary(name, row(in.get(0)));
        }
        require(in.size() == 2, "a convolution");
        if (in.get(1).getDataType().isScalar()) {
            return binary(name, row(in.get(0)), in.get(1));
        }
        return functions.binary(name, row(in.get(0)), row(in.get(1)));
    }

    /** SystemDS skips the zeros of a sparse main input, and any dense row whose scalar factor is 0. */
    private Term times(List<CNode> in) {
        Term product = g.map("*", row(in.get(0)), row(in.get(1)));
        if (readsSparseMain(in.get(0)) || readsSparseMain(in.get(1))) {
            return g.where(a, product);
        }
        return in.stream().filter(node -> node.getDataType().isScalar()).findFirst()
                .map(factor -> g.where(term(factor), product)).orElse(product);
    }

    private Term dot(List<CNode> in) {
        Term left = row(in.get(0));
        if (in.get(1) instanceof CNodeData && !isLeaf(in.get(1), "a") && !TemplateUtils.isMatrix(in.get(1))) {
            return g.product(left, g.dense(vector(term(in.get(1)), left.cols(), 1)));
        }
        return g.aggregate("rowSums", times(in));
    }

    /** Of a sparse row SystemDS sees the stored entries alone, so the result may be below 0, or -Inf. */
    private Term largestProduct(List<CNode> in) {
        Term products = g.map("*", row(in.get(0)), row(in.get(1)));
        if (!readsSparseMain(in.get(0))) {
            return g.aggregate("rowMaxs", products);
        }
        Term reachesZero = g.aggregate("rowMaxs", g.where(a, g.map("!", g.map("<", products, 0))));
        // The largest negative number has the least reciprocal, and a minimum of those ignores the masked zeros.
        Term least = g.aggregate("rowMins", g.where(a, g.map("/", g.literal(1), products)));
        return g.map("ifelse", reachesZero, g.aggregate("rowMaxs", g.where(a, products)),
                g.map("/", g.literal(-1), g.map("abs", least)));
    }

    private boolean readsSparseMain(CNode node) {
        return main.isSparse() && isLeaf(node, "a");
    }
}
