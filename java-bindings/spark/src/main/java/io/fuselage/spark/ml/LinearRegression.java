package io.fuselage.spark.ml;

import org.apache.spark.ml.param.ParamMap;
import org.apache.spark.ml.regression.LinearRegressionModel;
import org.apache.spark.ml.util.Identifiable;
import org.apache.spark.ml.util.MLWriter;
import org.apache.spark.sql.Dataset;

/** Least squares, by the normal equations or L-BFGS as in MLlib. With Huber's loss, MLlib does the fit. */
public final class LinearRegression extends org.apache.spark.ml.regression.LinearRegression {
    private static final long serialVersionUID = 1;

    /** An estimator with MLlib's defaults. */
    public LinearRegression() {
        this(Identifiable.randomUID("linReg"));
    }

    /**
     * An estimator with MLlib's defaults.
     *
     * @param uid its identifier
     */
    public LinearRegression(String uid) {
        super(uid);
    }

    /**
     * {@return a saved estimator, as one of Fuselage's}
     *
     * @param path where this class or MLlib's has saved it
     */
    public static LinearRegression load(String path) {
        var saved = org.apache.spark.ml.regression.LinearRegression.load(path);
        return saved.copyValues(new LinearRegression(saved.uid()), ParamMap.empty());
    }

    @Override
    public MLWriter write() {
        return copyValues(new org.apache.spark.ml.regression.LinearRegression(uid()), ParamMap.empty()).write();
    }

    @Override
    public LinearRegressionModel train(Dataset<?> data) {
        return new LeastSquaresFit(this, data).run().orElseGet(() -> super.train(data));
    }

    @Override
    public LinearRegression setFeaturesCol(String value) {
        return (LinearRegression) super.setFeaturesCol(value);
    }

    @Override
    public LinearRegression setLabelCol(String value) {
        return (LinearRegression) super.setLabelCol(value);
    }

    @Override
    public LinearRegression setPredictionCol(String value) {
        return (LinearRegression) super.setPredictionCol(value);
    }

    @Override
    public LinearRegression setWeightCol(String value) {
        return (LinearRegression) super.setWeightCol(value);
    }

    @Override
    public LinearRegression setRegParam(double value) {
        return (LinearRegression) super.setRegParam(value);
    }

    @Override
    public LinearRegression setElasticNetParam(double value) {
        return (LinearRegression) super.setElasticNetParam(value);
    }

    @Override
    public LinearRegression setFitIntercept(boolean value) {
        return (LinearRegression) super.setFitIntercept(value);
    }

    @Override
    public LinearRegression setStandardization(boolean value) {
        return (LinearRegression) super.setStandardization(value);
    }

    @Override
    public LinearRegression setMaxIter(int value) {
        return (LinearRegression) super.setMaxIter(value);
    }

    @Override
    public LinearRegression setTol(double value) {
        return (LinearRegression) super.setTol(value);
    }

    @Override
    public LinearRegression setAggregationDepth(int value) {
        return (LinearRegression) super.setAggregationDepth(value);
    }

    @Override
    public LinearRegression setMaxBlockSizeInMB(double value) {
        return (LinearRegression) super.setMaxBlockSizeInMB(value);
    }

    @Override
    public LinearRegression setSolver(String value) {
        return (LinearRegression) super.setSolver(value);
    }

    @Override
    public LinearRegression setLoss(String value) {
        return (LinearRegression) super.setLoss(value);
    }

    @Override
    public LinearRegression setEpsilon(double value) {
        return (LinearRegression) super.setEpsilon(value);
    }
}
