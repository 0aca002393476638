package io.fuselage.spark.ml;

import io.fuselage.spark.SparkProgram;
import io.fuselage.spark.SparkResults;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/**
 * The weighted means and variances of the features, or of the labels.
 *
 * @param weight the sum of the weights
 * @param correction the factor that makes a variance unbiased, which is n / (n - 1) for equal weights
 * @param variance without that factor, and exactly 0 for a constant column
 */
record Moments(double weight, double correction, double[] mean, double[] variance) {
    /** A variance from one pass stands if the squared mean is at most so many times as large. It loses two digits. */
    private static final double MAX_CANCELLATION = 100;
    private static final String FEATURES = "A = X\n";
    private static final String LABELS = "A = y\n";
    private static final String FIRST_PASS = """
            weight = sum(w)
            lightest = min(w)
            heaviest = max(w)
            freedom = weight - sum(w ^ 2) / weight
            correction = ifelse(nrow(A) > 1 & freedom > 0, weight / freedom, 0)
            mean = t(A) %*% w / weight
            variance = t(A ^ 2) %*% w / weight - mean ^ 2
            """;
    /** The mean distance from the first mean is that one's rounding error. A constant column has no other spread. */
    private static final String SECOND_PASS = """
            drift = distances / sum(w)
            mean = first + drift
            spread = squares / sum(w) - drift ^ 2
            variance = ifelse(spread < 1e-4 * drift ^ 2, 0, spread)
            """;
    private static final String DENSE = """
            distances = t(A - t(first)) %*% w
            squares = t((A - t(first)) ^ 2) %*% w
            """;
    /** All gaps of a column are as far from its mean, so only the entries are visited. */
    private static final String SPARSE = """
            stored = A != 0
            isFull = t(stored) %*% (w > 0) == nrow(A)
            gaps = ifelse(isFull, 0, max(sum(w) - t(stored) %*% w, 0))
            distances = t(stored * (A - t(first))) %*% w - gaps * first
            squares = t(stored * (A - t(first)) ^ 2) %*% w + gaps * first ^ 2
            """;

    /** It refuses weights that no model can be fitted to. */
    static Moments ofFeatures(Samples samples) {
        return rough(samples, FEATURES).refined(samples, FEATURES, samples.isSparse());
    }

    /** The same, and it refuses such features too. */
    static Moments ofFiniteFeatures(Samples samples) {
        return check(samples).refined(samples, FEATURES, samples.isSparse());
    }

    static Moments ofLabels(Samples samples) {
        return rough(samples, LABELS).refined(samples, LABELS, false);
    }

    /** Refuses features and weights that no model can be fitted to, in one pass. Gives that pass's moments. */
    static Moments check(Samples samples) {
        Moments features = rough(samples, FEATURES);
        if (!Arrays.stream(features.mean).allMatch(Double::isFinite)) {
            throw new IllegalArgumentException("the features must be finite, but one is NaN or infinite, or a sum is");
        }
        return features;
    }

    private static Moments rough(Samples samples, String matrix) {
        SparkResults sums = samples.run(SparkProgram.compile(matrix + FIRST_PASS, "weight", "lightest", "heaviest",
                "correction", "mean", "variance"), Map.of());
        for (double weight : List.of(sums.scalar("lightest"), sums.scalar("heaviest"))) {
            if (!(weight >= 0 && Double.isFinite(weight))) {
                throw new IllegalArgumentException("the weights must be finite and not negative, but one is " + weight);
            }
        }
        return new Moments(sums.scalar("weight"), sums.scalar("correction"), sums.vector("mean").toArray(),
                sums.vector("variance").toArray());
    }

    /** These moments, or those of a second pass if a variance has lost too many digits. */
    private Moments refined(Samples samples, String matrix, boolean isSparse) {
        if (IntStream.range(0, mean.length).allMatch(at -> !Double.isFinite(mean[at])
                || Double.isFinite(variance[at]) && mean[at] * mean[at] <= MAX_CANCELLATION * variance[at])) {
            return this;
        }
        String script = matrix + (isSparse ? SPARSE : DENSE) + SECOND_PASS;
        SparkResults found = samples.run(SparkProgram.compile(script, "mean", "variance"), Map.of("first", mean));
        return new Moments(weight, correction, found.vector("mean").toArray(), found.vector("variance").toArray());
    }

    /** The unbiased standard deviations. */
    double[] std() {
        return Arrays.stream(variance).map(each -> Math.sqrt(each * correction)).toArray();
    }
}
