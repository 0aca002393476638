package io.fuselage.spark.example;

import io.fuselage.spark.Frame;
import io.fuselage.spark.SparkProgram;
import io.fuselage.spark.SparkResults;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.functions;

/** Trains a logistic regression with an L2 penalty, by L-BFGS. Each evaluation is one pass over the rows. */
public final class LogisticRegression {
    static final double PENALTY = 1e-4;
    private static final int MAX_ITERATIONS = 100;

    /** The parameters are the weights and then the intercept, which has no penalty. */
    private static final SparkProgram OBJECTIVE = SparkProgram.compile("""
            z = X %*% w + b
            e = sigmoid(z) - y
            loss = mean(max(z, 0) + log1p(exp(-abs(z))) - y * z) + penalty / 2 * sum(w ^ 2)
            gradient = cbind(t(t(X) %*% e / nrow(X) + penalty * w), mean(e))
            """);
    private static final SparkProgram PREDICTION = SparkProgram.compile("p = sigmoid(X %*% w + b)");

    private LogisticRegression() {}

    /**
     * Trains, and prints the loss and the share of rows that the model gets right.
     *
     * @param arguments a LIBSVM file, whose positive labels are one class; or the rows and columns to make up
     */
    public static void main(String[] arguments) {
        SparkSession spark = SparkSession.builder().appName("Fuselage logistic regression").getOrCreate();
        try (Frame frame = frame(Samples.of(spark, arguments))) {
            Lbfgs.Point best = train(frame, MAX_ITERATIONS).point();
            Dataset<Row> predicted = PREDICTION.run(frame, model(best.x())).rows();
            long right = predicted.filter(functions.round(predicted.col("p")).equalTo(predicted.col("label"))).count();
            System.out.printf(Locale.ROOT, "loss %.9f, right in %d of %d rows%n", best.loss(), right, frame.rows());
        } finally {
            spark.stop();
        }
    }

    static Frame frame(Dataset<Row> samples) {
        return Frame.of(samples).matrix("X", "features").matrix("y", "label").keep("label").build();
    }

    static Lbfgs.Outcome train(Frame frame, int iterations) {
        return Lbfgs.minimise(new double[(int) frame.cols("X") + 1], iterations, parameters -> {
            Map<String, Object> inputs = new HashMap<>(model(parameters));
            inputs.put("penalty", PENALTY);
            SparkResults results = OBJECTIVE.run(frame, inputs);
            return new Lbfgs.Point(parameters, results.scalar("loss"), results.vector("gradient").toArray());
        });
    }

    private static Map<String, Object> model(double[] parameters) {
        int cols = parameters.length - 1;
        return Map.of("w", Arrays.copyOf(parameters, cols), "b", parameters[cols]);
    }
}
