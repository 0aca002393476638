package io.fuselage;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** The ways to make a program and to run it. */
class ProgramTest extends Fixture {
    @OnEachDevice
    void aScriptRunsOnAMatrixAndANumber(String device) {
        try (Engine engine = Engine.open(options(device));
                Program program = engine.compile("s = sum(X * k)");
                Matrix x = engine.matrix(2, 2, new double[] {1, 2, 3, 4});
                Results results = program.run(Map.of("X", x, "k", 2.0))) {
            assertEquals(20, results.scalar("s"));
            assertEquals(List.of("X", "k"), program.inputs());
            assertEquals(List.of("s"), program.outputs());
            assertTrue(engine.device().startsWith(device));
            assertEquals(device.equals("cuda"), engine.arch().isPresent());
            assertEquals(device.equals("cuda"), engine.stream() != 0);
            assertTrue(engine.fallbackReason().isEmpty());
        }
    }

    @OnEachDevice
    void thePrecisionIsThatOfArithmeticAndResults(String device) {
        Engine engine = open(options(device).precision(Precision.F32));
        Matrix third = engine.compile("a / b").run(Map.of("a", 1, "b", 3L)).matrix("result");
        assertEquals(Precision.F32, engine.precision());
        assertEquals(Storage.F32, third.storage());
        assertEquals(1f / 3, third.scalar());
    }

    @OnEachDevice
    void resultsFeedTheNextCallWithoutATransferOrACompile(String device) {
        Engine engine = open(device);
        Program step = engine.compile("x = x + k");
        Matrix x = engine.matrix(3, 1, counting(3));
        long compiles = 0;
        for (int k = 1; k <= 100; k++) {
            try (Matrix old = x; Results results = step.run(Map.of("x", old, "k", k))) {
                assertSame(results.matrix("x"), results.matrix("x"));
                x = results.matrix("x").share();
            }
            compiles = k == 1 ? engine.statistics().compiles() : compiles;
        }
        step.close();
        Statistics totals = engine.statistics();
        assertEquals(List.of(1L, compiles, 100L, 1L, 24L, 0L, 1L), List.of(totals.plans(), totals.compiles(),
                totals.launches(), totals.uploads(), totals.uploadBytes(), totals.downloads(), totals.openHandles()));
        assertArrayEquals(new double[] {5051, 5052, 5053}, x.toDoubleArray());
        assertEquals(24, engine.statistics().downloadBytes());
    }

    @OnEachDevice
    void outputsAreChosenAndInputsOfDroppedCodeAreIgnored(String device) {
        Program program = open(device).compile("a = x + 1; b = a * 2; c = y", "b", "a");
        assertEquals(List.of("b", "a"), program.outputs());
        Results results = program.run(Map.of("x", 1, "y", 0));
        assertEquals(List.of(2.0, 4.0), List.of(results.scalar("a"), results.scalar("b")));
    }

    @OnEachDevice
    void aBuilderItsScriptAndItsJsonRunAlike(String device) {
        Engine engine = open(device);
        String odd = "prix unitaire \u20ac \ud83d\ude80";
        Builder b = new Builder();
        Expr x = b.input(odd);
        Expr gram = b.matmul(b.t(x), x);
        b.output("R", b.div(b.sub(b.add(gram, b.literal(-0.5)), b.call("max", x)), b.mul(b.literal(2), b.literal(1))));
        Program built = engine.compile(b);
        Map<String, ?> inputs = Map.of(odd, engine.matrix(2, 2, counting(4)));
        for (Program program : List.of(built, engine.compile(built.toScript()), engine.compileJson(built.toJson()))) {
            assertArrayEquals(new double[] {2.75, 4.75, 4.75, 7.75}, program.run(inputs).matrix("R").toDoubleArray());
        }
    }

    @Test
    void thousandsOfInputsRun() {
        Builder b = new Builder();
        Map<String, Integer> inputs = new HashMap<>();
        Expr total = b.literal(0);
        for (int input = 1; input <= 5000; input++) {
            total = b.add(total, b.input("x" + input));
            inputs.put("x" + input, input);
        }
        b.output("total", total);
        assertEquals(5000 * 5001 / 2, open("cpu").compile(b).run(inputs).scalar("total"));
    }

    @OnEachDevice
    void aProgramRunsIntoTheCallersMatrixAndInPlace(String device) {
        Engine engine = open(device);
        Matrix x = engine.matrix(2, 2, counting(4));
        Matrix target = engine.zeros(2, 2, Storage.F64);
        Program increment = engine.compile("R = X + 1");
        increment.runInto(Map.of("X", x), Map.of("R", target));
        increment.runInto(Map.of("X", target), Map.of("R", target));
        assertArrayEquals(new double[] {3, 4, 5, 6}, target.toDoubleArray());
        assertFails(IllegalArgumentException.class, "overlaps",
                () -> increment.runInto(Map.of("X", x), Map.of("R", x.transposed())));
        assertFails(ShapeException.class, "2 x 2",
                () -> increment.runInto(Map.of("X", x), Map.of("R", engine.zeros(1, 4, Storage.F64))));
    }

