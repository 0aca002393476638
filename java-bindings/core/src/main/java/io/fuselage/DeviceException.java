package io.fuselage;

/** A call to the driver failed. Later calls may succeed. */
public final class DeviceException extends FuselageException {
    private static final long serialVersionUID = 1L;

    DeviceException(String message) {
        super(message);
    }
}
