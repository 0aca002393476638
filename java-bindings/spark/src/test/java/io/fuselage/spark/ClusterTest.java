package io.fuselage.spark;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.fuselage.Engine;
import io.fuselage.LimitException;
import io.fuselage.Options;
import io.fuselage.Pairs;
import io.fuselage.Results;
import io.fuselage.ScriptException;
import io.fuselage.ShapeException;
import io.fuselage.spark.ml.LogisticRegression;
import java.io.File;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.IntFunction;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.spark.SparkException;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.ml.classification.LogisticRegressionModel;
import org.apache.spark.ml.linalg.Matrices;
import org.apache.spark.ml.linalg.SQLDataTypes;
import org.apache.spark.ml.linalg.SparseVector;
import org.apache.spark.ml.linalg.Vector;
import org.apache.spark.ml.linalg.Vectors;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerJobStart;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.storage.StorageLevel;
import org.apache.spark.util.LongAccumulator;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.api.io.TempDir;

/** Scripts over DataFrames, on one cluster that all tests share. */
@Timeout(600)
class ClusterTest {
    private static final int ROWS = 90;
    /** Where each partition ends. The first, the fourth and the last are empty. */
    private static final int[] ENDS = {0, 40, 41, 41, 90, 90};
    private static final StructType SCHEMA = new StructType()
            .add("id", DataTypes.StringType).add("x", SQLDataTypes.VectorType()).add("y.1", DataTypes.IntegerType);

    @TempDir
    static Path folder;
    private static SparkSession spark;

    @BeforeAll
    @Timeout(600)
    static void start() throws IOException {
        spark = LocalCluster.start(folder);
    }

    @AfterAll
    static void stop() {
        spark.stop();
    }

    /** Waits for a lost executor's successor, since tests count on two, and gives their process ids. */
    private static Set<Long> awaitExecutors() throws InterruptedException {
        JavaRDD<Row> probe = partitioned(ClusterTest::denseRow, 1, 2, 3, 4);
        Set<Long> ids;
        while ((ids = Set.copyOf(probe.map(row -> ProcessHandle.current().pid()).collect())).size() < 2) {
            Thread.sleep(500);
        }
        return ids;
    }

    @BeforeEach
    void twoExecutorsRun() throws InterruptedException {
        awaitExecutors();
    }

    private static double[] cells(int row) {
        return new double[] {row % 3 == 0 ? 0 : Math.sin(row), row % 4 == 0 ? 1 / (row + 3.0) : 0, row == 57 ? 9 : 0};
    }

    private static Row denseRow(int row) {
        return RowFactory.create("row " + row, Vectors.dense(cells(row)), row % 5);
    }

    private static JavaRDD<Row> partitioned(IntFunction<Row> row, int... ends) {
        List<List<Row>> partitions = new ArrayList<>();
        for (int at = 0; at < ends.length; at++) {
            int start = at == 0 ? 0 : ends[at - 1];
            partitions.add(new ArrayList<>(IntStream.range(start, ends[at]).mapToObj(row).toList()));
        }
        return JavaSparkContext.fromSparkContext(spark.sparkContext()).parallelize(partitions, ends.length)
                .flatMap(List::iterator);
    }

    private static Frame.Builder builder(JavaRDD<Row> rows) {
        return Frame.of(spark.createDataFrame(rows, SCHEMA)).matrix("X", "x").matrix("y", "y.1");
    }

    /** A builder's frame under a setting of its own. */
    private static Frame with(String setting, String value, Frame.Builder builder) {
        spark.conf().set("spark.fuselage." + setting, value);
        try {
            return builder.build();
        } finally {
            spark.conf().unset("spark.fuselage." + setting);
            spark.conf().set("spark.fuselage.blockSize", LocalCluster.BLOCK_SIZE);
        }
    }

