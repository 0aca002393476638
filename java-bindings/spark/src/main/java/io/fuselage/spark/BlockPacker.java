package io.fuselage.spark;

import java.io.Serializable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.NoSuchElementException;
import org.apache.spark.ml.linalg.SparseVector;
import org.apache.spark.ml.linalg.Vector;
import org.apache.spark.sql.Row;

/** Packs a partition's rows into blocks. A bad row ends it, with a block that says what is wrong. */
final class BlockPacker implements Iterator<Block> {
    /** A column of the DataFrame, and the matrix that it is a part of. */
    record Field(String column, String matrix) implements Serializable {}

    /** What a kept value is taken to weigh, in cells. */
    private static final int KEPT_CELLS = 8;

    private final Iterator<Row> rows;
    private final List<Field> fields;
    private final long blockCells;
    private final int[] widths;
    private long rowsRead;
    private boolean failed;

    /** Each row has the values of {@code fields}, and then those to keep. */
    BlockPacker(Iterator<Row> rows, List<Field> fields, long blockBytes) {
        this.rows = rows;
        this.fields = fields;
        blockCells = blockBytes / Double.BYTES;
        widths = new int[fields.size()];
    }

    @Override
    public boolean hasNext() {
        return !failed && rows.hasNext();
    }

    @Override
    public Block next() {
        if (!hasNext()) {
            throw new NoSuchElementException();
        }
        Block block = new Block();
        Map<String, Rows> matrices = new HashMap<>();
        List<Rows> targets = new ArrayList<>();
        fields.forEach(field -> targets.add(matrices.computeIfAbsent(field.matrix, name -> new Rows())));
        long cells = 0;
        do {
            Row row = rows.next();
            block.problem = check(row);
            if (block.problem != null) {
                failed = true;
                return block;
            }
            long hash = 0;
            for (int field = 0; field < widths.length; field++) {
                Rows target = targets.get(field);
                int before = target.count;
                target.add(row.get(field));
                for (int at = before; at < target.count; at++) {
                    hash = mix(hash + Double.doubleToLongBits(target.values[at]) + target.column(at));
                }
                cells += target.count - before;
            }
            matrices.values().forEach(Rows::endRow);
            Object[] kept = new Object[row.length() - widths.length];
            Arrays.setAll(kept, at -> row.get(widths.length + at));
            if (kept.length > 0) {
                block.kept.add(kept);
            }
            cells += 1 + (long) KEPT_CELLS * kept.length;
            block.fingerprint += hash;
            block.order = mix(block.order + hash);
            block.rows++;
            rowsRead++;
        } while (cells < blockCells && rows.hasNext());
        matrices.forEach((name, matrix) -> block.tiles.put(name, matrix.finish()));
        block.widths = widths.clone();
        return block;
    }

    private String check(Row row) {
        for (int field = 0; field < widths.length; field++) {
            Object value = row.get(field);
            int width = value instanceof Vector vector ? vector.size() : 1;
            if (value == null || rowsRead > 0 && width != widths[field]) {
                return "the column `" + fields.get(field).column + "` has " + (value == null ? "a null"
                        : "a vector of " + width + " values after some of " + widths[field]) + " in row " + rowsRead;
            }
            widths[field] = width;
        }
        return null;
    }

    private static long mix(long bits) {
        long spread = (bits ^ bits >>> 29) * 0x9e3779b97f4a7c15L;
        return spread ^ spread >>> 32;
    }

    /** A matrix that grows by rows. It is dense until its first sparse vector. */
    private static final class Rows {
        private double[] values = new double[64];
        private int count;
        private int[] columns;
        private int[] starts = new int[64];
        private int rows;
        /** The width of the current row so far, and that of a whole one. */
        private int col;
        private int cols;

        void add(Object value) {
            if (value instanceof SparseVector vector) {
                if (columns == null) {
                    columns = new int[values.length];
                    Arrays.setAll(columns, at -> at < starts[rows] ? at % cols : at - starts[rows]);
                }
                append(vector.values(), vector.indices(), vector.size());
            } else if (value instanceof Vector vector) {
                append(vector.toArray(), null, vector.size());
            } else {
                double number = value instanceof Boolean flag ? flag ? 1 : 0 : ((Number) value).doubleValue();
                append(new double[] {number}, null, 1);
            }
        }

        private void append(double[] cells, int[] indices, int width) {
            if (count + cells.length > values.length) {
                values = Arrays.copyOf(values, Math.max(count + cells.length, 2 * values.length));
                columns = columns == null ? null : Arrays.copyOf(columns, values.length);
            }
            System.arraycopy(cells, 0, values, count, cells.length);
            for (int at = 0; columns != null && at < cells.length; at++) {
                columns[count + at] = col + (indices == null ? at : indices[at]);
            }
            count += cells.length;
            col = Math.addExact(col, width);
        }

        /** The column of a value in the current row. */
        int column(int at) {
            return columns == null ? at - starts[rows] : columns[at];
        }

        void endRow() {
            if (++rows == starts.length) {
                starts = Arrays.copyOf(starts, 2 * rows);
            }
            starts[rows] = count;
            cols = col;
            col = 0;
        }

        Tile finish() {
            double[] cells = Arrays.copyOf(values, count);
            return columns == null ? new Tile(rows, cols, cells)
                    : new Tile(rows, cols, Arrays.copyOf(starts, rows + 1), Arrays.copyOf(columns, count), cells);
        }
    }
}
