//! Sparse values whose patterns follow from the numbers or the cells of a call.

use fuselage::ErrorKind::*;
use fuselage::{Device, Engine, Format, Matrix, Storage, Value};

use crate::support::*;

on_each_device!(
    a_sparse_mini_batch_moves_without_a_plan_or_growth,
    a_loop_sees_each_sparse_batch,
    cells_that_decide_a_pattern_are_computed_first,
    a_pattern_that_would_go_stale_is_refused,
    a_sparse_product_keeps_its_pattern_when_only_values_change,
    a_chain_of_sparse_products_stays_sparse,
    the_counts_of_a_sparse_product_do_not_wrap,
    a_product_of_crowded_columns_takes_the_memory_of_its_result,
);

/// Row `r`, from 1, has the value `r` in `r % 3 + 1` columns.
fn steps(engine: &Engine, rows: u32) -> Matrix {
    let places =
        Vec::from_iter((0..rows).flat_map(|row| (0..=(row + 1) % 3).map(move |k| (row, (row + 7 * k) % 50))));
    let ((down, across), values): ((Vec<_>, Vec<_>), Vec<_>) =
        places.iter().map(|&at| (at, f64::from(at.0 + 1))).unzip();
    engine.triplets(rows.into(), 50, &down, &across, &values, Format::Auto).unwrap()
}

fn total(rows: impl Iterator<Item = u32>) -> f64 {
    rows.map(|row| f64::from(row * (row % 3 + 1))).sum()
}

fn only(engine: &Engine, script: &str, inputs: &[(&str, Value)]) -> fuselage::Result<Matrix> {
    Ok(engine.compile(script)?.run(inputs)?.iter().next().unwrap().1.clone())
}

fn a_sparse_mini_batch_moves_without_a_plan_or_growth(device: Device) {
    let engine = engine(device);
    let (a, program) = (steps(&engine, 20_000), engine.compile("s = sum(A[a:(a + 255), ])").unwrap());
    let run = |first: u32| {
        let sum =
            program.run(&[("A", (&a).into()), ("a", f64::from(first).into())]).unwrap().scalar("s").unwrap();
        assert_eq!(sum, total(first..first + 256));
    };
    (1..10).for_each(run);
    let before = engine.statistics();
    (0..200).for_each(|batch| run(1 + 97 * batch));
    let after = engine.statistics();
    assert_eq!((after.plans, after.compiles), (1, before.compiles));
    assert!(
        after.analysis_bytes - before.analysis_bytes < 200 * 6000
            && after.live_bytes < before.live_bytes + 6000
    );
}

fn a_loop_sees_each_sparse_batch(device: Device) {
    let engine = engine(device);
    let a = steps(&engine, 400);
    for batch in ["A[(4 * i - 3):(4 * i), ]", "A[seq(1, 4) + 4 * (i - 1), ]"] {
        let script = format!("s = 0\nfor (i in 1:100) s = s + sum({batch})");
        assert_eq!(cells(&only(&engine, &script, &[("A", (&a).into())]).unwrap()), [total(1..=400)]);
    }
    assert!(engine.statistics().plans < 10);
}

fn cells_that_decide_a_pattern_are_computed_first(device: Device) {
    let engine = engine(device);
    let a = engine.csr(3, 2, &[0u32, 1, 1, 3], &[0, 0, 1], &[5.0, 2.0, 3.0], Format::Csr).unwrap();
    let x = engine.matrix(3, 1, &[2.0, 1.0, 2.0]).unwrap();
    let run = |script: &str| {
        let inputs = [("A", (&a).into()), ("x", (&x).into())];
        only(&engine, script, &Vec::from_iter(inputs.into_iter().filter(|input| script.contains(input.0))))
    };
    for (script, entries, wanted) in [
        ("order(A, by=1)", 3, &[0.0, 0.0, 2.0, 3.0, 5.0, 0.0][..]),
        ("removeEmpty(target=A, margin=\"rows\")", 3, &[5.0, 0.0, 2.0, 3.0]),
        ("A[x + 1, ]", 4, &[2.0, 3.0, 0.0, 0.0, 2.0, 3.0]),
        ("A[sparse(x), ]", 1, &[0.0, 0.0, 5.0, 0.0, 0.0, 0.0]),
        ("sparse(x - 1)", 2, &[1.0, 0.0, 1.0]),
        ("table(x, 3 - x)", 2, &[0.0, 1.0, 2.0, 0.0]),
    ] {
        let result = run(script).unwrap();
        assert_eq!((result.entries(), &cells(&result)[..]), (Some(entries), wanted), "{script}");
    }
    assert_eq!(cells(&run("grad(sum(sparse(3 * x - 3) ^ 2), x)").unwrap()), [18.0, 0.0, 18.0]);
    assert_fails(run("A[2 * x, ]"), Shape, "line 1, column 2: `A` has no row 4");
    assert_eq!(cells(&run("sum(A[x, ])").unwrap()), [5.0]);
}

