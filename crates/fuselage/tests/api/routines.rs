//! Routines through the API: sizes that depend on cells, exact positions, capture and errors.

use fuselage::{Device, Engine, ErrorKind, Matrix, Precision};

use crate::support::{apply, assert_fails, cells, engine, gpu, options};

on_each_device!(
    empty_rows_and_columns_are_removed,
    misfits_are_named_and_a_bad_group_leaves_the_engine_usable,
    routines_are_captured
);

fn result(engine: &Engine, script: &str, x: &Matrix) -> (u64, u64, Vec<f64>) {
    let results = engine.compile(script).unwrap().run(&[("X", x.into())]).unwrap();
    let matrix = results.get("result").unwrap();
    (matrix.rows(), matrix.cols(), cells(matrix))
}

fn empty_rows_and_columns_are_removed(device: Device) {
    let engine = engine(device);
    let x = engine.matrix(4, 3, &[0.0, 0.0, 1.0, 0.0, -0.0, 0.0, 2.0, 0.0, -2.0, 0.0, 0.0, 0.0]).unwrap();
    let removed = |arguments: &str| result(&engine, &format!("removeEmpty({arguments})"), &x);
    assert_eq!(removed(r#"target=X, margin="rows""#), (2, 3, vec![0.0, 0.0, 1.0, 2.0, 0.0, -2.0]));
    assert_eq!(removed(r#"X, "cols""#), (4, 2, vec![0.0, 1.0, 0.0, 0.0, 2.0, -2.0, 0.0, 0.0]));
    assert_eq!(removed(r#"X, "rows", select=X[, 3] > 0"#), (1, 3, vec![0.0, 0.0, 1.0]));
    assert_eq!(removed(r#"X, "cols", cbind(0, 0, NaN)"#), (4, 1, vec![1.0, 0.0, -2.0, 0.0]));
    assert_eq!(removed(r#"X * 0, "rows""#), (0, 3, vec![]));
    assert_eq!(removed(r#"matrix(1, 0, 3), "rows", matrix(X[1, 1], 0, 1)"#), (0, 3, vec![]));
    let slopes = apply(&engine, r#"grad(sum(removeEmpty(X, "rows") + 1), X)"#, &x);
    assert_eq!(slopes, [[1.0; 3], [0.0; 3], [1.0; 3], [0.0; 3]].concat());

    for (margin, shape) in [("rows", (2, 3)), ("cols", (4, 2))] {
        let script = format!(r#"A = removeEmpty(sparse(X), "{margin}"); B = removeEmpty(X, "{margin}")"#);
        let results = engine.compile(&script).unwrap().run(&[("X", (&x).into())]).unwrap();
        let (sparse, dense) = (results.get("A").unwrap(), results.get("B").unwrap());
        assert!(sparse.is_sparse() && (sparse.rows(), sparse.cols()) == shape);
        assert_eq!(cells(sparse), cells(dense));
    }

    let misfit = engine.compile(r#"removeEmpty(X, "cols", X[, 1])"#).unwrap().run(&[("X", (&x).into())]);
    assert_fails(misfit, ErrorKind::Shape, "must be a row or a column of 3 cells");
}

fn misfits_are_named_and_a_bad_group_leaves_the_engine_usable(device: Device) {
    let engine = engine(device);
    let x = engine.matrix(3, 2, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]).unwrap();
    for (script, words) in [
        ("groupSums(X, X, 2)", "takes a column of groups, not `X` (3 x 2)"),
        ("groupSums(X, seq(1, 2), 2)", "needs a group for each row of `X`"),
        ("groupSums(X, X[, 1], 4)", "line 1, column 1: `groupSums` has no group 5"),
        ("quantile(X, cbind(0.1, 0.2))", "a probability or a column of them"),
        ("order(X, by=seq(1, 2))", "sorts by one column"),
    ] {
        let outcome = engine.compile(script).unwrap().run(&[("X", (&x).into())]);
        assert_fails(outcome.and_then(|_| engine.synchronize()), ErrorKind::Shape, words);
    }
    assert_eq!(apply(&engine, "groupSums(X[, 2], X[, 1], max(X[, 1]))", &x), [2.0, 0.0, 4.0, 0.0, 6.0]);
}

fn routines_are_captured(device: Device) {
    let engine = engine(device);
    let rows = 40_000;
    let descending = |step: f64| Vec::from_iter((0..rows).map(|row| step * (rows - row) as f64));
    let (x, out) =
        (engine.matrix(rows, 1, &descending(1.0)).unwrap(), engine.matrix(1, 3, &[0.0; 3]).unwrap());
    let script =
        "r = cbind(median(X), max(cumsum(X)), sum(groupSums(X, order(X, index.return=TRUE), nrow(X))[1, ]))";
    let program = engine.compile(script).unwrap();
    let recording = engine.capture(|| program.run_into(&[("X", (&x).into())], &[("r", &out)])).unwrap();
    for step in [2.0, 4.0] {
        x.write_rows(0, &descending(step)).unwrap();
        recording.replay().unwrap();
        assert_eq!(cells(&out), [20_000.5 * step, 800_020_000.0 * step, step]);
    }
}

/// Too slow for the CPU of a debug build.
#[test]
fn gpu_positions_past_2_to_the_24_are_exact_in_f32() {
    let Some(device) = gpu() else { return };
    let engine = Engine::with_options(&options(device).precision(Precision::F32)).unwrap();
    let rows = (1 << 24) + 4;
    let mut column = vec![1f32; rows];
    (column[0], column[rows - 2], column[rows - 4]) = (0.0, 2.0, 3.0);
    let x = engine.matrix(rows as u64, 1, &column).unwrap();
    assert_eq!(apply(&engine, "order(X, decreasing=TRUE)[1:3, ]", &x), [3.0, 2.0, 1.0]);
    let script = "grad(sum(order(X, decreasing=TRUE)[1, ] * 5), X)[(nrow(X) - 4):nrow(X), ]";
    assert_eq!(apply(&engine, script, &x), [0.0, 5.0, 0.0, 0.0, 0.0]);
    let (kept, _, cells) = result(&engine, r#"removeEmpty(X, "rows")"#, &x);
    assert_eq!((kept, &cells[rows - 5..]), (rows as u64 - 1, &[3.0, 1.0, 2.0, 1.0][..]));
}
