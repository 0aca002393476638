package io.fuselage;

/** The calls of an {@link Engine#capture}. It keeps their matrices and kernels until it is closed. */
public final class Recording extends Resource implements AutoCloseable {
    Recording(Engine engine, long id) {
        super(engine, id);
    }

    /** Runs the calls, on what their matrices hold now. */
    public void replay() {
        nativeReplay(id);
    }

    /** Closes this recording. Its programs and matrices stay open. */
    @Override
    public void close() {
        release();
    }

    private native void nativeReplay(long id);
}
