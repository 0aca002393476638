package io.fuselage.spark;

import io.fuselage.Precision;
import io.fuselage.Regroup;
import io.fuselage.Split;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.Map;

/** The aggregation states of consecutive rows: a block, a partition, or several partitions. */
final class PartialAggregate implements Serializable {
    private static final long serialVersionUID = 1;

    long rows;
    /** Null until a block has been added. */
    HashMap<String, Tile> states;
    final ArrayList<Placement> placements = new ArrayList<>();

    /** Adds the rows that come next. States merge on the CPU and in f64, whatever computed them. */
    void append(Split split, Split.Step pass, int threads, long nextRows, HashMap<String, Tile> next) {
        if (states == null) {
            states = next;
        } else if (next != null) {
            Map<String, Object> values = new HashMap<>(states);
            pass.states().forEach((state, name) -> values.put(name, next.get(state)));
            values.put(split.offset(), rows);
            values.put(split.blockRows(), nextRows);
            states = Device.named("cpu", Precision.F64, Regroup.CHECKED, threads).run(pass.merge(), values);
        }
        rows += nextRows;
    }

    static PartialAggregate of(Split split, Split.Step pass, int threads, Iterable<PartialAggregate> inOrder) {
        PartialAggregate all = new PartialAggregate();
        for (PartialAggregate next : inOrder) {
            all.append(split, pass, threads, next.rows, next.states);
            all.placements.addAll(next.placements);
        }
        return all;
    }
}
