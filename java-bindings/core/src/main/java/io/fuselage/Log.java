package io.fuselage;

import java.lang.System.Logger;
import java.lang.System.Logger.Level;

/** The logger of both halves of the library. */
final class Log {
    static final Logger LOGGER = System.getLogger("io.fuselage");

    /** Rust's levels, which count from 1. */
    private static final Level[] LEVELS = {Level.ERROR, Level.WARNING, Level.INFO, Level.DEBUG, Level.TRACE};

    private Log() {}

    /** Called by the native library. */
    private static void fromNative(int level, String message) {
        LOGGER.log(LEVELS[level - 1], message);
    }
}
