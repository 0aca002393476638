package io.fuselage;

/** The GPU cannot be used again in this process. Objects can still be closed, and CPU engines still work. */
public final class FatalDeviceException extends FuselageException {
    private static final long serialVersionUID = 1L;

    FatalDeviceException(String message) {
        super(message);
    }
}
