package io.fuselage;

/** A template could not be rendered, or its kernel could not be compiled. */
public final class CompileException extends FuselageException {
    private static final long serialVersionUID = 1L;

    CompileException(String message) {
        super(message);
    }
}
