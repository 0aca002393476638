//! The environment variables that steer a test run.

use std::env;
use std::ops::Range;

fn number(name: &str) -> Option<u64> {
    let text = env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}")))
}

/// A quick run takes one in so many of the random graphs, and of the repetitions that need a compiler. It is a prime,
/// so that it falls in step with no sweep.
pub const QUICK_STEP: usize = 13;

/// Whether the run is the quick one: neither `FUSELAGE_TEST_FULL=1`, nor narrowed to some cases, nor bound to a GPU.
pub fn is_quick() -> bool {
    number("FUSELAGE_TEST_FULL") != Some(1)
        && number("FUSELAGE_REQUIRE_GPU") != Some(1)
        && case_filter().is_none()
}

/// Which of the `QUICK_STEP` samples a quick run takes. Together they are the full run.
pub fn sample() -> usize {
    number("FUSELAGE_TEST_SAMPLE").unwrap_or(0) as usize % QUICK_STEP
}

/// The seeds of the random graphs: `FUSELAGE_TEST_GRAPHS` of them, from `FUSELAGE_TEST_SEED`.
pub fn seeds(full_count: u64) -> Range<u64> {
    let count = if is_quick() { full_count.div_ceil(QUICK_STEP as u64) } else { full_count };
    let first = number("FUSELAGE_TEST_SEED").unwrap_or(if is_quick() { sample() as u64 * count } else { 0 });
    first..first + number("FUSELAGE_TEST_GRAPHS").unwrap_or(count)
}

/// The text that the name of a suite case must contain for it to run.
pub fn case_filter() -> Option<String> {
    env::var("FUSELAGE_TEST_CASE").ok()
}

/// How many failures of one test are printed in full.
pub fn failures_shown() -> usize {
    number("FUSELAGE_TEST_SHOW").unwrap_or(5) as usize
}

/// Says that a test is skipped, or fails it if the variable `required_by` is 1.
pub fn skip(required_by: &str, why: impl std::fmt::Display) {
    use std::io::Write;

    assert!(number(required_by) != Some(1), "{required_by}=1 forbids a skip: {why}");
    let thread = std::thread::current();
    // The test harness would swallow `eprintln!`.
    writeln!(std::io::stderr(), "skipped {}: {why}", thread.name().unwrap_or("a test"))
        .expect("standard error");
}
