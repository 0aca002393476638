package io.fuselage.systemds.agent;

import io.fuselage.Options;
import io.fuselage.Regroup;
import java.util.Locale;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * The system properties that start with {@code fuselage.}.
 *
 * @param force whether work goes to Fuselage whatever it costs
 * @param check whether each result is compared with SystemDS's own
 * @param sync whether each program waits for the device
 * @param device as {@link Options#device} takes it
 * @param memoryLimit in bytes, or 0 for all of the device's memory
 * @param regroup whether Fuselage may change the order that SystemDS's optimiser chose for sums of products
 */
public record Settings(boolean force, boolean check, boolean sync, String device, long memoryLimit, Regroup regroup) {
    public static final String AUTO = "auto";

    /** Throws an {@link IllegalArgumentException} that names a wrong setting. */
    public static Settings read() {
        String device = match("device", AUTO, "auto|cpu|cuda(:\\d{1,4})?", "auto, cpu, cuda or cuda:N").group();
        Matcher limit = match("memoryLimit", "0", "(\\d{1,18})|(\\d{1,9})([kmg])", "a size such as 500m or 8g");
        long bytes = limit.group(1) != null ? Long.parseLong(limit.group(1))
                : Long.parseLong(limit.group(2)) << 10 * (1 + "kmg".indexOf(limit.group(3)));
        String regroup = match("regroup", "never", "checked|always|never", "checked, always or never").group();
        return new Settings(flag("force"), flag("check"), flag("sync"), device, bytes,
                Regroup.valueOf(regroup.toUpperCase(Locale.ROOT)));
    }

    public Options options() {
        Options options = Options.defaults().device(device).regroup(regroup);
        return memoryLimit == 0 ? options : options.memoryLimit(memoryLimit);
    }

    /** A bare {@code -Dfuselage.force} is true. */
    private static boolean flag(String name) {
        return !match(name, "false", "true|false|", "true or false").group().equals("false");
    }

    private static Matcher match(String name, String fallback, String pattern, String wanted) {
        String text = System.getProperty("fuselage." + name, fallback);
        Matcher matcher = Pattern.compile(pattern).matcher(text.toLowerCase(Locale.ROOT));
        if (!matcher.matches()) {
            throw new IllegalArgumentException("-Dfuselage." + name + " must be " + wanted + ", not `" + text + "`");
        }
        return matcher;
    }
}
