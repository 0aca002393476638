//! Holds every cell of a workload's results against the reference, at the size that is timed.

use fuselage::ir::NodeId;
use fuselage::{Matrix, Precision, Results};
use rayon::prelude::*;

use super::reference::{Cell, Reference};
use super::suite::{self, Workload};
use crate::failure::{Failure, Result};

/// Cells fetched from the device at a time.
const SLAB_CELLS: usize = 1 << 23;

/// The error allowed, relative to a cell's scale.
fn tolerance(precision: Precision) -> f64 {
    if precision == Precision::F32 { 1e-4 } else { 1e-10 }
}

fn agrees(found: f64, expected: Cell, precision: Precision) -> bool {
    let (stored, tiny) = match precision {
        Precision::F32 => (f64::from(expected.value as f32), f64::from(f32::MIN_POSITIVE)),
        Precision::F64 => (expected.value, f64::MIN_POSITIVE),
    };
    match stored.is_finite() && found.is_finite() {
        true => {
            found == stored || (found - expected.value).abs() <= tolerance(precision) * expected.scale + tiny
        }
        false => found == stored || found.is_nan() && stored.is_nan(),
    }
}

pub fn results(workload: &Workload, precision: Precision, results: &Results) -> Result<()> {
    let inputs = workload.graph.inputs().iter().map(|name| suite::values(name, precision)).collect();
    let reference = Reference::new(&workload.graph, &workload.arguments, inputs, tolerance(precision))?;
    workload.graph.outputs().iter().try_for_each(|(name, node)| {
        let outcome = compare(results.get(name)?, &reference, *node, precision);
        outcome.map_err(|failure| failure.about(format_args!("wrong result `{name}`")))
    })
}

fn compare(found: &Matrix, reference: &Reference, node: NodeId, precision: Precision) -> Result<()> {
    let (rows, cols) = reference.shape(node);
    if (found.rows(), found.cols()) != (rows as u64, cols as u64) {
        return Err(Failure::new(format!("it is {} x {}, not {rows} x {cols}", found.rows(), found.cols())));
    }
    if rows * cols == 0 {
        return Ok(());
    }
    let stream = reference.stream(&[node]);
    let slab_rows = (SLAB_CELLS / cols).clamp(1, rows);
    let mut buffer: Vec<f64> = fuselage_io::zeroed(slab_rows as u64, cols as u64)?;
    for first in (0..rows).step_by(slab_rows) {
        let slab = &mut buffer[..slab_rows.min(rows - first) * cols];
        found.read_rows(first as u64, slab)?;
        let wrong = slab.par_chunks(stream.step() * cols).enumerate().find_map_first(|(index, found)| {
            let start = first + index * stream.step();
            let expected = &stream.rows(start..start + found.len() / cols)[0];
            let at = found
                .iter()
                .zip(expected.iter())
                .position(|(&found, &cell)| !agrees(found, cell, precision))?;
            let (row, col) = (start + at / cols + 1, at % cols + 1);
            Some(format!(
                "the cell at row {row}, column {col} is {:e}, not {:e}",
                found[at], expected[at].value
            ))
        });
        wrong.map_or(Ok(()), |message| Err(Failure::new(message)))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use fuselage::ir::Argument;
    use fuselage::{Device, Engine, Graph, Options};

    use super::*;

    /// Runs `run` on a random X, and checks the result as that of `claimed`.
    fn verdict(claimed: &str, run: &str, precision: Precision) -> Result<()> {
        let (rows, cols) = (3001, 7);
        let engine = Engine::with_options(&Options::new().device(Device::Cpu).precision(precision))?;
        let values = suite::values("X", precision);
        let results = engine.compile(run)?.run(&[("X", (&values.matrix(&engine, rows, cols)?).into())])?;
        let graph = Graph::parse(claimed)?;
        let arguments = [Argument::Matrix { rows, cols }];
        let reference = Reference::new(&graph, &arguments, vec![values], tolerance(precision))?;
        compare(results.get("result")?, &reference, graph.outputs()[0].1, precision)
    }

    #[test]
    fn right_results_pass_for_every_kind_of_operation() {
        for script in [
            "exp(X - rowMaxs(X)) / rowSums(X) + colMins(X) - mean(X)",
            "t(X) %*% (X - colMeans(X))",
            "X %*% t(colSums(X)) * nrow(X) / ncol(X)",
            "cbind(X[, 2:3], 5, seq(2, 2 * nrow(X), 2), rowIndexMin(X), rowIndexMax(X), rowVars(X), rowProds(X))",
            "t(dense(X)) + matrix(2, rows = 7, cols = 1) * diag(t(X) %*% X)",
            "diag(t(colVars(X))) * var(X) + sum(floor(X * 10) + (X > 1))",
            "log(X - 1) + (X - 1) ^ 2 + 1 / (X > 1)",
        ] {
            for precision in [Precision::F32, Precision::F64] {
                verdict(script, script, precision).unwrap_or_else(|why| panic!("{script}: {why:?}"));
            }
        }
    }

    #[test]
    fn small_mistakes_are_caught() {
        let last = "(seq(1, nrow(X)) == nrow(X))";
        for (claimed, run, precision) in [
            ("X * 2", format!("X * 2 + {last} * 0.001"), Precision::F32),
            ("exp(X)", format!("exp(X) + {last} * 1e-8"), Precision::F64),
            ("sum(X)", format!("sum(X * !{last})"), Precision::F32),
            ("t(X) %*% X", format!("t(X) %*% (X + {last} * 0.001)"), Precision::F64),
            ("rowIndexMax(X)", "rowIndexMin(X)".into(), Precision::F32),
            ("X", format!("X + 0 / !{last}"), Precision::F64),
            ("colSums(X)", "t(colSums(X))".into(), Precision::F64),
        ] {
            assert!(verdict(claimed, claimed, precision).is_ok(), "{claimed}");
            assert!(verdict(claimed, &run, precision).is_err(), "{run}");
        }
    }
}
