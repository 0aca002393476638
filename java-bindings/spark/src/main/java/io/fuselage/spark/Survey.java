package io.fuselage.spark;

import java.io.Serializable;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Iterator;
import java.util.List;
import java.util.Set;

/** What the first job over a frame finds in one partition. */
final class Survey implements Serializable {
    private static final long serialVersionUID = 1;
    /** A sparse entry has a value and a column, and may get them again, with its old position, in a transpose. */
    private static final int ENTRY_BYTES = 32;

    private long rows;
    private long fingerprint;
    /** As in a block; null if there are no rows. */
    private int[] widths;
    private String problem;
    private final HashMap<String, Long> values = new HashMap<>();
    private final HashSet<String> sparse = new HashSet<>();

    Survey(Iterator<Block> blocks) {
        blocks.forEachRemaining(block -> {
            rows += block.rows;
            fingerprint += block.fingerprint;
            widths = block.widths;
            problem = block.problem;
            block.tiles.forEach((name, tile) -> {
                values.merge(name, (long) tile.values.length, Long::sum);
                if (tile.isSparse()) {
                    sparse.add(name);
                }
            });
        });
    }

    /** The width of each column, or null if no partition has a row. It fails at the first bad row. */
    static int[] widths(List<Survey> partitions, List<String> columns) {
        int[] widths = null;
        for (int index = 0; index < partitions.size(); index++) {
            Survey survey = partitions.get(index);
            if (survey.problem != null) {
                throw new IllegalArgumentException(survey.problem + " of partition " + index + ", counted from 0");
            }
            widths = widths == null ? survey.widths : widths;
            for (int at = 0; survey.widths != null && at < widths.length; at++) {
                if (survey.widths[at] != widths[at]) {
                    throw new IllegalArgumentException("the column `" + columns.get(at) + "` has vectors of "
                            + survey.widths[at] + " values in partition " + index + ", after some of " + widths[at]);
                }
            }
        }
        return widths;
    }

    static Layout layout(long frame, List<Survey> partitions) {
        Set<String> sparse = new HashSet<>();
        partitions.forEach(survey -> sparse.addAll(survey.sparse));
        List<Layout.Part> parts = new ArrayList<>();
        long firstRow = 0;
        for (Survey survey : partitions) {
            long bytes = 0;
            for (var matrix : survey.values.entrySet()) {
                bytes += matrix.getValue() * (sparse.contains(matrix.getKey()) ? ENTRY_BYTES : Double.BYTES);
            }
            parts.add(new Layout.Part(parts.size(), firstRow, survey.rows, bytes, survey.fingerprint));
            firstRow += survey.rows;
        }
        return new Layout(frame, sparse, parts);
    }
}