    private static void assertFails(Class<? extends Exception> type, String words, Executable call) {
        String message = assertThrows(type, call).getMessage();
        assertTrue(message.contains(words), message);
    }

    private static double[] column(List<Row> rows, String name) {
        return rows.stream().map(row -> row.getAs(name))
                .flatMapToDouble(cell -> Arrays.stream(cell instanceof Vector vector ? vector.toArray()
                        : new double[] {(Double) cell}))
                .toArray();
    }

    @Test
    void resultsAreThoseOfOneEngineForDenseAndSparseVectors() {
        String script = """
                g = t(X) %*% (X %*% W - y) / nrow(X)
                top = rowIndexMax(t(X))
                Z = X / sqrt(colVars(X))
                r = seq(1, nrow(X)) * v + mean(Z * k)
                """;
        String[] outputs = {"g", "top", "Z", "r"};
        double[] x = IntStream.range(0, ROWS).boxed().flatMapToDouble(row -> Arrays.stream(cells(row))).toArray();
        double[] v = IntStream.range(0, ROWS).mapToDouble(Math::sqrt).toArray();
        Map<String, Object> inputs =
                Map.of("W", Matrices.dense(3, 2, new double[] {1, 0, 3, 4, 5, 0}).toSparse(), "v", v, "k", 2);
        IntFunction<Row> mixed = row -> row < 45 || row % 2 == 0 ? denseRow(row)
                : RowFactory.create("row " + row, Vectors.dense(cells(row)).toSparse(), row % 5);
        try (Engine engine = Engine.open(Options.defaults().device("cpu"))) {
            Results expected = engine.compile(script, outputs).run(Map.of(
                    "X", engine.matrix(ROWS, 3, x),
                    "y", engine.matrix(ROWS, 1, IntStream.range(0, ROWS).mapToDouble(row -> row % 5).toArray()),
                    "W", engine.matrix(3, 2, new double[] {1, 4, 0, 5, 3, 0}), "v", engine.matrix(ROWS, 1, v), "k", 2));
            for (boolean isSparse : new boolean[] {false, true}) {
                Frame.Builder builder = builder(partitioned(isSparse ? mixed : ClusterTest::denseRow, ENDS)).keep("id");
                try (Frame frame = with("fanIn", isSparse ? "2" : "64", builder)) {
                    SparkResults found = SparkProgram.compile(script, outputs).run(frame, inputs);
                    double[] byRows = found.matrix("g").transpose().toArray();
                    assertArrayEquals(expected.matrix("g").toDoubleArray(), byRows, 1e-12);
                    assertArrayEquals(expected.matrix("top").toDoubleArray(), found.vector("top").toArray());
                    List<Row> rows = found.rows().collectAsList();
                    assertArrayEquals(expected.matrix("Z").toDoubleArray(), column(rows, "Z"), 1e-12);
                    assertArrayEquals(expected.matrix("r").toDoubleArray(), column(rows, "r"), 1e-10);
                    assertEquals("row 57", rows.get(57).getAs("id"));
                    assertEquals(isSparse, rows.get(0).getAs("Z") instanceof SparseVector);
                }
            }
        }
    }

    @Test
    void runningTotalsAndGroupsGoOnAcrossPartitions() {
        String script = "c = cumsum(cumsum(y)) + cummax(y); s = groupSums(y, cumsum(y == 0), 18)";
        double[] totals = new double[ROWS];
        for (int row = 0, once = 0, twice = 0; row < ROWS; row++) {
            once += row % 5;
            twice += once;
            totals[row] = twice + Math.min(row, 4);
        }
        try (Frame frame = builder(partitioned(ClusterTest::denseRow, ENDS)).build()) {
            SparkResults found = SparkProgram.compile(script).run(frame, Map.of());
            assertArrayEquals(totals, column(found.rows().collectAsList(), "c"));
            assertArrayEquals(IntStream.range(0, 18).mapToDouble(group -> 10).toArray(), found.vector("s").toArray());
            assertFails(LimitException.class, "`median` prevents a split",
                    () -> SparkProgram.compile("median(X)").run(frame, Map.of()));
        }
    }

