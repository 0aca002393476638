package io.fuselage;

import java.lang.ref.Reference;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.LongStream;

/**
 * A script that is ready to run on inputs of any shape.
 *
 * <p>The first call with new widths, types or layouts plans and compiles; later ones only launch. An input is a
 * {@link Matrix} of the same engine or a {@link Number}. Changing a number compiles nothing unless a size depends on
 * it. A call does not close its inputs, and they may be closed as soon as it returns.
 */
public final class Program extends Resource implements AutoCloseable {
    private enum NameList { INPUTS, UNUSED_INPUTS, OUTPUTS }

    final Names inputNames;
    final Names outputNames;

    Program(Engine engine, long id) {
        super(engine, id);
        inputNames = new Names("input", names(NameList.INPUTS), names(NameList.UNUSED_INPUTS));
        outputNames = new Names("output", names(NameList.OUTPUTS));
    }

    /** {@return the names that a call must give} */
    public List<String> inputs() {
        return inputNames.all;
    }

    /** {@return the names of its results} */
    public List<String> outputs() {
        return outputNames.all;
    }

    /**
     * Runs it into new matrices, which stay on the device.
     *
     * @param inputs a matrix or a number for each name
     * @return the results, which the caller closes
     * @throws ShapeException if the inputs do not fit the program
     * @throws WaitInterruptedException if the thread is interrupted during a loop of the script
     */
    public Results run(Map<String, ?> inputs) {
        Object[] values = inputNames.arrange(inputs);
        long results = nativeRun(id, encodeInputs(values));
        Reference.reachabilityFence(values);
        return new Results(engine, results, outputNames);
    }

    /**
     * Runs it into the caller's matrices. An output may be one of the inputs if each cell is read for the last time
     * before it is written, as in {@code X = X + 1}. Any other overlap is refused.
     *
     * @param inputs a matrix or a number for each name
     * @param outputs a matrix for each name, of the output's shape and in the engine's precision
     */
    public void runInto(Map<String, ?> inputs, Map<String, Matrix> outputs) {
        Object[] values = inputNames.arrange(inputs);
        Object[] targets = outputNames.arrange(outputs);
        nativeRunInto(id, encodeInputs(values), encodeOutputs(targets));
        Reference.reachabilityFence(values);
        Reference.reachabilityFence(targets);
    }

    /**
     * Does all the work of {@link #runInto} but the launch. A script with loops or branches cannot be bound.
     *
     * @param inputs a matrix or a number for each name
     * @param outputs a matrix for each name
     * @return the bound program, which the caller closes
     */
    public Bound bind(Map<String, ?> inputs, Map<String, Matrix> outputs) {
        Object[] values = inputNames.arrange(inputs);
        Object[] targets = outputNames.arrange(outputs);
        long bound = nativeBind(id, encodeInputs(values), encodeOutputs(targets));
        Reference.reachabilityFence(values);
        Reference.reachabilityFence(targets);
        return new Bound(engine, bound);
    }

    /**
     * {@return a call whose inputs, outputs and intermediates need not fit the engine's memory} Nothing runs until
     * {@link Streaming#run}.
     *
     * @param inputs a {@link RowSource}, a matrix or a number for each name
     */
    public Streaming stream(Map<String, ?> inputs) {
        return new Streaming(this, inputNames.arrange(inputs));
    }

    /**
     * Plans and compiles what {@link #run} needs for such inputs, and runs nothing. A call that comes meanwhile from
     * another thread waits for this work, and does not repeat it. A script with loops or branches, or with a size that
     * depends on cells, is refused.
     *
     * @param inputs as for {@link #explain}
     */
    public void prepare(Map<String, ?> inputs) {
        describe(inputNames.arrange(inputs), (codes, shapes, formats) -> {
            nativePrepare(id, codes, shapes, formats);
            return null;
        });
    }

    /**
     * {@return the operators that {@link #run} uses for such inputs} Nothing is compiled or run.
     *
     * @param inputs a matrix, a number, a {@link RowSource}, a {@link Shape} or a {@link SparseShape} for each name
     */
    public Explanation explain(Map<String, ?> inputs) {
        Object[] values = inputNames.arrange(inputs);
        return new Explanation(describe(values, (codes, shapes, formats) -> nativeExplain(id, codes, shapes, formats)));
    }

