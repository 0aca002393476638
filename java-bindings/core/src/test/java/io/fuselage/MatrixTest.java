package io.fuselage;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.ReadOnlyBufferException;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/** Cells on their way to the device and back. */
class MatrixTest extends Fixture {
    private static final int COLS = 1001;

    /** As doubles, these are more of the device's pieces than a transfer has buffers, and the last piece is short. */
    private static int rowsOn(String device) {
        return device.equals("cpu") ? 650 : 6500;
    }

    @OnEachDevice
    void arraysOfManyPiecesKeepEveryCell(String device) {
        int rows = rowsOn(device);
        Engine engine = open(device);
        double[] cells = counting(rows * COLS);
        Matrix doubles = engine.matrix(rows, COLS, cells);
        assertArrayEquals(cells, doubles.toDoubleArray());
        assertEquals(cells.length * (cells.length + 1.0) / 2, apply(engine, "sum(X)", doubles)[0]);

        float[] narrow = doubles.toFloatArray();
        Matrix floats = engine.matrix(rows, COLS, narrow);
        assertEquals(Storage.F32, floats.storage());
        assertArrayEquals(narrow, floats.toFloatArray());
        assertArrayEquals(cells, floats.toDoubleArray());
    }

    @OnEachDevice
    void aSliceOfAnArrayLeavesTheRestAlone(String device) {
        int rows = rowsOn(device);
        double[] cells = counting(rows * COLS + 10);
        Matrix matrix = open(device).matrix(rows, COLS, DoubleBuffer.wrap(cells, 3, rows * COLS));
        double[] back = new double[cells.length];
        matrix.readRows(0, DoubleBuffer.wrap(back, 3, rows * COLS));
        Arrays.fill(cells, 0, 3, 0);
        Arrays.fill(cells, 3 + rows * COLS, cells.length, 0);
        assertArrayEquals(cells, back);
    }

    @OnEachDevice
    void directBuffersOfEitherByteOrderAreReadFromTheirPosition(String device) {
        int rows = rowsOn(device);
        Engine engine = open(device);
        double[] cells = counting(rows * COLS);
        for (ByteOrder order : List.of(ByteOrder.LITTLE_ENDIAN, ByteOrder.BIG_ENDIAN)) {
            ByteBuffer bytes = ByteBuffer.allocateDirect(1 + cells.length * Double.BYTES).order(order).position(1);
            bytes.asDoubleBuffer().put(cells);
            Matrix matrix = engine.matrix(rows, COLS, Storage.F64, bytes);
            assertArrayEquals(cells, matrix.toDoubleArray());
            assertEquals(1, bytes.position());

            FloatBuffer floats = bytes.asFloatBuffer().limit(cells.length);
            matrix.readRows(0, floats);
            assertEquals(FloatBuffer.wrap(matrix.toFloatArray()), floats);
            assertArrayEquals(cells, engine.matrix(rows, COLS, floats.asReadOnlyBuffer()).toDoubleArray());
        }
    }

    @OnEachDevice
    void halvesTravelAsBytesAndAreWidenedByKernels(String device) {
        Engine engine = open(device);
        ByteBuffer bits = ByteBuffer.allocateDirect(4).putShort((short) 0x3c00).putShort((short) 0xc000).flip();
        assertArrayEquals(new double[] {2, -4}, apply(engine, "X * 2", engine.matrix(1, 2, Storage.F16, bits)));
        Matrix brain = engine.matrix(1, 2, Storage.BF16, bits);
        assertArrayEquals(new double[] {0x1p-7, -2}, brain.toDoubleArray());
        ByteBuffer back = ByteBuffer.allocate(4);
        brain.readRows(0, back);
        assertEquals(bits, back);
    }

    @OnEachDevice
    void specialValuesKeepTheirBits(String device) {
        double[] cells = {Double.NaN, -0.0, Double.MIN_VALUE, Double.NEGATIVE_INFINITY};
        assertArrayEquals(cells, open(device).matrix(4, 1, cells).toDoubleArray());
    }

