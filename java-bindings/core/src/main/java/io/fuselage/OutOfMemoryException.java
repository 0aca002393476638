package io.fuselage;

/**
 * Memory ran out outside the Java heap. The engine stays usable: close something and try again, or run the script in
 * blocks of rows with {@link Program#stream}.
 */
public final class OutOfMemoryException extends FuselageException {
    private static final long serialVersionUID = 1L;

    OutOfMemoryException(String message) {
        super(message);
    }
}
