package io.fuselage.spark;

import io.fuselage.Matrix;
import io.fuselage.OutOfMemoryException;
import io.fuselage.Precision;
import io.fuselage.Regroup;
import io.fuselage.Split;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.stream.Stream;

/** One pass over one partition, on an executor. */
final class Scan implements AutoCloseable {
    /**
     * A pass, and the frame's layout.
     *
     * @param values the broadcast numbers and tiles that the pass reads
     * @param tiles for each input that lies in blocks, its name in them
     */
    record Job(Split split, Split.Step pass, Settings settings, Layout layout, Map<String, Object> values,
            Map<String, String> tiles) {}

    /** A running total of the rows before each partition. It is broadcast, and Kryo cannot write a record. */
    static final class Starts implements Serializable {
        private static final long serialVersionUID = 1;

        /** A number while there are no such rows, and else a tile. */
        final ArrayList<Object> byPartition = new ArrayList<>();
    }

    private final Job job;
    private final Layout.Part part;
    private final Task task;
    /** The blocks of earlier results, which go with the frame's. */
    private final List<Iterator<Block>> stored;
    private final Device device;
    /** The inputs that all blocks share, and then those of the current block. */
    private final Map<String, Object> inputs;
    private final List<Matrix> uploads = new ArrayList<>();
    /** The lease on the cached partition while {@link #runCached} hands out its results. */
    private LeasedCache<Device.Key, List<Device.DeviceBlock>>.Entry lease;
    private long nextRow;

    Scan(Job job, Layout.Part part, Task task, List<Iterator<Block>> stored) {
        this.stored = stored;
        this.job = job;
        this.part = part;
        this.task = task;
        device = Device.of(job.settings, task.gpu());
        inputs = new HashMap<>(job.values);
        inputs.replaceAll((name, value) -> value instanceof Starts all ? all.byPartition.get(part.index()) : value);
        nextRow = part.firstRow();
    }

    /** Aggregates the partition. */
    PartialAggregate reduce(Iterator<Block> blocks) {
        PartialAggregate partial = new PartialAggregate();
        partial.placements.add(visit(blocks,
                block -> partial.append(job.split, job.pass, job.settings.threads(), block.rows(), run(block))));
        return partial;
    }

    /** The outputs of each block, as a block whose tiles have their names after a prefix. */
    List<Block> store(Iterator<Block> blocks, String prefix) {
        List<Block> results = new ArrayList<>();
        visit(blocks, block -> {
            Block result = new Block();
            result.rows = block.rows();
            result.order = block.order();
            run(block).forEach((name, tile) -> result.tiles.put(prefix + name, tile));
            results.add(result);
        });
        return results;
    }

    /** Shows {@code add} each block. They are not read if they are on the device, and stay there if they fit. */
    private Placement visit(Iterator<Block> blocks, Consumer<Device.DeviceBlock> add) {
        BlockReader reader = read(blocks);
        long frame = job.layout.frame();
        boolean isHalved = job.settings.precision() == Precision.F32 && job.layout.sparse().isEmpty();
        long bytes = isHalved ? part.bytes() / 2 : part.bytes();
        // A frame never evicts its own partitions: scans are cyclic, so it would then find none of them again.
        var cached = device.partitions.acquire(new Device.Key(frame, part.index()), bytes,
                device.cacheLimit(job.settings), key -> key.frame() != frame);
        try (var entry = cached.orElse(null)) {
            if (entry != null) {
                entry.get(() -> loadAll(reader)).forEach(add);
            } else {
                reader.stream().forEachOrdered(block -> {
                    try (Device.DeviceBlock loaded = load(block)) {
                        add.accept(loaded);
                    }
                });
            }
        } catch (OutOfMemoryException full) {
            // Spark's next attempt then finds room.
            device.partitions.evict(any -> true);
            throw full;
        }
        return new Placement(task.executor(), task.gpu(), device.engine.device(), reader.rows() == 0);
    }

    /** The outputs of each block, computed as they are asked for, if the partition is on the device. */
    Optional<Stream<HashMap<String, Tile>>> runCached() {
        lease = device.partitions.acquireIfPresent(new Device.Key(job.layout.frame(), part.index())).orElse(null);
        return Optional.ofNullable(lease).map(entry -> entry.get().stream().map(this::run));
    }

    BlockReader read(Iterator<Block> blocks) {
        return new BlockReader(blocks, part, task);
    }

    /** The outputs of the next block. */
    HashMap<String, Tile> run(Block block) {
        try (Device.DeviceBlock loaded = load(block)) {
            return run(loaded);
        }
    }

    private Device.DeviceBlock load(Block block) {
        List<String> names = job.pass.cuts().values().stream().map(job.tiles::get).filter(block.tiles::containsKey)
                .distinct().toList();
        return device.load(block, names, job.layout);
    }

    private List<Device.DeviceBlock> loadAll(BlockReader reader) {
        List<Device.DeviceBlock> loaded = new ArrayList<>();
        try {
            reader.stream().forEachOrdered(block -> loaded.add(device.load(block, block.tiles.keySet(), job.layout)));
        } catch (RuntimeException | Error failure) {
            loaded.forEach(Device.DeviceBlock::close);
            throw failure;
        }
        return loaded;
    }

    private HashMap<String, Tile> run(Device.DeviceBlock block) {
        task.checkKilled().run();
        for (String name : job.pass.inputs()) {
            if (inputs.get(name) instanceof Tile tile && !job.pass.cuts().containsKey(name)
                    && !job.pass.carried().containsKey(name)) {
                uploads.add(tile.upload(device.engine));
                inputs.put(name, uploads.get(uploads.size() - 1));
            }
        }
        Map<String, Object> tiles = new HashMap<>(block.matrices());
        stored.forEach(results -> tiles.putAll(matching(results, block).tiles));
        job.pass.cuts().forEach((name, whole) -> inputs.put(name, job.values.get(whole) instanceof Tile tile
                ? tile.slice((int) nextRow, block.rows()) : tiles.get(job.tiles.get(whole))));
        inputs.put(job.split.offset(), nextRow);
        inputs.put(job.split.blockRows(), block.rows());
        nextRow += block.rows();
        HashMap<String, Tile> outputs = device.run(job.pass.graph(), inputs);
        if (!job.pass.carried().isEmpty()) {
            carry(outputs);
        }
        return outputs;
    }

    /** Takes a block's own totals out of its outputs, and joins them to those that the next block starts from. */
    private void carry(Map<String, Tile> outputs) {
        Map<String, Object> totals = new HashMap<>();
        job.pass.carried().forEach((before, own) -> {
            totals.put(before, inputs.get(before));
            totals.put(own, outputs.remove(own));
        });
        Device cpu = Device.named("cpu", Precision.F64, Regroup.CHECKED, job.settings.threads());
        inputs.putAll(cpu.run(job.pass.carry(), totals));
    }

    /** The next block of some results, which must have been computed from the same rows in the same order. */
    private Block matching(Iterator<Block> results, Device.DeviceBlock block) {
        Block next = results.hasNext() ? results.next() : null;
        if (next == null || next.rows != block.rows() || next.order != block.order()) {
            throw new IllegalStateException("the rows of partition " + part.index() + " have come back in another"
                    + " order, so they no longer match the values that the script has kept for them. Call"
                    + " sortWithinPartitions or checkpoint on its DataFrame first");
        }
        return next;
    }

    @Override
    public void close() {
        uploads.forEach(Matrix::close);
        if (lease != null) {
            lease.close();
        }
    }
}
