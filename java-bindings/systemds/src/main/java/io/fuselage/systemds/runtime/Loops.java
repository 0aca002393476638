package io.fuselage.systemds.runtime;

import io.fuselage.systemds.agent.Notes;
import io.fuselage.systemds.agent.Settings;
import io.fuselage.systemds.runtime.Form.Place;
import io.fuselage.systemds.translate.FallbackException;
import io.fuselage.systemds.translate.Graph;
import io.fuselage.systemds.translate.Term;
import io.fuselage.systemds.translate.WorkerMerge;
import java.lang.reflect.Field;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.sysds.common.Types.FileFormat;
import org.apache.sysds.common.Types.ValueType;
import org.apache.sysds.hops.OptimizerUtils;
import org.apache.sysds.runtime.controlprogram.caching.CacheableData;
import org.apache.sysds.runtime.controlprogram.caching.MatrixObject;
import org.apache.sysds.runtime.controlprogram.caching.MatrixObject.UpdateType;
import org.apache.sysds.runtime.controlprogram.context.ExecutionContext;
import org.apache.sysds.runtime.controlprogram.parfor.ResultMerge;
import org.apache.sysds.runtime.meta.MatrixCharacteristics;
import org.apache.sysds.runtime.meta.MetaDataFormat;
import org.apache.sysds.runtime.util.ProgramConverter;

/**
 * Keeps values on the device where SystemDS's loops would copy them on the host: for an update in place, for each
 * worker of a {@code parfor}, and to merge their results. The device never changes a matrix, so its copies are shared.
 */
public final class Loops {
    /** The side of a matrix that no heap holds. */
    private static final long VAST = 1 << 24;

    private final Settings settings;
    private final Device device;
    private final Residency residency;

    public Loops(Settings settings, Device device, Residency residency) {
        this.settings = settings;
        this.device = device;
        this.residency = residency;
    }

    /**
     * The variable that a loop is about to copy, so as to update it in place. If the device has it, this makes the
     * copy. SystemDS then gets a stand-in that is too large to copy, and notes only the update type to restore.
     */
    public MatrixObject prepareUpdateInPlace(ExecutionContext context, String name) {
        MatrixObject variable = context.getMatrixObject(name);
        MatrixObject twin = variable.getUpdateType() == UpdateType.COPY ? twin(variable, UpdateType.INPLACE) : null;
        if (twin == null) {
            return variable;
        }
        context.setVariable(name, twin);
        context.cleanupCacheableData(variable);
        return newVariable(VAST, VAST, VAST * VAST);
    }

    /** The variables of a worker, which has its own copy of each matrix that is updated in place. */
    public ExecutionContext copyForWorker(ExecutionContext context) throws CloneNotSupportedException {
        Map<String, MatrixObject> originals = new HashMap<>();
        Map<String, MatrixObject> twins = new HashMap<>();
        for (String name : context.getVariables().keySet()) {
            if (context.getVariable(name) instanceof MatrixObject variable && variable.getUpdateType().isInPlace()) {
                MatrixObject twin = twin(variable, variable.getUpdateType());
                if (twin != null) {
                    originals.put(name, variable);
                    twins.put(name, twin);
                }
            }
        }
        originals.keySet().forEach(context::removeVariable);
        try {
            ExecutionContext copy = ProgramConverter.createDeepCopyExecutionContext(context);
            twins.forEach(copy::setVariable);
            return copy;
        } finally {
            originals.forEach(context::setVariable);
        }
    }

    /** The result of a {@code parfor}. It is merged on the device if all the workers' changes are there. */
    public CacheableData<?> merge(ResultMerge<?> merge) {
        try {
            if (device.isInUse() && field(merge, "_output") instanceof MatrixObject before
                    && field(merge, "_inputs") instanceof MatrixObject[] copies) {
                List<MatrixObject> workers = Arrays.stream(copies).filter(it -> it != null && it != before).toList();
                long there = workers.stream().filter(it -> residency.placeOf(it) != Place.HOST).count();
                if (there > 0 && (there == workers.size() || settings.force())) {
                    return mergeOnDevice(before, workers, (Boolean) field(merge, "_isAccum"));
                }
            }
        } catch (FallbackException refusal) {
            // No variable has changed.
        } catch (ReflectiveOperationException | RuntimeException failure) {
            device.failed(failure);
            Notes.failure(failure);
        }
        return merge.executeSerialMerge();
    }

    private MatrixObject mergeOnDevice(MatrixObject before, List<MatrixObject> workers, boolean accumulates) {
        MatrixObject merged = newVariable(before.getNumRows(), before.getNumColumns(), -1);
        try {
            for (int at = 0; at < workers.size(); at++) {
                try (Input done = residency.open(at == 0 ? before : merged); Input old = residency.open(before);
                        Input worker = residency.open(workers.get(at))) {
                    Graph graph = new Graph();
                    Term soFar = done.addTo(graph).term();
                    Term changed = worker.addTo(graph).term();
                    FallbackException.require(changed.hasShape(soFar.rows(), soFar.cols())
                            && (!changed.isSparse() || changed.entries() == 0), FallbackException.SHAPES);
                    Term result = WorkerMerge.merge(graph, soFar, old.addTo(graph).term(), changed, accumulates);
                    residency.assign(merged, device.run(graph, List.of(result), List.of(done, old, worker)).get(0),
                            false);
                }
            }
            return merged;
        } catch (RuntimeException failure) {
            residency.drop(merged);
            throw failure;
        }
    }

    /** A new variable that shares the device's copy of another, or null if there is none. */
    private MatrixObject twin(MatrixObject variable, UpdateType updates) {
        if (residency.placeOf(variable) == Place.HOST) {
            return null;
        }
        try (Input input = residency.open(variable)) {
            if (input.copy() == null) {
                return null;
            }
            MatrixObject twin = newVariable(variable.getNumRows(), variable.getNumColumns(), -1);
            residency.assign(twin, input.copy().share(), input.form().sparseOnHost());
            twin.setUpdateType(updates);
            return twin;
        }
    }

    static MatrixObject newVariable(long rows, long cols, long nonzeros) {
        return new MatrixObject(ValueType.FP64, OptimizerUtils.getUniqueTempFileName(), new MetaDataFormat(
                new MatrixCharacteristics(rows, cols, OptimizerUtils.DEFAULT_BLOCKSIZE, nonzeros), FileFormat.BINARY));
    }

    private static Object field(ResultMerge<?> merge, String name) throws ReflectiveOperationException {
        Field field = ResultMerge.class.getDeclaredField(name);
        field.setAccessible(true);
        return field.get(merge);
    }
}
