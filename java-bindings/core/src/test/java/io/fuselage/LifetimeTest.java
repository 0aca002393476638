package io.fuselage;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.logging.Logger;
import org.junit.jupiter.api.function.Executable;

/** Closing in any order, and not at all. */
class LifetimeTest extends Fixture {
    @OnEachDevice
    void aClosedObjectThrowsAndCanBeClosedAgain(String device) {
        Engine engine = open(device);
        Program program = engine.compile("s = sum(X)");
        Matrix x = engine.matrix(2, 2, counting(4));
        Results results = program.run(Map.of("X", x));
        Matrix s = results.matrix("s");
        x.close();
        x.close();
        engine.zeros(2, 2, Storage.F64);
        assertFails(IllegalStateException.class, "the matrix for `X` is closed", () -> program.run(Map.of("X", x)));
        program.close();
        assertClosed(() -> program.run(Map.of("X", 1)));
        assertEquals(10, results.scalar("s"));
        results.close();
        results.close();
        assertClosed(() -> results.scalar("s"), () -> results.matrix("s"), s::scalar, x::rows, x::toDoubleArray);
    }

    @OnEachDevice
    void closingAnEngineFirstClosesAllThatCameFromIt(String device) throws Exception {
        Engine engine = open(device);
        Matrix bystander = open(device).matrix(1, 1, counting(1));
        Program program = engine.compile("x = x + 1");
        Matrix x = engine.zeros(1, 1, Storage.F64);
        Results results = program.run(Map.of("x", x));
        Bound bound = program.bind(Map.of("x", x), Map.of("x", x));
        Recording recording = engine.capture(bound::launch);
        engine.close();
        assertClosed(() -> engine.compile("1"), () -> engine.zeros(1, 1, Storage.F64), engine::statistics, x::scalar,
                x::share, () -> program.run(Map.of("x", 1)), () -> results.scalar("x"), bound::launch,
                recording::replay);
        for (AutoCloseable object : List.<AutoCloseable>of(program, x, results, bound, recording, engine)) {
            object.close();
        }
        assertEquals(1, bystander.scalar());
    }

    @OnEachDevice
    void tenThousandCyclesLeaveNoHandleAndNoMemory(String device) {
        Engine engine = open(device);
        double[] cells = counting(100);
        for (int round = 0; round < 100; round++) {
            try (Program program = engine.compile("s = sum(X * k)")) {
                for (int k = 0; k < 100; k++) {
                    try (Matrix x = engine.matrix(10, 10, cells);
                            Results results = program.run(Map.of("X", x, "k", k))) {
                        assertEquals(5050.0 * k, results.matrix("s").scalar());
                    }
                }
            }
            assertEquals(0, engine.statistics().openHandles());
            assertEquals(0, engine.statistics().liveBytes());
        }
        engine.releaseMemory();
    }

    @OnEachDevice
    void whatIsForgottenIsFreedAndReported(String device) throws InterruptedException {
        Options options = options(device);
        BlockingQueue<String> reports = new LinkedBlockingQueue<>();
        Logger logger = Logger.getLogger("io.fuselage");
        logger.setFilter(record -> !reports.add(record.getLevel() + " " + record.getMessage()));
        try {
            Engine engine = open(options);
            engine.zeros(1, 1, Storage.F64).close();
            engine.zeros(100, 100, Storage.F64);
            assertTrue(nextReport(reports).startsWith("WARNING freed a forgotten Matrix"));
            assertEquals(0, engine.statistics().liveBytes());

            List<Matrix> kept = new ArrayList<>(List.of(Engine.open(options).matrix(1, 2, counting(2))));
            System.gc();
            assertArrayEquals(counting(2), kept.get(0).toDoubleArray(), "a matrix keeps its forgotten engine");
            kept.remove(0).close();
            assertTrue(nextReport(reports).startsWith("WARNING freed a forgotten Engine"));
        } finally {
            logger.setFilter(null);
        }
    }

    private static String nextReport(BlockingQueue<String> reports) throws InterruptedException {
        String report = null;
        while (report == null) {
            System.gc();
            report = reports.poll(20, TimeUnit.MILLISECONDS);
        }
        return report;
    }

    private static void assertClosed(Executable... calls) {
        for (Executable call : calls) {
            assertFails(IllegalStateException.class, "is closed", call);
        }
    }
}
