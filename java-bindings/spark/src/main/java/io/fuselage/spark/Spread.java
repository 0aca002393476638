package io.fuselage.spark;

import io.fuselage.Shape;
import io.fuselage.SparseShape;
import io.fuselage.Stages;
import io.fuselage.Storage;

/**
 * A matrix that has a row for each of a frame's, and lies in its partitions.
 *
 * @param stored the blocks that hold it, or null if those of the frame do
 * @param tile its name in those blocks
 */
record Spread(Frame frame, StoredRows stored, String tile, long cols, boolean isSparse) implements Stages.Value {
    @Override
    public Object shape() {
        Shape shape = new Shape(frame.rows(), cols, Storage.F64);
        return isSparse ? new SparseShape(shape, 0) : shape;
    }

    @Override
    public double scalar() {
        String name = tile;
        return (stored == null ? frame.blocks : stored.blocks).map(block -> block.tiles.get(name).scalar()).first();
    }
}
