package io.fuselage.spark.ml;

import io.fuselage.spark.SparkProgram;
import io.fuselage.spark.SparkResults;
import java.util.Arrays;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import org.apache.spark.ml.classification.BinaryLogisticRegressionTrainingSummaryImpl;
import org.apache.spark.ml.classification.LogisticRegressionModel;
import org.apache.spark.ml.classification.LogisticRegressionTrainingSummary;
import org.apache.spark.ml.classification.LogisticRegressionTrainingSummaryImpl;
import org.apache.spark.ml.linalg.DenseMatrix;
import org.apache.spark.ml.linalg.Vectors;
import org.apache.spark.ml.param.ParamMap;
import org.apache.spark.ml.util.MetadataUtils;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import scala.Option;

/** One fit of a {@link LogisticRegression}. */
record LogisticFit(LogisticRegression params, Dataset<?> data) {
    private static final SparkProgram LABELS = SparkProgram.compile("""
            wrong = sum(!(y >= 0 & y == floor(y) & y < 2 ^ 31 - 1))
            lowest = min(y)
            highest = max(y)
            """);
    private static final SparkProgram CLASS_WEIGHTS = SparkProgram.compile("groupSums(w, y + 1, classes)");
    private static final SparkProgram BINOMIAL = LinearProblem.loss("""
            losses = softplus((1 - 2 * y) * S)
            slopes = sigmoid(S) - y
            """);
    private static final SparkProgram MULTINOMIAL = LinearProblem.loss("""
            Y = y == t(seq(0, ncol(B) - 1))
            Z = S - rowMaxs(S)
            total = rowSums(exp(Z))
            losses = log(total) - rowSums(Y * Z)
            slopes = exp(Z) * (1 / total) - Y
            """);

    /** The model, or nothing if MLlib is to fit it. */
    Optional<LogisticRegressionModel> run() {
        if (params.usingBoundConstrainedOptimization()) {
            return Fallback.because(params, "it has bounds");
        }
        try (Samples samples =
                new Samples(data, params.getFeaturesCol(), params.getLabelCol(), Samples.weightCol(params))) {
            Moments features = Moments.ofFiniteFeatures(samples);
            SparkResults labels = samples.run(LABELS, Map.of());
            if (labels.scalar("wrong") > 0) {
                throw new IllegalArgumentException("the labels in `" + params.getLabelCol() + "` must be whole numbers"
                        + " from 0, which they are not in " + (long) labels.scalar("wrong") + " of the rows");
            } else if (labels.scalar("lowest") == labels.scalar("highest")) {
                return Fallback.because(params, "all labels are the same");
            }
            return Optional.of(fit(samples, features, classes((int) labels.scalar("highest") + 1)));
        }
    }

    /** The number of classes, which the label column's metadata may state. */
    private int classes(int seen) {
        Option<Object> declared = MetadataUtils.getNumClasses(data.schema().apply(params.getLabelCol()));
        int classes = declared.isDefined() ? (Integer) declared.get() : seen;
        if (classes < seen) {
            throw new IllegalArgumentException("the metadata of `" + params.getLabelCol() + "` states " + classes
                    + " classes, but a label is " + (seen - 1));
        } else if (classes > 2 && family().equals("binomial")) {
            throw new IllegalArgumentException("the binomial family takes 2 classes, not " + classes);
        } else if (params.isDefined(params.thresholds()) && params.getThresholds().length != classes) {
            throw new IllegalArgumentException(
                    "there are " + params.getThresholds().length + " thresholds for " + classes + " classes");
        }
        return classes;
    }

    private String family() {
        return params.getFamily().toLowerCase(Locale.ROOT);
    }

    private LogisticRegressionModel fit(Samples samples, Moments features, int classes) {
        boolean isMultinomial = classes > 2 || family().equals("multinomial");
        // The intercepts start where they explain the classes' shares.
        double[] weights = samples.run(CLASS_WEIGHTS, Map.of("classes", classes)).vector("result").toArray();
        double[] start = isMultinomial ? Arrays.stream(weights).map(Math::log1p).toArray()
                : new double[] {Math.log(weights[1] / weights[0])};
        if (isMultinomial) {
            center(start, 0, classes);
        }
        double total = Arrays.stream(weights).sum();
        double curvature = Arrays.stream(weights).map(each -> each / total * (1 - each / total)).sum() / classes;
        ElasticNet penalty =
                new ElasticNet(params.getRegParam(), params.getElasticNetParam(), params.getStandardization());
        LinearProblem.Solution solution =
                new LinearProblem(samples, features, start.length, params.getFitIntercept(), penalty)
                        .solve(isMultinomial ? MULTINOMIAL : BINOMIAL, Map.of(), start, curvature,
                                new Optimizer(params.getMaxIter(), params.getTol()));

        // A softmax ignores what all classes share. Where no penalty settles that, MLlib's choice is a mean of 0.
        DenseMatrix coefficients = solution.coefficients();
        if (isMultinomial) {
            center(solution.intercepts(), 0, classes);
            for (int feature = 0; params.getRegParam() == 0 && feature < samples.features(); feature++) {
                center(coefficients.values(), feature * classes, classes);
            }
        }
        LogisticRegressionModel model = params.copyValues(new LogisticRegressionModel(params.uid(),
                coefficients.transpose().compressedRowMajor(), Vectors.dense(solution.intercepts()).compressed(),
                classes, isMultinomial), ParamMap.empty());
        model.setSummary(Option.apply(summary(model, solution.history())));
        return model;
    }

    private static void center(double[] values, int from, int count) {
        double mean = Arrays.stream(values, from, from + count).average().orElseThrow();
        for (int at = from; at < from + count; at++) {
            values[at] -= mean;
        }
    }

    private LogisticRegressionTrainingSummary summary(LogisticRegressionModel model, double[] history) {
        var named = model.findSummaryModel();
        Dataset<Row> predictions = named._1().transform(data);
        // A summary takes the weights to be 1 if the predictions have no column of this name.
        String weight = Optional.ofNullable(Samples.weightCol(params)).orElse("weightCol");
        return model.numClasses() == 2
                ? new BinaryLogisticRegressionTrainingSummaryImpl(predictions, named._2(), named._3(),
                        params.getLabelCol(), params.getFeaturesCol(), weight, history)
                : new LogisticRegressionTrainingSummaryImpl(predictions, named._2(), named._3(),
                        params.getLabelCol(), params.getFeaturesCol(), weight, history);
    }
}
