package io.fuselage.systemds.runtime;

import io.fuselage.Engine;
import io.fuselage.systemds.agent.Patches;
import io.fuselage.systemds.runtime.Form.Place;
import io.fuselage.systemds.translate.Term;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.lang.ref.Reference;
import java.lang.ref.ReferenceQueue;
import java.lang.ref.WeakReference;
import java.util.Collection;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.sysds.runtime.controlprogram.caching.CacheableData;
import org.apache.sysds.runtime.controlprogram.caching.MatrixObject;
import org.apache.sysds.runtime.controlprogram.context.ExecutionContext;
import org.apache.sysds.runtime.instructions.cp.Data;
import org.apache.sysds.runtime.instructions.cp.ListObject;
import org.apache.sysds.runtime.matrix.data.MatrixBlock;

/**
 * Knows where the cells of each matrix variable are: on the host, on the device, or on both.
 *
 * <p>A copy belongs to the variable, not to its block, so SystemDS's buffer pool may evict and reload that freely. A
 * variable's monitor guards its slot, as it guards SystemDS's own state, and no thread holds two such monitors here.
 */
public final class Residency {
    /** What is known of one variable's present value. */
    static final class Slot extends WeakReference<MatrixObject> {
        private volatile DeviceCopy copy;
        private volatile boolean onlyOnDevice;
        private boolean sparseOnHost;
        /** Set while SystemDS receives the downloaded block, so that this does not count as a modification. */
        private boolean downloading;
        private volatile long lastUse;
        private double missedNanos;
        /** The variable of which the host made this one as a range. */
        private volatile MatrixObject source;
        /** What the uploaded ranges of this variable have cost. */
        private volatile double rangeNanos;

        private Slot(MatrixObject variable, ReferenceQueue<MatrixObject> queue) {
            super(variable, queue);
        }
    }

    /** A lazy holder, since SystemDS's class gains the field only when it is loaded. */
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

    public Residency(Report report) {
        this.report = report;
    }

    Place placeOf(MatrixObject variable) {
        Slot slot = slotOf(variable);
        return slot == null || slot.copy == null ? Place.HOST : slot.onlyOnDevice ? Place.DEVICE : Place.BOTH;
    }

    Optional<Form> formOnDevice(MatrixObject variable) {
        synchronized (variable) {
            Slot slot = slotOf(variable);
            return slot == null || slot.copy == null ? Optional.empty() : Optional.of(new Form(placeOf(variable),
                    slot.copy.matrix().entries().orElse(Term.DENSE), slot.copy.transposed(), slot.sparseOnHost));
        }
    }

    /** The variable as an input, which the caller closes. Nothing is transferred. */
    Input open(MatrixObject variable) {
        synchronized (variable) {
            Slot slot = slotOf(variable);
            if (slot != null && slot.copy != null) {
                slot.lastUse = clock.incrementAndGet();
                return new Input(variable, formOnDevice(variable).orElseThrow(), slot.copy.share());
            }
        }
        MatrixBlock block = variable.acquireRead();
        try {
            // The size of a CSV file is known only now.
            variable.refreshMetaData();
            return new Input(variable, block);
        } finally {
            variable.release();
        }
    }

    /** Puts an input on the device, unless it is there. */
    void upload(Engine engine, Input input) {
        if (input.block() == null) {
            return;
        }
        synchronized (input.variable()) {
            Slot slot = slotOrNew(input.variable());
            if (slot.copy == null) {
                slot.sparseOnHost = Blocks.isSparse(input.block());
                keep(slot, new DeviceCopy(Blocks.upload(engine, input.block()), false));
                report.uploaded(input);
            }
            input.uploaded(slot.copy.share());
        }
    }

    /** Makes a result the value of a variable that has none on the host, and takes ownership of it. */
    void assign(MatrixObject variable, DeviceCopy result, boolean sparseOnHost) {
        synchronized (variable) {
            drop(variable);
            // SystemDS's rewrites trust a known count of nonzeros, so it must be unknown, not an estimate.
            variable.getDataCharacteristics().setDimension(result.rows(), result.cols()).setNonZeros(-1);
            variable.setDirty(true);
            Slot slot = slotOrNew(variable);
            slot.onlyOnDevice = true;
            slot.sparseOnHost = sparseOnHost;
            keep(slot, result);
        }
    }

    /** Notes that the host has made one variable as a range of another. */
    void noteRange(MatrixObject range, MatrixObject source) {
        if (source.getNumRows() * source.getNumColumns() >= CostModel.MIN_CELLS) {
            synchronized (range) {
                slotOrNew(range).source = source;
            }
        }
    }

