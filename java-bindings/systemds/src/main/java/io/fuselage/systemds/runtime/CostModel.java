package io.fuselage.systemds.runtime;

import io.fuselage.systemds.runtime.InstructionGroup.Member;
import io.fuselage.systemds.translate.Graph;
import io.fuselage.systemds.translate.Operand;
import io.fuselage.systemds.translate.Term;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Decides whether a group of instructions is worth sending to the device. Times are estimates in nanoseconds, from
 * sizes alone, so that a script runs in the same places every time.
 *
 * <p>Opening the device, compiling and uploading pay off only over later instructions, which are not known. This is the
 * ski-rental problem: each is done once the savings missed without it add up to its cost, or at once for large work.
 */
final class CostModel {
    /** An instruction that reads and writes fewer cells in all stays in SystemDS. */
    static final long MIN_CELLS = 1 << 17;

    // Times for one cell. Writing includes allocating and counting the nonzeros, which a download needs too.
    private static final double HOST_READ = 0.25;
    private static final double HOST_WRITE = 2;
    private static final double HOST_MULTIPLICATION = 0.02;
    private static final double DEVICE_ACCESS = 0.01;
    private static final double TRANSFER = 0.5;
    /** An entry of a sparse matrix costs as much as this many cells. */
    private static final double CELLS_PER_ENTRY = 8;

    private static final double LAUNCH = 30e3;
    private static final double COMPILE = 200e6;
    private static final double OPEN = 500e6;
    /** The savings from which a single group opens the device, and from which it is compiled. */
    private static final double MIN_SAVING_TO_OPEN = 10e6;
    private static final double MIN_SAVING_TO_COMPILE = 0.4e6;

    private final Device device;
    private final Residency residency;
    private final Map<Graph.Key, Double> missedByProgram = new HashMap<>();
    private double missedInAll;

    CostModel(Device device, Residency residency) {
        this.device = device;
        this.residency = residency;
    }

    boolean pays(InstructionGroup group, List<Term> results) {
        double saving = 0;
        for (Member member : group.members()) {
            List<Term> matrices = member.operands().stream().filter(Operand::isMatrix).map(Operand::term).toList();
            if (member.multiplications() > 0 && matrices.stream().allMatch(Term::isSparse)
                    && member.result().stored() > matrices.stream().mapToLong(Term::stored).sum()) {
                // A product of sparse matrices is sparse in SystemDS, and dense in Fuselage.
                return false;
            }
            saving += matrices.stream().distinct().mapToDouble(CostModel::size).sum() * HOST_READ
                    + size(member.result()) * HOST_WRITE + member.multiplications() * HOST_MULTIPLICATION;
        }
        for (Term result : results) {
            // It may have to be downloaded once.
            saving -= size(result) * (DEVICE_ACCESS + TRANSFER) + LAUNCH;
        }
        double uploads = 0;
        for (Input input : group.inputs()) {
            saving += size(input) * ((input.isOnlyOnDevice() ? TRANSFER + HOST_WRITE : 0) - DEVICE_ACCESS);
            uploads += input.block() == null ? 0 : size(input) * TRANSFER;
        }
        if (saving <= 0) {
            return false;
        }
        // Each input that is not on the device is credited with a share of the saving, by its size.
        double missed = 0;
        for (Input input : group.inputs()) {
            if (input.block() != null && uploads > 0) {
                missed += residency.addMissedSaving(input.variable(), saving * size(input) * TRANSFER / uploads);
            }
        }
        return missed >= uploads && paysForSetUp(group.graph, results, saving);
    }

    private synchronized boolean paysForSetUp(Graph graph, List<Term> results, double saving) {
        missedInAll += saving;
        if (!device.isOpen() && saving < MIN_SAVING_TO_OPEN && missedInAll < OPEN) {
            return false;
        }
        if (saving >= MIN_SAVING_TO_COMPILE) {
            return true;
        }
        Graph.Key key = graph.key(results);
        return key.results().isEmpty() || device.hasProgram(key)
                || missedByProgram.merge(key, saving, Double::sum) >= COMPILE;
    }

    private static double size(Term term) {
        return term.isSparse() ? term.entries() * CELLS_PER_ENTRY : term.cells();
    }

    private static double size(Input input) {
        return input.entries() != Term.DENSE ? input.entries() * CELLS_PER_ENTRY
                : (double) input.variable().getNumRows() * input.variable().getNumColumns();
    }
}
