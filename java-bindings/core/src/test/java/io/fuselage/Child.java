package io.fuselage;

import java.nio.file.Path;
import java.util.Locale;
import java.util.Map;
import java.util.function.BiFunction;

/** What tests run in another JVM or class loader, with nothing but the library. */
final class Child implements BiFunction<String, Path, String> {
    /** The arguments are a scenario, a device and a cache folder. */
    public static void main(String[] arguments) {
        try (Engine engine = Engine.open(Options.defaults().device(arguments[1]).cacheDir(Path.of(arguments[2])))) {
            System.out.println(switch (arguments[0]) {
                case "scale" -> scale(engine);
                case "locale" -> scale(engine) + " " + Locale.getDefault() + " " + String.format("%.1f", 2.5);
                case "compiles" -> scale(engine) + " compiles " + engine.statistics().compiles();
                case "fatal" -> readPastTheEnd(engine);
                case "forget" -> forget(engine);
                case "full" -> failFromFullStack(engine);
                default -> throw new IllegalArgumentException(arguments[0]);
            });
        } catch (MissingLibraryException missing) {
            System.out.println(missing.getMessage());
        }
    }

    @Override
    public String apply(String device, Path cache) {
        try (Engine engine = Engine.open(Options.defaults().device(device).cacheDir(cache))) {
            try {
                return engine.compile("(").toScript();
            } catch (ScriptException ofThisLoader) {
                return scale(engine);
            }
        }
    }

    private static String scale(Engine engine) {
        try (Program program = engine.compile("R = X * 2.5");
                Matrix x = engine.matrix(1, 1, new double[] {2});
                Results results = program.run(Map.of("X", x))) {
            return "R = " + results.scalar("R");
        }
    }

    private static String readPastTheEnd(Engine engine) {
        try (Matrix small = engine.zeros(1, 1, Storage.F64);
                Matrix lie = engine.unsafeBorrow(Borrowed.at(small.address(), new Shape(1L << 30, 8, Storage.F64)));
                Program program = engine.compile("sum(X)");
                Results results = program.run(Map.of("X", lie))) {
            return "no fault: " + results.scalar("result");
        } catch (FatalDeviceException fatal) {
            try (Engine cpu = Engine.open(Options.defaults().device("cpu"))) {
                return "fatal, then " + scale(cpu);
            }
        }
    }

    /** The first exception of a JVM, from the deepest frame that can reach the native library. */
    private static String failFromFullStack(Engine engine) {
        Matrix closed = engine.zeros(1, 1, Storage.F64);
        closed.rows();
        closed.close();
        try {
            return "no exception: " + rowsFromFullStack(closed);
        } catch (RuntimeException expected) {
            return expected.getMessage();
        }
    }

    private static long rowsFromFullStack(Matrix matrix) {
        try {
            return rowsFromFullStack(matrix);
        } catch (StackOverflowError full) {
            return matrix.rows();
        }
    }

    private static String forget(Engine engine) {
        engine.zeros(1, 1, Storage.F64);
        while (engine.statistics().openHandles() > 0) {
            System.gc();
        }
        // The cleaner has one thread, so it has reported the first matrix once it has freed a second.
        engine.zeros(1, 1, Storage.F64);
        while (engine.statistics().openHandles() > 0) {
            System.gc();
        }
        return "freed";
    }
}
