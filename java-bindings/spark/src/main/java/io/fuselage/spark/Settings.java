package io.fuselage.spark;

import io.fuselage.Precision;
import io.fuselage.Regroup;
import java.io.Serializable;

/**
 * The {@code spark.fuselage} settings of a frame.
 *
 * @param cacheLimit the bytes of partitions that an executor keeps on a device, or -1 for the default
 * @param hostCacheLimit that default on the CPU
 * @param threads those of a call on the CPU
 */
record Settings(String device, Precision precision, Regroup regroup, long cacheLimit, long hostCacheLimit, int threads,
        long blockBytes, int fanIn) implements Serializable {
    Settings onCpu() {
        return new Settings("cpu", precision, regroup, cacheLimit, hostCacheLimit, threads, blockBytes, fanIn);
    }
}
