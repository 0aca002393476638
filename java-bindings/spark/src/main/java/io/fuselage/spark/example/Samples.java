package io.fuselage.spark.example;

import java.util.SplittableRandom;
import java.util.stream.IntStream;
import org.apache.spark.ml.linalg.SQLDataTypes;
import org.apache.spark.ml.linalg.Vectors;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.functions;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;

/** The columns {@code label}, of 0 and 1, and {@code features}. */
final class Samples {
    /** How much of each made-up feature is the one before it. It keeps an optimiser busy for some dozen iterations. */
    private static final double CORRELATION = Double.parseDouble(System.getProperty("correlation", "0.9"));
    /** The stored cells of each made-up row, if it is to be sparse. */
    private static final int ENTRIES = Integer.getInteger("entries", 0);

    private Samples() {}

    static Dataset<Row> of(SparkSession spark, String[] arguments) {
        if (arguments.length == 1) {
            return spark.read().format("libsvm").load(arguments[0])
                    .withColumn("label", functions.col("label").gt(0).cast(DataTypes.DoubleType));
        } else if (arguments.length != 2 || !(arguments[0] + " " + arguments[1]).matches("[1-9]\\d* [1-9]\\d*")) {
            throw new IllegalArgumentException("give a LIBSVM file, or the ROWS and COLUMNS of a made-up one");
        }
        int cols = Integer.parseInt(arguments[1]);
        StructType schema =
                new StructType().add("label", DataTypes.DoubleType).add("features", SQLDataTypes.VectorType());
        Dataset<Long> ids = spark.range(Long.parseLong(arguments[0]));
        return spark.createDataFrame(ids.javaRDD().map(id -> row(id, cols)), schema);
    }

    private static Row row(long id, int cols) {
        SplittableRandom random = new SplittableRandom(id).split();
        boolean isSparse = ENTRIES > 0 && ENTRIES < cols;
        int[] columns = (isSparse ? random.ints(0, cols).distinct().limit(ENTRIES).sorted() : IntStream.range(0, cols))
                .toArray();
        double[] cells = new double[columns.length];
        double score = 0.5;
        for (int at = 0; at < cells.length; at++) {
            double fresh = random.nextGaussian();
            cells[at] = at == 0 ? fresh
                    : CORRELATION * cells[at - 1] + Math.sqrt(1 - CORRELATION * CORRELATION) * fresh;
            score += cells[at] * 3 * Math.sin(columns[at] * columns[at] + 1) / Math.sqrt(cells.length);
        }
        return RowFactory.create(random.nextDouble() * (1 + Math.exp(-score)) < 1 ? 1.0 : 0.0,
                isSparse ? Vectors.sparse(cols, columns, cells) : Vectors.dense(cells));
    }
}
