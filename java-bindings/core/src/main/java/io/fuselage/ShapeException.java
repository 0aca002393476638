package io.fuselage;

/** Shapes do not fit the program, each other or the cells that were given. */
public final class ShapeException extends FuselageException {
    private static final long serialVersionUID = 1L;

    ShapeException(String message) {
        super(message);
    }
}
