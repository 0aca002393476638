package io.fuselage;

import java.util.Objects;

/**
 * A sparse matrix without its entries, for {@link Program#explain}.
 *
 * @param shape its size, and the type of its values
 * @param entries the number of stored entries
 * @param longestRow the most entries in one row
 * @param format its format; with no pattern to choose from, {@link Format#AUTO} is CSR
 */
public record SparseShape(Shape shape, long entries, long longestRow, Format format) {
    /**
     * Makes a sparse shape.
     *
     * @param shape its size, and the type of its values
     * @param entries the number of stored entries
     * @param longestRow the most entries in one row
     * @param format its format
     */
    public SparseShape {
        Objects.requireNonNull(shape, "shape");
        Objects.requireNonNull(format, "format");
    }

    /**
     * Makes the shape of compressed rows of equal length.
     *
     * @param shape its size, and the type of its values
     * @param entries the number of stored entries
     */
    public SparseShape(Shape shape, long entries) {
        this(shape, entries, -Math.floorDiv(-entries, Math.max(1, shape.rows())), Format.CSR);
    }
}
