package example;

import io.fuselage.Engine;
import io.fuselage.Matrix;
import io.fuselage.Program;
import io.fuselage.Results;
import io.fuselage.Storage;
import java.util.Locale;
import java.util.Map;
import java.util.Random;

/** Trains a classifier by gradient descent. The data goes to the device once, and the weights stay there. */
public final class LogisticRegression {
    private static final int ROWS = 20_000;
    private static final double[] TRUE_WEIGHTS = {2, -1, 0.5, 0};
    private static final int COLS = TRUE_WEIGHTS.length;
    private static final int STEPS = 200;
    private static final String STEP = """
            p = sigmoid(X %*% w)
            loss = -mean(y * log(p) + (1 - y) * log(1 - p))
            w = w - rate * t(X) %*% (p - y) / nrow(X)
            """;

    private LogisticRegression() {}

    public static void main(String[] arguments) {
        Random random = new Random(1);
        double[] features = random.doubles((long) ROWS * COLS, -2, 2).toArray();
        double[] labels = new double[ROWS];
        for (int row = 0; row < ROWS; row++) {
            double score = 0;
            for (int col = 0; col < COLS; col++) {
                score += features[row * COLS + col] * TRUE_WEIGHTS[col];
            }
            labels[row] = random.nextDouble() < 1 / (1 + Math.exp(-score)) ? 1 : 0;
        }

        try (Engine engine = Engine.open();
                Program step = engine.compile(STEP);
                Matrix x = engine.matrix(ROWS, COLS, features);
                Matrix y = engine.matrix(ROWS, 1, labels);
                Matrix w = engine.zeros(COLS, 1, Storage.F64)) {
            System.out.println("training on " + engine.deviceName());
            for (int done = 0; done <= STEPS; done++) {
                try (Results results = step.run(Map.of("X", x, "y", y, "w", w, "rate", 1.0))) {
                    w.copyFrom(results.matrix("w"));
                    if (done % 50 == 0) {
                        System.out.printf(Locale.ROOT, "step %3d: loss %.4f%n", done, results.scalar("loss"));
                    }
                }
            }
            double[] weights = w.toDoubleArray();
            for (int col = 0; col < COLS; col++) {
                System.out.printf(Locale.ROOT, "weight %d: %5.2f, drawn with %5.2f%n", col, weights[col],
                        TRUE_WEIGHTS[col]);
            }
        }
    }
}
