package io.fuselage.spark.ml;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import org.apache.spark.ml.classification.LogisticRegressionModel;
import org.apache.spark.ml.clustering.KMeansModel;
import org.apache.spark.ml.feature.PCAModel;
import org.apache.spark.ml.feature.StandardScalerModel;
import org.apache.spark.ml.feature.VectorAssembler;
import org.apache.spark.ml.linalg.Vector;
import org.apache.spark.ml.linalg.Vectors;
import org.apache.spark.ml.regression.LinearRegressionModel;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.junit.jupiter.api.Test;

/** The estimators find what MLlib's do. */
class AgreementTest extends Fixture {
    private static LogisticRegression logistic() {
        return new LogisticRegression().setTol(1e-10).setMaxIter(500);
    }

    private static LinearRegression linear() {
        return new LinearRegression().setTol(1e-10).setMaxIter(500).setLabelCol("target");
    }

    private static void assertAgrees(LogisticRegression estimator, Dataset<Row> data) {
        LogisticRegressionModel expected = byMllib(estimator, data);
        LogisticRegressionModel found = estimator.fit(data);
        assertClose(expected.coefficientMatrix().toArray(), found.coefficientMatrix().toArray(), 1e-6);
        assertClose(expected.interceptVector().toArray(), found.interceptVector().toArray(), 1e-6);
        assertEquals(expected.summary().objectiveHistory()[0], found.summary().objectiveHistory()[0], 1e-12);
        assertEquals(last(expected.summary().objectiveHistory()), last(found.summary().objectiveHistory()), 1e-10);
        assertTrue(found.summary().totalIterations() < estimator.getMaxIter());
        assertEquals(expected.summary().getClass(), found.summary().getClass());
        assertEquals(expected.summary().accuracy(), found.summary().accuracy(), 1e-12);
    }

    private static void assertAgrees(LinearRegression estimator, Dataset<Row> data) {
        LinearRegressionModel expected = byMllib(estimator, data);
        LinearRegressionModel found = estimator.fit(data);
        assertClose(expected.coefficients().toArray(), found.coefficients().toArray(), 1e-6);
        assertEquals(expected.intercept(), found.intercept(), 1e-6);
        assertEquals(last(expected.summary().objectiveHistory()), last(found.summary().objectiveHistory()), 1e-10);
        assertEquals(expected.summary().r2adj(), found.summary().r2adj(), 1e-8);
        if (expected.summary().totalIterations() == 0) {
            assertClose(expected.summary().tValues(), found.summary().tValues(), 1e-5);
        }
    }

    private static void assertAgrees(Dataset<Row> data, int components) {
        StandardScaler scaler = new StandardScaler().setInputCol("features");
        StandardScalerModel scales = byMllib(scaler, data);
        assertClose(scales.mean().toArray(), scaler.fit(data).mean().toArray(), 1e-10);
        assertClose(scales.std().toArray(), scaler.fit(data).std().toArray(), 1e-10);
        PCA pca = new PCA().setInputCol("features").setK(components);
        PCAModel expected = byMllib(pca, data);
        PCAModel found = pca.fit(data);
        assertClose(expected.pc().toArray(), found.pc().toArray(), 1e-8);
        assertClose(expected.explainedVariance().toArray(), found.explainedVariance().toArray(), 1e-10);
    }

    @Test
    void binomialRegression() {
        assertAgrees(logistic(), madeUp(false));
        assertAgrees(logistic().setWeightCol("weight").setRegParam(0.05).setStandardization(false), madeUp(true));
        assertAgrees(logistic().setRegParam(0.05).setElasticNetParam(0.5).setFitIntercept(false), madeUp(false));
    }

    @Test
    void multinomialRegression() {
        assertAgrees(logistic().setLabelCol("class"), madeUp(true));
        assertAgrees(logistic().setLabelCol("class").setWeightCol("weight").setRegParam(0.05).setElasticNetParam(0.3)
                .setStandardization(false), madeUp(false));
        assertAgrees(logistic().setFamily("Multinomial").setRegParam(0.1).setFitIntercept(false), madeUp(false));
    }

    @Test
    void collinearFeaturesShareTheirCoefficientsAsInMllib() {
        Dataset<Row> parts = madeUp(false).selectExpr("features AS a", "label", "weight", "3 * weight + 1 AS same");
        assertAgrees(logistic(), new VectorAssembler().setInputCols(new String[] {"a", "weight", "same"})
                .setOutputCol("features").transform(parts));
    }

    @Test
    void correlatedFeaturesTakeFewIterations() {
        SplittableRandom random = new SplittableRandom(5);
        Dataset<Row> data = rows(300, row -> {
            double[] walk = random.doubles(20, -1, 1).toArray();
            Arrays.parallelPrefix(walk, Double::sum);
            return RowFactory.create(Vectors.dense(walk), 1.0, walk[9] - walk[7] + random.nextGaussian() > 0 ? 1.0 : 0);
        });
        assertTrue(new LogisticRegression().setLabelCol("target").fit(data).summary().totalIterations() <= 15);
    }

    @Test
    void linearRegression() {
        for (String solver : List.of("normal", "l-bfgs")) {
            // The constant feature makes these equations singular.
            assertAgrees(linear().setSolver(solver), madeUp(false));
            assertAgrees(linear().setSolver(solver).setWeightCol("weight").setRegParam(0.1), madeUp(true));
            assertAgrees(linear().setSolver(solver).setRegParam(0.1).setFitIntercept(false), madeUp(false));
            assertAgrees(linear().setSolver(solver).setWeightCol("weight").setRegParam(0.1).setElasticNetParam(0.6)
                    .setStandardization(false), madeUp(false));
        }
    }

    @Test
    void scalesAndComponents() {
        assertAgrees(madeUp(false), 3);
        assertAgrees(madeUp(true), 4);
    }

