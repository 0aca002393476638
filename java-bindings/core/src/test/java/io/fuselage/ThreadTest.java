package io.fuselage;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.Test;

/** Sharing an engine, closing under another thread's feet, and interrupts. */
class ThreadTest extends Fixture {
    @OnEachDevice
    void sixteenThreadsShareAnEngine(String device) throws Exception {
        Engine engine = open(device);
        Program program = engine.compile("R = X * k; s = sum(X)");
        CyclicBarrier together = new CyclicBarrier(16);
        List<Future<?>> threads = new ArrayList<>();
        for (int thread = 0; thread < 16; thread++) {
            double k = thread;
            double[] cells = counting(1000 + thread);
            threads.add(start(() -> {
                together.await();
                for (int round = 0; round < 100; round++) {
                    try (Matrix x = engine.matrix(cells.length, 1, cells);
                            Results results = program.run(Map.of("X", x, "k", k))) {
                        assertArrayEquals(Arrays.stream(cells).map(cell -> cell * k).toArray(),
                                results.matrix("R").toDoubleArray());
                        assertEquals(Arrays.stream(cells).sum(), results.scalar("s"));
                    }
                }
                return null;
            }));
        }
        for (Future<?> thread : threads) {
            thread.get();
        }
        program.close();
        assertEquals(0, engine.statistics().openHandles());
    }

    @OnEachDevice
    void oneThreadAllocatesASecondRunsAndAThirdCloses(String device) throws Exception {
        Engine engine = open(device);
        Matrix x = start(() -> engine.matrix(2, 2, counting(4))).get();
        assertEquals(10, start(() -> apply(engine, "sum(X)", x)).get()[0]);
        start(() -> {
            x.close();
            return null;
        }).get();
        assertEquals(0, engine.statistics().liveBytes());
    }

    @OnEachDevice
    void aCloseThatRacesARunGivesTheAnswerOrTheException(String device) throws Exception {
        for (int round = 0; round < 30; round++) {
            Engine engine = open(device);
            Program program = engine.compile("s = sum(X)");
            Matrix x = engine.matrix(100, 100, counting(10_000));
            CountDownLatch running = new CountDownLatch(1);
            Future<?> runner = start(() -> assertThrows(IllegalStateException.class, () -> {
                while (true) {
                    try (Results results = program.run(Map.of("X", x))) {
                        running.countDown();
                        assertEquals(50_005_000, results.scalar("s"));
                    }
                }
            }));
            running.await();
            List.<AutoCloseable>of(x, program, engine).get(round % 3).close();
            runner.get();
            engine.close();
        }
    }

    @OnEachDevice
    void anInterruptedThreadDoesNotStartToWait(String device) {
        Engine engine = open(device);
        Matrix x = engine.matrix(1, 1, counting(1));
        Thread.currentThread().interrupt();
        assertThrows(WaitInterruptedException.class, engine::synchronize);
        assertThrows(WaitInterruptedException.class, x::scalar);
        assertTrue(Thread.interrupted());
        assertEquals(1, x.scalar());
    }

    @OnEachDevice
    void anInterruptEndsATransfer(String device) throws Exception {
        Engine engine = open(device);
        Matrix large = engine.zeros(1 << 14, 1 << 10, Storage.F64);
        ByteBuffer bytes = ByteBuffer.allocateDirect(Double.BYTES << 24);
        interruptInside("nativeRead", () -> large.readRows(0, bytes));
        large.writeRows(5, counting(1 << 10));
        assertEquals(1 << 10, apply(engine, "max(X)", large)[0]);
    }

    @Test
    void anInterruptEndsAWaitForTheGpuAndTheQueuedCallsStillRun() throws Exception {
        Engine engine = open("cuda");
        Matrix x = engine.zeros(1 << 16, 1 << 10, Storage.F64);
        Bound increment = engine.compile("X = X + 1").bind(Map.of("X", x), Map.of("X", x));
        interruptInside("nativeSynchronize", () -> {
            for (int launch = 0; launch < 200; launch++) {
                increment.launch();
            }
            engine.synchronize();
        });
        long launches = engine.statistics().launches();
        assertEquals(launches, apply(engine, "min(X)", x)[0]);
    }

    /** Repeats {@code work} until an interrupt ends it inside a native method. One may also come just after it. */
    private static void interruptInside(String method, Runnable work) throws Exception {
        String message = "";
        for (int attempt = 0; attempt < 50 && !message.contains("while waiting"); attempt++) {
            FutureTask<String> task = new FutureTask<>(() -> {
                var ended = assertThrows(WaitInterruptedException.class, () -> {
                    while (true) {
                        work.run();
                    }
                });
                assertTrue(Thread.currentThread().isInterrupted());
                return ended.getMessage();
            });
            Thread worker = new Thread(task);
            worker.start();
            while (worker.isAlive()
                    && Arrays.stream(worker.getStackTrace()).noneMatch(at -> at.getMethodName().equals(method))) {
                Thread.yield();
            }
            worker.interrupt();
            message = task.get();
        }
        assertTrue(message.contains("while waiting"), message);
    }

    private static <T> Future<T> start(Callable<T> work) {
        FutureTask<T> task = new FutureTask<>(work);
        new Thread(task).start();
        return task;
    }
}
