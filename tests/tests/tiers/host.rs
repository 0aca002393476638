//! Tier 4: generated kernels on the simulated device.

use std::path::PathBuf;

use fuselage_codegen::Arch;
use fuselage_tests::case::Tier;
use fuselage_tests::suite::Half;
use fuselage_tests::{graphs, hardware, host, settings, suite};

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
fn random_tile_graphs_match_the_reference() {
    host::check(&graphs::tile_cases(settings::seeds(40)), Arch(90), &build_folder());
}

#[test]
fn sparse_suite_gives_the_right_values() {
    host::check(&crate::suite_for(Tier::Host, Half::Sparse), Arch(90), &build_folder());
}

#[test]
fn sparse_random_graphs_match_the_reference() {
    host::check(&graphs::cases(Half::Sparse, settings::seeds(40)), Arch(90), &build_folder());
}

#[test]
fn cases_at_the_limits_run_on_every_architecture() {
    for arch in hardware::ARCHS.into_iter().chain([Arch(61)]) {
        host::check(&suite::file("limits"), arch, &build_folder());
    }
}

/// Each of the other architectures takes its own share of the suite and of the random graphs.
fn check_other_architectures(half: Half) {
    let mut cases = crate::suite_for(Tier::Host, half);
    cases.extend(graphs::cases(half, settings::seeds(100)));
    let others: Vec<Arch> = hardware::ARCHS.into_iter().filter(|&arch| arch != Arch(90)).collect();
    for (index, &arch) in others.iter().enumerate() {
        // The step is odd, so that a share has both precisions.
        let share: Vec<_> = cases.iter().skip(index).step_by(others.len() | 1).cloned().collect();
        host::check(&share, arch, &build_folder());
    }
}

#[test]
fn other_architectures_give_the_right_values() {
    check_other_architectures(Half::Dense);
}

#[test]
fn sparse_values_are_right_on_other_architectures() {
    check_other_architectures(Half::Sparse);
}
