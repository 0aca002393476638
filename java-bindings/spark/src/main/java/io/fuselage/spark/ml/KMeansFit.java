package io.fuselage.spark.ml;

import io.fuselage.spark.SparkProgram;
import io.fuselage.spark.SparkResults;
import java.util.Map;
import java.util.Optional;
import org.apache.spark.ml.clustering.KMeansModel;
import org.apache.spark.ml.clustering.KMeansSummary;
import org.apache.spark.ml.linalg.Matrix;
import org.apache.spark.ml.param.ParamMap;
import org.apache.spark.mllib.linalg.Vector;
import org.apache.spark.mllib.linalg.Vectors;
import org.apache.spark.sql.Dataset;
import scala.Option;

/** One fit of a {@link KMeans}. */
record KMeansFit(KMeans params, Dataset<?> data) {
    /** Lloyd's algorithm. A centre without rows stays where it is. As in MLlib, the cost precedes the last move. */
    private static final SparkProgram LLOYD = SparkProgram.compile("""
            iterations = 0
            cost = 0
            moving = TRUE
            while (iterations < maxIter && moving) {
              D = sqDist(X, C)
              nearest = rowIndexMin(D)
              cost = sum(w * rowMins(D))
              weights = groupSums(w, nearest, nrow(C))
              means = ifelse(weights > 0, groupSums(w * X, nearest, nrow(C)) / weights, C)
              moving = max(rowSums((means - C) ^ 2)) > tol ^ 2
              C = means
              iterations = iterations + 1
            }
            """, "C", "cost", "iterations");

    /** The model, or nothing if MLlib is to fit it. */
    Optional<KMeansModel> run() {
        if (!params.getDistanceMeasure().equals("euclidean")) {
            return Fallback.because(params, "its distance is " + params.getDistanceMeasure());
        }
        params.transformSchema(data.schema());
        try (Samples samples = new Samples(data, params.getFeaturesCol(), null, Samples.weightCol(params))) {
            int k = (int) Math.min(params.getK(), samples.rows());
            Moments.check(samples);
            KMeansSeeding seeding = new KMeansSeeding(samples, params.getSeed());
            Matrix start = params.getInitMode().equals("random") ? seeding.random(k)
                    : seeding.parallel(k, params.getInitSteps());
            return Optional.of(model(
                    samples.run(LLOYD, Map.of("C", start, "maxIter", params.getMaxIter(), "tol", params.getTol()))));
        }
    }

    private KMeansModel model(SparkResults found) {
        Vector[] centers = KMeansSeeding.rows(found.matrix("C")).map(Vectors::fromML).toArray(Vector[]::new);
        double cost = found.scalar("cost");
        int iterations = (int) found.scalar("iterations");
        var inner = new org.apache.spark.mllib.clustering.KMeansModel(centers, "euclidean", cost, iterations);
        KMeansModel model = params.copyValues(new KMeansModel(params.uid(), inner).setParent(params), ParamMap.empty());
        model.setSummary(Option.apply(new KMeansSummary(model.transform(data), params.getPredictionCol(),
                params.getFeaturesCol(), params.getK(), iterations, cost)));
        return model;
    }
}
