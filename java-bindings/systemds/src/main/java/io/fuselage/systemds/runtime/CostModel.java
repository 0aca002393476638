package io.fuselage.systemds.runtime;

import io.fuselage.systemds.runtime.Form.Place;
import io.fuselage.systemds.runtime.InstructionGroup.Member;
import io.fuselage.systemds.translate.Graph;
import io.fuselage.systemds.translate.Operand;
import io.fuselage.systemds.translate.Operation.Kind;
import io.fuselage.systemds.translate.Term;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.sysds.runtime.controlprogram.caching.MatrixObject;

/**
 * Decides whether a group of instructions is worth sending to the device. Times are estimates in nanoseconds, from
 * sizes alone, so that a script runs in the same places every time.
 *
 * <p>Opening the device, compiling and moving a matrix pay off only over later instructions, which are not known. This
 * is the ski-rental problem: each is done once the savings missed without it add up to its cost, or at once for large
 * work.
 */
final class CostModel {
    /** An instruction that reads and writes fewer cells in all stays in SystemDS, unless its operand is not there. */
    static final long MIN_CELLS = 1 << 17;
    /** The savings from which a single group opens the device, and from which it is compiled. */
    static final double MIN_SAVING_TO_OPEN = 10e6;
    static final double MIN_SAVING_TO_COMPILE = 0.4e6;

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
    /** A loop may widen a matrix in every turn. Past this many sets of widths, a program's compiles must pay. */
    private static final int FREE_WIDTHS = 8;

    private final Device device;
    private final Residency residency;
    private final Map<Graph.Key, Double> missedByProgram = new HashMap<>();
    private final Map<Graph.Key, Set<List<Long>>> widthsByProgram = new HashMap<>();
    /** What a program has lost by running on the device only because its inputs are there. */
    private final Map<Graph.Key, Double> lostByProgram = new HashMap<>();
    private double missedInAll;

    CostModel(Device device, Residency residency) {
        this.device = device;
        this.residency = residency;
    }

    /** The time that the device saves if both sides have the inputs. */
    static double gain(InstructionGroup group) {
        double gain = 0;
        for (Member member : group.members()) {
            double read = member.operation().kind() == Kind.RANGE ? size(member.result()) : size(member.operands());
            gain += member.work() * HOST_MULTIPLICATION - read * DEVICE_ACCESS - member.guards().size() * LAUNCH;
            if (!updatesInPlace(member)) {
                gain += read * HOST_READ + size(member.result()) * HOST_WRITE;
            }
        }
        for (Member output : group.outputs()) {
            // It may have to be downloaded once. What is updated in place is on the device already.
            gain -= size(output.result()) * (DEVICE_ACCESS + (updatesInPlace(output) ? 0 : TRANSFER)) + LAUNCH;
        }
        return gain;
    }

    /** What the host saves by having the inputs that are only on the device. */
    static double downloads(InstructionGroup group) {
        return size(group, Place.DEVICE) * (TRANSFER + HOST_WRITE);
    }

    boolean pays(InstructionGroup group) {
        double gain = gain(group);
        double downloads = downloads(group);
        double saving = gain + downloads;
        if (saving <= 0 || gain < 0 && hasLost(group.key(), -gain, downloads)) {
            return false;
        }
        // Each input that is not on the device is credited with a share of the saving, by its size.
        double absent = size(group, Place.HOST);
        double missed = 0;
        for (Input input : group.inputs()) {
            if (input.form().place() == Place.HOST && absent > 0) {
                missed += residency.addMissedSaving(input.variable(), saving * size(input) / absent);
            }
        }
        return missed >= absent * TRANSFER && paysForSetUp(group, saving);
    }

    /** A size is measured on the device only if the largest input is there. */
    boolean paysToMeasure(InstructionGroup group) {
        return group.inputs().stream().max(Comparator.comparingDouble(CostModel::size)).orElseThrow().form().place()
                != Place.HOST;
    }

    /** Credits each matrix from which the host has cut an input, which is now to be uploaded. */
    void creditRanges(InstructionGroup group) {
        for (Input input : group.inputs()) {
            if (input.form().place() == Place.HOST) {
                residency.creditSource(input.variable(), size(input) * (HOST_READ + HOST_WRITE + TRANSFER) + LAUNCH);
            }
        }
    }

    boolean paysToTakeRangesOf(MatrixObject variable) {
        double credit = residency.rangeCredit(variable);
        if (credit == 0) {
            return false;
        }
        double size = size(variable, Blocks.expectedForm(variable));
        return credit >= size * TRANSFER
                && (residency.placeOf(variable) != Place.HOST || device.hasRoomFor(2 * size * Double.BYTES));
    }

    /** Whether it is time for the download. */
    private synchronized boolean hasLost(Graph.Key key, double loss, double downloads) {
        return lostByProgram.merge(key, loss, Double::sum) >= downloads && lostByProgram.remove(key) != null;
    }

    private synchronized boolean paysForSetUp(InstructionGroup group, double saving) {
        missedInAll += saving;
        if (!device.isInUse() && saving < MIN_SAVING_TO_OPEN && missedInAll < OPEN) {
            return false;
        }
        Graph.Key key = group.key();
        Set<List<Long>> compiled = widthsByProgram.computeIfAbsent(key, first -> new HashSet<>());
        List<Long> widths = widths(group);
        if (!key.results().isEmpty() && !compiled.contains(widths)
                && (saving < MIN_SAVING_TO_COMPILE || compiled.size() >= FREE_WIDTHS)) {
            if (missedByProgram.merge(key, saving, Double::sum) < COMPILE) {
                return false;
            }
            missedByProgram.remove(key);
        }
        compiled.add(widths);
        return true;
    }

    /** Kernels are compiled for the shorter sides of their matrices, and take the longer ones as arguments. */
    private static List<Long> widths(InstructionGroup group) {
        List<Long> widths = new ArrayList<>();
        for (Member member : group.members()) {
            widths.add(Math.min(member.result().rows(), member.result().cols()));
            for (Operand operand : member.operands()) {
                widths.add(operand.isMatrix() ? Math.min(operand.term().rows(), operand.term().cols()) : 0);
            }
        }
        return widths;
    }

    private static boolean updatesInPlace(Member member) {
        return member.operation().kind() == Kind.UPDATE && member.target().getUpdateType().isInPlace();
    }

    private static double size(InstructionGroup group, Place place) {
        double size = 0;
        for (Input input : group.inputs()) {
            size += input.form().place() == place ? size(input) : 0;
        }
        return size;
    }

    /** That of the distinct matrices among them. */
    private static double size(List<Operand> operands) {
        double size = 0;
        Set<Integer> seen = new HashSet<>();
        for (Operand operand : operands) {
            size += operand.isMatrix() && seen.add(operand.term().step()) ? size(operand.term()) : 0;
        }
        return size;
    }

    private static double size(Term term) {
        return term.isSparse() ? term.entries() * CELLS_PER_ENTRY : term.cells();
    }

    private static double size(Input input) {
        return size(input.variable(), input.form());
    }

    private static double size(MatrixObject variable, Form form) {
        return form.entries() != Term.DENSE ? form.entries() * CELLS_PER_ENTRY
                : (double) variable.getNumRows() * variable.getNumColumns();
    }
}
