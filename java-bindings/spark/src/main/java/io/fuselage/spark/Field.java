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

    /**
     * The column's value in one row.
     *
     * @param indices the positions of the values, or null if it is dense
     */
    record Cells(int width, int[] indices, double[] values) {
        Cells(double... values) {
            this(values.length, null, values);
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

    /** The value at a position of a row, or null if it is null or holds one. */
    Cells read(InternalRow row, int position) {
        if (row.isNullAt(position)) {
            return null;
        }
        return switch (kind) {
            case NUMBER -> new Cells(row.getDouble(position));
            case VECTOR -> vector(row.getStruct(position, VECTOR_FIELDS));
            case DOUBLES, FLOATS -> array(row.getArray(position));
        };
    }

    private static Cells vector(InternalRow vector) {
        double[] values = vector.getArray(VALUES).toDoubleArray();
        return vector.getByte(TAG) == DENSE_TAG ? new Cells(values)
                : new Cells(vector.getInt(SIZE), vector.getArray(INDICES).toIntArray(), values);
    }

    private Cells array(ArrayData array) {
        double[] values = new double[array.numElements()];
        for (int at = 0; at < values.length; at++) {
            if (array.isNullAt(at)) {
                return null;
            }
            values[at] = kind == Kind.FLOATS ? array.getFloat(at) : array.getDouble(at);
        }
        return new Cells(values);
    }
}
