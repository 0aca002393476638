//! Chooses between tiles and the other ways to run each product, by the cost of whole plans.

use fuselage_ir::Argument;

use crate::signature::{large_in_class, row_class};
use crate::{Blocked, Plan, Signature, Sizes};

/// The most plans that are tried beyond the first two, so that planning takes linear time.
const MAX_TRIALS: usize = 12;
/// A plan whose temporaries take more than this, even in blocks, gives way to one that is up to so many times slower.
const LEAN_TEMPORARY_BYTES: f64 = (128 << 20) as f64;
const LEAN_SLOWDOWN: f64 = 2.0;
/// An operator loses the time of so many launches in each block, as the device fills up and runs empty.
const BLOCK_LAUNCHES: f64 = 16.0;
/// A plan with larger temporaries is likely to run out of memory, so any leaner one is better.
const MAX_TEMPORARY_BYTES: f64 = (256u64 << 30) as f64;

/// The choices of one selection, in the order in which they come up. Each has some ways with tiles, the likeliest first,
/// and then the way without.
#[derive(Clone, Debug, Default)]
pub(crate) struct Choices {
    /// The position of the way to take. A missing one is the first, and one past the end is the last.
    picks: Vec<usize>,
    /// The number of ways that each choice was found to have.
    counts: Vec<usize>,
}

impl Choices {
    /// The way to take in the next choice, which has `count` of them.
    pub fn pick(&mut self, count: usize) -> usize {
        self.counts.push(count);
        self.picks.get(self.counts.len() - 1).map_or(0, |&pick| pick.min(count - 1))
    }
}

/// The fastest plan that `lower` gives. The search starts from the better of no tiles and tiles wherever they can be, and
/// then changes one choice at a time. It sees only the class of each row count, as all of planning does.
pub(crate) fn fastest_plan(signature: &Signature, lower: impl Fn(&mut Choices) -> Plan) -> Plan {
    let mut tiled = Choices::default();
    let plan = lower(&mut tiled);
    if signature.target.no_tiles {
        return lower(&mut Choices { picks: vec![usize::MAX; tiled.counts.len()], counts: Vec::new() });
    }
    if signature.target.eager_tiles || tiled.counts.iter().all(|&count| count == 1) {
        return plan;
    }
    let with_rows = |count: fn(u64) -> u64| -> Vec<Argument> {
        let argument = |&argument: &Argument| match argument {
            Argument::Matrix { rows, cols } => Argument::Matrix { rows: count(rows), cols },
            number => number,
        };
        signature.arguments.iter().map(argument).collect()
    };
    let (typical, large) = (with_rows(row_class), with_rows(large_in_class));
    let price = |plan: &Plan| {
        let rates = signature.target.rates;
        let in_blocks = Blocked::if_wanted(plan, &typical)
            .map_or(0, |(blocked, arguments)| blocked.block_launches(&arguments));
        let sizes = Sizes::estimated(plan, &typical, |_| None);
        let time = rates.time(sizes.total())
            + rates.time(sizes.library_overhead())
            + in_blocks as f64 * BLOCK_LAUNCHES * rates.launch_bytes as f64;
        let held = match Blocked::if_wanted(plan, &large) {
            Some((blocked, arguments)) => blocked.layout.dense_bytes(&arguments),
            None => plan.dense_bytes(&large),
        } as f64;
        let factor = if held > LEAN_TEMPORARY_BYTES { LEAN_SLOWDOWN } else { 1.0 };
        (held.max(MAX_TEMPORARY_BYTES), time * factor)
    };
    let try_picks = |picks: Vec<usize>| {
        let mut choices = Choices { picks, counts: Vec::new() };
        let plan = lower(&mut choices);
        (price(&plan), plan, choices)
    };

    let choices = tiled.counts.len();
    let mut best = try_picks(vec![usize::MAX; choices]);
    if price(&plan) < best.0 {
        best = (price(&plan), plan, Choices { picks: vec![0; choices], ..tiled });
    }
    let mut trials = 0..MAX_TRIALS;
    for choice in 0..choices {
        let count = best.2.counts.get(choice).copied().unwrap_or(1);
        let current = best.2.picks[choice].min(count - 1);
        for (pick, _) in (0..count).filter(|&pick| pick != current).zip(&mut trials) {
            let mut picks = best.2.picks.clone();
            picks[choice] = pick;
            let other = try_picks(picks);
            if other.0 < best.0 {
                best = other;
            }
        }
    }
    best.1
}
