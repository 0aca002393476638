package io.fuselage.systemds;

import java.util.ArrayList;
import java.util.List;
import org.apache.sysds.api.DMLScript;
import org.apache.sysds.utils.Statistics;

/** Runs scripts one after another in one JVM, since starting SystemDS takes longer than most of them. */
final class Batch {
    static final String START = "=== script ";
    static final String FAILED = "=== failed: ";

    private Batch() {}

    /** Each argument is a script, and then SystemDS's options for it, a line each. */
    public static void main(String[] runs) {
        for (String run : runs) {
            List<String> arguments = new ArrayList<>(List.of("-exec", "singlenode", "-stats", "3", "-f"));
            arguments.addAll(run.lines().toList());
            System.out.println(START + run.lines().findFirst().orElseThrow());
            Statistics.reset();
            try {
                DMLScript.executeScript(arguments.toArray(String[]::new));
            } catch (Exception | LinkageError failure) {
                Throwable cause = failure;
                while (cause.getCause() != null) {
                    cause = cause.getCause();
                }
                System.out.println(FAILED + failure.getMessage());
                cause.printStackTrace(System.out);
            }
        }
        // SystemDS's thread pools may still be waiting for work.
        System.exit(0);
    }
}
