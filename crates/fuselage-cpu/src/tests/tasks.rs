//! How operators are shared out among threads.

use fuselage_ir::{Argument, Graph, Precision, Storage};
use fuselage_plan::{Placement, Plan, Signature, Target, Work};

use super::{Random, run};
use crate::Cpu;
use crate::lower::lower;
use crate::split::Split;

/// The split of a script that is one cellwise operator over `X` and the row `v`, in f64.
fn split(script: &str, rows: usize, cols: usize) -> Split {
    let (graph, packed) = (Graph::parse(script).unwrap(), Placement::packed(Storage::F64));
    let shape =
        |name| Argument::Matrix { rows: if name == "v" { 1 } else { rows as u64 }, cols: cols as u64 };
    let arguments: Vec<_> = graph.inputs().iter().map(String::as_str).map(shape).collect();
    let signature = Signature {
        target: Target::default(),
        precision: Precision::F64,
        arguments: &arguments,
        inputs: &vec![packed; arguments.len()],
        outputs: &vec![packed; graph.outputs().len()],
    };
    let plan = Plan::new(&graph, &signature).unwrap();
    let [operator] = &plan.operators[..] else { panic!("{script} is not one operator") };
    let Work::Fused(fused) = &operator.work else { panic!("{script} is not fused") };
    Split::new(&lower(fused, Precision::F64), rows, cols, None, size_of::<f64>())
}

#[test]
fn every_shape_of_a_large_matrix_gives_many_tasks() {
    for power in 1..24 {
        let (rows, cols) = (1 << (24 - power), 1 << power);
        for (script, least) in
            [("exp(X)", 64), ("sum(exp(X))", 64), ("exp(X) * v", 64), ("colSums(exp(X))", 4)]
        {
            let tasks = split(script, rows, cols).tasks();
            assert!(tasks >= least, "{script} on {rows} x {cols} has {tasks} tasks");
        }
    }
}

#[test]
fn a_wide_matrix_that_is_shared_out_by_rows_gives_the_right_aggregates() {
    let (script, rows, cols) = ("a = sum(exp(X)); b = colSums(exp(X)); c = rowMaxs(X)", 800, 2050);
    assert!(!split(script, rows, cols).by_columns);
    let x = Random(12).matrix::<f64>(rows, cols);
    let mut expected = vec![x.cells.iter().map(|cell| cell.exp()).sum()];
    expected.extend((0..cols).map(|col| (0..rows).map(|row| x.at(row, col).exp()).sum::<f64>()));
    expected.extend(x.cells.chunks(cols).map(|row| row.iter().copied().fold(0.0, f64::max)));
    let results = run(&Cpu::new(Some(2)).unwrap(), script, &[("X", &x)]);
    super::operators::assert_close::<f64>(&results, &expected, script);
}
