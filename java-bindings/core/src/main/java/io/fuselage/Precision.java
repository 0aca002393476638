package io.fuselage;

/** The type that an engine computes in, and that its results have. */
public enum Precision {
    /** IEEE double precision. */
    F64,
    /** IEEE single precision. */
    F32;

    /** {@return the storage of results of this type} */
    public Storage storage() {
        return this == F64 ? Storage.F64 : Storage.F32;
    }
}
