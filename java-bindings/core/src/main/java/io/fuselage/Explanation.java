package io.fuselage;

import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import java.util.stream.Stream;

/** The operators that compute a program, where they are cut and why, and what they cost. */
public final class Explanation {
    /**
     * A part of a script that has loops, branches or sizes that depend on cells. It is planned as a whole.
     *
     * @param when when it runs, such as {@code once} or {@code in a turn of the loop at line 2}
     * @param from the position of its first operator in {@link Explanation#templates}
     * @param to the position after its last
     */
    public record Stage(String when, int from, int to) {}

    private final String text;
    private final String json;
    private final String graphviz;
    private final long movedBytes;
    private final long unfusedBytes;
    private final long flops;
    private final long peakBytes;
    private final List<String> templates;
    private final List<Long> operatorFlops;
    private final List<String> rewrites;
    private final List<String> notes;
    private final List<Stage> stages;

    /** Reads the fields in their order. Each list follows its length. */
    Explanation(String[] parts) {
        Iterator<String> words = Arrays.asList(parts).iterator();
        text = words.next();
        json = words.next();
        graphviz = words.next();
        movedBytes = Long.parseLong(words.next());
        unfusedBytes = Long.parseLong(words.next());
        flops = Long.parseLong(words.next());
        peakBytes = Long.parseLong(words.next());
        templates = list(words);
        operatorFlops = list(words).stream().map(Long::valueOf).toList();
        rewrites = list(words);
        notes = list(words);
        long count = Long.parseLong(words.next()) / 3;
        stages = Stream.generate(
                () -> new Stage(words.next(), Integer.parseInt(words.next()), Integer.parseInt(words.next())))
                .limit(count).toList();
    }

    private static List<String> list(Iterator<String> words) {
        return Stream.generate(words::next).limit(Long.parseLong(words.next())).toList();
    }

    /** {@return the kind of each operator, such as {@code cell} or {@code row}, in the order in which they run} */
    public List<String> templates() {
        return templates;
    }

    /** {@return the distinct stages of the script, or none if it runs in one piece} The totals count each once. */
    public List<Stage> stages() {
        return stages;
    }

    /** {@return the bytes that the operators read and write} */
    public long movedBytes() {
        return movedBytes;
    }

    /** {@return the bytes that one pass for each operation would read and write} */
    public long unfusedBytes() {
        return unfusedBytes;
    }

    /** {@return the arithmetic operations of all operators} A term of a product counts as two. */
    public long flops() {
        return flops;
    }

    /** {@return the arithmetic operations of each operator, in the order of {@link #templates}} */
    public List<Long> operatorFlops() {
        return operatorFlops;
    }

    /** {@return the most memory that a run holds at once} That is its inputs, results and temporaries. */
    public long peakBytes() {
        return peakBytes;
    }

    /** {@return a sentence for each sum of products that is {@linkplain Regroup computed in another order}} */
    public List<String> rewrites() {
        return rewrites;
    }

    /** {@return a sentence for each thing that may surprise, such as work that is far beyond the inputs' size} */
    public List<String> notes() {
        return notes;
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
