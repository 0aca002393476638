package io.fuselage.systemds.translate;

import static io.fuselage.systemds.translate.FallbackException.require;

import java.lang.invoke.MethodHandles;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.WeakHashMap;
import java.util.stream.Stream;
import org.apache.sysds.conf.DMLConfig;
import org.apache.sysds.hops.Hop;
import org.apache.sysds.hops.codegen.SpoofCompiler;
import org.apache.sysds.hops.codegen.SpoofCompiler.GeneratorAPI;
import org.apache.sysds.hops.codegen.cplan.CNodeCell;
import org.apache.sysds.hops.codegen.cplan.CNodeMultiAgg;
import org.apache.sysds.hops.codegen.cplan.CNodeOuterProduct;
import org.apache.sysds.hops.codegen.cplan.CNodeRow;
import org.apache.sysds.hops.codegen.cplan.CNodeTpl;
import org.apache.sysds.runtime.DMLRuntimeException;
import org.apache.sysds.runtime.codegen.CodegenUtils;
import org.apache.sysds.runtime.codegen.SpoofCellwise;
import org.apache.sysds.runtime.codegen.SpoofMultiAggregate;
import org.apache.sysds.runtime.codegen.SpoofOperator;
import org.apache.sysds.runtime.codegen.SpoofRowwise;
import org.apache.sysds.runtime.compress.CompressedMatrixBlock;
import org.apache.sysds.runtime.controlprogram.context.ExecutionContext;
import org.apache.sysds.runtime.instructions.cp.CPOperand;
import org.apache.sysds.runtime.instructions.cp.ScalarObject;
import org.apache.sysds.runtime.instructions.cp.SpoofCPInstruction;
import org.apache.sysds.runtime.matrix.data.MatrixBlock;

/**
 * The operators of SystemDS's code generator, which exist only if the user has turned it on. This records the template
 * behind each class that SystemDS compiles, and translates that template.
 */
public final class GeneratedOperators {
    private static final ThreadLocal<CNodeTpl> LATEST = new ThreadLocal<>();
    private static final Map<Class<?>, CNodeTpl> TEMPLATES = Collections.synchronizedMap(new WeakHashMap<>());

    private GeneratedOperators() {}

    /** Makes Janino the default compiler if it can run. SystemDS's default, javac, is slower and needs a JDK. */
    @SuppressWarnings("unchecked")
    public static void preferJanino() throws ReflectiveOperationException {
        // Janino inspects the operators' base class, whose methods mention JCuda.
        if (Stream.of("org/codehaus/janino/SimpleCompiler.class", "jcuda/Pointer.class")
                .allMatch(file -> ClassLoader.getSystemResource(file) != null)) {
            var defaults = (Map<String, String>) MethodHandles.privateLookupIn(DMLConfig.class, MethodHandles.lookup())
                    .findStaticVarHandle(DMLConfig.class, "_defaultVals", HashMap.class).get();
            defaults.put(DMLConfig.CODEGEN_COMPILER, "janino");
        }
    }

    /** Returns null if SystemDS's generator throws, as it does on some valid blocks before it has changed them. */
    public static ArrayList<Hop> fuse(ArrayList<Hop> roots, boolean recompile) {
        try {
            return SpoofCompiler.optimize(roots, recompile);
        } catch (DMLRuntimeException failure) {
            roots.forEach(root -> root.resetVisitStatusForced(new HashSet<>()));
            return null;
        }
    }

    /** Returns an operator's source, and keeps its template for the call of {@link #compile} that follows. */
    public static String generate(CNodeTpl template, boolean sparse, GeneratorAPI api) {
        LATEST.set(template);
        return UpstreamBugs.generate(template, sparse, api);
    }

    /** Returns null if the class is invalid or known to be wrong. SystemDS then leaves that operator unfused. */
    public static Class<?> compile(String name, String source) {
        CNodeTpl template = LATEST.get();
        if (UpstreamBugs.isMiscompiled(template)) {
            return null;
        }
        try {
            Class<?> type = CodegenUtils.compileClass(name, source);
            TEMPLATES.put(type, template);
            return type;
        } catch (DMLRuntimeException invalidSource) {
            return null;
        }
    }

    static Term translate(SpoofCPInstruction fused, Graph graph, List<Operand> in) {
        CNodeTpl template = TEMPLATES.get(fused.getOperatorClass());
        require(template != null, "an operator from another process");
        SpoofOperator operator = fused.getSpoofOperator();
        if (template instanceof CNodeCell cell && operator instanceof SpoofCellwise cellwise) {
            return new CellTemplate(graph, in).translate(cell, cellwise);
        } else if (template instanceof CNodeMultiAgg multi && operator instanceof SpoofMultiAggregate aggregates) {
            return new CellTemplate(graph, in).translate(multi, aggregates);
        } else if (template instanceof CNodeRow row && operator instanceof SpoofRowwise rowwise) {
            return new RowTemplate(graph, in, row).translate(rowwise);
        } else if (template instanceof CNodeOuterProduct outer) {
            return new OuterTemplate(graph, in).translate(outer);
        }
        throw Functions.unsupported(template.getClass().getSimpleName());
    }

    static void runOnOneThread(SpoofCPInstruction fused, ExecutionContext context) {
        ArrayList<MatrixBlock> matrices = new ArrayList<>();
        ArrayList<ScalarObject> scalars = new ArrayList<>();
        for (CPOperand input : fused.getInputs()) {
            if (input.isMatrix()) {
                MatrixBlock block = context.getMatrixObject(input).acquireReadAndRelease();
                matrices.add(CompressedMatrixBlock.getUncompressed(block));
            } else {
                scalars.add(context.getScalarInput(input));
            }
        }
        SpoofOperator operator = fused.getSpoofOperator();
        if (fused.output.isScalar()) {
            context.setScalarOutput(fused.output.getName(), operator.execute(matrices, scalars, 1));
        } else {
            context.setMatrixOutput(fused.output.getName(), operator.execute(matrices, scalars, new MatrixBlock(), 1));
        }
    }
}
