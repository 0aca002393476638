//! Sparse patterns and storage formats for Fuselage.
