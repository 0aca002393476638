package io.fuselage;

/** A failure of Fuselage. A subclass gives the cause; this class itself stands for a fault in Fuselage. */
public class FuselageException extends RuntimeException {
    private static final long serialVersionUID = 1L;

    FuselageException(String message) {
        super(message);
    }
}
