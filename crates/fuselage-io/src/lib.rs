//! Matrix file formats for Fuselage.
