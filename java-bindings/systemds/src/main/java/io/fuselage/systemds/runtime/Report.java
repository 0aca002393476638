package io.fuselage.systemds.runtime;

import static io.fuselage.systemds.translate.FallbackException.TOO_SMALL;

import io.fuselage.Statistics;
import io.fuselage.systemds.translate.Operation;
import io.fuselage.systemds.translate.Term;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.function.ToLongFunction;
import org.apache.sysds.api.DMLScript;
import org.apache.sysds.runtime.instructions.Instruction;

/**
 * The counts behind the Fuselage section of {@code -stats}. A fused operator is a group of several instructions, or a
 * generated one, and is identified by its opcodes.
 */
public final class Report {
    /** The most opcodes that are listed with a reason. */
    private static final int MAX_LISTED = 6;
    /** The most causes of transfers that are listed. */
    private static final int MAX_CAUSES = 12;

    private static final class Reason {
        long calls;
        final Set<String> opcodes = new TreeSet<>();
    }

    /** The transfers in one direction for one instruction of the script. */
    private static final class Cause {
        final String verb;
        final String instruction;
        long count;

        Cause(String verb, Instruction instruction) {
            this.verb = verb;
            this.instruction = instruction == null ? "SystemDS itself" : describe(instruction);
        }
    }

    private final Set<List<String>> fusedSeen = new HashSet<>();
    private final Set<List<String>> fusedRun = new HashSet<>();
    private final Set<List<String>> fusedRefused = new HashSet<>();
    private final Map<String, Reason> reasons = new TreeMap<>();
    private final Map<List<Object>, Cause> transfers = new LinkedHashMap<>();
    /** The instruction that each thread runs in SystemDS. */
    private final ThreadLocal<Instruction> running = new ThreadLocal<>();
    private long programs;
    private long programsForeseen;
    private long fusedCalls;
    private long plainCalls;
    private long checks;
    private long evictions;
    private long unfused;
    private Optional<Statistics> before = Optional.empty();

    void ran(List<Operation> operations) {
        if (DMLScript.STATISTICS) {
            countRun(operations);
        }
    }

    void fellBack(List<Operation> operations, String why) {
        if (DMLScript.STATISTICS) {
            countFallback(operations, why);
        }
    }

    /** Null once it has finished. */
    void running(Instruction instruction) {
        if (DMLScript.STATISTICS) {
            running.set(instruction);
        }
    }

    void uploaded(Input input) {
        // The device makes a matrix of zeros itself.
        if (DMLScript.STATISTICS && (input.block().isAllocated() || input.form().entries() != Term.DENSE)) {
            countTransfer("uploaded", input.reader());
        }
    }

    void downloaded() {
        if (DMLScript.STATISTICS) {
            countTransfer("downloaded", running.get());
        }
    }

    /** Its opcode and its place in the script. */
    static String describe(Instruction instruction) {
        String file = instruction.getFilename();
        int line = instruction.getBeginLine();
        return instruction.getOpcode() + (line <= 0 ? "" : " at line " + line
                + (file == null ? "" : " of " + file.substring(file.lastIndexOf('/') + 1)));
    }

    private synchronized void countTransfer(String verb, Instruction cause) {
        List<Object> key = cause == null ? List.of(verb)
                : Arrays.asList(verb, cause.getOpcode(), cause.getBeginLine(), cause.getFilename());
        if (!transfers.containsKey(key)) {
            transfers.put(key, new Cause(verb, cause));
        }
        transfers.get(key).count++;
    }

    synchronized void firstRun(boolean foreseen) {
        programs++;
        programsForeseen += foreseen ? 1 : 0;
    }

    private synchronized void countRun(List<Operation> operations) {
        if (isFused(operations)) {
            fusedSeen.add(opcodes(operations));
            fusedRun.add(opcodes(operations));
            fusedCalls += operations.size();
        } else {
            plainCalls++;
        }
    }

