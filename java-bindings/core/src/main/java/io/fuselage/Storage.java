package io.fuselage;

/** The type of a matrix's cells in memory. Kernels convert them to the engine's {@link Precision} on load. */
public enum Storage {
    /** IEEE double precision. */
    F64(Double.BYTES),
    /** IEEE single precision. */
    F32(Float.BYTES),
    /** IEEE half precision. */
    F16(Short.BYTES),
    /** The upper half of a {@code float}. */
    BF16(Short.BYTES);

    private final int bytes;

    Storage(int bytes) {
        this.bytes = bytes;
    }

    /** {@return the size of one cell} */
    public int bytes() {
        return bytes;
    }
}
