package io.fuselage.spark;

import java.io.Serializable;
import org.apache.spark.ml.linalg.SQLDataTypes;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.util.ArrayData;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.BooleanType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.NumericType;

/**
 * A column of the DataFrame, and the matrix that it is a part of.
 *
 * <p>It reads Spark's internal rows, because making a {@code Row} and a {@code Vector} of each takes longer than
 * packing it.
 */
record Field(String column, String matrix, Kind kind) implements Serializable {
    enum Kind { NUMBER, VECTOR, DOUBLES, FLOATS }

    /** A column's value in one row. It is refilled for each, since new arrays take longer than all of the packing. */
    static final class Cells {
        int width;
        boolean isSparse;
        /** How many of the values count, and of their positions if it is sparse. */
        int length;
        int[] indices = {};
        double[] values = {};

        private void reset(int newWidth, int newLength, boolean hasIndices) {
            width = newWidth;
            length = newLength;
            isSparse = hasIndices;
            if (length > values.length) {
                values = new double[length];
                indices = new int[length];
            }
        }

        /** The position of a value. */
        int index(int at) {
            return isSparse ? indices[at] : at;
        }
    }

    // The struct that Spark stores an ML vector in, here as in Parquet files.
    private static final int TAG = 0;
    private static final int SIZE = 1;
    private static final int INDICES = 2;
    private static final int VALUES = 3;
    private static final int VECTOR_FIELDS = 4;
    private static final byte DENSE_TAG = 1;

    static Field of(String column, String matrix, DataType type) {
        if (type instanceof NumericType || type instanceof BooleanType) {
            return new Field(column, matrix, Kind.NUMBER);
        } else if (type.equals(SQLDataTypes.VectorType())) {
            return new Field(column, matrix, Kind.VECTOR);
        } else if (type instanceof ArrayType array && array.elementType().equals(DataTypes.DoubleType)) {
            return new Field(column, matrix, Kind.DOUBLES);
        } else if (type instanceof ArrayType array && array.elementType().equals(DataTypes.FloatType)) {
            return new Field(column, matrix, Kind.FLOATS);
        }
        throw new IllegalArgumentException("the column `" + column + "` holds " + type.simpleString()
                + ", not numbers, array<double>, array<float> or vectors of org.apache.spark.ml.linalg");
    }

    /** The column in the type that {@link #read} expects. */
    Column converted(Column source) {
        return kind == Kind.NUMBER ? source.cast(DataTypes.DoubleType) : source;
    }

    /** Reads the value at a position of a row. Returns false if it is null or holds one. */
    boolean read(InternalRow row, int position, Cells cells) {
        if (row.isNullAt(position)) {
            return false;
        } else if (kind == Kind.NUMBER) {
            cells.reset(1, 1, false);
            cells.values[0] = row.getDouble(position);
        } else if (kind == Kind.VECTOR) {
            readVector(row.getStruct(position, VECTOR_FIELDS), cells);
        } else {
            return readArray(row.getArray(position), cells);
        }
        return true;
    }

    private static void readVector(InternalRow vector, Cells cells) {
        ArrayData values = vector.getArray(VALUES);
        ArrayData indices = vector.getByte(TAG) == DENSE_TAG ? null : vector.getArray(INDICES);
        int length = values.numElements();
        if (indices != null && indices.numElements() != length) {
            throw new IllegalArgumentException(
                    "a sparse vector has " + indices.numElements() + " indices for " + length + " values");
        }
        cells.reset(indices == null ? length : vector.getInt(SIZE), length, indices != null);
        for (int at = 0; at < cells.length; at++) {
            cells.values[at] = values.getDouble(at);
        }
        for (int at = 0; indices != null && at < cells.length; at++) {
            cells.indices[at] = indices.getInt(at);
        }
    }

    private boolean readArray(ArrayData array, Cells cells) {
        cells.reset(array.numElements(), array.numElements(), false);
        for (int at = 0; at < cells.length; at++) {
            if (array.isNullAt(at)) {
                return false;
            }
            cells.values[at] = kind == Kind.FLOATS ? array.getFloat(at) : array.getDouble(at);
        }
        return true;
    }
}
