package io.fuselage.spark;

import io.fuselage.Engine;
import io.fuselage.Matrix;
import io.fuselage.Pairs;
import io.fuselage.Storage;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.NavigableMap;
import java.util.Objects;
import java.util.TreeMap;
import java.util.function.BiFunction;
import java.util.stream.IntStream;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;
import scala.Tuple2;

/**
 * The products of all pairs of a matrix's rows.
 *
 * <p>The rows are cut into blocks, and each pair of blocks in {@link Pairs#schedule} is a task. A shuffle brings it
 * its two blocks, once for all results of this object.
 */
public final class SparkPairs {
    private final SparkSession session;
    private final Plan plan;
    /** For each position in the schedule, pieces of its blocks with their first rows. */
    private final JavaPairRDD<Integer, Iterable<Tuple2<Long, Tile>>> pieces;

    private SparkPairs(Frame frame, Plan plan) {
        session = frame.session;
        this.plan = plan;
        pieces = JavaPairRDD.fromJavaRDD(frame.blocks.mapPartitionsWithIndex(plan::cut, false))
                .groupByKey(plan.schedule.size());
    }

    /**
     * {@return the pairs of a matrix's rows} No job runs yet.
     *
     * @param frame the rows
     * @param matrix one of its matrices, dense or sparse
     * @param blocks the number of blocks, or 0 for as few as hold at most 8192 rows each
     * @param cell the type to multiply in
     */
    public static SparkPairs of(Frame frame, String matrix, int blocks, Pairs.Cell cell) {
        frame.checkOpen();
        List<Pairs.BlockPair> schedule = Pairs.schedule(frame.rows(), blocks);
        int count = (int) schedule.stream().filter(pair -> pair.left() == pair.right()).count();
        return new SparkPairs(frame, new Plan(matrix, frame.rows(), frame.cols(matrix), count, schedule,
                Objects.requireNonNull(cell, "cell"), frame.layout, frame.settings));
    }

    /** {@return the checksum of {@link Pairs.Tally}, for one iteration} It does not depend on the number of blocks. */
    public long checksum() {
        return pieces.map(plan::checksum).reduce(Long::sum);
    }

    /** {@return a row for each pair} Its columns are the row numbers {@code i < j}, from 0, and {@code product}. */
    public Dataset<Row> products() {
        return session.createDataFrame(pieces.flatMap(plan::products), new StructType()
                .add("i", DataTypes.LongType, false).add("j", DataTypes.LongType, false)
                .add("product", DataTypes.DoubleType, false));
    }

    /** What travels to the tasks. */
    private record Plan(String matrix, long rows, long cols, int blocks, List<Pairs.BlockPair> schedule,
            Pairs.Cell cell, Layout layout, Settings settings) implements Serializable {

        long firstRow(int block) {
            return block * rows / blocks;
        }

        /** Each piece of a partition, once for each pair that needs it. */
        Iterator<Tuple2<Integer, Tuple2<Long, Tile>>> cut(int partition, Iterator<Block> all) {
            Layout.Part part = layout.parts().get(partition);
            BlockReader reader = new BlockReader(all, part, Cluster.task());
            return reader.stream().flatMap(block -> {
                long end = part.firstRow() + reader.rows();
                return cut(block.tiles.get(matrix), end - block.rows, end).stream();
            }).iterator();
        }

        private List<Tuple2<Integer, Tuple2<Long, Tile>>> cut(Tile tile, long start, long end) {
            List<Tuple2<Integer, Tuple2<Long, Tile>>> pieces = new ArrayList<>();
            for (int block = 0; block < blocks; block++) {
                long first = Math.max(start, firstRow(block));
                long count = Math.min(end, firstRow(block + 1)) - first;
                Tile piece = count > 0 ? tile.slice((int) (first - start), (int) count) : null;
                for (int at = 0; piece != null && at < schedule.size(); at++) {
                    if (schedule.get(at).left() == block || schedule.get(at).right() == block) {
                        pieces.add(new Tuple2<>(at, new Tuple2<>(first, piece)));
                    }
                }
            }
            return pieces;
        }

        long checksum(Tuple2<Integer, Iterable<Tuple2<Long, Tile>>> task) {
            return multiply(task, (pairs, pair) -> pairs.run(pair).checksum());
        }

        Iterator<Row> products(Tuple2<Integer, Iterable<Tuple2<Long, Tile>>> task) {
            double[] products = multiply(task, Pairs::productsOf);
            Pairs.BlockPair pair = schedule.get(task._1());
            long top = firstRow(pair.left());
            long left = firstRow(pair.right());
            long width = firstRow(pair.right() + 1) - left;
            return IntStream.range(0, products.length)
                    .filter(at -> pair.left() != pair.right() || at / width < at % width)
                    .mapToObj(at -> RowFactory.create(Math.min(top + at / width, left + at % width),
                            Math.max(top + at / width, left + at % width), products[at]))
                    .iterator();
        }

        private <T> T multiply(Tuple2<Integer, Iterable<Tuple2<Long, Tile>>> task,
                BiFunction<Pairs, Pairs.BlockPair, T> work) {
            Engine engine = Device.of(settings, Cluster.task().gpu()).engine;
            Pairs.BlockPair pair = schedule.get(task._1());
            NavigableMap<Long, Tile> pieces = new TreeMap<>();
            task._2().forEach(piece -> pieces.put(piece._1(), piece._2()));
            try (Matrix left = upload(engine, pieces, pair.left());
                    Matrix right = pair.left() == pair.right() ? left.share() : upload(engine, pieces, pair.right());
                    Pairs pairs = Pairs.ofBlocks(rows, blocks, pair, left, right, cell)) {
                return work.apply(pairs, pair);
            }
        }

        private Matrix upload(Engine engine, NavigableMap<Long, Tile> all, int block) {
            var pieces = all.subMap(firstRow(block), firstRow(block + 1));
            if (layout.sparse().contains(matrix)) {
                return Tile.stack(pieces.values().stream().map(Tile::sparse).toList()).upload(engine);
            }
            try (Matrix dense = engine.zeros(firstRow(block + 1) - firstRow(block), cols, Storage.F64)) {
                pieces.forEach((first, piece) -> dense.writeRows(first - firstRow(block), piece.dense().values));
                return dense.share();
            }
        }
    }
}
