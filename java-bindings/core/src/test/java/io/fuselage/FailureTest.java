package io.fuselage;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.api.io.TempDir;

/** Each mistake is an exception of its own type that names the cause. */
class FailureTest extends Fixture {
    @TempDir
    Path folder;

    @Test
    void aWrongProgramIsAScriptException() {
        Engine engine = open("cpu");
        assertFails(ScriptException.class, "line 2, column 5", () -> engine.compile("a = 1\nb = summ(a)"));
        assertFails(ScriptException.class, "`c`", () -> engine.compile("a = 1", "c"));
        assertThrows(ScriptException.class, () -> engine.compile("a = \0 \ud800"));
        assertThrows(ScriptException.class, () -> engine.compileJson("{}"));
        assertThrows(LimitException.class, () -> engine.compile("(".repeat(100_000) + "1" + ")".repeat(100_000)));

        Builder b = new Builder();
        assertThrows(ScriptException.class, () -> engine.compile(b));
        b.output("R", b.call("rowSum", b.input("X")));
        assertFails(ScriptException.class, "rowSums", () -> engine.compile(b));
        assertFails(IllegalArgumentException.class, "another builder", () -> b.t(new Builder().literal(1)));
    }

    @OnEachDevice
    void wrongInputsAreNamed(String device) {
        Engine engine = open(device);
        Program program = engine.compile("R = X %*% Y");
        Matrix x = engine.zeros(2, 3, Storage.F64);
        Matrix foreign = open("cpu").zeros(3, 2, Storage.F64);
        assertFails(ShapeException.class, "2 x 3", () -> program.run(Map.of("X", x, "Y", x)));
        Map<String, Map<String, ?>> mistakes = Map.of(
                "no value is given for the input `Y`", Map.of("X", x),
                "no input `y`; it has X, Y", Map.of("X", x, "y", x),
                "no input `Z`", Map.of("X", x, "Y", x, "Z", 1),
                "`Y` must be a Matrix or a Number, not a double[]", Map.of("X", x, "Y", new double[1]),
                "`Y` belongs to another engine", Map.of("X", x, "Y", foreign));
        mistakes.forEach((words, inputs) ->
                assertFails(IllegalArgumentException.class, words, () -> program.run(inputs)));
        Results results = program.run(Map.of("X", 2, "Y", 3));
        assertFails(IllegalArgumentException.class, "no output `S`", () -> results.scalar("S"));
    }

    @Test
    void wrongOptionsAreNamed() {
        Options cpu = options("cpu");
        assertFails(IllegalArgumentException.class, "not a device", () -> Engine.open(cpu.device("tpu")));
        assertFails(IllegalArgumentException.class, "thread count", () -> Engine.open(cpu.threads(0)));
        assertFails(IllegalArgumentException.class, "memoryLimit", () -> Engine.open(cpu.memoryLimit(-1)));
        assertFails(IllegalArgumentException.class, "cacheLimit", () -> Engine.open(cpu.cacheLimit(-1)));
        boolean hasGpu = open(cpu.device("auto")).arch().isPresent();
        assertFails(hasGpu ? IllegalArgumentException.class : MissingLibraryException.class,
                hasGpu ? "no device cuda:4096" : "To fix it", () -> Engine.open(cpu.device("cuda:4096")));
        assertTrue(open(cpu.threads(3)).deviceName().contains("threads: 3"));
    }

    @Test
    void nullIsRefusedInJava() {
        Engine engine = open("cpu");
        Matrix x = engine.zeros(1, 1, Storage.F64);
        Program program = engine.compile("R = X");
        Bound bound = program.bind(Map.of("X", 1), Map.of("R", x));
        List<Executable> calls = List.of(() -> Engine.open(null), () -> Options.defaults().device(null),
                () -> engine.compile((String) null), () -> engine.compile("1", (String) null),
                () -> engine.compileJson(null), () -> engine.matrix(1, 1, (double[]) null),
                () -> engine.zeros(1, 1, null), () -> engine.capture(null), () -> engine.time(null),
                () -> engine.unsafeBorrow(null), () -> program.run(null), () -> x.copyFrom(null),
                () -> x.readRows(0, (float[]) null), () -> bound.set(null, 1), () -> new Builder().input(null));
        calls.forEach(call -> assertThrows(NullPointerException.class, call));
    }

