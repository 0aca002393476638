package io.fuselage.spark;

import java.io.Serializable;
import java.util.ArrayList;
import java.util.HashMap;

/** Some rows of a partition, as Spark caches them. */
final class Block implements Serializable {
    private static final long serialVersionUID = 1;

    int rows;
    /** The matrices, by name. */
    final HashMap<String, Tile> tiles = new HashMap<>();
    /** For each row, the values of the columns that are kept for results. Empty if none are. */
    final ArrayList<Object[]> kept = new ArrayList<>();
    /** A hash of the rows' cells that does not depend on their order, and adds up over blocks. */
    long fingerprint;
    /** A hash of the same that does depend on their order. Stored results have that of the block they go with. */
    long order;
    /** The length of each bound column's vectors, or 1 for its numbers. */
    int[] widths;
    /** What is wrong with the next row, if the partition ends here for that reason. */
    String problem;
}
