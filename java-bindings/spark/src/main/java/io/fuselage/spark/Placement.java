package io.fuselage.spark;

import java.io.Serializable;
import java.util.Optional;

/** Where a pass ran over one partition. */
public final class Placement implements Serializable {
    private static final long serialVersionUID = 1;

    /** The executor's id. */
    private final String executor;
    /** The GPU's address, or null. */
    private final String assignedGpu;
    /** The engine's device. */
    private final String device;
    /** Whether nothing of the partition was uploaded. */
    private final boolean cached;

    Placement(String executor, String assignedGpu, String device, boolean cached) {
        this.executor = executor;
        this.assignedGpu = assignedGpu;
        this.device = device;
        this.cached = cached;
    }

    /** {@return the id of the executor} */
    public String executor() {
        return executor;
    }

    /** {@return the address of the GPU that Spark gave the task} */
    public Optional<String> assignedGpu() {
        return Optional.ofNullable(assignedGpu);
    }

    /** {@return {@code cpu} or {@code cuda:N}} */
    public String device() {
        return device;
    }

    /** {@return whether the partition was on the device already} */
    public boolean wasCached() {
        return cached;
    }

    @Override
    public String toString() {
        return device + " of executor " + executor + (cached ? ", cached" : "");
    }
}
