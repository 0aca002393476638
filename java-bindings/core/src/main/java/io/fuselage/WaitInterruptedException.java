package io.fuselage;

/** The thread was interrupted, and still is. Queued calls go on, and the engine stays usable. */
public final class WaitInterruptedException extends FuselageException {
    private static final long serialVersionUID = 1L;

    WaitInterruptedException(String message) {
        super(message);
    }
}
