package io.fuselage.spark;

import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.ml.attribute.AttributeGroup;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.storage.StorageLevel;

/**
 * Columns of a DataFrame as named matrices, with a row for each of its rows, in its order.
 *
 * <p>The rows are packed into blocks, which Spark caches. Executors also keep them on their devices, as far as they
 * fit. The caller closes the frame, which frees both. It lives on the driver, where threads may share it.
 */
public final class Frame implements AutoCloseable {
    final SparkSession session;
    final Settings settings;
    /** The packed rows. A task that does not iterate over them costs no read from Spark's cache. */
    final JavaRDD<Block> blocks;
    final Layout layout;
    /** The columns that results carry. */
    final List<StructField> kept;
    private final JavaRDD<Block> cached;
    private final Map<String, Long> widths = new LinkedHashMap<>();
    private final AtomicLong stages = new AtomicLong();
    private final Set<RDD<Block>> adopted = Collections.synchronizedSet(Collections.newSetFromMap(new WeakHashMap<>()));
    private volatile boolean closed;

    /** Chooses the columns of a frame. */
    public static final class Builder {
        private final Dataset<Row> data;
        private final List<Field> fields = new ArrayList<>();
        private final List<String> kept = new ArrayList<>();
        private StorageLevel level = StorageLevel.MEMORY_AND_DISK();
        private double denseFrom = Double.POSITIVE_INFINITY;

        private Builder(Dataset<Row> data) {
            this.data = Objects.requireNonNull(data, "data");
        }

        /**
         * Adds a matrix. It is sparse if any of its vectors is.
         *
         * @param name its name in scripts
         * @param columns of ML vectors, arrays of doubles or floats, numbers or booleans, which stand side by side
         * @return this builder
         */
        public Builder matrix(String name, String... columns) {
            if (columns.length == 0 || fields.stream().anyMatch(field -> field.matrix().equals(name))) {
                throw new IllegalArgumentException("the matrix `" + name + "` needs columns, and a name of its own");
            }
            Objects.requireNonNull(name, "name");
            fields.addAll(Stream.of(columns).map(column -> Field.of(column, name, field(column).dataType())).toList());
            return this;
        }

        /**
         * Carries columns into {@link SparkResults#rows}.
         *
         * @param columns of any type, such as keys
         * @return this builder
         */
        public Builder keep(String... columns) {
            Stream.of(columns).forEach(column -> kept.add(field(column).name()));
            return this;
        }

        /**
         * Sets how Spark caches the blocks.
         *
         * @param level by default {@code MEMORY_AND_DISK}
         * @return this builder
         */
        public Builder storageLevel(StorageLevel level) {
            this.level = Objects.requireNonNull(level, "level");
            return this;
        }

        /**
         * Makes a matrix dense in spite of its sparse vectors, if it has few gaps. {@code VectorAssembler} gives such
         * columns, and dense work on them is faster.
         *
         * @param density the share of stored cells from which a matrix is dense
         * @return this builder
         */
        public Builder denseFrom(double density) {
            if (!(density >= 0 && density <= 1)) {
                throw new IllegalArgumentException("a density is from 0 to 1, not " + density);
            }
            denseFrom = density;
            return this;
        }

        /**
         * Runs a job that packs, checks and counts the rows.
         *
         * @return the frame, which the caller closes
         * @throws IllegalArgumentException if a matrix has a null, or vectors of different lengths in one column
         */
        public Frame build() {
            if (fields.isEmpty()) {
                throw new IllegalArgumentException("a frame needs at least one matrix");
            }
            return new Frame(this);
        }

        private Column column(String name) {
            return data.col("`" + name.replace("`", "``") + "`");
        }

        private StructField field(String name) {
            return data.select(column(name)).schema().fields()[0];
        }

        /** The width of a column that has no rows. */
        private int declaredWidth(Field field) {
            int width = switch (field.kind()) {
                case NUMBER -> 1;
                case VECTOR -> AttributeGroup.fromStructField(field(field.column())).size();
                case DOUBLES, FLOATS -> -1;
            };
            if (width < 0) {
                throw new IllegalArgumentException("the DataFrame has no rows, so the length of the vectors in `"
                        + field.column() + "` is unknown; VectorSizeHint can state that of ML vectors");
            }
            return width;
        }
    }

