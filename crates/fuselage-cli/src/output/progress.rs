//! The progress of a long run, on standard error.

use std::io::{IsTerminal, stderr};
use std::time::{Duration, Instant};

use fuselage_solvers::Progress;
use indicatif::{ProgressBar, ProgressFinish};

use crate::output::console::tell;

/// A terminal gets one line that is redrawn, and a log gets a line now and then.
const TERMINAL_PAUSE: Duration = Duration::from_millis(200);
const LOG_PAUSE: Duration = Duration::from_secs(10);

/// It shows nothing for a short run, and a terminal's line goes when it is dropped.
pub struct ProgressLine {
    title: &'static str,
    line: Option<ProgressBar>,
    start: Instant,
    shown: Instant,
}

impl ProgressLine {
    pub fn new(title: &'static str) -> Self {
        let line =
            stderr().is_terminal().then(|| ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear));
        Self { title, line, start: Instant::now(), shown: Instant::now() }
    }

    pub fn show(&mut self, state: impl FnOnce() -> String) {
        let pause = if self.line.is_some() { TERMINAL_PAUSE } else { LOG_PAUSE };
        if self.shown.elapsed() < pause || !log::log_enabled!(log::Level::Warn) {
            return;
        }
        self.shown = Instant::now();
        let text = format!("{}: {} after {} s", self.title, state(), self.start.elapsed().as_secs());
        match &self.line {
            Some(line) => line.set_message(text),
            None => tell(text),
        }
    }
}

/// What a solver reports to.
pub fn bar(title: &'static str) -> impl FnMut(Progress) {
    let mut line = ProgressLine::new(title);
    move |Progress { done, total, residual, .. }| {
        line.show(|| match residual {
            Some(residual) => format!("iteration {done}, residual {residual:.3e}"),
            None => format!("{:.0}%", 100.0 * done as f64 / total as f64),
        });
    }
}
