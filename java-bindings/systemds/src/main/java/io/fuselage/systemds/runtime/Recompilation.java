package io.fuselage.systemds.runtime;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.WeakHashMap;
import org.apache.sysds.api.DMLScript;
import org.apache.sysds.common.Types.ExecMode;
import org.apache.sysds.conf.ConfigurationManager;
import org.apache.sysds.hops.DataGenOp;
import org.apache.sysds.hops.Hop;
import org.apache.sysds.hops.recompile.Recompiler;
import org.apache.sysds.parser.StatementBlock;
import org.apache.sysds.runtime.controlprogram.caching.MatrixObject;
import org.apache.sysds.runtime.controlprogram.context.ExecutionContext;
import org.apache.sysds.runtime.instructions.Instruction;
import org.apache.sysds.utils.Explain.ExplainType;

/**
 * Reuses the instructions of a block whose sizes repeat. SystemDS recompiles a block such as a step on a batch of rows
 * every time, with the values of its numbers as literals, and that takes longer than the step does on a GPU.
 * Compiled without those literals, as SystemDS does for whole functions, the instructions depend only on the sizes.
 */
public final class Recompilation {
    /** The runs in a row with equal sizes after which a block's instructions are kept. */
    private static final int REPEATS = 2;

    private static final class History {
        List<Long> latestSizes;
        int repeats;
        List<Long> keptSizes;
        ArrayList<Instruction> kept;
    }

    private final Device device;
    private final Residency residency;
    private final Map<StatementBlock, History> histories = Collections.synchronizedMap(new WeakHashMap<>());

    public Recompilation(Device device, Residency residency) {
        this.device = device;
        this.residency = residency;
    }

    /** The instructions for this run of a block, or null if SystemDS is to recompile it. */
    public ArrayList<Instruction> reused(StatementBlock block, ExecutionContext context, long thread) {
        List<Long> sizes = isEligible(block, context) ? sizes(block, context, thread) : null;
        if (sizes == null) {
            return null;
        }
        History history = histories.computeIfAbsent(block, first -> new History());
        synchronized (history) {
            history.repeats = sizes.equals(history.latestSizes) ? history.repeats + 1 : 0;
            history.latestSizes = sizes;
            if (history.repeats == REPEATS && !sizes.equals(history.keptSizes)) {
                history.kept = Recompiler.recompileHopsDag(block, block.getHops(), context, null, false, false, thread);
                history.keptSizes = sizes;
            }
            return sizes.equals(history.keptSizes) ? history.kept : null;
        }
    }

    private boolean isEligible(StatementBlock block, ExecutionContext context) {
        return device.isInUse() && DMLScript.getGlobalExecMode() == ExecMode.SINGLE_NODE && !DMLScript.LINEAGE
                && DMLScript.EXPLAIN == ExplainType.NONE && !ConfigurationManager.isCodegenEnabled()
                && !ConfigurationManager.isCompressionEnabled()
                && block.variablesRead().getVariableNames().stream().map(context::getVariable).anyMatch(
                        it -> it instanceof MatrixObject matrix && residency.placeOf(matrix) != Form.Place.HOST);
    }

    /** All that SystemDS infers of each operator's result. Null unless each is a number, or has a known size. */
    private static List<Long> sizes(StatementBlock block, ExecutionContext context, long thread) {
        ArrayList<Hop> roots;
        synchronized (block.getHops()) {
            roots = Recompiler.deepCopyHopsDag(block.getHops());
        }
        Hop.resetVisitStatus(roots);
        roots.forEach(root -> Recompiler.rUpdateStatistics(root, context.getVariables()));
        List<Long> sizes = new ArrayList<>(List.of(thread));
        Set<Hop> seen = new HashSet<>();
        return roots.stream().allMatch(root -> addSizes(root, seen, sizes)) ? sizes : null;
    }

    private static boolean addSizes(Hop hop, Set<Hop> seen, List<Long> sizes) {
        if (!seen.add(hop)) {
            return true;
        }
        Collections.addAll(sizes, hop.getDim1(), hop.getDim2(), hop.getNnz());
        if (hop instanceof DataGenOp sequence) {
            sizes.add(Double.doubleToLongBits(sequence.getIncrementValue()));
        }
        return (hop.isScalar() || hop.isMatrix() && hop.dimsKnown() && !hop.isCompressedOutput())
                && hop.getInput().stream().allMatch(input -> addSizes(input, seen, sizes));
    }
}
