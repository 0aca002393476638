package io.fuselage.systemds;

import org.apache.sysds.api.jmlc.Connection;
import org.apache.sysds.api.jmlc.PreparedScript;
import org.apache.sysds.runtime.data.SparseBlockMCSR;
import org.apache.sysds.runtime.matrix.data.MatrixBlock;

/** A program that embeds SystemDS through JMLC, as SystemDS's Python API does too. */
final class Scoring {
    private Scoring() {}

    public static void main(String[] none) {
        try (Connection connection = new Connection()) {
            MatrixBlock weights = new MatrixBlock(4, 1, 1.0);
            PreparedScript score = prepare(connection, "s = sum(exp(W * 0) + W * 2)");
            score.setMatrix("W", weights, true);
            print("bound", score);
            weights.set(0, 0, 3);
            print("set", score);
            weights.getDenseBlockValues()[1] = 5;
            print("written", score);

            PreparedScript failing = prepare(connection, "s = sum(exp(W) + W[as.integer(as.scalar(W[2, 1])), ])");
            failing.setMatrix("W", weights, false);
            try {
                print("out of range", failing);
            } catch (RuntimeException outOfRange) {
                print("after an error", score);
            }

            PreparedScript large = prepare(connection, "s = sum(log(W * 2 + 1))");
            large.setMatrix("W", new MatrixBlock(2100, 1000, (Math.E - 1) / 2), false);
            print("large", large);

            PreparedScript total = prepare(connection, "s = sum(W)");
            total.setMatrix("W", blockThatCannotBeUploaded(), true);
            print("fallback", total);
            print("fallback again", total);
        }
        System.exit(0);
    }

    private static PreparedScript prepare(Connection connection, String script) {
        return connection.prepareScript("W = read('W', data_type='matrix')\n" + script + "\nwrite(s, 's')",
                new String[] {"W"}, new String[] {"s"});
    }

    private static void print(String label, PreparedScript script) {
        System.out.println("= " + label + " " + Math.round(script.executeScript().getDouble("s")));
    }

    /** An upload needs the column indices, and SystemDS's sum does not. */
    @SuppressWarnings("serial")
    private static MatrixBlock blockThatCannotBeUploaded() {
        SparseBlockMCSR rows = new SparseBlockMCSR(10, 100) {
            @Override
            public int[] indexes(int row) {
                throw new IllegalStateException("no indices");
            }
        };
        rows.set(2, 3, 7);
        return new MatrixBlock(10, 100, 1, rows);
    }
}
