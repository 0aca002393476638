package io.fuselage;

import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Assumptions;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.api.io.TempDir;

/** What all tests share: engines that are closed after each, skips that say why, and the JNI checker's verdict. */
@Timeout(300)
abstract class Fixture {
    private static final Pattern JNI_WARNING =
            Pattern.compile("(?im)^.*(in native method|WARNING: JNI|Warning: Calling other JNI|handler modified).*$");
    private static final String LOG_FLAG = "-XX:LogFile=";
    private static final Set<String> SKIPS = ConcurrentHashMap.newKeySet();

    @TempDir
    static Path cache;
    private static String gpuProblem;

    private final List<Engine> engines = new ArrayList<>();

    @AfterEach
    void closeEnginesAndHearTheJniChecker() throws IOException {
        engines.forEach(Engine::close);
        List<String> flags = ManagementFactory.getRuntimeMXBean().getInputArguments();
        String log = flags.stream().filter(flag -> flag.startsWith(LOG_FLAG)).findAny().orElse(null);
        assertTrue(flags.contains("-Xcheck:jni") && log != null, "the tests need the JVM flags that pom.xml has");
        assertNoJniWarning(Files.readString(Path.of(log.substring(LOG_FLAG.length())), StandardCharsets.ISO_8859_1));
    }

    static void assertNoJniWarning(String output) {
        var warning = JNI_WARNING.matcher(output);
        assertFalse(warning.find(), warning::group);
    }

    static void skip(String why) {
        if (SKIPS.add(why)) {
            System.err.println("skipped: " + why);
        }
        Assumptions.abort(why);
    }

    static void skipGpuTest(String why) {
        assertFalse("1".equals(System.getenv("FUSELAGE_REQUIRE_GPU")), "FUSELAGE_REQUIRE_GPU is set, but " + why);
        skip("tests on the GPU, since " + why);
    }

    /** Skips the test if the device is not there. */
    static Options options(String device) {
        Options options = Options.defaults().device(device).cacheDir(cache);
        if (!device.equals("cpu")) {
            if (gpuProblem == null) {
                try {
                    Engine.open(options).close();
                    gpuProblem = "";
                } catch (MissingLibraryException missing) {
                    gpuProblem = missing.getMessage();
                }
            }
            if (!gpuProblem.isEmpty()) {
                skipGpuTest(gpuProblem);
            }
        }
        return options;
    }

    Engine open(String device) {
        return open(options(device));
    }

    /** An engine that is closed after the test, with all that the test left open. */
    Engine open(Options options) {
        Engine engine = Engine.open(options);
        engines.add(engine);
        return engine;
    }

    /** 1, 2, 3 and so on. */
    static double[] counting(int count) {
        return IntStream.rangeClosed(1, count).asDoubleStream().toArray();
    }

    /** The cells of an expression in {@code X}. */
    static double[] apply(Engine engine, String expression, Matrix x) {
        try (Program program = engine.compile(expression); Results results = program.run(Map.of("X", x))) {
            return results.matrix("result").toDoubleArray();
        }
    }

    static void assertFails(Class<? extends RuntimeException> type, String words, Executable call) {
        String message = assertThrows(type, call).getMessage();
        assertTrue(message.contains(words), message);
    }
}