    @Test
    void rowsArePickedAndDrawnByTheirPlaceInTheWholeFrame() {
        String script = "p = y[seq(9, 1, -4) * 9, ]; q = y[33:47, ]; r = E[y + 1, ] * rand(nrow(y), 1)";
        double[] table = {2, 3, 5, 7, 11};
        try (Engine engine = Engine.open(Options.defaults().device("cpu"));
                Frame frame = builder(partitioned(ClusterTest::denseRow, ENDS)).build()) {
            double[] y = IntStream.range(0, ROWS).mapToDouble(row -> row % 5).toArray();
            Results expected = engine.compile(script)
                    .run(Map.of("y", engine.matrix(ROWS, 1, y), "E", engine.matrix(5, 1, table)));
            SparkResults found = SparkProgram.compile(script).run(frame, Map.of("E", table));
            assertArrayEquals(new double[] {0, 4, 3}, found.vector("p").toArray());
            assertArrayEquals(Arrays.copyOfRange(y, 32, 47), found.vector("q").toArray());
            assertArrayEquals(expected.matrix("r").toDoubleArray(), column(found.rows().collectAsList(), "r"));
            assertFails(LimitException.class, "`rev` prevents a split",
                    () -> SparkProgram.compile("rev(y)").run(frame, Map.of()));
        }
    }

    @Test
    void rowsAreCarriedAcrossExecutorsAndPastACheckpoint() {
        SparkProgram program = SparkProgram.compile("for (i in 1:9) y = y + max(y)");
        double[] expected = IntStream.range(0, ROWS).mapToDouble(row -> row % 5 + 4 * 511).toArray();
        try (Frame frame = builder(partitioned(ClusterTest::denseRow, 40, ROWS)).keep("id").build()) {
            SparkResults results = program.run(frame, Map.of());
            assertArrayEquals(expected, column(results.rows().collectAsList(), "y"));
            assertTrue(results.placements().stream().skip(2).allMatch(Placement::wasCached));
        }
    }

    @Test
    void columnsStandSideBySideAndAnEmptyFrameHasTheAggregatesOfNothing() {
        SparkProgram program = SparkProgram.compile("s = colSums(X); m = max(X); R = -X");
        Dataset<Row> data = spark.createDataFrame(partitioned(
                row -> RowFactory.create("", Vectors.sparse(2, new int[] {1}, new double[] {row}), 10), 3), SCHEMA);
        try (Frame frame = Frame.of(data).matrix("X", "y.1", "x", "y.1").build()) {
            assertArrayEquals(new double[] {30, 0, 3, 30}, program.run(frame, Map.of()).vector("s").toArray());
        }
        Dataset<Row> empty = spark.createDataFrame(partitioned(ClusterTest::denseRow, 0, 0), SCHEMA);
        try (Frame frame = Frame.of(empty).matrix("X", "y.1", "y.1").build()) {
            SparkResults results = program.run(frame, Map.of());
            assertArrayEquals(new double[2], results.vector("s").toArray());
            assertEquals(Double.NEGATIVE_INFINITY, results.scalar("m"));
            assertEquals(List.of(), results.rows().collectAsList());
        }
        assertFails(IllegalArgumentException.class, "is unknown", () -> Frame.of(empty).matrix("X", "x").build());
    }

