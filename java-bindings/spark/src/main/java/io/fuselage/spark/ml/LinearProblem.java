package io.fuselage.spark.ml;

import io.fuselage.spark.SparkProgram;
import io.fuselage.spark.SparkResults;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import org.apache.spark.ml.linalg.DenseMatrix;
import org.apache.spark.ml.linalg.Matrix;

/**
 * The mean of a loss of the scores {@code X %*% B + b}, plus a penalty. Each evaluation is one pass.
 *
 * <p>The optimiser sees standardised features, which are also centred if there are intercepts. The rows stay as they
 * are: the coefficients are converted before each pass, and the gradient after it. A point has the coefficients of each
 * feature in turn, and then the intercepts.
 */
final class LinearProblem {
    /**
     * A fitted model, for the features as they were.
     *
     * @param coefficients a row for each feature, and a column for each score
     */
    record Solution(DenseMatrix coefficients, double[] intercepts, double[] history) {}

    private final Samples samples;
    private final double weight;
    private final double[] scale;
    private final double[] mean;
    private final double[] center;
    private final int scores;
    private final boolean hasIntercepts;
    private final ElasticNet penalty;

    LinearProblem(Samples samples, Moments features, int scores, boolean hasIntercepts, ElasticNet penalty) {
        this.samples = samples;
        this.scores = scores;
        this.hasIntercepts = hasIntercepts;
        this.penalty = penalty;
        weight = features.weight();
        scale = Arrays.stream(features.std()).map(ElasticNet::scale).toArray();
        mean = features.mean();
        center = hasIntercepts ? mean : new double[scale.length];
    }

    /** The program of a loss, from statements that give each row's {@code losses} and {@code slopes} at {@code S}. */
    static SparkProgram loss(String statements) {
        return SparkProgram.compile("S = X %*% B + t(b)\n" + statements + """
                E = w * slopes
                loss = sum(w * losses)
                dB = t(X) %*% E
                db = colSums(E)
                """, "loss", "dB", "db");
    }

    /**
     * Starts from coefficients of 0.
     *
     * @param intercepts their start, if there are any
     * @param curvature the loss's typical second derivative by a score, which affects only the speed
     */
    Solution solve(SparkProgram loss, Map<String, ?> constants, double[] intercepts, double curvature,
            Optimizer optimizer) {
        int count = Math.multiplyExact(scale.length, scores);
        double[] start = new double[count + (hasIntercepts ? scores : 0)];
        System.arraycopy(intercepts, 0, start, count, start.length - count);
        // OWL-QN needs the L1 norm of its own variables, so they cannot be mixed.
        if (penalty.hasL1() || scale.length > Whitening.MAX_FEATURES) {
            double[] l1 = new double[start.length];
            Arrays.setAll(l1, at -> at < count ? penalty.l1(scale[at / scores]) : 0);
            Optimizer.Minimum minimum =
                    optimizer.minimize(point -> evaluate(loss, constants, point), penalty.hasL1() ? l1 : null, start);
            return model(minimum.point(), minimum.history());
        }
        Whitening whitening = Whitening.of(samples, mean, hasIntercepts ? new double[mean.length] : mean, scale,
                Arrays.stream(scale).map(each -> penalty.l2(each) / curvature).toArray());
        Optimizer.Minimum minimum = optimizer.minimize(point -> {
            Optimizer.Evaluation found = evaluate(loss, constants, whitening.restore(point, scores));
            return new Optimizer.Evaluation(found.value(), whitening.pullBack(found.gradient(), scores));
        }, null, start);
        return model(whitening.restore(minimum.point(), scores), minimum.history());
    }

    private Solution model(double[] point, double[] history) {
        double[] coefficients = new double[scale.length * scores];
        double[] intercepts = Arrays.copyOfRange(point, coefficients.length, coefficients.length + scores);
        for (int at = 0; at < coefficients.length; at++) {
            coefficients[at] = point[at] * scale[at / scores];
            intercepts[at % scores] -= coefficients[at] * center[at / scores];
        }
        return new Solution(new DenseMatrix(scale.length, scores, coefficients, true), intercepts, history);
    }

    private Optimizer.Evaluation evaluate(SparkProgram loss, Map<String, ?> constants, double[] point) {
        Solution model = model(point, null);
        Map<String, Object> inputs = new HashMap<>(constants);
        inputs.put("B", model.coefficients);
        inputs.put("b", model.intercepts);
        SparkResults sums = samples.run(loss, inputs);
        Matrix byCoefficients = sums.matrix("dB");
        double[] byIntercepts = sums.vector("db").toArray();

        double value = sums.scalar("loss") / weight;
        double[] gradient = new double[point.length];
        for (int at = 0; at < point.length; at++) {
            int feature = at / scores;
            int score = at % scores;
            if (feature == scale.length) {
                gradient[at] = byIntercepts[score] / weight;
            } else {
                double centered = byCoefficients.apply(feature, score) - center[feature] * byIntercepts[score];
                double shrinkage = penalty.l2(scale[feature]) * point[at];
                gradient[at] = centered * scale[feature] / weight + shrinkage;
                value += shrinkage * point[at] / 2;
            }
        }
        return new Optimizer.Evaluation(value, gradient);
    }
}
