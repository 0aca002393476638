package io.fuselage.systemds;

import io.fuselage.Statistics;
import java.util.HashSet;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.function.ToLongFunction;
import org.apache.sysds.api.DMLScript;

/** The counts behind the Fuselage section of {@code -stats}. A fused operator is known by its opcode. */
final class Report {
    /** So many opcodes are named with a reason. */
    private static final int NAMED = 6;

    private static final class Reason {
        long calls;
        final Set<String> opcodes = new TreeSet<>();
    }

    private final Set<String> fusedSeen = new HashSet<>();
    private final Set<String> fusedRun = new HashSet<>();
    private final Set<String> fusedRefused = new HashSet<>();
    private final Map<String, Reason> reasons = new TreeMap<>();
    private long fusedCalls;
    private long plainCalls;
    private long checks;
    private long evictions;
    private long unfused;
    private Optional<Statistics> before = Optional.empty();

    void ran(Job job) {
        if (DMLScript.STATISTICS) {
            countRun(job.isFused(), job.instruction().getOpcode());
        }
    }

    void left(Job job, String why) {
        if (DMLScript.STATISTICS) {
            countLeft(job.isFused(), job.instruction().getOpcode(), why);
        }
    }

    private synchronized void countRun(boolean fused, String opcode) {
        if (fused) {
            fusedSeen.add(opcode);
            fusedRun.add(opcode);
            fusedCalls++;
        } else {
            plainCalls++;
        }
    }

    private synchronized void countLeft(boolean fused, String opcode, String why) {
        if (fused) {
            fusedSeen.add(opcode);
            if (!why.equals(Left.SMALL)) {
                fusedRefused.add(opcode);
            }
        }
        Reason reason = reasons.computeIfAbsent(why, first -> new Reason());
        reason.calls++;
        reason.opcodes.add(opcode);
    }

    synchronized void checked() {
        checks++;
    }

    synchronized void evicted() {
        evictions++;
    }

    synchronized void unfused() {
        unfused++;
    }

    synchronized void reset(Device device) {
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
    synchronized String section(Device device) {
        if (!DMLScript.STATISTICS) {
            return "";
        }
        Optional<Statistics> now = device.statistics();
        StringBuilder text = new StringBuilder();
        long run = fusedRun.stream().filter(opcode -> !fusedRefused.contains(opcode)).count();
        line(text, "device: %s", device.name());
        line(text, "fused operators: %d run, %d left", run, fusedSeen.size() - run);
        line(text, "instructions: %d fused, %d plain, %d checked", fusedCalls, plainCalls, checks);
        line(text, "compiles: %d, and %d from the disk cache, for %d plans", since(now, Statistics::compiles),
                since(now, Statistics::diskHits), since(now, Statistics::plans));
        line(text, "bytes moved: %d up, %d down, in %d transfers", since(now, Statistics::uploadBytes),
                since(now, Statistics::downloadBytes), since(now, totals -> totals.uploads() + totals.downloads()));
        line(text, "memory: %d bytes in use, %d evictions", now.map(Statistics::liveBytes).orElse(0L), evictions);
        if (unfused > 0) {
            line(text, "left %d operators or blocks unfused: SystemDS fails to generate them right", unfused);
        }
        reasons.forEach((why, reason) -> line(text, "left %d instructions: %s (%s%s)", reason.calls, why,
                String.join(" ", reason.opcodes.stream().limit(NAMED).toList()),
                reason.opcodes.size() > NAMED ? " and " + (reason.opcodes.size() - NAMED) + " more" : ""));
        return text.toString();
    }

    private long since(Optional<Statistics> now, ToLongFunction<Statistics> total) {
        return now.map(total::applyAsLong).orElse(0L) - before.map(total::applyAsLong).orElse(0L);
    }

    private static void line(StringBuilder text, String format, Object... values) {
        text.append("Fuselage ").append(String.format(Locale.ROOT, format, values)).append('\n');
    }
}