    @OnEachDevice
    void aMatrixPastTheLengthOfAnArrayMovesInBlocksOfRows(String device) {
        Engine engine = open(device);
        int cols = 1024;
        long rows = (1L << 31) / cols + 2;
        Matrix matrix = engine.zeros(rows, cols, Storage.F16);
        matrix.writeRows(rows - 1, counting(cols));
        double[] lastTwo = new double[2 * cols];
        matrix.readRows(rows - 2, lastTwo);
        assertArrayEquals(new double[cols], Arrays.copyOf(lastTwo, cols));
        assertArrayEquals(counting(cols), Arrays.copyOfRange(lastTwo, cols, 2 * cols));
        assertEquals(7, apply(engine, "sum(X[, 7])", matrix)[0]);
        assertFails(LimitException.class, "readRows", matrix::toDoubleArray);
    }

    @OnEachDevice
    void aTransposeSharesCellsAndACopyDoesNot(String device) {
        Engine engine = open(device);
        Matrix matrix = engine.matrix(2, 3, counting(6));
        Matrix turned = matrix.transposed();
        Matrix copy = engine.zeros(2, 3, Storage.F64);
        copy.copyFrom(matrix);
        matrix.writeRows(1, new float[] {7, 8, 9});
        matrix.close();
        assertEquals(List.of(3L, 2L, 3L, Order.COLUMN_MAJOR),
                List.of(turned.rows(), turned.cols(), turned.pitch(), turned.order()));
        assertArrayEquals(new double[] {1, 7, 2, 8, 3, 9}, turned.toDoubleArray());
        assertArrayEquals(counting(6), copy.toDoubleArray());
    }

    @OnEachDevice
    void emptyMatricesWork(String device) {
        Engine engine = open(device);
        assertArrayEquals(new double[3], apply(engine, "colSums(X)", engine.matrix(0, 3, new double[0])));
        assertEquals(0, engine.matrix(3, 0, new float[0]).toFloatArray().length);
    }

    @OnEachDevice
    void anotherLibrarysMemoryIsReadAndWrittenInPlace(String device) {
        Engine library = open(device);
        Engine engine = open(device);
        Matrix owner = library.matrix(3, 4, counting(12));
        Borrowed middle = Borrowed.at(owner.address() + Double.BYTES, new Shape(2, 3, Storage.F64))
                .order(Order.COLUMN_MAJOR).pitch(4).stream(library.stream());
        try (Matrix view = engine.unsafeBorrow(middle)) {
            assertArrayEquals(new double[] {18, 21}, apply(engine, "rowSums(X)", view));
            engine.compile("X = -X").runInto(Map.of("X", view), Map.of("X", view));
        }
        assertArrayEquals(new double[] {1, -2, -3, 4, 5, -6, -7, 8, 9, -10, -11, 12}, owner.toDoubleArray());
        assertFails(IllegalArgumentException.class, "null",
                () -> engine.unsafeBorrow(Borrowed.at(0, new Shape(1, 1, Storage.F64))));
    }

    @OnEachDevice
    void cellsThatDoNotFitAreRefused(String device) {
        Engine engine = open(device);
        Matrix matrix = engine.matrix(2, 3, counting(6));
        assertFails(ShapeException.class, "6 cells, but 5", () -> engine.matrix(2, 3, new double[5]));
        assertFails(ShapeException.class, "but 0", () -> engine.matrix(1L << 32, 1L << 32, new double[0]));
        assertFails(ShapeException.class, "rows cannot be -2", () -> engine.matrix(-2, -3, new double[6]));
        assertFails(ShapeException.class, "whole rows", () -> matrix.readRows(0, new double[4]));
        assertFails(ShapeException.class, "not within", () -> matrix.writeRows(1, new double[6]));
        assertFails(ShapeException.class, "not within", () -> matrix.readRows(Long.MAX_VALUE, new double[3]));
        assertFails(ShapeException.class, "row cannot be -1", () -> matrix.readRows(-1, new double[3]));
        assertFails(ShapeException.class, "whole cells", () -> matrix.writeRows(0, ByteBuffer.allocateDirect(25)));
        assertFails(ShapeException.class, "not a scalar", matrix::scalar);
        assertThrows(LimitException.class, () -> engine.zeros(Long.MAX_VALUE, Long.MAX_VALUE, Storage.F64));
        assertThrows(ReadOnlyBufferException.class,
                () -> matrix.readRows(0, DoubleBuffer.allocate(3).asReadOnlyBuffer()));
        assertArrayEquals(counting(6), matrix.toDoubleArray());
    }
}
