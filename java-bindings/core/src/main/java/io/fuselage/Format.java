package io.fuselage;

/**
 * How a sparse matrix is stored for products, beside its compressed rows. It never changes a matrix's cells. The engine
 * checks the sizes when a matrix is made.
 */
public final class Format {
    /** The engine chooses from the pattern. */
    public static final Format AUTO = new Format("auto");
    /** Compressed rows alone. */
    public static final Format CSR = new Format("csr");
    /** Whole diagonals. */
    public static final Format BANDED = new Format("banded");

    /** The spelling that the native side reads and writes. */
    private final String text;

    Format(String text) {
        this.text = text;
    }

    /**
     * {@return SELL-C-sigma, which stores chunks of rows by columns}
     *
     * @param chunk C, the rows of a chunk
     * @param sigma the rows of a window in which rows are sorted by length: 1, or a multiple of {@code chunk}
     */
    public static Format sell(int chunk, int sigma) {
        return new Format("sell:" + chunk + ":" + sigma);
    }

    /**
     * {@return compressed rows of dense blocks}
     *
     * @param height the rows of a block
     * @param width the columns of a block
     */
    public static Format bcsr(int height, int width) {
        return new Format("bcsr:" + height + "x" + width);
    }

    @Override
    public boolean equals(Object other) {
        return other instanceof Format format && text.equals(format.text);
    }

    @Override
    public int hashCode() {
        return text.hashCode();
    }

    /** {@return its spelling on the command line, such as {@code sell:32:1024}} */
    @Override
    public String toString() {
        return text;
    }
}
