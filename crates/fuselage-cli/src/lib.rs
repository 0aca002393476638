//! The Fuselage command line.
