package io.fuselage;

/** A native library, the driver or a GPU is absent or unusable. The message has the remedy. */
public final class MissingLibraryException extends FuselageException {
    private static final long serialVersionUID = 1L;

    MissingLibraryException(String message) {
        super(message);
    }
}
