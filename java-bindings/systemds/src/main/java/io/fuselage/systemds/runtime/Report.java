package io.fuselage.systemds.runtime;

import static io.fuselage.systemds.translate.FallbackException.TOO_SMALL;

import io.fuselage.Statistics;
import io.fuselage.systemds.translate.Operation;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.function.ToLongFunction;
import org.apache.sysds.api.DMLScript;

/**
 * The counts behind the Fuselage section of {@code -stats}. A fused operator is a group of several instructions, or a
 * generated one, and is identified by its opcodes.
 */
public final class Report {
    /** The most opcodes that are listed with a reason. */
    private static final int MAX_LISTED = 6;

    private static final class Reason {
        long calls;
        final Set<String> opcodes = new TreeSet<>();
    }

    private final Set<List<String>> fusedSeen = new HashSet<>();
    private final Set<List<String>> fusedRun = new HashSet<>();
    private final Set<List<String>> fusedRefused = new HashSet<>();
    private final Map<String, Reason> reasons = new TreeMap<>();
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
        return operations.stream().map(operation -> operation.instruction().getOpcode()).toList();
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
        line(text, "compiles: %d, and %d from the disk cache, for %d plans", since(now, Statistics::compiles),
                since(now, Statistics::diskHits), since(now, Statistics::plans));
        line(text, "launches: %d", since(now, Statistics::launches));
        line(text, "bytes moved: %d up, %d down, in %d transfers", since(now, Statistics::uploadBytes),
                since(now, Statistics::downloadBytes), since(now, totals -> totals.uploads() + totals.downloads()));
        line(text, "memory: %d bytes in use, %d evictions", now.map(Statistics::liveBytes).orElse(0L), evictions);
        if (unfused > 0) {
            line(text, "left %d operators or blocks unfused: SystemDS fails to generate them right", unfused);
        }
        reasons.forEach((why, reason) -> line(text, "left %d instructions: %s (%s%s)", reason.calls, why,
                String.join(" ", reason.opcodes.stream().limit(MAX_LISTED).toList()),
                reason.opcodes.size() > MAX_LISTED ? " and " + (reason.opcodes.size() - MAX_LISTED) + " more" : ""));
        return text.toString();
    }

    private long since(Optional<Statistics> now, ToLongFunction<Statistics> total) {
        return now.map(total::applyAsLong).orElse(0L) - before.map(total::applyAsLong).orElse(0L);
    }

    private static void line(StringBuilder text, String format, Object... values) {
        text.append("Fuselage ").append(String.format(Locale.ROOT, format, values)).append('\n');
    }
}
