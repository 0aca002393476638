package io.fuselage.systemds.runtime;

import io.fuselage.systemds.agent.Settings;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.TimeUnit;
import org.apache.sysds.api.DMLScript;
import org.apache.sysds.conf.CompilerConfig;
import org.apache.sysds.conf.ConfigurationManager;
import org.apache.sysds.conf.DMLConfig;
import org.apache.sysds.runtime.controlprogram.BasicProgramBlock;
import org.apache.sysds.runtime.controlprogram.FunctionProgramBlock;
import org.apache.sysds.runtime.controlprogram.Program;
import org.apache.sysds.runtime.controlprogram.ProgramBlock;
import org.apache.sysds.runtime.controlprogram.caching.MatrixObject;
import org.apache.sysds.runtime.controlprogram.context.ExecutionContext;
import org.apache.sysds.runtime.instructions.Instruction;
import org.apache.sysds.runtime.instructions.InstructionUtils;
import org.apache.sysds.utils.Explain.ExplainType;

/**
 * Hides the start. When SystemDS first enters a program, a function or a loop that has large matrices, a {@link Scout}
 * walks ahead through it on another thread. The device is opened, and the kernels that the scout foresees are compiled
 * side by side, while SystemDS goes on. Nothing here decides where work runs: a wrong guess costs only a compile.
 */
public final class Lookahead {
    /** The position of the row count in the text of a {@code createvar}. The column count follows it. */
    private static final int ROWS_FIELD = 6;
    private static final int EXIT_WAIT_SECONDS = 30;

    private final Settings settings;
    private final Device device;
    private final Residency residency;
    private final Set<Object> entered = Collections.synchronizedSet(Collections.newSetFromMap(new WeakHashMap<>()));
    private ExecutorService threads;

    public Lookahead(Settings settings, Device device, Residency residency) {
        this.settings = settings;
        this.device = device;
        this.residency = residency;
    }

    public void enter(Program program, ExecutionContext context) {
        if (entered.add(program) && (hasLarge(context) || createsLarge(program.getProgramBlocks()))) {
            start(program.getProgramBlocks(), context, false);
        }
    }

    /** The block is a loop or a function. The workers of a {@code parfor} have copies of it, with one statement. */
    public void enter(ProgramBlock block, ExecutionContext context) {
        if (entered.add(block.getStatementBlock() != null ? block.getStatementBlock() : block) && hasLarge(context)) {
            if (block instanceof FunctionProgramBlock function) {
                start(function.getChildBlocks(), context, function.isRecompileOnce());
            } else {
                start(List.of(block), context, false);
            }
        }
    }

    private void start(List<ProgramBlock> blocks, ExecutionContext context, boolean recompiledOnce) {
        // With these options, what a scout does would show in SystemDS's traces.
        if (device.unusable() != null || settings.check() || DMLScript.LINEAGE
                || DMLScript.EXPLAIN == ExplainType.RECOMPILE_HOPS
                || DMLScript.EXPLAIN == ExplainType.RECOMPILE_RUNTIME) {
            return;
        }
        Rehearsal rehearsal = new Rehearsal(settings, device, this::submit);
        Scout scout = new Scout(settings, rehearsal, context.getProgram());
        ExecutionContext shapes = rehearsal.shapesOf(context, residency);
        DMLConfig options = ConfigurationManager.getDMLConfig();
        CompilerConfig compiler = ConfigurationManager.getCompilerConfig();
        submit(() -> {
            ConfigurationManager.setLocalConfig(options);
            ConfigurationManager.setLocalConfig(compiler);
            scout.run(blocks, shapes, recompiledOnce);
        });
    }

    /** A failure of the task is dropped. If it matters, the script's own thread meets it again. */
    private synchronized void submit(Runnable task) {
        try {
            if (threads == null) {
                threads = Executors.newFixedThreadPool(Runtime.getRuntime().availableProcessors(), work -> {
                    Thread thread = new Thread(work, "fuselage-lookahead");
                    thread.setDaemon(true);
                    return thread;
                });
                Runtime.getRuntime().addShutdownHook(new Thread(this::stop));
            }
            threads.submit(task);
        } catch (RejectedExecutionException | IllegalStateException exiting) {
            threads.shutdownNow();
        }
    }

    /** The process must not run the destructors of NVIDIA's libraries while a thread is inside them. */
    private void stop() {
        threads.shutdownNow();
        try {
            threads.awaitTermination(EXIT_WAIT_SECONDS, TimeUnit.SECONDS);
        } catch (InterruptedException stopped) {
            Thread.currentThread().interrupt();
        }
    }

    private static boolean hasLarge(ExecutionContext context) {
        return context.getVariables().entrySet().stream().anyMatch(it -> it.getValue() instanceof MatrixObject matrix
                && matrix.getMetaData() != null && isLarge(matrix.getNumRows(), matrix.getNumColumns()));
    }

    private static boolean createsLarge(List<ProgramBlock> blocks) {
        for (ProgramBlock block : blocks) {
            for (Instruction it : block instanceof BasicProgramBlock basic ? basic.getInstructions()
                    : List.<Instruction>of()) {
                String[] fields = !"createvar".equals(it.getOpcode()) ? new String[0]
                        : InstructionUtils.getInstructionPartsWithValueType(it.getInstructionString());
                if (fields.length > ROWS_FIELD + 1 && fields[ROWS_FIELD - 2].equals("MATRIX")
                        && isLarge(Long.parseLong(fields[ROWS_FIELD]), Long.parseLong(fields[ROWS_FIELD + 1]))) {
                    return true;
                }
            }
        }
        return false;
    }

    private static boolean isLarge(long rows, long cols) {
        return rows > 0 && (double) rows * cols >= CostModel.MIN_CELLS;
    }
}
