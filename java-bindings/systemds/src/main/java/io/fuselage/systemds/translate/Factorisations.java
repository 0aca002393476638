package io.fuselage.systemds.translate;

import static io.fuselage.systemds.translate.FallbackException.SHAPES;
import static io.fuselage.systemds.translate.FallbackException.require;

import java.util.List;
import org.apache.sysds.api.DMLScript;
import org.apache.sysds.runtime.controlprogram.ProgramBlock;
import org.apache.sysds.runtime.instructions.cp.MultiReturnBuiltinCPInstruction;

/**
 * The translations of {@code solve}, {@code inv}, {@code cholesky} and {@code eigen}. Each has a guard, so a matrix
 * that either side would refuse goes to SystemDS, which gives its own result or error.
 */
final class Factorisations {
    /** SystemDS factorises on one thread. This is its cost for each of n^3 steps, in the unit of {@link Graph#work}. */
    private static final double STEP_WORK = 50;
    /** The limits of SystemDS's Cholesky factorisation. */
    private static final double MIN_PIVOT = 1e-10;
    private static final double MAX_ASYMMETRY = 1e-6;

    private Factorisations() {}

    static Term solve(Graph g, List<Operand> in) {
        Term a = square(g, in.get(0));
        Term b = g.dense(g.of(in.get(1)));
        require(b.rows() == a.rows(), SHAPES);
        return finite(g, g.call("solve", b.rows(), b.cols(), Term.DENSE, a, b));
    }

    static Term inverse(Graph g, List<Operand> in) {
        Term a = square(g, in.get(0));
        return finite(g, g.call("inv", a.rows(), a.cols(), Term.DENSE, a));
    }

    static Term cholesky(Graph g, List<Operand> in) {
        Term a = square(g, in.get(0));
        Term lower = g.call("cholesky", a.rows(), a.cols(), Term.DENSE, a);
        Term larger = g.map("max", g.map("abs", a), g.map("abs", g.t(a)));
        g.guard(g.map(">", g.map("abs", g.map("-", a, g.t(a))), g.map("*", larger, MAX_ASYMMETRY)));
        g.guard(g.map("<=", g.map("^", Structure.diagonal(g, lower), 2), MIN_PIVOT));
        return lower;
    }

    /**
     * An {@code eigen} whose vectors the script does not use, or else null. The signs of the vectors are arbitrary, and
     * would not be SystemDS's.
     */
    static Operation eigenvalues(MultiReturnBuiltinCPInstruction it, ProgramBlock block) {
        // Lineage caching reads both results.
        if (!it.getOpcode().equals("eigen") || DMLScript.LINEAGE || block.getStatementBlock() == null
                // SystemDS ends a block before any statement that reads the results of such a call.
                || block.getStatementBlock().liveOut().containsVariable(it.getOutput(1).getName())) {
            return null;
        }
        return new Operation(it, Operation.Kind.SENSITIVE, List.of(it.input1), it.getOutput(0), (g, in) -> {
            Term a = square(g, in.get(0));
            return finite(g, g.call("eigen.values", a.rows(), 1, Term.DENSE, a));
        });
    }

    private static Term square(Graph g, Operand operand) {
        Term a = g.dense(g.of(operand));
        require(a.rows() == a.cols(), SHAPES);
        g.addWork(STEP_WORK * a.cells() * a.rows());
        return a;
    }

    private static Term finite(Graph g, Term result) {
        g.guard(g.map("!", g.map("is.finite", result)));
        return result;
    }
}
