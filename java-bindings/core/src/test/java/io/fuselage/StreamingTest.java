package io.fuselage;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.DoubleBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CancellationException;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** Scripts that run in blocks of rows. */
class StreamingTest extends Fixture {
    private static final Shape SMALL = new Shape(100, 2, Storage.F64);
    private static final RowSource.Reader ZEROS = (engine, first, rows) -> engine.zeros(rows, 2, Storage.F64);

    @OnEachDevice
    void aScriptThatDoesNotFitSaysHowToStreamAndStreams(String device) {
        Engine engine = open(options(device).memoryLimit(2 << 20));
        int rows = 100_000;
        double[] cells = counting(4 * rows);
        assertFails(OutOfMemoryException.class, "Program.stream", () -> engine.matrix(rows, 4, cells));
        Program program = engine.compile("Z = X - colMeans(X) + v; s = sum(X * k)");
        Matrix v = engine.matrix(1, 4, counting(4));
        Streaming call = program.stream(Map.of("X", RowSource.dense(rows, 4, cells), "k", 2, "v", v));
        assertFails(LimitException.class, "needs a whole value (100000 x 4", call::run);

        DoubleBuffer z = DoubleBuffer.allocate(cells.length);
        List<String> reports = new ArrayList<>();
        Thread caller = Thread.currentThread();
        try (Results results = call
                .sink("Z", (block, first) -> {
                    assertSame(caller, Thread.currentThread());
                    assertEquals(z.position(), 4 * first);
                    z.put(block.toDoubleArray());
                })
                .progress((pass, passes, done, all) -> reports.add(pass + "/" + passes + " " + done + "/" + all))
                .run()) {
            assertEquals(4.0 * rows * (4 * rows + 1), results.scalar("s"));
            assertFails(IllegalArgumentException.class, "sink", () -> results.matrix("Z"));
        }
        double[] centred = IntStream.range(0, cells.length).mapToDouble(at -> at - 2 * rows + 3).toArray();
        assertArrayEquals(centred, z.array(), 1e-6);
        assertTrue(reports.size() > 4);
        assertEquals("2/2 100000/100000", reports.get(reports.size() - 1));
        assertEquals(2, engine.statistics().openHandles());
    }

    @OnEachDevice
    void aResultThatDoesNotFitLeavesInBlocks(String device) {
        Engine engine = open(options(device).memoryLimit(2 << 20));
        Program program = engine.compile("P = x * w");
        Map<String, Matrix> inputs = Map.of("x", engine.matrix(1000, 1, counting(1000)),
                "w", engine.matrix(1, 400, counting(400)));
        assertFails(OutOfMemoryException.class, "Program.stream", () -> program.run(inputs));
        double[] sum = {0};
        program.stream(inputs).sink("P", (block, first) -> sum[0] += apply(engine, "sum(X)", block)[0]).run().close();
        assertEquals(500_500.0 * 80_200, sum[0]);
    }

    @OnEachDevice
    void sparseRowsComeAndGoInBlocksThatAreShorterWhereCrowded(String device) {
        Engine engine = open(device);
        // Row 2 has all 40 columns, and each other row only column 1.
        int[] starts = IntStream.rangeClosed(0, 50).map(row -> row > 2 ? row + 39 : row).toArray();
        int[] columns = IntStream.range(0, 89).map(at -> at >= 2 && at < 42 ? at - 2 : 1).toArray();
        Program program = engine.compile("B = A * 2; g = t(A) %*% y");
        float[] y = new float[50];
        y[2] = 3;
        Results whole = program.run(Map.of("y", engine.matrix(50, 1, y),
                "A", engine.matrix(SparsePattern.csr(50, 40, starts, columns), counting(89))));

        DoubleBuffer values = DoubleBuffer.allocate(89);
        List<Long> heights = new ArrayList<>();
        Map<String, RowSource> sources = Map.of("y", RowSource.dense(50, 1, y),
                "A", RowSource.sparse(50, 40, starts, columns, counting(89)));
        Results streamed = program.stream(sources).blockRows(10).sink("B", (block, first) -> {
            values.put(block.toCsr().values());
            heights.add(block.rows());
        }).run();
        assertArrayEquals(whole.matrix("g").toDoubleArray(), streamed.matrix("g").toDoubleArray());
        assertArrayEquals(whole.matrix("B").toCsr().values(), values.array());
        assertTrue(heights.get(0) < 10 && heights.contains(10L), heights.toString());
        assertEquals(program.explain(sources).templates(), program.explain(Map.of("y", new Shape(50, 1, Storage.F32),
                "A", new SparseShape(new Shape(50, 40, Storage.F64), 89))).templates());
    }

