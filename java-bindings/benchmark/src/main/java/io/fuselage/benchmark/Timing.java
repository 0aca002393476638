package io.fuselage.benchmark;

import io.fuselage.Engine;
import io.fuselage.Results;
import java.util.function.Supplier;
import java.util.stream.DoubleStream;

/** Timing by the method of {@code fuselage bench}, so that the two sets of figures compare. */
final class Timing {
    private static final int BATCHES = 5;
    /** A batch has fewer calls if it would take longer than this. */
    private static final double BATCH_MS = 500;

    private Timing() {}

    /** Wall time for one call: the median over batches of calls that each end in one synchronisation. */
    static double perCallMs(Engine engine, int mostCalls, Supplier<Results> call) {
        batchMs(engine, 2, call);
        int calls = (int) Math.max(1, Math.min(mostCalls, BATCH_MS / batchMs(engine, 1, call)));
        return median(() -> batchMs(engine, calls, call) / calls);
    }

    /** The median time of some work with the wait for the device, after one run to warm up. */
    static double warmMs(Engine engine, Runnable work) {
        onceMs(engine, work);
        return median(() -> onceMs(engine, work));
    }

    /** Each result is closed once the next is made, as in a loop that feeds one to the next. */
    static double batchMs(Engine engine, int calls, Supplier<Results> call) {
        return onceMs(engine, () -> {
            Results last = call.get();
            for (int done = 1; done < calls; done++) {
                Results next = call.get();
                last.close();
                last = next;
            }
            last.close();
        });
    }

    private static double onceMs(Engine engine, Runnable work) {
        long start = System.nanoTime();
        work.run();
        engine.synchronize();
        return (System.nanoTime() - start) / 1e6;
    }

    private static double median(Supplier<Double> measurement) {
        return DoubleStream.generate(measurement::get).limit(BATCHES).sorted().toArray()[BATCHES / 2];
    }
}
