//! Decides whether a tier's results are right.

use fuselage_ir::Graph;

use crate::Result;
use crate::case::{Call, Case, named};
use crate::data::Output;
use crate::memory::stored;
use crate::reference::{self, Cell, Format};

/// Whether a back end may give `got` where the reference has `want`.
///
/// NaN, Inf and cells that IEEE arithmetic fixes must match exactly. Others may be off by the relative
/// tolerance, or by their bound on rounding errors, which is the greater only after cancellation.
pub fn agrees(got: f64, want: Cell, tolerance: f64) -> bool {
    if want.value.is_nan() {
        got.is_nan()
    } else if want.noise == 0.0 || want.value.is_infinite() {
        got.to_bits() == want.value.to_bits()
    } else {
        (got - want.value).abs() <= want.noise.max(tolerance * want.value.abs())
    }
}

fn compare(
    got: &Output,
    shape: (usize, usize),
    sparse: bool,
    tolerance: f64,
    want: impl Fn(usize) -> Cell,
) -> Result {
    if got.sparse != sparse {
        return Err(if sparse { "is dense, not sparse" } else { "is sparse, not dense" }.into());
    }
    let got = &got.data;
    let found = |index: usize| if sparse && got.at(index) == 0.0 { 0.0 } else { got.at(index) };
    if (got.rows, got.cols) != shape {
        return Err(format!("is {} x {}, not {} x {}", got.rows, got.cols, shape.0, shape.1).into());
    }
    let count = got.rows * got.cols;
    let mut wrong = (0..count).filter(|&index| !agrees(found(index), want(index), tolerance));
    let Some(first) = wrong.next() else { return Ok(()) };
    let (row, col, found, Cell { value, noise }) =
        (first / got.cols, first % got.cols, found(first), want(first));
    let total = 1 + wrong.count();
    Err(format!(
        "[{row},{col}] is {found:?}, not {value:?} (noise {noise:.1e}); {total} of {count} cells differ"
    )
    .into())
}

/// Checks the results of a call, or else that it fails as it should.
pub fn check_outcome(case: &Case, graph: &Graph, call: &Call, outcome: Result<Vec<Output>>) -> Result {
    match (&call.failure, outcome) {
        (None, results) => check(case, graph, call, &results?),
        (Some(words), Err(error)) if error.to_string().contains(words) => Ok(()),
        (Some(words), Err(error)) => Err(format!("the error is {error:?}, without {words:?}").into()),
        (Some(words), Ok(_)) => Err(format!("it does not fail with {words:?}").into()),
    }
}

/// Checks the outputs of a call, in the order of `graph`, against their stated values or else the reference.
pub fn check(case: &Case, graph: &Graph, call: &Call, results: &[Output]) -> Result {
    let format = Format::of(case.precision);
    let is_output = |name: &String| named(graph.outputs(), name).is_some();
    let mut mentioned =
        call.expected.iter().map(|entry| &entry.0).chain(call.targets.iter().map(|entry| &entry.0));
    if let Some(name) = mentioned.find(|name| !is_output(name)) {
        return Err(format!("{name} is not an output").into());
    }
    assert_eq!(results.len(), graph.outputs().len(), "the number of outputs");
    let all_stated = call.expected.len() == results.len();
    let computed = if all_stated { Vec::new() } else { reference::run(graph, call, case.precision)? };
    for (index, ((name, _), got)) in graph.outputs().iter().zip(results).enumerate() {
        let verdict = if let Some(Output { data: stated, sparse }) = named(&call.expected, name) {
            let tolerance = call.tolerance.unwrap_or(format.tolerance);
            compare(got, (stated.rows, stated.cols), *sparse, tolerance, |index| {
                let value = stored(stated.at(index), case.precision.storage());
                Cell { value, noise: if tolerance == 0.0 { 0.0 } else { format.tiniest } }
            })
        } else if computed[index].cells.iter().any(Cell::is_unsettled) {
            Err("lies too near a jump for the reference to judge it; change the inputs".into())
        } else {
            let want = &computed[index];
            compare(got, (want.rows, want.cols), want.is_sparse(), format.tolerance, |index| {
                want.cells[index]
            })
        };
        verdict.map_err(|why| format!("{name} {why}"))?;
    }
    Ok(())
}
