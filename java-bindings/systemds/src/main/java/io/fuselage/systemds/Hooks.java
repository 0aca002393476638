package io.fuselage.systemds;

import io.fuselage.systemds.agent.Notes;
import io.fuselage.systemds.agent.Settings;
import io.fuselage.systemds.runtime.Device;
import io.fuselage.systemds.runtime.Dispatcher;
import io.fuselage.systemds.runtime.Report;
import io.fuselage.systemds.runtime.Residency;
import io.fuselage.systemds.translate.GeneratedOperators;
import java.util.ArrayList;
import org.apache.sysds.hops.Hop;
import org.apache.sysds.hops.codegen.SpoofCompiler.GeneratorAPI;
import org.apache.sysds.hops.codegen.cplan.CNodeTpl;
import org.apache.sysds.runtime.controlprogram.caching.CacheableData;
import org.apache.sysds.runtime.controlprogram.context.ExecutionContext;
import org.apache.sysds.runtime.instructions.Instruction;

/** What the patched SystemDS calls. It is public for that alone, and may change in any release. */
public final class Hooks {
    private static final Settings SETTINGS = Settings.read();
    private static final Report REPORT = new Report();
    private static final Residency RESIDENCY = new Residency(REPORT);
    private static final Device DEVICE = new Device(SETTINGS, RESIDENCY);
    private static final Dispatcher DISPATCHER = new Dispatcher(SETTINGS, DEVICE, RESIDENCY, REPORT);

    private Hooks() {}

    /**
     * Drops the device's copies of a program's inputs, since the caller may have changed their blocks.
     *
     * @param context the variables of a program that is about to run
     */
    public static void beforeProgram(ExecutionContext context) {
        RESIDENCY.dropUploads(context);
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

    /** Runs the instructions that are still deferred at the end of a block. */
    public static void afterBlock() {
        DISPATCHER.flush();
    }

    /**
     * Runs an instruction in SystemDS, or defers it to run on Fuselage.
     *
     * @param instruction any that SystemDS is about to run
     * @param context its variables
     */
    public static void process(Instruction instruction, ExecutionContext context) {
        DISPATCHER.process(instruction, context);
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
