package io.fuselage.spark.ml;

import io.fuselage.spark.SparkProgram;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.spark.ml.linalg.DenseMatrix;
import org.apache.spark.ml.linalg.Matrix;
import org.apache.spark.ml.linalg.Vector;
import org.apache.spark.ml.linalg.Vectors;
import org.apache.spark.mllib.clustering.LocalKMeans;
import org.apache.spark.mllib.clustering.VectorWithNorm;

/** Chooses the first centres of k-means. There are fewer than asked for if it finds too few distinct rows. */
final class KMeansSeeding {
    /** The candidates that a step of k-means|| draws for each centre. */
    private static final int OVERSAMPLING = 2;
    private static final int LOCAL_RESTARTS = 3;
    private static final int LOCAL_ITERATIONS = 30;

    /**
     * Deals the rows into {@code count} piles, and draws one from each with a chance in proportion to {@code odds}: the
     * winner of a race of exponential waiting times. That needs neither the sum of the odds nor a sort. A pile has one
     * winner, unless f32 rounds several row numbers to one.
     */
    private static final String DRAW = """
            speed = odds / -log(rand(nrow(X), 1, seed=seed))
            row = seq(1, nrow(X))
            pile = row %% count + 1
            winners = rowIndexMax(t(ifelse(pile == t(seq(1, count)), speed, -1)))
            won = row == winners[pile, ]
            drawn = groupSums(won * X, pile, count) / groupSums(won, pile, count)
            """;
    private static final SparkProgram DRAW_ANY = SparkProgram.compile("odds = w\n" + DRAW);
    private static final SparkProgram DRAW_FAR = SparkProgram.compile("odds = w * rowMins(sqDist(X, C))\n" + DRAW);
    private static final SparkProgram CLUSTER_WEIGHTS =
            SparkProgram.compile("groupSums(w, rowIndexMin(sqDist(X, C)), nrow(C))");

    private final Samples samples;
    private final SplittableRandom seeds;

    KMeansSeeding(Samples samples, long seed) {
        this.samples = samples;
        seeds = new SplittableRandom(seed);
    }

    Matrix random(int k) {
        return matrix(draw(DRAW_ANY, k, Map.of()).distinct().toList());
    }

    /** k-means||: draws candidates far from the earlier ones, and clusters them, weighted, on the driver. */
    Matrix parallel(int k, int steps) {
        List<Vector> candidates = draw(DRAW_ANY, 1, Map.of()).toList();
        for (int step = 0; step < steps; step++) {
            Stream<Vector> drawn = draw(DRAW_FAR, OVERSAMPLING * k, Map.of("C", matrix(candidates)));
            candidates = Stream.concat(candidates.stream(), drawn).distinct().toList();
        }
        if (candidates.size() <= k) {
            return matrix(candidates);
        }
        double[] weights = samples.run(CLUSTER_WEIGHTS, Map.of("C", matrix(candidates))).vector("result").toArray();
        List<Clustering> tries = new ArrayList<>();
        for (int restart = 0; restart < LOCAL_RESTARTS; restart++) {
            tries.add(cluster(candidates, weights, k));
        }
        return matrix(tries.stream().min(Comparator.comparingDouble(Clustering::cost)).orElseThrow().centers);
    }

    private record Clustering(List<Vector> centers, double cost) {}

    private Clustering cluster(List<Vector> points, double[] weights, int k) {
        VectorWithNorm[] wrapped =
                points.stream().map(point -> new VectorWithNorm(point.toArray())).toArray(VectorWithNorm[]::new);
        List<Vector> centers = Stream.of(LocalKMeans.kMeansPlusPlus(seeds.nextInt(), wrapped, weights, k,
                LOCAL_ITERATIONS)).map(center -> center.vector().asML()).toList();
        double cost = 0;
        for (int at = 0; at < weights.length; at++) {
            Vector point = points.get(at);
            cost += weights[at] * centers.stream().mapToDouble(each -> Vectors.sqdist(point, each)).min().orElseThrow();
        }
        return new Clustering(centers, cost);
    }

    private Stream<Vector> draw(SparkProgram program, int count, Map<String, Object> given) {
        Map<String, Object> inputs = new HashMap<>(given);
        inputs.put("count", Math.min(count, samples.rows()));
        inputs.put("seed", seeds.nextInt(Integer.MAX_VALUE));
        return rows(samples.run(program, inputs).matrix("drawn"));
    }

    static Stream<Vector> rows(Matrix matrix) {
        double[] cells = matrix.transpose().toArray();
        int cols = matrix.numCols();
        return IntStream.range(0, matrix.numRows())
                .mapToObj(row -> Vectors.dense(Arrays.copyOfRange(cells, row * cols, (row + 1) * cols)));
    }

    private Matrix matrix(List<Vector> rows) {
        double[] cells = rows.stream().flatMapToDouble(row -> Arrays.stream(row.toArray())).toArray();
        return new DenseMatrix(rows.size(), samples.features(), cells, true);
    }
}
