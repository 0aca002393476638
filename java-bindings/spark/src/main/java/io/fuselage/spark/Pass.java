package io.fuselage.spark;

import io.fuselage.Split;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.broadcast.Broadcast;
import org.apache.spark.ml.linalg.SQLDataTypes;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.util.TaskCompletionListener;
import scala.Tuple2;

/** One pass of a split, as Spark jobs. It is serialised for each task. */
record Pass(Split split, Split.Step step, Settings settings, Layout layout, Cluster.OpenFrames openFrames,
        Broadcast<HashMap<String, Object>> values) implements Serializable {

    /** Broadcasts those of the values that the pass reads. */
    Pass(Frame frame, Split split, Split.Step step, Map<String, Object> values) {
        this(split, step, frame.settings, frame.layout, Cluster.openFrames(),
                frame.context().broadcast(read(step, values)));
    }

    private static HashMap<String, Object> read(Split.Step step, Map<String, Object> values) {
        HashMap<String, Object> read = new HashMap<>();
        Stream.concat(step.inputs().stream(), step.cuts().values().stream())
                .filter(values::containsKey)
                .forEach(name -> read.put(name, values.get(name)));
        return read;
    }

    private Scan scan(int partition) {
        openFrames.freeClosedFrames();
        Scan.Job job = new Scan.Job(split, step, settings, layout, values.value());
        return new Scan(job, layout.parts().get(partition), Cluster.task());
    }

    /** Aggregates all rows. Partitions merge in their order, in a tree whose shape does not depend on timing. */
    PartialAggregate reduce(Frame frame) {
        try {
            if (frame.rows() == 0) {
                return reduceEmpty(frame.emptyBlock());
            }
            JavaPairRDD<Integer, PartialAggregate> partials = JavaPairRDD.fromJavaRDD(
                    frame.blocks.mapPartitionsWithIndex(
                            (index, blocks) -> List.of(new Tuple2<>(index, reduce(index, blocks))).iterator(), true));
            int fanIn = settings.fanIn();
            for (int count = layout.parts().size(); count > fanIn; count = partials.getNumPartitions()) {
                partials = partials.groupBy(partial -> partial._1() / fanIn, (count + fanIn - 1) / fanIn)
                        .mapValues(this::merge);
            }
            return merge(partials.collect());
        } finally {
            values.destroy();
        }
    }

    /** Gives each total of a seed, for the rows before each partition. {@code none} has those of no rows. */
    Map<String, Scan.Starts> starts(Frame frame, Map<String, Object> none) {
        try {
            Map<String, Scan.Starts> starts = new HashMap<>();
            PartialAggregate before = new PartialAggregate();
            for (PartialAggregate next : frame.blocks
                    .mapPartitionsWithIndex((index, blocks) -> List.of(reduce(index, blocks)).iterator(), true)
                    .collect()) {
                for (String name : step.states().keySet()) {
                    starts.computeIfAbsent(name, any -> new Scan.Starts(new ArrayList<>())).byPartition()
                            .add(before.states == null ? none.get(name) : before.states.get(name));
                }
                before.append(split, step, settings.threads(), next.rows, next.states);
            }
            return starts;
        } finally {
            values.destroy();
        }
    }

    private PartialAggregate reduce(int partition, Iterator<Block> blocks) {
        if (layout.parts().get(partition).rows() == 0) {
            return new PartialAggregate();
        }
        try (Scan scan = scan(partition)) {
            return scan.reduce(blocks);
        }
    }

    private PartialAggregate reduceEmpty(Block empty) {
        Scan.Job job = new Scan.Job(split, step, settings.onCpu(), layout, values.value());
        try (Scan scan = new Scan(job, new Layout.Part(0, 0, 0, 0, 0), new Task("driver", null, () -> {}))) {
            PartialAggregate nothing = new PartialAggregate();
            nothing.states = scan.run(empty);
            return nothing;
        }
    }

    private PartialAggregate merge(Iterable<Tuple2<Integer, PartialAggregate>> partials) {
        Map<Integer, PartialAggregate> ordered = new TreeMap<>();
        partials.forEach(partial -> ordered.put(partial._1(), partial._2()));
        return PartialAggregate.of(split, step, settings.threads(), ordered.values());
    }

    /** The frame's kept columns, and then one for each result. No job runs yet. */
    Dataset<Row> rows(Frame frame) {
        List<StructField> fields = new ArrayList<>(frame.kept);
        for (Split.Output output : results()) {
            if (frame.kept.stream().anyMatch(field -> field.name().equals(output.name()))) {
                throw new IllegalArgumentException("`" + output.name() + "` is both an output and a kept column");
            }
            DataType type = output.cols() == 1 ? DataTypes.DoubleType : SQLDataTypes.VectorType();
            fields.add(DataTypes.createStructField(output.name(), type, false));
        }
        boolean keepsColumns = !frame.kept.isEmpty();
        return frame.session.createDataFrame(
                frame.blocks.mapPartitionsWithIndex((index, blocks) -> rows(index, blocks, keepsColumns), true),
                DataTypes.createStructType(fields));
    }

    private List<Split.Output> results() {
        return split.outputs().stream().filter(Split.Output::inBlocks).toList();
    }

    private Iterator<Row> rows(int partition, Iterator<Block> blocks, boolean keepsColumns) {
        Scan scan = scan(partition);
        TaskCompletionListener closer = context -> scan.close();
        TaskContext.get().addTaskCompletionListener(closer);
        // Kept columns are only in Spark's blocks. If it computes those again their rows may come in another order,
        // so they cannot be paired with the copy on the device.
        Optional<Stream<HashMap<String, Tile>>> cached = keepsColumns ? Optional.empty() : scan.runCached();
        return cached.map(all -> all.flatMap(outputs -> rows(List.of(), outputs)))
                .orElseGet(() -> scan.read(blocks).stream().flatMap(block -> rows(block.kept, scan.run(block))))
                .iterator();
    }

    /** The rows of one block. {@code kept} is empty if the frame keeps no columns. */
    private Stream<Row> rows(List<Object[]> kept, Map<String, Tile> outputs) {
        List<Tile> tiles = results().stream().map(output -> outputs.get(output.value())).toList();
        return IntStream.range(0, tiles.get(0).rows).mapToObj(row -> {
            Object[] first = kept.isEmpty() ? new Object[0] : kept.get(row);
            Object[] cells = Arrays.copyOf(first, first.length + tiles.size());
            for (int at = 0; at < tiles.size(); at++) {
                cells[first.length + at] = MlConversions.row(tiles.get(at), row);
            }
            return RowFactory.create(cells);
        });
    }
}
