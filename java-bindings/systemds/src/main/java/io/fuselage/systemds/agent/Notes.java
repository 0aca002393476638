package io.fuselage.systemds.agent;

import java.util.concurrent.atomic.AtomicBoolean;

/** What the agent says on standard error. */
public final class Notes {
    private static final AtomicBoolean FAILURE_SAID = new AtomicBoolean();

    private Notes() {}

    public static void say(String message) {
        System.err.println("Fuselage: " + message);
    }

    /** Says the first failure of the process that SystemDS takes over from. Returns one line for the statistics. */
    public static String failure(Throwable failure) {
        if (!FAILURE_SAID.getAndSet(true)) {
            say("some work falls back to SystemDS, and -stats counts it: " + failure);
        }
        return failure.toString().lines().findFirst().orElseThrow();
    }
}
