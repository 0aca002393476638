//! Tier 5: the CUDA engine, where there is a GPU.

use fuselage_tests::case::{Case, Size, Tier};
use fuselage_tests::engine::{Engines, assert_same_in_another_process};
use fuselage_tests::suite::Half;
use fuselage_tests::{Result, graphs, settings, suite};

fn cases_of(half: Half, size: Size) -> Vec<Case> {
    crate::suite_for(Tier::Gpu, half).into_iter().filter(|case| case.size == size).collect()
}

#[test]
fn suite_gives_the_right_values() {
    let Some(engines) = Engines::on_gpu() else { return };
    engines.check(&cases_of(Half::Dense, Size::Small));
}

#[test]
fn large_cases_give_the_right_values() {
    let Some(engines) = Engines::on_gpu() else { return };
    engines.check(&cases_of(Half::Dense, Size::Large));
}

#[test]
fn huge_cases_give_the_right_values() {
    // One at a time, and each with fresh engines, so that the device holds only one.
    for case in cases_of(Half::Dense, Size::Huge) {
        let Some(engines) = Engines::on_gpu() else { return };
        engines.check(&[case]);
    }
}

#[test]
fn random_graphs_match_the_reference() {
    let Some(engines) = Engines::on_gpu() else { return };
    engines.check(&graphs::cases(Half::Dense, settings::seeds(150)));
}

#[test]
fn random_tile_graphs_match_the_reference() {
    let Some(engines) = Engines::on_gpu() else { return };
    engines.check(&graphs::tile_cases(settings::seeds(150)));
}

#[test]
fn bits_are_the_same_for_every_run_and_process() -> Result {
    let Some(engines) = Engines::on_gpu() else { return Ok(()) };
    assert_same_in_another_process(engines.digest(&suite::file("orders"), 50)?)
}

#[test]
fn sparse_suite_gives_the_right_values() {
    let Some(engines) = Engines::on_gpu() else { return };
    engines.check(&cases_of(Half::Sparse, Size::Small));
}

#[test]
fn sparse_large_cases_give_the_right_values() {
    let Some(engines) = Engines::on_gpu() else { return };
    engines.check(&cases_of(Half::Sparse, Size::Large));
}

#[test]
fn sparse_random_graphs_match_the_reference() {
    let Some(engines) = Engines::on_gpu() else { return };
    engines.check(&graphs::cases(Half::Sparse, settings::seeds(120)));
}

#[test]
fn sparse_bits_are_the_same_for_every_run_and_process() -> Result {
    let Some(engines) = Engines::on_gpu() else { return Ok(()) };
    assert_same_in_another_process(engines.digest(&suite::file("sparse_orders"), 50)?)
}

#[test]
fn sparse_calls_give_the_right_values() -> Result {
    let Some(engines) = Engines::on_gpu() else { return Ok(()) };
    engines.deterministic().try_for_each(crate::sparse_calls::check)
}
