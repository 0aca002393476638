package io.fuselage;

import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.Optional;

/**
 * A device, with its memory and its kernels.
 *
 * <p>On a GPU, calls are queued on one stream and return at once; reading a matrix waits, and so does the check of
 * {@link Regroup#CHECKED}. On the CPU a call returns when it is done. The caller closes the engine and each program,
 * matrix and recording that it makes.
 */
public final class Engine extends Resource implements AutoCloseable {
    private final String device;
    private final String deviceName;
    private final Precision precision;
    private final Optional<String> arch;
    private final Optional<String> fallbackReason;

    private Engine(long id) {
        super(null, id);
        String[] facts = nativeFacts(id);
        device = facts[0];
        deviceName = facts[1];
        precision = Precision.valueOf(facts[2]);
        arch = Optional.of(facts[3]).filter(fact -> !fact.isEmpty());
        fallbackReason = Optional.of(facts[4]).filter(fact -> !fact.isEmpty());
    }

    /** {@return an engine on the first GPU or, with a warning that says why, on the CPU} The caller closes it. */
    public static Engine open() {
        return open(Options.defaults());
    }

    /**
     * {@return an engine, which the caller closes}
     *
     * @param options its device, precision, limits and folders
     * @throws MissingLibraryException if the device cannot be used; the message says what to install or set
     */
    public static Engine open(Options options) {
        NativeLibrary.load();
        return new Engine(nativeOpen(options.flatten()));
    }

    /**
     * {@return what this machine has and lacks for running on a GPU, with remedies, for people to read}
     *
     * @param options those that an engine would have
     */
    public static String diagnose(Options options) {
        NativeLibrary.load();
        return nativeDiagnose(options.flatten());
    }

    /** {@return {@code cpu} or {@code cuda:N}} */
    public String device() {
        return device;
    }

    /** {@return the device's name, for people to read} */
    public String deviceName() {
        return deviceName;
    }

    /** {@return the type that it computes in, and that results have} */
    public Precision precision() {
        return precision;
    }

    /** {@return the architecture of its GPU, such as {@code sm_90}} */
    public Optional<String> arch() {
        return arch;
    }

    /** {@return why the device {@code auto} became the CPU, if it did} */
    public Optional<String> fallbackReason() {
        return fallbackReason;
    }

    /** {@return its {@code CUstream}, or 0 on the CPU} Another library orders its use of a matrix with it. */
    public long stream() {
        return nativeStream(id);
    }

    /** {@return the bytes that it could allocate now} That is what its limit leaves, if the device has them free. */
    public long availableMemory() {
        return nativeAvailableMemory(id);
    }

    /** {@return what it has done so far} */
    public Statistics statistics() {
        return new Statistics(nativeStatistics(id));
    }

    /**
     * {@return the program of a script} The caller closes it.
     *
     * @param script assignments over matrices
     * @param outputs the variables to compute; if none are named, the final values that no later statement reads
     * @throws ScriptException if the script is not valid
     */
    public Program compile(String script, String... outputs) {
        Objects.requireNonNull(script, "script");
        return new Program(this, nativeCompile(id, script, List.of(outputs).toArray(String[]::new)));
    }

    /**
     * {@return the program of a builder's outputs} The caller closes it.
     *
     * @param builder the graph, which may be extended and compiled again
     * @throws ScriptException for the first mistake in the builder's calls
     */
    public Program compile(Builder builder) {
        return new Program(this, nativeCompileSteps(id, builder.names(), builder.code()));
    }

    /**
     * {@return the program of a stored graph} The caller closes it.
     *
     * @param json what {@link Program#toJson} gives
     * @throws ScriptException if it is not a valid graph
     */
    public Program compileJson(String json) {
        return new Program(this, nativeCompileJson(id, Objects.requireNonNull(json, "json")));
    }

    /**
     * {@return a copy of the cells on the device, stored as {@link Storage#F64}} The caller closes it.
     *
     * @param rows the number of rows
     * @param cols the number of columns
     * @param cells all of them, row after row
     */
    public Matrix matrix(long rows, long cols, double[] cells) {
        return matrix(rows, cols, DoubleBuffer.wrap(cells));
    }

    /**
     * {@return a copy of the cells on the device, stored as {@link Storage#F32}} The caller closes it.
     *
     * @param rows the number of rows
     * @param cols the number of columns
     * @param cells all of them, row after row
     */
    public Matrix matrix(long rows, long cols, float[] cells) {
        return matrix(rows, cols, FloatBuffer.wrap(cells));
    }

    /**
     * {@return a copy of a buffer's remaining cells, stored as {@link Storage#F64}} The caller closes it.
     *
     * @param rows the number of rows
     * @param cols the number of columns
     * @param cells all of them, row after row; the position does not move
     */
    public Matrix matrix(long rows, long cols, DoubleBuffer cells) {
        return matrix(rows, cols, Cells.of(cells));
    }

    /**
     * {@return a copy of a buffer's remaining cells, stored as {@link Storage#F32}} The caller closes it.
     *
     * @param rows the number of rows
     * @param cols the number of columns
     * @param cells all of them, row after row; the position does not move
     */
    public Matrix matrix(long rows, long cols, FloatBuffer cells) {
        return matrix(rows, cols, Cells.of(cells));
    }

    /**
     * {@return a copy of a buffer's remaining bytes} The caller closes it.
     *
     * @param rows the number of rows
     * @param cols the number of columns
     * @param storage the type of the cells, in the buffer and on the device
     * @param cells all of them, row after row, in the buffer's byte order; the position does not move
     */
    public Matrix matrix(long rows, long cols, Storage storage, ByteBuffer cells) {
        return matrix(rows, cols, Cells.of(cells, storage));
    }

