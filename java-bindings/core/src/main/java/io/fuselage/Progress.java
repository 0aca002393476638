package io.fuselage;

/**
 * Hears how far a solver is, on the thread that called it, up to 50 times a second. An exception that it throws ends
 * the solver's work and reaches that caller.
 */
@FunctionalInterface
public interface Progress {
    /**
     * Takes one report.
     *
     * @param done the iterations, products or columns that are done
     * @param total how many there are, or in CG may be
     * @param residual in CG, the relative residual so far; otherwise NaN
     */
    void report(long done, long total, double residual);
}
