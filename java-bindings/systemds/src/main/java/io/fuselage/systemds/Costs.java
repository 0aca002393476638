package io.fuselage.systemds;

import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Decides whether an instruction is worth sending to the device. Times are estimates in nanoseconds, from sizes alone,
 * so that a script runs in the same places every time.
 *
 * <p>Opening the device, compiling and uploading pay off only over later instructions, which are not known. Each is
 * therefore done once the savings that were forgone for want of it would have paid for it, or at once for large work.
 */
final class Costs {
    /** Inputs of fewer cells in all are never worth a look. */
    static final long LEAST_CELLS = 1 << 17;

    // For each cell or entry. SystemDS allocates and counts what it writes, and so does a download.
    private static final double HOST_READ = 0.25;
    private static final double HOST_WRITE = 2;
    private static final double HOST_MULTIPLICATION = 0.02;
    private static final double DEVICE_ACCESS = 0.01;
    private static final double TRANSFER = 0.5;
    /** An entry of a sparse matrix costs as much as so many cells. */
    private static final double ENTRY = 8;

    private static final double LAUNCH = 30e3;
    private static final double COMPILE = 200e6;
    private static final double OPEN = 500e6;
    /** A saving from which one instruction opens the device, and from which it then gets a kernel. */
    private static final double OPENS_AT_ONCE = 10e6;
    private static final double COMPILES_AT_ONCE = 0.4e6;

    private final Device device;
    private final Residence residence;
    private final Map<List<Graph.Step>, Double> forgoneByProgram = new HashMap<>();
    private double forgoneInAll;

    Costs(Device device, Residence residence) {
        this.device = device;
        this.residence = residence;
    }

    boolean pays(Graph graph, Term result, List<Operand> operands) {
        List<Operand> matrices = operands.stream().filter(Operand::isMatrix).toList();
        boolean allSparse = !matrices.isEmpty() && matrices.stream().allMatch(matrix -> matrix.entries() != Term.DENSE);
        if (allSparse && graph.multiplications() > 0
                && result.stored() > matrices.stream().mapToLong(Operand::stored).sum()) {
            // A product of sparse matrices is sparse in SystemDS, and dense in Fuselage.
            return false;
        }
        double written = weight(result.entries(), result.stored());
        // The result may have to come back once.
        double saving = written * (HOST_WRITE - DEVICE_ACCESS - TRANSFER)
                + graph.multiplications() * HOST_MULTIPLICATION - LAUNCH;
        double uploads = 0;
        for (Operand matrix : matrices) {
            double cells = weight(matrix.entries(), matrix.stored());
            saving += cells * (HOST_READ - DEVICE_ACCESS + (matrix.isOnlyOnDevice() ? TRANSFER + HOST_WRITE : 0));
            uploads += matrix.block() == null ? 0 : cells * TRANSFER;
        }
        if (saving <= 0) {
            return false;
        }
        // Each missing input is credited with its share of the saving.
        double forgone = 0;
        for (Operand matrix : matrices) {
            if (matrix.block() != null && uploads > 0) {
                double share = weight(matrix.entries(), matrix.stored()) * TRANSFER / uploads;
                forgone += residence.forgo(matrix.variable(), saving * share);
            }
        }
        return forgone >= uploads && paysForSetUp(graph, result, saving);
    }

    private synchronized boolean paysForSetUp(Graph graph, Term result, double saving) {
        forgoneInAll += saving;
        if (!device.isOpen() && saving < OPENS_AT_ONCE && forgoneInAll < OPEN) {
            return false;
        }
        if (saving >= COMPILES_AT_ONCE || graph.operandBehind(result) != null) {
            return true;
        }
        List<Graph.Step> steps = graph.stepsTo(result);
        return device.hasProgram(steps) || forgoneByProgram.merge(steps, saving, Double::sum) >= COMPILE;
    }

    private static double weight(long entries, long stored) {
        return entries == Term.DENSE ? stored : stored * ENTRY;
    }
}
