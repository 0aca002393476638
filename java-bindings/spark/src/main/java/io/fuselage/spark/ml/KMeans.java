package io.fuselage.spark.ml;

import org.apache.spark.ml.clustering.KMeansModel;
import org.apache.spark.ml.param.ParamMap;
import org.apache.spark.ml.util.Identifiable;
import org.apache.spark.ml.util.MLWriter;
import org.apache.spark.sql.Dataset;

/** k-means. A seed gives other first centres than in MLlib. With the cosine distance, MLlib does the fit. */
public final class KMeans extends org.apache.spark.ml.clustering.KMeans {
    private static final long serialVersionUID = 1;

    /** An estimator with MLlib's defaults. */
    public KMeans() {
        this(Identifiable.randomUID("kmeans"));
    }

    /**
     * An estimator with MLlib's defaults.
     *
     * @param uid its identifier
     */
    public KMeans(String uid) {
        super(uid);
        // The default comes from the name of the class.
        setDefault(seed(), new org.apache.spark.ml.clustering.KMeans(uid).getSeed());
    }

    /**
     * {@return a saved estimator, as one of Fuselage's}
     *
     * @param path where this class or MLlib's has saved it
     */
    public static KMeans load(String path) {
        var saved = org.apache.spark.ml.clustering.KMeans.load(path);
        return saved.copyValues(new KMeans(saved.uid()), ParamMap.empty());
    }

    @Override
    public MLWriter write() {
        return copyValues(new org.apache.spark.ml.clustering.KMeans(uid()), ParamMap.empty()).write();
    }

    @Override
    public KMeansModel fit(Dataset<?> data) {
        return new KMeansFit(this, data).run().orElseGet(() -> super.fit(data));
    }

    @Override
    public KMeans setFeaturesCol(String value) {
        return (KMeans) super.setFeaturesCol(value);
    }

    @Override
    public KMeans setPredictionCol(String value) {
        return (KMeans) super.setPredictionCol(value);
    }

    @Override
    public KMeans setWeightCol(String value) {
        return (KMeans) super.setWeightCol(value);
    }

    @Override
    public KMeans setK(int value) {
        return (KMeans) super.setK(value);
    }

    @Override
    public KMeans setInitMode(String value) {
        return (KMeans) super.setInitMode(value);
    }

    @Override
    public KMeans setInitSteps(int value) {
        return (KMeans) super.setInitSteps(value);
    }

    @Override
    public KMeans setDistanceMeasure(String value) {
        return (KMeans) super.setDistanceMeasure(value);
    }

    @Override
    public KMeans setMaxIter(int value) {
        return (KMeans) super.setMaxIter(value);
    }

    @Override
    public KMeans setTol(double value) {
        return (KMeans) super.setTol(value);
    }

    @Override
    public KMeans setSeed(long value) {
        return (KMeans) super.setSeed(value);
    }

    @Override
    public KMeans setSolver(String value) {
        return (KMeans) super.setSolver(value);
    }

    @Override
    public KMeans setMaxBlockSizeInMB(double value) {
        return (KMeans) super.setMaxBlockSizeInMB(value);
    }

    @Override
    public KMeans setIntermediateStorageLevel(String value) {
        return (KMeans) super.setIntermediateStorageLevel(value);
    }
}
