//! Compares every cell of a workload's results with the reference, at the size that is timed. Where the rows
//! of a result come from very large products, it compares a sample of them.

use fuselage::{Matrix, Precision, Results};
use fuselage_io::parallel;
use fuselage_ir::NodeId;

use super::reference::{Cell, Part, Reference, Sparse};
use super::suite::Workload;
use crate::failure::{Failure, Result};
use crate::inputs::pattern::Pattern;
use crate::inputs::sparse;

/// Cells fetched from the device at a time.
const SLAB_CELLS: usize = 1 << 23;

/// The error allowed, relative to a cell's scale.
pub fn tolerance(precision: Precision) -> f64 {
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

pub fn results(
    workload: &Workload,
    pattern: Option<&Pattern>,
    precision: Precision,
    results: &Results,
) -> Result<()> {
    let inputs = workload.graph.inputs().iter().map(|name| workload.values(name, precision)).collect();
    let sparse = workload.sparse.zip(pattern).map(|((input, _), pattern)| Sparse { input, pattern });
    let is_sparse = |input| sparse.is_some_and(|sparse| sparse.input == input);
    let derived = workload.graph.differentiated(&workload.arguments, &is_sparse)?;
    let graph = derived.as_ref().map_or(&workload.graph, |derived| &derived.graph);
    let reference = Reference::new(graph, &workload.arguments, inputs, sparse, precision)?;
    graph.outputs().iter().try_for_each(|(name, node)| {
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
    if found.is_sparse() && reference.factor(node).at_entries {
        return compare_entries(found, reference, (None, reference.factor(node)), precision);
    } else if let Some((product, left)) = reference.stored_product(node) {
        return compare_entries(found, reference, (Some(product), left), precision);
    }
    let stream = reference.sampled_stream(&[Part::rows(node)])?;
    if stream.stride() > 1 {
        log::info!("checking one in {} of {rows} rows", stream.stride());
    }
    let slab_rows = (SLAB_CELLS / cols).clamp(1, rows);
    let mut buffer: Vec<f64> = fuselage_io::zeroed(slab_rows as u64, cols as u64)?;
    for first in (0..rows).step_by(slab_rows) {
        let slab = &mut buffer[..slab_rows.min(rows - first) * cols];
        found.read_rows(first as u64, slab)?;
        let pieces = slab.chunks(stream.step() * cols);
        let last = pieces.len() - 1;
        let sample = pieces.enumerate().filter(|&(index, _)| index % stream.stride() == 0 || index == last);
        let wrong = parallel::map(sample.collect::<Vec<_>>().into_iter(), |(index, found)| {
            let start = first + index * stream.step();
            let values = stream.rows(start..start + found.len() / cols);
            let expected = values.of(Part::rows(node));
            let at = found
                .iter()
                .zip(expected.iter())
                .position(|(&found, &cell)| !agrees(found, cell, precision))?;
            Some(mismatch(start + at / cols, at % cols, found[at], expected[at]))
        });
        wrong.into_iter().flatten().next().map_or(Ok(()), Err)?;
    }
    Ok(())
}

/// Compares every cell that either side stores, of `part` or of the product whose left operand that is.
fn compare_entries(
    found: &Matrix,
    reference: &Reference,
    (product, part): (Option<NodeId>, Part),
    precision: Precision,
) -> Result<()> {
    let (found, stream, rows) = (sparse::download(found)?, reference.stream(&[part])?, found.rows() as usize);
    let wrong = parallel::map((0..rows).step_by(stream.step()), |first| {
        let range = first..rows.min(first + stream.step());
        let values = stream.rows(range.clone());
        range.into_iter().find_map(|row| {
            let entries = found.starts()[row] as usize..found.starts()[row + 1] as usize;
            let entry = |at| (found.columns().get(at) as usize, found.values().at(at), Cell::default());
            let mut cells: Vec<_> = entries.map(entry).collect();
            let stored = cells.len();
            let mut expect = |col, expected| match cells[..stored].binary_search_by_key(&col, |cell| cell.0) {
                Ok(at) => cells[at].2 = expected,
                Err(_) => cells.push((col, 0.0, expected)),
            };
            match (reference.line(part, values.of(part), first, row), product) {
                (line, None) => line.each(expect),
                (left, Some(id)) => {
                    reference.product_row(id, left).into_iter().for_each(|(col, cell)| expect(col, cell))
                }
            }
            let wrong = cells.into_iter().find(|&(_, found, expected)| !agrees(found, expected, precision));
            wrong.map(|(col, found, expected)| mismatch(row, col, found, expected))
        })
    });
    wrong.into_iter().flatten().next().map_or(Ok(()), Err)
}

fn mismatch(row: usize, col: usize, found: f64, expected: Cell) -> Failure {
    Failure::new(format!(
        "the cell at row {}, column {} is {found:e}, not {:e}",
        row + 1,
        col + 1,
        expected.value
    ))
}

#[cfg(test)]
mod tests {
    use fuselage::{Device, Engine, Format, Graph, Options};
    use fuselage_ir::{Argument, InputId};

    use super::super::suite;
    use super::*;
    use crate::inputs::pattern::Recipe;

    /// Runs `run` on a random X, and checks the result as that of `claimed`.
    fn verdict(claimed: &str, run: &str, precision: Precision) -> Result<()> {
        let (rows, cols) = (3001, 7);
        let engine = Engine::with_options(&Options::new().device(Device::Cpu).precision(precision))?;
        let values = suite::values("X", precision);
        let results = engine.compile(run)?.run(&[("X", (&values.matrix(&engine, rows, cols)?).into())])?;
        let graph = Graph::parse(claimed)?;
        let arguments = [Argument::Matrix { rows, cols }];
        let reference = Reference::new(&graph, &arguments, vec![values], None, precision)?;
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
            "sqDist(X, t(X) %*% X / 3000) + rowLogSumExps(X)",
            "X[ceil(seq(1, 3001) / 2), ] * rev(X) + rbind(X[2:3001, ], 1) - lower.tri(X, TRUE, TRUE)",
            "matrix(X, 7, 3001) * rand(7, 3001, seed=3) + t(X[, seq(7, 1)])",
            "`[<-`(X, X[1:2, 1:3], 5, 6, 2, 4)",
            "cbind(rowSmallest(X, 3), rowIndexLargest(X, 2))",
            "log(X - 1) + (X - 1) ^ 2 + 1 / (X > 1)",
        ] {
            for precision in [Precision::F32, Precision::F64] {
                verdict(script, script, precision).unwrap_or_else(|why| panic!("{script}: {why:?}"));
            }
        }
    }

    /// The same for scripts over a sparse A, which is `side` x `side`, and factors U and V.
    fn sparse_verdict(claimed: &str, run: &str, side: u32, precision: Precision) -> Result<()> {
        let engine = Engine::with_options(&Options::new().device(Device::Cpu).precision(precision))?;
        let pattern = Pattern::new(
            Recipe::Scattered { rows: side, cols: side, density: 3.0 / f64::from(side) },
            "A",
            0,
        )?;
        let (side, values) = (u64::from(side), |name: &str| suite::values(name, precision));
        let make = |name: &String| match name.as_str() {
            "A" => sparse::generate(&pattern, values(name), &engine, Format::Csr),
            _ => Ok(values(name).matrix(&engine, side, 3)?),
        };
        let program = engine.compile(run)?;
        let matrices = program.inputs().iter().map(make).collect::<Result<Vec<_>>>()?;
        let named =
            program.inputs().iter().zip(&matrices).map(|(name, matrix)| (name.as_str(), matrix.into()));
        let results = program.run(&named.collect::<Vec<_>>())?;

        let graph = Graph::parse(claimed)?;
        let shape = |name: &String| Argument::Matrix { rows: side, cols: if name == "A" { side } else { 3 } };
        let (arguments, inputs): (Vec<_>, _) =
            graph.inputs().iter().map(|name| (shape(name), values(name))).unzip();
        let sparse = graph.inputs().iter().position(|name| name == "A");
        let derived = graph.differentiated(&arguments, &|input| sparse == Some(input.0))?;
        let graph = derived.map_or(graph, |derived| derived.graph);
        let sparse = sparse.map(|input| Sparse { input: InputId(input), pattern: &pattern });
        let reference = Reference::new(&graph, &arguments, inputs, sparse, precision)?;
        compare(results.get("result")?, &reference, graph.outputs()[0].1, precision)
    }

    #[test]
    fn right_sparse_results_pass_at_sizes_whose_cells_could_not_be_visited() {
        for script in [
            "sum(A * log(U %*% t(V) + 1e-15))",
            "((A != 0) * (U %*% t(V))) %*% V",
            "t(A / (U %*% t(V))) %*% U",
            "A * (U %*% t(V) - rowSums(U)) * t(V[, 1])",
            "t(A) %*% (U * (A %*% V))",
            "sum(A * (A %*% A ^ 2))",
            "sparse(A %*% (2 * A))",
            "cbind(rowSums(exp(A)), rowMins(A), rowMaxs(-A), rowVars(A), t(colMeans(A + 1)), mean(A ^ 2))",
        ] {
            sparse_verdict(script, script, 300_000, Precision::F64)
                .unwrap_or_else(|why| panic!("{script}: {why:?}"));
        }
    }

    #[test]
    fn right_results_that_leave_the_pattern_pass() {
        for script in [
            "A + U %*% t(V)",
            "t(A) - A",
            "A %*% A + t(A) %*% A",
            "t(U) %*% A",
            "sparse(floor(U))",
            "table(floor(U[, 1]) + 1, floor(U[, 2]) + 1, V[, 1], 2, 3)",
            "cbind(A[, 2:9], rowIndexMax(A), diag(A), rowProds(A + 1))",
            "(A > 1) / (U[, 1] > 1)",
        ] {
            for precision in [Precision::F32, Precision::F64] {
                sparse_verdict(script, script, 70, precision)
                    .unwrap_or_else(|why| panic!("{script}: {why:?}"));
            }
        }
    }

    #[test]
    fn wrong_missing_and_stray_entries_are_caught() {
        let last = "(seq(1, nrow(A)) == nrow(A))";
        for (claimed, run) in [
            ("A * (U %*% t(V))", "A * (U %*% t(V) + 1e-8)".into()),
            ("A * 2", "A * 2 * (A < 1.49)".into()),
            ("A * 2", format!("A * 2 + diag({last} * 1e-30)")),
            ("A %*% V", format!("A %*% (V + {last} * 1e-6) + {last} * 1e-6")),
            ("sparse(A %*% A)", "sparse(A %*% (A * (A < 1.49)))".into()),
            ("sum(exp(A))", "sum(exp(A) * (A != 0))".into()),
        ] {
            assert!(sparse_verdict(claimed, claimed, 500, Precision::F64).is_ok(), "{claimed}");
            let why = sparse_verdict(claimed, &run, 500, Precision::F64).unwrap_err();
            assert!(format!("{why:?}").contains("the cell at"), "{run}: {why:?}");
        }
    }

    #[test]
    fn only_large_products_are_sampled() {
        let graph = Graph::parse("rowMaxs(X %*% t(Y))").unwrap();
        let inputs = ["X", "Y"].map(|name| suite::values(name, Precision::F64)).to_vec();
        let stride = |rows: u64| {
            let arguments = [Argument::Matrix { rows, cols: 32 }, Argument::Matrix { rows: 1024, cols: 32 }];
            let reference = Reference::new(&graph, &arguments, inputs.clone(), None, Precision::F64).unwrap();
            let result = [Part::rows(graph.outputs()[0].1)];
            (reference.sampled_stream(&result).unwrap().stride(), reference.stream(&result).is_ok())
        };
        assert_eq!([1 << 16, 1 << 20, 1 << 30].map(stride), [(1, true), (16, true), (1 << 14, false)]);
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
