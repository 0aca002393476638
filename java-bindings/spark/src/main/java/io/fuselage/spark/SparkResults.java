package io.fuselage.spark;

import io.fuselage.Split;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.ml.linalg.Matrix;
import org.apache.spark.ml.linalg.Vector;
import org.apache.spark.ml.linalg.Vectors;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/** The outputs of one run. Those with a row for each of the frame's are a DataFrame; the rest are on the driver. */
public final class SparkResults {
    /** Null for an output that is in the DataFrame. */
    private final Map<String, Tile> tiles = new LinkedHashMap<>();
    private final Dataset<Row> rows;
    private final List<Placement> placements;

    SparkResults(List<Split.Output> outputs, Map<String, Object> values, Dataset<Row> rows,
            List<Placement> placements) {
        outputs.forEach(output -> tiles.put(output.name(), (Tile) values.get(output.value())));
        this.rows = rows;
        this.placements = List.copyOf(placements);
    }

    /** {@return the names of the outputs, in the program's order} */
    public List<String> outputs() {
        return List.copyOf(tiles.keySet());
    }

    /**
     * {@return whether there is such an output among the columns of {@link #rows}}
     *
     * @param name the output
     */
    public boolean hasRows(String name) {
        return tiles.containsKey(name) && tiles.get(name) == null;
    }

    /**
     * {@return the value of a 1 x 1 output}
     *
     * @param name the output
     */
    public double scalar(String name) {
        Tile tile = tile(name);
        if (tile.rows != 1 || tile.cols != 1) {
            throw wrongShape(name, "a scalar");
        }
        return tile.scalar();
    }

    /**
     * {@return an output of one row or one column, as a dense vector}
     *
     * @param name the output
     */
    public Vector vector(String name) {
        Tile tile = tile(name);
        if (tile.rows != 1 && tile.cols != 1) {
            throw wrongShape(name, "a vector");
        }
        return Vectors.dense(MlConversions.matrix(tile).toArray());
    }

    /**
     * {@return an output, dense or sparse}
     *
     * @param name the output
     */
    public Matrix matrix(String name) {
        return MlConversions.matrix(tile(name));
    }

    /**
     * {@return the frame's kept columns, and a column for each output that has a row for each of the frame's} It holds
     * doubles if the output has one column, and else vectors. Like any DataFrame it is computed for each action.
     */
    public Dataset<Row> rows() {
        if (rows == null) {
            throw new IllegalStateException("none of the outputs " + tiles.keySet() + " has the frame's rows");
        }
        return rows;
    }

    /** {@return where each partition with rows was scanned, for each round of aggregates in turn} */
    public List<Placement> placements() {
        return placements;
    }

    private Tile tile(String name) {
        if (tiles.get(name) == null) {
            throw new IllegalArgumentException(hasRows(name)
                    ? "the output `" + name + "` has the frame's rows, so it is a column of rows()"
                    : "the program has no output `" + name + "`; it has " + tiles.keySet());
        }
        return tiles.get(name);
    }

    private IllegalArgumentException wrongShape(String name, String wanted) {
        Tile tile = tiles.get(name);
        return new IllegalArgumentException("`" + name + "` is " + tile.rows + " x " + tile.cols + ", not " + wanted);
    }
}
