//! Tier 2: the CPU engine.

use fuselage_tests::case::Tier;
use fuselage_tests::engine::{Engines, assert_same_in_another_process};
use fuselage_tests::suite::Half;
use fuselage_tests::{Result, graphs, settings, suite};

#[test]
fn suite_gives_the_right_values() {
    Engines::on_cpu(3).check(&crate::suite_for(Tier::Cpu, Half::Dense));
}

#[test]
fn random_graphs_match_the_reference() {
    Engines::on_cpu(3).check(&graphs::cases(Half::Dense, settings::seeds(1500)));
}

#[test]
fn random_tile_graphs_match_the_reference() {
    Engines::on_cpu(3).check(&graphs::tile_cases(settings::seeds(500)));
}

fn check_bits(file: &str) -> Result {
    let cases = suite::file(file);
    let digest = Engines::on_cpu(2).digest(&cases, 50)?;
    for threads in [1, 3, 8] {
        assert_eq!(Engines::on_cpu(threads).digest(&cases, 1)?, digest, "with {threads} threads");
    }
    assert_same_in_another_process(digest)
}

#[test]
fn bits_are_the_same_for_every_run_thread_count_and_process() -> Result {
    check_bits("orders")
}

#[test]
fn sparse_suite_gives_the_right_values() {
    Engines::on_cpu(3).check(&crate::suite_for(Tier::Cpu, Half::Sparse));
}

#[test]
fn sparse_random_graphs_match_the_reference() {
    Engines::on_cpu(3).check(&graphs::cases(Half::Sparse, settings::seeds(1000)));
}

#[test]
fn sparse_bits_are_the_same_for_every_run_thread_count_and_process() -> Result {
    check_bits("sparse_orders")
}

#[test]
fn sparse_calls_give_the_right_values() -> Result {
    Engines::on_cpu(3).deterministic().try_for_each(crate::sparse_calls::check)
}
