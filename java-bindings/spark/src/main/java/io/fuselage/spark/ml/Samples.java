package io.fuselage.spark.ml;

import io.fuselage.spark.Frame;
import io.fuselage.spark.SparkProgram;
import io.fuselage.spark.SparkResults;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.spark.ml.param.shared.HasWeightCol;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.functions;
import org.apache.spark.sql.types.DataTypes;

/** The rows of one fit as a frame: the features {@code X}, the weights {@code w}, and the labels {@code y}, if any. */
final class Samples implements AutoCloseable {
    /** From this share of stored cells on, a dense matrix takes no more room on a device than a sparse one. */
    private static final double DENSE_FROM = 0.25;

    private final Frame frame;

    /** Rows of weight 0 are left out. {@code label} and {@code weight} may be null. */
    Samples(Dataset<?> data, String features, String label, String weight) {
        Column weights = weight == null ? functions.lit(1.0) : functions.col(weight).cast(DataTypes.DoubleType);
        List<Column> columns = new ArrayList<>(List.of(functions.col(features).as("features"), weights.as("weight")));
        if (label != null) {
            columns.add(functions.col(label).as("label"));
        }
        Dataset<Row> rows = data.select(columns.toArray(Column[]::new)).filter("NOT (weight <=> 0)");
        Frame.Builder builder = Frame.of(rows).matrix("X", "features").matrix("w", "weight").denseFrom(DENSE_FROM);
        frame = (label == null ? builder : builder.matrix("y", "label")).build();
        if (frame.rows() == 0) {
            frame.close();
            throw new IllegalArgumentException("the DataFrame has no rows" + (weight == null ? "" : " with a weight"));
        }
    }

    /** The estimator's column of weights, or null. */
    static String weightCol(HasWeightCol estimator) {
        return estimator.isDefined(estimator.weightCol()) && !estimator.getWeightCol().isEmpty()
                ? estimator.getWeightCol() : null;
    }

    long rows() {
        return frame.rows();
    }

    int features() {
        return Math.toIntExact(frame.cols("X"));
    }

    boolean isSparse() {
        return frame.isSparse("X");
    }

    SparkResults run(SparkProgram program, Map<String, ?> inputs) {
        return program.run(frame, inputs);
    }

    @Override
    public void close() {
        frame.close();
    }
}
