package io.fuselage.spark;

import io.fuselage.Engine;
import io.fuselage.Matrix;
import io.fuselage.MissingLibraryException;
import io.fuselage.Options;
import io.fuselage.Precision;
import io.fuselage.Program;
import io.fuselage.Regroup;
import io.fuselage.Results;
import java.lang.System.Logger.Level;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.LongPredicate;

/** This JVM's engine for one device, precision and way to regroup, with its programs and its cached partitions. */
final class Device {
    private static final int MAX_PROGRAMS = 256;
    /** The share of a GPU's free memory that partitions may take. The rest is for results and scratch. */
    private static final double GPU_CACHE_SHARE = 0.75;
    private static final Map<List<Object>, Device> OPEN = new HashMap<>();
    private static Engine parser;

    final Engine engine;
    final LeasedCache<Key, List<DeviceBlock>> partitions =
            new LeasedCache<>(blocks -> blocks.forEach(DeviceBlock::close));
    private final LeasedCache<String, Program> programs = new LeasedCache<>(Program::close);
    private final long gpuCacheLimit;

    record Key(long frame, int partition) {}

    /** A block on the device. */
    record DeviceBlock(int rows, long order, Map<String, Matrix> matrices) implements AutoCloseable {
        @Override
        public void close() {
            matrices.values().forEach(Matrix::close);
        }
    }

    private Device(Engine engine) {
        this.engine = engine;
        gpuCacheLimit = (long) (GPU_CACHE_SHARE * engine.availableMemory());
    }

    /** The device that the settings choose for a task with this GPU address from Spark, or with null. */
    static synchronized Device of(Settings settings, String assigned) {
        String choice = settings.device();
        if (assigned == null || !choice.equals("auto") && !choice.equals("cuda")) {
            return named(choice.equals("auto") ? "cpu" : choice, settings);
        }
        List<Object> fallback = List.of("instead of " + assigned, settings.precision(), settings.regroup());
        if (choice.equals("auto") && OPEN.containsKey(fallback)) {
            return OPEN.get(fallback);
        }
        try {
            return named("cuda:" + assigned, settings);
        } catch (MissingLibraryException | IllegalArgumentException cause) {
            String why = "Spark assigned the GPU " + assigned + ", which cannot be used: " + cause.getMessage();
            if (choice.equals("cuda")) {
                throw new IllegalStateException(why, cause);
            }
            System.getLogger("io.fuselage").log(Level.WARNING, "running on the CPU: " + why);
            OPEN.put(fallback, named("cpu", settings));
            return OPEN.get(fallback);
        }
    }

    private static Device named(String name, Settings settings) {
        return named(name, settings.precision(), settings.regroup(), settings.threads());
    }

    static synchronized Device named(String name, Precision precision, Regroup regroup, int threads) {
        String full = name.equals("cuda") ? "cuda:0" : name;
        // The CPU keeps its bits with atomics allowed, and is spared the transposing of each sparse block.
        Options options = Options.defaults().device(full).precision(precision).regroup(regroup).threads(threads)
                .allowAtomics(full.equals("cpu"));
        return OPEN.computeIfAbsent(List.of(full, precision, regroup), key -> new Device(Engine.open(options)));
    }

    /** An engine that only parses scripts, which happens before any settings are known. */
    static synchronized Engine parser() {
        if (parser == null) {
            parser = Engine.open(Options.defaults().device("cpu").threads(1));
        }
        return parser;
    }

    /** Frees the partitions of some frames on every device. */
    static void evictFrames(LongPredicate frames) {
        List<Device> devices;
        synchronized (Device.class) {
            devices = new ArrayList<>(OPEN.values());
        }
        devices.forEach(device -> device.partitions.evict(key -> frames.test(key.frame())));
    }

    long cacheLimit(Settings settings) {
        if (settings.cacheLimit() >= 0) {
            return settings.cacheLimit();
        }
        return engine.device().equals("cpu") ? settings.hostCacheLimit() : gpuCacheLimit;
    }

    /** Uploads some of a block's matrices. */
    DeviceBlock load(Block block, Collection<String> names, Layout layout) {
        DeviceBlock loaded = new DeviceBlock(block.rows, block.order, new HashMap<>());
        try {
            for (String name : names) {
                Tile tile = block.tiles.get(name);
                Tile converted = layout.sparse().contains(name) ? tile.sparse() : tile.dense();
                loaded.matrices.put(name, converted.upload(engine));
            }
        } catch (RuntimeException failure) {
            loaded.close();
            throw failure;
        }
        return loaded;
    }

    /** Runs a graph on the values that it names, which are numbers, matrices or tiles, and fetches its outputs. */
    HashMap<String, Tile> run(String graph, Map<String, ?> values) {
        List<Matrix> uploads = new ArrayList<>();
        try (var entry = programs.acquire(graph, 1, MAX_PROGRAMS, any -> true).orElseThrow()) {
            Program program = entry.get(() -> engine.compileJson(graph));
            Map<String, Object> inputs = new HashMap<>();
            for (String name : program.inputs()) {
                inputs.put(name, values.get(name));
                if (values.get(name) instanceof Tile tile) {
                    uploads.add(tile.upload(engine));
                    inputs.put(name, uploads.get(uploads.size() - 1));
                }
            }
            HashMap<String, Tile> outputs = new HashMap<>();
            try (Results results = program.run(inputs)) {
                program.outputs().forEach(name -> outputs.put(name, Tile.download(results.matrix(name))));
            }
            return outputs;
        } finally {
            uploads.forEach(Matrix::close);
        }
    }
}
