package io.fuselage.spark.ml;

import io.fuselage.spark.SparkProgram;
import java.util.Arrays;
import java.util.Map;
import org.apache.spark.ml.linalg.DenseMatrix;

/**
 * A change of variables that makes standardised features uncorrelated, as a preconditioner for L-BFGS.
 *
 * <p>It costs one pass, and saves most of the iterations that correlated features need. The minimum is the same. Where
 * collinear features leave a choice of minima, so is the one that is reached, because the steps keep out of the
 * directions in which no row varies.
 *
 * @param basis a column for each new variable
 */
record Whitening(DenseMatrix basis) {
    /** With more features, their covariances can take longer than the iterations that they save. */
    static final int MAX_FEATURES = 512;
    /** The addition to the eigenvalues bounds how far the rounding errors of a gradient are magnified. */
    private static final SparkProgram BASIS = SparkProgram.compile("""
            A = (covariance + offset * t(offset)) * (scale * t(scale)) + diag(ridge)
            [values, vectors] = eigen(A)
            basis = vectors / t(sqrt(max(values, 0) + 1e-4))
            """, "basis");

    /**
     * That of the features, once they are multiplied by {@code scale}.
     *
     * @param offset their means, if they are not centred
     * @param ridge what a penalty adds to the diagonal of their second moments
     */
    static Whitening of(Samples samples, double[] mean, double[] offset, double[] scale, double[] ridge) {
        Map<String, Object> inputs =
                Map.of("covariance", Covariance.of(samples, mean), "offset", offset, "scale", scale, "ridge", ridge);
        return new Whitening(samples.run(BASIS, inputs).matrix("basis").toDense());
    }

    /** The point that one in the new variables stands for. Points are laid out as in {@link LinearProblem}. */
    double[] restore(double[] point, int scores) {
        return multiply(point, scores, basis.transpose());
    }

    /** A gradient by the old variables as one by the new. */
    double[] pullBack(double[] gradient, int scores) {
        return multiply(gradient, scores, basis);
    }

    private static double[] multiply(double[] point, int scores, DenseMatrix factor) {
        int count = scores * factor.numRows();
        DenseMatrix coefficients = new DenseMatrix(scores, factor.numRows(), Arrays.copyOf(point, count));
        double[] product = point.clone();
        System.arraycopy(coefficients.multiply(factor).toArray(), 0, product, 0, count);
        return product;
    }
}
