package io.fuselage;

import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.Map;
import java.util.stream.LongStream;

/**
 * Goes through a program's loops and branches for an engine that keeps the matrices elsewhere. That engine gets one
 * stage at a time, which is a program without any.
 *
 * <p><b>This is not API.</b> It is public for Fuselage's Spark module, and may change in any release.
 */
public final class Stages {
    /** A matrix of the runner. */
    public interface Value {
        /** {@return its {@link Shape} or {@link SparseShape}} */
        Object shape();

        /** {@return its only cell} */
        double scalar();
    }

    /** Computes stages, on the thread of the call. What it throws ends the run, and reaches that caller. */
    @FunctionalInterface
    public interface Runner {
        /**
         * {@return the outputs of a stage by name} Those of the last are the program's, and need not be returned.
         *
         * @param stage is closed after the call
         * @param inputs a {@link Value} or a {@code Double} for each name
         * @param live the only values that this stage or a later one may read
         * @param isLast whether no stage follows
         */
        Map<String, Value> run(Program stage, Map<String, Object> inputs, Collection<Value> live, boolean isLast);
    }

    private final Engine engine;
    private final Runner runner;
    /** By the numbers that the native side gives them: the inputs' positions, and then each output in turn. */
    private final Map<Long, Value> values = new HashMap<>();
    private long nextId;

    private Stages(Engine engine, Runner runner) {
        this.engine = engine;
        this.runner = runner;
    }

    /**
     * Runs a program. One without outputs has no last stage.
     *
     * @param program any program
     * @param inputs a {@link Value} or a number for each name
     * @param precision that of the numbers which are worked out between stages
     * @param spreadRows a value with so many rows or columns is an output of a stage only if it has to be
     * @param runner computes the stages
     */
    public static void run(Program program, Map<String, ?> inputs, Precision precision, long spreadRows,
            Runner runner) {
        Stages stages = new Stages(program.engine, runner);
        Object[] shapes = program.inputNames.arrange(inputs);
        for (int position = 0; position < shapes.length; position++) {
            if (shapes[position] instanceof Value value) {
                stages.values.put((long) position, value);
                shapes[position] = value.shape();
            }
        }
        stages.nextId = shapes.length;
        program.describe(shapes, (codes, sizes, formats) -> {
            stages.nativeDrive(program.id, codes, sizes, formats, precision == Precision.F32, spreadRows);
            return Resource.keeping(null, program);
        });
    }

    /**
     * Called by the native library, with two numbers for each input: a value's and 0, or -1 and the bits of a number.
     * Gives the rows, the columns and the entries of each output, with -1 for those of a dense one.
     */
    private long[] run(long programId, long[] codes, long[] live, boolean isLast) {
        try (Program stage = new Program(engine, programId)) {
            values.keySet().retainAll(Arrays.stream(live).boxed().toList());
            Map<String, Object> inputs = new HashMap<>();
            for (int at = 0; at < codes.length; at += 2) {
                inputs.put(stage.inputs().get(at / 2),
                        codes[at] < 0 ? (Object) Double.longBitsToDouble(codes[at + 1]) : values.get(codes[at]));
            }
            Map<String, Value> outputs = runner.run(stage, inputs, values.values(), isLast);
            LongStream.Builder sizes = LongStream.builder();
            for (int at = 0; !isLast && at < stage.outputs().size(); at++) {
                Value value = outputs.get(stage.outputs().get(at));
                values.put(nextId++, value);
                SparseShape sparse = value.shape() instanceof SparseShape given ? given : null;
                Shape shape = sparse == null ? (Shape) value.shape() : sparse.shape();
                sizes.add(shape.rows()).add(shape.cols()).add(sparse == null ? -1 : sparse.entries());
            }
            return sizes.build().toArray();
        }
    }

    /** Called by the native library. */
    private double scalar(long value) {
        return values.get(value).scalar();
    }

    private native void nativeDrive(long program, long[] inputs, long[] shapes, String[] formats, boolean isF32,
            long spreadRows);
}
