package io.fuselage.systemds;

/** Ends the attempt to run an instruction on Fuselage, which is then left to SystemDS. The message is the reason. */
final class Left extends RuntimeException {
    static final String SMALL = "cheaper in SystemDS";
    static final String SHAPES = "operands of unexpected shapes";

    private static final long serialVersionUID = 1;

    Left(String reason) {
        super(reason, null, false, false);
    }

    static void unless(boolean condition, String reason) {
        if (!condition) {
            throw new Left(reason);
        }
    }
}
