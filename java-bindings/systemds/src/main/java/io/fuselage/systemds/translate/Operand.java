package io.fuselage.systemds.translate;

import org.apache.sysds.runtime.util.UtilFunctions;

/**
 * An operand of one execution of an instruction: a number, an input matrix, or the result of an earlier instruction in
 * the same {@link Graph}.
 *
 * @param term the matrix, or null for a number
 * @param isSparse whether SystemDS would skip its zeros; the device may still store it dense
 * @param hasNoZero whether it is known to have no zero
 */
public record Operand(Term term, double number, boolean isSparse, boolean hasNoZero) {
    public static Operand of(double number) {
        return new Operand(null, number, false, false);
    }

    public static Operand of(Term term, boolean isSparse, boolean hasNoZero) {
        return new Operand(term, Double.NaN, isSparse, hasNoZero);
    }

    public boolean isMatrix() {
        return term != null;
    }

    /** The number as SystemDS takes it for a count or a position. */
    long whole() {
        return UtilFunctions.toLong(number);
    }

    long rows() {
        return term.rows();
    }

    long cols() {
        return term.cols();
    }
}
