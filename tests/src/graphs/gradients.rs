//! Random graphs with gradients: a random graph's outputs are summed to a loss, which is differentiated by an input.

use std::fmt::Write;
use std::ops::Range;

use fuselage_ir::{Op, any_factorisation};
use rayon::prelude::*;

use super::{Mix, case};
use crate::case::Case;
use crate::data::{Cells, Data, Input};
use crate::random::Random;
use crate::reference::{self, Format, Value};
use crate::sparse::Sparse;
use crate::suite::Half;

/// The reference takes a pass for each cell of a variable. This bounds the cells of all passes together.
const MAX_WORK: usize = 40_000;

/// The graphs of `seeds`, without those that the reference cannot judge. A quarter of the dense ones have tiles.
pub fn gradients(half: Half, seeds: Range<u64>) -> Vec<Case> {
    let of_seed = |seed: u64| {
        let mix = if half == Half::Dense && seed % 4 == 1 { Mix::Tiles } else { Mix::Any };
        with_gradient(case(half == Half::Sparse, seed, mix), &mut Random::new(!seed))
    };
    seeds.into_par_iter().filter_map(of_seed).collect()
}

fn with_gradient(mut case: Case, random: &mut Random) -> Option<Case> {
    case.calls.truncate(1);
    let graph = case.graph().ok()?;
    let outputs = reference::run(&graph, &case.calls[0], case.precision).ok()?;
    let call = &mut case.calls[0];
    let data = |input: &Input| match input {
        Input::Matrix(data, _) | Input::Sparse(Sparse { data, .. }) => Some(data.clone()),
        Input::Number(_) => None,
    };
    let matrices: Vec<(String, Data)> = (call.inputs.iter())
        .filter_map(|(name, input)| Some((name.clone(), data(input)?)))
        .filter(|(name, _)| graph.inputs().contains(name))
        .collect();
    let is_finite = |value: &Value| value.cells.iter().all(|cell| cell.value.is_finite());
    if !outputs.iter().all(is_finite)
        || matrices.iter().flat_map(|(_, data)| &data.patches).any(|patch| !patch.1.is_finite())
    {
        return None;
    }
    let storage = case.precision.storage();
    let mut weights = |name: &str, rows, cols, random: &mut Random| {
        let data = Data::new(rows, cols, Cells::Uniform(random.bits() % 1_000_000, 0.5, 1.5));
        call.inputs.push((name.to_owned(), Input::Matrix(data, fuselage_plan::Placement::packed(storage))));
    };

    let mut terms = Vec::new();
    for (name, value) in case.outputs.iter().zip(&outputs) {
        let (rows, cols) = random.pick(&[(value.rows, value.cols), (value.rows, 1), (1, value.cols)]);
        weights(&format!("w{name}"), rows, cols, random);
        terms.push(random.pick(&["sum(@)", "sum(@ * w@)", "sum(@ * w@)", "sum(@ ^ 2)"]).replace('@', name));
    }
    writeln!(case.script, "loss = {}", terms.join(" + ")).ok()?;

    let (mut variable, Data { rows, cols, .. }) =
        matrices.get(random.within(0..=matrices.len().max(1) - 1))?.clone();
    let sizes = matrices.iter().map(|(_, data)| data.rows * data.cols);
    let mut passes = MAX_WORK / sizes.chain(outputs.iter().map(|value| value.cells.len())).max()?.max(20);
    // The reference takes differences of these, which is slow, and too coarse to do twice.
    let is_numerical = graph.nodes().iter().any(|node| matches!(node.op, Op::Routine(any_factorisation!())));
    let is_second_order = random.percent(25) && !is_numerical;
    passes /= if is_numerical { 8 } else { 1 };
    passes = if is_second_order { passes.isqrt() / 2 } else { passes };
    let mut shape = (rows, cols);
    if rows * cols > passes {
        // The derivative by a factor of 1 sums that by the large input, which is so computed in full.
        shape =
            [(1, cols), (rows, 1)].into_iter().find(|shape| shape.0 * shape.1 <= passes).unwrap_or((1, 1));
        weights("direction", rows, cols, random);
        case.script.insert_str(
            0,
            &format!(
                "s = matrix(0, {}, {})\n{variable} = {variable} * (1 + s * direction)\n",
                shape.0, shape.1
            ),
        );
        variable = "s".to_owned();
    }
    writeln!(case.script, "g = grad(loss, {variable})").ok()?;
    case.outputs = ["g", "loss"][..random.within(1..=2)].iter().map(|&name| name.to_owned()).collect();
    if is_second_order {
        weights("along", shape.0, shape.1, random);
        writeln!(case.script, "h = grad(sum(g * along), {variable})").ok()?;
        case.outputs.push("h".to_owned());
    }
    call.targets.clear();
    case.name = format!("gradient {}", case.name);

    let format = Format::of(case.precision);
    let results = reference::run(&case.graph().ok()?, &case.calls[0], case.precision).ok()?;
    let can_be_judged = |value: &Value| {
        let largest = value.cells.iter().map(|cell| cell.value.abs()).fold(0.0, f64::max);
        let allowed = format.tolerance.sqrt() * largest + format.least_normal;
        is_finite(value) && largest < 1e15 && value.cells.iter().all(|cell| cell.noise <= allowed)
    };
    results.iter().all(can_be_judged).then_some(case)
}
