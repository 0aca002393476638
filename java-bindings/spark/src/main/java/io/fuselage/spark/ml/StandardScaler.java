package io.fuselage.spark.ml;

import org.apache.spark.ml.feature.StandardScalerModel;
import org.apache.spark.ml.linalg.Vectors;
import org.apache.spark.ml.param.ParamMap;
import org.apache.spark.ml.util.Identifiable;
import org.apache.spark.ml.util.MLWriter;
import org.apache.spark.sql.Dataset;

/** Finds the means and the standard deviations of features. */
public final class StandardScaler extends org.apache.spark.ml.feature.StandardScaler {
    private static final long serialVersionUID = 1;

    /** An estimator with MLlib's defaults. */
    public StandardScaler() {
        this(Identifiable.randomUID("stdScal"));
    }

    /**
     * An estimator with MLlib's defaults.
     *
     * @param uid its identifier
     */
    public StandardScaler(String uid) {
        super(uid);
    }

    /**
     * {@return a saved estimator, as one of Fuselage's}
     *
     * @param path where this class or MLlib's has saved it
     */
    public static StandardScaler load(String path) {
        var saved = org.apache.spark.ml.feature.StandardScaler.load(path);
        return saved.copyValues(new StandardScaler(saved.uid()), ParamMap.empty());
    }

    @Override
    public MLWriter write() {
        return copyValues(new org.apache.spark.ml.feature.StandardScaler(uid()), ParamMap.empty()).write();
    }

    @Override
    public StandardScalerModel fit(Dataset<?> data) {
        transformSchema(data.schema());
        try (Samples samples = new Samples(data, getInputCol(), null, null)) {
            Moments moments = Moments.ofFeatures(samples);
            StandardScalerModel model = new StandardScalerModel(uid(), Vectors.dense(moments.std()).compressed(),
                    Vectors.dense(moments.mean()).compressed());
            return copyValues(model.setParent(this), ParamMap.empty());
        }
    }

    @Override
    public StandardScaler setInputCol(String value) {
        return (StandardScaler) super.setInputCol(value);
    }

    @Override
    public StandardScaler setOutputCol(String value) {
        return (StandardScaler) super.setOutputCol(value);
    }

    @Override
    public StandardScaler setWithMean(boolean value) {
        return (StandardScaler) super.setWithMean(value);
    }

    @Override
    public StandardScaler setWithStd(boolean value) {
        return (StandardScaler) super.setWithStd(value);
    }
}
