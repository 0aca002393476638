package io.fuselage;

import java.lang.System.Logger;
import java.lang.System.Logger.Level;

/** The logger of both halves of the library. */
final class Log {
    static final Logger LOGGER = System.getLogger("io.fuselage");
    private static final Logger PRINTS = System.getLogger("io.fuselage.print");

    /** Rust's levels, which count from 1. */
    private static final Level[] LEVELS = {Level.ERROR, Level.WARNING, Level.INFO, Level.DEBUG, Level.TRACE};

    private Log() {}

    /** Called by the native library. */
    private static void fromNative(int level, String message) {
        LOGGER.log(LEVELS[level - 1], message);
    }

    /** Called by the native library for a script's {@code print}, which no setting of the log may drop. */
    private static void print(int level, String line) {
        if (PRINTS.isLoggable(LEVELS[level - 1])) {
            PRINTS.log(LEVELS[level - 1], line);
        } else {
            System.err.println(line);
        }
    }
}
