package io.fuselage.spark;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.fuselage.Engine;
import io.fuselage.LimitException;
import io.fuselage.Options;
import io.fuselage.Program;
import io.fuselage.Results;
import io.fuselage.WaitInterruptedException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.spark.SparkException;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.ml.linalg.SQLDataTypes;
import org.apache.spark.ml.linalg.SparseVector;
import org.apache.spark.ml.linalg.Vector;
import org.apache.spark.ml.linalg.Vectors;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerJobStart;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.storage.StorageLevel;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** Scripts with loops, branches and sizes that depend on cells, against one engine. Spark runs in this JVM. */
@Timeout(600)
class LoopTest {
    private static final int ROWS = 60;
    private static final StructType SCHEMA =
            new StructType().add("x", SQLDataTypes.VectorType()).add("y", DataTypes.DoubleType);
    private static final AtomicInteger JOBS = new AtomicInteger();
    /** The most RDDs that a job has had in its lineage. */
    private static final AtomicInteger LINEAGE = new AtomicInteger();
    private static final AtomicBoolean IS_REVERSED = new AtomicBoolean();

    @TempDir
    static Path folder;
    private static SparkSession spark;
    private static JavaSparkContext context;

    @BeforeAll
    static void start() {
        spark = SparkSession.builder().master("local[1]").config("spark.ui.enabled", false)
                .config("spark.serializer", "org.apache.spark.serializer.KryoSerializer")
                .config("spark.sql.warehouse.dir", folder.resolve("warehouse").toString())
                .config("spark.fuselage.blockSize", LocalCluster.BLOCK_SIZE).getOrCreate();
        context = JavaSparkContext.fromSparkContext(spark.sparkContext());
        spark.sparkContext().addSparkListener(new SparkListener() {
            @Override
            public void onJobStart(SparkListenerJobStart job) {
                JOBS.incrementAndGet();
                LINEAGE.accumulateAndGet(job.stageInfos().head().rddInfos().size(), Math::max);
            }
        });
    }

    @AfterEach
    void nothingStaysCached() {
        assertEquals(Map.of(), Map.copyOf(context.getPersistentRDDs()));
    }

    @AfterAll
    static void stop() {
        spark.stop();
    }

    /** Three clouds of points. */
    private static double[] cells(int row) {
        return new double[] {row % 3 * 4 + Math.sin(row), row % 3 == 1 ? 0 : 3 + Math.cos(3 * row), 1};
    }

    private static double label(int row) {
        return cells(row)[0] + Math.sin(7 * row) > 4 ? 1 : 0;
    }

    private static Row row(int row) {
        return RowFactory.create(Vectors.dense(cells(row)), label(row));
    }

    /** The second of three partitions is empty. */
    private static JavaRDD<Row> rows(IntFunction<Row> row, int count) {
        List<List<Row>> partitions = Stream.of(IntStream.range(0, count * 2 / 3), IntStream.empty(),
                IntStream.range(count * 2 / 3, count)).<List<Row>>map(
                        part -> new ArrayList<>(part.mapToObj(row).toList())).toList();
        return context.parallelize(partitions, partitions.size()).flatMap(List::iterator);
    }

    private static Frame.Builder builder(JavaRDD<Row> rows) {
        return Frame.of(spark.createDataFrame(rows, SCHEMA)).matrix("X", "x").matrix("y", "y");
    }

    private static Frame frame() {
        return builder(rows(LoopTest::row, ROWS)).build();
    }

    private static double[] column(SparkResults results, String name) {
        return results.rows().collectAsList().stream().map(row -> row.getAs(name))
                .flatMapToDouble(cell -> Arrays.stream(cell instanceof Vector vector ? vector.toArray()
                        : new double[] {(Double) cell}))
                .toArray();
    }

    /** The cells of an output on one engine, by rows. */
    private static double[] local(String script, String output, Map<String, ?> numbers) {
        try (Engine engine = Engine.open(Options.defaults().device("cpu"))) {
            Map<String, Object> inputs = new HashMap<>(numbers);
            inputs.put("X", engine.matrix(ROWS, 3,
                    IntStream.range(0, ROWS).boxed().flatMapToDouble(row -> Arrays.stream(cells(row))).toArray()));
            inputs.put("y", engine.matrix(ROWS, 1, IntStream.range(0, ROWS).mapToDouble(LoopTest::label).toArray()));
            Program program = engine.compile(script, output);
            inputs.keySet().retainAll(program.inputs());
            Results results = program.run(inputs);
            return results.matrix(output).toDoubleArray();
        }
    }

