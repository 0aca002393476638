package io.fuselage.benchmark;

import io.fuselage.Engine;
import io.fuselage.Matrix;
import io.fuselage.Options;
import io.fuselage.Precision;
import io.fuselage.Program;
import io.fuselage.Results;
import java.io.IOException;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.function.Supplier;
import org.json.JSONArray;
import org.json.JSONObject;

/**
 * Times from Java what {@code fuselage bench} has timed from Rust, and prints both.
 *
 * <p>The arguments are a suite and then reports of {@code fuselage bench --json} on it, with or without
 * {@code --latency}. The workloads and types are those that the reports have. Transfers are always timed.
 */
final class Benchmark {
    private static final int CALLS = 50;
    private static final int SMALL_CALLS = 2000;
    /** Enough for the JVM to compile the path of a call. */
    private static final int WARM_UP_CALLS = 50_000;
    private static final int SMALL_VALUES = 1000;
    private static final int TRANSFER_CELLS = 125_000_000;
    /** Inputs repeat windows of this many random cells, which is much faster than drawing them all. */
    private static final int BLOCK_CELLS = 1 << 23;

    private final double[] doubles = new SplittableRandom(0).doubles(2L * BLOCK_CELLS, 0.5, 1.5).toArray();
    private final float[] floats = new float[doubles.length];
    private final SplittableRandom windows = new SplittableRandom(1);

    private Benchmark() {
        for (int cell = 0; cell < floats.length; cell++) {
            floats[cell] = (float) doubles[cell];
        }
    }

    public static void main(String[] arguments) throws IOException {
        if (arguments.length == 0) {
            System.err.println("usage: Benchmark SUITE.json [REPORT.json]...");
            System.exit(2);
        }
        JSONObject suite = read(arguments[0]);
        Benchmark benchmark = new Benchmark();
        // This engine keeps the device open while each measurement has one of its own.
        try (Engine engine = Engine.open()) {
            System.out.println(engine.deviceName());
            for (String file : List.of(arguments).subList(1, arguments.length)) {
                JSONObject report = read(file);
                if (!report.getString("card").equals(engine.deviceName())) {
                    throw new IllegalArgumentException(file + " was made on " + report.getString("card"));
                }
                if (report.has("ms")) {
                    benchmark.smallCall(report);
                } else {
                    benchmark.workloads(suite, report);
                }
            }
            transfers(engine);
        }
    }

    private static JSONObject read(String file) throws IOException {
        return new JSONObject(Files.readString(Path.of(file)));
    }

    private static void show(String format, Object... values) {
        System.out.println(String.format(Locale.ROOT, format, values));
    }

    /** An engine in the type of a report's row. */
    private static Engine open(JSONObject row) {
        return Engine.open(
                Options.defaults().precision(Precision.valueOf(row.getString("dtype").toUpperCase(Locale.ROOT))));
    }

    private void workloads(JSONObject suite, JSONObject report) {
        Map<String, JSONObject> dense = new HashMap<>();
        suite.getJSONArray("dense").forEach(entry -> {
            JSONObject workload = (JSONObject) entry;
            dense.put(workload.getString("name"), workload);
        });
        show("%-25s%10s%10s%8s", "workload", "Java ms", "Rust ms", "ratio");
        for (Object entry : report.getJSONArray("rows")) {
            JSONObject row = (JSONObject) entry;
            String name = row.getString("name");
            if (dense.containsKey(name)) {
                try (Engine engine = open(row)) {
                    double java = workloadMs(engine, dense.get(name));
                    double rust = row.getJSONObject("ms").getDouble("fuselage");
                    show("%-25s%10.4f%10.4f%8.3f", name + " " + row.getString("dtype"), java, rust, java / rust);
                }
            }
        }
    }

    /** Leaves the program and the inputs for the engine to close. */
    private double workloadMs(Engine engine, JSONObject workload) {
        String[] outputs = workload.optJSONArray("outputs", new JSONArray()).toList().toArray(String[]::new);
        Program program = engine.compile(workload.getString("script"), outputs);
        Map<String, Object> inputs = new HashMap<>();
        for (String name : program.inputs()) {
            Object given = workload.getJSONObject("inputs").get(name);
            inputs.put(name,
                    given instanceof JSONArray shape ? random(engine, shape.getLong(0), shape.getInt(1)) : given);
        }
        return Timing.perCallMs(engine, CALLS, () -> program.run(inputs));
    }

    private void smallCall(JSONObject report) {
        JSONObject first = report.getJSONArray("rows").getJSONObject(0);
        try (Engine engine = open(first);
                Program program = engine.compile("sum(x * x + 1)");
                Matrix x = random(engine, SMALL_VALUES, 1)) {
            Supplier<Results> call = () -> program.run(Map.of("x", x));
            Supplier<Results> callAndRead = () -> {
                Results results = call.get();
                results.scalar("result");
                return results;
            };
            show("%-25s%10s%10s%8s", SMALL_VALUES + " values in " + first.get("dtype"), "Java us", "Rust us", "added");
            for (var variant : List.of(Map.entry("call", call), Map.entry("call and read", callAndRead))) {
                for (int done = 0; done < WARM_UP_CALLS; done += SMALL_CALLS) {
                    Timing.batchMs(engine, SMALL_CALLS, variant.getValue());
                }
                double java = 1e3 * Timing.perCallMs(engine, SMALL_CALLS, variant.getValue());
                double rust = 1e3 * report.getJSONObject("ms").getDouble("fuselage " + variant.getKey());
                show("%-25s%10.2f%10.2f%8.2f", variant.getKey(), java, rust, java - rust);
            }
        }
    }

    private static void transfers(Engine engine) {
        double[] cells = new double[TRANSFER_CELLS];
        Arrays.parallelSetAll(cells, cell -> cell);
        double up = Timing.warmMs(engine, () -> engine.matrix(TRANSFER_CELLS, 1, cells).close());
        try (Matrix matrix = engine.matrix(TRANSFER_CELLS, 1, cells)) {
            Arrays.parallelSetAll(cells, cell -> 0);
            double down = Timing.warmMs(engine, () -> matrix.readRows(0, cells));
            for (int cell = 0; cell < cells.length; cell++) {
                if (cells[cell] != cell) {
                    throw new IllegalStateException("cell " + cell + " came back as " + cells[cell]);
                }
            }
            double megabytes = (double) TRANSFER_CELLS * Double.BYTES / 1e6;
            show("%-25s%10s%10s", "1 GB", "up GB/s", "down GB/s");
            show("%-25s%10.1f%10.1f", "Java double[]", megabytes / up, megabytes / down);
        }
    }

    /** Cells in [0.5, 1.5), in the engine's precision. */
    private Matrix random(Engine engine, long rows, int cols) {
        Matrix matrix = engine.zeros(rows, cols, engine.precision().storage());
        int blockRows = Math.max(1, BLOCK_CELLS / Math.max(1, cols));
        for (long row = 0; row < rows; row += blockRows) {
            int count = (int) Math.min(blockRows, rows - row) * cols;
            int start = windows.nextInt(BLOCK_CELLS);
            if (engine.precision() == Precision.F32) {
                matrix.writeRows(row, FloatBuffer.wrap(floats, start, count));
            } else {
                matrix.writeRows(row, DoubleBuffer.wrap(doubles, start, count));
            }
        }
        return matrix;
    }
}
