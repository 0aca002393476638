package io.fuselage;

import java.util.Objects;

/**
 * A dense matrix without its cells, for {@link Program#explain} and {@link Borrowed}.
 *
 * @param rows the number of rows
 * @param cols the number of columns
 * @param storage the type of the cells
 */
public record Shape(long rows, long cols, Storage storage) {
    /**
     * Makes a shape.
     *
     * @param rows the number of rows
     * @param cols the number of columns
     * @param storage the type of the cells
     */
    public Shape {
        Objects.requireNonNull(storage, "storage");
    }
}
