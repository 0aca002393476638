package io.fuselage.systemds;

import io.fuselage.systemds.agent.Notes;
import io.fuselage.systemds.agent.Settings;
import io.fuselage.systemds.runtime.Device;
import io.fuselage.systemds.runtime.Dispatcher;
import io.fuselage.systemds.runtime.Lookahead;
import io.fuselage.systemds.runtime.Loops;
import io.fuselage.systemds.runtime.Recompilation;
import io.fuselage.systemds.runtime.Report;
import io.fuselage.systemds.runtime.Residency;
import io.fuselage.systemds.runtime.VisibleVariables;
import io.fuselage.systemds.translate.GeneratedOperators;
import java.util.ArrayList;
import org.apache.sysds.hops.Hop;
import org.apache.sysds.hops.codegen.SpoofCompiler.GeneratorAPI;
import org.apache.sysds.hops.codegen.cplan.CNodeTpl;
import org.apache.sysds.hops.recompile.RecompileStatus;
import org.apache.sysds.hops.recompile.Recompiler;
import org.apache.sysds.parser.StatementBlock;
import org.apache.sysds.runtime.DMLRuntimeException;
import org.apache.sysds.runtime.controlprogram.LocalVariableMap;
import org.apache.sysds.runtime.controlprogram.Program;
import org.apache.sysds.runtime.controlprogram.ProgramBlock;
import org.apache.sysds.runtime.controlprogram.caching.CacheableData;
import org.apache.sysds.runtime.controlprogram.caching.MatrixObject;
import org.apache.sysds.runtime.controlprogram.context.ExecutionContext;
import org.apache.sysds.runtime.controlprogram.parfor.ResultMerge;
import org.apache.sysds.runtime.instructions.Instruction;

/** What the patched SystemDS calls. It is public for that alone, and may change in any release. */
public final class Hooks {
    private static final Settings SETTINGS = Settings.read();
    private static final Report REPORT = new Report();
    private static final Residency RESIDENCY = new Residency(REPORT);
    private static final Device DEVICE = new Device(SETTINGS, RESIDENCY, REPORT);
    private static final Dispatcher DISPATCHER = new Dispatcher(SETTINGS, DEVICE, RESIDENCY, REPORT);
    private static final Lookahead LOOKAHEAD = new Lookahead(SETTINGS, DEVICE, RESIDENCY);
    private static final Loops LOOPS = new Loops(SETTINGS, DEVICE, RESIDENCY);
    private static final Recompilation RECOMPILATION = new Recompilation(DEVICE, RESIDENCY);

    private Hooks() {}

    /**
     * Drops the device's copies of a program's inputs, since the caller may have changed their blocks, and looks ahead.
     *
     * @param program what is about to run
     * @param context its variables
     */
    public static void beforeProgram(Program program, ExecutionContext context) {
        RESIDENCY.dropUploads(context);
        LOOKAHEAD.enter(program, context);
    }

    /**
     * Looks ahead.
     *
     * @param block a loop or a function that is about to run
     * @param context its variables
     */
    public static void beforeBlock(ProgramBlock block, ExecutionContext context) {
        LOOKAHEAD.enter(block, context);
    }

    /**
     * {@return the instruction as SystemDS prepares it, once the values that this needs are computed}
     *
     * @param instruction any that SystemDS is about to run
     * @param context its variables
     */
    public static Instruction preprocess(Instruction instruction, ExecutionContext context) {
        return DISPATCHER.preprocess(instruction, context);
    }

    /**
     * Runs the instructions that are still deferred.
     *
     * @param block the one that has ended
     */
    public static void afterBlock(ProgramBlock block) {
        try {
            DISPATCHER.flush();
        } catch (RuntimeException failure) {
            throw new DMLRuntimeException(block.printBlockErrorLocation() + failure.getMessage(), failure);
        }
    }

    /**
     * Runs an instruction in SystemDS, or defers it to run on Fuselage.
     *
     * @param instruction any that SystemDS is about to run
     * @param context its variables
     * @param block the one that it belongs to
     */
    public static void process(Instruction instruction, ExecutionContext context, ProgramBlock block) {
        DISPATCHER.process(instruction, context, block);
    }

