//! Gradients of random graphs, against the reference's forward differentiation.

use fuselage_tests::case::Case;
use fuselage_tests::engine::Engines;
use fuselage_tests::suite::Half;
use fuselage_tests::{graphs, settings, streaming};

fn both_halves(count: u64) -> Vec<Case> {
    [Half::Dense, Half::Sparse].map(|half| graphs::gradients(half, settings::seeds(count))).concat()
}

fn check(half: Half) {
    let seeds = settings::seeds(800);
    let cases = graphs::gradients(half, seeds.clone());
    assert!(cases.len() >= seeds.count() / 3, "the reference can judge only {} graphs", cases.len());
    Engines::on_cpu(3).check(&cases);
}

#[test]
fn random_graphs_match_the_reference() {
    check(Half::Dense);
}

#[test]
fn random_graphs_match_the_reference_in_blocks() {
    streaming::check(&Engines::on_cpu(1), &both_halves(300));
}

#[test]
fn dense_and_sparse_random_graphs_match_the_reference_on_a_gpu() {
    let Some(engines) = Engines::on_gpu() else { return };
    engines.check(&both_halves(100));
}

#[test]
fn sparse_random_graphs_match_the_reference() {
    check(Half::Sparse);
}
