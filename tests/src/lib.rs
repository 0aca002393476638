//! End-to-end tests of Fuselage.
