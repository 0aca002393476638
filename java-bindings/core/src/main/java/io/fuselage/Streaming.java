package io.fuselage;

import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.function.ObjLongConsumer;

/**
 * A call of {@link Program#stream}, which runs a script in passes over blocks of rows.
 *
 * <pre>{@code
 * try (Results results = program.stream(Map.of("X", RowSource.dense(rows, cols, cells)))
 *         .sink("Z", (block, firstRow) -> save(firstRow, block.toDoubleArray()))
 *         .run()) {
 *     double s = results.scalar("s");
 * }
 * }</pre>
 *
 * <p>Each setting gives a changed copy, and a call can be run any number of times. Readers, sinks and the listener run
 * one at a time, on the thread that calls {@link #run}. Whatever one of them throws ends the run and reaches that
 * caller unchanged.
 */
public final class Streaming {
    /** Is told how far a run is. */
    @FunctionalInterface
    public interface Listener {
        /**
         * Is called after each block of a pass.
         *
         * @param pass the current pass, from 1
         * @param passes the number of passes
         * @param rowsDone the rows of this pass that are done or queued
         * @param rows all rows of this pass
         */
        void report(int pass, int passes, long rowsDone, long rows);
    }

    private final Program program;
    /** In the program's order. */
    private final Object[] inputs;
    /** By the position of the output. */
    private final Map<Integer, ObjLongConsumer<Matrix>> sinks;
    private final Listener listener;
    /** 0 if the caller has not chosen. */
    private final long blockRows;

    Streaming(Program program, Object[] inputs) {
        this(program, inputs, Map.of(), (pass, passes, rowsDone, rows) -> {}, 0);
        for (int position = 0; position < inputs.length; position++) {
            Object input = inputs[position];
            if (!(input instanceof RowSource || input instanceof Matrix || input instanceof Number)) {
                throw new IllegalArgumentException(program.inputNames.describe(position)
                        + " must be a RowSource, a Matrix or a Number, not a " + input.getClass().getSimpleName());
            }
        }
    }

    private Streaming(Program program, Object[] inputs, Map<Integer, ObjLongConsumer<Matrix>> sinks, Listener listener,
            long blockRows) {
        this.program = program;
        this.inputs = inputs;
        this.sinks = sinks;
        this.listener = listener;
        this.blockRows = blockRows;
    }

    /**
     * {@return a copy that hands an output over in blocks of rows, so that it need not fit}
     *
     * @param output one of {@link Program#outputs}
     * @param sink takes each block in order, with the number of rows before it; there is at least one. The block is
     *     closed when the sink returns. One that is {@linkplain Matrix#share shared} takes memory from the run
     */
    public Streaming sink(String output, ObjLongConsumer<Matrix> sink) {
        Map<Integer, ObjLongConsumer<Matrix>> all = new HashMap<>(sinks);
        if (all.put(program.outputNames.position(output), Objects.requireNonNull(sink, "sink")) != null) {
            throw new IllegalArgumentException("the output `" + output + "` has two sinks");
        }
        return new Streaming(program, inputs, all, listener, blockRows);
    }

    /**
     * {@return a copy that reports its progress}
     *
     * @param listener is not called if the run needs no split
     */
    public Streaming progress(Listener listener) {
        return new Streaming(program, inputs, sinks, Objects.requireNonNull(listener, "listener"), blockRows);
    }

    /**
     * {@return a copy that reads every source in blocks of at most so many rows, even if it would fit} A source that
     * the script needs whole, such as the right side of a product, is still read at once.
     *
     * @param rows by default as many as the engine's memory allows, up to about 64 MiB of a source
     */
    public Streaming blockRows(long rows) {
        if (rows < 1) {
            throw new IllegalArgumentException("a block must have at least one row");
        }
        return new Streaming(program, inputs, sinks, listener, rows);
    }

    /**
     * Runs the script. An interrupt stops it at the next block, or the next turn of a loop.
     *
     * @return the outputs that have no sink, which the caller closes
     * @throws LimitException if an operation, or an output without a sink, needs a whole value that does not fit
     */
    public Results run() {
        long[] sunk = sinks.keySet().stream().mapToLong(Integer::longValue).toArray();
        long rows = blockRows > 0 ? blockRows : Arrays.stream(inputs)
                .mapToLong(input -> input instanceof RowSource source ? source.maxBlockRows() : 0)
                .filter(most -> most > 0).min().orElse(0);
        long results = program.describe(inputs, (codes, shapes, formats) ->
                nativeRun(program.idForWait(), codes, shapes, formats, sunk, rows, blockRows > 0));
        return new Results(program.engine, results, program.outputNames);
    }

    /** Called by the native library, which closes the block. */
    private Matrix read(int input, long firstRow, long rows) {
        Matrix block = ((RowSource) inputs[input]).reader.read(program.engine, firstRow, rows);
        if (block == null || block.engine != program.engine) {
            throw new IllegalArgumentException("the reader of " + program.inputNames.describe(input) + " returned "
                    + (block == null ? "null" : "a matrix of another engine"));
        }
        return block;
    }

    /** Called by the native library. */
    private long entries(int input, long firstRow, long rows) {
        return ((RowSource) inputs[input]).entries(firstRow, rows);
    }

    /** Called by the native library, with a new handle of the block. */
    private void deliver(int output, long blockId, long firstRow) {
        try (Matrix block = new Matrix(program.engine, blockId)) {
            sinks.get(output).accept(block, firstRow);
        }
    }

    /** Called by the native library. */
    private void report(int pass, int passes, long rowsDone, long rows) {
        listener.report(pass, passes, rowsDone, rows);
    }

    private native long nativeRun(long program, long[] inputs, long[] shapes, String[] formats, long[] sinks,
            long blockRows, boolean isForced);
}
