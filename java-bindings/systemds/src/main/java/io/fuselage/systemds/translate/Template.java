package io.fuselage.systemds.translate;

import static io.fuselage.systemds.translate.FallbackException.SHAPES;
import static io.fuselage.systemds.translate.FallbackException.require;

import java.util.ArrayDeque;
import java.util.Collection;
import java.util.Deque;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.OptionalDouble;
import org.apache.sysds.hops.codegen.cplan.CNode;
import org.apache.sysds.hops.codegen.cplan.CNodeBinary;
import org.apache.sysds.hops.codegen.cplan.CNodeData;
import org.apache.sysds.hops.codegen.cplan.CNodeNary;
import org.apache.sysds.hops.codegen.cplan.CNodeTernary;
import org.apache.sysds.hops.codegen.cplan.CNodeUnary;

/**
 * Translates the nodes that all templates of SystemDS's code generator share. A node computes a value for one cell or
 * row, and its term computes that value for all of them.
 *
 * <p>Leaves are found by their names in the generated class: {@code a}, {@code b[0]}, {@code scalars[0]}, or a literal.
 */
abstract class Template {
    final Graph g;
    final Functions functions;
    final List<Operand> matrices;
    final Operand main;
    /** The main input, whose cells or rows are visited. */
    final Term a;

    private final List<Operand> scalars;
    private final int firstSide;
    private final Map<CNode, Term> terms = new IdentityHashMap<>();

    Template(Graph graph, List<Operand> operands, int firstSide) {
        g = graph;
        functions = new Functions(graph);
        matrices = operands.stream().filter(Operand::isMatrix).toList();
        scalars = operands.stream().filter(operand -> !operand.isMatrix()).toList();
        require(matrices.size() >= firstSide, SHAPES);
        main = matrices.get(0);
        a = graph.of(main);
        this.firstSide = firstSide;
    }

    final Term term(CNode node) {
        Term term = terms.get(node);
        if (term == null) {
            term = node instanceof CNodeData ? leaf(node) : operation(typeOf(node), node.getInput());
            terms.put(node, term);
        }
        return term;
    }

    /** A template adds its own kinds of node here. */
    Term operation(String type, List<CNode> in) {
        return switch (type) {
            case "LOOKUP_R" -> vector(term(in.get(0)), a.rows(), 1);
            case "LOOKUP_C" -> vector(term(in.get(0)), 1, a.cols());
            case "LOOKUP_RC" -> vector(term(in.get(0)), a.rows(), a.cols());
            case "LOOKUP0" -> vector(term(in.get(0)), 1, 1);
            case "LOOKUP_RC1", "LOOKUP_RVECT1" -> {
                long last = (long) constant(in.get(2))
                        .orElseThrow(() -> new FallbackException("a computed column index"));
                Term all = term(in.get(0));
                require(all.rows() == a.rows(), SHAPES);
                yield g.columns(all, type.equals("LOOKUP_RC1") ? last : 1, last);
            }
            case "SEQ_RIX" -> g.map("+", term(in.get(0)), g.map("*", g.rowOffsets(a), term(in.get(1))));
            case "BIASADD", "BIASMULT" -> bias(type, term(in.get(0)), term(in.get(1)), a.cols());
            default -> switch (in.size()) {
                case 1 -> functions.unary(type, term(in.get(0)));
                case 2 -> binary(type, term(in.get(0)), in.get(1));
                case 3 -> functions.ternary(type, term(in.get(0)), term(in.get(1)), term(in.get(2)));
                default -> throw Functions.unsupported(type);
            };
        };
    }

    final Term binary(String name, Term left, CNode right) {
        OptionalDouble number = constant(right);
        return number.isPresent() ? functions.binary(name, left, number.getAsDouble())
                : functions.binary(name, left, term(right));
    }

    final Term bias(String type, Term x, Term bias, long cols) {
        return g.map(type.endsWith("ADD") ? "+" : "*", x, functions.channels(bias, cols));
    }

    /** The matrix that a leaf names. */
    Term matrix(String name) {
        return name.equals("a") ? a : g.of(item(matrices, firstSide, name, "b["));
    }

    /** {@code x} in this shape. Generated code indexes cells linearly, so it accepts a transposed vector. */
    final Term vector(Term x, long rows, long cols) {
        if (x.hasShape(rows, cols)) {
            return x;
        }
        require(x.hasShape(cols, rows) && Math.min(rows, cols) == 1, SHAPES);
        return g.t(x);
    }

    static boolean isLeaf(CNode node, String name) {
        return node instanceof CNodeData && node.getVarname().equals(name);
    }

    /** A node and all below it, once each. SystemDS's own walks mark the nodes, which other threads may be reading. */
    static Collection<CNode> nodes(CNode root) {
        Map<Long, CNode> seen = new HashMap<>();
        for (Deque<CNode> open = new ArrayDeque<>(List.of(root)); !open.isEmpty();) {
            CNode node = open.pop();
            if (seen.put(node.getID(), node) == null) {
                open.addAll(node.getInput());
            }
        }
        return seen.values();
    }

    static String typeOf(CNode node) {
        if (node instanceof CNodeUnary unary) {
            return unary.getType().name();
        } else if (node instanceof CNodeBinary binary) {
            return binary.getType().name();
        } else if (node instanceof CNodeTernary ternary) {
            return ternary.getType().name();
        }
        return node instanceof CNodeNary nary ? nary.getType().name() : node.getClass().getSimpleName();
    }

    private Term leaf(CNode node) {
        OptionalDouble number = constant(node);
        return number.isPresent() ? g.number(number.getAsDouble()) : matrix(node.getVarname());
    }

    private OptionalDouble constant(CNode node) {
        if (!(node instanceof CNodeData) || !node.getDataType().isScalar()) {
            return OptionalDouble.empty();
        }
        String name = node.getVarname();
        return OptionalDouble.of(switch (name) {
            case "Double.NaN" -> Double.NaN;
            case "Double.POSITIVE_INFINITY" -> Double.POSITIVE_INFINITY;
            case "Double.NEGATIVE_INFINITY" -> Double.NEGATIVE_INFINITY;
            default -> name.startsWith("scalars[") ? item(scalars, 0, name, "scalars[").number()
                    : Operation.parse(name);
        });
    }

    private static Operand item(List<Operand> operands, int first, String name, String prefix) {
        require(name.startsWith(prefix), "an input that the operator is not given");
        int position = first + Integer.parseInt(name, prefix.length(), name.length() - 1, 10);
        require(position < operands.size(), "an input that the operator is not given");
        return operands.get(position);
    }
}
