//! Sums of products that run in another order than the written one, and the calls in which they may not.

use fuselage::internal::regroup_eagerly;
use fuselage::{Description, Device, Engine, Format, Matrix, Regroup, Storage, Value};

use crate::support::*;

on_each_device!(
    a_chain_that_would_not_fit_as_written_takes_a_few_megabytes,
    products_with_a_sparse_matrix_stay_sparse,
    the_written_order_gives_the_result_if_an_operand_is_not_finite,
    the_written_order_gives_the_result_if_another_could_overflow,
    calls_that_may_not_wait_run_as_written,
    an_update_in_place_runs_as_written,
    a_symmetric_product_has_both_triangles,
    a_growing_cbind_holds_a_few_times_its_value,
);

const FEW_MEGABYTES: u64 = 32 << 20;

/// An engine that regroups at any size, whatever a wait costs on its device.
fn engine_with(device: Device, regroup: Regroup) -> Engine {
    Engine::with_options(&regroup_eagerly(options(device).regroup(regroup))).unwrap()
}

fn filled(engine: &Engine, rows: u64, cols: u64, cell: impl Fn(u64, u64) -> f64) -> Matrix {
    engine.matrix(rows, cols, &Vec::from_iter((0..rows * cols).map(|at| cell(at / cols, at % cols)))).unwrap()
}

fn result(engine: &Engine, script: &str, inputs: &[(&str, Value)]) -> Vec<f64> {
    cells(engine.compile(script).unwrap().run(inputs).unwrap().iter().next().unwrap().1)
}

fn a_chain_that_would_not_fit_as_written_takes_a_few_megabytes(device: Device) {
    const N: u64 = 100_000;
    let engine = Engine::with_options(&options(device).memory_limit(FEW_MEGABYTES)).unwrap();
    let (u, v) = (filled(&engine, N, 2, |row, col| (row + col) as f64), filled(&engine, N, 2, |_, _| 2.0));
    let x = filled(&engine, N, 1, |_, _| 1.0);
    let inputs = [("U", (&u).into()), ("V", (&v).into()), ("x", (&x).into())];
    let wanted = Vec::from_iter((0..N).map(|row| (2 * N * (2 * row + 1)) as f64));
    assert!(result(&engine, "U %*% t(V) %*% x", &inputs) == wanted);
    assert_eq!(result(&engine, "sum(diag(U %*% t(V)))", &inputs[..2]), [(2 * N * N) as f64]);
}

fn products_with_a_sparse_matrix_stay_sparse(device: Device) {
    const N: u64 = 1 << 17;
    let engine = Engine::with_options(&options(device).memory_limit(FEW_MEGABYTES)).unwrap();
    // Row i has a 2 in column i + 1, and the last row in the first column.
    let (starts, columns) =
        (Vec::from_iter(0..=N as u32), Vec::from_iter((1..=N as u32).map(|i| i % N as u32)));
    let a = engine.csr(N, N, &starts, &columns, &vec![2.0; N as usize], Format::Csr).unwrap();
    let (v, w) = (filled(&engine, N, 1, |row, _| row as f64), filled(&engine, N + 1, 1, |row, _| row as f64));
    let (with_v, with_w) =
        ([("A", (&a).into()), ("v", (&v).into())], [("A", (&a).into()), ("w", (&w).into())]);
    let column =
        |cell: fn(f64, f64) -> f64| Vec::from_iter((0..N).map(|i| cell(i as f64, ((i + 1) % N) as f64)));
    assert_eq!(result(&engine, "sum(diag(v) %*% A)", &with_v), [(N * (N - 1)) as f64]);
    assert!(result(&engine, "t(A) %*% A %*% v", &with_v) == column(|i, _| 4.0 * i));
    assert!(result(&engine, "cbind(A, 1) %*% w", &with_w) == column(|_, next| 2.0 * next + N as f64));
    assert!(
        result(&engine, "(A - colMeans(A)) %*% v", &with_v) == column(|_, next| 2.0 * next - (N - 1) as f64)
    );
}

/// `U %*% t(V) %*% x` is NaN as written, since `Inf * 0` arises in `U %*% t(V)`. Regrouped it is Inf.
const CHAIN: &str = "R = U %*% t(V) %*% x";
const SIDE: u64 = 4000;

fn chain_with_an_infinity(engine: &Engine) -> [Matrix; 3] {
    [
        filled(engine, SIDE, 2, |row, col| if row + col == 0 { f64::INFINITY } else { 1.0 }),
        filled(engine, SIDE, 2, |row, _| if row == 0 { 0.0 } else { 1.0 }),
        filled(engine, SIDE, 1, |_, _| 1.0),
    ]
}

