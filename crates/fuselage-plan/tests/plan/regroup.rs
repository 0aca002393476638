//! The forms that the optimiser chooses. The package in `tests/` checks their values.

use fuselage_ir::Precision;
use fuselage_plan::{Plan, Rates, Regroup, Sizes, Target};

use crate::Call;

fn target(rates: Rates, regroup: Regroup) -> Target {
    Target { rates, regroup, ..Target::default() }
}

/// The time and the peak memory of a plan.
fn price(call: &Call, target: Target) -> (f64, f64) {
    let plan = call.plan(target);
    let sizes = Sizes::estimated(&plan, &call.arguments, |_| None);
    (target.rates.time(sizes.total()), sizes.peak_bytes())
}

const DENSE: &str = "A=3000x3000 B=3000x3000 C=3000x3000 H=3000x3000 X=4000x3000 Y=4000x3000 x=3000x1 y=3000x1 \
                     v=3000x1 k=2 T=1000000x64 p=64x1";
const THIN: &str = "U=100000x2 V=100000x2 x=100000x1";
const SPARSE: &str = "A=100000x100000:8 v=100000x1 w=100001x1 y=100000x1 s=1x100000 V=100000x8";

/// Each expression as people write it, its best form, and its inputs.
const FORMS: &[(&str, &str, &str)] = &[
    ("t(H) %*% H %*% x", "t(H) %*% (H %*% x)", DENSE),
    ("t(T) %*% T %*% p", "t(T) %*% (T %*% p)", DENSE),
    ("t(H) %*% y %*% t(x) %*% H", "(t(H) %*% y) %*% (t(x) %*% H)", DENSE),
    ("t(A) %*% B %*% t(B) %*% A", "M = t(A) %*% B; M %*% t(M)", DENSE),
    ("(A - t(H) %*% H) %*% x", "A %*% x - t(H) %*% (H %*% x)", DENSE),
    ("A %*% B + A %*% C", "A %*% (B + C)", DENSE),
    ("B %*% A - k * (C %*% A)", "(B - k * C) %*% A", DENSE),
    ("A %*% B %*% H + x + A %*% C %*% H", "A %*% (B + C) %*% H + x", DENSE),
    ("sum(A %*% B)", "colSums(A) %*% rowSums(B)", DENSE),
    ("colMeans(A %*% B)", "colMeans(A) %*% B", DENSE),
    ("rowSums(X %*% t(X))", "X %*% t(colSums(X))", DENSE),
    ("diag(X %*% t(Y))", "rowSums(X * Y)", DENSE),
    ("sum(diag(A %*% B %*% C))", "sum((A %*% B) * t(C))", DENSE),
    ("diag(exp(A %*% B / k - t(v)) * C)", "exp(rowSums(A * t(B)) / k - v) * diag(C)", DENSE),
    ("tanh(A %*% B + t(v))[, 2:3]", "tanh(A %*% B[, 2:3] + t(v)[, 2:3])", DENSE),
    ("(A %*% B)[, 2]", "A %*% B[, 2]", DENSE),
    ("t(A %*% B)[, 2:3]", "t(B) %*% t(A)[, 2:3]", DENSE),
    ("diag(v) %*% A %*% diag(v)", "v * A * t(v)", DENSE),
    ("A %*% matrix(1, 3000, 3000)", "rowSums(A) + matrix(0, 3000, 3000)", DENSE),
    ("(diag(matrix(1, 3000, 1)) - matrix(1 / 3000, 3000, 3000)) %*% A", "A - colMeans(A)", DENSE),
    ("(t(X) %*% X + k * diag(matrix(1, 3000, 1))) %*% x", "t(X) %*% (X %*% x) + k * x", DENSE),
    ("(A %*% B / k) %*% x", "A %*% (B %*% x) / k", DENSE),
    (
        "P = A %*% B; exp(P %*% x) + exp(t(P) %*% y)",
        "exp(A %*% (B %*% x)) + exp(t(B) %*% (t(A) %*% y))",
        DENSE,
    ),
    ("U %*% t(V) %*% x", "U %*% (t(V) %*% x)", THIN),
    ("grad(sum(sin(U %*% t(V) %*% x)), V)", "x * (t(cos(U %*% (t(V) %*% x))) %*% U)", THIN),
    ("sum(diag(U %*% t(V)))", "sum(U * V)", THIN),
    ("sum(diag(v) %*% A)", "sum(v * A)", SPARSE),
    ("t(A) %*% A %*% v", "t(A) %*% (A %*% v)", SPARSE),
    ("sparse(A %*% A %*% t(A))", "sparse(sparse(A %*% A) %*% t(A))", SPARSE),
    ("sparse(t(A) %*% diag(v) %*% A)", "sparse(t(A) %*% (v * A))", SPARSE),
    ("P = A %*% A; sparse(A + P + P %*% A)", "P = sparse(A %*% A); A + P + sparse(P %*% A)", SPARSE),
    ("cbind(A, 1) %*% w", "A %*% t(t(w)[, 1:100000]) + t(w)[, 100001]", SPARSE),
    ("t(cbind(A, 1)) %*% y", "t(cbind(t(t(A) %*% y), sum(y)))", SPARSE),
    ("(A - colMeans(A)) %*% v", "A %*% v - colMeans(A) %*% v", SPARSE),
    ("((A - colMeans(A)) / s) %*% V", "W = V / t(s); A %*% W - colMeans(A) %*% W", SPARSE),
    (
        "Z = A - colMeans(A); t(Z) %*% Z %*% v",
        "m = colMeans(A); u = A %*% v - m %*% v; t(A) %*% u - t(m) * sum(u)",
        SPARSE,
    ),
];

