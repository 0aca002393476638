package io.fuselage;

/**
 * Whether sums of products, such as {@code U %*% t(V) %*% x}, are computed in another order than the written one where
 * that is faster. Another order rounds differently.
 */
public enum Regroup {
    /**
     * They are, and the call waits for a check of their operands. If the other order could change a NaN or an infinity,
     * the written one gives the result. Calls that cannot wait, as those of a {@link Bound} or a {@link Recording}, run
     * as written.
     */
    CHECKED,
    /** They are, with no check and no wait. NaN and Inf may then fall differently. */
    ALWAYS,
    /** They run as written. */
    NEVER
}
