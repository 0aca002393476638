package io.fuselage;

import java.util.Objects;

/**
 * A program with its inputs, outputs and working memory. It keeps them until it is closed, even if their own objects
 * are closed first.
 *
 * <p>If the stream of a borrowed matrix is capturing a CUDA graph, a launch goes into that graph. The caller must then
 * keep this object open for as long as the graph runs.
 */
public final class Bound extends Resource implements AutoCloseable {
    Bound(Engine engine, long id) {
        super(engine, id);
    }

    /** Runs the program. On a GPU this neither allocates nor waits. */
    public void launch() {
        nativeLaunch(id);
    }

    /**
     * Changes a number for later launches. A recording keeps the numbers that it was made with.
     *
     * @param name an input that was bound to a number, and that no size depends on
     * @param number its new value
     */
    public void set(String name, double number) {
        nativeSet(id, Objects.requireNonNull(name, "name"), number);
    }

    /** Closes this object. The program and the matrices stay open. */
    @Override
    public void close() {
        release();
    }

    private native void nativeLaunch(long id);

    private native void nativeSet(long id, String name, double number);
}
