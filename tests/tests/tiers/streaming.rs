//! Tiers 2 and 5 again, with each program split into blocks of rows.

use fuselage_tests::case::{Case, Size};
use fuselage_tests::engine::Engines;
use fuselage_tests::suite::{self, Half};
use fuselage_tests::{graphs, settings, streaming};

/// The operations that a split treats in ways of their own. Each repeat is cut differently.
fn special_cases(repeats: usize) -> Vec<Case> {
    let cases = suite::parse("streaming", include_str!("streaming.txt")).expect("valid cases");
    vec![cases; repeats].concat()
}

#[test]
fn special_cases_give_the_right_values() {
    streaming::check(&Engines::on_cpu(1), &special_cases(4));
}

#[test]
fn sums_are_as_accurate_in_blocks() {
    let cases = [suite::file("sums"), suite::file("sparse_sums")].concat();
    let small: Vec<Case> = cases.into_iter().filter(|case| case.size == Size::Small).collect();
    streaming::check(&Engines::on_cpu(1), &vec![small; 2].concat());
}

#[test]
fn random_graphs_match_the_reference() {
    streaming::check(&Engines::on_cpu(1), &graphs::cases(Half::Dense, settings::seeds(400)));
}

#[test]
fn sparse_random_graphs_match_the_reference() {
    streaming::check(&Engines::on_cpu(1), &graphs::cases(Half::Sparse, settings::seeds(260)));
}

#[test]
fn dense_and_sparse_cases_give_the_right_values_on_a_gpu() {
    let Some(engines) = Engines::on_gpu() else { return };
    let [dense, sparse] = [Half::Dense, Half::Sparse].map(|half| graphs::cases(half, settings::seeds(6)));
    streaming::check(&engines, &[special_cases(1), dense, sparse].concat());
}
