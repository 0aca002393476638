package io.fuselage.systemds;

import io.fuselage.Engine;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.lang.ref.Reference;
import java.lang.ref.ReferenceQueue;
import java.lang.ref.WeakReference;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.sysds.runtime.controlprogram.caching.CacheableData;
import org.apache.sysds.runtime.controlprogram.caching.MatrixObject;
import org.apache.sysds.runtime.matrix.data.MatrixBlock;

/**
 * Knows where the cells of each matrix variable are: on the host, on the device, or on both.
 *
 * <p>A copy belongs to the variable, not to its block, so SystemDS's buffer pool may evict and reload that freely. A
 * variable's monitor guards its slot, as it guards SystemDS's own state, and no thread holds two such monitors here.
 */
final class Residence {
    /** What is known of one variable's present value. */
    static final class Slot extends WeakReference<MatrixObject> {
        private volatile Copy copy;
        private boolean onlyOnDevice;
        private boolean sparseOnHost;
        /** While the downloaded block is handed to SystemDS, which takes that for a new value. */
        private boolean arriving;
        private volatile long lastUse;
        private double forgoneNanos;

        private Slot(MatrixObject variable, ReferenceQueue<MatrixObject> queue) {
            super(variable, queue);
        }
    }

    /** Apart, since SystemDS's class is patched only when something first needs it. */
    private static final class Field {
        static final VarHandle SLOT = find();

        private static VarHandle find() {
            try {
                return MethodHandles.lookup().findVarHandle(CacheableData.class, Patches.SLOT_FIELD, Object.class);
            } catch (ReflectiveOperationException unpatched) {
                throw new IllegalStateException("SystemDS was loaded before the Fuselage agent", unpatched);
            }
        }
    }

    private final Report report;
    private final Set<Slot> resident = ConcurrentHashMap.newKeySet();
    /** The slots of variables that SystemDS let go of without clearing them. */
    private final ReferenceQueue<MatrixObject> abandoned = new ReferenceQueue<>();
    private final AtomicLong clock = new AtomicLong();

    Residence(Report report) {
        this.report = report;
    }

    /** The variable as an input, which the caller closes. Nothing is transferred. */
    Operand open(MatrixObject variable) {
        synchronized (variable) {
            Slot slot = slotOf(variable);
            if (slot != null && slot.copy != null) {
                slot.lastUse = clock.incrementAndGet();
                return new Operand(variable, slot.copy.share(), slot.sparseOnHost, slot.onlyOnDevice);
            }
        }
        MatrixBlock block = variable.acquireRead();
        try {
            // The size of a CSV file is known only now.
            variable.refreshMetaData();
            return new Operand(variable, block);
        } finally {
            variable.release();
        }
    }

    /** Puts an input on the device, unless it is there. */
    void upload(Engine engine, Operand operand) {
        if (operand.block() == null) {
            return;
        }
        synchronized (operand.variable()) {
            Slot slot = newOrOldSlot(operand.variable());
            if (slot.copy == null) {
                slot.sparseOnHost = operand.isSparse();
                keep(slot, new Copy(Blocks.upload(engine, operand.block()), false));
            }
            operand.uploaded(slot.copy.share());
        }
    }

    /** Makes a result the value of a new variable, and takes over closing it. */
    void assign(MatrixObject variable, Copy result, long rows, long cols) {
        synchronized (variable) {
            // SystemDS folds a known count of nonzero cells into results, so a guess will not do.
            variable.getDataCharacteristics().setDimension(rows, cols).setNonZeros(-1);
            variable.setDirty(true);
            Slot slot = newOrOldSlot(variable);
            slot.onlyOnDevice = true;
            keep(slot, result);
        }
    }

    /** Adds to the time that a copy of this variable would have saved so far, and gives the total. */
    double forgo(MatrixObject variable, double nanos) {
        synchronized (variable) {
            Slot slot = newOrOldSlot(variable);
            slot.forgoneNanos += nanos;
            return slot.forgoneNanos;
        }
    }

    /** Gives SystemDS the cells that only the device has. */
    void fetch(CacheableData<?> data) {
        if (slotOf(data) == null) {
            return;
        }
        MatrixObject variable = (MatrixObject) data;
        synchronized (variable) {
            Slot slot = slotOf(variable);
            if (slot != null && slot.onlyOnDevice) {
                MatrixBlock block = slot.copy.download();
                slot.arriving = true;
                try {
                    variable.acquireModify(block);
                    variable.release();
                } finally {
                    slot.arriving = false;
                }
                slot.onlyOnDevice = false;
                slot.sparseOnHost = Blocks.isSparse(block);
                if (!slot.copy.matrix().isSparse() && Blocks.entriesOnDevice(block) != Term.DENSE) {
                    // It has turned out sparse, and its next upload will be.
                    drop(variable);
                }
            }
            // Left indexing changes such a block while it merely holds it for reading.
            if (variable.getUpdateType().isInPlace()) {
                drop(variable);
            }
        }
    }

    void drop(CacheableData<?> data) {
        if (slotOf(data) == null) {
            return;
        }
        synchronized (data) {
            Slot slot = slotOf(data);
            if (slot != null && !slot.arriving) {
                Field.SLOT.setVolatile(data, (Object) null);
                free(slot);
            }
        }
    }

    /** Evicts the half of the copies that was used least lately. Gives whether there were any but the spared. */
    boolean evict(List<Operand> spared) {
        List<Slot> oldestFirst = resident.stream()
                .filter(slot -> spared.stream().noneMatch(in -> in.isMatrix() && slot.refersTo(in.variable())))
                .map(slot -> Map.entry(slot.lastUse, slot)).sorted(Comparator.comparing(Map.Entry::getKey))
                .map(Map.Entry::getValue).toList();
        for (Slot slot : oldestFirst.subList(0, (oldestFirst.size() + 1) / 2)) {
            MatrixObject variable = slot.get();
            if (variable == null) {
                free(slot);
            } else {
                synchronized (variable) {
                    fetch(variable);
                    drop(variable);
                }
                report.evicted();
            }
        }
        return !oldestFirst.isEmpty();
    }

    private void keep(Slot slot, Copy copy) {
        slot.copy = copy;
        slot.lastUse = clock.incrementAndGet();
        resident.add(slot);
        for (Reference<?> gone = abandoned.poll(); gone != null; gone = abandoned.poll()) {
            free((Slot) gone);
        }
    }

    private void free(Slot slot) {
        if (resident.remove(slot)) {
            slot.copy.matrix().close();
        }
    }

    private Slot newOrOldSlot(MatrixObject variable) {
        if (slotOf(variable) == null) {
            Field.SLOT.setVolatile((CacheableData<?>) variable, (Object) new Slot(variable, abandoned));
        }
        return slotOf(variable);
    }

    private static Slot slotOf(CacheableData<?> data) {
        return (Slot) (Object) Field.SLOT.getVolatile(data);
    }
}
