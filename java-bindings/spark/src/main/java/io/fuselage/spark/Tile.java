package io.fuselage.spark;

import io.fuselage.Csr;
import io.fuselage.Engine;
import io.fuselage.Format;
import io.fuselage.Matrix;
import io.fuselage.Precision;
import io.fuselage.Shape;
import io.fuselage.SparsePattern;
import io.fuselage.SparseShape;
import io.fuselage.Storage;
import java.io.Serializable;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/**
 * A matrix on the heap, by rows or as compressed rows. It never changes.
 *
 * <p>Like all that travels as Spark's data and not in a closure, it is no record, since Kryo cannot read those.
 */
final class Tile implements Serializable {
    private static final long serialVersionUID = 1;

    final int rows;
    final int cols;
    /** Null if it is dense. */
    final int[] starts;
    final int[] columns;
    final double[] values;

    Tile(int rows, int cols, int[] starts, int[] columns, double[] values) {
        this.rows = rows;
        this.cols = cols;
        this.starts = starts;
        this.columns = columns;
        this.values = values;
    }

    Tile(int rows, int cols, double[] cells) {
        this(rows, cols, null, null, cells);
    }

    static Tile download(Matrix matrix) {
        int rows = Math.toIntExact(matrix.rows());
        int cols = Math.toIntExact(matrix.cols());
        if (!matrix.isSparse()) {
            return new Tile(rows, cols, matrix.toDoubleArray());
        }
        Csr csr = matrix.toCsr();
        return new Tile(rows, cols, csr.starts(), csr.columns(), csr.values());
    }

    /** A copy in the engine's precision, which the caller closes. */
    Matrix upload(Engine engine) {
        SparsePattern pattern = isSparse() ? SparsePattern.csr(rows, cols, starts, columns).format(Format.CSR) : null;
        if (engine.precision() == Precision.F64) {
            return isSparse() ? engine.matrix(pattern, values) : engine.matrix(rows, cols, values);
        }
        float[] narrow = new float[values.length];
        for (int at = 0; at < values.length; at++) {
            narrow[at] = (float) values[at];
        }
        return isSparse() ? engine.matrix(pattern, narrow) : engine.matrix(rows, cols, narrow);
    }

    boolean isSparse() {
        return starts != null;
    }

    /** The cell of a 1 x 1 matrix. */
    double scalar() {
        return values.length == 0 ? 0 : values[0];
    }

    /** Its shape, for {@link io.fuselage.Program#split}. */
    Object shape() {
        Shape shape = new Shape(rows, cols, Storage.F64);
        return isSparse() ? new SparseShape(shape, values.length) : shape;
    }

    Tile slice(int first, int count) {
        if (!isSparse()) {
            return new Tile(count, cols, Arrays.copyOfRange(values, first * cols, (first + count) * cols));
        }
        int from = starts[first];
        int to = starts[first + count];
        int[] shifted = Arrays.stream(starts, first, first + count + 1).map(start -> start - from).toArray();
        return new Tile(count, cols, shifted, Arrays.copyOfRange(columns, from, to),
                Arrays.copyOfRange(values, from, to));
    }

    /** Sparse tiles, one below another. */
    static Tile stack(List<Tile> tiles) {
        IntStream.Builder starts = IntStream.builder().add(0);
        int entries = 0;
        for (Tile tile : tiles) {
            for (int row = 1; row <= tile.rows; row++) {
                starts.add(Math.addExact(entries, tile.starts[row]));
            }
            entries += tile.values.length;
        }
        return new Tile(tiles.stream().mapToInt(tile -> tile.rows).sum(), tiles.get(0).cols, starts.build().toArray(),
                tiles.stream().flatMapToInt(tile -> Arrays.stream(tile.columns)).toArray(),
                tiles.stream().flatMapToDouble(tile -> Arrays.stream(tile.values)).toArray());
    }

    /** The same cells by rows. */
    Tile dense() {
        if (!isSparse()) {
            return this;
        }
        double[] cells = new double[Math.multiplyExact(rows, cols)];
        for (int row = 0; row < rows; row++) {
            for (int entry = starts[row]; entry < starts[row + 1]; entry++) {
                cells[row * cols + columns[entry]] = values[entry];
            }
        }
        return new Tile(rows, cols, cells);
    }

    /** The same cells as compressed rows. */
    Tile sparse() {
        if (isSparse()) {
            return this;
        }
        int[] kept = new int[(int) Arrays.stream(values).filter(value -> value != 0).count()];
        Tile sparse = new Tile(rows, cols, new int[rows + 1], kept, new double[kept.length]);
        int entry = 0;
        for (int row = 0; row < rows; row++) {
            for (int col = 0; col < cols; col++) {
                if (values[row * cols + col] != 0) {
                    sparse.columns[entry] = col;
                    sparse.values[entry++] = values[row * cols + col];
                }
            }
            sparse.starts[row + 1] = entry;
        }
        return sparse;
    }
}
