//! The roofline report of `run` and `solve cg`.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Args;
use fuselage::Engine;
use fuselage_io::Staged;
use fuselage_solvers::{Roof, Roofline};

use crate::failure::Result;
use crate::output::console::tell;

/// A script is timed over so many calls, or as many as start within this time.
const REPEATS: usize = 10;
const REPEAT_TIME: Duration = Duration::from_millis(300);

#[derive(Args)]
#[command(next_help_heading = "Roofline report")]
pub struct Request {
    /// Time each kernel, and print a table of its bytes, flops and share of the roofline on standard error
    #[arg(long)]
    roofline: bool,
    /// Save that table as JSON
    #[arg(long, value_name = "FILE")]
    roofline_json: Option<PathBuf>,
    /// Save a plot of it
    #[arg(long, value_name = "FILE")]
    roofline_svg: Option<PathBuf>,
}

impl Request {
    /// The files that it is to be saved in.
    pub fn paths(&self) -> Vec<&Path> {
        self.roofline_json.iter().chain(&self.roofline_svg).map(PathBuf::as_path).collect()
    }

    fn is_made(&self) -> bool {
        self.roofline || !self.paths().is_empty()
    }

    /// Runs `work`, with a report if one is wanted. The table is printed at once.
    pub fn of<R>(&self, engine: &Engine, work: impl FnOnce() -> R) -> Result<(R, Option<Roofline>)> {
        if !self.is_made() {
            return Ok((work(), None));
        }
        let (outcome, report) = Roofline::record(engine, Roof::measure(engine)?, work)?;
        if self.roofline {
            tell(&report);
        }
        Ok((outcome, Some(report)))
    }

    /// The report, if one is wanted, of some more calls of a program that has run.
    pub fn of_repeats(
        &self,
        engine: &Engine,
        call: impl Fn() -> fuselage::Result<()>,
    ) -> Result<Option<Roofline>> {
        if !self.is_made() {
            return Ok(None);
        }
        // This call leaves memory for its results in the pool, so the timed ones touch no new pages.
        let start = Instant::now();
        call().and_then(|()| engine.synchronize())?;
        let repeats = (REPEAT_TIME.div_duration_f64(start.elapsed()) as usize).clamp(1, REPEATS);
        let (outcome, report) = self.of(engine, || (0..repeats).try_for_each(|_| call()))?;
        Ok(outcome.map(|()| report)?)
    }

    /// The report's files.
    pub fn stage(&self, report: Option<&Roofline>) -> impl Iterator<Item = Result<Staged>> {
        let json = self.roofline_json.as_ref().zip(report.map(|report| report.to_json() + "\n"));
        let svg = self.roofline_svg.as_ref().zip(report.map(Roofline::to_svg));
        json.into_iter().chain(svg).map(|(path, text)| Ok(Staged::new(path, text.as_bytes())?))
    }
}
