package io.fuselage.systemds.runtime;

import static io.fuselage.systemds.translate.FallbackException.require;

import io.fuselage.Csr;
import io.fuselage.Engine;
import io.fuselage.Matrix;
import io.fuselage.SparsePattern;
import io.fuselage.Storage;
import io.fuselage.systemds.translate.FallbackException;
import io.fuselage.systemds.translate.Term;
import java.nio.DoubleBuffer;
import java.util.Arrays;
import java.util.function.BiConsumer;
import org.apache.sysds.runtime.controlprogram.caching.MatrixObject;
import org.apache.sysds.runtime.data.DenseBlock;
import org.apache.sysds.runtime.data.DenseBlockFP64;
import org.apache.sysds.runtime.data.DenseBlockLFP64;
import org.apache.sysds.runtime.data.SparseBlock;
import org.apache.sysds.runtime.matrix.data.MatrixBlock;

/** Moves cells between SystemDS's blocks and Fuselage's matrices. */
final class Blocks {
    /** A sparse block becomes dense on the device if that has at most this many cells for each entry and each row. */
    private static final int CELLS_PER_ENTRY = 3;
    /** Such a block is densified and uploaded in pieces of this many cells. */
    private static final int PIECE_CELLS = 1 << 20;
    private static final long MAX_ENTRIES = Integer.MAX_VALUE - 8;

    private Blocks() {}

    /** SystemDS's operators treat a block without cells as a sparse one. */
    static boolean isSparse(MatrixBlock block) {
        return block.isInSparseFormat() || !block.isAllocated();
    }

    /** As {@link Term#entries}. It throws {@link FallbackException} if the block cannot be uploaded. */
    static long entriesOnDevice(MatrixBlock block) {
        require(block.getClass() == MatrixBlock.class, "a compressed matrix");
        if (!isSparse(block)) {
            Class<?> type = block.getDenseBlock().getClass();
            require(type == DenseBlockFP64.class || type == DenseBlockLFP64.class, "a compressed matrix");
            return Term.DENSE;
        }
        long entries = !block.isAllocated() ? 0 : block.getNonZeros() >= 0 ? block.getNonZeros()
                : block.getSparseBlock().size();
        require(Math.max(entries, block.getNumRows()) < MAX_ENTRIES, "more entries than an array holds");
        return entriesOnDevice(block.getNumRows(), block.getNumColumns(), entries);
    }

    /** The same for a sparse block of this size. */
    static long entriesOnDevice(long rows, long cols, long entries) {
        return rows * cols <= CELLS_PER_ENTRY * (entries + rows) || Term.isNarrow(rows, cols) ? Term.DENSE : entries;
    }

    /** The form of a variable on the host, as far as its sizes tell. */
    static Form expectedForm(MatrixObject variable) {
        long rows = variable.getNumRows();
        long cols = variable.getNumColumns();
        long entries = variable.getNnz();
        boolean sparse = entries == 0 || entries > 0 && MatrixBlock.evalSparseFormatInMemory(rows, cols, entries);
        return new Form(Form.Place.HOST, sparse ? entriesOnDevice(rows, cols, entries) : Term.DENSE, false, sparse);
    }

    static Matrix upload(Engine engine, MatrixBlock block) {
        if (entriesOnDevice(block) != Term.DENSE) {
            return uploadCsr(engine, block);
        }
        Matrix matrix = engine.zeros(block.getNumRows(), block.getNumColumns(), Storage.F64);
        try {
            if (!isSparse(block)) {
                forEachPart(block, matrix::writeRows);
            } else if (block.isAllocated()) {
                uploadDensified(block, matrix);
            }
            return matrix.share();
        } finally {
            matrix.close();
        }
    }

    /** The block is in the matrix's format, which may not be the one that SystemDS would choose. */
    static MatrixBlock download(Matrix matrix) {
        MatrixBlock block = new MatrixBlock((int) matrix.rows(), (int) matrix.cols(), matrix.isSparse());
        block.allocateBlock();
        if (matrix.isSparse()) {
            Csr csr = matrix.toCsr();
            SparseBlock rows = block.getSparseBlock();
            for (int row = 0; row < block.getNumRows(); row++) {
                int end = csr.starts()[row + 1];
                for (int entry = csr.starts()[row]; entry < end; entry++) {
                    if (csr.values()[entry] != 0) {
                        rows.allocate(row, end - entry);
                        rows.append(row, csr.columns()[entry], csr.values()[entry]);
                    }
                }
            }
        } else {
            forEachPart(block, matrix::readRows);
        }
        block.recomputeNonZeros(Runtime.getRuntime().availableProcessors());
        return block;
    }

    /** Each array of a dense block, with its first row. */
    private static void forEachPart(MatrixBlock block, BiConsumer<Long, DoubleBuffer> transfer) {
        DenseBlock cells = block.getDenseBlock();
        for (int part = 0, row = 0; row < block.getNumRows(); part++) {
            int rows = Math.min(cells.blockSize(part), block.getNumRows() - row);
            transfer.accept((long) row, DoubleBuffer.wrap(cells.valuesAt(part), 0, rows * block.getNumColumns()));
            row += rows;
        }
    }

    private static void uploadDensified(MatrixBlock block, Matrix matrix) {
        SparseBlock rows = block.getSparseBlock();
        int cols = block.getNumColumns();
        int height = Math.min(block.getNumRows(), Math.max(1, PIECE_CELLS / cols));
        double[] piece = new double[height * cols];
        for (int first = 0, count; first < block.getNumRows(); first += count) {
            count = Math.min(height, block.getNumRows() - first);
            Arrays.fill(piece, 0);
            for (int row = first; row < first + count; row++) {
                if (!rows.isEmpty(row)) {
                    int[] columns = rows.indexes(row);
                    double[] values = rows.values(row);
                    for (int entry = rows.pos(row), end = entry + rows.size(row); entry < end; entry++) {
                        piece[(row - first) * cols + columns[entry]] = values[entry];
                    }
                }
            }
            matrix.writeRows(first, DoubleBuffer.wrap(piece, 0, count * cols));
        }
    }

    private static Matrix uploadCsr(Engine engine, MatrixBlock block) {
        SparseBlock rows = block.isAllocated() ? block.getSparseBlock() : null;
        int[] starts = new int[block.getNumRows() + 1];
        for (int row = 0; rows != null && row < block.getNumRows(); row++) {
            starts[row + 1] = starts[row] + (rows.isEmpty(row) ? 0 : rows.size(row));
        }
        int[] columns = new int[starts[block.getNumRows()]];
        double[] values = new double[columns.length];
        for (int row = 0; row < block.getNumRows(); row++) {
            int count = starts[row + 1] - starts[row];
            if (count > 0) {
                System.arraycopy(rows.indexes(row), rows.pos(row), columns, starts[row], count);
                System.arraycopy(rows.values(row), rows.pos(row), values, starts[row], count);
            }
        }
        return engine.matrix(SparsePattern.csr(block.getNumRows(), block.getNumColumns(), starts, columns), values);
    }
}
