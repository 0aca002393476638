package io.fuselage.spark;

import io.fuselage.Precision;
import io.fuselage.Regroup;
import java.io.Serializable;
import java.util.HashSet;
import java.util.Locale;
import java.util.Set;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskKilledException;
import org.apache.spark.network.util.JavaUtils;
import org.apache.spark.resource.ResourceInformation;
import org.apache.spark.sql.RuntimeConfig;

/** What Fuselage takes from Spark: its settings and a task's GPU. Also the driver's list of open frames. */
final class Cluster {
    private static final String PREFIX = "spark.fuselage.";
    private static final long MIN_OVERHEAD_MIB = 384;
    private static final long MAX_BLOCK_BYTES = 1L << 30;
    private static final Set<Long> OPEN_FRAMES = new HashSet<>();
    private static long lastFrame;

    private Cluster() {}

    /** A snapshot of the open frames. Each task carries one, since no job is sure to reach every executor. */
    record OpenFrames(long last, Set<Long> open) implements Serializable {
        void freeClosedFrames() {
            Device.evictFrames(frame -> frame <= last && !open.contains(frame));
        }
    }

    static synchronized long openFrame() {
        OPEN_FRAMES.add(++lastFrame);
        return lastFrame;
    }

    static synchronized boolean closeFrame(long frame) {
        return OPEN_FRAMES.remove(frame);
    }

    static synchronized OpenFrames openFrames() {
        return new OpenFrames(lastFrame, Set.copyOf(OPEN_FRAMES));
    }

    static Settings settings(RuntimeConfig conf) {
        String device = setting(conf, "device", "auto", "auto|cpu|cuda(:\\d{1,9})?", "auto, cpu, cuda or cuda:N");
        Precision precision = setting(conf, "precision", "f64", "f64|f32", "f64 or f32").equals("f32")
                ? Precision.F32 : Precision.F64;
        Regroup regroup = Regroup.valueOf(setting(conf, "regroup", "checked", "checked|always|never",
                "checked, always or never").toUpperCase(Locale.ROOT));
        long cacheLimit = conf.getOption(PREFIX + "cacheLimit").isEmpty() ? -1 : bytes(conf, "cacheLimit", "0");
        long blockBytes = Math.min(bytes(conf, "blockSize", "16m"), MAX_BLOCK_BYTES);
        int fanIn = Integer.parseInt(setting(conf, "fanIn", "64", "[2-9]|[1-9]\\d{1,8}", "a whole number from 2"));

        long heapMib = JavaUtils.byteStringAsMb(conf.get("spark.executor.memory", "1g"));
        String overhead = conf.get("spark.executor.memoryOverhead", Math.max(MIN_OVERHEAD_MIB, heapMib / 10) + "m");
        // An engine's worker threads are shared by all tasks. With one core for each task, its own thread is enough.
        String taskCores = conf.get("spark.task.cpus", "1");
        int threads = Double.parseDouble(taskCores) <= 1 ? 1
                : (int) Double.parseDouble(conf.get("spark.executor.cores", taskCores));
        long hostCacheLimit = (JavaUtils.byteStringAsMb(overhead) << 20) / 2;
        return new Settings(device, precision, regroup, cacheLimit, hostCacheLimit, threads, blockBytes, fanIn);
    }

    private static String setting(RuntimeConfig conf, String name, String fallback, String pattern, String expected) {
        String value = conf.get(PREFIX + name, fallback).trim().toLowerCase(Locale.ROOT);
        if (!value.matches(pattern)) {
            throw new IllegalArgumentException(PREFIX + name + " must be " + expected + ", not `" + value + "`");
        }
        return value;
    }

    private static long bytes(RuntimeConfig conf, String name, String fallback) {
        String size = setting(conf, name, fallback, "\\d{1,18}b?|\\d{1,6}[kmgt](i?b)?", "a size such as 512m");
        return JavaUtils.byteStringAsBytes(size.replace("i", ""));
    }

    /** The task that runs on this thread. */
    static Task task() {
        TaskContext context = TaskContext.get();
        ResourceInformation gpus = context.resourcesJMap().get("gpu");
        String gpu = gpus == null || gpus.addresses().length == 0 ? null : gpus.addresses()[0];
        return new Task(SparkEnv.get().executorId(), gpu, () -> {
            if (context.isInterrupted()) {
                throw new TaskKilledException("killed between two blocks");
            }
        });
    }
}
