package io.fuselage.spark;

import java.util.Arrays;
import org.apache.spark.ml.linalg.DenseMatrix;
import org.apache.spark.ml.linalg.Matrix;
import org.apache.spark.ml.linalg.SparseMatrix;
import org.apache.spark.ml.linalg.Vector;
import org.apache.spark.ml.linalg.Vectors;

/** MLlib's local vectors and matrices as tiles, and back. */
final class MlConversions {
    private MlConversions() {}

    /** A number as it is, and anything else as a tile of its own arrays, since a result may be computed later. */
    static Object input(String name, Object value) {
        if (value instanceof Number number) {
            return number.doubleValue();
        } else if (value instanceof double[] cells) {
            return new Tile(cells.length, 1, cells.clone());
        } else if (value instanceof Vector vector) {
            return input(name, vector.toArray());
        } else if (value instanceof SparseMatrix matrix) {
            SparseMatrix rows = matrix.toSparseRowMajor();
            return new Tile(rows.numRows(), rows.numCols(), rows.colPtrs().clone(), rows.rowIndices().clone(),
                    rows.values().clone());
        } else if (value instanceof Matrix matrix) {
            return new Tile(matrix.numRows(), matrix.numCols(), matrix.transpose().toArray());
        }
        throw new IllegalArgumentException("the input `" + name + "` must be a Number, a double[], or a Vector or"
                + " Matrix of org.apache.spark.ml.linalg, not " + (value == null ? null : value.getClass()));
    }

    static Matrix matrix(Tile tile) {
        double[] values = tile.values.clone();
        if (!tile.isSparse()) {
            return new DenseMatrix(tile.rows, tile.cols, values, true);
        }
        return new SparseMatrix(tile.rows, tile.cols, tile.starts.clone(), tile.columns.clone(), values, true);
    }

    /** A row as a DataFrame holds it: a number if it has one cell, and else a vector. */
    static Object row(Tile tile, int row) {
        int from = tile.isSparse() ? tile.starts[row] : row * tile.cols;
        int to = tile.isSparse() ? tile.starts[row + 1] : from + tile.cols;
        if (tile.cols == 1) {
            return from == to ? 0.0 : tile.values[from];
        }
        double[] values = Arrays.copyOfRange(tile.values, from, to);
        return tile.isSparse() ? Vectors.sparse(tile.cols, Arrays.copyOfRange(tile.columns, from, to), values)
                : Vectors.dense(values);
    }
}