    /** Adds the cost of uploading a range to the variable that it was cut from, if there is one. */
    void creditSource(MatrixObject range, double nanos) {
        Slot slot = slotOf(range);
        MatrixObject source = slot == null ? null : slot.source;
        if (source != null) {
            synchronized (source) {
                slotOrNew(source).rangeNanos += nanos;
                addMissedSaving(source, nanos);
            }
        }
    }

    double rangeCredit(MatrixObject variable) {
        Slot slot = slotOf(variable);
        return slot == null ? 0 : slot.rangeNanos;
    }

    /** Adds to the time that a copy of this variable would have saved so far, and gives the total. */
    double addMissedSaving(MatrixObject variable, double nanos) {
        synchronized (variable) {
            Slot slot = slotOrNew(variable);
            slot.missedNanos += nanos;
            return slot.missedNanos;
        }
    }

    /** Gives SystemDS the cells that only the device has. */
    public void download(CacheableData<?> data) {
        if (slotOf(data) == null) {
            return;
        }
        MatrixObject variable = (MatrixObject) data;
        synchronized (variable) {
            Slot slot = slotOf(variable);
            if (slot != null && slot.onlyOnDevice) {
                MatrixBlock block = slot.copy.download();
                report.downloaded();
                slot.downloading = true;
                try {
                    variable.acquireModify(block);
                    variable.release();
                } finally {
                    slot.downloading = false;
                }
                slot.onlyOnDevice = false;
                slot.sparseOnHost = Blocks.isSparse(block);
                if (!slot.copy.matrix().isSparse() && Blocks.entriesOnDevice(block) != Term.DENSE) {
                    // The value has turned out sparse, so the next upload should be sparse too.
                    drop(variable);
                }
            }
            // Left indexing updates such a block in place, while it holds only a read lock.
            if (variable.getUpdateType().isInPlace()) {
                drop(variable);
            }
        }
    }

    public void drop(CacheableData<?> data) {
        if (slotOf(data) == null) {
            return;
        }
        synchronized (data) {
            Slot slot = slotOf(data);
            if (slot != null && !slot.downloading) {
                Field.SLOT.setVolatile(data, (Object) null);
                free(slot);
            }
        }
    }

    /**
     * Drops the copies of all variables that the host has too. That is needed after code that may have changed their
     * blocks without telling SystemDS: a parameter server, or a caller of JMLC or MLContext.
     */
    public void dropUploads(ExecutionContext context) {
        if (!resident.isEmpty()) {
            context.getVariables().entrySet().forEach(variable -> dropUploads(variable.getValue()));
        }
    }

    private void dropUploads(Data value) {
        if (value instanceof ListObject list) {
            list.getData().forEach(this::dropUploads);
        } else if (value instanceof MatrixObject variable) {
            synchronized (variable) {
                if (slotOf(variable) != null && !slotOf(variable).onlyOnDevice) {
                    drop(variable);
                }
            }
        }
    }

    /** Evicts the least recently used half of the copies, but for the spared. Returns whether there were any. */
    boolean evict(Collection<Input> spared) {
        List<Slot> oldestFirst = resident.stream()
                .filter(slot -> spared.stream().noneMatch(in -> slot.refersTo(in.variable())))
                .map(slot -> Map.entry(slot.lastUse, slot)).sorted(Comparator.comparing(Map.Entry::getKey))
                .map(Map.Entry::getValue).toList();
        for (Slot slot : oldestFirst.subList(0, (oldestFirst.size() + 1) / 2)) {
            MatrixObject variable = slot.get();
            if (variable == null) {
                free(slot);
            } else {
                synchronized (variable) {
                    download(variable);
                    drop(variable);
                }
                report.evicted();
            }
        }
        return !oldestFirst.isEmpty();
    }

    private void keep(Slot slot, DeviceCopy copy) {
        slot.copy = copy;
        slot.lastUse = clock.incrementAndGet();
        resident.add(slot);
        for (Reference<?> gone = abandoned.poll(); gone != null; gone = abandoned.poll()) {
            free((Slot) gone);
        }
    }

    private void free(Slot slot) {
        if (resident.remove(slot)) {
            slot.copy.close();
        }
    }

    private Slot slotOrNew(MatrixObject variable) {
        if (slotOf(variable) == null) {
            Field.SLOT.setVolatile((CacheableData<?>) variable, (Object) new Slot(variable, abandoned));
        }
        return slotOf(variable);
    }

    private static Slot slotOf(CacheableData<?> data) {
        return (Slot) (Object) Field.SLOT.getVolatile(data);
    }
}
