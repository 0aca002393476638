package io.fuselage;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** The names of a program's inputs or outputs. They are turned into positions here, so that no string crosses JNI. */
final class Names {
    /** A message lists the names if there are no more than this. */
    private static final int MAX_LISTED = 20;

    /** The input that draws without a seed derive theirs from. Any program may be given it, and none has to be. */
    private static final String SEED = "rand.seed";

    final List<String> all;
    private final String role;
    private final Map<String, Integer> positions = new HashMap<>();
    /** Names that may be given, to no effect. */
    private final Set<String> ignored;

    Names(String role, String[] all, String... ignored) {
        this.role = role;
        this.all = List.of(all);
        this.ignored = Set.copyOf(List.of(ignored));
        for (String name : all) {
            positions.put(name, positions.size());
        }
    }

    int position(String name) {
        Integer position = positions.get(name);
        if (position == null) {
            String known = all.isEmpty() || all.size() > MAX_LISTED ? "" : "; it has " + String.join(", ", all);
            throw new IllegalArgumentException("the program has no " + role + " `" + name + "`" + known);
        }
        return position;
    }

    /** The values of a map, in the order of the names. */
    Object[] arrange(Map<String, ?> given) {
        if (given.size() != all.size()) {
            refuseUnknown(given);
        }
        Object[] values = new Object[all.size()];
        for (int position = 0; position < values.length; position++) {
            values[position] = given.get(all.get(position));
            if (values[position] == null && isSeed(all.get(position))) {
                refuseUnknown(given);
                values[position] = 0.0;
            } else if (values[position] == null) {
                refuseUnknown(given);
                throw new IllegalArgumentException("no value is given for " + describe(position));
            }
        }
        return values;
    }

    String describe(int position) {
        return "the " + role + " `" + all.get(position) + "`";
    }

    private boolean isSeed(String name) {
        return role.equals("input") && name.equals(SEED);
    }

    private void refuseUnknown(Map<String, ?> given) {
        for (String name : given.keySet()) {
            if (!ignored.contains(name) && !isSeed(name)) {
                position(name);
            }
        }
    }
}
