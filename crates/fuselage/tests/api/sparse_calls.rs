//! Programs on sparse matrices, and what is kept between their calls.

use fuselage::ErrorKind::*;
use fuselage::{Device, Engine, Format, Matrix, Storage};

use crate::support::*;

on_each_device!(
    multiply_add_follows_its_rules_in_every_format,
    a_warm_call_analyses_and_transfers_nothing,
    a_sparse_result_shares_its_pattern_and_feeds_the_next_call,
    a_derived_pattern_is_freed_with_either_source,
    a_sparse_output_needs_run,
    exact_allocations_and_atomics_change_no_result,
);

/// `[1, 0, 2; 0, 3, 0]`.
fn sample(engine: &Engine, format: Format) -> Matrix {
    engine.csr(2, 3, &[0u32, 2, 3], &[0, 2, 1], &counting(3), format).unwrap()
}

fn result(engine: &Engine, script: &str, x: &Matrix) -> Matrix {
    engine.compile(script).unwrap().run(&[("X", x.into())]).unwrap().iter().next().unwrap().1.clone()
}

fn multiply_add_follows_its_rules_in_every_format(device: Device) {
    let engine = engine(device);
    let mut matrices = vec![engine.matrix(2, 3, &cells(&sample(&engine, Format::Csr))).unwrap()];
    matrices.extend(
        ["auto", "csr", "sell", "bcsr:2x2", "banded"].map(|text| sample(&engine, text.parse().unwrap())),
    );
    for a in &matrices {
        let (x, y) =
            (engine.matrix(3, 1, &counting(3)).unwrap(), engine.matrix(2, 1, &[f64::NAN; 2]).unwrap());
        engine.multiply_add(&y, 2.0, a, &x, 0.0, &y).unwrap();
        assert_eq!(cells(&y), [14.0, 12.0], "{a:?}");
        engine.multiply_add(&x, 1.0, &a.transposed(), &y, 10.0, &x).unwrap();
        assert_eq!(cells(&x), [24.0, 56.0, 58.0], "{a:?}");
        let huge = engine.matrix(2, 1, &[f64::INFINITY; 2]).unwrap();
        engine.multiply_add(&y, 1.0, a, &x, 1e-300, &huge).unwrap();
        assert_eq!(cells(&y), [f64::INFINITY; 2], "{a:?}");
        assert_fails(engine.multiply_add(&x, 1.0, a, &x, 0.0, &x), Shape, "the product is 2 x 1");
    }
    let (one, x) = (engine.banded(1, 1, &[0u32], &[2.0]).unwrap(), engine.matrix(1, 1, &[1.0]).unwrap());
    assert_fails(engine.multiply_add(&x, 1.0, &one, &x, 0.0, &x), Argument, "overlaps the input `x`");
}

fn a_warm_call_analyses_and_transfers_nothing(device: Device) {
    let engine = engine(device);
    let (a, r) = (sample(&engine, Format::Banded), engine.zeros(3, 1, Storage::F64).unwrap());
    let program =
        engine.compile("R = t(A) %*% (rowSums(cbind(A, A[, 2:3])) + rowSums(diag(rowSums(A))))").unwrap();
    let (inputs, outputs) = ([("A", (&a).into())], [("R", &r)]);
    let bound = program.bind(&inputs, &outputs).unwrap();
    let work = || {
        let totals = engine.statistics();
        (totals.analyses, totals.analysis_bytes, totals.uploads, totals.downloads, totals.plans)
    };
    let before = work();
    engine.capture(|| bound.launch()).unwrap().replay().unwrap();
    program.run_into(&inputs, &outputs).unwrap();
    assert_eq!(work(), before);
    assert_eq!(cells(&r), [8.0, 27.0, 16.0]);
}

fn a_sparse_result_shares_its_pattern_and_feeds_the_next_call(device: Device) {
    let engine = engine(device);
    let a = sample(&engine, Format::Sell { chunk: 2, sigma: 2 });
    let before = engine.statistics();
    let doubled = result(&engine, "X * 2", &a);
    assert_eq!((doubled.entries(), engine.statistics().uploads), (Some(3), before.uploads));
    drop(a);
    let turned = result(&engine, "t(X) * 2", &doubled);
    assert_eq!(turned.to_csr::<u64, f64>().unwrap().values, [4.0, 12.0, 8.0]);
    assert_eq!(apply(&engine, "colSums(X)", &turned), [12.0, 12.0]);
    assert_eq!(apply(&engine, "colSums(X)", &turned.transposed()), [4.0, 12.0, 8.0]);
    drop((doubled, turned));
    assert_eq!(engine.statistics().live_bytes, 0);
}

fn a_derived_pattern_is_freed_with_either_source(device: Device) {
    let engine = engine(device);
    let (a, program) = (sample(&engine, Format::Csr), engine.compile("R = A + B").unwrap());
    let alone = engine.statistics().live_bytes;
    for (col, entries) in [(0, 3), (1, 4)] {
        for (first, second) in [("A", "B"), ("B", "A")] {
            let b = engine.triplets(2, 3, &[0u32], &[col], &[10.0], Format::Csr).unwrap();
            let sum = program.run(&[(first, (&a).into()), (second, (&b).into())]).unwrap();
            let mut wanted = cells(&a);
            wanted[col as usize] += 10.0;
            assert_eq!(
                (cells(sum.get("R").unwrap()), sum.get("R").unwrap().entries()),
                (wanted, Some(entries))
            );
            drop((b, sum));
            assert_eq!(engine.statistics().live_bytes, alone);
        }
    }
}

fn a_sparse_output_needs_run(device: Device) {
    let engine = engine(device);
    let (a, r) = (sample(&engine, Format::Auto), engine.zeros(2, 3, Storage::F64).unwrap());
    let (inputs, program) = ([("A", (&a).into())], engine.compile("R = A * 2").unwrap());
    assert_fails(program.run_into(&inputs, &[("R", &r)]), Argument, "dense()");
    assert_fails(engine.capture(|| program.run(&inputs).map(drop)), Argument, "dense()");
    engine.compile("R = dense(A * 2)").unwrap().run_into(&inputs, &[("R", &r)]).unwrap();
    assert_eq!(cells(&r), [2.0, 0.0, 4.0, 0.0, 6.0, 0.0]);
}

fn exact_allocations_and_atomics_change_no_result(device: Device) {
    let engine = Engine::with_options(&options(device).exact_allocations(true).allow_atomics(true)).unwrap();
    let x = engine.matrix(1, 3, &counting(3)).unwrap();
    assert_eq!(engine.statistics().live_bytes, 24);
    assert_eq!(apply(&engine, "X / sum(X - max(X))", &x), [-1.0 / 3.0, -2.0 / 3.0, -1.0]);
    assert_eq!(apply(&engine, "t(X) %*% rowSums(X)", &sample(&engine, Format::Csr)), [3.0, 9.0, 6.0]);
}
