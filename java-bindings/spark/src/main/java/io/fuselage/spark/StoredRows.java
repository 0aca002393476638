package io.fuselage.spark;

import java.io.IOException;
import java.lang.System.Logger.Level;
import java.util.Collection;
import java.util.HashSet;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.hadoop.fs.Path;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.rdd.RDD;
import org.apache.spark.storage.StorageLevel;

/**
 * The results of one stage that have the frame's rows, as cached blocks that match the frame's one for one.
 *
 * <p>Spark computes a lost partition again from the results before it. A loop would make that lineage as long as its
 * turns, so a checkpoint ends it every few stages.
 */
final class StoredRows {
    /** The stages from one checkpoint to the next. */
    private static final int MAX_DEPTH = 8;

    final JavaRDD<Block> blocks;
    /** The stages that lie between it and the frame or a checkpoint. */
    private final int depth;
    /** The checkpoints that its lineage starts from. */
    private final Set<StoredRows> roots = new HashSet<>();

    /** No job may have run on the blocks yet. */
    StoredRows(JavaRDD<Block> blocks, Collection<StoredRows> parents) {
        this.blocks = blocks.setName("Fuselage stage").persist(StorageLevel.MEMORY_AND_DISK());
        depth = (parents.stream().mapToInt(parent -> parent.depth).max().orElse(0) + 1) % MAX_DEPTH;
        if (depth > 0) {
            parents.forEach(parent -> roots.addAll(parent.depth == 0 ? Set.of(parent) : parent.roots));
        } else if (blocks.context().getCheckpointDir().isDefined()) {
            blocks.checkpoint();
        } else {
            blocks.rdd().localCheckpoint();
        }
    }

    /** What must stay for as long as it is read. */
    Stream<StoredRows> withRoots() {
        return Stream.concat(Stream.of(this), roots.stream());
    }

    /** Frees the cached blocks of such results, and their checkpoint. */
    static void release(RDD<Block> blocks) {
        if (blocks.context().isStopped()) {
            return;
        }
        blocks.unpersist(false);
        if (blocks.getCheckpointFile().isDefined()) {
            Path folder = new Path(blocks.getCheckpointFile().get());
            try {
                folder.getFileSystem(blocks.context().hadoopConfiguration()).delete(folder, true);
            } catch (IOException cause) {
                System.getLogger("io.fuselage").log(Level.WARNING, "cannot delete the checkpoint " + folder, cause);
            }
        }
    }
}
