//! The five tiers, in one binary that needs no files beside it. A module's name selects its tier.
//! Each test of sparse values has `sparse` in its name.

mod cpu;
mod gpu;
mod harness;
mod host;
mod nvrtc;
mod reference;
mod sparse_calls;
mod streaming;

use fuselage_tests::case::{Case, Tier};
use fuselage_tests::suite::{self, Half};

/// The cases of the text files that `tier` can afford.
fn suite_for(tier: Tier, half: Half) -> Vec<Case> {
    suite::cases(half).into_iter().filter(|case| case.runs_on(tier)).collect()
}