    private synchronized void countFallback(List<Operation> operations, String why) {
        if (isFused(operations)) {
            fusedSeen.add(opcodes(operations));
            if (!why.equals(TOO_SMALL)) {
                fusedRefused.add(opcodes(operations));
            }
        }
        Reason reason = reasons.computeIfAbsent(why, first -> new Reason());
        reason.calls += operations.size();
        reason.opcodes.addAll(opcodes(operations));
    }

    private static boolean isFused(List<Operation> operations) {
        return operations.size() > 1 || operations.get(0).isGenerated();
    }

    private static List<String> opcodes(List<Operation> operations) {
        List<String> opcodes = new ArrayList<>();
        for (Operation operation : operations) {
            opcodes.add(operation.instruction().getOpcode());
        }
        return opcodes;
    }

    synchronized void checked(int instructions) {
        checks += instructions;
    }

    synchronized void evicted() {
        evictions++;
    }

    public synchronized void unfused() {
        unfused++;
    }

    public synchronized void reset(Device device) {
        fusedSeen.clear();
        fusedRun.clear();
        fusedRefused.clear();
        reasons.clear();
        transfers.clear();
        programs = 0;
        programsForeseen = 0;
        fusedCalls = 0;
        plainCalls = 0;
        checks = 0;
        evictions = 0;
        unfused = 0;
        before = device.statistics();
    }

    /** Without {@code -stats}, SystemDS prints its time alone, and this adds nothing. */
    public synchronized String section(Device device) {
        if (!DMLScript.STATISTICS) {
            return "";
        }
        Optional<Statistics> now = device.statistics();
        StringBuilder text = new StringBuilder();
        long run = fusedRun.stream().filter(opcodes -> !fusedRefused.contains(opcodes)).count();
        line(text, "device: %s", device.name());
        line(text, "fused operators: %d run, %d left", run, fusedSeen.size() - run);
        line(text, "instructions: %d fused, %d plain, %d checked", fusedCalls, plainCalls, checks);
        line(text, "programs: %d, of which %d were foreseen", programs, programsForeseen);
        line(text, "compiles: %d, and %d from the disk cache, for %d plans", since(now, Statistics::compiles),
                since(now, Statistics::diskHits), since(now, Statistics::plans));
        line(text, "launches: %d", since(now, Statistics::launches));
        line(text, "bytes moved: %d up, %d down, in %d transfers", since(now, Statistics::uploadBytes),
                since(now, Statistics::downloadBytes), since(now, totals -> totals.uploads() + totals.downloads()));
        line(text, "matrices moved: %d up, %d down", moved("uploaded"), moved("downloaded"));
        transfers.values().stream().sorted(Comparator.comparingLong(it -> -it.count)).limit(MAX_CAUSES)
                .forEach(it -> line(text, "%s %d for %s", it.verb, it.count, it.instruction));
        line(text, "memory: %d bytes in use, %d at most for one call's temporaries, %d evictions",
                now.map(Statistics::liveBytes).orElse(0L), now.map(Statistics::peakScratchBytes).orElse(0L), evictions);
        if (unfused > 0) {
            line(text, "left %d operators or blocks unfused: SystemDS fails to generate them right", unfused);
        }
        reasons.forEach((why, reason) -> line(text, "left %d instructions: %s (%s%s)", reason.calls, why,
                String.join(" ", reason.opcodes.stream().limit(MAX_LISTED).toList()),
                reason.opcodes.size() > MAX_LISTED ? " and " + (reason.opcodes.size() - MAX_LISTED) + " more" : ""));
        return text.toString();
    }

    private long moved(String verb) {
        return transfers.values().stream().filter(it -> it.verb.equals(verb)).mapToLong(it -> it.count).sum();
    }

    private long since(Optional<Statistics> now, ToLongFunction<Statistics> total) {
        return now.map(total::applyAsLong).orElse(0L) - before.map(total::applyAsLong).orElse(0L);
    }

    private static void line(StringBuilder text, String format, Object... values) {
        text.append("Fuselage ").append(String.format(Locale.ROOT, format, values)).append('\n');
    }
}
