package io.fuselage;

import java.util.List;
import java.util.stream.IntStream;

/** The LU factors of a square matrix, in its engine's precision. They are dense, even if the matrix is sparse. */
public final class Lu extends Resource implements AutoCloseable {
    /**
     * The tasks that one worker of a tiled factorisation ran. A worker is a thread of the CPU or a stream of a GPU.
     *
     * @param diagonal factorisations of a tile on the diagonal
     * @param rowSolves triangular solves of a tile to its right
     * @param columnSolves triangular solves of a tile below it
     * @param updates subtractions of a product of those from a later tile
     */
    public record Tasks(long diagonal, long rowSolves, long columnSolves, long updates) {}

    private Lu(Engine engine, long id) {
        super(engine, id);
    }

    /**
     * {@return the factors, with partial pivoting} The caller closes them.
     *
     * @param a a square matrix, which is not changed
     * @param progress a listener for the columns that are done, or null
     * @throws SolverException with the column, if the matrix is singular
     */
    public static Lu pivoted(Matrix a, Progress progress) {
        return factor(a, false, 0, progress);
    }

    /**
     * {@return the factors without pivoting, by a graph of tasks on tiles} The caller closes them.
     *
     * @param a a square matrix, which is not changed
     * @param tile the side of a tile, or 0 for one that suits the device
     * @param progress a listener for the columns that are done, or null
     * @throws SolverException with the column, at a zero pivot
     */
    public static Lu tiled(Matrix a, long tile, Progress progress) {
        return factor(a, true, Solvers.atLeast(0, "tile", tile), progress);
    }

    private static Lu factor(Matrix a, boolean tiled, long tile, Progress progress) {
        return keeping(new Lu(a.engine, nativeFactor(a.idForWait(), tiled, tile, progress)), a);
    }

    /**
     * {@return the solution of {@code A x = b}} The caller closes it. The first solve also estimates the
     * {@link #condition}, and logs a warning if that makes the solution doubtful.
     *
     * @param b one or more columns
     */
    public Matrix solve(Matrix b) {
        return keeping(new Matrix(engine, nativeSubstitute(idForWait(), b.id)), b);
    }

    /**
     * {@return an estimate of the matrix's condition number in the 1-norm} Times the precision's epsilon, it bounds the
     * relative error of a solution. It is computed once, and a warning is logged if that bound is 0.1 or more.
     */
    public double condition() {
        return nativeCondition(idForWait());
    }

    /** {@return U on and above the diagonal, and below it L, whose own diagonal is 1} The caller closes it. */
    public Matrix packed() {
        return new Matrix(engine, nativePacked(id));
    }

    /** {@return for each row of L U, the row of A that it is, from 0} */
    public long[] rows() {
        return nativeRows(id);
    }

    /** {@return the tasks of each worker, or none if the factorisation pivoted} */
    public List<Tasks> tasks() {
        long[] counts = nativeTasks(id);
        return IntStream.iterate(0, at -> at < counts.length, at -> at + 4)
                .mapToObj(at -> new Tasks(counts[at], counts[at + 1], counts[at + 2], counts[at + 3])).toList();
    }

    /** Closes this object. The matrices that it gave stay open. */
    @Override
    public void close() {
        release();
    }

    private static native long nativeFactor(long a, boolean tiled, long tile, Progress progress);

    private native long nativeSubstitute(long id, long b);

    private native double nativeCondition(long id);

    private native long nativePacked(long id);

    private native long[] nativeRows(long id);

    private native long[] nativeTasks(long id);
}
