//! Compiles, caches and launches Fuselage kernels.
