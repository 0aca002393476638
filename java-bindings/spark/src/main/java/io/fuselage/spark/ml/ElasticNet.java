package io.fuselage.spark.ml;

/**
 * The penalty on the coefficients of standardised features.
 *
 * @param strength the factor of the whole penalty
 * @param l1Share the share of the L1 norm in it; the rest is half the squared L2 norm
 * @param isStandardized whether it applies to those coefficients, and not to the ones of the features as they were
 */
record ElasticNet(double strength, double l1Share, boolean isStandardized) {
    boolean hasL1() {
        return strength * l1Share != 0;
    }

    /** The factor of a coefficient's size, if its feature was multiplied by {@code scale}. */
    double l1(double scale) {
        return strength * l1Share * (isStandardized ? 1 : scale);
    }

    /** The factor of half its square. */
    double l2(double scale) {
        return strength * (1 - l1Share) * (isStandardized ? 1 : scale * scale);
    }

    /** What standardises a feature. It is 0 for a constant one, whose coefficient is then 0, as in MLlib. */
    static double scale(double std) {
        return std == 0 ? 0 : 1 / std;
    }
}
