package io.fuselage.spark.ml;

import io.fuselage.spark.SparkProgram;
import io.fuselage.spark.SparkResults;
import java.util.Arrays;
import java.util.Map;

/**
 * The weighted means and variances of the features, or of the labels.
 *
 * @param weight the sum of the weights
 * @param correction the factor that makes a variance unbiased, which is n / (n - 1) for equal weights
 * @param variance without that factor, and exactly 0 for a constant column
 */
record Moments(double weight, double correction, double[] mean, double[] variance) {
    private static final String SCRIPT = """
            weight = sum(w)
            freedom = weight - sum(w ^ 2) / weight
            correction = ifelse(nrow(A) > 1 & freedom > 0, weight / freedom, 0)
            low = colMins(A)
            constant = low == colMaxs(A)
            mean = ifelse(constant, low, t(w) %*% A / weight)
            SQUARES
            variance = squares / weight
            """;
    private static final String DENSE = "squares = colSums(w * (A - mean) ^ 2)";
    /** All gaps of a column are as far from its mean, so only the entries are visited. */
    private static final String SPARSE = """
            stored = A != 0
            gaps = ifelse(colSums(stored) == nrow(A), 0, max(weight - colSums(w * stored), 0))
            squares = colSums(w * stored * (A - mean) ^ 2) + gaps * mean ^ 2""";

    static Moments ofFeatures(Samples samples) {
        return of(samples, "X", samples.isSparse() ? SPARSE : DENSE);
    }

    static Moments ofLabels(Samples samples) {
        return of(samples, "y", DENSE);
    }

    private static Moments of(Samples samples, String matrix, String squares) {
        String script = "A = " + matrix + "\n" + SCRIPT.replace("SQUARES", squares);
        SparkResults found =
                samples.run(SparkProgram.compile(script, "weight", "correction", "mean", "variance"), Map.of());
        return new Moments(found.scalar("weight"), found.scalar("correction"), found.vector("mean").toArray(),
                found.vector("variance").toArray());
    }

    /** The unbiased standard deviations. */
    double[] std() {
        return Arrays.stream(variance).map(each -> Math.sqrt(each * correction)).toArray();
    }
}
