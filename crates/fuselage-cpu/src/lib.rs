//! Runs Fuselage plans on the CPU.
