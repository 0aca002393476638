package io.fuselage.spark;

import java.util.Iterator;
import java.util.Objects;
import java.util.stream.Stream;

/** A partition's blocks, which Spark may have computed again. They must hold the rows that the driver knows. */
final class BlockReader {
    private final Iterator<Block> blocks;
    private final Layout.Part part;
    private final Task task;
    private long rows;
    private long fingerprint;

    BlockReader(Iterator<Block> blocks, Layout.Part part, Task task) {
        this.blocks = blocks;
        this.part = part;
        this.task = task;
    }

    /** The rows that have been read. */
    long rows() {
        return rows;
    }

    /** The next block, or null. */
    Block next() {
        task.checkKilled().run();
        Block block = blocks.hasNext() ? blocks.next() : null;
        if (block != null) {
            rows += block.rows;
            fingerprint += block.fingerprint;
        }
        boolean isSame = block == null ? rows == part.rows() && fingerprint == part.fingerprint()
                : rows <= part.rows() && block.problem == null;
        if (!isSame) {
            throw new IllegalStateException("partition " + part.index() + " has other rows than when the frame was"
                    + " built. Its DataFrame is not deterministic, or its source changed: checkpoint it first");
        }
        return block;
    }

    /** The remaining blocks, each read when it is asked for. */
    Stream<Block> stream() {
        return Stream.generate(this::next).takeWhile(Objects::nonNull);
    }
}
