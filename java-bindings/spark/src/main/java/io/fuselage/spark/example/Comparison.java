package io.fuselage.spark.example;

import io.fuselage.spark.Frame;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.function.IntFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/**
 * Times an iteration of {@link LogisticRegression} beside one of MLlib's, on one objective.
 *
 * <p>An iteration's time is the difference between a long and a short fit, over that of their iterations. That leaves
 * out what each does once, such as packing rows into blocks.
 */
public final class Comparison {
    private static final int SHORT = 3;
    private static final int LONG = 33;
    private static final int CONVERGED = 200;
    private static final int ROUNDS = 5;

    record Fit(int iterations, double loss) {}

    private Comparison() {}

    /**
     * Prints, for each of the two, the median time of an iteration and the loss at which it stops.
     *
     * @param arguments as for {@link LogisticRegression#main}
     */
    public static void main(String[] arguments) {
        SparkSession spark = SparkSession.builder().appName("Fuselage beside MLlib").getOrCreate();
        Dataset<Row> samples = Samples.of(spark, arguments).cache();
        try (Frame frame = LogisticRegression.frame(samples)) {
            List<IntFunction<Fit>> trainers = List.of(count -> fuselage(frame, count), count -> mllib(samples, count));
            // These fits also warm both up.
            List<Fit> converged = trainers.stream().map(trainer -> trainer.apply(CONVERGED)).toList();
            double[][] times = new double[trainers.size()][ROUNDS];
            for (int turn = 0; turn < trainers.size() * ROUNDS; turn++) {
                times[turn % 2][turn / 2] = iterationMillis(trainers.get(turn % 2));
            }
            for (int at = 0; at < trainers.size(); at++) {
                Arrays.sort(times[at]);
                System.out.printf(Locale.ROOT, "%-8s %8.1f ms an iteration (%.1f to %.1f), loss %.10f after %d%n",
                        at == 0 ? "Fuselage" : "MLlib", times[at][ROUNDS / 2], times[at][0], times[at][ROUNDS - 1],
                        converged.get(at).loss, converged.get(at).iterations);
            }
        } finally {
            spark.stop();
        }
    }

    private static double iterationMillis(IntFunction<Fit> trainer) {
        long start = System.nanoTime();
        int fewer = trainer.apply(SHORT).iterations;
        long middle = System.nanoTime();
        int more = trainer.apply(LONG).iterations;
        return (System.nanoTime() - middle - (middle - start)) / 1e6 / (more - fewer);
    }

    static Fit fuselage(Frame frame, int iterations) {
        Lbfgs.Outcome outcome = LogisticRegression.train(frame, iterations);
        return new Fit(outcome.iterations(), outcome.point().loss());
    }

    static Fit mllib(Dataset<Row> samples, int iterations) {
        var summary = new org.apache.spark.ml.classification.LogisticRegression()
                .setRegParam(LogisticRegression.PENALTY).setStandardization(false).setTol(1e-12).setMaxIter(iterations)
                .fit(samples).summary();
        double[] losses = summary.objectiveHistory();
        return new Fit(summary.totalIterations(), losses[losses.length - 1]);
    }
}
