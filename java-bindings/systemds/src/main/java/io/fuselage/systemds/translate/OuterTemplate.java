package io.fuselage.systemds.translate;

import static io.fuselage.systemds.translate.FallbackException.SHAPES;
import static io.fuselage.systemds.translate.FallbackException.require;

import java.util.List;
import org.apache.sysds.hops.codegen.cplan.CNode;
import org.apache.sysds.hops.codegen.cplan.CNodeOuterProduct;

/** SystemDS's Outer template, which visits the nonzero cells of its main input with a row of each factor. */
final class OuterTemplate extends Template {
    private static final String U = "a1";
    private static final String V = "a2";

    private final Term u;
    private final Term v;

    OuterTemplate(Graph graph, List<Operand> operands) {
        super(graph, operands, 3);
        u = graph.of(matrices.get(1));
        v = graph.of(matrices.get(2));
        require(u.rows() == a.rows() && v.rows() == a.cols(), SHAPES);
    }

    Term translate(CNodeOuterProduct template) {
        CNode output = template.getOutput();
        return switch (template.getOutProdType()) {
            case CELLWISE_OUTER_PRODUCT -> g.where(a, term(output));
            case AGG_OUTER_PRODUCT -> g.aggregate("sum", g.where(a, term(output)));
            case LEFT_OUTER_PRODUCT -> g.product(g.t(weights(output, U)), u);
            case RIGHT_OUTER_PRODUCT -> g.product(weights(output, V), v);
        };
    }

    @Override
    Term operation(String type, List<CNode> in) {
        if (!type.equals("DOT_PRODUCT")) {
            return super.operation(type, in);
        }
        require(isLeaf(in.get(0), U) && isLeaf(in.get(1), V) || isLeaf(in.get(0), V) && isLeaf(in.get(1), U),
                "a product of other values than the two factors");
        return g.sampledProduct(a, g.dense(u), g.t(g.dense(v)));
    }

    /** What multiplies a factor's rows as they are added to the result. */
    private Term weights(CNode output, String factor) {
        require(typeOf(output).equals("VECT_MULT_ADD") && isLeaf(output.getInput().get(0), factor),
                "a product of other values than the two factors");
        return g.where(a, term(output.getInput().get(1)));
    }
}