    @Test
    void tasksTakeTheGpusThatSparkAssignsAndFindTheirPartitionsAgain() {
        SparkProgram program = SparkProgram.compile("sum(X)");
        JavaRDD<Row> rows = partitioned(ClusterTest::denseRow, 10, 20, 30, 40);
        try (Frame frame = builder(rows).build()) {
            List<Placement> first = program.run(frame, Map.of()).placements();
            assertEquals(Set.of("41", "42"),
                    first.stream().map(place -> place.assignedGpu().orElseThrow()).collect(Collectors.toSet()));
            assertTrue(first.stream().allMatch(place -> place.device().equals("cpu") && !place.wasCached()));
            assertTrue(program.run(frame, Map.of()).placements().stream().allMatch(Placement::wasCached));
        }
        try (Frame frame = with("device", "cuda", builder(rows))) {
            assertFails(SparkException.class, "Spark assigned the GPU 4", () -> program.run(frame, Map.of()));
        }
    }

    @Test
    void aSpilledPartitionIsNotReadWhileItIsOnTheDevice() throws TimeoutException {
        AtomicLong bytesRead = new AtomicLong();
        SparkListener meter = new SparkListener() {
            @Override
            public void onTaskEnd(SparkListenerTaskEnd end) {
                bytesRead.addAndGet(end.taskMetrics().inputMetrics().bytesRead());
            }
        };
        SparkProgram program = SparkProgram.compile("r = y + seq(1, nrow(y)) - max(X)");
        double[] expected = IntStream.range(0, ROWS).mapToDouble(row -> row % 5 + row + 1 - 9).toArray();
        Frame.Builder builder = builder(partitioned(ClusterTest::denseRow, 40, 41, ROWS));
        try (Frame frame = builder.storageLevel(StorageLevel.DISK_ONLY()).build()) {
            spark.sparkContext().addSparkListener(meter);
            for (boolean isFirst : new boolean[] {true, false}) {
                assertArrayEquals(expected, column(program.run(frame, Map.of()).rows().collectAsList(), "r"));
                spark.sparkContext().listenerBus().waitUntilEmpty();
                assertEquals(isFirst, bytesRead.getAndSet(0) > 0);
            }
        } finally {
            spark.sparkContext().removeSparkListener(meter);
        }
    }

    /** As written, each row sums 0 * Inf among its terms. Regrouped, it is Inf times a positive sum. */
    @Test
    void executorsRegroupAsTheSettingSays() {
        SparkProgram program = SparkProgram.compile("s = max((y + Inf) %*% t(v) %*% v)");
        Map<String, Object> inputs = Map.of("v", IntStream.range(0, 1_000_000).asDoubleStream().toArray());
        for (String regroup : List.of("always", "never")) {
            try (Frame frame = with("regroup", regroup, builder(partitioned(ClusterTest::denseRow, 10)))) {
                assertEquals(regroup.equals("always") ? Double.POSITIVE_INFINITY : Double.NaN,
                        program.run(frame, inputs).scalar("s"));
            }
        }
    }

    @Test
    void aLostExecutorAndARetriedTaskChangeNoBit() throws IOException {
        File halt = folder.resolve("halt").toFile();
        File fail = folder.resolve("fail").toFile();
        JavaRDD<Row> plain = partitioned(ClusterTest::denseRow, ENDS);
        JavaRDD<Row> fragile = plain.mapPartitionsWithIndex((index, rows) -> {
            if (index == 4 && halt.delete()) {
                Runtime.getRuntime().halt(1);
            } else if (index == 1 && fail.delete()) {
                throw new IOException("a passing fault");
            }
            return rows;
        }, true);
        SparkProgram program = SparkProgram.compile("colVars(X * seq(1, nrow(X)) - sum(X / 7))");
        // Spark caches nothing of the second frame, so each of its jobs passes the traps.
        try (Frame cached = builder(plain).build();
                Frame uncached = builder(fragile).storageLevel(StorageLevel.NONE()).build()) {
            double[] expected = program.run(cached, Map.of()).vector("result").toArray();
            assertTrue(halt.createNewFile() && fail.createNewFile());
            assertArrayEquals(expected, program.run(uncached, Map.of()).vector("result").toArray());
            assertFalse(halt.exists() || fail.exists());
            assertArrayEquals(expected, program.run(cached, Map.of()).vector("result").toArray());
        }
    }

