package io.fuselage;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;

import java.util.Arrays;
import java.util.List;
import java.util.Map;

/** Indexing, groups, order, draws and solves, from the builder, from its script and from its JSON. */
class OperationTest extends Fixture {
    private final Builder b = new Builder();
    private final Expr x = b.input("X");

    private Expr column(double... cells) {
        return b.call("rbind", Arrays.stream(cells).mapToObj(b::literal).toArray(Expr[]::new));
    }

    private void check(String device, Map<Expr, double[]> expected) {
        List<Expr> values = List.copyOf(expected.keySet());
        values.forEach(value -> b.output("r" + values.indexOf(value), value));
        Engine engine = open(device);
        Map<String, ?> inputs = Map.of("X", engine.matrix(3, 2, new double[] {5, 6, 0, 0, 1, 2}));
        Program built = engine.compile(b);
        for (Program program : List.of(built, engine.compile(built.toScript()), engine.compileJson(built.toJson()))) {
            Results results = program.run(inputs);
            for (Expr value : values) {
                double[] found = results.matrix("r" + values.indexOf(value)).toDoubleArray();
                assertArrayEquals(expected.get(value), found, 1e-12);
            }
        }
    }

    @OnEachDevice
    void rowsAreChosenAndReplaced(String device) {
        Expr one = b.literal(1);
        Expr two = b.literal(2);
        check(device, Map.of(
                b.call("[rows]", x, two, b.literal(3)), new double[] {0, 0, 1, 2},
                b.call("[rows]", x, column(3, 3, 1)), new double[] {1, 2, 1, 2, 5, 6},
                b.call("[<-", x, b.literal(9), one, two, two, two), new double[] {5, 9, 0, 9, 1, 2},
                b.call("rev", x), new double[] {1, 2, 0, 0, 5, 6},
                b.call("removeEmpty", x, b.named("margin", b.word("rows"))), new double[] {5, 6, 1, 2}));
    }

    @OnEachDevice
    void rowsAreGroupedAndOrdered(String device) {
        Expr two = b.literal(2);
        check(device, Map.of(
                b.call("groupSums", x, column(2, 1, 2), two), new double[] {0, 0, 6, 8},
                b.call("cumsum", x), new double[] {5, 6, 5, 6, 6, 8},
                b.call("order", x, b.named("index.return", b.literal(1))), new double[] {2, 3, 1},
                b.call("quantile", x, column(0.5, 1)), new double[] {1.5, 6},
                b.call("rowIndexLargest", b.t(x), two), new double[] {1, 3, 1, 3}));
    }

    @OnEachDevice
    void drawsAndSolvesAreThoseOfAScript(String device) {
        Expr one = b.literal(1);
        Expr gram = b.call("crossprod", x);
        check(device, Map.of(
                b.call("rand", one, one, b.named("seed", b.literal(42))), new double[] {0.6129598811967298},
                b.call("solve", gram, b.call("crossprod", x, column(17, 0, 5))), new double[] {1, 2},
                b.call("logdet", gram), new double[] {Math.log(16)},
                b.call("sum", b.call("eigen.values", gram)), new double[] {66}));
    }
}
