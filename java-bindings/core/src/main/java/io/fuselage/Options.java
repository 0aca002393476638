package io.fuselage;

import java.nio.file.Path;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;

/** The settings of an {@link Engine}, which checks them as it opens. Each method gives a changed copy. */
public final class Options {
    /** By the names that the native side knows. */
    private final Map<String, String> settings;

    private Options(Map<String, String> settings) {
        this.settings = settings;
    }

    /** {@return the defaults} */
    public static Options defaults() {
        return new Options(Map.of());
    }

    /**
     * {@return a copy that runs on this device} The default, {@code auto}, is the first GPU if it can be used and else
     * the CPU. No other choice falls back.
     *
     * @param device {@code auto}, {@code cpu}, {@code cuda} or {@code cuda:N}
     */
    public Options device(String device) {
        return with("device", device);
    }

    /**
     * {@return a copy that computes in this type}
     *
     * @param precision by default {@link Precision#F64}
     */
    public Options precision(Precision precision) {
        return with("precision", precision);
    }

    /**
     * {@return a copy that gives a call on the CPU so many threads}
     *
     * @param count by default one for each core
     */
    public Options threads(int count) {
        return with("threads", count);
    }

    /**
     * {@return a copy that limits the memory of matrices and scratch}
     *
     * @param bytes by default all of the device's
     */
    public Options memoryLimit(long bytes) {
        return with("memoryLimit", bytes);
    }

    /**
     * {@return a copy that lets a GPU add up a sparse {@code t(A) %*% y} by atomics} That can be faster, but the last
     * bits of a result may differ from run to run.
     *
     * @param allow by default false
     */
    public Options allowAtomics(boolean allow) {
        return with("allowAtomics", allow);
    }

    /**
     * {@return a copy that chooses the order of sums of products in this way}
     *
     * @param regroup by default {@link Regroup#CHECKED}
     */
    public Options regroup(Regroup regroup) {
        return with("regroup", regroup);
    }

    /**
     * {@return a copy that replaces built-in templates and headers}
     *
     * @param folder where the files of the same names are
     */
    public Options templates(Path folder) {
        return with("templates", folder);
    }

    /**
     * {@return a copy that takes NVRTC and cuBLASLt from this place}
     *
     * @param folder by default {@code FUSELAGE_CUDA_PATH}, or else a search of the usual places
     */
    public Options cudaPath(Path folder) {
        return with("cudaPath", folder);
    }

    /**
     * {@return a copy that keeps compiled kernels in this place}
     *
     * @param folder by default {@code FUSELAGE_CACHE_DIR}, or else {@code fuselage} in the user's cache folder
     */
    public Options cacheDir(Path folder) {
        return with("cacheDir", folder);
    }

    /**
     * {@return a copy that limits the kernels that are kept on disk}
     *
     * @param bytes by default 256 MiB
     */
    public Options cacheLimit(long bytes) {
        return with("cacheLimit", bytes);
    }

    @Override
    public String toString() {
        return "Options" + settings;
    }

    private Options with(String name, Object value) {
        Map<String, String> changed = new TreeMap<>(settings);
        changed.put(name, value.toString());
        return new Options(changed);
    }

    /** Names and values in turn. */
    String[] flatten() {
        return settings.entrySet().stream()
                .flatMap(setting -> Stream.of(setting.getKey(), setting.getValue()))
                .toArray(String[]::new);
    }
}
