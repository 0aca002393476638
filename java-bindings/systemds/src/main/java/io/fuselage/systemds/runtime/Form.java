package io.fuselage.systemds.runtime;

import io.fuselage.systemds.translate.Term;

/**
 * Where a matrix variable's cells are, and how they are stored.
 *
 * @param entries as {@link Term#entries}, of the copy that the device has or would get
 * @param transposed whether that copy holds the transpose
 * @param sparseOnHost whether SystemDS would skip its zeros
 */
record Form(Place place, long entries, boolean transposed, boolean sparseOnHost) {
    enum Place { HOST, BOTH, DEVICE }

    Form at(Place other) {
        return new Form(other, entries, transposed, sparseOnHost);
    }
}
