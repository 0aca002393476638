package io.fuselage.systemds;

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
    private static final Residence RESIDENCE = new Residence(REPORT);
    private static final Device DEVICE = new Device(SETTINGS, RESIDENCE);
    private static final Dispatcher DISPATCHER = new Dispatcher(SETTINGS, DEVICE, RESIDENCE, REPORT);

    private Hooks() {}

    /**
     * Runs an instruction, on Fuselage or in SystemDS.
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
        RESIDENCE.fetch(data);
    }

    /**
     * Drops the device's copy.
     *
     * @param data what is about to get another value
     */
    public static void beforeModify(CacheableData<?> data) {
        RESIDENCE.drop(data);
    }

    /**
     * Drops the device's copy, unless SystemDS has pinned the value.
     *
     * @param data what is about to be freed
     */
    public static void beforeClear(CacheableData<?> data) {
        if (data.isCleanupEnabled()) {
            RESIDENCE.drop(data);
        }
    }

    /**
     * {@return a block with its operators fused, or as it is if that is not worth while or fails}
     *
     * @param roots the block's outputs
     * @param recompile as SystemDS passes it
     */
    public static ArrayList<Hop> fuse(ArrayList<Hop> roots, boolean recompile) {
        boolean skips = roots == null || !SETTINGS.force() && Generation.isNeedless(roots);
        return skips ? roots : Generation.fuse(roots, recompile, REPORT);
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
     * @param template its graph, which is noted
     * @param sparse as SystemDS passes it
     * @param api the language
     */
    public static String generate(CNodeTpl template, boolean sparse, GeneratorAPI api) {
        Generation.noteTemplate(template);
        return Faults.generate(template, sparse, api);
    }

    /**
     * {@return the class of the fused operator that this thread generated last, or null if it cannot be used}
     *
     * @param name the class's name
     * @param source its source
     */
    public static Class<?> compile(String name, String source) {
        return Generation.compile(name, source, REPORT);
    }

    /** Changes the defaults of SystemDS's configuration, once it has set its own. */
    public static void setDefaults() {
        Generation.enableByDefault();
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