    /** The jobs since the last call. */
    private static int jobs() throws TimeoutException {
        spark.sparkContext().listenerBus().waitUntilEmpty();
        return JOBS.getAndSet(0);
    }

    @Test
    void aLogisticRegressionTakesOneJobForEachTurn() throws TimeoutException {
        String script = """
                w = matrix(0, ncol(X), 1)
                for (i in 1:turns) {
                  z = X %*% w
                  loss = mean(softplus(z) - y * z)
                  w = w - 0.2 * grad(loss, w)
                  if (loss < 0) print(i, loss)
                }
                p = sigmoid(X %*% w)
                """;
        Map<String, Object> inputs = Map.of("turns", 12);
        try (Frame frame = frame()) {
            jobs();
            SparkResults results = SparkProgram.compile(script, "w", "loss", "p").run(frame, inputs);
            assertEquals(12, jobs());
            assertEquals(1, context.getPersistentRDDs().size());
            assertArrayEquals(local(script, "w", inputs), results.vector("w").toArray(), 1e-12);
            assertEquals(local(script, "loss", inputs)[0], results.scalar("loss"), 1e-12);
            assertArrayEquals(local(script, "p", inputs), column(results, "p"), 1e-12);
        }
    }

    @Test
    void kMeansTakesOneJobForEachTurnAndStoresNoRows() throws TimeoutException {
        String script = """
                C = X[1:3, ] + 2; moved = 1; turns = 0
                while (moved > 1e-9) {
                  nearest = rowIndexMin(sqDist(X, C))
                  next = groupSums(X, nearest, 3) / max(groupSums(matrix(1, nrow(X), 1), nearest, 3), 1)
                  moved = sum((next - C) ^ 2); C = next; turns = turns + 1
                }
                """;
        try (Frame frame = frame()) {
            jobs();
            SparkResults results = SparkProgram.compile(script, "C", "turns", "nearest").run(frame, Map.of());
            assertTrue(results.scalar("turns") > 1);
            assertEquals(local(script, "turns", Map.of())[0], results.scalar("turns"));
            assertEquals(1 + results.scalar("turns"), jobs());
            assertEquals(1, context.getPersistentRDDs().size());
            assertArrayEquals(local(script, "C", Map.of()), results.matrix("C").transpose().toArray(), 1e-12);
            assertArrayEquals(local(script, "nearest", Map.of()), column(results, "nearest"));
        }
    }

    @Test
    void carriedRowsHaveABoundedLineageAndAreReleased() throws TimeoutException {
        String script = """
                u = matrix(1, nrow(X), 1)
                for (i in 1:turns) u = X %*% (t(X) %*% u) / sum(u ^ 2) / 100 + y
                """;
        SparkProgram program = SparkProgram.compile(script, "u");
        try (Frame frame = frame()) {
            jobs();
            LINEAGE.set(0);
            program.run(frame, Map.of("turns", 9));
            assertEquals(1 + 2 * 9, jobs());
            int lineage = LINEAGE.get();
            int cached = context.getPersistentRDDs().size();
            SparkResults results = program.run(frame, Map.of("turns", 26));
            assertEquals(1 + 2 * 26, jobs());
            assertEquals(lineage, LINEAGE.get());
            // The last value, and the checkpoint before it.
            assertTrue(context.getPersistentRDDs().size() <= cached + 2, context.getPersistentRDDs()::toString);
            // What an executor has lost since the checkpoint is computed again.
            double[] found = column(results, "u");
            context.getPersistentRDDs().values().stream().filter(rdd -> !rdd.isCheckpointed()).toList()
                    .forEach(rdd -> rdd.unpersist(true));
            assertArrayEquals(found, column(results, "u"));
            assertArrayEquals(local(script, "u", Map.of("turns", 26)), found, 1e-9);
        }
    }

