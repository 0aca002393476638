package io.fuselage;

import java.io.Serializable;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/**
 * A program as steps that need only small values and one block of rows at a time, for engines that spread rows over
 * machines. It is plain data. Values pass between the steps by name, and the program's inputs keep theirs.
 *
 * <p><b>This is not API.</b> It is public for Fuselage's Spark module. It and its records may change in any release.
 *
 * @param steps in order. All outputs that come in blocks are made by one pass, which has no states
 * @param numbers counts that any step may read
 * @param offset the name of the number of rows before a block
 * @param blockRows the name of the number of rows in a block
 * @param outputs those of the program
 */
public record Split(List<Step> steps, Map<String, Double> numbers, String offset, String blockRows,
        List<Output> outputs) implements Serializable {

    /**
     * A graph that runs once, or a pass, which runs on each block. No block may be empty unless it is the only one.
     *
     * @param graph for {@link Engine#compileJson}
     * @param inputs the names that it reads
     * @param isPass whether it is a pass
     * @param cuts the inputs that are blocks, each with the value whose rows they are
     * @param states the outputs that are partial aggregates, each with the name under which {@code merge} reads that
     *     of the rows that come next
     * @param merge a graph that joins the states of two runs of rows, best in f64; empty if there are none. It is
     *     told the rows of the first run as the offset, and those of the second as the block's
     * @param carried the inputs that are totals of all earlier rows, each with the output that is a block's own total.
     *     Before the first row they are among the numbers
     * @param carry a graph that joins each such pair under its first name, best in f64; empty if there are none
     * @param isSeed whether its states are totals that a later pass carries
     */
    public record Step(String graph, List<String> inputs, boolean isPass, Map<String, String> cuts,
            Map<String, String> states, String merge, Map<String, String> carried, String carry, boolean isSeed)
            implements Serializable {}

    /**
     * An output of the program.
     *
     * @param name its name
     * @param value the name under which a step gives it
     * @param cols its number of columns
     * @param inBlocks whether a pass gives it, with a row for each split row
     */
    public record Output(String name, String value, long cols, boolean inBlocks) implements Serializable {}

    /** Reads the fields in the order of their declarations, with a count before each list and map. */
    static Split read(Iterator<String> words) {
        List<Step> steps = new ArrayList<>();
        for (long left = count(words); left > 0; left--) {
            steps.add(new Step(words.next(), Stream.generate(words::next).limit(count(words)).toList(),
                    Boolean.parseBoolean(words.next()), map(words), map(words), words.next(), map(words), words.next(),
                    Boolean.parseBoolean(words.next())));
        }
        Map<String, Double> numbers = new LinkedHashMap<>();
        // Rust writes `inf`, which a running minimum or maximum starts from.
        map(words).forEach((name, number) -> numbers.put(name, Double.valueOf(number.replace("inf", "Infinity"))));
        return new Split(List.copyOf(steps), Map.copyOf(numbers), words.next(), words.next(),
                Stream.generate(() -> new Output(words.next(), words.next(), count(words),
                        Boolean.parseBoolean(words.next()))).limit(count(words)).toList());
    }

    private static long count(Iterator<String> words) {
        return Long.parseLong(words.next());
    }

    private static Map<String, String> map(Iterator<String> words) {
        Map<String, String> map = new LinkedHashMap<>();
        for (long left = count(words); left > 0; left--) {
            map.put(words.next(), words.next());
        }
        return Map.copyOf(map);
    }
}