    /**
     * {@return the variable that a loop is to copy, so as to update it in place}
     *
     * @param context the loop's variables
     * @param name that of a matrix
     */
    public static MatrixObject prepareUpdateInPlace(ExecutionContext context, String name) {
        return LOOPS.prepareUpdateInPlace(context, name);
    }

    /**
     * {@return the variables of a new worker of a parfor}
     *
     * @param context those of the loop
     * @throws CloneNotSupportedException as SystemDS declares it
     */
    public static ExecutionContext copyForWorker(ExecutionContext context) throws CloneNotSupportedException {
        return LOOPS.copyForWorker(context);
    }

    /**
     * {@return a result of a parfor}
     *
     * @param merge the copies of its workers
     */
    public static CacheableData<?> merge(ResultMerge<?> merge) {
        return LOOPS.merge(merge);
    }

    /**
     * {@return the instructions for this run of a block}
     *
     * @param block its statements
     * @param hops its operators
     * @param context its variables
     * @param status as SystemDS passes it
     * @param inPlace as SystemDS passes it
     * @param literals as SystemDS passes it
     * @param thread the worker of a parfor, or 0
     */
    public static ArrayList<Instruction> recompile(StatementBlock block, ArrayList<Hop> hops, ExecutionContext context,
            RecompileStatus status, boolean inPlace, boolean literals, long thread) {
        ArrayList<Instruction> reused = RECOMPILATION.reused(block, context, thread);
        return reused != null ? reused
                : Recompiler.recompileHopsDag(block, hops, context, status, inPlace, literals, thread);
    }

    /**
     * {@return the variables whose cells the recompiler may read}
     *
     * @param context those of the block that it compiles
     */
    public static LocalVariableMap visibleVariables(ExecutionContext context) {
        return VisibleVariables.of(context, DEVICE, RESIDENCY);
    }

    /**
     * Downloads a value that only the device has.
     *
     * @param data what the host is about to read
     */
    public static void beforeRead(CacheableData<?> data) {
        RESIDENCY.download(data);
    }

    /**
     * Drops the device's copy.
     *
     * @param data what is about to get another value
     */
    public static void beforeModify(CacheableData<?> data) {
        RESIDENCY.drop(data);
    }

    /**
     * Drops the device's copy, unless SystemDS has pinned the value.
     *
     * @param data what is about to be freed
     */
    public static void beforeClear(CacheableData<?> data) {
        if (data.isCleanupEnabled()) {
            RESIDENCY.drop(data);
        }
    }

    /**
     * {@return a block with its operators fused, or as it is if that fails}
     *
     * @param roots the block's outputs
     * @param recompile as SystemDS passes it
     */
    public static ArrayList<Hop> fuse(ArrayList<Hop> roots, boolean recompile) {
        ArrayList<Hop> fused = GeneratedOperators.fuse(roots, recompile);
        if (fused == null && roots != null) {
            REPORT.unfused();
        }
        return fused == null ? roots : fused;
    }

    /**
     * Keeps a failure that {@link #fuse} or {@link #compile} deals with out of SystemDS's log.
     *
     * @param log that log
     * @param message a dump of the whole block or class
     */
    public static void omitError(Object log, Object message) {
        // The statistics count it.
    }

    /**
     * {@return the source of a fused operator}
     *
     * @param template its graph, which is kept for the translation
     * @param sparse as SystemDS passes it
     * @param api the language
     */
    public static String generate(CNodeTpl template, boolean sparse, GeneratorAPI api) {
        return GeneratedOperators.generate(template, sparse, api);
    }

    /**
     * {@return the class of the fused operator that this thread generated last, or null if it cannot be used}
     *
     * @param name the class's name
     * @param source its source
     */
    public static Class<?> compile(String name, String source) {
        Class<?> type = GeneratedOperators.compile(name, source);
        if (type == null) {
            REPORT.unfused();
        }
        return type;
    }

    /** Changes the defaults of SystemDS's configuration, once it has set its own. */
    public static void setDefaults() {
        try {
            GeneratedOperators.preferJanino();
        } catch (ReflectiveOperationException failure) {
            Notes.failure(failure);
        }
    }

    /**
     * {@return the statistics with a section on Fuselage}
     *
     * @param statistics those of SystemDS
     */
    public static String display(String statistics) {
        return statistics + REPORT.section(DEVICE);
    }

    /** Starts the counts anew. */
    public static void reset() {
        REPORT.reset(DEVICE);
    }
}
