package io.fuselage.spark;

import io.fuselage.Split;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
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

/** One pass of a split, as Spark jobs. It travels to each task. */
record Pass(Split split, Split.Step step, Settings settings, Layout layout, Cluster.Census census,
        Broadcast<HashMap<String, Object>> values) implements Serializable {

    /** Broadcasts those of the values that the pass reads. */
    Pass(Frame frame, Split split, Split.Step step, Map<String, Object> values) {
        this(split, step, frame.settings, frame.layout, Cluster.census(),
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
        census.freeClosedFrames();
        Scan.Job job = new Scan.Job(split, step, settings, layout, values.value());
        return new Scan(job, layout.parts().get(partition), Cluster.task());
    }

    /** The states of all rows. They merge in partition order, in a tree whose shape depends on no timing. */
    Partial reduce(Frame frame) {
        try {
            if (frame.rows() == 0) {
                return overNothing(frame.emptyBlock());
            }
            JavaPairRDD<Integer, Partial> partials = JavaPairRDD.fromJavaRDD(frame.blocks.mapPartitionsWithIndex(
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

    private Partial reduce(int partition, Iterator<Block> blocks) {
        if (layout.parts().get(partition).rows() == 0) {
            return new Partial();
        }
        try (Scan scan = scan(partition)) {
            return scan.reduce(blocks);
        }
    }

    private Partial overNothing(Block empty) {
        Scan.Job job = new Scan.Job(split, step, settings.onCpu(), layout, values.value());
        try (Scan scan = new Scan(job, new Layout.Part(0, 0, 0, 0, 0), new Task("driver", null, () -> {}))) {
            Partial nothing = new Partial();
            nothing.states = scan.run(empty);
            return nothing;
        }
    }

    private Partial merge(Iterable<Tuple2<Integer, Partial>> partials) {
        Map<Integer, Partial> ordered = new TreeMap<>();
        partials.forEach(partial -> ordered.put(partial._1(), partial._2()));
        return Partial.of(split, step, settings.threads(), ordered.values());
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
        return frame.session.createDataFrame(frame.blocks.mapPartitionsWithIndex(this::rows, true),
                DataTypes.createStructType(fields));
    }

    private List<Split.Output> results() {
        return split.outputs().stream().filter(Split.Output::inBlocks).toList();
    }

    private Iterator<Row> rows(int partition, Iterator<Block> blocks) {
        Scan scan = scan(partition);
        TaskCompletionListener closer = context -> scan.close();
        TaskContext.get().addTaskCompletionListener(closer);
        List<String> names = results().stream().map(Split.Output::value).toList();
        return scan.read(blocks).stream().flatMap(block -> {
            List<Tile> tiles = names.stream().map(scan.run(block)::get).toList();
            return IntStream.range(0, block.rows).mapToObj(row -> row(block, tiles, row));
        }).iterator();
    }

    private static Row row(Block block, List<Tile> results, int row) {
        Object[] kept = block.kept.isEmpty() ? new Object[0] : block.kept.get(row);
        Object[] cells = Arrays.copyOf(kept, kept.length + results.size());
        for (int at = 0; at < results.size(); at++) {
            cells[kept.length + at] = Locals.row(results.get(at), row);
        }
        return RowFactory.create(cells);
    }
}
