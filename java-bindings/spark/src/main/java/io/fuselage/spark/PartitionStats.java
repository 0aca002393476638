package io.fuselage.spark;

import java.io.Serializable;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** One partition's row count, fingerprint and sizes, as the job that builds a frame finds them. */
final class PartitionStats implements Serializable {
    private static final long serialVersionUID = 1;
    /** The device bytes of a sparse entry: its value and column, and in a transposed copy those and its position. */
    private static final int ENTRY_BYTES = 32;

    private long rows;
    private long fingerprint;
    /** As in {@link Block#widths}; null if there are no rows. */
    private int[] widths;
    private String problem;
    private final HashMap<String, Long> values = new HashMap<>();
    private final HashSet<String> sparse = new HashSet<>();

    PartitionStats(Iterator<Block> blocks) {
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

    /** The names of the matrices that are sparse in some block. */
    static Iterator<String> sparseTiles(Iterator<Block> blocks) {
        return new PartitionStats(blocks).sparse.iterator();
    }

    /** The width of each column, or null if no partition has a row. It fails at the first bad row. */
    static int[] widths(List<PartitionStats> partitions, List<String> columns) {
        int[] widths = null;
        for (int index = 0; index < partitions.size(); index++) {
            PartitionStats stats = partitions.get(index);
            if (stats.problem != null) {
                throw new IllegalArgumentException(stats.problem + " of partition " + index + ", counted from 0");
            }
            widths = widths == null ? stats.widths : widths;
            for (int at = 0; stats.widths != null && at < widths.length; at++) {
                if (stats.widths[at] != widths[at]) {
                    throw new IllegalArgumentException("the column `" + columns.get(at) + "` has vectors of "
                            + stats.widths[at] + " values in partition " + index + ", after some of " + widths[at]);
                }
            }
        }
        return widths;
    }

    /** A matrix is sparse if one of its tiles is, and it stores less than {@code denseFrom} of its cells. */
    static Layout layout(long frame, List<PartitionStats> partitions, Map<String, Long> widths, double denseFrom) {
        Set<String> sparse = new HashSet<>();
        partitions.forEach(stats -> sparse.addAll(stats.sparse));
        long rows = partitions.stream().mapToLong(stats -> stats.rows).sum();
        sparse.removeIf(name -> partitions.stream().mapToLong(stats -> stats.values.getOrDefault(name, 0L)).sum()
                >= denseFrom * rows * widths.get(name));
        List<Layout.Part> parts = new ArrayList<>();
        long firstRow = 0;
        for (PartitionStats stats : partitions) {
            long bytes = 0;
            for (var matrix : stats.values.entrySet()) {
                bytes += sparse.contains(matrix.getKey()) ? matrix.getValue() * ENTRY_BYTES
                        : stats.rows * widths.get(matrix.getKey()) * Double.BYTES;
            }
            parts.add(new Layout.Part(parts.size(), firstRow, stats.rows, bytes, stats.fingerprint));
            firstRow += stats.rows;
        }
        return new Layout(frame, sparse, parts);
    }
}
