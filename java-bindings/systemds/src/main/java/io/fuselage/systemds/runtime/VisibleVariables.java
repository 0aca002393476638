package io.fuselage.systemds.runtime;

import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import org.apache.sysds.api.DMLScript;
import org.apache.sysds.common.Types.ExecMode;
import org.apache.sysds.runtime.controlprogram.LocalVariableMap;
import org.apache.sysds.runtime.controlprogram.caching.MatrixObject;
import org.apache.sysds.runtime.controlprogram.context.ExecutionContext;
import org.apache.sysds.runtime.instructions.cp.Data;

/**
 * The variables that SystemDS's recompiler may read. It replaces sums and single cells of matrices by literals, which
 * would download a whole matrix for one number.
 */
public final class VisibleVariables extends LocalVariableMap {
    private final LocalVariableMap all;
    private final Predicate<MatrixObject> hidden;

    private VisibleVariables(LocalVariableMap all, Predicate<MatrixObject> hidden) {
        this.all = all;
        this.hidden = hidden;
    }

    /** Where Spark may be used, all are visible, since a size that stays unknown could send work there. */
    public static LocalVariableMap of(ExecutionContext context, Device device, Residency residency) {
        if (context instanceof Rehearsal.Shapes) {
            return new VisibleVariables(context.getVariables(), matrix -> true);
        }
        return !device.isInUse() || DMLScript.getGlobalExecMode() != ExecMode.SINGLE_NODE ? context.getVariables()
                : new VisibleVariables(context.getVariables(), it -> residency.placeOf(it) == Form.Place.DEVICE);
    }

    @Override
    public Data get(String name) {
        Data value = all.get(name);
        return value instanceof MatrixObject matrix && hidden.test(matrix) ? null : value;
    }

    @Override
    public Set<String> keySet() {
        return all.keySet().stream().filter(name -> get(name) != null).collect(Collectors.toSet());
    }
}
