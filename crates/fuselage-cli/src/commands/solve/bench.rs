//! `fuselage solve bench`: the jobs that `benchmarks/peers.py` gives to other libraries, on the same kind of data.

use std::path::PathBuf;

use clap::Args;
use fuselage::{Engine, Matrix};
use fuselage_solvers::{Cell, Cg, Error, Lu, Pairs, laplace, residual};
use serde_json::{Map, json};

use crate::args::Common;
use crate::commands::bench::save;
use crate::commands::bench::timing::{rounded, warm};
use crate::failure::{Failure, Result};
use crate::inputs::random::Uniform;
use crate::output::console::{device_line, print};
use crate::output::destinations;

const CG_ITERATIONS: u64 = 200;
const PAIRS_ITERATIONS: u64 = 3;

/// Normal numbers from uniform ones, by Box and Muller. The low bits of each give its angle.
const NORMAL: &str = "X = sqrt(-2 * log(1 - U)) * cos(6.283185307179586 * ((U * 4096) %% 1))";
const DOMINANT: &str = "U + diag(matrix(2 * nrow(U), nrow(U), 1))";

/// CG as a user would write it.
const CG: &str = "x = 0 * b; r = b; p = b; size = sum(b ^ 2); iterations = 0
    while (size > 0 & iterations < most) {
      q = A %*% p
      step = size / sum(p * q)
      x = x + step * p
      r = r - step * q
      before = size
      size = sum(r ^ 2)
      p = r + size / before * p
      iterations = iterations + 1
    }";

#[derive(Args)]
pub struct Sizes {
    /// The sides of CG's grids
    #[arg(long, value_name = "N,N", value_delimiter = ',', default_value = "200,4000")]
    grids: Vec<u64>,
    /// The side of LU's matrix
    #[arg(long, value_name = "N", default_value_t = 16384)]
    side: u64,
    /// Tiles to time beside the default one
    #[arg(long, value_name = "N,N", value_delimiter = ',')]
    tiles: Vec<u64>,
    /// The vectors of all pairs
    #[arg(long, value_name = "V", default_value_t = 8000)]
    vectors: u64,
    /// Their length
    #[arg(long, value_name = "K", default_value_t = 90112)]
    fields: u64,
    /// Save the figures
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

/// The only result of a script on uniform numbers `U` from `low` on.
fn made(engine: &Engine, script: &str, low: f64, rows: u64, cols: u64) -> Result<Matrix> {
    let uniform = Uniform::new("U", 0, low, engine.precision()).matrix(engine, rows, cols)?;
    Ok(engine.compile(script)?.run(&[("U", (&uniform).into())])?.get("result")?.clone())
}

pub fn bench(sizes: &Sizes, common: &Common) -> Result<()> {
    destinations::prepare(sizes.json.as_deref())?;
    let (engine, mut figures) = (&Engine::with_options(&common.options())?, Map::new());
    let dtype = common.dtype.map_or("f64", |dtype| dtype.name());
    let mut note = |name: String, ms: f64, remark: String| {
        figures.insert(name.clone(), rounded(ms, 4).into());
        print(format!("{name:<36} {ms:>10.4} ms  {remark}"))
    };
    print(device_line(engine))?;

    for &side in &sizes.grids {
        let a = laplace(engine, side, side, common.format)?;
        let (b, mut cg) = (made(engine, "U", 0.0, a.rows(), 1)?, Cg::new(engine, &a, Default::default())?);
        cg.tolerance(1e-5).max_iterations(CG_ITERATIONS);
        let (ms, (iterations, residual)) = warm(engine, || match cg.solve(&b) {
            Ok(solution) => Ok((solution.iterations, solution.residual)),
            Err(Error::NotConverged { iterations, residual, .. }) => Ok((iterations, residual)),
            Err(error) => Err(Failure::from(error)),
        })?;
        let remark = format!("{iterations} iterations, residual {residual:.2e}");
        note(format!("cg iteration, laplace {side}"), ms / iterations as f64, remark)?;

        let script = engine.compile_with_outputs(CG, &["x", "iterations"])?;
        // A script's turns are captured as it runs, so a longer run is faster for each.
        for most in [CG_ITERATIONS, 5 * CG_ITERATIONS] {
            let inputs = [("A", (&a).into()), ("b", (&b).into()), ("most", (most as f64).into())];
            let (ms, iterations) = warm(engine, || Ok(script.run(&inputs)?.scalar("iterations")?))?;
            note(
                format!("cg script of {most}, laplace {side}"),
                ms / iterations,
                format!("{iterations} iterations"),
            )?;
        }
    }

    let (a, b) =
        (made(engine, DOMINANT, 0.5, sizes.side, sizes.side)?, made(engine, "U", 0.0, sizes.side, 1)?);
    let tiled =
        sizes.tiles.iter().map(|&tile| (format!(", no pivot, tile {tile}"), Lu::tiled(engine, Some(tile))));
    for (name, lu) in [(String::new(), Lu::pivoted(engine)), (", no pivot".into(), Lu::tiled(engine, None))]
        .into_iter()
        .chain(tiled)
    {
        let (ms, factors) = warm(engine, || Ok(lu.factor(&a)?))?;
        let residual = residual(engine, &a, &factors.solve(&b)?, &b)?;
        note(format!("lu {dtype}{name}"), ms, format!("residual {residual:.2e}"))?;
    }
    drop(a);

    for (cell, last) in [(Cell::F16, "X"), (Cell::Int8, "trunc(X)")] {
        let vectors = made(engine, &format!("{NORMAL}; {last}"), 0.0, sizes.vectors, sizes.fields)?;
        let mut pairs = Pairs::of_rows(engine, &vectors, Some(1), cell)?;
        let (ms, tally) = warm(engine, || Ok(pairs.run(PAIRS_ITERATIONS, |_| {})?))?;
        note(
            format!("all pairs {cell}"),
            ms / PAIRS_ITERATIONS as f64,
            format!("{:.1} GOP/s", tally.operations / ms / 1e6),
        )?;
    }

    save(sizes.json.as_deref(), &json!({"card": engine.device_name(), "ms": figures}))
}