#[test]
fn the_chosen_forms() {
    let line = |&(written, _, inputs): &(&str, &str, &str)| {
        let plan = Call::new(written, inputs).plan(target(Rates::CPU, Regroup::Checked));
        format!("{written}\n  {}\n", plan.rewrites.join("\n  "))
    };
    insta::assert_snapshot!(FORMS.iter().map(line).collect::<String>());
}

#[test]
fn they_cost_as_little_as_the_best_forms_by_hand() {
    let mut misses = Vec::new();
    for &(written, best, inputs) in FORMS {
        for rates in [Rates::CPU, Rates::GPU] {
            let (time, memory) = price(&Call::new(written, inputs), target(rates, Regroup::Always));
            let (best_time, best_memory) = price(&Call::new(best, inputs), target(rates, Regroup::Never));
            if time > 1.2 * best_time || memory > 1.2 * best_memory {
                misses.push((written, rates == Rates::GPU, time / best_time, memory / best_memory));
            }
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
}

#[test]
fn work_stays_as_written_if_it_is_small_or_gains_little_or_would_lose_digits() {
    for (script, inputs) in [
        ("t(H) %*% H %*% x", "H=160x160 x=160x1"),
        ("t(X) %*% (w * (X %*% v))", "X=1000000x256 w=1000000x1 v=256x1"),
        ("A %*% B %*% C", DENSE),
        ("P = A %*% B; R = exp(P); r = sum(P)", DENSE),
        ("(X - colMeans(X)) %*% A", DENSE),
        ("E = A - x %*% t(y); sum(E * E)", DENSE),
        ("G = exp(t(T) %*% T); r = T %*% p - z; s = t(r) %*% r", "T=1000000x64 p=64x1 z=1000000x1"),
        ("sum(A * (V %*% t(V)))", SPARSE),
    ] {
        let plan = Call::new(script, inputs).plan(target(Rates::CPU, Regroup::Checked));
        assert_eq!((plan.rewrites, plan.check), (vec![], None), "{script}");
    }
    assert!(Call::new(FORMS[0].0, DENSE).plan(target(Rates::CPU, Regroup::Never)).rewrites.is_empty());
}

#[test]
fn a_plan_admits_other_row_counts_only_if_they_get_its_form() {
    let checked = target(Rates::CPU, Regroup::Checked);
    let call = |rows: u64| Call::new("U %*% t(V) %*% x", &format!("U={rows}x2 V=1000x2 x=1000x1"));
    let admits = |plan: &Plan, rows| plan.admits(&call(rows).signature(checked));
    let (small, large) = (call(1100).plan(checked), call(100_000).plan(checked));
    assert_eq!((small.rewrites.len(), large.rewrites.len()), (0, 1));
    for _ in 0..2 {
        assert_eq!([1500, 50_000].map(|rows| admits(&small, rows)), [true, false]);
        assert_eq!([1500, 50_000].map(|rows| admits(&large, rows)), [false, true]);
    }
}

#[test]
fn the_check_objects_to_what_another_order_could_change() {
    let call = Call::new("U %*% t(V) %*% x", THIN);
    let check = call.plan(target(Rates::CPU, Regroup::Checked)).check.unwrap();
    let objection =
        |magnitudes: [f64; 3], precision| check.objection(&magnitudes, &call.arguments, precision);
    assert_eq!(objection([1e10, 0.0, 1e-10], Precision::F32), None);
    assert_eq!(objection([1e30, 1e30, 1e-30], Precision::F64), None);
    assert_eq!(objection([1.0, f64::NAN, 1.0], Precision::F64).unwrap(), "`V` has a cell that is not finite");
    assert!(
        objection([1e30, 1e20, 1e-30], Precision::F32)
            .unwrap()
            .contains("overflow: the largest magnitude in `U`")
    );
    assert!(
        objection([1e30, 1e-20, 1e-30], Precision::F32)
            .unwrap()
            .contains("underflow: the largest magnitude in `x`")
    );
    assert_eq!(call.plan(target(Rates::CPU, Regroup::Always)).check, None);
}

#[test]
fn long_chains_and_sums_are_regrouped_in_stretches() {
    let chain = format!("A{} %*% x", " %*% B %*% t(A)".repeat(9));
    let sum = format!("A %*% B{}", (0..200).map(|k| format!(" + A %*% exp(B + {k})")).collect::<String>());
    for (script, share) in [(chain, 0.01), (sum, 0.5)] {
        let call = Call::new(&script, DENSE);
        let [new, old] =
            [Regroup::Checked, Regroup::Never].map(|mode| price(&call, target(Rates::CPU, mode)).0);
        assert!(new < share * old, "{} of the time", new / old);
    }
}
