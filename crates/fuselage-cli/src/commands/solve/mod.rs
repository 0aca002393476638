//! `fuselage solve` and `fuselage pairs`. Comments on fields are the text of `--help`.

mod bench;
mod pairs;
mod system;

use std::time::{Duration, Instant};

use clap::{Args, Subcommand};
use fuselage_io::Staged;
use fuselage_solvers::{Cg, Lu, Preconditioner};
pub use pairs::{AllPairs, pairs};
use system::{Given, System};

use crate::args::Common;
use crate::failure::Result;
use crate::output::console::print;
use crate::output::progress;
use crate::output::{destinations, roofline};

/// LU has no tolerance, but a residual above this gets a note.
const DOUBTFUL_RESIDUAL: f64 = 1e-3;

#[derive(Subcommand)]
pub enum Solver {
    /// Conjugate gradients, for a symmetric positive definite A; --out takes x
    Cg(CgOptions),
    /// LU factorisation; --out takes x, LU (both factors, packed) and rows (their order in A, from 1)
    Lu(LuOptions),
    /// The matrix power A^p b, by p products; --out takes x
    Power(PowerOptions),
    /// Time CG, LU and all pairs, as `benchmarks/peers.py OUT.json libraries` does
    Bench(bench::Sizes),
}

#[derive(Args)]
pub struct CgOptions {
    /// The relative residual to reach
    #[arg(long, value_name = "T", default_value = "1e-8", value_parser = tolerance, allow_negative_numbers = true)]
    tol: f64,
    /// [default: 10 for each row]
    #[arg(long, value_name = "N")]
    max_iterations: Option<u64>,
    #[arg(long, value_name = "none|jacobi|neumann:K", default_value = "none")]
    precondition: Preconditioner,
    #[command(flatten)]
    given: Given,
    #[command(flatten)]
    roofline: roofline::Request,
}

#[derive(Args)]
pub struct LuOptions {
    /// Exchange no rows, and factorise by a graph of tasks on tiles
    #[arg(long)]
    no_pivot: bool,
    /// The side of a tile, with --no-pivot [default: to suit the device]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    tile: Option<u64>,
    #[command(flatten)]
    given: Given,
}

#[derive(Args)]
pub struct PowerOptions {
    /// The exponent
    #[arg(long, value_name = "P")]
    power: u64,
    #[command(flatten)]
    given: Given,
}

fn tolerance(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse().ok().filter(|&number: &f64| number >= 0.0).ok_or("expected a number from 0 up, such as 1e-8")
}

pub fn solve(solver: &Solver, common: &Common) -> Result<()> {
    match solver {
        Solver::Cg(options) => cg(options, common),
        Solver::Lu(options) => lu(options, common),
        Solver::Power(options) => power(options, common),
        Solver::Bench(sizes) => bench::bench(sizes, common),
    }
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}

fn cg(options: &CgOptions, common: &Common) -> Result<()> {
    let saved = destinations::among(&["x"], &options.given.out, &options.roofline.paths())?;
    let system @ System { engine, a, b } = &options.given.load(common)?;
    let mut cg = Cg::new(engine, a, options.precondition)?;
    cg.tolerance(options.tol);
    options.max_iterations.inspect(|&most| _ = cg.max_iterations(most));
    let ((solution, time), report) =
        options.roofline.of(engine, || timed(|| cg.solve_with(b, progress::bar("CG"))))?;
    // The report of a solve that failed is still true.
    let mut staged = options.roofline.stage(report.as_ref()).collect::<Result<Vec<_>>>()?;
    if let Ok(solution) = &solution {
        staged.extend(system::stage(&saved, |_| Ok(solution.x.clone()))?);
    }
    staged.into_iter().try_for_each(Staged::commit)?;
    let solution = solution?;
    print(format!(
        "{system}\niterations: {}\nresidual: {:.3e}\ntime: {time:.3?}",
        solution.iterations, solution.residual
    ))
}

fn lu(options: &LuOptions, common: &Common) -> Result<()> {
    let saved = destinations::among(&["x", "LU", "rows"], &options.given.out, &[])?;
    if options.tile.is_some() && !options.no_pivot {
        log::warn!("--tile has no effect without --no-pivot");
    }
    let system @ System { engine, a, b } = &options.given.load(common)?;
    let lu = if options.no_pivot { Lu::tiled(engine, options.tile) } else { Lu::pivoted(engine) };
    let (factors, time) = timed(|| lu.factor_with(a, progress::bar("LU")));
    let factors = factors?;
    let x = factors.solve(b)?;
    let residual = fuselage_solvers::residual(engine, a, &x, b)?;
    if residual > DOUBTFUL_RESIDUAL {
        let remedy = if options.no_pivot { "needs pivoting, or is" } else { "is" };
        log::warn!("the residual is large: the matrix {remedy} nearly singular in this precision");
    }
    let staged = system::stage(&saved, |name| match name {
        "x" => Ok(x.clone()),
        "LU" => Ok(factors.packed().clone()),
        _ => engine.matrix(a.rows(), 1, &Vec::from_iter(factors.rows().iter().map(|&row| row as f64 + 1.0))),
    })?;
    staged.into_iter().try_for_each(Staged::commit)?;
    print(format!("{system}\nresidual: {residual:.3e}\ntime: {time:.3?}"))?;
    factors.tasks().map_or(Ok(()), |tasks| print(format!("tile: {}\n{tasks}", tasks.tile())))
}

fn power(options: &PowerOptions, common: &Common) -> Result<()> {
    let saved = destinations::among(&["x"], &options.given.out, &[])?;
    let System { engine, a, b } = &options.given.load(common)?;
    let x = fuselage_solvers::power(engine, a, b, options.power, progress::bar("power"))?;
    system::stage(&saved, |_| Ok(x.clone()))?.into_iter().try_for_each(Staged::commit)?;
    if saved.is_empty() { crate::output::results::print("x", &x) } else { Ok(()) }
}