    /**
     * {@return the steps that compute it from blocks of rows} Nothing is compiled or run.
     *
     * <p><b>This is not API.</b> It is public for Fuselage's Spark module, and may change in any release.
     *
     * @param inputs as for {@link #explain}, at their full sizes
     * @param spread the inputs that exist only in blocks
     * @throws LimitException if an operation needs all their rows in one place
     */
    public Split split(Map<String, ?> inputs, Set<String> spread) {
        spread.forEach(inputNames::position);
        String[] names = spread.toArray(String[]::new);
        Object[] values = inputNames.arrange(inputs);
        String[] words = describe(values, (codes, shapes, formats) -> nativeSplit(id, codes, shapes, formats, names));
        return Split.read(List.of(words).iterator());
    }

    /** A native method that takes shapes in place of matrices. */
    interface Described<T> {
        T call(long[] inputs, long[] shapes, String[] formats);
    }

    /** Calls a method with the inputs, of which each shape or source is passed as its sizes. */
    <T> T describe(Object[] inputs, Described<T> method) {
        Object[] values = inputs.clone();
        LongStream.Builder shapes = LongStream.builder();
        List<String> formats = new ArrayList<>();
        for (int position = 0; position < values.length; position++) {
            Object value = values[position] instanceof RowSource source ? source.shape : values[position];
            SparseShape sparse = value instanceof SparseShape given ? given : null;
            if ((sparse == null ? value : sparse.shape()) instanceof Shape shape) {
                shapes.add(position).add(shape.rows()).add(shape.cols()).add(shape.storage().ordinal());
                shapes.add(sparse == null ? 0 : sparse.entries()).add(sparse == null ? 0 : sparse.longestRow());
                formats.add(sparse == null ? "" : sparse.format().toString());
                values[position] = 0;
            }
        }
        T result = method.call(encodeInputs(values), shapes.build().toArray(), formats.toArray(String[]::new));
        Reference.reachabilityFence(values);
        return result;
    }

    /** {@return its graph as a script} */
    public String toScript() {
        return nativePrint(id, false);
    }

    /** {@return its graph in the stored format that {@link Engine#compileJson} reads} */
    public String toJson() {
        return nativePrint(id, true);
    }

    /** Closes this program. Its results and bound programs stay open. */
    @Override
    public void close() {
        release();
    }

    private String[] names(NameList list) {
        return nativeNames(id, list.ordinal());
    }

    /** Two numbers for each input: the id of a matrix and 0, or 0 and the bits of a number. */
    private long[] encodeInputs(Object[] values) {
        long[] codes = new long[2 * values.length];
        for (int position = 0; position < values.length; position++) {
            if (values[position] instanceof Matrix matrix) {
                codes[2 * position] = matrix.id;
            } else if (values[position] instanceof Number number) {
                codes[2 * position + 1] = Double.doubleToRawLongBits(number.doubleValue());
            } else {
                throw new IllegalArgumentException(inputNames.describe(position)
                        + " must be a Matrix or a Number, not a " + values[position].getClass().getSimpleName());
            }
        }
        return codes;
    }

    private static long[] encodeOutputs(Object[] targets) {
        long[] ids = new long[targets.length];
        for (int position = 0; position < targets.length; position++) {
            ids[position] = ((Matrix) targets[position]).id;
        }
        return ids;
    }

    private native String[] nativeNames(long id, int list);

    private native String nativePrint(long id, boolean json);

    private native long nativeRun(long id, long[] inputs);

    private native void nativeRunInto(long id, long[] inputs, long[] outputs);

    private native long nativeBind(long id, long[] inputs, long[] outputs);

    private native void nativePrepare(long id, long[] inputs, long[] shapes, String[] formats);

    private native String[] nativeExplain(long id, long[] inputs, long[] shapes, String[] formats);

    private native String[] nativeSplit(long id, long[] inputs, long[] shapes, String[] formats, String[] spread);
}
