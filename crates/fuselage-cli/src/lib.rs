//! The `fuselage` command: a thin shell over the engine and the file formats.

mod args;
mod commands;
mod failure;
mod inputs;
mod output;

use std::ffi::OsString;

use clap::Parser;

use crate::args::{Arguments, Command, Dtype};
use crate::commands::{bench, inspect, maintenance, run, solve};
use crate::output::console;

/// Runs a command line, and gives its exit status. It takes over the process's log and signals, and may end it.
/// The Python package has the command through this.
#[doc(hidden)]
pub fn run(arguments: Vec<OsString>) -> u8 {
    console::start_log();
    let Arguments { command, common } = Arguments::parse_from(arguments);
    let outcome = match command {
        Command::Pairs(pairs) => solve::pairs(&pairs, &common),
        _ if matches!(common.dtype, Some(Dtype::F16 | Dtype::Int8)) => {
            Err(failure::Failure::Usage("--dtype must be f64 or f32; only `pairs` takes f16 and int8".into()))
        }
        Command::Solve { solver } => solve::solve(&solver, &common),
        Command::Run(run) => run::run(&run, &common),
        Command::Explain(explain) => inspect::explain(&explain, &common),
        Command::Compile(compile) => inspect::compile(&compile, &common),
        Command::Bench(bench) => bench::bench(&bench, &common),
        Command::Cache { action } => maintenance::cache(action, &common),
        Command::Doctor => maintenance::doctor(&common),
        Command::Completions { shell } => maintenance::completions(shell),
    };
    outcome.map_or_else(failure::Failure::report, |()| 0)
}
