package io.fuselage.spark.ml;

import io.fuselage.spark.SparkProgram;
import java.lang.reflect.Constructor;
import java.lang.reflect.InvocationTargetException;
import java.util.Arrays;
import java.util.Map;
import java.util.Optional;
import org.apache.spark.ml.linalg.Vectors;
import org.apache.spark.ml.param.ParamMap;
import org.apache.spark.ml.regression.LinearRegressionModel;
import org.apache.spark.ml.regression.LinearRegressionTrainingSummary;
import org.apache.spark.sql.Dataset;
import scala.Option;

/** One fit of a {@link LinearRegression}. */
record LeastSquaresFit(LinearRegression params, Dataset<?> data) {
    private static final SparkProgram SQUARED_ERROR = LinearProblem.loss("""
            slopes = S - y / labelStd
            losses = slopes ^ 2 / 2
            """);

    /**
     * A fitted model. Like MLlib's summary, it has one 0 for an array that the solver does not give.
     *
     * @param inverseDiagonal that of the normal equations, from which the standard errors follow
     */
    record Line(double[] coefficients, double intercept, double[] inverseDiagonal, double[] history) {}

    /** The model, or nothing if MLlib is to fit it. */
    Optional<LinearRegressionModel> run() {
        if (!params.getLoss().equals("squaredError")) {
            return Fallback.because(params, "its loss is " + params.getLoss());
        }
        Line line;
        try (Samples samples =
                new Samples(data, params.getFeaturesCol(), params.getLabelCol(), Samples.weightCol(params))) {
            Moments features = Moments.ofFiniteFeatures(samples);
            Moments labels = Moments.ofLabels(samples);
            if (!Double.isFinite(labels.mean()[0])) {
                throw new IllegalArgumentException(
                        "the labels in `" + params.getLabelCol() + "` must be finite, but one is NaN or infinite");
            } else if (labels.std()[0] == 0) {
                return Fallback.because(params, "all labels are the same");
            }
            line = isNormal(samples.features())
                    ? new NormalEquations(samples, features, labels, params).solve(params.getMaxIter(), params.getTol())
                    : iterate(samples, features, labels);
        }
        LinearRegressionModel model = params.copyValues(new LinearRegressionModel(params.uid(),
                Vectors.dense(line.coefficients).compressed(), line.intercept), ParamMap.empty());
        model.setSummary(Option.apply(summary(model, line)));
        return Optional.of(model);
    }

    private boolean isNormal(int features) {
        int limit = LinearRegression.MAX_FEATURES_FOR_NORMAL_SOLVER();
        if (params.getSolver().equals("normal") && features > limit) {
            throw new IllegalArgumentException("the normal solver takes up to " + limit + " features, not " + features);
        }
        return !params.getSolver().equals("l-bfgs") && features <= limit;
    }

    /** The penalty for labels that were divided by their standard deviation. */
    static ElasticNet penalty(LinearRegression params, double labelStd) {
        double strength = params.getRegParam() / labelStd;
        return new ElasticNet(strength, params.getElasticNetParam(), params.getStandardization());
    }

    private Line iterate(Samples samples, Moments features, Moments labels) {
        double std = labels.std()[0];
        LinearProblem problem = new LinearProblem(samples, features, 1, params.getFitIntercept(), penalty(params, std));
        LinearProblem.Solution solution = problem.solve(SQUARED_ERROR, Map.of("labelStd", std),
                new double[] {labels.mean()[0] / std}, 1, new Optimizer(params.getMaxIter(), params.getTol()));
        return new Line(Arrays.stream(solution.coefficients().values()).map(each -> each * std).toArray(),
                solution.intercepts()[0] * std, new double[1], solution.history());
    }

    /** It is made by reflection, because older versions of Spark take the model, and newer ones its parts. */
    private LinearRegressionTrainingSummary summary(LinearRegressionModel model, Line line) {
        var named = model.findSummaryModelAndPredictionCol();
        Dataset<?> predictions = named._1().transform(data);
        int features = line.coefficients.length;
        double[] all = Arrays.copyOf(line.coefficients, features + (params.getFitIntercept() ? 1 : 0));
        Arrays.fill(all, features, all.length, line.intercept);
        Object[] withModel = {predictions, named._2(), params.getLabelCol(), params.getFeaturesCol(), named._1(),
            line.inverseDiagonal, line.history};
        Object[] withParts = {predictions, named._2(), params.getLabelCol(), params.getFeaturesCol(),
            Optional.ofNullable(Samples.weightCol(params)).orElse(""), features, params.getFitIntercept(),
            line.inverseDiagonal, line.history, all};
        Constructor<?> constructor = LinearRegressionTrainingSummary.class.getConstructors()[0];
        try {
            return (LinearRegressionTrainingSummary) constructor.newInstance(
                    constructor.getParameterCount() == withModel.length ? withModel : withParts);
        } catch (ReflectiveOperationException failure) {
            Throwable cause = failure instanceof InvocationTargetException ? failure.getCause() : failure;
            throw new IllegalStateException("MLlib could not summarise the model: " + cause, cause);
        }
    }
}
