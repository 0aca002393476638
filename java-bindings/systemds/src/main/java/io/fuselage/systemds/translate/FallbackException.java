package io.fuselage.systemds.translate;

/** Ends an attempt to run work on Fuselage, so that SystemDS runs it. The message is the reason, for the statistics. */
public final class FallbackException extends RuntimeException {
    /** The reason for a refusal by the cost model. */
    public static final String TOO_SMALL = "cheaper in SystemDS";
    public static final String SHAPES = "operands of unexpected shapes";
    public static final String NO_CELLS = "a matrix without cells";
    /** The reason if a {@linkplain Graph#guard guard} objects. */
    public static final String CELLS = "cells that are invalid, or that SystemDS treats in its own way";

    private static final long serialVersionUID = 1;

    public FallbackException(String reason) {
        super(reason, null, false, false);
    }

    public static void require(boolean condition, String reason) {
        if (!condition) {
            throw new FallbackException(reason);
        }
    }
}
