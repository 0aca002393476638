package io.fuselage.spark;

import java.io.Serializable;
import java.util.List;
import java.util.Set;

/**
 * What the driver has learnt of a frame, and each task must know.
 *
 * @param frame a number that no other frame of this driver has
 * @param sparse the matrices that are sparse on a device, whatever their tiles are
 */
record Layout(long frame, Set<String> sparse, List<Part> parts) implements Serializable {
    /**
     * One partition.
     *
     * @param bytes what its matrices take on a device, in f64
     */
    record Part(int index, long firstRow, long rows, long bytes, long fingerprint) implements Serializable {}
}
