package io.fuselage;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** Sparse matrices on their way to the device and back. */
class SparseTest extends Fixture {
    private static final int[] STARTS = {0, 2, 3};
    private static final int[] COLUMNS = {0, 2, 1};
    private static final SparsePattern PATTERN = SparsePattern.csr(2, 3, STARTS, COLUMNS);
    private static final double[] CELLS = {1, 0, 2, 0, 3, 0};

    @OnEachDevice
    void everyKindOfPatternGivesItsCellsInEitherWidthAndType(String device) {
        Engine engine = open(device);
        int[] rows = {1, 0, 0, 1};
        int[] cols = {1, 2, 0, 1};
        int[] blockStarts = {0, 3};
        int[] blocks = {0, 1, 2};
        int[] offsets = {1, 3};
        Map<List<SparsePattern>, float[]> spellings = Map.of(
                List.of(PATTERN, SparsePattern.csr(2, 3, wide(STARTS), wide(COLUMNS))), new float[] {1, 2, 3},
                List.of(SparsePattern.triplets(2, 3, rows, cols), SparsePattern.triplets(2, 3, wide(rows), wide(cols))),
                new float[] {1, 2, 1, 2},
                List.of(SparsePattern.bcsr(1, 3, 2, 1, blockStarts, blocks),
                        SparsePattern.bcsr(1, 3, 2, 1, wide(blockStarts), wide(blocks))),
                new float[] {1, 0, 0, 3, 2, 0},
                List.of(SparsePattern.banded(2, 3, offsets), SparsePattern.banded(2, 3, wide(offsets))),
                new float[] {1, 3, 2, Float.NaN});
        spellings.forEach((patterns, floats) -> patterns.forEach(pattern -> {
            double[] doubles = new double[floats.length];
            Arrays.setAll(doubles, at -> floats[at]);
            Matrix narrow = engine.matrix(pattern, floats);
            assertEquals(Storage.F32, narrow.storage());
            assertArrayEquals(CELLS, narrow.toDoubleArray());
            assertArrayEquals(new double[] {5, 9}, apply(engine, "rowSums(X ^ 2)", engine.matrix(pattern, doubles)));
        }));
    }

    @OnEachDevice
    void everyFormatMultipliesPlainAndTransposed(String device) {
        Engine engine = open(options(device).allowAtomics(true));
        for (Format format : List.of(Format.CSR, Format.sell(2, 4), Format.bcsr(2, 2), Format.BANDED)) {
            Matrix a = engine.matrix(PATTERN.format(format), counting(3));
            assertEquals(format, a.format().orElseThrow());
            Matrix x = engine.matrix(3, 1, counting(3));
            Matrix y = engine.matrix(2, 1, new double[] {10, 20});
            engine.multiplyAdd(y, 2, a, x, 1, y);
            assertArrayEquals(new double[] {24, 32}, y.toDoubleArray());
            x.writeRows(0, new double[] {Double.NaN});
            engine.multiplyAdd(x, 1, a.transposed(), y, 0, x);
            assertArrayEquals(new double[] {24, 96, 48}, x.toDoubleArray());
            assertFails(ShapeException.class, "the product is", () -> engine.multiplyAdd(x, 1, a, x, 0, x));
        }
        assertTrue(engine.statistics().analyses() >= 4 && engine.statistics().analysisNanoseconds() > 0);
    }

    @OnEachDevice
    void aSparseResultComesBackAsCompressedRows(String device) {
        Engine engine = open(device);
        Matrix a = engine.matrix(PATTERN, counting(3));
        Results results = engine.compile("R = A * 2; D = A + 1").run(Map.of("A", a));
        Csr csr = results.matrix("R").toCsr();
        assertArrayEquals(STARTS, csr.starts());
        assertArrayEquals(COLUMNS, csr.columns());
        assertArrayEquals(new double[] {2, 4, 6}, csr.values());
        assertArrayEquals(new int[] {0, 1, 0}, a.transposed().toCsr().columns());
        assertEquals(3, results.matrix("R").entries().orElseThrow());

        Matrix dense = results.matrix("D");
        assertFalse(dense.isSparse() || dense.entries().isPresent() || dense.format().isPresent());
        assertFails(IllegalArgumentException.class, "dense matrix", dense::toCsr);
    }

    @OnEachDevice
    void columnsPastAnIntAreReadAsLongs(String device) {
        long[] columns = {5, 1L << 39};
        Matrix a = open(device).matrix(SparsePattern.csr(2, 1L << 40, new long[] {0, 0, 2}, columns), counting(2));
        assertFails(LimitException.class, "readCsr", a::toCsr);
        assertThrows(LimitException.class, a::toDoubleArray);
        long[] starts = new long[3];
        long[] back = new long[2];
        double[] values = new double[2];
        a.readCsr(starts, back, values);
        assertArrayEquals(new long[] {0, 0, 2}, starts);
        assertArrayEquals(columns, back);
        assertArrayEquals(counting(2), values);
        assertFails(ShapeException.class, "2 starts", () -> a.readCsr(back, back, values));
    }

    @Test
    void wrongArraysAreNamed() {
        Engine engine = open("cpu");
        Map<String, SparsePattern> mistakes = Map.of(
                "cannot be -1", SparsePattern.csr(2, 3, STARTS, new int[] {0, -1, 1}),
                "cannot be -7", SparsePattern.triplets(2, 3, new long[] {0, -7, 1}, wide(COLUMNS)),
                "column", SparsePattern.csr(2, 2, STARTS, COLUMNS),
                "but 3 values", SparsePattern.csr(2, 3, new int[3], new int[0]),
                "not a sparse format", PATTERN.format(Format.bcsr(-1, 2)),
                "sigma", PATTERN.format(Format.sell(4, 6)));
        mistakes.forEach((words, pattern) ->
                assertFails(IllegalArgumentException.class, words, () -> engine.matrix(pattern, counting(3))));
        assertFails(ShapeException.class, "cannot be -2",
                () -> engine.matrix(SparsePattern.csr(-2, 3, STARTS, COLUMNS), counting(3)));
        assertFails(IllegalArgumentException.class, "cannot be stored",
                () -> SparsePattern.banded(2, 3, COLUMNS).format(Format.CSR));
        assertThrows(NullPointerException.class, () -> engine.matrix(PATTERN, (float[]) null));
        assertThrows(NullPointerException.class, () -> SparsePattern.csr(2, 3, STARTS, null));
        assertFails(IllegalArgumentException.class, "sparse",
                () -> engine.matrix(PATTERN, counting(3)).writeRows(0, CELLS));
    }

    @Test
    void aSparseShapeIsExplainedByItsEntries() {
        Program program = open("cpu").compile("s = sum(A * log(U %*% t(U)))");
        Shape square = new Shape(1_000_000, 1_000_000, Storage.F64);
        Shape u = new Shape(1_000_000, 8, Storage.F64);
        Explanation plan = program.explain(Map.of("A", new SparseShape(square, 5_000_000), "U", u));
        assertEquals(List.of("outer"), plan.templates());
        assertTrue(plan.movedBytes() < 1e9, plan::toString);
        assertFails(ShapeException.class, "entries cannot be -1",
                () -> program.explain(Map.of("A", new SparseShape(square, -1), "U", u)));
    }

    private static long[] wide(int[] indices) {
        return Arrays.stream(indices).asLongStream().toArray();
    }
}