    private Frame(Builder builder) {
        List<Field> fields = List.copyOf(builder.fields);
        List<String> columns = fields.stream().map(Field::column).toList();
        session = builder.data.sparkSession();
        settings = Cluster.settings(session.conf());
        kept = builder.kept.stream().map(builder::field).toList();
        long blockBytes = settings.blockBytes();
        List<BlockPacker.Kept> keptTypes = kept.stream().map(field -> new BlockPacker.Kept(field.dataType())).toList();
        Stream<Column> selected = Stream.concat(
                fields.stream().map(field -> field.converted(builder.column(field.column()))),
                builder.kept.stream().map(builder::column));
        cached = builder.data.select(selected.toArray(Column[]::new))
                .queryExecution().toRdd().toJavaRDD()
                .mapPartitions(rows -> new BlockPacker(rows, fields, keptTypes, blockBytes))
                .setName("Fuselage frame")
                .persist(builder.level);
        blocks = new LazyRdd<>(cached).toJavaRDD();
        try {
            List<PartitionStats> stats =
                    blocks.mapPartitions(all -> List.of(new PartitionStats(all)).iterator()).collect();
            int[] found = PartitionStats.widths(stats, columns);
            for (int at = 0; at < fields.size(); at++) {
                long width = found == null ? builder.declaredWidth(fields.get(at)) : found[at];
                widths.merge(fields.get(at).matrix(), width, Long::sum);
            }
            layout = PartitionStats.layout(Cluster.openFrame(), stats, widths, builder.denseFrom);
        } catch (Exception failure) {
            cached.unpersist(false);
            throw failure;
        }
    }

    /**
     * {@return a builder of a frame}
     *
     * @param data the rows, which must be the same each time that Spark computes them
     */
    public static Builder of(Dataset<Row> data) {
        return new Builder(data);
    }

    /** {@return the number of rows} */
    public long rows() {
        return layout.parts().stream().mapToLong(Layout.Part::rows).sum();
    }

    /**
     * {@return the number of columns of a matrix}
     *
     * @param name as given to the builder
     */
    public long cols(String name) {
        if (!widths.containsKey(name)) {
            throw new IllegalArgumentException("the frame has no matrix `" + name + "`; it has " + widths.keySet());
        }
        return widths.get(name);
    }

    /**
     * {@return whether scripts see a matrix as sparse}
     *
     * @param name as given to the builder
     */
    public boolean isSparse(String name) {
        cols(name);
        return layout.sparse().contains(name);
    }

    /**
     * Frees the cached blocks, with those that loops have left for {@link SparkResults#rows}. An executor that its job
     * does not reach frees its device at its next task.
     */
    @Override
    public void close() {
        closed = true;
        JavaSparkContext context = context();
        if (Cluster.closeFrame(layout.frame()) && !context.sc().isStopped()) {
            Cluster.OpenFrames openFrames = Cluster.openFrames();
            int tasks = context.defaultParallelism();
            context.parallelize(Collections.nCopies(tasks, 0), tasks).foreach(any -> openFrames.freeClosedFrames());
            cached.unpersist(false);
            adopted.forEach(StoredRows::release);
        }
    }

    JavaSparkContext context() {
        return JavaSparkContext.fromSparkContext(blocks.context());
    }

    void checkOpen() {
        if (closed) {
            throw new IllegalStateException("the frame is closed");
        }
    }

    /** Its matrices, by name. */
    Map<String, Spread> matrices() {
        checkOpen();
        Map<String, Spread> matrices = new LinkedHashMap<>();
        widths.forEach((name, cols) -> matrices.put(name, new Spread(this, null, name, cols, isSparse(name))));
        return matrices;
    }

    /** A number that no other stage over this frame has. */
    long nextStage() {
        return stages.incrementAndGet();
    }

    /** Keeps stored results until it is closed, or until no DataFrame reads them and Spark frees them. */
    void adopt(StoredRows rows) {
        adopted.add(rows.blocks.rdd());
    }
}
