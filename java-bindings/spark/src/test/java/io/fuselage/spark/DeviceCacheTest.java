package io.fuselage.spark;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.fuselage.Engine;
import io.fuselage.Precision;
import io.fuselage.Program;
import io.fuselage.Regroup;
import io.fuselage.Shape;
import io.fuselage.SparseShape;
import io.fuselage.Split;
import io.fuselage.Storage;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CancellationException;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Assumptions;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** An executor's work on partitions, on the CPU and on a GPU. It needs none of Spark's classes. */
class DeviceCacheTest {
    private static final int BLOCKS = 3;
    private static final int BLOCK_ROWS = 500;
    private static final int ROWS = BLOCKS * BLOCK_ROWS;
    private static final long PARTITION_BYTES = ROWS * 2 * Double.BYTES;

    private Settings settings;
    private String gpu;
    private Device device;
    private Set<String> sparse = Set.of();

    private void open(String choice, Precision precision, int cachedPartitions) {
        settings = new Settings(choice, precision, Regroup.CHECKED, cachedPartitions * PARTITION_BYTES, 0, 1, 0, 2);
        gpu = choice.equals("cuda") ? "0" : null;
        try {
            device = Device.of(settings, gpu);
        } catch (IllegalStateException unusable) {
            assertNotEquals("1", System.getenv("FUSELAGE_REQUIRE_GPU"), unusable.getMessage());
            System.err.println("skipped: a test of the device cache, since there is no usable GPU");
            Assumptions.abort(unusable.getMessage());
        }
    }

    @AfterEach
    void forgettingFramesFreesTheDevice() {
        Device.evictFrames(frame -> true);
        assertEquals(0, device == null ? 0 : device.engine.statistics().liveBytes());
    }

    /** Scans a partition whose rows are all (frame, partition), with k as a weight, and checks its sums. */
    private boolean wasCached(long frame, int partition, double k, Runnable checkKilled) {
        Block block = new Block();
        block.rows = BLOCK_ROWS;
        block.tiles.put("X", new Tile(BLOCK_ROWS, 2,
                IntStream.range(0, 2 * BLOCK_ROWS).mapToDouble(at -> at % 2 == 0 ? frame : partition).toArray()));
        Shape shape = new Shape(10 * ROWS, 2, Storage.F64);
        Split split;
        try (Program program = Device.parser().compile("t(X) %*% (X %*% w)")) {
            Object x = sparse.isEmpty() ? shape : new SparseShape(shape, 0);
            split = program.split(Map.of("X", x, "w", new Shape(2, 1, Storage.F64)), Set.of("X"));
        }
        Map<String, Object> values = new HashMap<>(Map.of("w", new Tile(2, 1, new double[] {k, 0})));
        Layout layout = new Layout(frame, sparse, List.of());
        Scan.Job job = new Scan.Job(split, split.steps().get(0), settings, layout, values, Map.of("X", "X"));
        Layout.Part part = new Layout.Part(partition, (long) partition * ROWS, ROWS, PARTITION_BYTES, 0);
        try (Scan scan = new Scan(job, part, new Task("1", gpu, checkKilled), List.of())) {
            PartialAggregate partial = scan.reduce(List.of(block, block, block).iterator());
            assertArrayEquals(new double[] {k * ROWS * frame * frame, k * ROWS * frame * partition},
                    partial.states.values().iterator().next().values);
            assertEquals(gpu == null ? "cpu" : "cuda:0", partial.placements.get(0).device());
            return partial.placements.get(0).wasCached();
        }
    }

    private boolean wasCached(long frame, int partition) {
        return wasCached(frame, partition, 1, () -> {});
    }

    @ParameterizedTest
    @CsvSource({"cpu,F64,false", "cpu,F32,true", "cuda,F64,false", "cuda,F32,false", "cuda,F64,true"})
    void laterIterationsUploadOnlyTheSmallInputs(String choice, Precision precision, boolean isSparse) {
        open(choice, precision, 1);
        sparse = isSparse ? Set.of("X") : Set.of();
        assertFalse(wasCached(1, 2));
        Engine engine = device.engine;
        long before = engine.statistics().uploadBytes();
        long plans = engine.statistics().plans();
        for (int k = 2; k < 5; k++) {
            assertTrue(wasCached(1, 2, k, () -> {}));
        }
        assertTrue(engine.statistics().uploadBytes() - before < BLOCK_ROWS);
        assertEquals(plans, engine.statistics().plans());
    }

    @ParameterizedTest
    @ValueSource(strings = {"cpu", "cuda"})
    void aFrameKeepsWhatFitsAndGivesWayToAnother(String choice) {
        open(choice, Precision.F64, 2);
        for (int round = 0; round < 3; round++) {
            for (int partition = 0; partition < 4; partition++) {
                assertEquals(round > 0 && partition < 2, wasCached(1, partition));
            }
        }
        assertEquals(List.of(false, true, true, false),
                List.of(wasCached(2, 0), wasCached(2, 0), wasCached(1, 1), wasCached(1, 0)));
    }

    @ParameterizedTest
    @ValueSource(strings = {"cpu", "cuda"})
    void tasksShareTheDeviceWhileFramesAreForgotten(String choice) {
        open(choice, Precision.F64, 2);
        IntStream.range(0, 60).parallel().forEach(turn -> {
            wasCached(1 + turn % 2, turn % 3);
            Device.evictFrames(frame -> turn % 7 == 0);
        });
    }

    @ParameterizedTest
    @ValueSource(strings = {"cpu", "cuda"})
    void aKilledTaskStopsAtTheNextBlockAndCachesNothing(String choice) {
        open(choice, Precision.F64, 1);
        AtomicInteger looks = new AtomicInteger();
        long before = device.engine.statistics().uploadBytes();
        assertThrows(CancellationException.class, () -> wasCached(1, 0, 1, () -> {
            if (looks.incrementAndGet() == 2) {
                throw new CancellationException();
            }
        }));
        assertEquals(PARTITION_BYTES / BLOCKS, device.engine.statistics().uploadBytes() - before);
        assertFalse(wasCached(1, 0));
    }
}
