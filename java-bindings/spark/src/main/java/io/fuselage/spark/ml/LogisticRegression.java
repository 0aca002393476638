package io.fuselage.spark.ml;

import java.util.Optional;
import org.apache.spark.ml.classification.LogisticRegressionModel;
import org.apache.spark.ml.linalg.Matrix;
import org.apache.spark.ml.linalg.Vector;
import org.apache.spark.ml.param.ParamMap;
import org.apache.spark.ml.util.Identifiable;
import org.apache.spark.ml.util.MLWriter;
import org.apache.spark.sql.Dataset;

/** Binary and multinomial logistic regression. With bounds or an initial model, MLlib does the fit. */
public final class LogisticRegression extends org.apache.spark.ml.classification.LogisticRegression {
    private static final long serialVersionUID = 1;

    /** MLlib keeps that model to itself. */
    private boolean hasInitialModel;

    /** An estimator with MLlib's defaults. */
    public LogisticRegression() {
        this(Identifiable.randomUID("logreg"));
    }

    /**
     * An estimator with MLlib's defaults.
     *
     * @param uid its identifier
     */
    public LogisticRegression(String uid) {
        super(uid);
    }

    /**
     * {@return a saved estimator, as one of Fuselage's}
     *
     * @param path where this class or MLlib's has saved it
     */
    public static LogisticRegression load(String path) {
        var saved = org.apache.spark.ml.classification.LogisticRegression.load(path);
        return saved.copyValues(new LogisticRegression(saved.uid()), ParamMap.empty());
    }

    @Override
    public MLWriter write() {
        return copyValues(new org.apache.spark.ml.classification.LogisticRegression(uid()), ParamMap.empty()).write();
    }

    @Override
    public LogisticRegressionModel train(Dataset<?> data) {
        Optional<LogisticRegressionModel> model =
                hasInitialModel ? Fallback.because(this, "it has an initial model") : new LogisticFit(this, data).run();
        return model.orElseGet(() -> super.train(data));
    }

    @Override
    public LogisticRegression setInitialModel(LogisticRegressionModel value) {
        hasInitialModel = true;
        return (LogisticRegression) super.setInitialModel(value);
    }

    @Override
    public LogisticRegression setFeaturesCol(String value) {
        return (LogisticRegression) super.setFeaturesCol(value);
    }

    @Override
    public LogisticRegression setLabelCol(String value) {
        return (LogisticRegression) super.setLabelCol(value);
    }

    @Override
    public LogisticRegression setPredictionCol(String value) {
        return (LogisticRegression) super.setPredictionCol(value);
    }

    @Override
    public LogisticRegression setWeightCol(String value) {
        return (LogisticRegression) super.setWeightCol(value);
    }

    @Override
    public LogisticRegression setRegParam(double value) {
        return (LogisticRegression) super.setRegParam(value);
    }

    @Override
    public LogisticRegression setElasticNetParam(double value) {
        return (LogisticRegression) super.setElasticNetParam(value);
    }

    @Override
    public LogisticRegression setFitIntercept(boolean value) {
        return (LogisticRegression) super.setFitIntercept(value);
    }

    @Override
    public LogisticRegression setStandardization(boolean value) {
        return (LogisticRegression) super.setStandardization(value);
    }

    @Override
    public LogisticRegression setMaxIter(int value) {
        return (LogisticRegression) super.setMaxIter(value);
    }

    @Override
    public LogisticRegression setTol(double value) {
        return (LogisticRegression) super.setTol(value);
    }

    @Override
    public LogisticRegression setAggregationDepth(int value) {
        return (LogisticRegression) super.setAggregationDepth(value);
    }

    @Override
    public LogisticRegression setMaxBlockSizeInMB(double value) {
        return (LogisticRegression) super.setMaxBlockSizeInMB(value);
    }

    @Override
    public LogisticRegression setFamily(String value) {
        return (LogisticRegression) super.setFamily(value);
    }

    @Override
    public LogisticRegression setRawPredictionCol(String value) {
        return (LogisticRegression) super.setRawPredictionCol(value);
    }

    @Override
    public LogisticRegression setProbabilityCol(String value) {
        return (LogisticRegression) super.setProbabilityCol(value);
    }

    @Override
    public LogisticRegression setThreshold(double value) {
        return (LogisticRegression) super.setThreshold(value);
    }

    @Override
    public LogisticRegression setThresholds(double[] value) {
        return (LogisticRegression) super.setThresholds(value);
    }

    @Override
    public LogisticRegression setLowerBoundsOnCoefficients(Matrix value) {
        return (LogisticRegression) super.setLowerBoundsOnCoefficients(value);
    }

    @Override
    public LogisticRegression setUpperBoundsOnCoefficients(Matrix value) {
        return (LogisticRegression) super.setUpperBoundsOnCoefficients(value);
    }

    @Override
    public LogisticRegression setLowerBoundsOnIntercepts(Vector value) {
        return (LogisticRegression) super.setLowerBoundsOnIntercepts(value);
    }

    @Override
    public LogisticRegression setUpperBoundsOnIntercepts(Vector value) {
        return (LogisticRegression) super.setUpperBoundsOnIntercepts(value);
    }
}
