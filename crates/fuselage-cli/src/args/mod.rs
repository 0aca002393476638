//! The arguments of the command line. Comments on fields are the text of `--help`.

mod files;
mod size;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;
use fuselage::{Arch, Device, Emit, Format, Options, Precision, Regroup};

pub use self::files::{FileOptions, Files};

/// Compiles matrix expressions into fused kernels, and runs them on a GPU or the CPU.
#[derive(Parser)]
#[command(name = "fuselage", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a script, and print or save its results
    Run(Run),
    /// Show a script's operators, why it is cut where it is, and the bytes saved
    Explain(Explain),
    /// Write a script's kernels and fill the disk cache; needs no GPU
    Compile(Compile),
    /// Check and time a suite of workloads
    Bench(Bench),
    /// Solve a linear system
    Solve {
        #[command(subcommand)]
        solver: crate::commands::solve::Solver,
    },
    /// Multiply all pairs of vectors, in blocks
    Pairs(crate::commands::solve::AllPairs),
    /// Show or empty the disk cache of compiled kernels
    Cache {
        #[arg(value_enum, default_value_t)]
        action: CacheAction,
    },
    /// Say what the GPU back end lacks, and how to get it
    Doctor,
    /// Print the script that makes a shell complete this command
    Completions {
        /// The shell that is to read it
        shell: Shell,
    },
}

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// Where to run; `cuda` never falls back to the CPU
    #[arg(long, global = true, default_value = "auto", value_name = "auto|cpu|cuda[:N]")]
    pub device: Device,
    /// The type to compute in [default: f64; both for `bench`]. `pairs` takes f16, int8 or f32
    #[arg(long, global = true, value_enum)]
    pub dtype: Option<Dtype>,
    /// The storage format of sparse inputs: auto, csr, sell[:C[:SIGMA]], bcsr[:HxW] or banded
    #[arg(long, global = true, default_value = "auto")]
    pub format: Format,
    /// Let the GPU add in any order where that is faster, so that the last bits may differ between runs
    #[arg(long, global = true)]
    pub allow_atomics: bool,
    /// Whether products may run in another order than written: checked (if NaN and Inf stay the same), always or never
    #[arg(long, global = true, default_value = "checked", value_name = "WHEN")]
    pub regroup: Regroup,
    /// A folder of templates and headers that replace the built-in ones, file by file
    #[arg(long, global = true, value_name = "DIR")]
    templates: Option<PathBuf>,
    /// The most memory for matrices, such as 64MiB; what is larger goes through in blocks of rows [default: what is free]
    #[arg(long, global = true, value_name = "SIZE", value_parser = size::parse)]
    pub memory_limit: Option<u64>,
    /// Threads of the CPU back end [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    threads: Option<u16>,
}

impl Common {
    pub fn precision(&self) -> Precision {
        self.dtype.map_or_else(Precision::default, Dtype::precision)
    }

    pub fn options(&self) -> Options {
        let mut options = Options::new()
            .device(self.device)
            .precision(self.precision())
            .allow_atomics(self.allow_atomics)
            .regroup(self.regroup);
        if let Some(templates) = &self.templates {
            options = options.templates(templates);
        }
        if let Some(threads) = self.threads {
            options = options.threads(threads.into());
        }
        if let Some(bytes) = self.memory_limit {
            options = options.memory_limit(bytes);
        }
        options
    }

    /// The memory of the host that inputs may fill.
    pub fn host_memory(&self) -> u64 {
        fuselage_io::free_memory().min(self.memory_limit.unwrap_or(u64::MAX))
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Dtype {
    F64,
    F32,
    F16,
    Int8,
}

impl Dtype {
    pub fn precision(self) -> Precision {
        match self {
            Self::F64 => Precision::F64,
            Self::F32 | Self::F16 | Self::Int8 => Precision::F32,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::F64 => "f64",
            Self::F32 => "f32",
            Self::F16 => "f16",
            Self::Int8 => "int8",
        }
    }
}

/// A script and the values of its inputs.
#[derive(Args)]
pub struct Call {
    /// The script itself, in place of a file
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    pub expression: Option<String>,
    /// Unless -e is given, a script or graph JSON file (`-` for standard input). Then the inputs: each VALUE is a
    /// number, a file, rand:ROWSxCOLS or the sparse rand:ROWSxCOLS:DENSITY; `explain` and `compile` also take
    /// ROWSxCOLS and csr:ROWSxCOLS[:DENSITY]
    #[arg(value_name = "SCRIPT | NAME=VALUE")]
    pub words: Vec<String>,
    #[command(flatten)]
    pub files: Files,
}

#[derive(Args)]
pub struct Run {
    /// Save a variable; the extension or a prefix such as `csv:` gives the format
    #[arg(long, value_name = "NAME=FILE")]
    pub out: Vec<String>,
    /// Print a variable [default: every final value, unless --out is given]
    #[arg(long, value_name = "NAME")]
    pub print: Vec<String>,
    /// Report compiles, cache hits, launches and transfers on standard error
    #[arg(long)]
    pub stats: bool,
    /// The seed of rand: inputs, and of the calls of rand() that give none
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    #[command(flatten)]
    pub call: Call,
    #[command(flatten)]
    pub roofline: crate::output::roofline::Request,
}

/// A call that is planned but not run.
#[derive(Args)]
pub struct Subject {
    /// A variable to compute [default: every final value]
    #[arg(long, value_name = "NAME")]
    pub output: Vec<String>,
    #[command(flatten)]
    pub call: Call,
}

#[derive(Args)]
pub struct Explain {
    /// Print the plan as JSON
    #[arg(long)]
    pub json: bool,
    /// Print the plan as a Graphviz graph
    #[arg(long, visible_alias = "dot", conflicts_with = "json")]
    pub graphviz: bool,
    /// The GPU architecture to plan for
    #[arg(long, default_value = "sm_90")]
    pub arch: Arch,
    #[command(flatten)]
    pub subject: Subject,
}

#[derive(Args)]
pub struct Compile {
    /// The GPU architecture, such as sm_90
    #[arg(long)]
    pub arch: Arch,
    /// What to write for each kernel
    #[arg(long, value_name = "cu|ptx|cubin")]
    pub emit: Emit,
    /// The folder to write to; it is made if need be
    #[arg(long, value_name = "DIR")]
    pub out_dir: PathBuf,
    #[command(flatten)]
    pub subject: Subject,
}

#[derive(Args)]
pub struct Bench {
    /// A file shaped like benchmarks/workloads.json
    #[arg(value_name = "SUITE.json")]
    pub suite: PathBuf,
    /// The workloads to run [default: all]
    #[arg(value_name = "WORKLOAD")]
    pub workloads: Vec<String>,
    /// Save the figures
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Time without first checking the results
    #[arg(long)]
    pub no_check: bool,
    /// The most calls in a timed batch
    #[arg(long, value_name = "N", default_value = "50", conflicts_with = "latency")]
    pub calls: std::num::NonZeroU32,
    /// Use the usual disk cache and not an empty one, so that a first call may not have to compile
    #[arg(long, conflicts_with_all = ["latency", "streaming"])]
    pub disk_cache: bool,
    /// Time first calls and small warm calls instead
    #[arg(long)]
    pub latency: bool,
    /// Time the dense workloads from host memory, under --memory-limit or 64MiB, beside a plain upload
    #[arg(long, conflicts_with = "latency")]
    pub streaming: bool,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum CacheAction {
    /// The folder, its entries and its size
    #[default]
    Info,
    /// The folder alone
    Path,
    /// Remove every entry
    Clear,
}
