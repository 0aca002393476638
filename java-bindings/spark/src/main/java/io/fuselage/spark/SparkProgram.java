package io.fuselage.spark;

import io.fuselage.Program;
import io.fuselage.Split;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/** A script that runs over frames. It holds nothing that must be closed, and threads may share it. */
public final class SparkProgram {
    private final String script;
    private final String[] outputs;

    private SparkProgram(String script, String[] outputs) {
        this.script = script;
        this.outputs = outputs;
    }

    /**
     * {@return the program of a script}
     *
     * @param script assignments over matrices
     * @param outputs the variables to compute; if none are named, the final values that no later statement reads
     * @throws io.fuselage.ScriptException if the script is not valid
     */
    public static SparkProgram compile(String script, String... outputs) {
        SparkProgram program = new SparkProgram(script, outputs.clone());
        program.parse().close();
        return program;
    }

    /**
     * Runs it. Each round of aggregates is a job. Results that have a row for each of the frame's are computed when
     * their DataFrame is.
     *
     * @param frame the large inputs
     * @param inputs the others, which are broadcast. Each is a {@code Number}, a column as a {@code double[]} or an ML
     *     {@code Vector}, or an ML {@code Matrix}
     * @return the results
     * @throws io.fuselage.ShapeException if the inputs do not fit the program
     * @throws io.fuselage.LimitException if an operation needs all the frame's rows in one place
     */
    public SparkResults run(Frame frame, Map<String, ?> inputs) {
        Map<String, Object> values = new HashMap<>();
        inputs.forEach((name, value) -> values.put(name, MlConversions.input(name, value)));
        Split split = split(frame, values);
        values.putAll(split.numbers());
        values.putIfAbsent("rand.seed", 0.0);
        Device driver = Device.of(frame.settings.onCpu(), null);
        List<Placement> placements = new ArrayList<>();
        Dataset<Row> rows = null;
        for (Split.Step step : split.steps()) {
            if (!step.isPass()) {
                values.putAll(driver.run(step.graph(), values));
            } else if (step.isSeed()) {
                values.putAll(new Pass(frame, split, step, values).starts(frame, values));
            } else if (step.states().isEmpty()) {
                rows = new Pass(frame, split, step, values).rows(frame);
            } else {
                PartialAggregate all = new Pass(frame, split, step, values).reduce(frame);
                values.putAll(all.states);
                placements.addAll(all.placements);
            }
        }
        return new SparkResults(split.outputs(), values, rows, placements);
    }

    private Program parse() {
        return Device.parser().compile(script, outputs);
    }

    private Split split(Frame frame, Map<String, Object> values) {
        Map<String, Object> large = frame.shapes();
        Map<String, Object> shapes = new HashMap<>();
        values.forEach((name, value) -> {
            if (large.containsKey(name)) {
                throw new IllegalArgumentException("`" + name + "` is both an input and a matrix of the frame");
            }
            shapes.put(name, value instanceof Tile tile ? tile.shape() : value);
        });
        try (Program program = parse()) {
            large.keySet().retainAll(program.inputs());
            shapes.putAll(large);
            return program.split(shapes, large.keySet());
        }
    }
}
