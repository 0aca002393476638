package io.fuselage.spark;

import io.fuselage.Split;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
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
import org.apache.spark.api.java.JavaRDD;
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
        Broadcast<HashMap<String, Object>> values, Map<String, String> tiles) implements Serializable {

    /** Broadcasts those of the values that the pass reads. */
    Pass(Frame frame, Split split, Split.Step step, Map<String, Object> values, Map<String, Spread> spread) {
        this(split, step, frame.settings, frame.layout, Cluster.openFrames(),
                frame.context().broadcast(read(step, values)), new HashMap<>());
        spread.forEach((name, matrix) -> tiles.put(name, matrix.tile()));
    }

    private static HashMap<String, Object> read(Split.Step step, Map<String, Object> values) {
        HashMap<String, Object> read = new HashMap<>();
        Stream.concat(step.inputs().stream(), step.cuts().values().stream())
                .filter(values::containsKey)
                .forEach(name -> read.put(name, values.get(name)));
        return read;
    }

    private Scan scan(TaskInput input) {
        openFrames.freeClosedFrames();
        Scan.Job job = new Scan.Job(split, step, settings, layout, values.value(), tiles);
        return new Scan(job, layout.parts().get(input.index()), Cluster.task(), input.stored());
    }

    /** Aggregates all rows. Partitions merge in their order, in a tree whose shape does not depend on timing. */
    PartialAggregate reduce(JavaRDD<TaskInput> inputs) {
        try {
            JavaPairRDD<Integer, PartialAggregate> partials =
                    inputs.mapToPair(input -> new Tuple2<>(input.index(), reduce(input)));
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
    Map<String, Scan.Starts> starts(JavaRDD<TaskInput> inputs, Map<String, Object> none) {
        try {
            Map<String, Scan.Starts> starts = new HashMap<>();
            PartialAggregate before = new PartialAggregate();
            for (PartialAggregate next : inputs.map(input -> reduce(input)).collect()) {
                for (String name : step.states().keySet()) {
                    starts.computeIfAbsent(name, any -> new Scan.Starts()).byPartition
                            .add(before.states == null ? none.get(name) : before.states.get(name));
                }
                before.append(split, step, settings.threads(), next.rows, next.states);
            }
            return starts;
        } finally {
            values.destroy();
        }
    }

    private PartialAggregate reduce(TaskInput input) {
        if (isEmpty(input)) {
            return new PartialAggregate();
        }
        try (Scan scan = scan(input)) {
            return scan.reduce(input.blocks());
        }
    }

    private boolean isEmpty(TaskInput input) {
        return layout.parts().get(input.index()).rows() == 0;
    }

    /** The aggregates of matrices without rows, which take no job. */
    PartialAggregate reduceEmpty(List<Spread> matrices) {
        Block empty = new Block();
        for (Spread matrix : matrices) {
            empty.tiles.put(matrix.tile(), new Tile(0, Math.toIntExact(matrix.cols()), new double[0]));
        }
        Scan.Job job = new Scan.Job(split, step, settings.onCpu(), layout, values.value(), tiles);
        try (Scan scan = new Scan(job, new Layout.Part(0, 0, 0, 0, 0), new Task("driver", null, () -> {}), List.of())) {
            PartialAggregate nothing = new PartialAggregate();
            nothing.states = scan.run(empty);
            return nothing;
        } finally {
            values.destroy();
        }
    }

    /** The results, as blocks whose tiles have their names after a prefix. No job runs yet. */
    JavaRDD<Block> blocks(JavaRDD<TaskInput> inputs, String prefix) {
        return inputs.flatMap(input -> {
            if (isEmpty(input)) {
                return Collections.emptyIterator();
            }
            try (Scan scan = scan(input)) {
                return scan.store(input.blocks(), prefix).iterator();
            }
        });
    }

    private PartialAggregate merge(Iterable<Tuple2<Integer, PartialAggregate>> partials) {
        Map<Integer, PartialAggregate> ordered = new TreeMap<>();
        partials.forEach(partial -> ordered.put(partial._1(), partial._2()));
        return PartialAggregate.of(split, step, settings.threads(), ordered.values());
    }

    /** The frame's kept columns, and then one for each result. No job runs yet. */
    Dataset<Row> rows(Frame frame, JavaRDD<TaskInput> inputs) {
        List<StructField> fields = new ArrayList<>(frame.kept);
        for (Split.Output output : results()) {
            if (frame.kept.stream().anyMatch(field -> field.name().equals(output.name()))) {
                throw new IllegalArgumentException("`" + output.name() + "` is both an output and a kept column");
            }
            DataType type = output.cols() == 1 ? DataTypes.DoubleType : SQLDataTypes.VectorType();
            fields.add(DataTypes.createStructField(output.name(), type, false));
        }
        boolean keepsColumns = !frame.kept.isEmpty();
        return frame.session.createDataFrame(inputs.flatMap(input -> rows(input, keepsColumns)),
                DataTypes.createStructType(fields));
    }

    /** The outputs that have the frame's rows. */
    List<Split.Output> results() {
        return split.outputs().stream().filter(Split.Output::inBlocks).toList();
    }

    private Iterator<Row> rows(TaskInput input, boolean keepsColumns) {
        Scan scan = scan(input);
        TaskCompletionListener closer = context -> scan.close();
        TaskContext.get().addTaskCompletionListener(closer);
        // Kept columns are only in Spark's blocks. If it computes those again their rows may come in another order,
        // so they cannot be paired with the copy on the device.
        Optional<Stream<HashMap<String, Tile>>> cached = keepsColumns ? Optional.empty() : scan.runCached();
        return cached.map(all -> all.flatMap(outputs -> rows(List.of(), outputs)))
                .orElseGet(() -> scan.read(input.blocks()).stream()
                        .flatMap(block -> rows(block.kept, scan.run(block))))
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
