package io.fuselage;

/** The outputs of one run, on the device: packed row-major or sparse matrices, in the engine's precision. */
public final class Results extends Resource implements AutoCloseable {
    private final Names names;
    /** The matrices that were asked for, by position. Null until the first is. */
    private Matrix[] lent;

    Results(Engine engine, long id, Names names) {
        super(engine, id);
        this.names = names;
    }

    /**
     * {@return an output, to read or to give to the next call} It is the same object each time, and is closed with
     * these results. {@link Matrix#share} gives a matrix that outlives them.
     *
     * @param name one of {@link Program#outputs}
     */
    public synchronized Matrix matrix(String name) {
        int position = names.position(name);
        if (lent == null) {
            lent = new Matrix[names.all.size()];
        }
        if (lent[position] == null) {
            lent[position] = new Matrix(engine, nativeMatrix(id, position));
        }
        return lent[position];
    }

    /**
     * {@return the value of a 1 x 1 output} It waits for the run.
     *
     * @param name one of {@link Program#outputs}
     */
    public double scalar(String name) {
        return nativeScalar(idForWait(), names.position(name));
    }

    /** Closes these results, and the matrices that {@link #matrix} gave. */
    @Override
    public synchronized void close() {
        release();
        if (lent != null) {
            for (Matrix matrix : lent) {
                if (matrix != null) {
                    matrix.close();
                }
            }
            lent = null;
        }
    }

    private native long nativeMatrix(long id, int position);

    private native double nativeScalar(long id, int position);
}
