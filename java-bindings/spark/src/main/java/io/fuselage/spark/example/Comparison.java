package io.fuselage.spark.example;

import io.fuselage.spark.ml.KMeans;
import io.fuselage.spark.ml.LinearRegression;
import io.fuselage.spark.ml.PCA;
import io.fuselage.spark.ml.StandardScaler;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.spark.ml.Estimator;
import org.apache.spark.ml.Model;
import org.apache.spark.ml.classification.LogisticRegressionModel;
import org.apache.spark.ml.clustering.KMeansModel;
import org.apache.spark.ml.feature.PCAModel;
import org.apache.spark.ml.feature.StandardScalerModel;
import org.apache.spark.ml.linalg.SparseVector;
import org.apache.spark.ml.linalg.Vector;
import org.apache.spark.ml.param.ParamMap;
import org.apache.spark.ml.regression.LinearRegressionModel;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.DataTypes;

/** Times whole fits of Fuselage's estimators and of MLlib's, in turn and on one cached DataFrame. */
public final class Comparison {
    private static final int CLASSES = 20;
    private static final double[][] COEFFICIENTS = IntStream.range(0, 1000)
            .mapToObj(col -> new SplittableRandom(col).doubles(CLASSES, -3, 3).toArray()).toArray(double[][]::new);
    private static final int ROUNDS = Integer.getInteger("rounds", 4);

    private Comparison() {}

    private static Map<String, Estimator<?>> workloads() {
        Map<String, Estimator<?>> all = new LinkedHashMap<>();
        all.put("binomial", new io.fuselage.spark.ml.LogisticRegression());
        all.put("multinomial", new io.fuselage.spark.ml.LogisticRegression().setLabelCol("class"));
        all.put("binomial-l1", new io.fuselage.spark.ml.LogisticRegression().setRegParam(1e-4).setElasticNetParam(1));
        all.put("multinomial-l1", new io.fuselage.spark.ml.LogisticRegression().setLabelCol("class").setRegParam(1e-4)
                .setElasticNetParam(1));
        all.put("normal", new LinearRegression().setLabelCol("target"));
        all.put("l-bfgs", new LinearRegression().setLabelCol("target").setSolver("l-bfgs"));
        all.put("k-means", new KMeans().setK(100));
        all.put("k-means-block", new KMeans().setK(100).setSolver("block"));
        all.put("pca", new PCA().setInputCol("features").setK(10));
        all.put("scaler", new StandardScaler().setInputCol("features"));
        return all;
    }

    /**
     * Prints the seconds of each fit, and a figure of its model.
     *
     * @param arguments as for {@link LogisticRegression#main}, and then the workloads to run, or none for all
     * @throws ReflectiveOperationException if MLlib lacks an estimator
     */
    public static void main(String[] arguments) throws ReflectiveOperationException {
        Map<String, Estimator<?>> workloads = workloads();
        String[] source = Stream.of(arguments).filter(word -> !workloads.containsKey(word)).toArray(String[]::new);
        if (source.length < arguments.length) {
            workloads.keySet().retainAll(List.of(arguments));
        }
        SparkSession spark = SparkSession.builder().appName("Fuselage beside MLlib").getOrCreate();
        try {
            Dataset<Row> samples = Samples.of(spark, source).select("features", "label");
            Dataset<Row> data = spark.createDataFrame(samples.javaRDD().map(Comparison::withLabels),
                    samples.schema().add("class", DataTypes.DoubleType).add("target", DataTypes.DoubleType)).cache();
            System.out.println(data.count() + " rows; MLlib's BLAS is "
                    + dev.ludovic.netlib.blas.BLAS.getInstance().getClass().getSimpleName());
            for (var workload : workloads.entrySet()) {
                Estimator<?> ours = workload.getValue();
                Estimator<?> theirs = (Estimator<?>) ours.getClass().getSuperclass().getConstructor().newInstance();
                ours.copyValues(theirs, ParamMap.empty());
                for (int round = 0; round < ROUNDS; round++) {
                    System.out.printf("%-14s Fuselage %s   MLlib %s%n", workload.getKey(), time(ours, data),
                            time(theirs, data));
                }
            }
        } finally {
            spark.stop();
        }
    }

    /** Adds a class that is drawn from a softmax of the features, and a noisy linear function of them. */
    private static Row withLabels(Row row) {
        SparseVector entries = row.<Vector>getAs(0).toSparse();
        double[] features = entries.values();
        SplittableRandom random = new SplittableRandom(Arrays.hashCode(features));
        double[] scores = new double[CLASSES];
        for (int at = 0; at < features.length; at++) {
            double[] coefficients = COEFFICIENTS[entries.indices()[at] % COEFFICIENTS.length];
            for (int each = 0; each < CLASSES; each++) {
                scores[each] += features[at] * coefficients[each];
            }
        }
        int best = 0;
        for (int each = 0; each < CLASSES; each++) {
            scores[each] = scores[each] / Math.sqrt(features.length) - Math.log(random.nextExponential());
            best = scores[each] > scores[best] ? each : best;
        }
        return RowFactory.create(row.get(0), row.get(1), (double) best, scores[0]);
    }

    private static String time(Estimator<?> estimator, Dataset<Row> data) {
        // Neither pays for the other's garbage.
        System.gc();
        double startCpu = cpuSeconds();
        long start = System.nanoTime();
        Model<?> model = estimator.fit(data);
        return String.format(Locale.ROOT, "%6.2f s, %6.2f of CPU (%s)", (System.nanoTime() - start) / 1e9,
                cpuSeconds() - startCpu, describe(model));
    }

    /** Those of this process, which in local mode does all the work. They depend less on other load. */
    private static double cpuSeconds() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toMillis() / 1e3;
    }

    private static String describe(Model<?> model) {
        if (model instanceof LogisticRegressionModel logistic) {
            double[] losses = logistic.summary().objectiveHistory();
            return figure("loss", losses[losses.length - 1]) + " after " + logistic.summary().totalIterations();
        } else if (model instanceof LinearRegressionModel linear) {
            return figure("MSE", linear.summary().meanSquaredError()) + " after " + linear.summary().totalIterations();
        } else if (model instanceof KMeansModel clusters) {
            return figure("cost", clusters.summary().trainingCost()) + " after " + clusters.summary().numIter();
        } else if (model instanceof PCAModel components) {
            return figure("first share", components.explainedVariance().apply(0));
        }
        return figure("first deviation", ((StandardScalerModel) model).std().apply(0));
    }

    private static String figure(String name, double value) {
        return String.format(Locale.ROOT, "%s %.10g", name, value);
    }
}
