package io.fuselage.spark.ml;

import breeze.linalg.svd;
import java.util.Arrays;
import java.util.Optional;
import org.apache.spark.ml.feature.PCAModel;
import org.apache.spark.ml.linalg.DenseMatrix;
import org.apache.spark.ml.linalg.DenseVector;
import org.apache.spark.ml.linalg.Matrix;
import org.apache.spark.ml.param.ParamMap;
import org.apache.spark.ml.util.Identifiable;
import org.apache.spark.ml.util.MLWriter;
import org.apache.spark.sql.Dataset;

/** Principal components, from the covariance matrix. With over 8192 features, MLlib does the fit. */
public final class PCA extends org.apache.spark.ml.feature.PCA {
    private static final long serialVersionUID = 1;
    /** Each task holds several covariance matrices, which have 512 MiB at this size. */
    private static final int MAX_FEATURES = 8192;

    /** An estimator with MLlib's defaults. */
    public PCA() {
        this(Identifiable.randomUID("pca"));
    }

    /**
     * An estimator with MLlib's defaults.
     *
     * @param uid its identifier
     */
    public PCA(String uid) {
        super(uid);
    }

    /**
     * {@return a saved estimator, as one of Fuselage's}
     *
     * @param path where this class or MLlib's has saved it
     */
    public static PCA load(String path) {
        var saved = org.apache.spark.ml.feature.PCA.load(path);
        return saved.copyValues(new PCA(saved.uid()), ParamMap.empty());
    }

    @Override
    public MLWriter write() {
        return copyValues(new org.apache.spark.ml.feature.PCA(uid()), ParamMap.empty()).write();
    }

    @Override
    public PCAModel fit(Dataset<?> data) {
        transformSchema(data.schema());
        return covariance(data).map(this::model).orElseGet(() -> super.fit(data));
    }

    private Optional<Matrix> covariance(Dataset<?> data) {
        try (Samples samples = new Samples(data, getInputCol(), null, null)) {
            if (getK() > samples.features()) {
                throw new IllegalArgumentException("k is " + getK() + ", but there are only " + samples.features()
                        + " features");
            } else if (samples.rows() < 2) {
                throw new IllegalArgumentException("principal components need at least 2 rows");
            } else if (samples.features() > MAX_FEATURES) {
                return Fallback.because(this, "there are over " + MAX_FEATURES + " features");
            }
            return Optional.of(Covariance.of(samples, Moments.ofFiniteFeatures(samples).mean()));
        }
    }

    /** It takes the decomposition that MLlib does, so that the components have the same signs. */
    private PCAModel model(Matrix covariance) {
        var parts = svd.Svd_DM_Impl$.MODULE$.apply(
                (breeze.linalg.DenseMatrix<Object>) covariance.toDenseColMajor().asBreeze());
        int features = covariance.numRows();
        double[] components = Arrays.copyOf(parts.leftVectors().data$mcD$sp(), features * getK());
        double[] variances = parts.singularValues().data$mcD$sp();
        double total = Arrays.stream(variances).sum();
        double[] shares = Arrays.stream(variances, 0, getK()).map(variance -> variance / total).toArray();
        PCAModel model = new PCAModel(uid(), new DenseMatrix(features, getK(), components), new DenseVector(shares));
        return copyValues(model.setParent(this), ParamMap.empty());
    }

    @Override
    public PCA setInputCol(String value) {
        return (PCA) super.setInputCol(value);
    }

    @Override
    public PCA setOutputCol(String value) {
        return (PCA) super.setOutputCol(value);
    }

    @Override
    public PCA setK(int value) {
        return (PCA) super.setK(value);
    }
}
