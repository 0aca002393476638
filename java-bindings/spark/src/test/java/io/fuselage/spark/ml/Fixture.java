package io.fuselage.spark.ml;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.function.IntFunction;
import java.util.logging.Logger;
import java.util.stream.IntStream;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.ml.Estimator;
import org.apache.spark.ml.Model;
import org.apache.spark.ml.linalg.SQLDataTypes;
import org.apache.spark.ml.linalg.Vector;
import org.apache.spark.ml.linalg.Vectors;
import org.apache.spark.ml.param.ParamMap;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.StructType;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** A session in this JVM, data, and MLlib's twin of an estimator. A note that a test does not take fails it. */
@Timeout(600)
abstract class Fixture {
    static final List<String> NOTES = new ArrayList<>();
    private static final Logger LOG = Logger.getLogger("io.fuselage");

    @TempDir
    static Path folder;
    static SparkSession spark;

    @BeforeAll
    static void start() {
        spark = SparkSession.builder().master("local[2]").config("spark.ui.enabled", false)
                .config("spark.sql.shuffle.partitions", 1).config("spark.sql.codegen.wholeStage", false)
                .config("spark.sql.warehouse.dir", folder.resolve("warehouse").toString()).getOrCreate();
        LOG.setFilter(note -> !NOTES.add(note.getMessage()));
    }

    @AfterEach
    void nothingIsLeft() {
        List<String> notes = List.copyOf(NOTES);
        NOTES.clear();
        assertEquals(List.of(), notes);
        assertEquals(Map.of(), Map.copyOf(context().getPersistentRDDs()));
    }

    @AfterAll
    static void stop() {
        LOG.setFilter(null);
        spark.stop();
    }

    private static JavaSparkContext context() {
        return JavaSparkContext.fromSparkContext(spark.sparkContext());
    }

    /** Rows of {@code features}, {@code weight} and {@code target}, in two partitions. */
    static Dataset<Row> rows(int count, IntFunction<Row> row) {
        return spark.createDataFrame(context().parallelize(IntStream.range(0, count).mapToObj(row).toList(), 2),
                new StructType().add("features", SQLDataTypes.VectorType()).add("weight", "double")
                        .add("target", "double"));
    }

    /**
     * Features of different scales, of which the last is constant. Some weights are 0. {@code label} has two classes,
     * and {@code class} three.
     */
    static Dataset<Row> madeUp(boolean isSparse) {
        SplittableRandom random = new SplittableRandom(7);
        return rows(400, row -> {
            double[] cells = new double[isSparse ? 12 : 5];
            double target = random.nextGaussian();
            for (int col = 0; col < cells.length - 1; col++) {
                double value = isSparse && random.nextDouble() > 0.15 ? 0 : random.nextGaussian() + 0.5;
                cells[col] = value * (1 + col % 3);
                target += value * Math.sin(col * col);
            }
            cells[cells.length - 1] = isSparse ? 0 : 2;
            Vector features = isSparse ? Vectors.dense(cells).toSparse() : Vectors.dense(cells);
            return RowFactory.create(features, row % 9 / 4.0, target);
        }).selectExpr("*", "int(target > 0.3) AS label", "int(target > -0.5) + int(target > 0.8) AS class");
    }

    /** The path of a file of real data. */
    static String real(String name) {
        String data = System.getenv("FUSELAGE_TEST_DATA");
        assumeTrue(data != null, "FUSELAGE_TEST_DATA is not set");
        return Path.of(data, name).toString();
    }

    /** The model of MLlib's own estimator, with the same parameters. */
    @SuppressWarnings("unchecked")
    static <M extends Model<M>> M byMllib(Estimator<M> ours, Dataset<Row> data) {
        try {
            Estimator<M> theirs = (Estimator<M>) ours.getClass().getSuperclass().getConstructor().newInstance();
            return ours.copyValues(theirs, ParamMap.empty()).fit(data);
        } catch (ReflectiveOperationException failure) {
            throw new AssertionError(failure);
        }
    }

    static void assertClose(double[] expected, double[] found, double tolerance) {
        assertArrayEquals(expected, found, tolerance, Arrays.toString(expected) + "\n" + Arrays.toString(found));
    }

    static double last(double[] values) {
        return values[values.length - 1];
    }
}
