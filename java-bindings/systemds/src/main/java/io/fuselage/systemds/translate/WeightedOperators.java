package io.fuselage.systemds.translate;

import static io.fuselage.systemds.translate.FallbackException.SHAPES;
import static io.fuselage.systemds.translate.FallbackException.require;

import java.util.ArrayList;
import java.util.List;
import org.apache.sysds.lops.WeightedDivMM.WDivMMType;
import org.apache.sysds.runtime.instructions.cp.CPOperand;
import org.apache.sysds.runtime.instructions.cp.QuaternaryCPInstruction;
import org.apache.sysds.runtime.matrix.operators.QuaternaryOperator;

/** SystemDS's built-in operators over the nonzero cells of a matrix and {@code U %*% t(V)}, as ALS uses them. */
final class WeightedOperators {
    private final Graph g;
    private final Term x;
    private final Term u;
    private final Term v;
    /** Weights, a matrix to subtract or a number to add, for the kinds that have one. */
    private final Term fourth;

    private WeightedOperators(Graph graph, List<Operand> in) {
        g = graph;
        x = g.of(in.get(0));
        u = g.dense(g.of(in.get(1)));
        v = g.dense(g.of(in.get(2)));
        fourth = in.size() > 3 ? g.of(in.get(3)) : null;
        require(u.rows() == x.rows() && v.rows() == x.cols(), SHAPES);
    }

    /** Null for the kinds that stay in SystemDS. */
    static Operation operationOf(QuaternaryCPInstruction it) {
        if (!(it.getOperator() instanceof QuaternaryOperator operator)) {
            return null;
        }
        String loss = operator.wtype1 == null ? "" : operator.wtype1.name();
        // The losses without a mask visit all cells, which SystemDS avoids by algebra.
        if (operator.wtype5 != null || loss.equals("PRE") || loss.equals("NONE")) {
            return null;
        }
        List<CPOperand> inputs = new ArrayList<>(List.of(it.input1, it.input2, it.input3));
        if (operator.hasFourInputs()) {
            inputs.add(it.getInput4());
        }
        return new Operation(it, inputs, it.output,
                (graph, in) -> new WeightedOperators(graph, in).translate(operator));
    }

    private Term translate(QuaternaryOperator operator) {
        Term mask = operator.wtype1 != null && fourth != null ? fourth : x;
        Term uv = g.sampledProduct(mask, u, g.t(v));
        if (operator.wtype1 != null) {
            Term squares = g.map("^", g.map("-", x, uv), 2);
            return g.aggregate("sum", g.where(mask, fourth == null ? squares : g.map("*", fourth, squares)));
        } else if (operator.wtype2 != null) {
            String kind = operator.wtype2.name();
            Term sigmoid = g.map("sigmoid", kind.endsWith("MINUS") ? g.map("-", uv) : uv);
            return g.where(x, g.map("*", x, kind.startsWith("LOG") ? g.map("log", sigmoid) : sigmoid));
        } else if (operator.wtype4 != null) {
            return g.aggregate("sum", g.where(x, g.map("*", x, g.map("log", shifted(uv)))));
        }
        WDivMMType kind = operator.wtype3;
        Term weights = g.where(x, weights(kind, uv));
        return kind.isBasic() ? weights : kind.isLeft() ? g.product(g.t(weights), u) : g.product(weights, v);
    }

    private Term weights(WDivMMType kind, Term uv) {
        if (kind.isMinus()) {
            return fourth == null ? g.map("-", uv, x) : g.map("*", x, g.map("-", uv, fourth));
        }
        return kind.isBasic() || kind.isMult() ? g.map("*", x, uv) : g.map("/", x, shifted(uv));
    }

    private Term shifted(Term uv) {
        require(fourth == null || fourth.isScalar(), SHAPES);
        return fourth == null ? uv : g.map("+", uv, fourth);
    }
}