    @Test
    void aReaderIsNotAskedForMoreThanAHeapHoldsEvenIfTheEngineHasRoom() {
        RowSource large = RowSource.dense(new Shape(1 << 20, 32, Storage.F64), (engine, first, rows) -> {
            assertTrue(rows * 32 * Double.BYTES <= 64 << 20);
            throw new CancellationException();
        });
        assertThrows(CancellationException.class, open("cpu").compile("sum(X)").stream(Map.of("X", large))::run);
    }

    @OnEachDevice
    void whatACallbackThrowsComesBackAndLeavesNothingOpen(String device) {
        Engine engine = open(device);
        Program program = engine.compile("Z = X - sum(X)");
        Error thrown = new LinkageError("mine");
        int[] callsLeft = {0};
        Runnable trap = () -> {
            if (--callsLeft[0] == 0) {
                throw thrown;
            }
        };
        RowSource source = RowSource.sparse(new SparseShape(SMALL, 0), row -> {
            trap.run();
            return 0;
        }, (on, first, rows) -> {
            trap.run();
            return on.matrix(SparsePattern.csr(rows, 2, new int[(int) rows + 1], new int[0]), new double[0]);
        });
        Streaming call = program.stream(Map.of("X", source)).blockRows(50)
                .sink("Z", (block, first) -> trap.run()).progress((pass, passes, done, rows) -> trap.run());
        call.run().close();
        for (int calls = -callsLeft[0]; calls > 0; calls--) {
            callsLeft[0] = calls;
            assertSame(thrown, assertThrows(Error.class, call::run));
            assertEquals(0, callsLeft[0]);
            assertEquals(1, engine.statistics().openHandles());
            assertEquals(0, engine.statistics().liveBytes());
        }
    }

    @OnEachDevice
    void anInterruptOrAClosedEngineEndsARun(String device) {
        Engine engine = open(device);
        RowSource endless = RowSource.dense(new Shape(1L << 40, 2, Storage.F64), ZEROS);
        Streaming call = engine.compile("sum(X)").stream(Map.of("X", endless)).blockRows(10);
        assertThrows(WaitInterruptedException.class,
                call.progress((pass, passes, done, rows) -> Thread.currentThread().interrupt())::run);
        assertTrue(Thread.interrupted());
        assertFails(IllegalArgumentException.class, "captured", () -> engine.capture(call::run));
        assertFails(IllegalStateException.class, "closed",
                call.progress((pass, passes, done, rows) -> engine.close())::run);
    }

    @OnEachDevice
    void theDeepestScriptStreams(String device) {
        Program program = open(device).compile("sum(" + "abs(".repeat(254) + "X" + " - 1)".repeat(254) + ")");
        RowSource x = RowSource.dense(2, 1, new double[] {1000, 2000});
        assertEquals(3000 - 2 * 254, program.stream(Map.of("X", x)).blockRows(1).run().scalar("result"));
    }

    @Test
    void mistakesAreNamed() {
        Engine engine = open("cpu");
        Program program = engine.compile("s = sum(X)");
        Matrix closed = engine.zeros(100, 2, Storage.F64);
        closed.close();
        Map<String, RowSource.Reader> readers = Map.of(
                "`X` returned null", (on, first, rows) -> null,
                "`X` returned a matrix of another engine", (on, first, rows) -> ZEROS.read(open("cpu"), first, rows),
                "the block of `X` is closed", (on, first, rows) -> closed,
                "the source of `X` gave", (on, first, rows) -> ZEROS.read(on, first, rows + 1));
        readers.forEach((words, reader) -> assertFails(RuntimeException.class, words,
                program.stream(Map.of("X", RowSource.dense(SMALL, reader)))::run));
        assertFails(ShapeException.class, "cannot be -1",
                program.stream(Map.of("X", RowSource.dense(new Shape(-1, 2, Storage.F64), ZEROS)))::run);
        assertFails(ShapeException.class, "3 cells", () -> RowSource.dense(2, 2, new double[3]));
        assertFails(IllegalArgumentException.class, "rising",
                () -> RowSource.sparse(2, 2, new int[] {0, 2, 1}, new int[1], new double[1]));
        assertFails(IllegalArgumentException.class, "must be a RowSource", () -> program.stream(Map.of("X", SMALL)));

        Streaming call = program.stream(Map.of("X", RowSource.dense(0, 2, new double[0])));
        assertEquals(0, call.blockRows(1).run().scalar("s"));
        assertFails(IllegalArgumentException.class, "one row", () -> call.blockRows(0));
        assertFails(IllegalArgumentException.class, "no output `t`", () -> call.sink("t", (block, first) -> {}));
        assertFails(IllegalArgumentException.class, "two sinks",
                () -> call.sink("s", (block, first) -> {}).sink("s", (block, first) -> {}));
    }
}
