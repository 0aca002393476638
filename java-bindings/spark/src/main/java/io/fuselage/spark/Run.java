package io.fuselage.spark;

import io.fuselage.Program;
import io.fuselage.Split;
import io.fuselage.Stages;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/** One run of a script over a frame. It splits each stage by rows, and keeps the results that later ones read. */
final class Run implements Stages.Runner, AutoCloseable {
    private final Frame frame;
    private final List<Placement> placements = new ArrayList<>();
    /** The stored results that have not been released. */
    private final Set<StoredRows> stored = new HashSet<>();
    private SparkResults results;

    /** A matrix on the driver. */
    record Local(Tile tile) implements Stages.Value {
        @Override
        public Object shape() {
            return tile.shape();
        }

        @Override
        public double scalar() {
            return tile.scalar();
        }
    }

    Run(Frame frame) {
        this.frame = frame;
    }

    SparkResults results() {
        return results != null ? results : new SparkResults(List.of(), Map.of(), null, placements);
    }

    @Override
    public Map<String, Stages.Value> run(Program stage, Map<String, Object> inputs, Collection<Stages.Value> live,
            boolean isLast) {
        frame.checkOpen();
        releaseAllBut(needed(live.stream()));
        Map<String, Object> shapes = new HashMap<>();
        Map<String, Object> values = new HashMap<>();
        Map<String, Spread> spread = new HashMap<>();
        inputs.forEach((name, input) -> {
            shapes.put(name, input instanceof Stages.Value value ? value.shape() : input);
            if (input instanceof Spread matrix) {
                spread.put(name, matrix);
            } else {
                values.put(name, input instanceof Local local ? local.tile : input);
            }
        });
        Split split = stage.split(shapes, spread.keySet());
        values.putAll(split.numbers());

        Map<String, Stages.Value> outputs = new HashMap<>();
        Dataset<Row> rows = null;
        for (Split.Step step : split.steps()) {
            if (!step.isPass()) {
                values.putAll(Device.of(frame.settings.onCpu(), null).run(step.graph(), values));
                continue;
            }
            List<Spread> read = step.cuts().values().stream().map(spread::get).filter(Objects::nonNull).toList();
            List<StoredRows> parents = read.stream().map(Spread::stored).filter(Objects::nonNull).distinct().toList();
            Pass pass = new Pass(frame, split, step, values, spread);
            if (step.isSeed()) {
                values.putAll(pass.starts(TaskInput.of(frame, parents), values));
            } else if (!step.states().isEmpty()) {
                PartialAggregate all = frame.rows() == 0 ? pass.reduceEmpty(read)
                        : pass.reduce(TaskInput.of(frame, parents));
                values.putAll(all.states);
                placements.addAll(all.placements);
            } else if (!isLast) {
                outputs.putAll(store(pass, parents));
            } else {
                rows = pass.rows(frame, TaskInput.of(frame, parents));
                // The DataFrame is computed later, so what it reads outlives the run.
                Set<StoredRows> kept = needed(read.stream());
                kept.forEach(frame::adopt);
                stored.removeAll(kept);
            }
        }
        if (isLast) {
            results = new SparkResults(split.outputs(), values, rows, placements);
        }
        split.outputs().forEach(
                output -> outputs.computeIfAbsent(output.name(), name -> new Local((Tile) values.get(output.value()))));
        return outputs;
    }

    /** Computes and caches the outputs that have the frame's rows, in one job. */
    private Map<String, Spread> store(Pass pass, List<StoredRows> parents) {
        // A block of the frame or of other results has no tile of such a name.
        String prefix = "\0" + frame.nextStage() + " ";
        StoredRows rows = new StoredRows(pass.blocks(TaskInput.of(frame, parents), prefix), parents);
        stored.add(rows);
        Set<String> sparse = new HashSet<>(rows.blocks.mapPartitions(PartitionStats::sparseTiles).collect());
        // The lineage needs the driver's copy, which Spark frees with it.
        pass.values().unpersist(false);
        return pass.results().stream().collect(Collectors.toMap(Split.Output::name, output -> {
            String tile = prefix + output.value();
            return new Spread(frame, rows, tile, output.cols(), sparse.contains(tile));
        }));
    }

    private static Set<StoredRows> needed(Stream<? extends Stages.Value> values) {
        return values.map(value -> value instanceof Spread matrix ? matrix.stored() : null).filter(Objects::nonNull)
                .flatMap(StoredRows::withRoots).collect(Collectors.toSet());
    }

    private void releaseAllBut(Set<StoredRows> needed) {
        stored.stream().filter(rows -> !needed.contains(rows)).forEach(rows -> StoredRows.release(rows.blocks.rdd()));
        stored.retainAll(needed);
    }

    @Override
    public void close() {
        releaseAllBut(Set.of());
    }
}