fn named([u, v, x]: &[Matrix; 3]) -> [(&str, Value<'_>); 3] {
    [("U", u.into()), ("V", v.into()), ("x", x.into())]
}

fn the_written_order_gives_the_result_if_an_operand_is_not_finite(device: Device) {
    for (regroup, is_nan) in [(Regroup::Checked, true), (Regroup::Never, true), (Regroup::Always, false)] {
        let engine = engine_with(device, regroup);
        let (operands, r) = (chain_with_an_infinity(&engine), engine.zeros(SIDE, 1, Storage::F64).unwrap());
        let (program, inputs) = (engine.compile(CHAIN).unwrap(), named(&operands));
        let rewrites = program.explain(&inputs.map(|(name, value)| (name, Description::from(value))));
        assert_eq!(rewrites.unwrap().rewrites.is_empty(), regroup == Regroup::Never);
        program.run_into(&inputs, &[("R", &r)]).unwrap();
        for found in [cells(&r), result(&engine, CHAIN, &inputs)] {
            assert_eq!((found[0].is_nan(), found[1]), (is_nan, 2.0 * (SIDE - 1) as f64), "{regroup}");
        }
    }
}

fn the_written_order_gives_the_result_if_another_could_overflow(device: Device) {
    let engine = engine_with(device, Regroup::Checked);
    let [small, large] = [-600, 600].map(|power| 2f64.powi(power));
    let operands =
        [(2, small), (2, large), (1, large)].map(|(cols, cell)| filled(&engine, SIDE, cols, |_, _| cell));
    assert_eq!(result(&engine, CHAIN, &named(&operands))[0], 2.0 * SIDE as f64 * large);
}

fn calls_that_may_not_wait_run_as_written(device: Device) {
    for (regroup, is_nan) in [(Regroup::Checked, true), (Regroup::Always, false)] {
        let engine = engine_with(device, regroup);
        let (operands, program) = (chain_with_an_infinity(&engine), engine.compile(CHAIN).unwrap());
        let [bound, replayed] = [(); 2].map(|()| engine.zeros(SIDE, 1, Storage::F64).unwrap());
        program.bind(&named(&operands), &[("R", &bound)]).unwrap().launch().unwrap();
        engine
            .capture(|| program.run_into(&named(&operands), &[("R", &replayed)]))
            .unwrap()
            .replay()
            .unwrap();
        assert_eq!([&bound, &replayed].map(|r| cells(r)[0].is_nan()), [is_nan; 2], "{regroup}");
        assert_eq!(engine.statistics().plans, 1);
    }
}

fn an_update_in_place_runs_as_written(device: Device) {
    let engine = engine_with(device, Regroup::Checked);
    let (operands, y) = (chain_with_an_infinity(&engine), filled(&engine, SIDE, 1, |_, _| 5.0));
    let inputs = [&named(&operands)[..], &[("y", (&y).into())]].concat();
    engine.compile("R = y + U %*% t(V) %*% x").unwrap().run_into(&inputs, &[("R", &y)]).unwrap();
    assert_eq!((cells(&y)[0].is_nan(), cells(&y)[1]), (true, 5.0 + 2.0 * (SIDE - 1) as f64));
}

fn a_symmetric_product_has_both_triangles(device: Device) {
    let engine = engine(device);
    // The CPU's tiles and long sums, and the GPU's panels for long and for short sums.
    let on_gpu = [(13_000, 777), (20, 4200)].into_iter().filter(|_| device != Device::Cpu);
    for (rows, cols) in [(30, 531), (4200, 70)].into_iter().chain(on_gpu) {
        let cell = |row: u64, col: u64| ((row * row + 3 * col * row + col) % 7) as f64 - 3.0;
        let (x, copy) = (filled(&engine, rows, cols, cell), filled(&engine, rows, cols, cell));
        let general = result(&engine, "t(X) %*% Y", &[("X", (&x).into()), ("Y", (&copy).into())]);
        assert!(apply(&engine, "t(X) %*% X", &x) == general, "{rows} x {cols}");
        assert!(apply(&engine, "X %*% t(X)", &x.transposed()) == general, "{rows} x {cols}, transposed");
    }
}

fn a_growing_cbind_holds_a_few_times_its_value(device: Device) {
    const ROWS: u64 = 1000;
    let engine = engine(device);
    let script: String =
        (2..=100).map(|k| format!("Y = cbind(Y, X[, 1] * {k} + 0 * rowSums(Y))\n")).collect();
    let found = apply(&engine, &format!("Y = X\n{script}"), &filled(&engine, ROWS, 1, |_, _| 1.0));
    assert_eq!(found[..100], counting(100));
    assert!(engine.statistics().peak_scratch_bytes <= 4 * ROWS * 100 * 8, "{:?}", engine.statistics());
}
