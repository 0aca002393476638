/**
 * Compiles matrix expressions into fused kernels at run time, for NVIDIA GPUs and for the CPU.
 *
 * <pre>{@code
 * try (Engine engine = Engine.open();
 *      Program program = engine.compile("s = sum(X * k)");
 *      Matrix x = engine.matrix(2, 2, new double[] {1, 2, 3, 4});
 *      Results results = program.run(Map.of("X", x, "k", 2.0))) {
 *     double s = results.scalar("s");
 * }
 * }</pre>
 *
 * <p><b>Closing.</b> The caller closes each {@link AutoCloseable} that a method returns, except the matrices of
 * {@link io.fuselage.Results#matrix}. Objects can be closed in any order, from any thread, and more than once. Closing
 * an engine closes all that came from it. A call that is under way keeps what it uses. What was forgotten is closed
 * when it is collected, with a warning in the {@link System.Logger} {@code io.fuselage}.
 *
 * <p><b>Threads.</b> Every class but {@link io.fuselage.Builder} may be shared between threads. While a call reads
 * cells from an array, no other thread may write them; while it writes them, no other thread may use them.
 *
 * <p><b>Exceptions.</b> All are unchecked. A closed object gives {@link IllegalStateException}; a wrong name, option or
 * overlap {@link IllegalArgumentException}; a null {@link NullPointerException}. Anything else is a subclass of
 * {@link io.fuselage.FuselageException}. Methods that wait or transfer cells throw
 * {@link io.fuselage.WaitInterruptedException} if their thread is interrupted.
 */
package io.fuselage;