    @OnEachDevice
    void aBoundProgramTakesNewNumbersAndIsRecorded(String device) {
        Engine engine = open(device);
        Matrix x = engine.zeros(1, 1, Storage.F64);
        Bound add = engine.compile("x = x + k").bind(Map.of("x", x, "k", 1), Map.of("x", x));
        add.launch();
        add.set("k", 10);
        Recording twice = engine.capture(() -> {
            add.launch();
            add.launch();
        });
        assertEquals(1, x.scalar());
        add.close();
        assertTrue(engine.time(twice::replay).compareTo(Duration.ZERO) > 0);
        twice.replay();
        assertEquals(41, x.scalar());
    }

    @OnEachDevice
    void whatACallbackThrowsReachesTheCallerAndEndsTheCapture(String device) {
        Engine engine = open(device);
        Matrix x = engine.matrix(1, 1, counting(1));
        ArithmeticException own = new ArithmeticException();
        Runnable failing = () -> {
            throw own;
        };
        assertSame(own, assertThrows(ArithmeticException.class, () -> engine.capture(failing)));
        assertSame(own, assertThrows(ArithmeticException.class, () -> engine.time(failing)));
        assertFails(IllegalArgumentException.class, "cannot be captured", () -> engine.capture(x::scalar));
        assertEquals(1, x.scalar());
        assertThrows(IllegalStateException.class, () -> engine.capture(engine::close));
    }

    @OnEachDevice
    void aPlanIsExplainedForMatricesOrShapes(String device) {
        Engine engine = open(device);
        Program program = engine.compile("s = sum(X * Y * k)");
        Matrix x = engine.zeros(1000, 10, Storage.F64);
        Explanation plan = program.explain(Map.of("X", x, "Y", new Shape(1000, 10, Storage.F32), "k", 2));
        assertEquals(List.of("cell"), plan.templates());
        assertEquals(1000 * 10 * (8 + 4) + 8, plan.movedBytes());
        assertTrue(plan.unfusedBytes() > plan.movedBytes());
        assertTrue(plan.toString().contains("1 operator moves"));
        assertTrue(plan.toJson().contains("\"moved_bytes\""));
        assertTrue(plan.toGraphviz().startsWith("digraph"));
        assertEquals(List.of(3L * 1000 * 10), plan.operatorFlops());
        assertEquals(3 * 1000 * 10, plan.flops());
        assertEquals(plan.movedBytes(), plan.peakBytes());
        assertEquals(List.of(), plan.rewrites());
        assertEquals(List.of(), plan.notes());
        assertEquals(0, engine.statistics().launches());
    }

    @OnEachDevice
    void aPreparedProgramRunsWithoutPlanning(String device) {
        Engine engine = open(device);
        Program program = engine.compile("s = sum(X + k)");
        program.prepare(Map.of("X", new Shape(1000, 10, Storage.F64), "k", 1));
        Statistics prepared = engine.statistics();
        assertEquals(List.of(1L, 0L), List.of(prepared.plans(), prepared.launches()));
        assertEquals(20_000, program.run(Map.of("X", engine.zeros(1000, 10, Storage.F64), "k", 2)).scalar("s"));
        assertEquals(1, engine.statistics().plans());
        assertEquals(prepared.compiles(), engine.statistics().compiles());

        Program loop = engine.compile("for (i in 1:3) x = x + i");
        String refusal = assertThrows(FuselageException.class, () -> loop.prepare(Map.of("x", 1))).getMessage();
        assertTrue(refusal.contains("loop"), refusal);
    }

    @OnEachDevice
    void aChainIsRegroupedUnlessTheOptionForbidsIt(String device) {
        Shape tall = new Shape(100_000, 2, Storage.F64);
        for (Regroup regroup : Regroup.values()) {
            Program chain = open(options(device).regroup(regroup)).compile("U %*% t(V) %*% x");
            Explanation plan = chain.explain(Map.of("U", tall, "V", tall, "x", new Shape(100_000, 1, Storage.F64)));
            boolean asWritten = regroup == Regroup.NEVER;
            assertEquals(asWritten ? 0 : 1, plan.rewrites().size(), plan.toString());
            assertEquals(asWritten, plan.flops() > 1e10, plan.toString());
            assertEquals(asWritten, !plan.notes().isEmpty(), plan.toString());
            assertEquals(plan.templates().size(), plan.operatorFlops().size());
            assertEquals(plan.flops(), plan.operatorFlops().stream().mapToLong(Long::longValue).sum());
        }
    }

    /** As written, the first cell is Inf + 0 * Inf. Regrouped, it is Inf times a positive sum. */
    @OnEachDevice
    void onlyAnUncheckedRegroupingMovesANan(String device) {
        int rows = 4000;
        double[] cells = counting(rows);
        cells[0] = Double.POSITIVE_INFINITY;
        for (Regroup regroup : Regroup.values()) {
            Engine engine = open(options(device).regroup(regroup));
            double[] result = apply(engine, "x = seq(0, nrow(X) - 1); result = X %*% t(x) %*% x",
                    engine.matrix(rows, 1, cells));
            assertEquals(regroup == Regroup.ALWAYS ? Double.POSITIVE_INFINITY : Double.NaN, result[0]);
            assertEquals(2.0 * (rows - 1) * rows * (2 * rows - 1) / 6, result[1]);
        }
    }
}
