package io.fuselage;

/** A system has no solution that the solver can find. */
public final class SolverException extends FuselageException {
    private static final long serialVersionUID = 1L;

    /** Why not. Later releases may add reasons. */
    public enum Reason {
        /** CG found that the matrix is not positive definite. */
        NOT_POSITIVE_DEFINITE,
        /** CG used up its iterations. */
        NOT_CONVERGED,
        /** Rounding keeps CG's residual above the tolerance. */
        STALLED,
        /** LU with pivoting found a column without a pivot. */
        SINGULAR,
        /** LU without pivoting met a zero pivot. */
        ZERO_PIVOT,
        /** The input holds NaN or an infinity, or a value overflowed. */
        NOT_FINITE,
        /** CG failed, and the matrix turned out not to be symmetric. */
        NOT_SYMMETRIC
    }

    /** Why there is no solution. */
    private final Reason reason;
    /** The iterations of CG, or the column of LU. */
    private final long count;
    /** The residual that CG reached. */
    private final double residual;

    private SolverException(String message, Reason reason, long count, double residual) {
        super(message);
        this.reason = reason;
        this.count = count;
        this.residual = residual;
    }

    /** Called by native code. */
    private static void raise(String message, String reason, long count, double residual) {
        throw new SolverException(message, Reason.valueOf(reason), count, residual);
    }

    /** {@return why there is no solution} */
    public Reason reason() {
        return reason;
    }

    /** {@return the iterations that CG made, or else 0} */
    public long iterations() {
        return isOfLu() ? 0 : count;
    }

    /** {@return the relative residual that CG reached, or else NaN} */
    public double residual() {
        return residual;
    }

    /** {@return the column at which LU stopped, counted from 1, or else 0} */
    public long column() {
        return isOfLu() ? count : 0;
    }

    private boolean isOfLu() {
        return reason == Reason.SINGULAR || reason == Reason.ZERO_PIVOT;
    }
}