    @Test
    void anExecutorThatIsKilledDuringAFitChangesNoBit() throws InterruptedException {
        LongAccumulator reads = spark.sparkContext().longAccumulator();
        JavaRDD<Row> rows = partitioned(ClusterTest::denseRow, 20, 45, 70, ROWS).map(row -> {
            reads.add(1);
            return row;
        });
        Dataset<Row> data = spark.createDataFrame(rows, SCHEMA).toDF("id", "features", "label");
        LogisticRegression estimator = new LogisticRegression().setMaxIter(12).setTol(0);
        LogisticRegressionModel expected = estimator.fit(data);
        assertEquals(ROWS, reads.sum());

        ProcessHandle victim = ProcessHandle.of(awaitExecutors().iterator().next()).orElseThrow();
        AtomicLong jobs = new AtomicLong();
        SparkListener killer = new SparkListener() {
            @Override
            public void onJobStart(SparkListenerJobStart job) {
                if (jobs.incrementAndGet() == 10) {
                    victim.destroyForcibly();
                }
            }
        };
        spark.sparkContext().addSparkListener(killer);
        try {
            LogisticRegressionModel found = estimator.fit(data);
            assertTrue(reads.sum() > 2 * ROWS, "the lost partitions were packed again");
            assertEquals(expected.coefficientMatrix(), found.coefficientMatrix());
            assertEquals(expected.interceptVector(), found.interceptVector());
        } finally {
            spark.sparkContext().removeSparkListener(killer);
        }
    }

    @Test
    void arraysAreRowsOfAMatrixAndKeptColumnsComeBackAsTheyWere() {
        Dataset<Row> data = spark.range(1, 4).selectExpr("array(id / 2, 1D) AS a", "array(float(id)) AS b",
                "id > 1 AS flag", "decimal(id) AS amount", "array(1D, nullif(id, 2)) AS gap", "array(id) AS longs",
                "array_repeat(1D, int(id)) AS ragged", "date'2020-02-29' AS day",
                "named_struct('names', array(string(id), null), 'at', map(id, timestamp'2020-01-01 12:00')) AS nest");
        Frame.Builder builder = Frame.of(data).matrix("X", "a", "b", "flag", "amount");
        try (Frame frame = builder.keep(data.columns()).build()) {
            SparkResults results = SparkProgram.compile("s = colSums(X); r = rowSums(X)").run(frame, Map.of());
            assertArrayEquals(new double[] {3, 3, 6, 2, 6}, results.vector("s").toArray());
            assertEquals(data.collectAsList(), results.rows().drop("r").collectAsList());
        }
        Map.of("gap", "`gap` has a null in row", "longs", "holds array<bigint>", "ragged", "after some of").forEach(
                (column, words) -> assertFails(IllegalArgumentException.class, words,
                        () -> Frame.of(data).matrix("X", column).build()));
    }

    @Test
    void aSparseMatrixWithFewGapsCanBeDense() {
        IntFunction<Row> sparse = row -> RowFactory.create("", Vectors.dense(1, 0, 0, row + 1).toSparse(), 0);
        for (double density : new double[] {0.5, 0.51}) {
            try (Frame frame = builder(partitioned(sparse, 1, 3)).denseFrom(density).build()) {
                assertEquals(density > 0.5, frame.isSparse("X"));
                assertArrayEquals(new double[] {3, 0, 0, 6},
                        SparkProgram.compile("colSums(X)").run(frame, Map.of()).vector("result").toArray());
            }
        }
    }

    @Test
    void rowsThatChangeAreRefused() {
        JavaRDD<Row> changing = partitioned(ClusterTest::denseRow, 3)
                .map(row -> RowFactory.create("", Vectors.dense(new double[] {System.nanoTime()}), 0));
        try (Frame frame = builder(changing).storageLevel(StorageLevel.NONE()).build()) {
            assertFails(SparkException.class, "partition 0 has other rows",
                    () -> SparkProgram.compile("sum(X)").run(frame, Map.of()));
        }
    }

