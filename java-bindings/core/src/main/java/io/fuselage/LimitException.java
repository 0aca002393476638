package io.fuselage;

/** A program or a size is beyond what Fuselage or a Java array can hold. */
public final class LimitException extends FuselageException {
    private static final long serialVersionUID = 1L;

    LimitException(String message) {
        super(message);
    }
}