    @Test
    void deviationsSurviveALargeMeanAndAreZeroForAConstant() {
        for (int width : new int[] {3, 40}) {
            Dataset<Row> data = rows(3, row -> RowFactory.create(
                    Vectors.sparse(width, new int[] {0, 1, 2}, new double[] {1e12 + row, 0.1, row}), 1.0, 0.0));
            double[] std = new StandardScaler().setInputCol("features").fit(data).std().toArray();
            assertEquals(0, std[1]);
            assertClose(Arrays.copyOf(new double[] {1, 0, 1}, width), std, 1e-12);
        }
    }

    /** A script must not take a small value for one with the frame's rows because its count is the same. */
    @Test
    void thereMayBeAsManyRowsAsFeaturesClassesOrCentres() {
        Dataset<Row> three = rows(3, row -> RowFactory.create(Vectors.dense(row, row * row, 1 / (row + 1.0)), 1.0,
                (double) row));
        assertAgrees(logistic().setLabelCol("target").setRegParam(1), three);
        assertAgrees(linear().setRegParam(1).setElasticNetParam(0.1), three);
        assertAgrees(three, 1);
        assertEquals(0, new KMeans().setK(3).fit(three).summary().trainingCost(), 1e-12);

        Dataset<Row> one = rows(1, row -> RowFactory.create(Vectors.dense(new double[] {5}), 1.0, 0.0));
        StandardScalerModel scales = new StandardScaler().setInputCol("features").fit(one);
        assertEquals(List.of(5.0, 0.0), List.of(scales.mean().apply(0), scales.std().apply(0)));
        assertEquals(List.of(scales.mean()), List.of(new KMeans().fit(one).clusterCenters()));
    }

    @Test
    void heartDiseaseAndMushrooms() {
        Dataset<Row> heart = spark.read().format("libsvm").load(real("heart_scale"));
        assertAgrees(logistic(), heart.selectExpr("features", "int(label > 0) AS label"));
        Dataset<Row> mushrooms = spark.read().format("libsvm").load(real("agaricus.txt.train"));
        assertAgrees(logistic().setRegParam(0.3), mushrooms);
        assertAgrees(linear().setLabelCol("label").setRegParam(0.01), mushrooms);
    }

    @Test
    void wine() {
        Dataset<Row> table = spark.read().option("inferSchema", true).csv(real("winequality-red-white.csv"));
        Dataset<Row> wine = new VectorAssembler().setInputCols(Arrays.copyOf(table.columns(), 11))
                .setOutputCol("features").transform(table).selectExpr("features", "_c11 - 3 AS target");
        assertAgrees(linear().setRegParam(0.01).setStandardization(false), wine);
        // The density hardly varies, so MLlib's moments about 0 leave its coefficient 2e-6 from this one of an SVD.
        assertEquals(-54.9669422196, linear().fit(wine).coefficients().apply(7), 1e-8);
        // Breeze stops at a gradient of 1e-8. That leaves over 1e-6 open for the unscaled density, or for a rare grade.
        Dataset<Row> scaled = new StandardScaler().setInputCol("features").setOutputCol("scaled").setWithMean(true)
                .fit(wine).transform(wine).selectExpr("scaled", "sign(target - 3) + 1 AS label");
        assertAgrees(logistic().setFeaturesCol("scaled").setRegParam(0.1), scaled);
        assertAgrees(wine, 4);
    }

    @Test
    void kMeansIsAsGoodOverSeveralSeeds() {
        SplittableRandom random = new SplittableRandom(3);
        Dataset<Row> data = rows(1200, row -> {
            SplittableRandom center = new SplittableRandom(random.nextInt(12));
            double[] cells = center.doubles(10, -4, 4).map(cell -> cell + random.nextGaussian()).toArray();
            return RowFactory.create(Vectors.dense(cells), 1.0 + row % 3, 0.0);
        });
        double expected = 0;
        double found = 0;
        for (int seed = 0; seed < 4; seed++) {
            KMeans estimator = new KMeans().setK(12).setWeightCol("weight").setSeed(seed);
            expected += byMllib(estimator, data).summary().trainingCost();
            found += estimator.fit(data).summary().trainingCost();
        }
        assertTrue(found <= expected * 1.01, found + " against " + expected);
    }

    @Test
    void kMeansEndsAtTheWeightedMeansOfItsClusters() {
        for (String mode : List.of("random", "k-means||")) {
            KMeansModel model = new KMeans().setK(3).setInitMode(mode).setWeightCol("weight").setTol(0).setMaxIter(99)
                    .fit(madeUp(true));
            double[][] pulls = new double[3][12];
            double cost = 0;
            for (Row row : model.summary().predictions().collectAsList()) {
                int cluster = row.getAs("prediction");
                Vector point = row.getAs("features");
                Vector center = model.clusterCenters()[cluster];
                cost += row.getDouble(1) * Vectors.sqdist(point, center);
                IntStream.range(0, 12)
                        .forEach(at -> pulls[cluster][at] += row.getDouble(1) * (point.apply(at) - center.apply(at)));
            }
            Arrays.stream(pulls).forEach(pull -> assertClose(new double[12], pull, 1e-9));
            assertEquals(cost, model.summary().trainingCost(), 1e-8);
        }
    }

    @Test
    void kMeansTakesArraysAndHasNoMoreCentresThanDistinctRows() {
        Dataset<Row> data = spark.range(9).selectExpr("array(coalesce(float(id % 3), 0F), 1F) AS features");
        assertEquals(Set.of(Vectors.dense(0, 1), Vectors.dense(1, 1), Vectors.dense(2, 1)),
                Set.of(new KMeans().setK(20).fit(data).clusterCenters()));
    }
}