    @OnEachDevice
    void aBrokenTemplateIsACompileException(String device) throws IOException {
        Options options = options(device).templates(folder);
        Files.writeString(folder.resolve("cell.cu"), "{% if");
        assertFails(CompileException.class, "cell.cu", () -> Engine.open(options));
    }

    @OnEachDevice
    void runningOutOfMemoryLeavesTheEngineUsable(String device) {
        Engine engine = open(options(device).memoryLimit(16 << 20));
        Matrix column = engine.matrix(4096, 1, counting(4096));
        assertFails(OutOfMemoryException.class, "4096 x 4096", () -> apply(engine, "X + t(X)", column));
        assertThrows(OutOfMemoryException.class, () -> engine.matrix(4096, 1024, new double[4096 * 1024]));
        assertArrayEquals(new double[] {4096}, apply(engine, "max(X)", column));
        column.close();
        assertEquals(0, engine.statistics().liveBytes());

        Engine unlimited = open(device);
        assertThrows(OutOfMemoryException.class, () -> unlimited.zeros(1L << 25, 1L << 25, Storage.F64));
        assertEquals(0, unlimited.zeros(1, 1, Storage.F64).scalar());
    }

    @Test
    void theDiagnosisNamesTheCommandAndTheSettingForNvrtc() {
        String diagnosis = Engine.diagnose(options("cpu").cudaPath(folder));
        assertTrue(diagnosis.contains("pip install nvidia-cuda-nvrtc") && diagnosis.contains("FUSELAGE_CUDA_PATH"),
                diagnosis);
    }

    /** The JNI checker would also notice if NVRTC replaced the JVM's signal handlers. */
    @Test
    void nvrtcCompilesInsideTheJvm() {
        String diagnosis = Engine.diagnose(options("cpu"));
        if (diagnosis.contains("missing  NVRTC") && !"1".equals(System.getenv("FUSELAGE_REQUIRE_NVRTC"))) {
            skip("the trial compile, since NVRTC was not found");
        }
        // That check passes once a kernel has compiled.
        assertTrue(diagnosis.contains("ok       builtins"), diagnosis);
    }

    @Test
    void aDriverWithoutNvrtcNamesTheCommandAndTheSetting() {
        Options without = options("cuda").cudaPath(folder);
        for (String remedy : List.of("pip install nvidia-cuda-nvrtc", "FUSELAGE_CUDA_PATH")) {
            assertFails(MissingLibraryException.class, remedy, () -> Engine.open(without));
            assertTrue(open(without.device("auto")).fallbackReason().orElseThrow().contains(remedy));
        }
    }

    @Test
    void aPanicIsAnException() {
        Engine engine = open("cpu");
        // No builder makes a step without code.
        assertFails(FuselageException.class, "internal error",
                () -> engine.nativeCompileSteps(engine.id, new String[] {"x"}, new long[0]));
        assertEquals(2, engine.compile("1 + 1").run(Map.of()).scalar("result"));
    }

    @OnEachDevice
    void theDeepestScriptRunsFromANearlyFullStack(String device) throws Exception {
        Engine engine = open(device);
        String script = "abs(".repeat(255) + "x" + " - 1)".repeat(255);
        engine.compile("x").run(Map.of("x", 1)).scalar("result");
        FutureTask<Results> task = new FutureTask<>(() -> fromFullStack(engine, script));
        new Thread(null, task, "small stack", 256 << 10).start();
        assertEquals(745, task.get().scalar("result"));
    }

    /** Fills the stack, and runs the script from the deepest frame in which Java lets it. */
    private static Results fromFullStack(Engine engine, String script) {
        try {
            return fromFullStack(engine, script);
        } catch (StackOverflowError full) {
            return engine.compile(script).run(Map.of("x", 1000));
        }
    }
}
