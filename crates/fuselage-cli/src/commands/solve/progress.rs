//! The progress of a long run, on standard error.

use std::io::{IsTerminal, stderr};
use std::time::{Duration, Instant};

use fuselage_solvers::Progress;
use indicatif::{ProgressBar, ProgressFinish};

use crate::output::console::tell;

/// A terminal gets one line that is redrawn, and a log gets a line now and then.
const TERMINAL_PAUSE: Duration = Duration::from_millis(200);
const LOG_PAUSE: Duration = Duration::from_secs(10);

/// What a solver reports to. It shows nothing for a short run, and a terminal's line goes when it is dropped.
pub fn bar(title: &'static str) -> impl FnMut(Progress) {
    let line =
        stderr().is_terminal().then(|| ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear));
    let (start, pause) = (Instant::now(), if line.is_some() { TERMINAL_PAUSE } else { LOG_PAUSE });
    let mut shown = start;
    move |Progress { done, total, residual, .. }| {
        if shown.elapsed() < pause || !log::log_enabled!(log::Level::Warn) {
            return;
        }
        shown = Instant::now();
        let state = match residual {
            Some(residual) => format!("iteration {done}, residual {residual:.3e}"),
            None => format!("{:.0}%", 100.0 * done as f64 / total as f64),
        };
        let text = format!("{title}: {state} after {} s", start.elapsed().as_secs());
        match &line {
            Some(line) => line.set_message(text),
            None => tell(text),
        }
    }
}
