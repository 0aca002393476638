package io.fuselage.systemds.translate;

import java.util.List;
import java.util.Set;
import org.apache.sysds.hops.codegen.SpoofCompiler.GeneratorAPI;
import org.apache.sysds.hops.codegen.cplan.CNode;
import org.apache.sysds.hops.codegen.cplan.CNodeCell;
import org.apache.sysds.hops.codegen.cplan.CNodeData;
import org.apache.sysds.hops.codegen.cplan.CNodeRow;
import org.apache.sysds.hops.codegen.cplan.CNodeTpl;
import org.apache.sysds.runtime.codegen.SpoofCellwise;
import org.apache.sysds.runtime.instructions.cp.SpoofCPInstruction;

/**
 * The cases in which SystemDS 3.4.0's generated classes give wrong results. If the user turns code generation on, these
 * classes run the work that stays on the host and are the reference of the check, so the agent avoids these cases.
 */
final class UpstreamBugs {
    /** Applied directly to an input, these read its first row instead of the current one. */
    private static final Set<String> READING_FIRST_ROW = Set.of("VECT_SIGMOID", "VECT_SPROP", "ROW_COUNTNNZS");
    /** These overrun their output from the second row on. */
    private static final Set<String> POOLING = Set.of("VECT_MAX_POOL", "VECT_AVG_POOL");
    /** These start from 0, not from a row's first cell. */
    private static final Set<String> RUNNING_EXTREMES = Set.of("VECT_CUMMIN", "VECT_CUMMAX");

    private UpstreamBugs() {}

    /** Whether the operator's class is wrong for some inputs, so that it must not be fused. */
    static boolean isMiscompiled(CNodeTpl template) {
        if (template instanceof CNodeCell cell && cell.getAggOp() != null) {
            // Products and column extremes ignore skipped zeros. An operator without side inputs may skip zeros too.
            String aggregate = cell.getAggOp().name();
            boolean maySkip = cell.isSparseSafe()
                    || cell.getInput().stream().filter(input -> input.getDataType().isMatrix()).count() == 1;
            return aggregate.equals("PROD")
                    || maySkip && isExtreme(aggregate) && cell.getCellType() == SpoofCellwise.CellType.COL_AGG;
        }
        if (template instanceof CNodeRow row) {
            boolean addsNothing = row.getRowType().isColumnAgg() && !Template.typeOf(row.getOutput()).endsWith("_ADD");
            return addsNothing || Template.nodes(row.getOutput()).stream().anyMatch(UpstreamBugs::isWrong);
        }
        return false;
    }

    /** An operator's source. SystemDS gives some Row operators too few vectors, so that one overwrites another. */
    static String generate(CNodeTpl template, boolean sparse, GeneratorAPI api) {
        if (!(template instanceof CNodeRow row)) {
            return template.codegen(sparse, api);
        }
        int counted = row.getNumVectorIntermediates();
        long all = Template.nodes(row.getOutput()).stream()
                .filter(node -> node.getDataType().isMatrix() && !(node instanceof CNodeData)).count();
        row.setNumVectorIntermediates((int) Math.max(counted, all));
        try {
            return row.codegen(sparse, api);
        } finally {
            // SystemDS's cache of classes compares the count.
            row.setNumVectorIntermediates(counted);
        }
    }

    /** Whether SystemDS would merge the threads' minima or maxima with an initial 0. */
    static boolean needsOneThread(SpoofCPInstruction fused) {
        return fused.getSpoofOperator() instanceof SpoofCellwise cell && cell.getAggOp() != null
                && isExtreme(cell.getAggOp().name()) && cell.getCellType() != SpoofCellwise.CellType.ROW_AGG;
    }

    private static boolean isWrong(CNode node) {
        String type = Template.typeOf(node);
        List<CNode> in = node.getInput();
        if (type.equals("VECT_MATRIXMULT")) {
            // It reads the first row of a side input, too.
            return in.get(0) instanceof CNodeData && !Template.isLeaf(in.get(0), "a");
        } else if (type.startsWith("VECT_LESS") || type.startsWith("VECT_GREATER")) {
            // Swapping these operands, SystemDS turns `<` into `>=`.
            return in.get(0).getDataType().isScalar() || Template.isLeaf(in.get(1), "a");
        } else if (type.equals("VECT_DIV")) {
            // For a sparse row it leaves an earlier vector's cells between the entries.
            return Template.isLeaf(in.get(0), "a");
        }
        return POOLING.contains(type) || RUNNING_EXTREMES.contains(type)
                || READING_FIRST_ROW.contains(type) && in.get(0) instanceof CNodeData;
    }

    private static boolean isExtreme(String aggregate) {
        return aggregate.equals("MIN") || aggregate.equals("MAX");
    }
}
