package io.fuselage.systemds.runtime;

import static io.fuselage.systemds.translate.FallbackException.require;

import io.fuselage.Builder;
import io.fuselage.CompileException;
import io.fuselage.Engine;
import io.fuselage.FatalDeviceException;
import io.fuselage.LimitException;
import io.fuselage.Matrix;
import io.fuselage.MissingLibraryException;
import io.fuselage.OutOfMemoryException;
import io.fuselage.Program;
import io.fuselage.Results;
import io.fuselage.ScriptException;
import io.fuselage.SparsePattern;
import io.fuselage.Statistics;
import io.fuselage.systemds.agent.Notes;
import io.fuselage.systemds.agent.Settings;
import io.fuselage.systemds.translate.FallbackException;
import io.fuselage.systemds.translate.Graph;
import io.fuselage.systemds.translate.Term;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.IntFunction;
import org.apache.sysds.runtime.DMLRuntimeException;
import org.apache.sysds.runtime.matrix.data.MatrixBlock;

/** The engine, which opens at its first use, and a cache of its programs. */
public final class Device {
    private final Settings settings;
    private final Residency residency;
    private final Report report;
    /** One entry for each distinct group of a script. Fuselage bounds the plans and kernels of each. */
    private final Map<Graph.Key, Program> programs = new ConcurrentHashMap<>();
    /** Why a program cannot be compiled, so that a loop does not try again in each iteration. */
    private final Map<Graph.Key, String> failures = new ConcurrentHashMap<>();
    /** The programs that have run, and those that were asked for before that. */
    private final Set<Graph.Key> used = ConcurrentHashMap.newKeySet();
    private final Set<Graph.Key> foreseen = ConcurrentHashMap.newKeySet();
    private final AtomicBoolean preparedSparse = new AtomicBoolean();
    private volatile Engine engine;
    /** Why the engine cannot be opened. */
    private Throwable absence;
    private volatile boolean inUse;
    private volatile String unusable;

    public Device(Settings settings, Residency residency, Report report) {
        this.settings = settings;
        this.residency = residency;
        this.report = report;
    }

    /** Whether work has gone to it. Unlike the state of the engine, that does not depend on a look-ahead's speed. */
    boolean isInUse() {
        return inUse;
    }

    /** Why no work can go to the device, or null if that is not known. */
    String unusable() {
        return unusable;
    }

    boolean hasRoomFor(double bytes) {
        return inUse && bytes <= engine.availableMemory();
    }

    String name() {
        return inUse ? engine.deviceName() + " (" + engine.device() + ")"
                : unusable != null ? unusable : "not needed";
    }

    Optional<Statistics> statistics() {
        return Optional.ofNullable(engine).map(Engine::statistics);
    }

    /** Puts the engine to use. Without a flag, the agent uses only a GPU, and its absence does not stop the script. */
    void open() {
        if (!inUse) {
            synchronized (this) {
                inUse = tryToOpen();
                if (!inUse && isAskedFor()) {
                    throw new DMLRuntimeException("Fuselage: " + absence.getMessage());
                } else if (!inUse && unusable == null) {
                    Notes.say("all work stays in SystemDS: " + absence.getMessage());
                    unusable = "no GPU";
                }
            }
        }
        require(unusable == null, unusable);
    }

    /** Compiles a program for inputs of these shapes, so that a later {@link #run} need not. */
    void prepare(Graph.Key key, List<Object> inputs) {
        foreseen.add(key);
        if (tryToOpen() && !key.results().isEmpty()) {
            Program program = programOf(key);
            program.prepare(inputsOf(program, inputs::get));
        }
    }

    /** Compiles the kernels that check any sparse upload. They belong to no program, and take longer than most. */
    void prepareSparse() {
        if (tryToOpen() && !preparedSparse.getAndSet(true)) {
            engine.matrix(SparsePattern.csr(1, 1, new int[] {0, 1}, new int[] {0}), new double[] {1}).close();
        }
    }

    private synchronized boolean tryToOpen() {
        try {
            if (engine == null && absence == null) {
                engine = Engine.open(isAskedFor() ? settings.options() : settings.options().device("cuda"));
            }
        } catch (RuntimeException | LinkageError absent) {
            absence = absent;
        }
        return engine != null;
    }

    private boolean isAskedFor() {
        return settings.force() || !settings.device().equals(Settings.AUTO);
    }

    /** Stops using the device if a failure has spoilt its context. */
    void failed(Throwable failure) {
        if (failure instanceof FatalDeviceException) {
            unusable = "the device has failed";
        }
    }

    /** Queues the work and returns its results, which the caller closes. It evicts other matrices to make room. */
    List<DeviceCopy> run(Graph graph, List<Term> results, Collection<Input> inputs) {
        Graph.Key key = graph.key(results);
        String known = failures.isEmpty() ? null : failures.get(key);
        require(known == null, known);
        while (true) {
            try {
                return attempt(graph, key, results);
            } catch (OutOfMemoryException full) {
                require(residency.evict(inputs), "too large for the device's memory");
            } catch (CompileException | MissingLibraryException | ScriptException failure) {
                failures.put(key, Notes.failure(failure));
                throw new FallbackException(failures.get(key));
            } catch (LimitException refused) {
                throw new FallbackException(Notes.failure(refused));
            }
        }
    }

    /** Runs a program of one output on the inputs of a graph, without caching it. */
    MatrixBlock evaluate(Builder builder, Graph graph) {
        try (Program program = engine.compile(builder); Results results = launch(program, graph)) {
            return Blocks.download(results.matrix(program.outputs().get(0)));
        }
    }

    private List<DeviceCopy> attempt(Graph graph, Graph.Key key, List<Term> wanted) {
        Program program = key.results().isEmpty() ? null : programOf(key);
        if (program != null && used.add(key)) {
            report.firstRun(foreseen.contains(key));
        }
        try (Results results = program == null ? null : launch(program, graph)) {
            List<DeviceCopy> copies = new ArrayList<>();
            for (Term term : wanted) {
                Term stored = graph.untransposed(term);
                Matrix matrix = graph.sourceOf(stored) instanceof Input input ? uploaded(input)
                        : results.matrix(Graph.Key.outputName(stored.step()));
                copies.add(new DeviceCopy(matrix, stored.step() != term.step()));
            }
            if (settings.sync()) {
                engine.synchronize();
            }
            copies.replaceAll(DeviceCopy::share);
            return copies;
        }
    }

    private Program programOf(Graph.Key key) {
        return programs.computeIfAbsent(key, first -> engine.compile(key.build()));
    }

    private Results launch(Program program, Graph graph) {
        return program.run(inputsOf(program,
                at -> graph.sources().get(at) instanceof Input input ? uploaded(input) : graph.sources().get(at)));
    }

    private static Map<String, Object> inputsOf(Program program, IntFunction<Object> byPosition) {
        Map<String, Object> inputs = new HashMap<>();
        for (String name : program.inputs()) {
            inputs.put(name, byPosition.apply(Integer.parseInt(name)));
        }
        return inputs;
    }

    private Matrix uploaded(Input input) {
        residency.upload(engine, input);
        return input.copy().matrix();
    }
}
