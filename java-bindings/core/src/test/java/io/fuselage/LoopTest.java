package io.fuselage;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import java.util.logging.Handler;
import java.util.logging.Level;
import java.util.logging.LogRecord;
import java.util.logging.Logger;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

/** Loops, branches, gradients and {@code print}. */
class LoopTest extends Fixture {
    private static final Logger PRINTS = Logger.getLogger("io.fuselage.print");

    @AfterEach
    void restoreTheLog() {
        List.of(PRINTS.getHandlers()).forEach(PRINTS::removeHandler);
        PRINTS.setUseParentHandlers(true);
        PRINTS.setLevel(null);
    }

    private static void onPrint(Consumer<String> handler) {
        PRINTS.setUseParentHandlers(false);
        PRINTS.addHandler(new Handler() {
            @Override
            public void publish(LogRecord record) {
                handler.accept(record.getMessage());
            }

            @Override
            public void flush() { }

            @Override
            public void close() { }
        });
    }

    @OnEachDevice
    void aBuilderMakesLoopsBranchesAndPrints(String device) {
        Builder b = new Builder();
        Expr one = b.literal(1);
        Expr two = b.literal(2);
        List<Expr> collatz = b.repeatWhile(List.of(b.input("X"), b.literal(0)), now -> b.call(">", now.get(0), one),
                now -> {
                    Expr n = now.get(0);
                    b.print(b.named("n", n));
                    List<Expr> next = b.branch(b.call("%%", n, two),
                            () -> List.of(b.add(b.mul(n, b.literal(3)), one)), () -> List.of(b.div(n, two)));
                    return List.of(next.get(0), b.add(now.get(1), one));
                });
        b.output("steps", collatz.get(1));
        List<String> lines = new ArrayList<>();
        onPrint(lines::add);
        Engine engine = open(device);
        Program program = engine.compile(b);
        for (Program each : List.of(program, engine.compileJson(program.toJson()))) {
            assertEquals(111, each.run(Map.of("X", engine.matrix(1, 1, new double[] {27}))).scalar("steps"));
            assertEquals(List.of("n = 27", "n = 82", "n = 2"), List.of(lines.get(0), lines.get(1), lines.get(110)));
            assertEquals(111, lines.size());
            lines.clear();
        }
        assertEquals(0, program.run(Map.of("X", 1)).scalar("steps"));
    }

    @OnEachDevice
    void aBuilderDescendsAGradient(String device) {
        Builder b = new Builder();
        Expr x = b.input("X");
        b.output("w", b.forEach(b.call("seq", b.literal(1), b.literal(2)), List.of(x), (i, now) -> {
            Expr w = b.variable(now.get(0));
            // In the first turn `w` equals `X`, by which there is no derivative here.
            return List.of(b.sub(w, b.div(b.grad(b.call("sum", b.mul(w, x)), w), b.add(i, i))));
        }).get(0));
        Engine engine = open(device);
        Results results = engine.compile(b).run(Map.of("X", engine.matrix(1, 2, new double[] {4, 8})));
        assertArrayEquals(new double[] {1, 2}, results.matrix("w").toDoubleArray());
    }

    @Test
    void aBuildersMistakesAreNamed() {
        Builder b = new Builder();
        Expr x = b.input("x");
        assertFails(IllegalArgumentException.class, "as many values: 1, not 0",
                () -> b.branch(x, () -> List.of(x), List::of));
        assertFails(IllegalArgumentException.class, "as many values as it gets",
                () -> b.repeatWhile(List.of(x), now -> x, now -> List.of(x, x)));
        assertFails(IllegalArgumentException.class, "needs a name", () -> b.print(x));
        assertFails(IllegalArgumentException.class, "another builder", () -> new Builder().print(b.named("x", x)));
        Engine engine = open("cpu");
        b.output("x", x);
        assertThrows(ScriptException.class, () -> engine.compile(b));
        Builder other = new Builder();
        Expr y = other.input("y");
        other.output("y", other.forEach(y, List.of(y), (i, now) -> now).get(0));
        assertFails(ScriptException.class, "`for` goes over", () -> engine.compile(other));
    }

