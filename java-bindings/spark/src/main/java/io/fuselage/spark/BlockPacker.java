package io.fuselage.spark;

import java.io.Serializable;
import java.util.Arrays;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.NoSuchElementException;
import org.apache.spark.sql.catalyst.CatalystTypeConverters;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.types.DataType;
import scala.Function1;

/** Packs a partition's rows into blocks. A bad row ends it, with a block that says what is wrong. */
final class BlockPacker implements Iterator<Block> {
    /** A column that is kept for results, and how its values become those of a {@code Row}. */
    record Kept(DataType type, Function1<Object, Object> toExternal) implements Serializable {
        /** For the driver to call, since the session's settings choose the classes of dates and times. */
        Kept(DataType type) {
            this(type, CatalystTypeConverters.createToScalaConverter(type));
        }

        Object read(InternalRow row, int position) {
            return toExternal.apply(row.get(position, type));
        }
    }

    /** What a kept value is taken to weigh, in cells. */
    private static final int KEPT_CELLS = 8;
    private static final long GOLDEN_RATIO = 0x9e3779b97f4a7c15L;

    private final Iterator<InternalRow> rows;
    private final List<Field> fields;
    private final List<Kept> kept;
    private final long blockCells;
    private final Map<String, Rows> matrices = new LinkedHashMap<>();
    /** For each field, its matrix and its width. */
    private final Rows[] targets;
    private final int[] widths;
    private final Field.Cells value = new Field.Cells();
    private long rowsRead;
    private boolean failed;

    /** Each row has the values of {@code fields}, and then those to keep. */
    BlockPacker(Iterator<InternalRow> rows, List<Field> fields, List<Kept> kept, long blockBytes) {
        this.rows = rows;
        this.fields = fields;
        this.kept = kept;
        blockCells = blockBytes / Double.BYTES;
        targets = fields.stream().map(field -> matrices.computeIfAbsent(field.matrix(), name -> new Rows()))
                .toArray(Rows[]::new);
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
        long cells = 0;
        do {
            cells += add(rows.next(), block);
        } while (cells < blockCells && hasNext());
        if (!failed) {
            matrices.forEach((name, matrix) -> block.tiles.put(name, matrix.take()));
            block.widths = widths.clone();
        }
        return block;
    }

    /** Adds a row to the block that is being packed, and returns its weight in cells. */
    private long add(InternalRow row, Block block) {
        long cells = 1 + (long) KEPT_CELLS * kept.size();
        long hash = 0;
        for (int field = 0; field < widths.length; field++) {
            boolean isNull = !fields.get(field).read(row, field, value);
            if (isNull || rowsRead > 0 && value.width != widths[field]) {
                block.problem = "the column `" + fields.get(field).column() + "` has " + (isNull ? "a null"
                        : "a vector of " + value.width + " values after some of " + widths[field])
                        + " in row " + rowsRead;
                failed = true;
                return 0;
            }
            widths[field] = value.width;
            targets[field].add(value);
            hash = mix(hash + hash(value));
            cells += value.length;
        }
        for (Rows matrix : matrices.values()) {
            matrix.endRow();
        }
        if (!kept.isEmpty()) {
            Object[] values = new Object[kept.size()];
            Arrays.setAll(values, at -> kept.get(at).read(row, widths.length + at));
            block.kept.add(values);
        }
        block.fingerprint += hash;
        block.order = mix(block.order + hash);
        block.rows++;
        rowsRead++;
        return cells;
    }

    /** A sum and not a chain, so that the processor works on several cells at once. */
    private static long hash(Field.Cells cells) {
        long hash = 0;
        for (int at = 0; at < cells.length; at++) {
            hash += mix(Double.doubleToRawLongBits(cells.values[at]) + cells.index(at) * GOLDEN_RATIO);
        }
        return hash;
    }

    private static long mix(long bits) {
        long spread = (bits ^ bits >>> 29) * GOLDEN_RATIO;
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

        void add(Field.Cells cells) {
            int length = cells.length;
            if (cells.isSparse && columns == null) {
                columns = new int[values.length];
                Arrays.setAll(columns, at -> at < starts[rows] ? at % cols : at - starts[rows]);
            }
            if (count + length > values.length) {
                values = Arrays.copyOf(values, Math.max(count + length, 2 * values.length));
                columns = columns == null ? null : Arrays.copyOf(columns, values.length);
            }
            System.arraycopy(cells.values, 0, values, count, length);
            for (int at = 0; columns != null && at < length; at++) {
                columns[count + at] = col + cells.index(at);
            }
            count += length;
            col = Math.addExact(col, cells.width);
        }

        void endRow() {
            if (++rows == starts.length) {
                starts = Arrays.copyOf(starts, 2 * rows);
            }
            starts[rows] = count;
            cols = col;
            col = 0;
        }

        /** A copy of the rows so far. It then starts again, in the same buffer. */
        Tile take() {
            double[] cells = Arrays.copyOf(values, count);
            Tile tile = columns == null ? new Tile(rows, cols, cells)
                    : new Tile(rows, cols, Arrays.copyOf(starts, rows + 1), Arrays.copyOf(columns, count), cells);
            rows = 0;
            count = 0;
            columns = null;
            return tile;
        }
    }
}
