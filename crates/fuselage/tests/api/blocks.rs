//! Library products that run in blocks of rows.

use fuselage::internal::regroup_eagerly;
use fuselage::{Description, Device, Engine, Matrix, Regroup, Storage, Value};

use crate::support::*;

on_each_device!(
    blocks_give_the_results_of_the_whole,
    a_call_in_blocks_can_be_bound_and_recorded,
    two_products_may_overwrite_their_first_operand
);

/// Too many inner columns for tiles on any device.
const INNER: u64 = 1025;
/// Too many columns for a product that is fused by rows.
const ROWS: u64 = 37;

/// An engine that takes blocks of 8 rows whatever the sizes.
fn engine_in_blocks(device: Device) -> Engine {
    Engine::with_options(&regroup_eagerly(options(device).regroup(Regroup::Never))).unwrap()
}

/// Small whole numbers, whose sums are exact in any order.
fn whole_numbers(engine: &Engine, rows: u64, cols: u64) -> Matrix {
    engine
        .matrix(rows, cols, &Vec::from_iter((0..rows * cols).map(|at| (at * at % 101 % 5) as f64 - 2.0)))
        .unwrap()
}

fn results(engine: &Engine, script: &str) -> Vec<f64> {
    let (x, y) = (whole_numbers(engine, ROWS, INNER), whole_numbers(engine, 40, INNER));
    let program = engine.compile(script).unwrap();
    let inputs = [("X", Value::from(&x)), ("Y", Value::from(&y))];
    let inputs = Vec::from_iter(
        inputs.into_iter().filter(|input| program.inputs().iter().any(|name| name == input.0)),
    );
    program.run(&inputs).unwrap().iter().flat_map(|(_, matrix)| cells(matrix)).collect()
}

fn blocks_give_the_results_of_the_whole(device: Device) {
    let (whole, blocks) = (engine(device), engine_in_blocks(device));
    for (script, stays_whole) in [
        ("rowIndexMin(t(rowSums(Y ^ 2)) - 2 * (X %*% t(Y)))", false),
        ("rowMaxs(X %*% t(X))", false),
        ("t(rowSums(abs(X %*% t(Y))))", false),
        ("colMaxs(X %*% t(Y)) + sum(abs(X %*% t(Y))) + min(X %*% t(Y))", false),
        ("round(37 * colMeans(abs(X %*% t(Y))))", false),
        ("max(X %*% t(Y), 0) %*% Y", false),
        ("(X %*% t(Y) - rowMaxs(X %*% t(Y))) %*% Y", false),
        ("t(X) %*% sign(X %*% t(Y))", false),
        ("rowSums((abs(X) %*% t(Y)) * (X %*% t(Y - 1)))", false),
        ("rowMaxs(sign(X %*% t(Y)) %*% Y) + max(Y %*% t(Y))", false),
        ("rowIndexLargest(X %*% t(Y), 3)", false),
        ("rowSums(abs(X %*% t(X)) * (seq(1, nrow(X)) >= t(seq(1, nrow(X)))))", false),
        ("rowMaxs(X %*% t(Y) - colMaxs(X %*% t(Y)))", true),
        ("rowMaxs((X %*% t(Y)) * seq(1, nrow(X)))", false),
    ] {
        let launches = [&whole, &blocks].map(|engine| engine.statistics().launches);
        assert_eq!(results(&blocks, script), results(&whole, script), "{script}");
        let [few, many] =
            [whole.statistics().launches - launches[0], blocks.statistics().launches - launches[1]];
        assert_eq!(many < 2 * few, stays_whole, "{script}: {many} launches against {few}");
    }
}

fn a_call_in_blocks_can_be_bound_and_recorded(device: Device) {
    let (engine, script) = (engine_in_blocks(device), "colSums(abs(X %*% t(Y)) * s)");
    let wanted = results(&crate::support::engine(device), &script.replace("* s", "* 3"));
    let (x, y) = (whole_numbers(&engine, ROWS, INNER), whole_numbers(&engine, 40, INNER));
    let [bound_result, recorded_result] = [(); 2].map(|()| engine.zeros(1, 40, Storage::F64).unwrap());
    let program = engine.compile(script).unwrap();
    let inputs = |s: f64| [("X", Value::from(&x)), ("Y", Value::from(&y)), ("s", s.into())];

    let mut bound = program.bind(&inputs(1.0), &[("result", &bound_result)]).unwrap();
    bound.set("s", 3.0).unwrap();
    bound.launch().unwrap();
    let recording =
        engine.capture(|| program.run_into(&inputs(3.0), &[("result", &recorded_result)])).unwrap();
    recording.replay().unwrap();
    recording.replay().unwrap();
    assert_eq!([cells(&bound_result), cells(&recorded_result)], [wanted.clone(), wanted]);
}

fn two_products_may_overwrite_their_first_operand(device: Device) {
    let engine = engine(device);
    for script in
        ["max(X %*% t(Y), 0) %*% Y", "S = X %*% t(Y); E = exp(S - rowMaxs(S)); (E / rowSums(E)) %*% Y"]
    {
        let (x, y) = (whole_numbers(&engine, 1100, 8), whole_numbers(&engine, 600, 8));
        let (program, inputs) =
            (engine.compile(script).unwrap(), [("X", Value::from(&x)), ("Y", Value::from(&y))]);
        let wanted = cells(program.run(&inputs).unwrap().get("result").unwrap());
        program.run_into(&inputs, &[("result", &x)]).unwrap();
        assert!(
            cells(&x).iter().zip(wanted).all(|(found, wanted)| (found - wanted).abs() < 1e-10),
            "{script}"
        );
    }
}

#[test]
fn a_large_product_takes_under_128_mib() {
    let points = |rows| Description::matrix(rows, 2048, Storage::F64);
    let (rows, cols) = (100_000, 50_000);
    let program = engine(Device::Cpu).compile("rowMaxs(X %*% t(Y))").unwrap();
    let explanation = program.explain(&[("X", points(rows)), ("Y", points(cols))]).unwrap();
    assert!(explanation.peak_bytes - 8 * (2048 * (rows + cols) + rows) < 128 << 20);
    assert!(explanation.operators.iter().all(|operator| operator.block_rows == Some(256)));
}
