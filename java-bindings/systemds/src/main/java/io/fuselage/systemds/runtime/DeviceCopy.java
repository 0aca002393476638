package io.fuselage.systemds.runtime;

import io.fuselage.Matrix;
import org.apache.sysds.runtime.matrix.data.LibMatrixReorg;
import org.apache.sysds.runtime.matrix.data.MatrixBlock;

/**
 * A value on the device. A transpose is lazy: programs that read it fuse the transposition into their loads.
 *
 * @param matrix the value, or its transpose
 */
record DeviceCopy(Matrix matrix, boolean transposed) implements AutoCloseable {
    DeviceCopy share() {
        return new DeviceCopy(matrix.share(), transposed);
    }

    long rows() {
        return transposed ? matrix.cols() : matrix.rows();
    }

    long cols() {
        return transposed ? matrix.rows() : matrix.cols();
    }

    MatrixBlock download() {
        MatrixBlock block = Blocks.download(matrix);
        if (transposed) {
            block = LibMatrixReorg.transpose(block, Runtime.getRuntime().availableProcessors());
        }
        block.examSparsity();
        return block;
    }

    @Override
    public void close() {
        matrix.close();
    }
}
