package io.fuselage.systemds.translate;

import java.util.ArrayList;
import java.util.List;
import org.apache.sysds.hops.codegen.cplan.CNode;
import org.apache.sysds.hops.codegen.cplan.CNodeCell;
import org.apache.sysds.hops.codegen.cplan.CNodeMultiAgg;
import org.apache.sysds.runtime.codegen.SpoofCellwise;
import org.apache.sysds.runtime.codegen.SpoofMultiAggregate;
import org.apache.sysds.runtime.instructions.cp.DoubleObject;
import org.apache.sysds.runtime.instructions.cp.ScalarObject;
import org.apache.sysds.runtime.matrix.data.MatrixBlock;

/** SystemDS's Cell and MultiAgg templates. A sparse-safe operator skips the zeros of its main input. */
final class CellTemplate extends Template {
    private final List<Operand> operands;

    CellTemplate(Graph graph, List<Operand> operands) {
        super(graph, operands, 1);
        this.operands = operands;
    }

    Term translate(CNodeCell template, SpoofCellwise operator) {
        boolean skips = operator.isSparseSafe()
                || main.isSparse() && matrices.size() == 1 && !operator.containsSeq() && keepsZero(operator);
        Term cells = cells(template.getOutput(), skips);
        String type = operator.getCellType().name();
        if (type.equals("NO_AGG")) {
            return cells;
        }
        String over = type.equals("ROW_AGG") ? "row" : type.equals("COL_AGG") ? "col" : "";
        return functions.aggregate(operator.getAggOp().name(), over, cells);
    }

    Term translate(CNodeMultiAgg template, SpoofMultiAggregate operator) {
        List<Term> results = new ArrayList<>();
        for (CNode output : template.getOutputs()) {
            Term cells = cells(output, operator.isSparseSafe() && main.isSparse());
            results.add(functions.aggregate(operator.getAggOps()[results.size()].name(), "", cells));
        }
        return g.cbind(results);
    }

    private Term cells(CNode output, boolean skips) {
        return g.broadcastTo(skips ? g.where(a, term(output)) : term(output), a, a.cols());
    }

    /** Whether the operator maps 0 to 0. Like SystemDS, this runs it on a single zero. */
    private boolean keepsZero(SpoofCellwise operator) {
        ArrayList<MatrixBlock> zero = new ArrayList<>(List.of(new MatrixBlock(1, 1, false).allocateDenseBlock()));
        ArrayList<ScalarObject> numbers = new ArrayList<>();
        operands.stream().filter(operand -> !operand.isMatrix())
                .forEach(operand -> numbers.add(new DoubleObject(operand.number())));
        return 0 == (operator.getCellType() == SpoofCellwise.CellType.FULL_AGG
                ? operator.execute(zero, numbers, 1).getDoubleValue()
                : operator.execute(zero, numbers, new MatrixBlock(), 1).get(0, 0));
    }
}
