//! A test case, whether read from a file or grown from a seed, and the loop that runs many of them.

use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fuselage_ir::{Graph, Precision};
use fuselage_plan::Placement;
use rayon::prelude::*;

use crate::data::{Input, Output};
use crate::{Result, settings};

/// The most script lines and inputs that a failure prints.
const LINES_SHOWN: usize = 60;

/// A way to run a case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    /// The reference interpreter.
    Reference,
    /// The CPU engine.
    Cpu,
    /// NVRTC, which compiles the kernels and runs nothing.
    Nvrtc,
    /// The kernels, built and run on the host.
    Host,
    /// The GPU engine.
    Gpu,
}

/// How much data a case has, which decides the tiers that can afford it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Size {
    /// For every tier.
    #[default]
    Small,
    /// Too slow for the reference interpreter and the host runner.
    Large,
    /// Runs only on a GPU.
    Huge,
    /// Is only planned and compiled. No dense value, and no operator's work, may have the size of its matrices.
    Vast,
}

/// One program and its calls. A tier compiles it once for all of them.
#[derive(Clone, Debug)]
pub struct Case {
    /// Its file and title, or its seed.
    pub name: String,
    /// The program's text.
    pub script: String,
    /// The outputs asked for; the default ones if empty.
    pub outputs: Vec<String>,
    /// The type to compute in.
    pub precision: Precision,
    /// Whether sums may be taken by atomics.
    pub atomics: bool,
    /// Whether tiles are used whatever they cost. Such a case has no atomics.
    pub eager_tiles: bool,
    /// Whether it has loops or sizes that depend on cells, and so no single plan.
    pub is_staged: bool,
    /// The amount of data.
    pub size: Size,
    /// The calls, in order.
    pub calls: Vec<Call>,
}

/// One set of inputs and what must come of it.
#[derive(Clone, Debug, Default)]
pub struct Call {
    /// What tells it from the other calls of its case.
    pub label: String,
    /// The inputs, by name.
    pub inputs: Vec<(String, Input)>,
    /// Stated results. Other outputs are compared with the reference.
    pub expected: Vec<(String, Output)>,
    /// A part of the error that the device must raise, in place of results.
    pub failure: Option<String>,
    /// The relative tolerance for stated results, if not the usual one. 0 asks for the same bits.
    pub tolerance: Option<f64>,
    /// Outputs that go to the caller's memory, laid out like this.
    pub targets: Vec<(String, Placement)>,
    /// The templates of the operators, in order; `a|b` allows either and `any` all.
    pub operators: Option<Vec<String>>,
}

/// The entry with this name.
pub fn named<'a, T>(entries: &'a [(String, T)], name: &str) -> Option<&'a T> {
    entries.iter().find(|entry| entry.0 == name).map(|entry| &entry.1)
}

impl Call {
    /// The inputs, in the order of `graph`.
    pub fn inputs_of(&self, graph: &Graph) -> Result<Vec<&Input>> {
        let find = |name: &String| named(&self.inputs, name).ok_or_else(|| format!("no input {name}").into());
        graph.inputs().iter().map(find).collect()
    }
}

impl Case {
    /// Whether `tier` can run and afford this case.
    pub fn runs_on(&self, tier: Tier) -> bool {
        match tier {
            Tier::Reference | Tier::Host | Tier::Nvrtc if self.is_staged => false,
            Tier::Reference | Tier::Host => self.size == Size::Small,
            Tier::Cpu => matches!(self.size, Size::Small | Size::Large),
            Tier::Gpu => self.size != Size::Vast,
            Tier::Nvrtc => true,
        }
    }

    /// Parses the script.
    pub fn graph(&self) -> Result<Graph> {
        let outputs: Vec<&str> = self.outputs.iter().map(String::as_str).collect();
        Ok(Graph::parse_with_outputs(&self.script, &outputs)?)
    }

    /// Runs `step` for each call and its position, and adds the call's inputs to the first failure.
    pub fn each_call<T>(&self, mut step: impl FnMut(usize, &Call) -> Result<T>) -> Result<Vec<T>> {
        let run = |(index, call): (usize, &Call)| {
            guarded(|| step(index, call)).map_err(|failure| {
                let mut text = format!("{failure}\n  in the call {}", call.label);
                for (name, input) in call.inputs.iter().take(LINES_SHOWN) {
                    write!(text, "\n    {name}: {input}").expect("writing to a string");
                }
                for (name, placement) in &call.targets {
                    write!(text, "\n    into {name}: {placement:?}").expect("writing to a string");
                }
                text.into()
            })
        };
        self.calls.iter().enumerate().map(run).collect()
    }
}

/// Turns a panic into a failure, so that it is reported with its case and the other cases still run.
pub fn guarded<T>(step: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(step)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(format!("panic: {}", text.unwrap_or("no message")).into())
    })
}

/// Runs `check` for each case and its position, on all cores, and panics with a report if any fails.
pub fn check_all(cases: &[Case], check: impl Fn(usize, &Case) -> Result + Sync) {
    let failures: Vec<_> = (cases.par_iter().with_max_len(1).enumerate())
        .filter_map(|(index, case)| guarded(|| check(index, case)).err().map(|why| (case, why.to_string())))
        .collect();
    let mut report = String::new();
    for (position, (case, why)) in failures.iter().enumerate() {
        let atomics = if case.atomics {
            ", atomics"
        } else if case.eager_tiles {
            ", eager tiles"
        } else {
            ""
        };
        report += &format!("\nFAILED {} ({:?}{atomics}): ", case.name, case.precision);
        if position >= settings::failures_shown() {
            report += why.lines().next().unwrap_or_default();
            continue;
        }
        report += &format!("{why}\n  of the script, with outputs {:?}\n", case.outputs);
        report.extend(case.script.lines().take(LINES_SHOWN).map(|line| format!("    {line}\n")));
    }
    if settings::is_quick() {
        report += &format!("\nFUSELAGE_TEST_SAMPLE={} repeats this run", settings::sample());
    }
    assert!(failures.is_empty(), "{report}\n{} of {} cases failed", failures.len(), cases.len());
}
