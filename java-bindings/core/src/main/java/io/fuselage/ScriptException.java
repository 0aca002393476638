package io.fuselage;

/** A script, a builder's calls or a JSON graph are not a valid program. The message has the place. */
public final class ScriptException extends FuselageException {
    private static final long serialVersionUID = 1L;

    ScriptException(String message) {
        super(message);
    }
}