    @Test
    void badRowsAreNamed() {
        Map<String, Row> faults = Map.of(
                "`x` has a null in row 2 of partition 1", RowFactory.create("", null, 1),
                "`y.1` has a null in row 2 of partition 1", RowFactory.create("", Vectors.zeros(3), null),
                "vector of 2 values after some of 3 in row 2", RowFactory.create("", Vectors.zeros(2), 1));
        faults.forEach((words, bad) -> assertFails(IllegalArgumentException.class, words,
                () -> builder(partitioned(row -> row == 5 ? bad : denseRow(row), 3, 8)).build()));
        JavaRDD<Row> ragged = partitioned(row -> RowFactory.create("", Vectors.zeros(1 + row), 1), 1, 2);
        assertFails(IllegalArgumentException.class, "2 values in partition 1", () -> builder(ragged).build());
    }

    @Test
    void mistakesAreRefusedOnTheDriver() {
        Frame.Builder builder = builder(partitioned(ClusterTest::denseRow, 5));
        assertFails(IllegalArgumentException.class, "holds string", () -> builder.matrix("Z", "id"));
        assertFails(IllegalArgumentException.class, "spark.fuselage.blockSize", () -> with("blockSize", "-1", builder));
        assertFails(IllegalArgumentException.class, "checked, always or never", () -> with("regroup", "yes", builder));
        assertThrows(ScriptException.class, () -> SparkProgram.compile("sum(X"));
        Frame frame = builder.build();
        SparkProgram product = SparkProgram.compile("R = X %*% w");
        assertThrows(ShapeException.class, () -> product.run(frame, Map.of("w", new double[2])));
        assertFails(IllegalArgumentException.class, "`w`", () -> product.run(frame, Map.of()));
        assertFails(IllegalArgumentException.class, "must be a Number", () -> product.run(frame, Map.of("w", "1")));
        assertFails(IllegalArgumentException.class, "column of rows()",
                () -> product.run(frame, Map.of("w", new double[3])).vector("R"));
        assertFails(LimitException.class, "`%*%` prevents a split by rows: it needs all of `X`",
                () -> SparkProgram.compile("X %*% t(X)").run(frame, Map.of()));
        frame.close();
        frame.close();
        assertFails(IllegalStateException.class, "closed", () -> product.run(frame, Map.of("w", new double[3])));
    }

    @Test
    void allPairsHaveTheChecksumOfTheSelfCheck() {
        IntFunction<Row> vector = row -> RowFactory.create("", Vectors.dense(
                IntStream.range(0, 1000).mapToDouble(f -> f % (1 + row) == 0 ? 1 : 0).toArray()).compressed(), 0);
        IntFunction<Row> dense = row -> RowFactory.create("", vector.apply(row).<Vector>getAs(1).toDense(), 0);
        try (Frame frame = with("blockSize", "64k", builder(partitioned(dense, 100)))) {
            assertEquals(19630468, SparkPairs.of(frame, "X", 3, Pairs.Cell.F16).checksum());
        }
        try (Frame frame = with("blockSize", "8k", builder(partitioned(vector, 0, 37, 100)))) {
            SparkPairs pairs = SparkPairs.of(frame, "X", 4, Pairs.Cell.INT8);
            assertEquals(19630468, pairs.checksum());
            List<Row> products = pairs.products().collectAsList();
            assertEquals(100 * 99 / 2, products.size());
            assertEquals(19630468, products.stream()
                    .mapToLong(row -> 1 + (long) row.getDouble(2) * row.getLong(0) * row.getLong(1)).sum());
            assertTrue(products.stream().allMatch(row -> row.getLong(0) < row.getLong(1)));
        }
    }
}