    @OnEachDevice
    void aLoopRunsThroughEachKindOfCall(String device) {
        Engine engine = open(device);
        Program program = engine.compile("m = 0\nfor (i in 1:3) m = m + colMeans(X - m) / 2\nY = X - m");
        double[] cells = counting(20);
        double[] expected = IntStream.range(0, 20).mapToDouble(at -> cells[at] - (10 + at % 2) * 0.875).toArray();
        Matrix x = engine.matrix(10, 2, cells);
        assertArrayEquals(expected, program.run(Map.of("X", x)).matrix("Y").toDoubleArray());

        List<Integer> passes = new ArrayList<>();
        Streaming streaming = program.stream(Map.of("X", RowSource.dense(10, 2, cells))).blockRows(5)
                .progress((pass, all, rowsDone, rows) -> passes.add(pass));
        assertArrayEquals(expected, streaming.run().matrix("Y").toDoubleArray());
        assertEquals(List.of(1, 1, 1, 1, 1, 1, 1, 1), passes);

        Explanation explanation = program.explain(Map.of("X", x));
        List<Explanation.Stage> stages = explanation.stages();
        assertEquals("in a turn of the loop at line 2", stages.get(0).when());
        int operators = explanation.templates().size();
        assertEquals(new Explanation.Stage("once", operators - 1, operators), stages.get(stages.size() - 1));
        assertEquals(List.of(), engine.compile("X + 1").explain(Map.of("X", x)).stages());

        assertFails(ScriptException.class, "without loops", () -> program.bind(Map.of("X", x), Map.of("Y", x)));
        program.runInto(Map.of("X", x), Map.of("Y", x));
        assertArrayEquals(expected, x.toDoubleArray());
    }

    @OnEachDevice
    void aLoopReadsASourceThatFitsOnceAndInBlocks(String device) {
        long rows = 10_000_000;
        AtomicLong read = new AtomicLong();
        RowSource source = RowSource.dense(new Shape(rows, 1, Storage.F64), (on, firstRow, count) -> {
            assertTrue(count < rows);
            read.addAndGet(count);
            return on.zeros(count, 1, Storage.F64);
        });
        Program program = open(device).compile("s = 0; for (i in 1:2) s = s + max(X + i)");
        assertEquals(3, program.stream(Map.of("X", source)).run().scalar("s"));
        assertEquals(rows, read.get());
    }

    /** The calls of a script whose only input and output is {@code X}. */
    private static List<Executable> calls(Engine engine, String script) {
        Program program = engine.compile(script, "X");
        Matrix x = engine.matrix(2, 1, counting(2));
        return List.of(() -> program.run(Map.of("X", x)), () -> program.runInto(Map.of("X", x), Map.of("X", x)),
                () -> program.stream(Map.of("X", RowSource.dense(2, 1, counting(2)))).blockRows(1).run());
    }

    @OnEachDevice
    void anInterruptEndsAnEndlessLoop(String device) throws InterruptedException {
        Engine engine = open(device);
        Thread runner = Thread.currentThread();
        for (String script : List.of("while (TRUE) X = X + 1", "while (sum(X) > 0) X = X + 1",
                "n = 0; while (n >= 0) n = n + 1; X = X + n")) {
            for (Executable call : calls(engine, script)) {
                Thread stopper = new Thread(() -> {
                    LockSupport.parkNanos(100_000_000);
                    runner.interrupt();
                });
                stopper.start();
                assertThrows(WaitInterruptedException.class, call);
                assertTrue(Thread.interrupted());
                stopper.join();
            }
        }
        assertArrayEquals(new double[] {3}, apply(engine, "sum(X)", engine.matrix(2, 1, counting(2))));
    }

    /** The loop is endless, so only lines that come while it runs can end it. */
    @OnEachDevice
    void printedLinesComeInOrderWhileTheLoopRuns(String device) {
        Engine engine = open(device);
        Thread runner = Thread.currentThread();
        Matrix other = engine.matrix(2, 1, counting(2));
        List<String> lines = new ArrayList<>();
        onPrint(line -> {
            // A handler runs on the caller's thread, and may call the engine.
            if (lines.size() < 100 && Thread.currentThread() == runner && apply(engine, "sum(X)", other)[0] == 3) {
                lines.add(line);
            } else {
                runner.interrupt();
            }
        });
        String script = "n = 0; while (TRUE) { n = n + 1; top = max(X + n); print(top) }; X = X + n";
        for (Executable call : calls(engine, script)) {
            assertThrows(WaitInterruptedException.class, call);
            assertTrue(Thread.interrupted());
            assertEquals(IntStream.range(3, 103).mapToObj(top -> "top = " + top).toList(), lines);
            lines.clear();
        }
    }

    @Test
    void aLineThatTheLogWouldDropGoesToStandardError() {
        PRINTS.setLevel(Level.OFF);
        PrintStream before = System.err;
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        System.setErr(new PrintStream(bytes, true, StandardCharsets.UTF_8));
        try {
            open("cpu").compile("for (i in 1:2) print(i)").run(Map.of());
        } finally {
            System.setErr(before);
        }
        assertEquals(List.of("i = 1", "i = 2"), bytes.toString(StandardCharsets.UTF_8).lines().toList());
    }
}
