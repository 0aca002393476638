package io.fuselage.systemds.translate;

import io.fuselage.systemds.translate.Operation.Kind;
import io.fuselage.systemds.translate.Operation.Translation;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.sysds.common.Types.DataType;
import org.apache.sysds.common.Types.ValueType;
import org.apache.sysds.runtime.instructions.cp.CPOperand;
import org.apache.sysds.runtime.instructions.cp.ParameterizedBuiltinCPInstruction;

/** The translations of the instructions whose arguments have names. SystemDS writes their numbers into their text. */
final class NamedArguments {
    private static final Set<String> GROUP_FUNCTIONS = Set.of("sum", "count", "mean");

    private final ParameterizedBuiltinCPInstruction it;

    private NamedArguments(ParameterizedBuiltinCPInstruction instruction) {
        it = instruction;
    }

    /** Null for those that stay in SystemDS. */
    static Operation operationOf(ParameterizedBuiltinCPInstruction it) {
        return it.output.isMatrix() || it.getOpcode().equals("contains") ? new NamedArguments(it).operation() : null;
    }

    private Operation operation() {
        return switch (it.getOpcode()) {
            case "replace", "contains" -> operation(Kind.ORDINARY, this::search);
            case "lowertri", "uppertri" -> operation(Kind.ORDINARY, (g, in) -> Structure.triangle(
                    it.getOpcode().replace("tri", ".tri"), flag("diag"), flag("values"), g, in.get(0)));
            case "rmempty" -> !Set.of("rows", "cols").contains(it.getParam("margin")) ? null
                    : operation(Kind.MEASURED, (g, in) -> new Selections(g).removeEmpty(
                            it.getParam("margin").equals("cols"), flag("empty.return"), in));
            case "rexpand" -> operation(Kind.SENSITIVE, this::expand);
            case "groupedagg" -> !GROUP_FUNCTIONS.contains(it.getParam("fn")) ? null
                    : operation(it.getParam("ngroups") == null ? Kind.MEASURED : Kind.SENSITIVE, this::groups);
            default -> null;
        };
    }

    private Operation operation(Kind kind, Translation translation) {
        List<CPOperand> matrices = Stream.of("target", "select", "groups", "weights").map(it::getParam)
                .filter(Objects::nonNull).map(name -> new CPOperand(name, ValueType.FP64, DataType.MATRIX)).toList();
        return new Operation(it, kind, matrices, it.output, translation);
    }

    private Term search(Graph g, List<Operand> in) {
        boolean replaces = it.getOpcode().equals("replace");
        Term x = g.of(in.get(0));
        double pattern = number("pattern");
        Term cells = replaces ? g.map("replace", x, g.number(pattern), g.number(number("replacement")))
                : Double.isNaN(pattern) ? g.map("is.nan", x) : g.map("==", x, g.number(pattern));
        Term result = x.isSparse() && pattern != 0 ? g.where(x, cells) : cells;
        return replaces ? result : g.aggregate("max", result);
    }

    private Term expand(Graph g, List<Operand> in) {
        Term rows = new Selections(g).expand(g.of(in.get(0)), (int) number("max"), flag("cast"), flag("ignore"));
        return it.getParam("dir").equals("rows") ? g.t(rows) : rows;
    }

    private Term groups(Graph g, List<Operand> in) {
        return new Selections(g).groups(it.getParam("fn"), it.getParam("ngroups") == null ? -1
                : (long) number("ngroups"), in);
    }

    private double number(String name) {
        return Operation.parse(it.getParam(name));
    }

    private boolean flag(String name) {
        return Boolean.parseBoolean(it.getParam(name));
    }
}