fn a_pattern_that_would_go_stale_is_refused(device: Device) {
    let engine = engine(device);
    let (a, s, i) =
        (steps(&engine, 9), engine.zeros(1, 1, Storage::F64).unwrap(), engine.matrix(1, 1, &[2.0]).unwrap());
    let (gather, inputs) =
        (engine.compile("s = sum(A[i, ])").unwrap(), [("A", (&a).into()), ("i", (&i).into())]);
    for row in [2, 4] {
        i.write_rows(0, &[f64::from(row)]).unwrap();
        gather.run_into(&inputs, &[("s", &s)]).unwrap();
        assert_eq!(cells(&s), [total(row..=row)]);
    }
    assert_fails(gather.bind(&inputs, &[("s", &s)]), Argument, "depends on cells");
    assert_fails(engine.capture(|| gather.run_into(&inputs, &[("s", &s)])), Argument, "depends on cells");

    let inputs = [("A", (&a).into()), ("i", 2.0.into()), ("k", 1.0.into())];
    let mut range = engine.compile("s = k * sum(A[i, ])").unwrap().bind(&inputs, &[("s", &s)]).unwrap();
    assert_fails(range.set("i", 3.0), Argument, "new binding");
    range.set("k", 2.0).and_then(|()| range.launch()).unwrap();
    assert_eq!(cells(&s), [2.0 * total(2..=2)]);
}

fn a_sparse_product_keeps_its_pattern_when_only_values_change(device: Device) {
    let engine = engine(device);
    let (a, program) = (steps(&engine, 50), engine.compile("P = sparse(A %*% A)").unwrap());
    let square = |a: &Matrix| cells(program.run(&[("A", a.into())]).unwrap().get("P").unwrap());
    let (first, before) = (square(&a), engine.statistics().analyses);
    let doubled = square(&only(&engine, "2 * A", &[("A", (&a).into())]).unwrap());
    assert_eq!(doubled, Vec::from_iter(first.iter().map(|cell| 4.0 * cell)));
    assert!(engine.statistics().analyses == before && first.iter().any(|&cell| cell > 0.0));
}

fn a_chain_of_sparse_products_stays_sparse(device: Device) {
    const N: u32 = 100_000;
    let engine = Engine::with_options(&options(device).memory_limit(64 << 20)).unwrap();
    // A ring, in which each node has a link of weight 2 to the next.
    let (starts, columns) = (Vec::from_iter(0..=N), Vec::from_iter((1..=N).map(|next| next % N)));
    let a = engine.csr(N.into(), N.into(), &starts, &columns, &vec![2.0; N as usize], Format::Csr).unwrap();
    for (script, steps, value) in [
        ("sparse(A %*% A %*% A)", 3, 8.0),
        ("sparse(t(A) %*% A %*% A)", 1, 8.0),
        ("sparse(t(A) %*% diag(rowSums(A)) %*% A)", 0, 8.0),
        ("A * (A %*% A %*% t(A))", 1, 16.0),
        ("P = A %*% A; sparse(P %*% P)", 4, 16.0),
    ] {
        let found = only(&engine, script, &[("A", (&a).into())]).unwrap().to_csr::<u32, f64>().unwrap();
        assert!(found.columns.into_iter().eq((0..N).map(|row| (row + steps) % N)), "{script}");
        assert!(found.values == vec![value; N as usize], "{script}");
    }
}

fn the_counts_of_a_sparse_product_do_not_wrap(device: Device) {
    let engine = Engine::with_options(&options(device).memory_limit(1 << 30)).unwrap();
    assert_eq!(only(&engine, "I = eye(70000); sparse(I %*% I)", &[]).unwrap().entries(), Some(70_000));
    let outer =
        |rows: u32| only(&engine, &format!("u = sparse(matrix(1, {rows}, 1)); sparse(u %*% t(u))"), &[]);
    assert_fails(outer(50_000), OutOfMemory, "2500000000 entries");
    assert_fails(outer(70_000), Limit, "4900000000 entries");
}

fn a_product_of_crowded_columns_takes_the_memory_of_its_result(device: Device) {
    // The product has 5,000,000 terms and 10,000 entries.
    let engine = Engine::with_options(&options(device).memory_limit(8 << 20)).unwrap();
    let (rows, mut columns) = (2000, Vec::new());
    (0..rows).for_each(|row| columns.extend((0..100).filter(|col| (row / 2 + col) % 2 == 0 || row < 2)));
    let starts = Vec::from_iter((0..=rows).map(|row| 50 * row + 50 * row.min(2)));
    let a = engine
        .csr::<u32, f64>(rows.into(), 100, &starts, &columns, &vec![1.0; columns.len()], Format::Csr)
        .unwrap();
    let gram = cells(&only(&engine, "sparse(t(A) %*% A)", &[("A", (&a).into())]).unwrap());
    assert_eq!([gram[0], gram[1], gram[2], gram[101]], [1000.0, 2.0, 1000.0, 1002.0]);
}
