package io.fuselage.spark;

import io.fuselage.Program;
import io.fuselage.Stages;
import java.util.HashMap;
import java.util.Map;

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
     * @param script assignments, loops and branches over matrices
     * @param outputs the variables to compute; if none are named, the final values that no later statement reads
     * @throws io.fuselage.ScriptException if the script is not valid
     */
    public static SparkProgram compile(String script, String... outputs) {
        SparkProgram program = new SparkProgram(script, outputs.clone());
        program.parse().close();
        return program;
    }

    /**
     * Runs it. The driver goes through loops and branches, and each round of aggregates is a job. Results that have a
     * row for each of the frame's are computed when their DataFrame is.
     *
     * @param frame the large inputs
     * @param inputs the others, which are broadcast. Each is a {@code Number}, a column as a {@code double[]} or an ML
     *     {@code Vector}, or an ML {@code Matrix}
     * @return the results
     * @throws io.fuselage.ShapeException if the inputs do not fit the program
     * @throws io.fuselage.LimitException if an operation needs all the frame's rows in one place
     */
    public SparkResults run(Frame frame, Map<String, ?> inputs) {
        Map<String, Spread> matrices = frame.matrices();
        Map<String, Object> values = new HashMap<>();
        inputs.forEach((name, input) -> {
            Object value = MlConversions.input(name, input);
            if (matrices.containsKey(name)) {
                throw new IllegalArgumentException("`" + name + "` is both an input and a matrix of the frame");
            }
            values.put(name, value instanceof Tile tile ? new Run.Local(tile) : value);
        });
        try (Program program = parse(); Run run = new Run(frame)) {
            matrices.keySet().retainAll(program.inputs());
            values.putAll(matrices);
            Stages.run(program, values, frame.settings.precision(), frame.rows(), run);
            return run.results();
        }
    }

    private Program parse() {
        return Device.parser().compile(script, outputs);
    }
}
