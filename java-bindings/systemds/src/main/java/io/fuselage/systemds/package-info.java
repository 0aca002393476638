/**
 * A Java agent that runs Apache SystemDS's matrix instructions on Fuselage. It has no API, and its subpackages are
 * internal. An instruction passes through them in this order:
 *
 * <ol>
 *   <li>{@code agent} patches SystemDS's classes to call {@link io.fuselage.systemds.Hooks}.
 *   <li>{@code translate} turns instructions into a graph in Fuselage's language, with SystemDS's semantics.
 *   <li>{@code runtime} groups instructions, decides where they run, and tracks which matrices are on the device.
 *   <li>{@code check} compares each result with SystemDS's own, on request.
 * </ol>
 */
package io.fuselage.systemds;
