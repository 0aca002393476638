//! Tier 4: generated kernels on the simulated device.

use std::path::PathBuf;

use fuselage_codegen::Arch;
use fuselage_tests::case::Tier;
use fuselage_tests::suite::Half;
use fuselage_tests::{graphs, host, settings};

pub fn build_folder() -> PathBuf {
    PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("host")
}

#[test]
fn suite_gives_the_right_values() {
    host::check(&crate::suite_for(Tier::Host, Half::Dense), Arch(90), &build_folder());
}

#[test]
fn random_graphs_match_the_reference() {
    host::check(&graphs::cases(Half::Dense, settings::seeds(100)), Arch(90), &build_folder());
}

#[test]
fn sparse_suite_gives_the_right_values() {
    host::check(&crate::suite_for(Tier::Host, Half::Sparse), Arch(90), &build_folder());
}

#[test]
fn sparse_random_graphs_match_the_reference() {
    host::check(&graphs::cases(Half::Sparse, settings::seeds(40)), Arch(90), &build_folder());
}
