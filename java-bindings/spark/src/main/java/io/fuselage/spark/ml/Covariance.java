package io.fuselage.spark.ml;

import io.fuselage.spark.SparkProgram;
import java.util.Map;
import org.apache.spark.ml.linalg.Matrix;

/** The weighted covariances of the features, divided by the sum of the weights. */
final class Covariance {
    private static final SparkProgram DENSE = SparkProgram.compile("crossprod(sqrt(w) * (X - t(mean))) / sum(w)");
    /** Subtracting the means first would fill the gaps. */
    private static final SparkProgram SPARSE =
            SparkProgram.compile("crossprod(sqrt(w) * X) / sum(w) - mean * t(mean)");

    private Covariance() {}

    static Matrix of(Samples samples, double[] mean) {
        return samples.run(samples.isSparse() ? SPARSE : DENSE, Map.of("mean", mean)).matrix("result");
    }
}
