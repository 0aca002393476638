package io.fuselage;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.StringReader;
import java.util.ArrayList;
import java.util.List;
import java.util.logging.Logger;
import java.util.stream.IntStream;
import javax.xml.parsers.DocumentBuilderFactory;
import org.xml.sax.InputSource;

/** CG, LU, all pairs and the roofline report. */
class SolverTest extends Fixture {
    private static Matrix matrix(Engine engine, int cols, double... cells) {
        return engine.matrix(cells.length / cols, cols, cells);
    }

    @OnEachDevice
    void cgSolvesOrGivesTheResidualReached(String device) {
        Engine engine = open(device);
        Matrix a = Solvers.laplace(engine, 10, 10, Format.sell(4, 8));
        Matrix x = engine.matrix(100, 1, counting(100));
        Matrix b = Solvers.power(a, x, 1, null);
        Cg cg = Cg.of(a, "neumann:1");
        List<Long> heard = new ArrayList<>();
        Cg.Solution solution = cg.solve(b, 1e-12, 100, (done, total, residual) -> heard.add(done));
        assertArrayEquals(counting(100), solution.x().toDoubleArray(), 1e-8);
        assertEquals(solution.iterations(), heard.get(heard.size() - 1));
        assertTrue(Solvers.residual(a, cg.solve(b).x(), b) <= 1e-8);

        SolverException unfinished = assertThrows(SolverException.class, () -> cg.solve(b, 1e-12, 2, null));
        assertEquals(SolverException.Reason.NOT_CONVERGED, unfinished.reason());
        assertTrue(unfinished.iterations() == 2 && unfinished.residual() > 1e-3);
        assertFails(SolverException.class, "positive definite", () -> Cg.of(matrix(engine, 1, -1), "jacobi"));
        Cg unsymmetric = Cg.of(matrix(engine, 3, 2, 3, 0, 0, 2, 0, 0, 0, 2));
        assertEquals(SolverException.Reason.NOT_SYMMETRIC,
                assertThrows(SolverException.class, () -> unsymmetric.solve(matrix(engine, 1, 1, 1, 1))).reason());
        assertFails(IllegalArgumentException.class, "preconditioner", () -> Cg.of(a, "ilu"));
        assertFails(IllegalArgumentException.class, "captured", () -> engine.capture(() -> cg.solve(b)));
        assertFails(ShapeException.class, "square", () -> Cg.of(b));
        cg.close();
        assertFails(IllegalStateException.class, "closed", () -> cg.solve(b));
    }

    @OnEachDevice
    void luSolvesOrNamesTheColumn(String device) {
        Engine engine = open(device);
        Matrix exchanged = matrix(engine, 2, 0, 2, 4, 1);
        Lu pivoted = Lu.pivoted(exchanged, null);
        assertArrayEquals(new long[] {1, 0}, pivoted.rows());
        assertArrayEquals(new double[] {1, 3}, pivoted.solve(matrix(engine, 1, 6, 7)).toDoubleArray());
        assertEquals(List.of(), pivoted.tasks());
        assertEquals(1, assertThrows(SolverException.class, () -> Lu.tiled(exchanged, 0, null)).column());

        Lu tiled = Lu.tiled(matrix(engine, 2, 2, 1, 4, 5), 1, null);
        assertArrayEquals(new double[] {2, 1, 2, 3}, tiled.packed().toDoubleArray());
        assertEquals(2, tiled.tasks().stream().mapToLong(Lu.Tasks::diagonal).sum());
        assertFails(SolverException.class, "column 2", () -> Lu.pivoted(matrix(engine, 2, 1, 2, 2, 4), null));
    }

    @OnEachDevice
    void luWarnsOfAnIllConditionedMatrix(String device) {
        Engine engine = open(device);
        double[] hilbert = IntStream.range(0, 14 * 14).mapToDouble(at -> 1.0 / (at / 14 + at % 14 + 1)).toArray();
        List<String> warnings = new ArrayList<>();
        Logger logger = Logger.getLogger("io.fuselage");
        logger.setFilter(record -> !warnings.add(record.getLevel() + " " + record.getMessage()));
        try {
            assertEquals(4, Lu.tiled(matrix(engine, 2, 1, 0, 0, 4), 0, null).condition(), 1e-12);
            Lu lu = Lu.pivoted(matrix(engine, 14, hilbert), null);
            lu.solve(matrix(engine, 1, counting(14)));
            warnings.removeIf(text -> !text.startsWith("WARNING the matrix is ill-conditioned"));
            assertEquals(1, warnings.size());
            assertTrue(lu.condition() > 1e16);
        } finally {
            logger.setFilter(null);
        }
    }

    @OnEachDevice
    void pairsOfBlocksAddUpToTheChecksum(String device) {
        Engine engine = open(device);
        Pairs pairs = Pairs.selfCheck(engine, 100, 1000, 4, Pairs.Cell.F16);
        assertEquals(19630468, Pairs.schedule(100, 4).stream().mapToLong(pair -> pairs.run(pair).checksum()).sum());
        assertEquals(2 * 19630468, pairs.run(2, null).checksum());
        assertFails(IllegalArgumentException.class, "no block 4", () -> pairs.run(new Pairs.BlockPair(0, 4)));
        Pairs rows = Pairs.ofRows(matrix(engine, 2, 1, 2, -3, 4), 0, Pairs.Cell.INT8);
        assertArrayEquals(new double[] {5, 5, 5, 25}, rows.products(null));
        Pairs.BlockPair pair = new Pairs.BlockPair(2, 0);
        Pairs two = Pairs.ofBlocks(3, 3, pair, matrix(engine, 2, 1, 2), matrix(engine, 2, -3, 4), Pairs.Cell.F32);
        assertArrayEquals(new double[] {5}, two.productsOf(pair));
    }

    @OnEachDevice
    void anInterruptOrAnExceptionEndsALongRun(String device) {
        Pairs pairs = Pairs.selfCheck(open(device), 10, 10, 1, Pairs.Cell.F32);
        assertFails(ArithmeticException.class, "enough", () -> pairs.run(1L << 40, (done, total, residual) -> {
            throw new ArithmeticException("enough");
        }));
        Progress interrupt = (done, total, residual) -> Thread.currentThread().interrupt();
        assertThrows(WaitInterruptedException.class, () -> pairs.run(1L << 40, interrupt));
        assertTrue(Thread.interrupted());
        assertEquals(2000, pairs.run(1, null).operations());
    }

    @OnEachDevice
    void aRooflineSeesTheKernelsOfASolveAndIsValidSvg(String device) throws Exception {
        Engine engine = open(options(device).memoryLimit(device.equals("cpu") ? 4 << 20 : 200 << 20));
        Cg cg = Cg.of(Solvers.laplace(engine, 5, 5, Format.AUTO));
        Matrix b = engine.matrix(25, 1, counting(25));
        Roofline report = Roofline.record(engine, () -> cg.solve(b).close());
        assertTrue(report.toString().contains("A %*% p") && report.toJson().contains("roofline_share"));
        var parser = DocumentBuilderFactory.newInstance().newDocumentBuilder();
        var plot = parser.parse(new InputSource(new StringReader(report.toSvg())));
        assertTrue(plot.getElementsByTagName("circle").getLength() >= 3);
        assertFalse(Roofline.record(engine, () -> {}).toJson().contains("calls"));
    }
}
