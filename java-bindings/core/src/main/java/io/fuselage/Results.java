package io.fuselage;

/** The outputs of one run, on the device: packed row-major or sparse matrices, in the engine's precision. */
public final class Results extends Resource implements AutoCloseable {
    private final Names names;
    /** The matrices that were asked for, by position. Null until the first is. */
    private Matrix[] matrices;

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
        if (matrices == null) {
            matrices = new Matrix[names.all.size()];
        }
        if (matrices[position] == null) {
            matrices[position] = new Matrix(engine, nativeMatrix(id, position));
        }
        return matrices[position];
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
        if (matrices != null) {
            for (Matrix matrix : matrices) {
                if (matrix != null) {
                    matrix.close();
                }
            }
            matrices = null;
        }
    }

    private native long nativeMatrix(long id, int position);

    private native double nativeScalar(long id, int position);
}
