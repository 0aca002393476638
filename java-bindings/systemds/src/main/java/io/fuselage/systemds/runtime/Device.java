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
import java.util.concurrent.ConcurrentHashMap;
import org.apache.sysds.runtime.DMLRuntimeException;
import org.apache.sysds.runtime.matrix.data.MatrixBlock;

/** The engine, which opens at its first use, and a cache of its programs. */
public final class Device {
    private final Settings settings;
    private final Residency residency;
    /** One entry for each distinct group of a script. Fuselage bounds the plans and kernels of each. */
    private final Map<Graph.Key, Program> programs = new ConcurrentHashMap<>();
    /** Why a program cannot be compiled, so that a loop does not try again in each iteration. */
    private final Map<Graph.Key, String> failures = new ConcurrentHashMap<>();
    private volatile Engine engine;
    private volatile String unusable;

    public Device(Settings settings, Residency residency) {
        this.settings = settings;
        this.residency = residency;
    }

    boolean isOpen() {
        return engine != null;
    }

    /** Why no work can go to the device, or null if that is not known. */
    String unusable() {
        return unusable;
    }

    boolean hasProgram(Graph.Key key) {
        return programs.containsKey(key);
    }

    String name() {
        return isOpen() ? engine.deviceName() + " (" + engine.device() + ")"
                : unusable != null ? unusable : "not needed";
    }

    Optional<Statistics> statistics() {
        return Optional.ofNullable(engine).map(Engine::statistics);
    }

    /** Opens the engine. Without a flag, the agent uses only a GPU, and its absence does not stop the script. */
    synchronized void open() {
        boolean asked = settings.force() || !settings.device().equals(Settings.AUTO);
        try {
            if (!isOpen() && unusable == null) {
                engine = Engine.open(asked ? settings.options() : settings.options().device("cuda"));
            }
        } catch (RuntimeException | LinkageError absent) {
            if (asked) {
                throw new DMLRuntimeException("Fuselage: " + absent.getMessage());
            }
            Notes.say("all work stays in SystemDS: " + absent.getMessage());
            unusable = "no GPU";
        }
        require(unusable == null, unusable);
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
        Program program = key.results().isEmpty() ? null
                : programs.computeIfAbsent(key, first -> engine.compile(key.build()));
        try (Results results = program == null ? null : launch(program, graph)) {
            List<DeviceCopy> borrowed = new ArrayList<>();
            for (Term term : wanted) {
                Term stored = graph.untransposed(term);
                Matrix matrix = graph.sourceOf(stored) instanceof Input input ? uploaded(input)
                        : results.matrix(Graph.Key.outputName(stored.step()));
                borrowed.add(new DeviceCopy(matrix, stored.step() != term.step()));
            }
            if (settings.sync()) {
                engine.synchronize();
            }
            return borrowed.stream().map(DeviceCopy::share).toList();
        }
    }

    private Results launch(Program program, Graph graph) {
        Map<String, Object> inputs = new HashMap<>();
        for (String name : program.inputs()) {
            Object source = graph.sourceOf(name);
            inputs.put(name, source instanceof Input input ? uploaded(input) : source);
        }
        return program.run(inputs);
    }

    private Matrix uploaded(Input input) {
        residency.upload(engine, input);
        return input.copy().matrix();
    }
}
