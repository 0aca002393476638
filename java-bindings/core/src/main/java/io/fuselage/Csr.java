package io.fuselage;

/**
 * Compressed rows on the host, in arrays that belong to the caller. Each row's columns ascend, and none repeats.
 *
 * @param starts the position of each row's first entry, and then the number of entries
 * @param columns the column of each entry, from 0
 * @param values the value of each entry
 */
public record Csr(int[] starts, int[] columns, double[] values) {}
