//! The five tiers, in one binary that needs no files beside it. A module's name selects its tier.
//! Each test of sparse values has `sparse` in its name.

mod cpu;
mod gpu;
mod gradients;
mod harness;
mod host;
mod nvrtc;
mod primitives;
mod reference;
mod regroup;
mod sparse_analysis;
mod sparse_calls;
mod streaming;

use fuselage_tests::case::{Case, Size, Tier};
use fuselage_tests::settings;
use fuselage_tests::suite::{self, Half};

/// The cases of the text files that `tier` can afford.
fn suite_for(tier: Tier, half: Half) -> Vec<Case> {
    let mut cases: Vec<Case> = suite::cases(half).into_iter().filter(|case| case.runs_on(tier)).collect();
    if settings::is_quick() && tier == Tier::Cpu {
        cases.retain(|case| case.size == Size::Small);
    }
    if settings::is_quick() && matches!(tier, Tier::Host | Tier::Nvrtc) {
        // The two tiers take different calls.
        let mut count = settings::sample() + if tier == Tier::Host { 0 } else { settings::QUICK_STEP / 2 };
        for case in &mut cases {
            case.calls.retain(|_| {
                count += 1;
                count.is_multiple_of(settings::QUICK_STEP)
            });
        }
        cases.retain(|case| !case.calls.is_empty());
    }
    cases
}
