package io.fuselage;

/** The order of a matrix's cells in memory. */
public enum Order {
    /** Row after row. */
    ROW_MAJOR,
    /** Column after column. */
    COLUMN_MAJOR
}
