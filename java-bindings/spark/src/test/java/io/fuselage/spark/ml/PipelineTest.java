package io.fuselage.spark.ml;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.apache.spark.ml.Estimator;
import org.apache.spark.ml.Model;
import org.apache.spark.ml.Pipeline;
import org.apache.spark.ml.PipelineStage;
import org.apache.spark.ml.evaluation.BinaryClassificationEvaluator;
import org.apache.spark.ml.linalg.Matrices;
import org.apache.spark.ml.linalg.Vectors;
import org.apache.spark.ml.param.ParamMap;
import org.apache.spark.ml.param.Params;
import org.apache.spark.ml.tuning.CrossValidator;
import org.apache.spark.ml.tuning.CrossValidatorModel;
import org.apache.spark.ml.tuning.ParamGridBuilder;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.junit.jupiter.api.Test;

/** The estimators stand in for MLlib's: in its tools, in saved files, and for settings and data that they refuse. */
class PipelineTest extends Fixture {
    @Test
    void parametersDefaultsAndSettersAreThoseOfMllib() throws ReflectiveOperationException {
        for (Estimator<?> ours : List.<Estimator<?>>of(new LogisticRegression("a"), new LinearRegression("a"),
                new KMeans("a"), new PCA("a"), new StandardScaler("a"))) {
            Class<?> type = ours.getClass();
            Params theirs = (Params) type.getSuperclass().getConstructor(String.class).newInstance("a");
            assertEquals(theirs.explainParams(), ours.explainParams());
            assertEquals(type, ours.copy(ParamMap.empty()).getClass());
            for (Method setter : theirs.getClass().getMethods()) {
                if (setter.getName().matches("set(?!Default)[A-Z]\\w*")) {
                    assertEquals(type, type.getMethod(setter.getName(), setter.getParameterTypes()).getReturnType(),
                            setter.getName());
                }
            }
        }
    }

    @Test
    void aCrossValidatedPipelineIsSavedWithoutATraceOfFuselage() throws IOException {
        LogisticRegression logistic = new LogisticRegression().setFeaturesCol("few").setMaxIter(5);
        Pipeline pipeline = new Pipeline().setStages(new PipelineStage[] {
            new StandardScaler().setInputCol("features").setOutputCol("scaled").setWithMean(true),
            new PCA().setInputCol("scaled").setOutputCol("few").setK(4), logistic,
            new KMeans().setPredictionCol("cluster").setMaxIter(2),
            new LinearRegression().setLabelCol("target").setPredictionCol("guess")});
        ParamMap[] grid = new ParamGridBuilder().addGrid(logistic.regParam(), new double[] {9, 0.01}).build();
        logistic.setElasticNetParam(1);
        Dataset<Row> data = madeUp(false);
        CrossValidatorModel model = new CrossValidator().setEstimator(pipeline).setEstimatorParamMaps(grid)
                .setEvaluator(new BinaryClassificationEvaluator()).setNumFolds(2).setParallelism(2).fit(data);
        assertEquals(0.5, model.avgMetrics()[0]);
        assertTrue(model.avgMetrics()[1] > 0.75);

        Path saved = folder.resolve("model");
        model.save(saved.toString());
        try (Stream<Path> files = Files.walk(saved)) {
            for (Path file : files.filter(Files::isRegularFile).toList()) {
                String bytes = Files.readString(file, StandardCharsets.ISO_8859_1);
                assertFalse(bytes.contains("io.fuselage"), file::toString);
            }
        }
        assertEquals(model.transform(data).collectAsList(),
                CrossValidatorModel.load(saved.toString()).transform(data).collectAsList());
    }

    @Test
    void aSavedEstimatorLoadsAsOursOrAsMllibs() throws IOException {
        String path = folder.resolve("estimator").toString();
        KMeans estimator = new KMeans().setK(7);
        estimator.save(path);
        KMeans ours = KMeans.load(path);
        assertEquals(estimator.uid(), ours.uid());
        assertEquals(estimator.explainParams(), ours.explainParams());
        assertEquals(7, org.apache.spark.ml.clustering.KMeans.load(path).getK());
    }