    @Test
    void checkpointsGoToTheFolderThatIsSetAndAreDeleted() throws IOException {
        Path checkpoints = folder.resolve("checkpoints");
        context.setCheckpointDir(checkpoints.toString());
        String script = "for (i in 1:17) X = X * 1.5";
        IntFunction<Row> sparse = row -> RowFactory.create(Vectors.dense(cells(row)).toSparse(), 0.0);
        try (Frame frame = builder(rows(sparse, ROWS)).build()) {
            SparkResults results = SparkProgram.compile(script).run(frame, Map.of());
            assertEquals(1, folders(checkpoints));
            List.copyOf(context.getPersistentRDDs().values()).forEach(rdd -> rdd.unpersist(true));
            assertArrayEquals(local(script, "X", Map.of()), column(results, "X"), 1e-9);
            assertTrue(results.rows().first().getAs("X") instanceof SparseVector);
        } finally {
            context.setCheckpointDir(null);
        }
        assertEquals(0, folders(checkpoints));
    }

    private static long folders(Path checkpoints) throws IOException {
        try (Stream<Path> all = Files.walk(checkpoints)) {
            return all.filter(path -> path.getFileName().toString().startsWith("rdd-")).count();
        }
    }

    @Test
    void branchesSizesAndSwappedNamesFollowTheScript() {
        List<String> scripts = List.of(
                "if (mean(y) > 0.9) r = colSums(X) else r = colMaxs(X * y)",
                "r = colSums(X[, max(y) + 1]) * seq(1, sum(y > 0) %% 5 + 2)",
                "for (i in 1:3) { old = X; X = y; y = old + i }; r = colSums(X * y)",
                "r = 0; for (i in 1:2) for (j in 1:i) { y = y * j + rowSums(X); r = r + max(y) }",
                "for (i in 1:2) y = cumsum(y) + X[i, 1]; r = sum(y)");
        try (Frame frame = frame()) {
            for (String script : scripts) {
                double[] found = SparkProgram.compile(script, "r").run(frame, Map.of()).vector("r").toArray();
                assertArrayEquals(local(script, "r", Map.of()), found, 1e-9, script);
            }
        }
    }

    @Test
    void framesOfOneRowAndOfNoneHaveLoopsToo() {
        try (Frame one = builder(rows(LoopTest::row, 1)).build()) {
            SparkProgram program = SparkProgram.compile("while (y < 2.5) y = y + 1; s = sum(y)");
            assertEquals(3, program.run(one, Map.of()).scalar("s"));
        }
        try (Frame none = Frame.of(spark.createDataFrame(rows(LoopTest::row, 0), SCHEMA)).matrix("y", "y").build()) {
            SparkProgram program = SparkProgram.compile("s = 1; for (i in 1:2) { y = y + s; s = s + 1 + sum(y) }");
            SparkResults results = program.run(none, Map.of());
            assertEquals(3, results.scalar("s"));
            assertEquals(List.of(), results.rows().collectAsList());
        }
    }

    @Test
    void aLoopThatFailsOrIsInterruptedLeavesNothing() {
        try (Frame frame = frame()) {
            SparkProgram gram = SparkProgram.compile("for (i in 1:3) {\n y = y + 1\n if (i > 1) y = X %*% t(X) + y\n}");
            String message = assertThrows(LimitException.class, () -> gram.run(frame, Map.of())).getMessage();
            assertTrue(message.contains("line 3") && message.contains("prevents a split by rows"), message);
            SparkProgram endless = SparkProgram.compile("n = 1; while (n > 0) n = n + 1; r = n + sum(y)");
            Thread.currentThread().interrupt();
            assertThrows(WaitInterruptedException.class, () -> endless.run(frame, Map.of()));
            assertTrue(Thread.interrupted());
            assertFalse(context.getPersistentRDDs().size() > 1);
        }
    }

    @Test
    void rowsThatComeBackInAnotherOrderAreNotPairedWithCarriedOnes() {
        JavaRDD<Row> shuffled = rows(LoopTest::row, ROWS).mapPartitions(rows -> {
            List<Row> all = new ArrayList<>();
            rows.forEachRemaining(all::add);
            if (IS_REVERSED.get()) {
                Collections.reverse(all);
            }
            return all.iterator();
        });
        try (Frame frame = builder(shuffled).keep("x").storageLevel(StorageLevel.NONE()).build()) {
            SparkResults results = SparkProgram.compile("for (i in 1:2) y = y + rowSums(X)").run(frame, Map.of());
            IS_REVERSED.set(true);
            String message = assertThrows(SparkException.class, () -> column(results, "y")).getMessage();
            assertTrue(message.contains("in another order"), message);
        }
    }
}
