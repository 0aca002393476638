package io.fuselage;

import java.util.Objects;
import java.util.OptionalLong;

/** Another library's memory, described for {@link Engine#unsafeBorrow}. Each method gives a changed copy. */
public final class Borrowed {
    private static final long PACKED = -1;

    final long address;
    final Shape shape;
    final Order order;
    final long pitch;
    final OptionalLong stream;

    private Borrowed(long address, Shape shape, Order order, long pitch, OptionalLong stream) {
        this.address = address;
        this.shape = Objects.requireNonNull(shape, "shape");
        this.order = Objects.requireNonNull(order, "order");
        this.pitch = pitch;
        this.stream = stream;
    }

    /**
     * {@return packed, row-major cells}
     *
     * @param address a device pointer, or on the CPU a host address; a multiple of the size of one cell
     * @param shape what lies there
     */
    public static Borrowed at(long address, Shape shape) {
        return new Borrowed(address, shape, Order.ROW_MAJOR, PACKED, OptionalLong.empty());
    }

    /**
     * {@return a copy whose cells are in this order}
     *
     * @param order by rows or by columns
     */
    public Borrowed order(Order order) {
        return new Borrowed(address, shape, order, pitch, stream);
    }

    /**
     * {@return a copy with gaps between its rows, or between its columns in column-major order}
     *
     * @param cells the distance between the starts of two
     */
    public Borrowed pitch(long cells) {
        if (cells < 0) {
            throw new IllegalArgumentException("a pitch cannot be " + cells);
        }
        return new Borrowed(address, shape, order, cells, stream);
    }

    /**
     * {@return a copy whose uses come after the owner's earlier work, and before its later work} The CPU ignores this.
     *
     * @param stream the {@code CUstream} on which the owner uses the memory; 0 is the default stream
     */
    public Borrowed stream(long stream) {
        return new Borrowed(address, shape, order, pitch, OptionalLong.of(stream));
    }
}