    private static <M extends Model<M>> void assertFallsBack(String reason, Estimator<M> estimator, Dataset<Row> data) {
        assertEquals(byMllib(estimator, data).transform(data).collectAsList(),
                estimator.fit(data).transform(data).collectAsList());
        assertNoted(reason, estimator);
    }

    private static void assertNoted(String reason, Estimator<?> estimator) {
        assertEquals(List.of("MLlib fits " + estimator.uid() + ", because " + reason), NOTES);
        NOTES.clear();
    }

    @Test
    void mllibFitsWhatWeLackWithOneNote() {
        Dataset<Row> data = madeUp(false).coalesce(1);
        assertFallsBack("it has bounds",
                new LogisticRegression().setMaxIter(2).setLowerBoundsOnCoefficients(Matrices.zeros(1, 5)), data);
        assertFallsBack("its loss is huber", new LinearRegression().setMaxIter(2).setLoss("huber"), data);
        assertFallsBack("its distance is cosine", new KMeans().setMaxIter(2).setDistanceMeasure("cosine"), data);
        assertFallsBack("all labels are the same", new LogisticRegression(), data.filter("label = 1"));
        assertFallsBack("all labels are the same", new LinearRegression(), data.filter("label = 1"));

        LogisticRegression logistic = new LogisticRegression().setMaxIter(1);
        var first = logistic.fit(data);
        double[] resumed = logistic.setInitialModel(first).fit(data).summary().objectiveHistory();
        assertEquals(last(first.summary().objectiveHistory()), resumed[0], 1e-12);
        assertNoted("it has an initial model", logistic);
    }

    private static void assertRefuses(String words, Estimator<?> estimator, Dataset<Row> data) {
        String message = assertThrows(IllegalArgumentException.class, () -> estimator.fit(data)).getMessage();
        assertTrue(message.contains(words), message);
    }

    /** Two good rows, and then one with these values. */
    private static Dataset<Row> ending(double feature, Double weight, Double label) {
        return rows(3, row -> row < 2 ? RowFactory.create(Vectors.dense(row, 1), 1.0, (double) row)
                : RowFactory.create(Vectors.dense(feature, 1), weight, label)).withColumnRenamed("target", "label");
    }

    @Test
    void badDataIsNamed() {
        LogisticRegression logistic = new LogisticRegression().setWeightCol("weight");
        PCA pca = new PCA().setInputCol("features").setK(1);
        for (Estimator<?> each : List.<Estimator<?>>of(logistic, new LinearRegression(), new KMeans(), pca)) {
            assertRefuses("features must be finite", each, ending(Double.NaN, 1.0, 1.0));
            assertRefuses("has no rows", each, ending(1, 1.0, 1.0).limit(0));
        }
        assertRefuses("not negative, but one is -1.0", logistic, ending(1, -1.0, 1.0));
        assertRefuses("but one is NaN", logistic, ending(1, Double.NaN, 1.0));
        assertRefuses("`weight` has a null", logistic, ending(1, null, 1.0));
        assertRefuses("`label` has a null", logistic, ending(1, 1.0, null));
        assertRefuses("whole numbers from 0", logistic, ending(1, 1.0, 0.5));
        assertRefuses("labels in `label` must be finite", new LinearRegression(), ending(1, 1.0, 1 / 0.0));
        Dataset<Row> three = ending(1, 1.0, 2.0);
        assertRefuses("takes 2 classes, not 3", new LogisticRegression().setFamily("binomial"), three);
        assertRefuses("2 thresholds for 3", new LogisticRegression().setThresholds(new double[] {1, 1}), three);
        assertRefuses("at least 2 rows", pca, three.limit(1));
        assertRefuses("only 2 features", pca.setK(3), three);
    }
}
