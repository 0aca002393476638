/**
 * A Java agent that runs Apache SystemDS's matrix instructions on Fuselage. It has no API.
 *
 * <p>{@code Patches} makes SystemDS call {@code Hooks}. The {@code Dispatcher} turns an instruction into a {@code Job},
 * translates that into a {@code Graph}, asks {@code Costs} whether it pays, and runs it on the {@code Device}.
 * {@code Residence} knows which matrices are there.
 */
package io.fuselage.systemds;
