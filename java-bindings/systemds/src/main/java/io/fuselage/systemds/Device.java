package io.fuselage.systemds;

import io.fuselage.Builder;
import io.fuselage.CompileException;
import io.fuselage.Engine;
import io.fuselage.Expr;
import io.fuselage.FuselageException;
import io.fuselage.LimitException;
import io.fuselage.MissingLibraryException;
import io.fuselage.OutOfMemoryException;
import io.fuselage.Program;
import io.fuselage.Results;
import io.fuselage.ScriptException;
import io.fuselage.ShapeException;
import io.fuselage.Statistics;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.sysds.runtime.DMLRuntimeException;

/** The engine, which opens at its first use, and its programs. */
final class Device {
    private static final String NO_GPU = "no GPU";

    private final Settings settings;
    private final Residence residence;
    /** A script has as many as it has distinct operators, and Fuselage bounds the plans and kernels of each. */
    private final Map<List<Graph.Step>, Program> programs = new ConcurrentHashMap<>();
    /** Why a program cannot be compiled, so that a loop does not try again and again. */
    private final Map<List<Graph.Step>, String> failures = new ConcurrentHashMap<>();
    private volatile Engine engine;
    private volatile boolean missing;

    Device(Settings settings, Residence residence) {
        this.settings = settings;
        this.residence = residence;
    }

    boolean isOpen() {
        return engine != null;
    }

    /** Throws {@link Left} once it is known that there is no device to use. */
    void requirePossible() {
        Left.unless(!missing, NO_GPU);
    }

    boolean hasProgram(List<Graph.Step> steps) {
        return programs.containsKey(steps);
    }

    String name() {
        return isOpen() ? engine.deviceName() + " (" + engine.device() + ")" : missing ? NO_GPU : "not needed";
    }

    Optional<Statistics> statistics() {
        return Optional.ofNullable(engine).map(Engine::statistics);
    }

    /** Queues the work, and gives a result that the caller closes. It makes room as long as it can. */
    Copy run(Graph graph, Term result, List<Operand> operands) {
        open();
        while (true) {
            try {
                Copy copy = attempt(graph, result);
                if (settings.sync()) {
                    engine.synchronize();
                }
                return copy;
            } catch (OutOfMemoryException full) {
                Left.unless(residence.evict(operands), "too large for the device's memory");
            } catch (CompileException | MissingLibraryException | ScriptException failure) {
                throw fail(graph.stepsTo(result), failure);
            } catch (LimitException | ShapeException refused) {
                throw new Left(firstLine(refused));
            }
        }
    }

    /** Runs a program once, on the inputs of a graph, and gives its result to the caller to close. */
    Copy runOnce(Builder builder, Graph graph) {
        try (Program program = engine.compile(builder)) {
            return launch(program, graph);
        }
    }

    private Copy attempt(Graph graph, Term result) {
        Operand same = graph.operandBehind(result);
        if (same != null) {
            residence.upload(engine, same);
            return new Copy(same.matrix().share(), graph.isTranspose(result));
        }
        List<Graph.Step> steps = graph.stepsTo(result);
        if (!failures.isEmpty() && failures.containsKey(steps)) {
            throw new Left(failures.get(steps));
        }
        return launch(programs.computeIfAbsent(steps, this::compile), graph);
    }

    private Program compile(List<Graph.Step> steps) {
        Builder builder = new Builder();
        List<Expr> values = Graph.build(builder, steps);
        builder.output(Graph.RESULT, values.get(values.size() - 1));
        return engine.compile(builder);
    }

    private Copy launch(Program program, Graph graph) {
        Map<String, Object> inputs = new HashMap<>();
        for (String name : program.inputs()) {
            Object input = graph.input(name);
            if (input instanceof Operand operand) {
                residence.upload(engine, operand);
                input = operand.matrix();
            }
            inputs.put(name, input);
        }
        try (Results results = program.run(inputs)) {
            return new Copy(results.matrix(Graph.RESULT).share(), false);
        }
    }

    private Left fail(List<Graph.Step> steps, RuntimeException failure) {
        if (!failures.containsValue(firstLine(failure))) {
            Agent.say("an operator stays in SystemDS: " + failure.getMessage());
        }
        failures.put(steps, firstLine(failure));
        return new Left(firstLine(failure));
    }

    private static String firstLine(RuntimeException failure) {
        return failure.getMessage().lines().findFirst().orElse("");
    }

    private void open() {
        if (isOpen()) {
            return;
        }
        synchronized (this) {
            requirePossible();
            if (!isOpen()) {
                engine = openEngine();
            }
        }
    }

    /** Unasked, the agent never swaps SystemDS's CPU code for Fuselage's, and never stops a script. */
    private Engine openEngine() {
        boolean asked = settings.force() || !settings.device().equals(Settings.AUTO);
        try {
            return Engine.open(asked ? settings.options() : settings.options().device("cuda"));
        } catch (FuselageException absent) {
            if (asked) {
                throw new DMLRuntimeException("Fuselage: " + absent.getMessage(), absent);
            }
            Agent.say("all work stays in SystemDS: " + absent.getMessage());
            missing = true;
            throw new Left(NO_GPU);
        }
    }
}
