package io.fuselage.systemds;

import java.lang.invoke.MethodHandles;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.WeakHashMap;
import org.apache.sysds.conf.ConfigurationManager;
import org.apache.sysds.conf.DMLConfig;
import org.apache.sysds.hops.Hop;
import org.apache.sysds.hops.codegen.SpoofCompiler;
import org.apache.sysds.hops.codegen.cplan.CNodeTpl;
import org.apache.sysds.runtime.DMLRuntimeException;
import org.apache.sysds.runtime.codegen.CodegenUtils;

/** SystemDS's code generation: turns it on, and remembers the graph of each class that it compiles. */
final class Generation {
    /** A string of its own, whose identity tells the agent's default from a user's setting. */
    private static final String ON_BY_DEFAULT = new String("true");
    /** Under this size, compiling a block's operators takes SystemDS longer than fusing them saves. */
    private static final long LEAST_CELLS = 1 << 21;

    private static final ThreadLocal<CNodeTpl> LATEST = new ThreadLocal<>();
    private static final Map<Class<?>, CNodeTpl> TEMPLATES = Collections.synchronizedMap(new WeakHashMap<>());

    private Generation() {}

    @SuppressWarnings("unchecked")
    static void enableByDefault() {
        try {
            var defaults = (Map<String, String>) MethodHandles.privateLookupIn(DMLConfig.class, MethodHandles.lookup())
                    .findStaticVarHandle(DMLConfig.class, "_defaultVals", HashMap.class).get();
            defaults.put(DMLConfig.CODEGEN, ON_BY_DEFAULT);
            // SystemDS would take javac, which is slower and which a Java runtime lacks.
            defaults.put(DMLConfig.CODEGEN_COMPILER, "janino");
        } catch (ReflectiveOperationException changed) {
            throw new IllegalStateException("SystemDS's configuration has no defaults", changed);
        }
    }

    /** Whether only the agent asked for code generation, and the block has no matrix that is known to be large. */
    static boolean isNeedless(List<Hop> roots) {
        if (ConfigurationManager.getDMLConfig().getTextValue(DMLConfig.CODEGEN) != ON_BY_DEFAULT) {
            return false;
        }
        Set<Long> seen = new HashSet<>();
        for (Deque<Hop> open = new ArrayDeque<>(roots); !open.isEmpty();) {
            Hop hop = open.pop();
            if (seen.add(hop.getHopID())) {
                if (hop.isMatrix() && hop.dimsKnown() && (double) hop.getDim1() * hop.getDim2() >= LEAST_CELLS) {
                    return false;
                }
                open.addAll(hop.getInput());
            }
        }
        return true;
    }

    /** SystemDS's generator throws on some valid blocks, before it has changed them. They then run unfused. */
    static ArrayList<Hop> fuse(ArrayList<Hop> roots, boolean recompile, Report report) {
        try {
            return SpoofCompiler.optimize(roots, recompile);
        } catch (DMLRuntimeException failure) {
            roots.forEach(root -> root.resetVisitStatusForced(new HashSet<>()));
            report.unfused();
            return roots;
        }
    }

    static void noteTemplate(CNodeTpl template) {
        LATEST.set(template);
    }

    /** Compiles the template that this thread noted last. Null makes SystemDS leave that one operator unfused. */
    static Class<?> compile(String name, String source, Report report) {
        CNodeTpl template = LATEST.get();
        Class<?> type;
        try {
            type = Faults.isMiscompiled(template) ? null : CodegenUtils.compileClass(name, source);
        } catch (DMLRuntimeException invalidSource) {
            type = null;
        }
        if (type == null) {
            report.unfused();
        } else {
            TEMPLATES.put(type, template);
        }
        return type;
    }

    static CNodeTpl templateOf(Class<?> type) {
        CNodeTpl template = TEMPLATES.get(type);
        Left.unless(template != null, "an operator from another process");
        return template;
    }
}
