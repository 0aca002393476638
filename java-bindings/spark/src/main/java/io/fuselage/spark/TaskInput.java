package io.fuselage.spark;

import java.util.ArrayList;
import java.util.Collection;
import java.util.Iterator;
import java.util.List;
import org.apache.spark.api.java.JavaRDD;

/**
 * One partition of a frame and of some stored results. None is opened until its first block is asked for.
 *
 * @param index the partition's number
 */
record TaskInput(int index, Iterator<Block> blocks, List<Iterator<Block>> stored) {
    /** One for each partition. The frame comes first, so that a task goes to the executor that caches it. */
    static JavaRDD<TaskInput> of(Frame frame, Collection<StoredRows> stored) {
        JavaRDD<TaskInput> inputs = frame.blocks.mapPartitionsWithIndex(
                (index, blocks) -> List.of(new TaskInput(index, blocks, new ArrayList<>())).iterator(), true);
        for (StoredRows rows : stored) {
            inputs = inputs.zipPartitions(new LazyRdd<>(rows.blocks).toJavaRDD(), (only, blocks) -> {
                TaskInput input = only.next();
                input.stored.add(blocks);
                return List.of(input).iterator();
            });
        }
        return inputs;
    }
}