    /**
     * {@return a sparse matrix on the device, stored as {@link Storage#F64}} The caller closes it.
     *
     * @param pattern its size, its format and the places of its entries
     * @param values those of the entries, in the pattern's order
     * @throws IllegalArgumentException if an index is out of range, or the arrays do not fit each other
     */
    public Matrix matrix(SparsePattern pattern, double[] values) {
        return sparse(pattern, values);
    }

    /**
     * {@return a sparse matrix on the device, stored as {@link Storage#F32}} The caller closes it.
     *
     * @param pattern its size, its format and the places of its entries
     * @param values those of the entries, in the pattern's order
     * @throws IllegalArgumentException if an index is out of range, or the arrays do not fit each other
     */
    public Matrix matrix(SparsePattern pattern, float[] values) {
        return sparse(pattern, values);
    }

    private Matrix sparse(SparsePattern pattern, Object values) {
        Objects.requireNonNull(values, "values");
        String format = pattern.format.toString();
        return new Matrix(this, nativeSparse(idForWait(), pattern, format, values, values instanceof float[]));
    }

    private Matrix matrix(long rows, long cols, Cells cells) {
        return new Matrix(this, nativeMatrix(idForWait(), rows, cols, cells));
    }

    /**
     * {@return a row-major matrix of zeros} The caller closes it. It may have more than 2<sup>31</sup> cells, and be
     * filled in blocks with {@link Matrix#writeRows(long, double[])}.
     *
     * @param rows the number of rows
     * @param cols the number of columns
     * @param storage the type of the cells
     */
    public Matrix zeros(long rows, long cols, Storage storage) {
        return new Matrix(this, nativeZeros(id, rows, cols, storage.ordinal()));
    }

    /**
     * {@return a matrix in another library's memory} Nothing is copied. The caller closes the matrix, which does not
     * free the memory.
     *
     * <p><b>This is the one method whose misuse can crash the JVM.</b> The memory, and the stream if one is given, must
     * stay valid until the matrix and all that shares, binds or records it are closed, and the calls on it are done.
     * Apart from work on that stream, nothing else may write the cells while a call uses them, or read them while it
     * writes them.
     *
     * @param memory initialised memory of this engine's device
     */
    public Matrix unsafeBorrow(Borrowed memory) {
        Shape shape = memory.shape;
        return new Matrix(this, nativeBorrow(id, memory.address, shape.rows(), shape.cols(), shape.storage().ordinal(),
                memory.order.ordinal(), memory.pitch, memory.stream.isPresent(), memory.stream.orElse(0)));
    }

    /**
     * Computes {@code r = a * (matrix %*% x) + b * y}.
     *
     * @param r the result, which may be {@code y} but never {@code x}
     * @param a the factor of the product
     * @param matrix a dense or sparse matrix; its {@link Matrix#transposed transpose} gives the transposed product
     * @param x one column or several
     * @param b the factor of {@code y}, which is not read if this is exactly 0
     * @param y a matrix of the shape of {@code r}
     */
    public void multiplyAdd(Matrix r, double a, Matrix matrix, Matrix x, double b, Matrix y) {
        List<Matrix> operands = List.of(r, matrix, x, y);
        nativeMultiplyAdd(id, r.id, a, matrix.id, x.id, b, y.id);
        Reference.reachabilityFence(operands);
    }

    /** Waits for all calls so far. */
    public void synchronize() {
        nativeSynchronize(idForWait());
    }

    /** Gives the memory that is kept for reuse back to the driver or the system. It may wait for queued calls. */
    public void releaseMemory() {
        nativeReleaseMemory(id);
    }

    /**
     * {@return a recording of the programs that {@code calls} runs or launches on this thread} They do not run until
     * it is replayed. On a GPU it is a CUDA graph. The caller closes it.
     *
     * @param calls code that makes no transfer and does not wait
     */
    public Recording capture(Runnable calls) {
        return new Recording(this, nativeCapture(id, Objects.requireNonNull(calls, "calls")));
    }

    /**
     * Runs some calls and waits for them.
     *
     * @param calls code that uses this engine
     * @return the time that they took on the device
     */
    public Duration time(Runnable calls) {
        return Duration.ofNanos(nativeTime(idForWait(), Objects.requireNonNull(calls, "calls")));
    }

    /** Closes the engine and all that came from it. It may wait for queued calls. */
    @Override
    public void close() {
        release();
    }

    @Override
    public String toString() {
        return "Engine(" + device + ", " + precision + ")";
    }

    private static native long nativeOpen(String[] settings);

    private static native String nativeDiagnose(String[] settings);

    private native String[] nativeFacts(long id);

    private native long nativeStream(long id);

    private native long nativeAvailableMemory(long id);

    private native long[] nativeStatistics(long id);

    private native long nativeCompile(long id, String script, String[] outputs);

    private native long nativeCompileJson(long id, String json);

    native long nativeCompileSteps(long id, String[] names, long[] code);

    private native long nativeMatrix(long id, long rows, long cols, Cells cells);

    private native long nativeSparse(long id, SparsePattern pattern, String format, Object values, boolean narrow);

    private native void nativeMultiplyAdd(long id, long r, double a, long matrix, long x, double b, long y);

    private native long nativeZeros(long id, long rows, long cols, int storage);

    private native long nativeBorrow(long id, long address, long rows, long cols, int storage, int order, long pitch,
            boolean hasStream, long stream);

    private native void nativeSynchronize(long id);

    private native void nativeReleaseMemory(long id);

    private native long nativeCapture(long id, Runnable calls);

    private native long nativeTime(long id, Runnable calls);
}
