//! Tier 4: generated kernels on the simulated device.

use std::path::PathBuf;

use fuselage_codegen::Arch;
use fuselage_tests::case::Tier;
use fuselage_tests::{graphs, host, settings};

pub fn build_folder() -> PathBuf {
    PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("host")
}

#[test]
fn suite_gives_the_right_values() {
    host::check(&crate::suite_for(Tier::Host), Arch(90), &build_folder());
}

#[test]
fn random_graphs_match_the_reference() {
    host::check(&graphs::cases(settings::seeds(100)), Arch(90), &build_folder());
}
