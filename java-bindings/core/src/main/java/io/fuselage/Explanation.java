package io.fuselage;

import java.util.List;

/** The operators that compute a program, where they are cut and why, and the bytes that they move. */
public final class Explanation {
    private final String text;
    private final String json;
    private final String graphviz;
    private final long movedBytes;
    private final long unfusedBytes;
    private final List<String> templates;

    Explanation(String[] parts) {
        text = parts[0];
        json = parts[1];
        graphviz = parts[2];
        movedBytes = Long.parseLong(parts[3]);
        unfusedBytes = Long.parseLong(parts[4]);
        templates = List.of(parts).subList(5, parts.length);
    }

    /** {@return the kind of each operator, such as {@code cell} or {@code row}, in the order in which they run} */
    public List<String> templates() {
        return templates;
    }

    /** {@return the bytes that the operators read and write} */
    public long movedBytes() {
        return movedBytes;
    }

    /** {@return the bytes that one pass for each operation would read and write} */
    public long unfusedBytes() {
        return unfusedBytes;
    }

    /** {@return every detail, as JSON} */
    public String toJson() {
        return json;
    }

    /** {@return a Graphviz drawing} */
    public String toGraphviz() {
        return graphviz;
    }

    /** {@return every detail, for people to read} */
    @Override
    public String toString() {
        return text;
    }
}
