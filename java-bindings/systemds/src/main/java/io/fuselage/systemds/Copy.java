package io.fuselage.systemds;

import io.fuselage.Matrix;
import org.apache.sysds.runtime.matrix.data.LibMatrixReorg;
import org.apache.sysds.runtime.matrix.data.MatrixBlock;

/**
 * A value on the device. A transpose is not made: the programs that use it transpose their input, and fuse that.
 *
 * @param matrix the value, or its transpose
 */
record Copy(Matrix matrix, boolean transposed) {
    Copy share() {
        return new Copy(matrix.share(), transposed);
    }

    MatrixBlock download() {
        MatrixBlock block = Blocks.download(matrix);
        if (transposed) {
            block = LibMatrixReorg.transpose(block, Runtime.getRuntime().availableProcessors());
        }
        block.examSparsity();
        return block;
    }
}
