//! Random sums of products on engines that regroup them at any size.

use fuselage::Device;
use fuselage_tests::engine::Engines;
use fuselage_tests::suite::Half;
use fuselage_tests::{graphs, settings};

fn check(device: Device, half: Half, full_count: u64) {
    let Some(engines) = Engines::regrouping_eagerly(device) else { return };
    let cases = graphs::chains(half, settings::seeds(full_count));
    engines.check(&cases);
    let regrouped = cases.iter().filter(|case| engines.regroups(case).unwrap()).count();
    assert!(regrouped * 8 >= cases.len(), "only {regrouped} of {} graphs were regrouped", cases.len());
}

#[test]
fn cpu_chains_match_the_reference() {
    check(Device::Cpu, Half::Dense, 3000);
}

#[test]
fn cpu_sparse_chains_match_the_reference() {
    check(Device::Cpu, Half::Sparse, 3000);
}

#[test]
fn gpu_chains_match_the_reference() {
    check(Device::Cuda(0), Half::Dense, 150);
}

#[test]
fn gpu_sparse_chains_match_the_reference() {
    check(Device::Cuda(0), Half::Sparse, 150);
}
